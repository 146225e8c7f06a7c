"""The server's settings and limits."""

import ipaddress
import os
from dataclasses import dataclass, field
from importlib.util import find_spec

from anchorlens.config import require_at_least
from anchorlens.errors import UserError

MOST_BODY_BYTES = 1 << 20
MOST_MESSAGES = 512
MOST_NEW_TOKENS = 4096
MOST_ITEMS = 128
CHAT_TOKENS = 512
"""The default length of a response under a client's own prompt."""


@dataclass(frozen=True)
class ServerOptions:
    api_key: str | None = field(default=None, repr=False)
    refuse: bool = False
    max_queue: int = 256
    log_questions: bool = False

    @classmethod
    def checked(
        cls, host: str, api_key: str | None, refuse: bool, max_queue: int, log_questions: bool
    ) -> "ServerOptions":
        if not all(map(find_spec, ("fastapi", "uvicorn", "prometheus_client"))):
            raise UserError(
                'Serving needs the extra `serve`: pip install ".[serve]" in a clone of anchorlens.'
            )
        require_at_least("--max-queue", max_queue, 1)
        api_key = api_key or os.environ.get("ANCHORLENS_API_KEY") or None
        if not (api_key or is_loopback(host)):
            raise UserError(
                f"Other machines could reach {host!r}, so it needs an API key. Set ANCHORLENS_API_KEY."
            )
        return cls(api_key, refuse, max_queue, log_questions)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
