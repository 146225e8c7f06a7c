"""How well known the subjects of each pathway are."""

from itertools import pairwise

import numpy as np

from anchorlens.experiments.findings import Findings
from anchorlens.experiments.view import View
from anchorlens.run_format import KNOWN_FACTS

_BINS = 16


def run(view: View, findings: Findings) -> None:
    popularity = np.array([question.popularity for question in view.cell.questions], dtype=float)
    positive = popularity[popularity > 0]
    if not len(positive):
        return
    # Zero has no logarithm, so it counts as the least popularity that was seen.
    logarithm = np.log10(popularity.clip(min=positive.min()))
    findings.by_pathway("popularity", logarithm)
    findings.test_pathways("popularity", KNOWN_FACTS, "Popularity, Q − A", logarithm, unit="log10")

    known = ~np.isnan(logarithm)
    edges = np.histogram_bin_edges(logarithm[known], _BINS)
    in_bin = np.digitize(logarithm, edges[1:-1])[None, :, None] == np.arange(_BINS)
    for pathway, members in view.pathways.items():
        shares = view.cell.bootstrap.mean(100.0 * in_bin, members[..., -1] & known)
        for bounds, value, low, high, n in zip(
            pairwise(edges), shares.value, *shares.interval(), shares.n, strict=True
        ):
            findings.point(
                "popularity_distribution", pathway, x=np.mean(bounds), value=value, low=low, high=high, n=n
            )
