"""What every method needs in order to fit: inner folds, tuned probes and the pathway gate."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from anchorlens.config import SITES
from anchorlens.detectors import evidence as ev
from anchorlens.detectors.calibration import fit_calibration
from anchorlens.detectors.examples import Examples
from anchorlens.detectors.scorers import Form, side_by_side
from anchorlens.probes.crossfit import STRENGTHS, TOLERANCE
from anchorlens.probes.folds import FOLDS, group_questions, split_groups
from anchorlens.probes.intervals import auroc
from anchorlens.probes.logistic import Design

_CHOOSING_TOLERANCE = 5e-3
_LEAST_OF_A_CLASS = 5


@dataclass(frozen=True)
class Fit:
    form: Form
    held_out: Tensor
    """Each row's log-odds from an inner fit that did not see it."""
    auroc: float

    def calibrated(self, labels: Tensor, members: Tensor | slice = slice(None)) -> "Fit":
        """With log-odds that can be mixed as probabilities. A penalised, class-balanced fit's cannot."""
        slope, intercept = fit_calibration(self.held_out[members].numpy(), labels[members].numpy())
        form = Form(self.form.keys, slope * self.form.weights, slope * self.form.bias + intercept)
        return Fit(form, slope * self.held_out + intercept, self.auroc)


class Training:
    """Everything here is chosen on these examples alone, by their inner folds."""

    def __init__(self, examples: Examples, seed: int) -> None:
        self.examples, self.seed = examples, seed
        self.correct = torch.from_numpy(examples.column("correct"))
        groups = group_questions([row.question for row in examples.rows])
        self._folds = torch.from_numpy(split_groups(groups, self.correct.numpy(), seed, 1)[0])
        self._probes: dict[tuple[str, Sequence[float]], Fit] = {}
        self._gates: dict[tuple[str, ...], tuple[Tensor, Fit]] = {}

    def fit(
        self,
        keys: Sequence[str],
        strengths: Sequence[float] = STRENGTHS,
        *,
        features: Tensor | None = None,
        labels: Tensor | None = None,
        weights: Tensor | None = None,
        emphasis: Tensor | None = None,
    ) -> Fit:
        """A logistic regression, with the strength whose held-out AUROC is best. Classes weigh the same."""
        features = side_by_side(self.examples.evidence, keys) if features is None else features
        labels = self.correct if labels is None else labels
        weights = torch.ones(len(labels)) if weights is None else weights.float()
        design, grid = Design(features, emphasis), torch.tensor(strengths)
        members = (self._folds != torch.arange(FOLDS)[:, None]) * weights
        inner = design.fit(
            labels.expand(FOLDS, -1), members, grid[:, None].expand(-1, FOLDS), _CHOOSING_TOLERANCE
        )
        held_out = inner.logits(features).view(len(grid), FOLDS, -1)[
            :, self._folds, torch.arange(len(labels))
        ]
        judged = weights > 0
        areas = np.nan_to_num(
            [auroc(logits[judged].numpy(), labels[judged].numpy()) for logits in held_out], nan=0.5
        )
        best = int(areas.argmax())
        final = design.fit(
            labels[None], weights[None], grid[best : best + 1], TOLERANCE, inner[[best * FOLDS]]
        )
        return Fit(Form(tuple(keys), final.weights[0], float(final.bias)), held_out[best], float(areas[best]))

    def best_probe(self, sites: Sequence[str] = SITES, strengths: Sequence[float] = STRENGTHS) -> Fit:
        """Of the probes on the exact answer's state, over all layers."""
        keys = ev.state_keys([ev.ANSWER], range(self.examples.model.layers), sites)
        for key in keys:
            if (key, strengths) not in self._probes:
                self._probes[key, strengths] = self.fit([key], strengths)
        return max((self._probes[key, strengths] for key in keys), key=lambda fit: fit.auroc)

    def gate(self, probe: Fit) -> tuple[Tensor, Fit]:
        """Which examples are Q-Anchored for `probe`, and the log-odds of that from the clean state."""
        keys = probe.form.keys
        if keys not in self._gates:
            evidence = self.examples.evidence
            knocked = ev.LazyEvidence(lambda key: evidence[key.replace(ev.ANSWER, ev.KNOCKED)])
            q_anchored = (probe.form(evidence) > 0) != (probe.form(knocked) > 0)
            fit = self.fit(keys, labels=q_anchored) if has_both_classes(q_anchored) else self.constant(probe)
            self._gates[keys] = (q_anchored, fit.calibrated(q_anchored))
        return self._gates[keys]

    def constant(self, like: Fit) -> Fit:
        return Fit(
            Form(like.form.keys, torch.zeros_like(like.form.weights)), torch.zeros(len(self.correct)), 0.5
        )

    @cached_property
    def pathway(self) -> Form:
        """What every detector reports as `p_question_anchored`. It follows the study's default probe."""
        return self.gate(self.best_probe(SITES[:1], STRENGTHS[2:3]))[1].form


def has_both_classes(labels: Tensor) -> bool:
    return min(int(labels.sum()), int((~labels).sum())) >= _LEAST_OF_A_CLASS
