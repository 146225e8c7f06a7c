"""Answers a question, or takes a response, and says how likely it is to be wrong."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, replace

from anchorlens.detectors.evidence import LOGPROB_SUM, TOKENS
from anchorlens.detectors.features import answer_text
from anchorlens.detectors.observer import Observer
from anchorlens.detectors.saved import Saved
from anchorlens.detectors.settings import open_book_reason, pose
from anchorlens.engine import Decoding, Request, Session
from anchorlens.engine.conductor import Conductor, Routine
from anchorlens.errors import UserError
from anchorlens.language_model import LanguageModel
from anchorlens.records import Question, Skipped, Span
from anchorlens.text.refusals import is_refusal


@dataclass(frozen=True)
class Assessment:
    question: str
    response: str
    p_hallucinated: float
    flagged: bool
    """Also true where the score is not valid, so that an unflagged response has always been vouched for."""
    p_question_anchored: float
    exact_answer: str
    span: Span | None
    """Where `exact_answer` lies in the response."""
    riskiest_sentence: str | None
    """In a response of several sentences."""
    valid: bool
    note: str | None
    """Why the score is not valid."""
    cut_off: bool
    logprob: float

    def __str__(self) -> str:
        lines = [
            self.response,
            f"p_hallucinated: {self.p_hallucinated:.3f}{' (flagged)' if self.flagged else ''}",
        ]
        if self.riskiest_sentence:
            lines.append(f"riskiest sentence: {self.riskiest_sentence}")
        return "\n".join([*lines, f"not valid: {self.note}"] if self.note else lines)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"


class Assessor:
    def __init__(self, model: LanguageModel, saved: Saved) -> None:
        saved.require_own_model(model.identity)
        self.model, self.saved = model, saved
        scorer = saved.scorer
        self.observer = Observer(
            model, saved.style, scorer.keys, None if scorer.alphas is None else scorer.reweigh
        )
        self.conductor = self.new_conductor()

    def new_conductor(self) -> Conductor:
        return Conductor(Session(self.model.engine, self.observer.taps))

    def assess_all(self, questions: Sequence[Question]) -> list[Assessment | Skipped]:
        """A row that cannot be assessed, such as one that is too long, spares the others."""

        def or_skipped(question: Question) -> Routine[Assessment | Skipped]:
            try:
                return (yield from self.assess(question))
            except UserError as error:
                return Skipped(question.row, str(error))

        found = {}
        for index, outcome in self.conductor.run(map(or_skipped, questions)):
            found[index] = outcome
            self.model.on_result()
        return [found[index] for index in range(len(questions))]

    def assess(self, question: Question, decoding: Decoding | None = None) -> Routine[Assessment]:
        prompted = self.as_prompted(question)
        posed, note = pose(prompted, self.saved.settings)
        cut_off = False
        if posed != prompted and question.response is None:
            response, cut_off = yield from self.generate(question, decoding or self.observer.greedy)
            posed = replace(posed, response=response)
        seen = yield from self.observer.observe(posed, decoding, by_sentence=True)
        scorer, transcript = self.saved.scorer, seen.transcript
        answer = answer_text(transcript)
        visible = self.observer.transcriber.visible(transcript.response, generated=False)
        if not visible.strip() or is_refusal(visible):
            note = "The response gives no answer, so it is neither right nor wrong."
        elif not (note or posed.messages or posed.context):
            note = open_book_reason(prompted, answer, self.saved.longest_question)
        risk = float(scorer.risk(scorer.raw(seen.evidence)))
        riskiest = min(seen.sentences, key=lambda span: float(scorer.raw(seen.sentences[span])), default=None)
        # The span indexes the caller's own text, whose leading white space the model was not shown.
        response = transcript.response if question.response is None else question.response
        lead, span = len(response) - len(response.lstrip()), transcript.answer_span
        return Assessment(
            question=question.question,
            response=response,
            p_hallucinated=risk,
            flagged=risk >= self.saved.threshold.risk or note is not None,
            p_question_anchored=float(scorer.forms["pathway"](seen.evidence).sigmoid()),
            exact_answer=answer,
            span=span and (span[0] + lead, span[1] + lead),
            riskiest_sentence=transcript.response[slice(*riskiest)] if riskiest else None,
            valid=note is None,
            note=note,
            cut_off=cut_off or transcript.cut_off,
            logprob=float(seen.evidence[TOKENS][LOGPROB_SUM]),
        )

    def as_prompted(self, question: Question) -> Question:
        """A lone user turn gets the detector's own prompt, unless the detector was fitted on such turns."""
        if not question.messages or pose(question, self.saved.settings)[0].messages:
            return question
        bare, write = replace(question, messages=None), self.observer.transcriber.writer.write
        return bare if len(question.messages) == 1 or write(bare) == write(question) else question

    def generate(self, question: Question, decoding: Decoding) -> Routine[tuple[str, bool]]:
        """The response, and whether it was cut off, under a prompt that is not scored."""
        transcriber = self.observer.transcriber
        asked = transcriber.ask(question)
        self.observer.require_room(asked, decoding.max_new_tokens)
        [result] = yield [Request(asked.tokens, decoding=decoding)]
        return transcriber.response_text(result.new_tokens, decoding.stop_texts), result.cut_off


def assess_rows(
    model: LanguageModel, questions: Sequence[Question], saved: Saved
) -> list[Assessment | Skipped]:
    return Assessor(model, saved).assess_all(questions)
