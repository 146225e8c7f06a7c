"""Our own methods: probes on several views of the model's states, stacked with the numbers on a response."""

from collections.abc import Sequence

import torch
from torch import Tensor

from anchorlens.detectors import evidence as ev
from anchorlens.detectors.scorers import Form, Scorer, side_by_side
from anchorlens.detectors.training import Training

_LAYERS = 6


def blocks(views: Sequence[str], layers: int) -> list[list[str]]:
    chosen = sorted({round((layers - 1) * (0.35 + 0.65 * n / (_LAYERS - 1))) for n in range(_LAYERS)})
    return [ev.state_keys([view], chosen) for view in views]


def keys(views: Sequence[str], numbers: Sequence[str], layers: int) -> list[str]:
    return [*(key for block in blocks(views, layers) for key in block), *numbers]


def fit(training: Training, views: Sequence[str], numbers: Sequence[str]) -> tuple[Scorer, Tensor]:
    examples = training.examples
    probes = [training.fit(block, (0.0003,)) for block in blocks(views, examples.model.layers)]
    inputs = torch.cat(
        [torch.stack([p.held_out for p in probes], 1), side_by_side(examples.evidence, numbers)], 1
    )
    top = training.fit(numbers, (0.01, 0.1), features=inputs)
    # Both levels are linear, so they fold into one form.
    shares, of_numbers = top.form.weights[: len(probes)], top.form.weights[len(probes) :]
    weights = torch.cat(
        [*(share * p.form.weights for share, p in zip(shares, probes, strict=True)), of_numbers]
    )
    bias = top.form.bias + float(shares @ torch.tensor([probe.form.bias for probe in probes]))
    form = Form(tuple(keys(views, numbers, examples.model.layers)), weights, bias)
    return Scorer({"correct": form}), top.held_out
