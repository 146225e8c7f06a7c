"""Collects what experiments find as rows of the run's tables."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from anchorlens.experiments.verdicts import Test, contrast, verdict_rows
from anchorlens.experiments.view import ALL, View
from anchorlens.probes.intervals import Estimate

Row = dict[str, Any]


class Findings:
    """Of one cell at one site and position."""

    def __init__(self, view: View) -> None:
        self.view = view
        self.notes: list[str] = []
        self._tables: dict[str, list[Row]] = defaultdict(list)
        self._tests: list[Test] = []
        cell = view.cell
        self._where = {
            "model": cell.model.name,
            "data": cell.data.name,
            "site": view.site,
            "position": view.position,
        }

    def add(self, table: str, **row: Any) -> None:
        self._tables[table].append(self._where | row)

    def curve(self, metric: str, group: str, estimate: Estimate, stratum: str = ALL) -> None:
        """A line by layer or, from an estimate with one column, a constant."""
        layers: Iterable[int | None] = range(len(estimate.value) - 1) or [None]
        for layer, value, low, high, n in zip(
            layers, estimate.value, *estimate.interval(), estimate.n, strict=False
        ):
            self.point(metric, group, stratum=stratum, layer=layer, value=value, low=low, high=high, n=n)

    def point(self, metric: str, group: str, stratum: str = ALL, **numbers: Any) -> None:
        self.add("curves", metric=metric, group=group, stratum=stratum, **numbers)

    def by_pathway(self, metric: str, values: np.ndarray) -> None:
        """The mean of `values` in each pathway, overall and within each predicted class."""
        for stratum, inside in self.view.strata.items():
            for pathway, members in self.view.pathways.items():
                self.curve(metric, pathway, self.view.cell.bootstrap.mean(values, members & inside), stratum)

    def test(self, test: Test) -> None:
        self._tests.append(test)

    def test_pathways(
        self, experiment: str, claim: str, statistic: str, values: np.ndarray, unit: str = "points"
    ) -> None:
        """The claim that `values` are higher among Q-Anchored samples, at the best layer."""
        best = values[..., -1:] if values.ndim == 3 else values
        view = self.view
        overall, within = contrast(
            view.cell.bootstrap, best, view.q_anchored[..., -1:], view.predicted[..., -1:]
        )
        self.test(Test.of_estimates(experiment, claim, statistic, unit, overall, within))

    def tables(self) -> dict[str, list[Row]]:
        return self._tables | {"verdicts": [self._where | row for row in verdict_rows(self._tests)]}
