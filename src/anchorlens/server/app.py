"""The routes, and running them."""

import asyncio
import logging
import signal
import socket
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import ExitStack, asynccontextmanager
from importlib.metadata import version
from importlib.resources import files
from typing import Any, TypeVar

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.responses import HTMLResponse, PlainTextResponse, Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from anchorlens.detectors.assessor import Assessment, Assessor
from anchorlens.engine import Decoding
from anchorlens.errors import TooLong, UserError
from anchorlens.records import Question, Skipped
from anchorlens.server.batcher import Batcher
from anchorlens.server.chat import Chat
from anchorlens.server.guards import Guard, Refused
from anchorlens.server.metrics import Metered, Metrics
from anchorlens.server.options import ServerOptions
from anchorlens.server.schema import ChatRequest, Completion, Failure, Score, ScoreBatch, ScoreItem, Scores
from anchorlens.sources import questions_from_rows

log = logging.getLogger(__name__)

T = TypeVar("T")

_FAILURES: dict[int | str, dict[str, Any]] = {"4XX": {"model": Failure, "description": "Refused"}}
_PAGE_POLICY = "default-src 'unsafe-inline'; connect-src 'self'; img-src data:; frame-ancestors 'none'"
# No tokenizer packs more into a token on average, so a longer text is refused without tokenising it.
_MOST_CHARACTERS_A_TOKEN = 32


def create_app(assessor: Assessor, options: ServerOptions) -> FastAPI:
    batcher = Batcher(assessor.new_conductor, options.max_queue)
    metrics = Metrics(batcher, assessor.model.engine)
    identity, started = assessor.model.identity, int(time.time())

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        batcher.thread.start()
        yield
        await asyncio.to_thread(batcher.stop)

    # The interactive docs would load scripts from elsewhere.
    app = FastAPI(
        title="anchorlens", version=version("anchorlens"), lifespan=lifespan, docs_url=None, redoc_url=None
    )
    app.add_middleware(Guard, options=options)
    app.add_middleware(Metered, metrics=metrics)
    for kind in (Refused, UserError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, lambda _, error: _refusal(error).response())

    def read(row: dict[str, Any]) -> Question:
        turns = [turn["content"] for turn in row.get("messages", ())]
        if sum(map(len, (*turns, *row.values()))) > _MOST_CHARACTERS_A_TOKEN * identity.context:
            raise TooLong(f"The prompt is far too long for the model's {identity.context} tokens.")
        [question] = questions_from_rows([row], need_gold=False)
        if isinstance(question, Skipped):
            raise Refused(400, f"The request cannot be used: {question.reason}.")
        if options.log_questions:
            log.info("Asked: %r", question.question)
        return question

    async def assess(question: Question, decoding: Decoding | None = None) -> Assessment:
        return metrics.counted(await batcher.run(assessor.assess(question, decoding)))

    streamed: dict[int | str, dict[str, Any]] = {200: {"content": {"text/event-stream": {}}}}

    @app.post("/v1/chat/completions", response_model=Completion, responses=_FAILURES | streamed)
    async def chat_completions(body: ChatRequest, request: Request) -> Any:
        if body.messages[-1].role != "user":
            raise Refused(400, "The last message must be the user's.", "messages")
        with ExitStack() as held:
            held.enter_context(batcher.places(1))
            question = read({"messages": [turn.plain() for turn in body.messages]})
            chat = await asyncio.to_thread(Chat, body, question, assessor, options.refuse)
            if not body.stream:
                return chat.whole(await _while_connected(request, assess(question, chat.decoding)))
            assessing = asyncio.create_task(assess(question, chat.decoding))
            held.callback(assessing.cancel)
            return _EventStream(chat.events(assessing), held.pop_all())

    @app.post("/v1/score", responses=_FAILURES)
    async def score(body: ScoreItem | ScoreBatch, request: Request) -> Score | Scores:
        items: Sequence[ScoreItem] = body.items if isinstance(body, ScoreBatch) else [body]
        with batcher.places(len(items)), ExitStack() as held:
            questions = [read(item.row()) for item in items]
            if any(question.response is None for question in questions):
                raise Refused(400, "Give a response, or messages that end with the assistant's.", "response")
            tasks = [asyncio.create_task(assess(question)) for question in questions]
            for task in tasks:
                held.callback(task.cancel)
            scores = list(map(Score.of, await _while_connected(request, asyncio.gather(*tasks))))
        return Scores(data=scores) if isinstance(body, ScoreBatch) else scores[0]

    @app.get("/v1/models", responses=_FAILURES)
    async def models() -> dict[str, Any]:
        entry = {"id": identity.name, "object": "model", "created": started, "owned_by": "anchorlens"}
        return {"object": "list", "data": [entry]}

    @app.get("/v1/models/{name:path}", include_in_schema=False)
    async def model(name: str) -> dict[str, Any]:
        if name != identity.name:
            raise Refused(404, f"This server has only {identity.name}.", "model", "model_not_found")
        return (await models())["data"][0]

    @app.get("/health")
    async def health() -> dict[str, str]:
        if not batcher.thread.is_alive():
            raise Refused(500, "The engine has stopped.")
        return {"status": "ok"}

    @app.get("/metrics", response_class=PlainTextResponse, responses=_FAILURES)
    async def prometheus() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    page = files("anchorlens.server").joinpath("page.html").read_text(encoding="utf-8")

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return HTMLResponse(page, headers={"Content-Security-Policy": _PAGE_POLICY})

    return app


class _EventStream(StreamingResponse):
    """Gives up what the request holds however the stream ends, even if it never began."""

    def __init__(self, events: AsyncIterator[str], held: ExitStack) -> None:
        super().__init__(
            _with_errors(events), media_type="text/event-stream", headers={"Cache-Control": "no-store"}
        )
        self._held = held

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._held:
            await super().__call__(scope, receive, send)


async def _with_errors(events: AsyncIterator[str]) -> AsyncIterator[str]:
    try:
        async for event in events:
            yield event
    except Exception as error:
        yield f"data: {_refusal(error).body}\n\n"


async def _while_connected(request: Request, work: Awaitable[T]) -> T:
    # The body has been read, so all that can still be received is the disconnect.
    task, gone = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([task, gone], return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            raise Refused(499, "The client has gone.")
        return task.result()
    finally:
        task.cancel()
        gone.cancel()


def _refusal(error: Exception) -> Refused:
    if isinstance(error, Refused):
        return error
    if isinstance(error, RequestValidationError):
        return Refused.invalid(error)
    if isinstance(error, HTTPException):
        return Refused(error.status_code, error.detail, headers=error.headers)
    if isinstance(error, UserError):
        return Refused(
            400, str(error), code="context_length_exceeded" if isinstance(error, TooLong) else None
        )
    return Refused(500, "The server failed on this request.")


def run_server(assessor: Assessor, options: ServerOptions, listener: socket.socket) -> None:
    host, port = listener.getsockname()[:2]
    listener.listen()
    log.info(
        "Serving %s at http://%s:%d", assessor.model.identity.name, f"[{host}]" if ":" in host else host, port
    )
    if threading.current_thread() is threading.main_thread():
        # uvicorn finishes what is in flight and then raises the signal again. That is a good end.
        signal.signal(signal.SIGTERM, lambda *_: None)
    config = uvicorn.Config(create_app(assessor, options), log_level="warning", access_log=False, ws="none")
    uvicorn.Server(config).run([listener])
