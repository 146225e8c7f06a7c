"""Our own methods: one regression on the residual stream and the token probabilities together.

Fitted jointly, the states need only learn what the probabilities miss. With several readings of the same
response, the features are averaged, which cancels what is particular to one prompt.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from anchorlens.detectors import evidence as ev
from anchorlens.detectors.scorers import Form, Scorer, side_by_side
from anchorlens.detectors.training import Fit, Training

_SITE = ["residual"]
_SEARCH_STRENGTHS, _STRENGTHS = (0.001,), (0.0003, 0.001, 0.003)
_NEIGHBOURS = 1
# A few numbers that each mean much would drown among thousands of state features under one penalty.
_NUMBERS_EMPHASIS = 4.0


def keys(readings: Sequence[ev.Reading], layers: int) -> list[str]:
    return [key for reading in readings for key in _keys(reading, range(layers))]


def fit(training: Training, readings: Sequence[ev.Reading]) -> tuple[Scorer, Tensor]:
    evidence, count = training.examples.evidence, training.examples.model.layers

    def fit_on(layers: Sequence[int], strengths: Sequence[float]) -> Fit:
        own_keys = [_keys(reading, layers) for reading in readings]
        features = torch.stack([side_by_side(evidence, one) for one in own_keys]).mean(0)
        emphasis = torch.full(features.shape[1:], _NUMBERS_EMPHASIS)
        emphasis[: len(layers) * training.examples.model.width] = len(layers) ** -0.5
        return training.fit(
            [key for one in own_keys for key in one], strengths, features=features, emphasis=emphasis
        )

    areas = np.array([fit_on([layer], _SEARCH_STRENGTHS).auroc for layer in range(count)])
    width = min(2 * _NEIGHBOURS + 1, count)
    first = int(np.convolve(areas, np.ones(width), "valid").argmax())
    best = fit_on(range(first, first + width), _STRENGTHS)
    weights = best.form.weights.repeat(len(readings)) / len(readings)
    return Scorer({"correct": Form(best.form.keys, weights, best.form.bias)}), best.held_out


def _keys(reading: ev.Reading, layers: Sequence[int]) -> list[str]:
    view, numbers = reading
    return [*ev.state_keys([view], layers, _SITE), numbers]
