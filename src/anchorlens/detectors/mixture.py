"""Mixture of Probes: an expert for each pathway, mixed by the gate."""

import torch
from torch import Tensor

from anchorlens.detectors.scorers import Form, Scorer, mixture, side_by_side
from anchorlens.detectors.training import Fit, Training, has_both_classes


def fit(
    training: Training, *, random_gate: bool = False, shared_experts: bool = False
) -> tuple[Scorer, Tensor]:
    probe = training.best_probe()
    q_anchored, gate = training.gate(probe)

    def expert(members: Tensor) -> Fit:
        if shared_experts or not has_both_classes(training.correct[members]):
            return probe.calibrated(training.correct)
        return training.fit(probe.form.keys, weights=members).calibrated(training.correct, members)

    parts = {
        "gate": _random_gate(training, probe.form.keys) if random_gate else gate,
        "q_expert": expert(q_anchored),
        "a_expert": expert(~q_anchored),
    }
    scorer = Scorer({name: part.form for name, part in parts.items()})
    return scorer, mixture(*(part.held_out for part in parts.values()))


def _random_gate(training: Training, keys: tuple[str, ...]) -> Fit:
    """A random direction, and not a random number, so that a response always gets the same score."""
    features = side_by_side(training.examples.evidence, keys)
    direction = torch.randn(features.shape[1], generator=torch.Generator().manual_seed(training.seed))
    direction /= features.std(0).clamp(min=1e-6)
    direction /= (features @ direction).std().clamp(min=1e-6)
    logits = features @ direction
    return Fit(Form(keys, direction, -float(logits.mean())), logits - logits.mean(), 0.5)
