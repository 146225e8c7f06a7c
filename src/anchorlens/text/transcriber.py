"""Turns questions and responses into transcripts: tokens, with the exact ones located."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from anchorlens.config import PromptStyle
from anchorlens.errors import UserError
from anchorlens.records import Question, Span
from anchorlens.text.prompts import PromptWriter
from anchorlens.text.spans import answer_span, question_spans
from anchorlens.text.thinking import can_think, visible_start
from anchorlens.text.tokenising import Encoder
from anchorlens.transcript import Places, Transcript

_ANSWER_TOKENS = 32
_THINKING_TOKENS = 1024
_THINKING = "<think>\n"


class Transcriber:
    def __init__(self, tokenizer: Any, style: PromptStyle, model_end_tokens: frozenset[int]) -> None:
        self._tokenizer = tokenizer
        self._model_end_tokens = model_end_tokens
        self.encoder = Encoder(tokenizer)
        self.writer = PromptWriter(tokenizer, style)
        self._opening = _THINKING if self.writer.opens_thinking else ""
        self.can_think = self.writer.is_chat and can_think(str(tokenizer.chat_template))
        self.max_new_tokens = style.max_new_tokens or (_THINKING_TOKENS if self.can_think else _ANSWER_TOKENS)

    @cached_property
    def end_tokens(self) -> frozenset[int]:
        """The model's own, and whatever ends an answer in this kind of prompt."""
        if self.writer.is_chat:
            closing = self.encoder.encode(self.writer.response_tail).ids
            return self._model_end_tokens.union(
                [token for token in closing if token in self.encoder.controls][:1]
            )
        pieces = self._tokenizer.backend_tokenizer.decode_batch([[n] for n in range(len(self._tokenizer))])
        line_ends = (
            n for n, piece in enumerate(pieces) if "\n" in piece and not any(map(str.isalnum, piece))
        )
        return self._model_end_tokens.union(line_ends)

    def transcribe(self, question: Question) -> Transcript:
        """The prompt, and the row's own response if it has one."""
        asked = self.ask(question)
        return asked if question.response is None else self.with_response(asked, question, question.response)

    def longest(self, question: Question) -> int:
        """The most tokens that the prompt and its response can come to."""
        return len(self.transcribe(question).tokens) + (
            self.max_new_tokens if question.response is None else 0
        )

    def ask(self, question: Question) -> Transcript:
        """The prompt alone."""
        as_text = self.encoder.as_text
        turns = question.messages or ()
        marked = replace(
            question,
            question=as_text(question.question),
            context=question.context and as_text(question.context),
            messages=tuple({**turn, "content": as_text(turn["content"])} for turn in turns),
        )
        prompt = self.writer.write(marked)
        encoded = self.encoder.encode(prompt.text, add_start=not self.writer.is_chat)
        asked = question.question.strip()
        closing = len(prompt.text) - prompt.question_end
        found = encoded.text.rfind(asked, 0, len(encoded.text) - closing)
        if found < 0 or not asked:
            raise UserError(
                f"Row {question.row}: the question is empty, or the chat template changes its text."
            )
        start = found - question.question.index(asked)
        spans = question_spans(question)
        return Transcript(
            prompt=encoded.text,
            tokens=tuple(encoded.ids),
            response_start=len(encoded.ids),
            question=encoded.places([(0, len(asked))], found),
            exact_question=encoded.places(spans, start),
            question_spans=tuple(spans),
        )

    def with_generated(
        self, asked: Transcript, question: Question, ids: Sequence[int], cut_off: bool
    ) -> Transcript:
        """Keeps the generated ids, which encoding the response's text would not always give back."""
        text = self.encoder.decode(ids)
        lead = len(text) - len(text.lstrip())

        def places(span: Span) -> Places:
            return self.encoder.covering(ids, text, (span[0] + lead, span[1] + lead))

        response = text.strip()
        start = visible_start(response, self.writer.opens_thinking)
        return replace(
            self._answered(asked, question, response, (start, len(response)), ids, places), cut_off=cut_off
        )

    def with_response(
        self, asked: Transcript, question: Question, response: str, part: Span | None = None
    ) -> Transcript:
        """For a response that was made elsewhere. With `part`, the answer is sought there alone."""
        response = response.strip()
        start = visible_start(response)
        lead = self.writer.response_lead if response and not start else ""
        thinking = response[:start].removeprefix(self._opening)
        marked = lead + thinking + self.encoder.as_text(response[start:])
        # After a line break, so that a tokenizer which pads the start of a text with a space adds none.
        joined = self.encoder.encode("\n" + marked)
        skipped = sum(end <= 1 for _, end in joined.offsets)
        if any(low < 1 < high for low, high in joined.offsets):
            joined, skipped = self.encoder.encode(marked), 0
        shift = len(joined.text) - len(response)

        def places(span: Span) -> Places:
            return tuple(place - skipped for place in joined.places([span], shift) if place >= skipped)

        return self._answered(
            asked, question, response, part or (start, len(response)), joined.ids[skipped:], places
        )

    def response_text(self, ids: Sequence[int], stop_texts: Sequence[str] = ()) -> str:
        """Thinking that the prompt opened is opened in the text too, so that the text can be read alone."""
        text = self.encoder.decode(ids)
        end = min((text.find(stop) for stop in stop_texts if stop in text), default=None)
        return (self._opening + text[:end]).strip()

    def visible(self, response: str, *, generated: bool) -> str:
        """Without the thinking."""
        return response[visible_start(response, generated and self.writer.opens_thinking) :]

    def _answered(
        self,
        asked: Transcript,
        question: Question,
        response: str,
        part: Span,
        ids: Sequence[int],
        places: Callable[[Span], Places],
    ) -> Transcript:
        def located(span: Span) -> Places:
            return tuple(asked.response_start + place for place in places(span))

        start, end = part
        given = question.exact_answer if question.response is not None else None
        try:
            found = answer_span(question.question, response[start:end], given)
        except UserError as error:
            raise UserError(f"Row {question.row}: {error}") from error
        span = found and (start + found[0], start + found[1])
        ending = located((end - 1, end)) if response else ()
        return replace(
            asked,
            tokens=(*asked.tokens, *ids),
            response=response,
            answer_span=span,
            exact_answer=located(span) if span else (),
            last_content=ending[-1] if ending else None,
        )
