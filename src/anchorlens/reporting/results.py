"""Reads run folders, and joins their tables without mixing them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from anchorlens.errors import UserError
from anchorlens.reporting.names import View, data_styles, short_names
from anchorlens.run_format import NUMBER_COLUMNS, TABLES
from anchorlens.run_record import read_record
from anchorlens.sources.grids import guard_formula


@dataclass(frozen=True)
class Run:
    folder: Path
    label: str
    record: dict[str, Any]
    """The content of run.json."""
    panels: dict[str, str]
    """For each model, the title of its panel, which no other model or run has."""

    @property
    def experiments(self) -> list[str]:
        return self.record["config"]["experiments"]

    @property
    def views(self) -> list[View]:
        config = self.record["config"]
        return [View(site, position) for site in config["sites"] for position in config["positions"]]


@dataclass(frozen=True)
class Cell:
    """One model on one data set in one run."""

    run: Run
    panel: str
    label: str
    colour: str
    record: dict[str, Any]
    """Its entry in run.json."""

    @property
    def data(self) -> str:
        return self.record["data"]

    @property
    def problem(self) -> str | None:
        return self.record.get("problem")

    def rows(self, table: pl.DataFrame) -> pl.DataFrame:
        return table.filter(panel=self.panel, data=self.data)


class Results:
    """One or more runs. Each of `tables` has the added columns `run` and `panel`."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self.runs = _read_runs(folders)
        self.styles = data_styles(cell["data"] for run in self.runs for cell in run.record["cells"])
        self.cells = [
            Cell(run, run.panels[cell["model"]], *self.styles[cell["data"]], cell)
            for run in self.runs
            for cell in run.record["cells"]
        ]
        self.panels: dict[str, list[Cell]] = {}
        for cell in self.cells:
            self.panels.setdefault(cell.panel, []).append(cell)
        self.views = list(dict.fromkeys(view for run in self.runs for view in run.views))
        self.tables = {name: pl.concat([_read_table(run, name) for run in self.runs]) for name in TABLES}

    def at(self, table: str, view: View) -> pl.DataFrame:
        return self.tables[table].filter(site=view.site, position=view.position)

    def best_layer_pathways(self, view: View) -> pl.DataFrame:
        """Pathway against clean prediction, at the layer that each training fold chose."""
        return self.at("pathway_table", view).filter(pl.col("layer").is_null())


def _read_runs(folders: Sequence[Path]) -> list[Run]:
    if not folders:
        raise UserError("No run was given. Name the folder that `anchorlens study` wrote.")
    records = {Path(folder).resolve(): _finished_record(Path(folder)) for folder in folders}
    labels = short_names([str(folder) for folder in records])
    models = [list(dict.fromkeys(cell["model"] for cell in record["cells"])) for record in records.values()]
    titles = [short_names(names) for names in models]
    every_title = [title for own in titles for title in own]
    runs = []
    for (folder, record), label, names, own in zip(records.items(), labels, models, titles, strict=True):
        distinct = [title if every_title.count(title) == 1 else f"{title} ({label})" for title in own]
        runs.append(Run(folder, label, record, dict(zip(names, distinct, strict=True))))
    return runs


def _finished_record(folder: Path) -> dict[str, Any]:
    if not (record := read_record(folder)):
        raise UserError(
            f"{folder} is not a run: it has no readable run.json. "
            "Name the folder that `anchorlens study --out` wrote."
        )
    if not record.get("cells") or not (folder / "curves.csv").is_file():
        raise UserError(
            f"The run in {folder} has no tables yet. Let it finish, or repeat its "
            "`anchorlens study` command, which goes on where it stopped."
        )
    return record


def _read_table(run: Run, name: str) -> pl.DataFrame:
    numbers = [column for column in TABLES[name] if column in NUMBER_COLUMNS]
    texts = [column for column in TABLES[name] if column not in NUMBER_COLUMNS]
    path = run.folder / f"{name}.csv"
    blank = pl.DataFrame(schema=dict.fromkeys(texts + numbers, pl.String))
    try:
        found = (
            [pl.read_csv(path, infer_schema=False, glob=False, raise_if_empty=False)] if path.exists() else []
        )
        stored = pl.concat([blank, *found], how="diagonal")
        table = stored.select(
            *(_unguarded(column) for column in stored.select(texts)),
            pl.col(numbers).replace("", None).cast(pl.Float64),
        )
        return table.with_columns(
            *(pl.when(pl.col(column).is_finite()).then(column) for column in numbers),
            run=pl.lit(run.label),
            panel=pl.col("model").replace_strict(run.panels, return_dtype=pl.String),
        )
    except pl.exceptions.PolarsError as error:
        raise UserError(
            f"{path} is damaged ({str(error).splitlines()[0]}). "
            "Repeat the run's `anchorlens study` command to write it again."
        ) from error


def _unguarded(texts: pl.Series) -> pl.Series:
    """Without the apostrophes that keep a spreadsheet from taking text for a formula."""
    originals = {text: text[1:] for text in texts.drop_nulls().unique() if guard_formula(text[1:]) == text}
    return texts.replace(originals | {"": None})
