"""Probe the clean state for the pathway, beside what the clean score alone can tell."""

import numpy as np
import torch

from anchorlens.experiments.findings import Findings
from anchorlens.experiments.verdicts import Test
from anchorlens.experiments.view import ALL, View
from anchorlens.probes.crossfit import TOLERANCE, out_of_fold
from anchorlens.probes.folds import FOLDS
from anchorlens.probes.intervals import Estimate
from anchorlens.probes.logistic import Design
from anchorlens.run_format import STATE_TELLS_PATHWAY


def run(view: View, findings: Findings) -> None:
    bootstrap = view.cell.bootstrap
    probes = view.fit("awareness", view.states, lambda layer: _as_each_fold_sees(view, layer)[1])
    from_score = np.stack([_from_clean_score(view, layer) for layer in range(view.cell.model.layers)], axis=2)
    scores = {ALL: view.clean_logits(probes, view.states), "clean_score": view.with_best_layer(from_score)}
    for stratum, inside in view.strata.items():
        for group, score in scores.items():
            findings.curve("awareness", group, bootstrap.auroc(score, view.q_anchored, inside), stratum)

    def gain(strata: np.ndarray | int) -> Estimate:
        state, score = (
            bootstrap.auroc(s[..., -1:], view.q_anchored[..., -1:], True, strata) for s in scores.values()
        )
        return Estimate(state.value - score.value, state.replicates - score.replicates, state.n)

    statistic = "Pathway AUROC, the state's minus the clean score's"
    findings.test(
        Test.of_estimates(
            "awareness", STATE_TELLS_PATHWAY, statistic, "auroc", gain(0), gain(view.predicted[..., -1:])
        )
    )


def _as_each_fold_sees(view: View, layer: int) -> tuple[np.ndarray, np.ndarray]:
    """Clean logits and pathways by each fold's own probe, so that no test label shapes a training label."""
    cell = view.cell
    clean = view.by_probe(view.probes, cell.responses, view.states, layer)[:, cell.probed]
    return clean, (clean > 0) != (view.by_probe(view.probes, cell.knocked, view.states, layer) > 0)


def _from_clean_score(view: View, layer: int) -> np.ndarray:
    """A flip depends on the side of the threshold and on the distance from it, so the fit is given both."""
    clean, q_anchored = map(torch.from_numpy, _as_each_fold_sees(view, layer))
    folds = view.cell.folds
    fold_of = torch.from_numpy(folds).repeat_interleave(FOLDS, dim=0)
    probes = torch.arange(len(clean))
    # Each fold's probe has features of its own. Side by side, and zero elsewhere, they make one fit.
    own = torch.stack([clean, clean.abs(), clean.sign()], dim=2)
    features = torch.block_diag(*own)
    training = torch.block_diag(*(fold_of != (probes % FOLDS)[:, None])[:, None])
    labels = q_anchored.flatten().expand(len(probes), -1)
    fitted = Design(features).fit(labels, training, torch.ones(len(probes)), TOLERANCE)
    return out_of_fold(fitted.logits(features).unflatten(1, clean.shape)[probes, probes].numpy(), folds)
