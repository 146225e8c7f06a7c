"""Trains, calibrates and evaluates detectors."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from anchorlens.config import PromptStyle, StudyConfig
from anchorlens.detectors import evidence as ev
from anchorlens.detectors.assessor import Assessment, assess_rows
from anchorlens.detectors.calibration import choose_threshold, fit_calibration
from anchorlens.detectors.examples import Examples, joined, stored_examples
from anchorlens.detectors.exercises import OWN, Exercise, observe_exercises, plan_exercises
from anchorlens.detectors.location import UNFINISHED
from anchorlens.detectors.methods import METHODS, pathway_keys
from anchorlens.detectors.reweighting import with_reweighted_states
from anchorlens.detectors.saved import Saved
from anchorlens.detectors.settings import settings_of
from anchorlens.detectors.validation import cross_validate, quality, training_on
from anchorlens.errors import TooFewSamples, UserError
from anchorlens.experiments.cell import Cell
from anchorlens.experiments.detectors import examples_of
from anchorlens.pipeline.folder import data_hash
from anchorlens.pipeline.progress import progress
from anchorlens.pipeline.stages import StoredStages
from anchorlens.pipeline.workers import Workers, each
from anchorlens.probes.folds import (
    FOLDS,
    assign_folds,
    group_questions,
    require_both_classes,
    split_groups,
    twin_marks,
)
from anchorlens.probes.intervals import auroc
from anchorlens.records import QuestionSet, Skipped
from anchorlens.sources import load_questions
from anchorlens.text.grading import Grader, graded
from anchorlens.text.thinking import visible_start

log = logging.getLogger(__name__)

_LEAST_OF_A_CLASS_TO_CALIBRATE = 5


@dataclass(frozen=True)
class Gatherer:
    """Runs the model over question sets, keeping the shards in `folder`."""

    workers: Workers
    style: PromptStyle
    keys: Sequence[str]
    grader: Grader
    folder: Path

    def stages(self, data: QuestionSet) -> StoredStages:
        model = self.workers.identity
        name = data_hash(data, model.weights, model.tokenizer, model.dtype, repr(self.style))
        return StoredStages(self.folder / name, data.name, StudyConfig.shard_size // 2, self.workers)

    def examples(self, data: QuestionSet, exercises: Sequence[Exercise] | None = None) -> Examples:
        exercises = list(map(Exercise, data.questions)) if exercises is None else exercises
        stages = self.stages(data)
        work = partial(observe_exercises, style=self.style, keys=sorted(set(self.keys)))
        stage = stages.through_model("responses", work, exercises)
        return stored_examples(data.name, exercises, stage, self.grader, self.workers.identity, stages.each)

    def training_examples(self, source: QuestionSet | Cell, seed: int, mixed: bool) -> Examples:
        data = source.data if isinstance(source, Cell) else source
        exercises = plan_exercises(data.questions, seed, mixed=mixed)
        if not isinstance(source, Cell):
            return self.examples(data, exercises)
        model = self.workers.identity
        if (source.model.weights, source.config.style) != (model.weights, self.style):
            raise UserError(
                f"The run's {data.name} has another model or prompt. Give its question file instead."
            )
        further = [replace(one, styles=one.styles[1:]) for one in exercises if one.styles[1:]]
        return joined([examples_of(source, self.keys, self.stages(data)), self.examples(data, further)])


def train_detector(
    workers: Workers,
    sources: Sequence[QuestionSet | Cell],
    method: str,
    style: PromptStyle,
    grader: Grader,
    *,
    seed: int,
    mixed: bool,
    max_error: float | None,
    out: Path | None,
) -> Saved:
    model = workers.identity
    keys = [*METHODS[method].keys(model.layers), *pathway_keys(model.layers)]
    with TemporaryDirectory(prefix="anchorlens-") as scratch:
        gatherer = Gatherer(workers, style, keys, grader, out / UNFINISHED if out else Path(scratch))
        examples = joined([gatherer.training_examples(source, seed, mixed) for source in sources])
        correct, own = examples.column("correct").astype(bool), examples.column("style") == OWN
        require_both_classes(correct[own])
        groups = group_questions([row.question for row in examples.rows])
        one_split = METHODS[method].trains_through_model
        with progress("Fitting and validating", 2 if one_split else FOLDS + 1) as advance:
            folds = assign_folds(groups, correct, seed, 1)
            held_out = cross_validate(examples, [method], folds, seed, one_split=one_split, advance=advance)[
                method
            ]
            training = training_on(examples, [method], seed)
            scorer = METHODS[method].fit(training)
            scorer = replace(scorer, forms=scorer.forms | {"pathway": training.pathway})
            advance(1)
        vouching = own & ~np.isnan(held_out[0])
        sets = [source.data if isinstance(source, Cell) else source for source in sources]
        saved = Saved(
            method=method,
            model=model,
            style=style,
            settings=settings_of(row.question for row in examples.rows),
            scorer=scorer,
            trained_on=torch.tensor(
                sorted({mark for row in examples.rows for mark in twin_marks(row.question)})
            ),
            longest_question=max(len(row.question.question) for row in examples.rows),
            threshold=choose_threshold(held_out[0, vouching], ~correct[vouching], max_error),
            card={
                "anchorlens": version("anchorlens"),
                "trained_on": [_described(data) for data in sets],
                "quality": _quality_rows(examples, held_out, groups),
            },
        )
    if out:
        saved.write(out)
        shutil.rmtree(out / UNFINISHED, ignore_errors=True)
    return saved


def unseen(saved: Saved, data: QuestionSet, limit: int | None, seed: int) -> QuestionSet | None:
    """A sample of the questions that have no twin among the detector's training questions, if any are."""
    trained_on = set(saved.trained_on.tolist())
    new = tuple(question for question in data.questions if trained_on.isdisjoint(twin_marks(question)))
    if 0 < len(new) < len(data.questions):
        count = len(data.questions) - len(new)
        log.warning(
            "%s: %d row(s) share a question or subject with the training, and are left out.", data.name, count
        )
    return load_questions(replace(data, questions=new), limit=limit, seed=seed) if new else None


def calibrate_detector(
    workers: Workers,
    saved: Saved,
    data: QuestionSet,
    style: PromptStyle,
    grader: Grader,
    max_error: float | None,
) -> Saved:
    model, scorer = workers.identity, saved.scorer
    if (model.layers, model.width) != (saved.model.layers, saved.model.width):
        raise UserError(
            f"{model.name} has another shape than {saved.model.name}, so it is no copy of it. "
            "Run `anchorlens train` for it."
        )
    with TemporaryDirectory(prefix="anchorlens-") as scratch:
        examples = Gatherer(workers, style, _observable(saved), grader, Path(scratch)).examples(data)
        correct = examples.column("correct").astype(bool)
        require_both_classes(correct, _LEAST_OF_A_CLASS_TO_CALIBRATE)
        raw = scorer.raw(with_reweighted_states(scorer, examples))
    groups = group_questions([row.question for row in examples.rows])
    folds = split_groups(groups, correct, 0, 1)[0]
    held_out = np.empty(len(correct))
    for fold in np.unique(folds):
        line = fit_calibration(raw.numpy()[folds != fold], correct[folds != fold])
        held_out[folds == fold] = replace(scorer, calibration=line).risk(raw).numpy()[folds == fold]
    scorer = replace(scorer, calibration=fit_calibration(raw.numpy(), correct))
    max_error = saved.threshold.max_error if max_error is None else max_error
    return replace(
        saved,
        model=model,
        style=style,
        settings=settings_of(data.questions),
        longest_question=max(saved.longest_question, *(len(row.question) for row in data.questions)),
        scorer=scorer,
        threshold=choose_threshold(scorer.risk(raw).numpy(), ~correct, max_error),
        card=saved.card
        | {"calibrated_on": _described(data), "quality": _quality_rows(examples, held_out[None], groups)},
    )


def evaluate_detector(workers: Workers, saved: Saved, data: QuestionSet, grader: Grader) -> dict[str, Any]:
    """Of the responses as `score` would judge them."""
    assessed = assess(workers, saved, data)
    rows = zip(data.questions, assessed, strict=True)
    pairs = [(question, seen) for question, seen in rows if isinstance(seen, Assessment)]
    verdicts = [
        graded(question, seen.response[visible_start(seen.response) :], grader) for question, seen in pairs
    ]
    answered = [
        (*pair, correct) for pair, (correct, refused) in zip(pairs, verdicts, strict=True) if not refused
    ]
    if not answered:
        raise TooFewSamples(
            f"No response to {data.name} gives an answer. Check the rows with `anchorlens score`."
        )
    questions, assessments, labels = zip(*answered, strict=True)
    correct, groups = np.array(labels), group_questions(questions)

    def column(name: str) -> np.ndarray:
        return np.array([getattr(assessment, name) for assessment in assessments])

    measured = quality(column("p_hallucinated")[None], correct, groups, 0)
    kept = ~column("flagged")
    return {
        "data": data.name,
        **{f"auroc_{name}" if name in ("low", "high") else name: value for name, value in measured.items()},
        "auroc_logprob": None if measured["auroc"] is None else auroc(column("logprob"), correct),
        "kept": float(kept.mean()),
        "error_among_kept": float(1 - correct[kept].mean()) if kept.any() else None,
        "not_valid": int((~column("valid")).sum()),
        "left_out": len(data.questions) - len(answered),
    }


def assess(workers: Workers, saved: Saved, data: QuestionSet) -> list[Assessment | Skipped]:
    with progress(f"{data.name}: scoring", len(data.questions)) as advance:
        return each(
            workers, partial(assess_rows, saved=saved), data.questions, StudyConfig.shard_size, advance
        )


def _observable(saved: Saved) -> list[str]:
    return [key for key in saved.scorer.keys if not key.startswith(ev.REWEIGHTED)]


def _described(data: QuestionSet) -> dict[str, Any]:
    return {"data": data.name, "questions": len(data.questions), "hash": data_hash(data)}


def _quality_rows(examples: Examples, risk: np.ndarray, groups: np.ndarray) -> list[dict[str, Any]]:
    """For each data set and style."""
    kinds = [(row.data, row.style) for row in examples.rows]
    rows = []
    for data, style in dict.fromkeys(kinds):
        own = np.where([kind == (data, style) for kind in kinds], risk, np.nan)
        rows.append({"data": data, "style": style} | quality(own, examples.column("correct"), groups, 0))
    return [row for row in rows if row["n"]]
