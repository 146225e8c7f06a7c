"""See how a language model knows it is wrong, and catch its hallucinations."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from anchorlens.commands.rows import data, grade
    from anchorlens.commands.study import report, study
    from anchorlens.errors import UserError
    from anchorlens.lab import Lab
    from anchorlens.run import Run
    from anchorlens.transcript import Transcript

__all__ = ["Lab", "Run", "Transcript", "UserError", "data", "grade", "report", "study"]

# Imported on first use, so that `--help` and `data` need not wait for torch.
_HOMES = {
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
