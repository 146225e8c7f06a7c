"""Labelled responses with the evidence on each."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from anchorlens.detectors.evidence import Evidence, LazyEvidence, only_rows
from anchorlens.detectors.exercises import OWN, Exercise
from anchorlens.language_model import LanguageModel
from anchorlens.records import ModelIdentity, Question
from anchorlens.store import Stage
from anchorlens.text.grading import Grader, graded
from anchorlens.transcript import Transcript

log = logging.getLogger(__name__)

Through = Callable[[Callable[[LanguageModel, Sequence[Any]], Sequence[Any]], Sequence[Any]], list[Any]]
"""Runs a task wherever the model is, and gives its output for each item."""


@dataclass(frozen=True)
class Example:
    data: str
    style: str
    question: Question
    transcript: Transcript
    correct: bool


@dataclass(frozen=True)
class Examples:
    rows: Sequence[Example]
    evidence: Evidence
    model: ModelIdentity
    through_model: Through

    def __len__(self) -> int:
        return len(self.rows)

    def column(self, name: str) -> np.ndarray:
        return np.array([getattr(row, name) for row in self.rows])

    def take(self, chosen: np.ndarray) -> "Examples":
        """By a mask or by indexes."""
        indexes = np.arange(len(self))[chosen]
        return replace(self, rows=[self.rows[n] for n in indexes], evidence=only_rows(self.evidence, indexes))


def joined(parts: Sequence[Examples]) -> Examples:
    filled = [part for part in parts if len(part)]
    evidence = LazyEvidence(lambda key: torch.cat([part.evidence[key] for part in filled]))
    return replace(parts[0], rows=[row for part in parts for row in part.rows], evidence=evidence)


def stored_examples(
    data: str,
    exercises: Sequence[Exercise],
    stage: Stage,
    grader: Grader,
    model: ModelIdentity,
    through: Through,
) -> Examples:
    """Grade what `observe_exercises` stored. Refusals are neither right nor wrong, and are left out."""
    rows, usable, too_long = [], [], []
    for exercise, record in zip(exercises, stage.records(), strict=True):
        question = exercise.question
        if OWN in exercise.styles and OWN not in record:
            too_long.append(str(question.row))
        for style, seen in record.items():
            posed = question if style == OWN else replace(question, response=None)
            correct, refused = graded(posed, seen["visible"], grader)
            rows.append(Example(data, style, question, Transcript.from_json(seen["transcript"]), correct))
            usable.append(not refused)
    if too_long:
        log.warning("%s: row %s left out, as too long for the model.", data, ", ".join(too_long[:50]))
    return Examples(rows, LazyEvidence(stage.whole), model, through).take(np.array(usable, dtype=bool))
