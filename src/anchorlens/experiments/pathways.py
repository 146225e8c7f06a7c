"""Knock out attention to the exact question tokens, and split samples by whether the prediction flips."""

import numpy as np

from anchorlens.experiments.findings import Findings
from anchorlens.experiments.view import ALL, View
from anchorlens.run_format import KNOWN_FACTS


def run(view: View, findings: Findings) -> None:
    cell = view.cell
    accuracy = 100.0 * cell.correct
    findings.curve("probe_auroc", ALL, cell.bootstrap.auroc(view.clean, cell.correct))
    findings.by_pathway("answer_accuracy", accuracy)
    findings.by_pathway("delta_p", view.delta_p(view.knocked))
    findings.test_pathways("pathways", KNOWN_FACTS, "Answer accuracy, Q − A", accuracy)
    for stratum, inside in view.strata.items():
        for pathway, members in view.pathways.items():
            findings.curve("pathway_share", pathway, cell.bootstrap.mean(100.0 * members, inside), stratum)
    _tabulate_against_prediction(view, findings, accuracy)


def _tabulate_against_prediction(view: View, findings: Findings, accuracy: np.ndarray) -> None:
    bootstrap = view.cell.bootstrap
    layers = [*range(view.cell.model.layers), None]
    for prediction, inside in view.predictions.items():
        for pathway, members in view.pathways.items():
            counts = (members & inside).sum(1).mean(0)
            shares = bootstrap.mean(100.0 * members, inside).value
            accuracies = bootstrap.mean(accuracy, members & inside).value
            for layer, n, share, mean in zip(layers, counts, shares, accuracies, strict=True):
                findings.add(
                    "pathway_table",
                    layer=layer,
                    prediction=prediction,
                    pathway=pathway,
                    n=n,
                    share=share,
                    accuracy=mean,
                )
