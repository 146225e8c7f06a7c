"""Gathers the evidence on one response, in as few passes as the wanted keys allow."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from torch import Tensor

from anchorlens.config import MOST_SHOTS, PromptStyle
from anchorlens.detectors import evidence as ev
from anchorlens.detectors.features import token_features
from anchorlens.engine import Decoding, Request, Result
from anchorlens.engine.conductor import Routine
from anchorlens.errors import TooLong
from anchorlens.language_model import LanguageModel
from anchorlens.records import Question, Span
from anchorlens.text.spans import sentence_spans
from anchorlens.text.thinking import visible_start
from anchorlens.text.transcriber import Transcriber
from anchorlens.transcript import Transcript

_CHECKING = "Is that true or false?"
_MOST_SENTENCES = 32
_FOR_CHAT_MODELS = PromptStyle(plain=True)
_FOR_BASE_MODELS = PromptStyle(MOST_SHOTS, "A quiz, with its solutions.", plain=True)

Reweigh = Callable[[Transcript, dict[str, Tensor]], Transcript]


@dataclass(frozen=True)
class Observation:
    transcript: Transcript
    evidence: dict[str, Tensor]
    sentences: dict[Span, dict[str, Tensor]] = field(default_factory=dict)
    """In a response of several sentences, the evidence on each."""


class Observer:
    def __init__(
        self, model: LanguageModel, style: PromptStyle, keys: Iterable[str], reweigh: Reweigh | None = None
    ) -> None:
        keys = list(keys)
        self.transcriber = model.transcriber(style)
        self.taps = ev.taps_for(keys)
        self.greedy = Decoding(self.transcriber.max_new_tokens, self.transcriber.end_tokens)
        self._context = model.identity.context
        self._reweigh = reweigh
        self._cells: dict[str, dict[str, tuple[int, int]]] = {}
        for key in filter(ev.is_state, keys):
            view, site, layer = ev.parse_key(key)
            cell = (self.taps.sites.index(site), self.taps.layers.index(layer))
            self._cells.setdefault(view, {})[key] = cell
        encode, writer = self.transcriber.encoder.encode, self.transcriber.writer
        self._rereader = None
        if ev.REREAD_TOKENS in keys:
            self._rereader = model.transcriber(_FOR_CHAT_MODELS if writer.is_chat else _FOR_BASE_MODELS)
        self._checking: list[int] = []
        if ev.P_TRUE in keys:
            self._checking = encode(writer.follow_up(_CHECKING) + writer.response_lead.rstrip(" ")).ids
            space = " " * writer.response_lead.endswith(" ")
            self._true_false = [encode(space + word).ids[0] for word in ("True", "true", "False", "false")]

    def room_after(self, transcript: Transcript) -> int:
        """How many more tokens of response would fit the model."""
        return self._context - len(transcript.tokens) - len(self._checking)

    def require_room(self, transcript: Transcript, new_tokens: int) -> None:
        if (excess := new_tokens - self.room_after(transcript)) > 0:
            raise TooLong(
                f"The prompt with its response is {excess} token(s) too long for the model's "
                f"{self._context}. Shorten it, or allow fewer new tokens."
            )

    def observe(
        self, question: Question, decoding: Decoding | None = None, *, by_sentence: bool = False
    ) -> Routine[Observation]:
        """Generates the response if the row has none."""
        transcriber = self.transcriber
        asked = transcriber.ask(question)
        response, generated, cut_off = question.response, None, False
        if response is None:
            decoding = decoding or self.greedy
            self.require_room(asked, decoding.max_new_tokens)
            [generated] = yield [replace(_reading(transcriber, asked), decoding=decoding)]
            response = transcriber.response_text(generated.new_tokens, decoding.stop_texts)
            cut_off = generated.cut_off
        transcript = replace(transcriber.with_response(asked, question, response), cut_off=cut_off)
        if generated and transcript.tokens[asked.response_start :] == tuple(generated.new_tokens):
            result = generated
        else:
            # Also where the generated ids are not those of their text: a score depends on the text alone.
            self.require_room(transcript, 0)
            [result] = yield [_reading(transcriber, transcript)]
        evidence = self._of_reading(
            ev.FIRST_READING, question, transcript, result, transcript.response_places
        )
        evidence |= yield from self._of_further_passes(question, transcript, evidence)
        sentences = self._by_sentence(question, asked, transcript, result) if by_sentence else {}
        return Observation(transcript, evidence, {span: evidence | own for span, own in sentences.items()})

    def _of_reading(
        self,
        reading: ev.Reading,
        question: Question,
        transcript: Transcript,
        result: Result,
        places: Sequence[int],
    ) -> dict[str, Tensor]:
        view, numbers = reading
        features = token_features(question.question, transcript, result, places)
        return self._named(view, result, transcript.place(ev.ANSWER)) | {numbers: features}

    def _of_further_passes(
        self, question: Question, transcript: Transcript, known: dict[str, Tensor]
    ) -> Routine[dict[str, Tensor]]:
        tokens, answer = transcript.tokens, transcript.place(ev.ANSWER)
        requests: dict[str, Request] = {}
        if ev.KNOCKED in self._cells:
            requests[ev.KNOCKED] = Request(
                tokens, transcript.block(transcript.exact_question).edits, [answer]
            )
        if self._reweigh:
            requests[ev.REWEIGHTED] = Request(tokens, self._reweigh(transcript, known).edits, [answer])
        if self._checking:
            checked = (*tokens, *self._checking)
            requests[ev.P_TRUE] = Request(checked, score_from=len(checked), watch=self._true_false)
        if self._rereader:
            visible = transcript.response[visible_start(transcript.response) :]
            reread = self._rereader.with_response(self._rereader.ask(question), question, visible)
            self.require_room(reread, 0)
            requests[ev.REREAD] = _reading(self._rereader, reread)
        results = dict(zip(requests, (yield list(requests.values())), strict=True))

        evidence: dict[str, Tensor] = {}
        for view in results.keys() & {ev.KNOCKED, ev.REWEIGHTED}:
            evidence |= self._named(view, results[view], answer)
        if ev.P_TRUE in results:
            true, false = results[ev.P_TRUE].watched.view(2, 2).logsumexp(1)
            evidence[ev.P_TRUE] = (true - false)[None]
        if ev.REREAD in results:
            evidence |= self._of_reading(
                ev.SECOND_READING, question, reread, results[ev.REREAD], reread.response_places
            )
        return evidence

    def _by_sentence(
        self, question: Question, asked: Transcript, transcript: Transcript, result: Result
    ) -> dict[Span, dict[str, Tensor]]:
        response = transcript.response
        shift = visible_start(response)
        spans = [(start + shift, end + shift) for start, end in sentence_spans(response[shift:])]
        if len(spans) < 2:
            return {}
        evidence = {}
        first = transcript.response_start
        for span in spans[:_MOST_SENTENCES]:
            part = self.transcriber.with_response(asked, replace(question, exact_answer=None), response, span)
            end = part.place("last_token") + 1
            evidence[span] = self._of_reading(ev.FIRST_READING, question, part, result, range(first, end))
            first = end
        return evidence

    def _named(self, view: str, result: Result, place: int) -> dict[str, Tensor]:
        return {key: result.states[place][cell] for key, cell in self._cells.get(view, {}).items()}


def _reading(transcriber: Transcriber, transcript: Transcript) -> Request:
    start = transcript.response_start
    read = range(start - 1, len(transcript.tokens))
    return Request(transcript.tokens, read=read, score_from=start, watch=sorted(transcriber.end_tokens))
