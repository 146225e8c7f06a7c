"""Scores methods on responses that nothing about them was fitted or chosen on."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anchorlens.detectors.calibration import calibration_error
from anchorlens.detectors.examples import Examples
from anchorlens.detectors.methods import METHODS
from anchorlens.detectors.reweighting import most_training_rows, with_reweighted_states
from anchorlens.detectors.scorers import Scorer
from anchorlens.detectors.training import Training
from anchorlens.probes.crossfit import MOST_TRAINING_ROWS, seeded_subset
from anchorlens.probes.folds import FOLDS
from anchorlens.probes.intervals import Bootstrap


def risks(scorer: Scorer, examples: Examples) -> np.ndarray:
    return scorer.risk(scorer.raw(with_reweighted_states(scorer, examples))).numpy()


def training_on(examples: Examples, methods: Sequence[str], seed: int) -> Training:
    """On a seeded sample of the examples, if they are more than these methods take."""
    through_model = any(METHODS[name].trains_through_model for name in methods)
    most = most_training_rows(examples.model.device) if through_model else MOST_TRAINING_ROWS
    return Training(examples.take(seeded_subset(len(examples), most, seed)), seed)


def cross_validate(
    examples: Examples,
    methods: Sequence[str],
    folds: np.ndarray,
    seed: int,
    *,
    one_split: bool = False,
    advance: Callable[[int], None] = lambda _: None,
) -> dict[str, np.ndarray]:
    """For each method, [seeds, examples] of risks. With `one_split`, only the first fold is not NaN."""
    found = {name: np.full(folds.shape, np.nan) for name in methods}
    for split, fold in [(0, 0)] if one_split else np.ndindex(len(folds), FOLDS):
        test = folds[split] == fold
        training = training_on(examples.take(~test), methods, seed)
        for name in methods:
            found[name][split, test] = risks(METHODS[name].fit(training), examples.take(test))
        advance(1)
    return found


def quality(risk: np.ndarray, correct: np.ndarray, groups: np.ndarray, seed: int) -> dict[str, Any]:
    """Of [seeds, examples] risks, which are NaN for examples that were not scored."""
    scored = ~np.isnan(risk[0])
    risk, wrong = risk[:, scored], ~correct[scored]
    if not len(wrong):
        return {"n": 0} | dict.fromkeys(("accuracy", "auroc", "low", "high", "ece"))
    area = Bootstrap(groups[scored], len(risk), seed).auroc(risk, wrong)
    low, high = area.interval()[:, 0]
    error = np.mean([calibration_error(of_seed, wrong) for of_seed in risk])
    numbers = {"accuracy": 1 - wrong.mean(), "auroc": area.value[0], "low": low, "high": high, "ece": error}
    return {"n": len(wrong)} | {
        name: None if math.isnan(value) else float(value) for name, value in numbers.items()
    }
