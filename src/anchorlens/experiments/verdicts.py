"""Turns a statistic, and the same statistic within predicted classes, into a verdict on a claim."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from anchorlens.probes.intervals import Bootstrap, Estimate
from anchorlens.run_format import CLAIMS, LEAST_IN_A_POINT

HOLDS = "holds"
EXPLAINED = "holds, but not beyond what the prediction explains"
ENTANGLED = "holds, but cannot be told apart from the prediction"
REVERSED = "reversed"
INCONCLUSIVE = "inconclusive"

ALPHA = 0.05


@dataclass(frozen=True)
class Test:
    experiment: str
    claim: str
    statistic: str
    unit: str
    p: float
    if_significant: str
    """The verdict, should `p` survive the correction for the number of tests."""
    numbers: dict[str, float]
    note: str = ""

    @classmethod
    def of_estimates(
        cls, experiment: str, claim: str, statistic: str, unit: str, overall: Estimate, within: Estimate
    ) -> "Test":
        value, (low, high) = overall.value[0], overall.interval()[:, 0]
        within_value, (within_low, within_high) = within.value[0], within.interval()[:, 0]
        note = ""
        if math.isnan(value):
            note = f"A side of the comparison has fewer than {LEAST_IN_A_POINT} samples."
        elif math.isnan(within_value):
            note = "No predicted class has enough samples of both pathways to compare them within it."
        numbers = {"value": value, "low": low, "high": high, "n": overall.n[0]}
        numbers |= {"within_value": within_value, "within_low": within_low, "within_high": within_high}
        verdict = (
            REVERSED
            if value < 0
            else EXPLAINED
            if within_high < value / 3
            else HOLDS
            if within_low > 0
            else ENTANGLED
        )
        return cls(experiment, claim, statistic, unit, overall.p_value(), verdict, numbers, note)


def contrast(
    bootstrap: Bootstrap, values: np.ndarray, first: np.ndarray, predicted: np.ndarray
) -> tuple[Estimate, Estimate]:
    """The mean among `first` minus that among the rest: overall, and within predicted classes."""
    overall, *sides = (
        (bootstrap.mean(values, first & inside), bootstrap.mean(values, ~first & inside))
        for inside in (np.ones_like(predicted), predicted, ~predicted)
    )
    # Mantel and Haenszel's weights: a class counts for as much as its smaller side allows.
    weights = [one.n[0] * other.n[0] / max(one.n[0] + other.n[0], 1) for one, other in sides]
    return overall[0] - overall[1], pooled([one - other for one, other in sides], weights)


def pooled(estimates: Sequence[Estimate], weights: Sequence[float]) -> Estimate:
    """The weighted mean of those one-column estimates that are not gaps."""
    usable = [pair for pair in zip(estimates, weights, strict=True) if not np.isnan(pair[0].value[0])]
    if not usable:
        return estimates[0]
    kept, shares = zip(*usable, strict=True)
    return Estimate(
        np.average([estimate.value for estimate in kept], axis=0, weights=shares),
        np.average([estimate.replicates for estimate in kept], axis=0, weights=shares),
        np.sum([estimate.n for estimate in kept], axis=0),
    )


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1).tolist()


def verdict_rows(tests: Sequence[Test]) -> list[dict[str, Any]]:
    tests = sorted(tests, key=lambda test: list(CLAIMS).index(test.claim))
    return [
        {name: getattr(test, name) for name in ("experiment", "claim", "statistic", "unit", "note")}
        | test.numbers
        | {"p_holm": p, "verdict": test.if_significant if p < ALPHA else INCONCLUSIVE}
        for test, p in zip(tests, holm([test.p for test in tests]), strict=True)
    ]
