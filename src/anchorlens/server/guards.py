"""What every request passes before it is parsed, and errors in OpenAI's format."""

import hmac
import json
from collections.abc import Mapping
from urllib.parse import urlsplit

from fastapi.exceptions import RequestValidationError
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from anchorlens.server.options import MOST_BODY_BYTES, ServerOptions, is_loopback

_OPEN_PATHS = ("/", "/health")
_KINDS = {401: "authentication_error", 429: "rate_limit_error", 500: "server_error"}


class Refused(Exception):
    def __init__(
        self,
        status: int,
        message: str,
        param: str | None = None,
        code: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self.status, self.headers = status, headers
        kind = _KINDS.get(status, "invalid_request_error")
        self.body = json.dumps({"error": {"message": message, "type": kind, "param": param, "code": code}})

    def response(self) -> Response:
        return Response(self.body, self.status, self.headers, "application/json")

    @classmethod
    def invalid(cls, error: RequestValidationError) -> "Refused":
        first = error.errors()[0]
        # After "body", the location mixes fields with the names of a union's members.
        fields = [part for part in first["loc"][1:] if isinstance(part, int) or part.islower()]
        param = ".".join(str(part)[:64] for part in fields if "[" not in str(part) and "-" not in str(part))
        if first["type"] == "json_invalid" or not param:
            return cls(400, f"The body must be a JSON object, sent as application/json: {first['msg']}.")
        if first["type"] == "extra_forbidden":
            return cls(400, f"The parameter {param} is not supported.", param, "unsupported_parameter")
        return cls(400, f"{param}: {first['msg']}.", param, "unsupported_value")


class Guard:
    def __init__(self, app: ASGIApp, options: ServerOptions) -> None:
        self._app, self._key = app, options.api_key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        try:
            self._admit(scope["path"], Headers(scope=scope))
            body = [await _whole_body(receive)]
        except Refused as refusal:
            return await refusal.response()(scope, receive, send)

        async def replay() -> Message:
            return body.pop() if body else await receive()

        await self._app(scope, replay, send)

    def _admit(self, path: str, headers: Headers) -> None:
        if self._key is None:
            # A web page can point its own name at the loopback address, and so reach a server without a key.
            if not _names_loopback(headers.get("host", "")):
                raise Refused(403, "Without an API key, this server answers only to localhost and 127.0.0.1.")
        elif path not in _OPEN_PATHS:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if not (
                hmac.compare_digest(given.encode("latin-1"), self._key.encode())
                and scheme.lower() == "bearer"
            ):
                message = "Send the API key as `Authorization: Bearer KEY`."
                raise Refused(401, message, code="invalid_api_key", headers={"WWW-Authenticate": "Bearer"})
        if int(headers.get("content-length", 0)) > MOST_BODY_BYTES:
            raise _too_large()


def _names_loopback(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False


async def _whole_body(receive: Receive) -> Message:
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message.get("body", b"")
        if len(body) > MOST_BODY_BYTES:
            raise _too_large()
        if not message.get("more_body"):
            return {"type": "http.request", "body": bytes(body)}
    return message


def _too_large() -> Refused:
    return Refused(413, f"The body is larger than {MOST_BODY_BYTES} bytes.", code="request_too_large")
