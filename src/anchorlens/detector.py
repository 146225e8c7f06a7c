"""A saved detector, as Python programs use it."""

import html
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from anchorlens.config import ModelOptions
from anchorlens.detectors.assessor import Assessment, Assessor
from anchorlens.detectors.location import find_detector
from anchorlens.detectors.saved import Saved
from anchorlens.errors import UserError
from anchorlens.language_model import LanguageModel
from anchorlens.pipeline.workers import in_batches
from anchorlens.records import Question, Skipped
from anchorlens.sources import questions_from_rows, read_rows, rows_frame

ROWS_AT_A_TIME = 1024


class Assessments(list[Assessment]):
    def frame(self) -> Any:
        return rows_frame([vars(assessment) for assessment in self])

    def _repr_html_(self) -> str:
        return self.frame()._repr_html_()


class Detector:
    """Gives the probability that a response is wrong. Its model is loaded on first use."""

    def __init__(self, saved: Saved, model: Any = None, options: ModelOptions | None = None) -> None:
        self.saved = saved
        self.source = saved.model.source if model is None else model
        options = options or ModelOptions()
        self.options = replace(options, dtype=saved.model.dtype) if options.dtype == "auto" else options
        self._lock = threading.Lock()

    @classmethod
    def load(
        cls,
        path: str | PathLike[str],
        model: Any = None,
        tokenizer: Any = None,
        *,
        dtype: str = "auto",
        device: str = "auto",
        trust_remote_code: bool = False,
    ) -> "Detector":
        """From a folder or a Hub id. Give `model` and `tokenizer` if you have loaded them already."""
        source = model if tokenizer is None else (model, tokenizer)
        detector = cls(
            Saved.read(find_detector(path)), source, ModelOptions(dtype, device, trust_remote_code)
        )
        if source is not None:
            detector.saved.require_own_model(detector.model.identity)
        return detector

    def save(self, path: str | PathLike[str]) -> None:
        self.saved.write(Path(path))

    @property
    def card(self) -> dict[str, Any]:
        """Its data and measured quality."""
        return self.saved.card

    @cached_property
    def model(self) -> LanguageModel:
        source = self.source
        return source if isinstance(source, LanguageModel) else LanguageModel(source, self.options)

    @cached_property
    def assessor(self) -> Assessor:
        return Assessor(self.model, self.saved)

    def ask(self, questions: Any) -> Any:
        """Answer and assess. One question gives one `Assessment`, and several give a list.

        A question is a string, or a dict with `question` (and `context`) or with `messages`.
        """
        return self._assess(questions, [replace(row, response=None) for row in _questions(questions)])

    def score(self, questions: Any, responses: str | Sequence[str] | None = None) -> Any:
        """Assess responses that were made elsewhere. Without `responses`, each row brings its own."""
        rows = _questions(questions)
        if responses is not None:
            texts = [responses] if isinstance(responses, str) else list(responses)
            if len(texts) != len(rows) or not all(isinstance(text, str) for text in texts):
                raise UserError(f"Give one string as response for each of the {len(rows)} question(s).")
            rows = [replace(row, response=text) for row, text in zip(rows, texts, strict=True)]
        return self._assess(questions, rows)

    def _assess(self, given: Any, questions: list[Question]) -> Assessment | Assessments:
        with self._lock:
            outcomes = [
                outcome
                for batch in in_batches(questions, ROWS_AT_A_TIME)
                for outcome in self.assessor.assess_all(batch)
            ]
        assessments = Assessments(map(_unless_skipped, outcomes))
        return assessments[0] if isinstance(given, str | Mapping) else assessments

    def __str__(self) -> str:
        saved = self.saved
        lines = [f"Detector ({saved.method}) for {saved.model.name}", "Held-out quality:"]
        for row in self.card["quality"]:
            area = "too few for an AUROC" if row["auroc"] is None else f"AUROC {row['auroc']:.3f}"
            lines.append(
                f"  {row['data']}, {row['style']} responses (n = {row['n']}, {row['accuracy']:.0%} right): "
                f"{area}, calibration error {row['ece']:.3f}"
            )
        return "\n".join([*lines, str(saved.threshold)])

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"


def _questions(given: Any) -> list[Question]:
    listed = [given] if isinstance(given, str | Mapping) else given
    if isinstance(listed, list | tuple):
        rows = [{"question": row} if isinstance(row, str) else row for row in listed]
    else:
        rows = read_rows(listed)
    return list(map(_unless_skipped, questions_from_rows(rows, need_gold=False))) if rows else []


def _unless_skipped(outcome: Any) -> Any:
    if isinstance(outcome, Skipped):
        raise UserError(f"Row {outcome.row}: {outcome.reason}")
    return outcome
