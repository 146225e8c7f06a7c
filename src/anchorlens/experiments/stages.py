"""The model passes that experiments share. Each turns some items into one shard, wherever the model is."""

from collections.abc import Sequence
from typing import Any

import torch

from anchorlens.config import StudyConfig
from anchorlens.engine import Taps
from anchorlens.engine.requests import LOGPROB
from anchorlens.language_model import LanguageModel, StateTable
from anchorlens.records import Question
from anchorlens.store import Shard
from anchorlens.transcript import Transcript


def respond(model: LanguageModel, questions: Sequence[Question], config: StudyConfig) -> Shard:
    taps = Taps(config.sites, model.all_layers)
    table = StateTable(model, taps, (*config.positions, "question"), len(questions))
    records: list[Any] = [None] * len(questions)
    logprobs = torch.empty(len(questions))
    transcriber = model.transcriber(config.style)
    for index, transcript, result in model.respond(questions, config.style, taps):
        table.put(index, transcript, result)
        logprobs[index] = result.token_scores[:, LOGPROB].sum()
        visible = transcriber.visible(transcript.response, generated=questions[index].response is None)
        records[index] = {"transcript": transcript.as_json(), "visible": visible}
    return Shard(table.tensors | {"logprob": logprobs}, records)


def read(
    model: LanguageModel, transcripts: Sequence[Transcript], config: StudyConfig, scored: bool = False
) -> Shard:
    taps = Taps(config.sites, model.all_layers)
    table = StateTable(model, taps, config.positions, len(transcripts))
    logprobs = torch.empty(len(transcripts))
    for index, result in model.read(transcripts, taps, config.positions, scored=scored):
        table.put(index, transcripts[index], result)
        logprobs[index] = result.token_scores[:, LOGPROB].sum()
    return Shard(table.tensors | ({"logprob": logprobs} if scored else {}))
