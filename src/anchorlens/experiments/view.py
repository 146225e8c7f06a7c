"""A cell as the probes of one site and position see it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from anchorlens.experiments.cell import Cell
from anchorlens.language_model import state_name
from anchorlens.probes.crossfit import MOST_TRAINING_ROWS, crossfit, out_of_fold, seeded_subset
from anchorlens.probes.folds import FOLDS
from anchorlens.probes.logistic import Linear
from anchorlens.store import Shard, Stage

ALL = "all"
PREDICTED_CORRECT, PREDICTED_HALLUCINATED = "predicted_correct", "predicted_hallucinated"
Q_ANCHORED, A_ANCHORED = "q_anchored", "a_anchored"


@dataclass(frozen=True)
class LayerProbes:
    layers: list[Linear]
    validation_auroc: np.ndarray
    """[layers, seeds × folds]"""


class View:
    """Its arrays are [seeds, samples, columns], out of fold.

    There is a column for each layer, and a last one for the best layer, which each training fold chose.
    """

    def __init__(self, cell: Cell, site: str, position: str) -> None:
        self.cell, self.site, self.position = cell, site, position
        self.states = state_name(site, position)
        self.probes = self.fit("probes", self.states, lambda _: cell.correct)
        self.best_layers = self.probes.validation_auroc.argmax(0).reshape(-1, FOLDS)
        self.clean = self.clean_logits(self.probes, self.states)
        self.predicted = self.clean > 0

    @property
    def usual_best_layer(self) -> int:
        return int(np.bincount(self.best_layers.ravel()).argmax())

    @cached_property
    def knocked(self) -> np.ndarray:
        return self.logits(self.cell.knocked)

    @cached_property
    def q_anchored(self) -> np.ndarray:
        return self.predicted != (self.knocked > 0)

    @property
    def pathways(self) -> dict[str, np.ndarray]:
        return {Q_ANCHORED: self.q_anchored, A_ANCHORED: ~self.q_anchored}

    @property
    def predictions(self) -> dict[str, np.ndarray]:
        return {PREDICTED_CORRECT: self.predicted, PREDICTED_HALLUCINATED: ~self.predicted}

    @property
    def strata(self) -> dict[str, np.ndarray]:
        return {ALL: np.ones_like(self.predicted), **self.predictions}

    def flips(self, changed: np.ndarray, clean: np.ndarray | None = None) -> np.ndarray:
        """100 where the prediction differs from the clean one, 0 where not, NaN where it was not run."""
        predicted = self.predicted if clean is None else clean > 0
        return np.where(np.isnan(changed), np.nan, 100.0 * (predicted != (changed > 0)))

    def delta_p(self, changed: np.ndarray) -> np.ndarray:
        """The change, in points, of the probability of the class that was predicted."""
        return np.where(self.predicted, 100, -100) * (probability(changed) - probability(self.clean))

    def fit(self, name: str, states: str, labels: Callable[[int], np.ndarray]) -> LayerProbes:
        """Probes on the clean `states` of every layer, for that layer's `labels`."""
        cell = self.cell
        layers = range(cell.model.layers)
        rows = seeded_subset(len(cell.probed), MOST_TRAINING_ROWS, cell.config.seed)
        folds = cell.folds[:, rows]

        def compute() -> Shard:
            fits = [
                crossfit(
                    cell.responses.rows(states, layer, cell.probed[rows]), labels(layer)[..., rows], folds
                )
                for layer in layers
            ]
            parts = [(fit.linear.weights, fit.linear.bias, fit.validation_auroc) for fit in fits]
            return Shard(dict(zip(_PARTS, map(torch.stack, zip(*parts, strict=True)), strict=True)))

        inputs = (cell.probed.tobytes(), cell.correct.tobytes(), folds.tobytes())
        stored = cell.store.computed(f"{name}.{states}", inputs, compute)
        weights, bias, validation = map(stored.whole, _PARTS)
        return LayerProbes([Linear(weights[layer], bias[layer]) for layer in layers], validation.numpy())

    def clean_logits(self, probes: LayerProbes, states: str) -> np.ndarray:
        cell = self.cell
        return self._columns(
            lambda layer: self.by_probe(probes, cell.responses, states, layer)[:, cell.probed], None
        )

    def logits(
        self, stage: Stage, rows: np.ndarray | None = None, probes: LayerProbes | None = None
    ) -> np.ndarray:
        """What the probes read in a stage that holds the samples `rows` (all). Others get NaN."""
        return self._columns(
            lambda layer: self.by_probe(probes or self.probes, stage, self.states, layer), rows
        )

    @staticmethod
    def by_probe(probes: LayerProbes, stage: Stage, states: str, layer: int) -> np.ndarray:
        """[seeds × folds, the stage's samples]"""
        parts: list[Tensor] = [probes.layers[layer].logits(part) for part in stage.parts(states, layer)]
        return torch.cat(parts, dim=1).numpy() if parts else np.empty((len(probes.layers[layer].bias), 0))

    def with_best_layer(self, by_layer: np.ndarray) -> np.ndarray:
        best = np.take_along_axis(self.best_layers, self.cell.folds, axis=1)
        return np.concatenate([by_layer, np.take_along_axis(by_layer, best[..., None], axis=2)], axis=2)

    def _columns(self, of_layer: Callable[[int], np.ndarray], rows: np.ndarray | None) -> np.ndarray:
        folds = self.cell.folds
        chosen = slice(None) if rows is None else rows
        by_layer = np.full((*folds.shape, self.cell.model.layers), np.nan, dtype=np.float32)
        for layer in range(self.cell.model.layers):
            by_layer[:, chosen, layer] = out_of_fold(of_layer(layer), folds[:, chosen])
        return self.with_best_layer(by_layer)


_PARTS = ("weights", "bias", "validation_auroc")


def probability(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits / 2)
