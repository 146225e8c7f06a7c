"""Compares every detector on the same folds, and from one data set to another."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import permutations, product

import numpy as np
import torch
from torch import Tensor

from anchorlens.detectors import evidence as ev
from anchorlens.detectors.calibration import risk_bins
from anchorlens.detectors.examples import Example, Examples
from anchorlens.detectors.exercises import OWN, Exercise, observe_exercises
from anchorlens.detectors.methods import METHODS
from anchorlens.detectors.validation import cross_validate, quality, risks, training_on
from anchorlens.errors import NeedsFastPath
from anchorlens.experiments.cell import Cell, Stages
from anchorlens.experiments.findings import Row
from anchorlens.language_model import state_name
from anchorlens.probes.folds import group_questions
from anchorlens.probes.intervals import Bootstrap
from anchorlens.run_format import LEAST_IN_A_POINT
from anchorlens.store import Shard

_ON_FULL_FOLDS = [name for name, method in METHODS.items() if not method.trains_through_model]
_BASELINES = ("probe", "probe_plain", "logprob")
_DRAWN = ("auto", "thorough", "probe", "probe_plain", "mop", "logprob", "p_true")
_STEPS = np.linspace(0, 1, 51)


def all_keys(layers: int) -> list[str]:
    return sorted({key for method in METHODS.values() for key in method.keys(layers)})


def examples_of(cell: Cell, keys: Sequence[str], store: Stages) -> Examples:
    """The cell's responses. The model is run only for the keys that the study has not stored."""
    stored_views = (ev.ANSWER, ev.KNOCKED) if cell.config.knockout == "before_softmax" else (ev.ANSWER,)
    stored_sites = cell.config.sites if ev.ANSWER in cell.config.positions else ()
    stored = set(ev.state_keys(stored_views, range(cell.model.layers), stored_sites))
    missing = sorted(set(keys) - stored)
    exercises = [
        Exercise(replace(question, response=transcript.response))
        for question, transcript in zip(cell.questions, cell.transcripts, strict=True)
    ]
    work = partial(observe_exercises, style=cell.config.style, keys=missing)
    observed = store.through_model("evidence", work, exercises if missing else [])
    fits = np.flatnonzero([OWN in record for record in observed.records()] or [True] * len(exercises))

    def read(key: str) -> Tensor:
        if key not in stored:
            return observed.whole(key)
        view, site, layer = ev.parse_key(key)
        stage, rows = (cell.knocked, fits) if view == ev.KNOCKED else (cell.responses, cell.probed[fits])
        return stage.rows(state_name(site, ev.ANSWER), layer, rows)

    rows = [
        Example(cell.data.name, OWN, cell.questions[n], cell.transcripts[n], bool(cell.correct[n]))
        for n in fits
    ]
    return Examples(rows, ev.LazyEvidence(read), cell.model, store.each)


def run(cells: Sequence[Cell]) -> Iterator[tuple[str, Row]]:
    """Rows for the detector tables and curves, from the cells of one model that have probes."""
    keys = all_keys(cells[0].model.layers)
    examples = [examples_of(cell, keys, cell.store) for cell in cells]
    for cell, own in zip(cells, examples, strict=True):
        where = {"model": cell.model.name, "data": cell.data.name}
        yield from ((table, where | row) for table, row in _compare(cell, own))
    for (cell, source), (target_cell, target) in permutations(zip(cells, examples, strict=True), 2):
        where = {"model": cell.model.name, "trained_on": cell.data.name, "tested_on": target_cell.data.name}
        found = _transferred(cell, source, examples)[cells.index(target_cell)]
        groups = group_questions([row.question for row in (*source.rows, *target.rows)])
        seen, own_groups = np.split(groups, [len(source)])
        for method, risk in zip(_ON_FULL_FOLDS, found, strict=True):
            unseen = np.where(np.isin(own_groups, seen), np.nan, risk)[None]
            measured = quality(unseen, target.column("correct"), own_groups, cell.config.seed)
            yield "detector_transfer", where | {"method": method} | measured


def _inputs(examples: Examples) -> bytes:
    return examples.column("correct").tobytes()


def _transferred(cell: Cell, source: Examples, targets: Sequence[Examples]) -> list[np.ndarray]:
    """For each target, [methods, examples] of risks by detectors fitted on the source."""

    def compute() -> Shard:
        training = training_on(source, _ON_FULL_FOLDS, cell.config.seed)
        scorers = [METHODS[name].fit(training) for name in _ON_FULL_FOLDS]
        found = [np.stack([risks(scorer, target) for scorer in scorers]) for target in targets]
        return Shard({str(number): torch.from_numpy(risk) for number, risk in enumerate(found)})

    stored = cell.store.computed("detector_transfer", (_ON_FULL_FOLDS, list(map(_inputs, targets))), compute)
    return [stored.whole(str(number)).numpy() for number in range(len(targets))]


def _compare(cell: Cell, examples: Examples) -> Iterator[tuple[str, Row]]:
    seed, correct = cell.config.seed, examples.column("correct")
    kept = np.isin(cell.probed, np.array([row.transcript.sample for row in examples.rows]))
    folds, groups = cell.folds[:, kept], cell.groups[kept]

    def validated(table: str, methods: list[str], one_split: bool) -> dict[str, np.ndarray]:
        def compute() -> Shard:
            found = cross_validate(
                examples, methods, folds[:1] if one_split else folds, seed, one_split=one_split
            )
            return Shard({method: torch.from_numpy(risk) for method, risk in found.items()})

        stored = cell.store.computed(table, (methods, _inputs(examples)), compute)
        return {method: stored.whole(method).numpy() for method in methods}

    tables = {"detectors": validated("detectors", _ON_FULL_FOLDS, one_split=False)}
    with suppress(NeedsFastPath):
        tables["detectors_split"] = validated("detectors_split", list(METHODS), one_split=True)
    for table, found in tables.items():
        for method, risk in found.items():
            yield table, {"method": method} | quality(risk, correct, groups, seed)

    full, bootstrap = tables["detectors"], Bootstrap(groups, len(folds), seed)
    areas = {method: bootstrap.auroc(risk, ~correct) for method, risk in full.items()}
    for baseline, method in product(_BASELINES, areas):
        if method != baseline:
            gain = areas[method] - areas[baseline]
            low, high = gain.interval()[:, 0]
            numbers = {"difference": gain.value[0], "low": low, "high": high}
            yield "detector_differences", {"method": method, "baseline": baseline} | numbers
    for method in _DRAWN:
        for metric, x, value, n in _curves(full[method], ~correct):
            numbers = {"x": 100 * x, "value": 100 * value if n >= LEAST_IN_A_POINT else None, "n": round(n)}
            yield "curves", {"metric": metric, "group": method, "stratum": "all"} | numbers


def _curves(risk: np.ndarray, wrong: np.ndarray) -> Iterator[tuple[str, float, float, float]]:
    """Points of the ROC, risk-coverage and reliability curves, each a mean over seeds."""
    count = len(wrong)
    safest_first = wrong[np.argsort(risk, axis=1, kind="stable")]
    caught, alarms = (side[:, ::-1].cumsum(1) / side[0].sum() for side in (safest_first, ~safest_first))
    errors = safest_first.cumsum(1).mean(0)
    for step in _STEPS:
        yield "detector_roc", step, np.where(alarms <= step, caught, 0).max(1).mean(), count
        if kept := round(step * count):
            yield "detector_risk_coverage", step, errors[kept - 1] / kept, kept
    bins = risk_bins(risk)
    for inside in (bins == number for number in np.unique(bins)):
        yield (
            "detector_reliability",
            risk[inside].mean(),
            (inside & wrong).sum() / inside.sum(),
            inside.sum() / len(risk),
        )
