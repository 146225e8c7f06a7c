"""Means and areas under the ROC curve, with a bootstrap over groups and seeds."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from anchorlens.run_format import LEAST_IN_A_POINT

_LEAST_OF_A_CLASS_IN_AN_AREA = 5
_REPLICATES = 1000
_MOST_CLUSTERS = 2048


@dataclass(frozen=True)
class Estimate:
    """One figure for each column, usually each layer. A figure that rests on too few samples is NaN."""

    value: np.ndarray
    replicates: np.ndarray
    n: np.ndarray

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.replicates - other.replicates, self.n + other.n)

    def interval(self) -> np.ndarray:
        """[2, columns]: the 95% interval."""
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            bounds = np.nanpercentile(self.replicates, [2.5, 97.5], axis=0)
        return np.where(np.isnan(self.value), np.nan, bounds)

    def p_value(self) -> float:
        """Two-sided, against zero, for an estimate with one column."""
        value = float(self.value[0])
        if math.isnan(value) or value == 0:
            return 1.0
        return math.erfc(abs(value) / max(float(np.nanstd(self.replicates)), 1e-12) / math.sqrt(2))


class Bootstrap:
    """Every estimate uses the same draws, so differences between estimates are paired.

    A draw resamples whole groups, the same for all seeds, and then the seeds themselves, so that an interval
    also holds the variation from the split. Arrays broadcast to [seeds, samples, columns].
    """

    def __init__(self, groups: np.ndarray, seeds: int, seed: int) -> None:
        draw = np.random.default_rng(seed)
        names, numbers = np.unique(groups, return_inverse=True)
        # Pooling groups at random keeps the draws small without changing what they estimate.
        clusters = min(len(names), _MOST_CLUSTERS)
        cluster_of = draw.permutation(len(names))[numbers] % clusters
        self._membership = csr_array((np.ones(len(groups)), (cluster_of, np.arange(len(groups)))))
        drawn = draw.multinomial(clusters, np.full(clusters, 1 / clusters), _REPLICATES)
        # Row 0 is the data as it is.
        self._cluster_counts = np.vstack([np.ones(clusters), drawn])
        self._seed_counts = np.vstack(
            [np.ones(seeds), draw.multinomial(seeds, [1 / seeds] * seeds, _REPLICATES)]
        )
        self._shape = (seeds, len(groups), 1)

    def mean(self, values: np.ndarray, among: np.ndarray | bool = True) -> Estimate:
        """Over the samples `among` whose value is not NaN."""
        values, among = self._broadcast(values, among)
        among = among & ~np.isnan(values)
        n = among.sum(1).mean(0).round()
        return _estimate(self._means(values, among), n, n >= LEAST_IN_A_POINT)

    def auroc(
        self,
        scores: np.ndarray,
        labels: np.ndarray,
        among: np.ndarray | bool = True,
        strata: np.ndarray | int = 0,
    ) -> Estimate:
        """Over the pairs of a positive and a negative sample from the same stratum.

        The draws reweight each sample's share of well-ordered pairs (DeLong's placement values).
        """
        scores, labels, among, strata = self._broadcast(scores, labels, among, strata)
        among = among & ~np.isnan(scores)
        placements, partners = np.zeros((2, *scores.shape))
        for seed, column in np.ndindex(scores.shape[0], scores.shape[2]):
            here = (seed, slice(None), column)
            for stratum in np.unique(strata[here]):
                rows = np.flatnonzero(among[here] & (strata[here] == stratum))
                cells = (seed, rows, column)
                placements[cells], partners[cells] = _placements(scores[cells], labels[cells])
        of_positives = self._means(placements, partners * labels)
        areas = (of_positives + self._means(placements, partners * ~labels) - of_positives[0]).clip(0, 1)
        positives, negatives = (((partners > 0) & side).sum(1).mean(0) for side in (labels, ~labels))
        n = among.sum(1).mean(0).round()
        enough = (n >= LEAST_IN_A_POINT) & (np.minimum(positives, negatives) >= _LEAST_OF_A_CLASS_IN_AN_AREA)
        return _estimate(areas, n, enough)

    def _broadcast(self, *arrays: np.ndarray | bool | int) -> list[np.ndarray]:
        shaped = [np.asarray(array) for array in arrays]
        shaped = [array[..., None] if array.ndim < 3 else array for array in shaped]
        return list(np.broadcast_arrays(np.empty(self._shape), *shaped)[1:])

    def _means(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """[1 + replicates, columns]: a weighted mean for each seed, then their average."""

        def totals(terms: np.ndarray) -> np.ndarray:
            return np.stack([self._cluster_counts @ (self._membership @ of_seed) for of_seed in terms])

        with np.errstate(invalid="ignore", divide="ignore"):
            means = totals(np.where(weights > 0, values * weights, 0.0)) / totals(weights.astype(float))
            seed_weights = self._seed_counts.T[:, :, None] * ~np.isnan(means)
            return np.nansum(means * seed_weights, axis=0) / seed_weights.sum(0)


def auroc(scores: np.ndarray, labels: np.ndarray) -> float:
    """NaN if a class is missing."""
    return (
        float(_placements(scores, labels)[0][labels].mean()) if 0 < labels.sum() < len(labels) else math.nan
    )


def _placements(scores: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's share of the other class that it is rightly ordered against, and that class's size."""
    placements, partners = np.zeros((2, len(scores)))
    for side, sign in ((labels, 1), (~labels, -1)):
        own, others = sign * scores[side], np.sort(sign * scores[~side])
        beaten = (others.searchsorted(own, "left") + others.searchsorted(own, "right")) / 2
        placements[side], partners[side] = beaten / max(len(others), 1), len(others)
    return placements, partners


def _estimate(draws: np.ndarray, n: np.ndarray, enough: np.ndarray) -> Estimate:
    draws = np.where(enough, draws, np.nan)
    return Estimate(draws[0], draws[1:], n.astype(int))
