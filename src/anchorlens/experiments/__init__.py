"""One file for each experiment. Each asks the engine, through its cell, and adds rows to the findings."""

from collections.abc import Callable
from typing import NamedTuple

from anchorlens.experiments import (
    answer_only,
    awareness,
    controls,
    idk,
    patching,
    pathways,
    popularity,
    saliency,
)
from anchorlens.experiments.findings import Findings
from anchorlens.experiments.view import View


class Experiment(NamedTuple):
    run: Callable[[View, Findings], None]
    full_passes: int = 0
    """How many passes store states for every sample, and how many for the control sample."""
    control_passes: int = 0


EXPERIMENTS = {
    "pathways": Experiment(pathways.run, full_passes=2),
    "idk": Experiment(idk.run),
    "popularity": Experiment(popularity.run),
    "controls": Experiment(controls.run, control_passes=3),
    "saliency": Experiment(saliency.run),
    "patching": Experiment(patching.run, full_passes=1, control_passes=1),
    "answer_only": Experiment(answer_only.run, full_passes=1),
    "awareness": Experiment(awareness.run),
}
