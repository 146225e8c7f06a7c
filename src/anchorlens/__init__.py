"""See how a language model knows it is wrong, and catch its hallucinations."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from anchorlens.commands.detectors import ask, calibrate, evaluate, score, serve, train
    from anchorlens.commands.rows import data, grade
    from anchorlens.commands.study import report, study
    from anchorlens.detector import Detector
    from anchorlens.detectors.assessor import Assessment
    from anchorlens.errors import UserError
    from anchorlens.lab import Lab
    from anchorlens.run import Run
    from anchorlens.transcript import Transcript

__all__ = [
    "Assessment",
    "Detector",
    "Lab",
    "Run",
    "Transcript",
    "UserError",
    "ask",
    "calibrate",
    "data",
    "evaluate",
    "grade",
    "report",
    "score",
    "serve",
    "study",
    "train",
]

# Imported on first use, so that `--help` and `data` need not wait for torch.
_HOMES = {
    "commands.detectors": ("ask", "calibrate", "evaluate", "score", "serve", "train"),
    "detector": ("Detector",),
    "detectors.assessor": ("Assessment",),
    "commands.rows": ("data", "grade"),
    "commands.study": ("report", "study"),
    "errors": ("UserError",),
    "lab": ("Lab",),
    "run": ("Run",),
    "transcript": ("Transcript",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"anchorlens.{home}"), name)
    raise AttributeError(f"module 'anchorlens' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
