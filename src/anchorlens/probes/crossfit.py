"""One probe for each seed and fold, with its strength chosen inside the training part."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from anchorlens.probes.folds import FOLDS
from anchorlens.probes.intervals import auroc
from anchorlens.probes.logistic import Design, Linear

STRENGTHS = (0.0003, 0.001, 0.003, 0.01, 0.1)
"""The values of C that are tried."""

MOST_TRAINING_ROWS = 20_000
_CHOOSING_TOLERANCE = 1e-2
TOLERANCE = 3e-4


@dataclass(frozen=True)
class FoldProbes:
    linear: Linear
    """Seeds × folds probes. Each has seen nothing of its own fold."""
    strength: Tensor
    validation_auroc: Tensor
    """On training rows that an inner fit left out, so it may be used to choose a layer or a site."""


def crossfit(
    features: Tensor, labels: np.ndarray, folds: np.ndarray, strengths: Sequence[float] = STRENGTHS
) -> FoldProbes:
    """`folds` is [seeds, rows]. `labels` is [rows], or [seeds × folds, rows] if each probe has its own."""
    features = features.float()
    design = Design(features)
    fold_of = torch.from_numpy(folds).repeat_interleave(FOLDS, dim=0)
    probes = torch.arange(len(fold_of))
    own = (probes % FOLDS)[:, None]
    targets = torch.from_numpy(labels).expand(len(probes), -1)
    training, following = fold_of != own, fold_of == (own + 1) % FOLDS

    grid = torch.tensor(strengths)
    inner = design.fit(
        targets, training & ~following, grid[:, None].expand(-1, len(probes)), _CHOOSING_TOLERANCE
    )
    logits = inner.logits(features).unflatten(0, (len(grid), -1))
    validating = following
    if labels.ndim == 1:
        # The fit that left out folds k - 1 and k is blind to fold k too, so it validates on k - 1 for free.
        before = probes - own[:, 0] + (own[:, 0] - 1) % FOLDS
        logits = logits.where(following, logits[:, before])
        validating = following | (fold_of == (own - 1) % FOLDS)
    losses = softplus(torch.where(targets, -logits, logits))
    sides = (validating & targets, validating & ~targets)
    best = torch.stack([(losses * side).sum(2) / side.sum(1).clamp(min=1) for side in sides]).sum(0).argmin(0)
    areas = [
        auroc(logits[best[probe], probe, rows].numpy(), targets[probe, rows].numpy())
        for probe, rows in enumerate(validating)
    ]
    linear = design.fit(targets, training, grid[best], TOLERANCE, start=inner[best * len(probes) + probes])
    return FoldProbes(linear, grid[best], torch.tensor(areas, dtype=torch.float32).nan_to_num(0.5))


def out_of_fold(values: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """From [seeds × folds, rows] to [seeds, rows]: for each row, what the probe that never saw it says."""
    by_fold = values.reshape(len(folds), FOLDS, -1)
    return np.take_along_axis(by_fold, folds[:, None, :], axis=1)[:, 0]


def seeded_subset(count: int, most: int, seed: int) -> np.ndarray:
    """At most `most` of `count` rows, in order."""
    return np.sort(np.random.default_rng(seed).permutation(count)[:most])
