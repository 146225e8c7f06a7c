"""Responses to train on, in the styles in which a detector will meet them."""

import random
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import torch

from anchorlens.config import PromptStyle
from anchorlens.detectors.observer import Observation, Observer
from anchorlens.engine import Request, Session
from anchorlens.engine.conductor import Conductor, Routine
from anchorlens.errors import TooLong
from anchorlens.language_model import LanguageModel
from anchorlens.records import Question
from anchorlens.store import Shard

OWN = "own"
"""The row's own response or, where it has none, the model's greedy one."""
SAMPLED, SENTENCE = "sampled", "sentence"

_TEMPERATURE = 0.8


@dataclass(frozen=True)
class Exercise:
    """A question, and which responses to it to observe."""

    question: Question
    styles: tuple[str, ...] = (OWN,)


def plan_exercises(questions: Sequence[Question], seed: int, *, mixed: bool) -> list[Exercise]:
    """Of the questions with a gold and no response, a quarter get a sampled one too, an eighth a sentence."""
    draw = random.Random(seed)
    further = draw.choices([(SAMPLED,), (SENTENCE,), ()], [2, 1, 5], k=len(questions))
    return [
        Exercise(
            question, (OWN, *styles) if mixed and question.answers and question.response is None else (OWN,)
        )
        for question, styles in zip(questions, further, strict=True)
    ]


def observe_exercises(
    model: LanguageModel, exercises: Sequence[Exercise], style: PromptStyle, keys: Sequence[str]
) -> Shard:
    """For each exercise a record that lists its responses, and for each response a row of every key."""
    observer = Observer(model, style, keys)
    conductor = Conductor(Session(model.engine, observer.taps))
    finished: dict[int, dict[str, Observation]] = {}
    for index, observed in conductor.run(
        _observe(model, observer, style, exercise) for exercise in exercises
    ):
        finished[index] = observed
        model.on_result()
    ordered = [finished[index] for index in range(len(exercises))]
    rows = [observation.evidence for observed in ordered for observation in observed.values()]
    records: list[Any] = [
        {
            name: {
                "transcript": seen.transcript.as_json(),
                "visible": observer.transcriber.visible(seen.transcript.response, generated=False),
            }
            for name, seen in observed.items()
        }
        for observed in ordered
    ]
    return Shard({key: torch.stack([row[key] for row in rows]) for key in keys if rows}, records)


def _observe(
    model: LanguageModel, observer: Observer, style: PromptStyle, exercise: Exercise
) -> Routine[dict[str, Observation]]:
    question = exercise.question
    observed = {}
    for name in exercise.styles:
        response, decoding = question.response if name == OWN else None, None
        if name == SAMPLED:
            seed = zlib.crc32(question.question.encode(errors="replace"))
            decoding = replace(observer.greedy, temperature=_TEMPERATURE, seed=seed)
        elif name == SENTENCE:
            writer = model.transcriber(replace(style, shots=0, wording=None, sentences=True))
            prompt = writer.ask(question).tokens
            if len(prompt) + observer.greedy.max_new_tokens > model.identity.context:
                continue
            [written] = yield [Request(prompt, decoding=observer.greedy)]
            response = writer.response_text(written.new_tokens)
        posed = replace(question, response=response)
        with suppress(TooLong):
            observed[name] = yield from observer.observe(posed, decoding)
    return observed
