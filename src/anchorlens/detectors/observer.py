"""Gathers the evidence on one response, in as few passes as the wanted keys allow."""

import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from anchorlens.config import PromptStyle
from anchorlens.detectors import evidence as ev
from anchorlens.detectors.features import agreement_features, reliance_features, token_features
from anchorlens.engine import Decoding, Request, Result
from anchorlens.engine.conductor import Routine
from anchorlens.errors import TooLong
from anchorlens.language_model import LanguageModel
from anchorlens.records import Question, Span
from anchorlens.text.spans import sentence_spans
from anchorlens.transcript import Transcript

_CHECKING = "Is that true or false?"
_SAMPLES = 4
_SAMPLE_TOKENS = 10
_MOST_SENTENCES = 32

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
        self._wanted = {key.partition("/")[0] for key in keys}
        self._cells: dict[str, dict[str, tuple[int, int]]] = {view: {} for view in self._wanted}
        for key in keys:
            if "/" in key:
                view, site, layer = ev.parse_key(key)
                self._cells[view][key] = (self.taps.sites.index(site), self.taps.layers.index(layer))
        self._checks = bool(self._wanted & {ev.CLOSING, ev.CHECK, ev.P_TRUE})
        encode, writer = self.transcriber.encoder.encode, self.transcriber.writer
        self._checking = encode(writer.follow_up(_CHECKING) + writer.response_lead.rstrip(" ")).ids
        space = " " * writer.response_lead.endswith(" ")
        self._true_false = [encode(space + word).ids[0] for word in ("True", "true", "False", "false")]
        self._ends = sorted(self.transcriber.end_tokens)

    def room_after(self, transcript: Transcript) -> int:
        """How many more tokens of response would fit the model."""
        further = len(self._checking) if self._checks else _SAMPLE_TOKENS * (ev.AGREEMENT in self._wanted)
        return self._context - len(transcript.tokens) - further

    def observe(
        self,
        question: Question,
        decoding: Decoding | None = None,
        *,
        samples: list[str] | None = None,
        by_sentence: bool = False,
    ) -> Routine[Observation]:
        """Generates the response if the row has none. Responses to one prompt can share a list of `samples`."""
        transcriber = self.transcriber
        asked = transcriber.ask(question)
        response, generated, cut_off = question.response, None, False
        if response is None:
            decoding = decoding or self.greedy
            self.require_room(asked, decoding.max_new_tokens)
            [generated] = yield [replace(self._reading(asked), decoding=decoding)]
            response, cut_off = (
                transcriber.response_text(generated.new_tokens, decoding.stop_texts),
                generated.cut_off,
            )
        transcript = replace(transcriber.with_response(asked, question, response), cut_off=cut_off)
        if generated and transcript.tokens[asked.response_start :] == tuple(generated.new_tokens):
            result = generated
        else:
            # Also where the generated ids are not those of their text: a score depends on the text alone.
            self.require_room(transcript, 0)
            [result] = yield [self._reading(transcript)]
        evidence = self._of_first_pass(question, transcript, result, transcript.response_places)
        evidence |= yield from self._of_further_passes(question, transcript, result, evidence, samples)
        sentences = self._by_sentence(question, asked, transcript, result) if by_sentence else {}
        sentences = {span: evidence | own for span, own in sentences.items()}
        return Observation(transcript, evidence, sentences)

    def require_room(self, transcript: Transcript, new_tokens: int) -> None:
        if (excess := new_tokens - self.room_after(transcript)) > 0:
            raise TooLong(
                f"The prompt with its response is {excess} token(s) too long for the model's {self._context}. "
                "Shorten it, or allow fewer new tokens."
            )

    def _reading(self, transcript: Transcript) -> Request:
        read = [*range(transcript.response_start - 1, len(transcript.tokens))]
        if "subject" in self._wanted:
            read += transcript.exact_question[-1:]
        return Request(transcript.tokens, read=read, score_from=transcript.response_start, watch=self._ends)

    def _of_first_pass(
        self, question: Question, transcript: Transcript, result: Result, places: Iterable[int]
    ) -> dict[str, Tensor]:
        places = list(places)
        last_asked = transcript.place("question")
        evidence = {ev.TOKENS: token_features(question.question, transcript, result, places)}
        for view in self._wanted.intersection(ev.GENERATING_VIEWS):
            if view == "mean":
                state = torch.stack([result.states[place] for place in places or [last_asked]]).mean(0)
            elif view == "subject":
                state = result.states[max(transcript.exact_question, default=last_asked)]
            else:
                state = result.states[transcript.place(view)]
            evidence |= self._named(view, state)
        return evidence

    def _of_further_passes(
        self,
        question: Question,
        transcript: Transcript,
        clean: Result,
        known: dict[str, Tensor],
        samples: list[str] | None,
    ) -> Routine[dict[str, Tensor]]:
        wanted, tokens, answer = self._wanted, transcript.tokens, transcript.place(ev.ANSWER)
        samples = [] if samples is None else samples
        requests: dict[str | int, Request] = {}
        if wanted & {ev.KNOCKED, ev.RELIANCE}:
            edits = transcript.block(transcript.exact_question).edits
            score_from = transcript.response_start if ev.RELIANCE in wanted else None
            requests[ev.KNOCKED] = Request(tokens, edits, [answer], score_from)
        if self._checks:
            checked = (*tokens, *self._checking)
            read = [len(tokens), len(checked) - 1]
            requests[ev.CHECK] = Request(checked, read=read, score_from=len(checked), watch=self._true_false)
        if self._reweigh:
            requests[ev.REWEIGHTED] = Request(tokens, self._reweigh(transcript, known).edits, [answer])
        if ev.AGREEMENT in wanted and not samples:
            seed = zlib.crc32(question.question.encode(errors="replace"))
            for number in range(_SAMPLES):
                decoding = Decoding(
                    _SAMPLE_TOKENS, self.greedy.end_tokens, temperature=1.0, seed=seed + number
                )
                requests[number] = Request(tokens[: transcript.response_start], decoding=decoding)
        results = dict(zip(requests, (yield list(requests.values())), strict=True))

        evidence: dict[str, Tensor] = {}
        for view in (ev.KNOCKED, ev.REWEIGHTED):
            if view in results:
                evidence |= self._named(view, results[view].states.get(answer))
        if ev.RELIANCE in wanted:
            evidence[ev.RELIANCE] = reliance_features(transcript, clean, results[ev.KNOCKED])
        if check := results.get(ev.CHECK):
            for view, place in zip((ev.CLOSING, ev.CHECK), requests[ev.CHECK].read, strict=True):
                evidence |= self._named(view, check.states.get(place))
            true, false = check.watched.view(2, 2).logsumexp(1)
            evidence[ev.P_TRUE] = (true - false)[None]
        if ev.AGREEMENT in wanted:
            drawn = (result for name, result in results.items() if isinstance(name, int))
            samples += [self.transcriber.encoder.decode(result.new_tokens) for result in drawn]
            evidence[ev.AGREEMENT] = agreement_features(question.question, transcript, samples)
        return evidence

    def _by_sentence(
        self, question: Question, asked: Transcript, transcript: Transcript, result: Result
    ) -> dict[Span, dict[str, Tensor]]:
        response = transcript.response
        shift = len(response) - len(self.transcriber.visible(response, generated=False))
        spans = [(start + shift, end + shift) for start, end in sentence_spans(response[shift:])]
        if len(spans) < 2:
            return {}
        evidence = {}
        first = transcript.response_start
        for span in spans[:_MOST_SENTENCES]:
            part = self.transcriber.with_response(asked, replace(question, exact_answer=None), response, span)
            end = part.place("last_token") + 1
            evidence[span] = self._of_first_pass(question, part, result, range(first, end))
            first = end
        return evidence

    def _named(self, view: str, state: Tensor | None) -> dict[str, Tensor]:
        return {} if state is None else {key: state[cell] for key, cell in self._cells.get(view, {}).items()}
