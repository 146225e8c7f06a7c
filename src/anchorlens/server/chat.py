"""One chat completion, whole or streamed."""

import asyncio
import json
import random
import time
import uuid
from collections.abc import AsyncIterator, Sequence
from typing import Any

from anchorlens.detectors.assessor import Assessment, Assessor
from anchorlens.engine import Decoding
from anchorlens.records import Question
from anchorlens.server.options import CHAT_TOKENS
from anchorlens.server.schema import ChatRequest, Choice, Completion, Reply, Score, Usage

REFUSAL = "I don't know."


class Chat:
    def __init__(self, request: ChatRequest, question: Question, assessor: Assessor, refuse: bool) -> None:
        """Raises `TooLong` before anything is queued."""
        observer = assessor.observer
        self._request, self._refuse, self._transcriber = request, refuse, observer.transcriber
        self._header: dict[str, Any] = {
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "created": int(time.time()),
            "model": assessor.model.identity.name,
        }
        prompted = assessor.as_prompted(question)
        asked = observer.transcriber.ask(prompted)
        usual = max(observer.greedy.max_new_tokens, CHAT_TOKENS if prompted.messages else 0)
        limit = (
            request.max_completion_tokens
            or request.max_tokens
            or max(1, min(usual, observer.room_after(asked)))
        )
        observer.require_room(asked, limit)
        self._prompt_tokens, self._new_tokens = len(asked.tokens), 0
        self._stops = (request.stop,) if isinstance(request.stop, str) else tuple(request.stop or ())
        self.decoding = Decoding(
            limit,
            observer.greedy.end_tokens,
            request.temperature or 0.0,
            1.0 if request.top_p is None else request.top_p,
            random.getrandbits(63) if request.seed is None else request.seed,
            self._on_token,
            self._stops,
        )
        self._drafts: asyncio.Queue[str | None] = asyncio.Queue()
        self._loop: asyncio.AbstractEventLoop | None = None

    def whole(self, seen: Assessment) -> Completion:
        replaced = self._refuse and seen.valid and seen.flagged
        choice = Choice(
            message=Reply(content=REFUSAL if replaced else seen.response),
            finish_reason="length" if seen.cut_off and not replaced else "stop",
            anchorlens=Score.of(seen, replaced=replaced),
        )
        prompt, new = self._prompt_tokens, self._new_tokens
        usage = Usage(prompt_tokens=prompt, completion_tokens=new, total_tokens=prompt + new)
        return Completion(**self._header, choices=[choice], usage=usage)

    async def events(self, assessing: asyncio.Task[Assessment]) -> AsyncIterator[str]:
        """Server-sent events. A response that may yet be replaced is held back until it is judged."""
        if not self._refuse:
            self._loop = asyncio.get_running_loop()
        assessing.add_done_callback(lambda _: self._drafts.put_nowait(None))
        yield self._chunk({"role": "assistant", "content": ""})
        sent = 0
        while (draft := await self._drafts.get()) is not None:
            if len(draft) > sent:
                yield self._chunk({"content": draft[sent:]})
                sent = len(draft)
        completion = self.whole(assessing.result())
        [choice] = completion.choices
        if rest := choice.message.content[sent:]:
            yield self._chunk({"content": rest})
        yield self._chunk({}, finish_reason=choice.finish_reason, anchorlens=choice.anchorlens.model_dump())
        if self._request.stream_options and self._request.stream_options.include_usage:
            yield self._event(choices=[], usage=completion.usage.model_dump())
        yield "data: [DONE]\n\n"

    def _on_token(self, tokens: Sequence[int]) -> bool:
        """Called in the engine's thread."""
        self._new_tokens = len(tokens)
        if not (self._stops or self._loop):
            return False
        text = self._transcriber.encoder.decode(tokens)
        if any(stop in text for stop in self._stops):
            return True
        if self._loop:
            # Held back: half a character, and whatever may turn out to be the start of a stop text.
            whole = self._transcriber.response_text(tokens).rstrip("\ufffd")
            settled = whole[: max(0, len(whole) - max(map(len, self._stops), default=1) + 1)]
            self._loop.call_soon_threadsafe(self._drafts.put_nowait, settled.strip())
        return False

    def _chunk(self, delta: dict[str, str], **ending: Any) -> str:
        return self._event(choices=[{"index": 0, "delta": delta, "finish_reason": None, **ending}])

    def _event(self, **body: Any) -> str:
        return f"data: {json.dumps({**self._header, 'object': 'chat.completion.chunk', **body})}\n\n"
