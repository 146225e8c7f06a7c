"""Ask each question again, allowing "I don't know"."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from anchorlens.config import PromptStyle
from anchorlens.engine import Decoding, Request, Taps
from anchorlens.experiments.cell import Cell
from anchorlens.experiments.findings import Findings
from anchorlens.experiments.view import View
from anchorlens.language_model import LanguageModel
from anchorlens.records import Question
from anchorlens.run_format import KNOWN_FACTS
from anchorlens.store import Shard
from anchorlens.text.refusals import is_refusal, refusal_decided


def run(view: View, findings: Findings) -> None:
    cell = view.cell
    work = partial(ask_again, style=replace(cell.config.style, may_decline=True))
    cell.all_said_idk = cell.store.through_model("idk", work, cell.data.questions).records()
    if unasked := cell.all_said_idk.count(None):
        findings.notes.append(
            f"{unasked} question(s) are left out of the I-don't-know rate: the longer prompt did not fit the "
            "model, or no answer came within the token limit."
        )
    findings.by_pathway("idk_rate", rate(cell))
    findings.test_pathways("idk", KNOWN_FACTS, "I-don't-know rate, A − Q", -rate(cell))


def rate(cell: Cell) -> np.ndarray:
    return 100 * np.array(cell.all_said_idk, dtype=float)[cell.probed]


def ask_again(model: LanguageModel, questions: Sequence[Question], style: PromptStyle) -> Shard:
    transcriber = model.transcriber(style)

    def visible(tokens: Sequence[int]) -> str:
        return transcriber.visible(transcriber.encoder.decode(tokens), generated=True)

    decoding = Decoding(
        transcriber.max_new_tokens,
        transcriber.end_tokens,
        stop=lambda tokens: refusal_decided(visible(tokens)),
    )
    prompts = [transcriber.ask(question).tokens for question in questions]
    room = model.identity.context - transcriber.max_new_tokens
    fitting = [index for index, prompt in enumerate(prompts) if len(prompt) <= room]
    said: list[bool | None] = [None] * len(questions)
    for rank, result in model.stream(
        [Request(prompts[index], decoding=decoding) for index in fitting], Taps()
    ):
        text = visible(result.new_tokens)
        said[fitting[rank]] = is_refusal(text) if text.strip() else None
    return Shard(records=said)
