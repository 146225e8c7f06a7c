"""The folder that a report goes to. Nothing in it that a report did not write is touched."""

from itertools import product
from pathlib import Path

import polars as pl

from anchorlens.atomic import replacing
from anchorlens.errors import UserError
from anchorlens.reporting.catalogue import FIGURES
from anchorlens.reporting.names import POSITIONS, SITES, View
from anchorlens.reporting.printing import FORMATS
from anchorlens.reporting.results import Results
from anchorlens.run_format import TABLES
from anchorlens.sources import write_rows

_MARK = ".anchorlens-report"
"""Tells a report that stands apart from its runs from a folder of someone's own."""
_CURVE_COLUMNS = [*TABLES["curves"], "run"]


class ReportFolder:
    def __init__(self, path: Path, results: Results) -> None:
        self.path, self.results = path, results
        self.is_the_run = [path.resolve()] == [run.folder for run in results.runs]
        if self.is_the_run or not path.exists():
            return
        remedy = "Name a new or empty folder with --out."
        if not path.is_dir():
            raise UserError(f"{path} is a file, and a report needs a folder. {remedy}")
        if (path / "run.json").exists():
            raise UserError(f"{path} holds a run, whose own report would be overwritten. {remedy}")
        if not (path / _MARK).exists() and any(path.iterdir()):
            raise UserError(f"{path} holds files that are not an anchorlens report. {remedy}")

    def write(self, page: str, figures: dict[str, bytes]) -> Path:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            if not self.is_the_run:
                (self.path / _MARK).touch()
                self._write_curves()
            (self.path / "figures").mkdir(exist_ok=True)
            for name, content in figures.items():
                _replace(self.path / "figures" / name, content)
            # A figure of an earlier drawing would pass for a result of this one.
            for name in _figure_files() & {file.name for file in (self.path / "figures").iterdir()} - set(
                figures
            ):
                (self.path / "figures" / name).unlink()
            _replace(self.path / "report.html", page.encode())
        except OSError as error:
            raise UserError(
                f"The report cannot be written to {self.path}: {error.strerror}. Name another --out."
            ) from error
        return self.path / "report.html"

    def _write_curves(self) -> None:
        curves = self.results.tables["curves"].with_columns(pl.col("layer").cast(pl.Int64))
        if rows := curves.select(_CURVE_COLUMNS).to_dicts():
            write_rows(rows, self.path / "curves.csv")
        else:
            _replace(self.path / "curves.csv", f"{','.join(_CURVE_COLUMNS)}\n".encode())


def _figure_files() -> set[str]:
    suffixes = ["", *(f"_{View(*where).key}" for where in product(SITES, POSITIONS))]
    return {
        f"{spec.name}{suffix}.{extension}" for spec, suffix, extension in product(FIGURES, suffixes, FORMATS)
    }


def _replace(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)
