"""From raw scores to probabilities and a threshold, and how good those are."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import betaincinv, expit

CONFIDENCE = 0.95
_BINS = 10
_SHARES_KEPT = (1.0, 0.8, 0.65, 0.5, 0.4, 0.3, 0.2, 0.12, 0.06, 0.03)


def fit_calibration(raw: np.ndarray, correct: np.ndarray) -> tuple[float, float]:
    """Platt scaling, with his smoothed targets, which keep a small or separable sample from giving 0 or 1."""
    right, wrong = correct.sum(), (~correct).sum()
    targets = np.where(correct, (right + 1) / (right + 2), 1 / (wrong + 2))
    centre, spread = float(raw.mean()), float(raw.std()) or 1.0
    scaled = (raw.astype(float) - centre) / spread

    def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
        logits = line[0] * scaled + line[1]
        error = expit(logits) - targets
        return float((np.logaddexp(0, logits) - targets * logits).sum()), np.array(
            [error @ scaled, error.sum()]
        )

    # The slope stays positive, so that calibrating never changes which response is the riskier.
    slope, intercept = minimize(loss, [1.0, 0.0], jac=True, bounds=[(1e-3, None), (None, None)]).x
    return float(slope / spread), float(intercept - slope * centre / spread)


@dataclass(frozen=True)
class Threshold:
    risk: float
    """A response is flagged if its risk is at least this."""
    max_error: float | None = None
    kept: float | None = None
    """The share of responses that stayed unflagged where the threshold was chosen."""

    def __str__(self) -> str:
        if self.max_error is None:
            return f"Responses are flagged from a risk of {self.risk:.2f}."
        aim = (
            f"at most {self.max_error:.0%} of unflagged responses are wrong, with {CONFIDENCE:.0%} confidence"
        )
        if not self.kept:
            return (
                f"It cannot be met that {aim}, so every response is flagged. "
                "Raise --max-error, or give more rows."
            )
        return f"Responses are flagged from a risk of {self.risk:.3f}: {aim}, and {self.kept:.0%} are kept."


def choose_threshold(risk: np.ndarray, wrong: np.ndarray, max_error: float | None) -> Threshold:
    """The most lenient of a few thresholds whose exact binomial bound holds, corrected for trying several."""
    if max_error is None:
        return Threshold(0.5)
    ordered = np.append(np.sort(risk), 1.0)
    for share in _SHARES_KEPT:
        limit = float(ordered[round(share * len(risk))])
        kept, errors = int((risk < limit).sum()), int(wrong[risk < limit].sum())
        level = 1 - (1 - CONFIDENCE) / len(_SHARES_KEPT)
        if errors < kept and betaincinv(errors + 1, kept - errors, level) <= max_error:
            return Threshold(limit, max_error, kept / len(risk))
    return Threshold(0.0, max_error, 0.0)


def risk_bins(risk: np.ndarray) -> np.ndarray:
    return np.minimum((risk * _BINS).astype(int), _BINS - 1)


def calibration_error(risk: np.ndarray, wrong: np.ndarray) -> float:
    """The expected calibration error, over ten bins of equal width."""
    return float(np.abs(np.bincount(risk_bins(risk), weights=risk - wrong)).sum() / len(risk))
