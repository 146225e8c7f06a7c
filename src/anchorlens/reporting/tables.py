"""The page's tables, with every number already put into words."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from anchorlens.reporting.names import PATHWAYS, PREDICTIONS, View
from anchorlens.reporting.results import Results
from anchorlens.run_format import LEAST_IN_A_POINT

Row = dict[str, Any]
Entry = tuple[str, str]
"""A table cell's main text, and the smaller text under it."""
NOTHING: Entry = ("–", "")


@dataclass(frozen=True)
class Table:
    title: str
    caption: str
    header: list[str]
    rows: list[tuple[str, list[Entry]]]


def number(value: float | None, digits: int, sign: str = "") -> str:
    return "–" if value is None else f"{value:{sign}z.{digits}f}".replace("-", "−")


def interval(low: float | None, high: float | None, digits: int) -> str:
    return "" if low is None or high is None else f"[{number(low, digits)},\u00a0{number(high, digits)}]"


def pathway_tables(results: Results, view: View) -> list[Table]:
    """Pathway against clean prediction, for each panel."""
    best = results.best_layer_pathways(view)
    tables = []
    for panel, cells in results.panels.items():
        rows = []
        for cell in cells:
            found = cell.rows(best).rows_by_key(["prediction", "pathway"], named=True, unique=True)
            rows += [
                (
                    f"{cell.label}, {words.lower()}",
                    [_pathway_entry(found.get((prediction, pathway))) for pathway in PATHWAYS],
                )
                for prediction, words in PREDICTIONS.items()
                if found
            ]
        tables += [Table(panel, "", ["Clean prediction", *PATHWAYS.values()], rows)] if rows else []
    return tables


def _pathway_entry(row: Row | None) -> Entry:
    if row is None or row["share"] is None:
        return NOTHING
    known = row["accuracy"] is not None and row["n"] >= LEAST_IN_A_POINT
    return f"{row['share']:.0f}%", f"n = {row['n']:,.0f}" + (
        f", {row['accuracy']:.0f}% correct" if known else ""
    )


_QUALITY = (
    "AUROC (0.5 is chance, 1 is perfect) with its 95% interval. ECE, the expected calibration error, is how "
    "far the probabilities are from the observed rates; lower is better."
)
# For each table: its title and caption, and the columns that name its rows and its own columns.
_DETECTOR_TABLES = {
    "detectors": ("All methods on the same folds", _QUALITY, "{method}", "data"),
    "detector_differences": (
        "Paired differences",
        "One method's AUROC minus another's, on the same samples. It is clear if its interval leaves out 0.",
        "{method} − {baseline}",
        "data",
    ),
    "detectors_split": (
        "All methods on one small split",
        "reweight trains through the model, so it gets one small split. Here the others get the same.",
        "{method}",
        "data",
    ),
    "detector_transfer": (
        "Trained on one data set, tested on another",
        "AUROC on the data set of each column.",
        "{method}, trained on {trained_on}",
        "tested_on",
    ),
}


def detector_tables(results: Results) -> list[Table]:
    labels = {name: style.label for name, style in results.styles.items()}
    tables = []
    for name, (title, caption, row_name, across) in _DETECTOR_TABLES.items():
        table = results.tables[name].with_columns(pl.col("^(data|trained_on|tested_on)$").replace(labels))
        for (panel,), rows in table.partition_by("panel", as_dict=True).items():
            columns = rows[across].unique(maintain_order=True).to_list()
            grid: dict[str, dict[str, Entry]] = {}
            for row in rows.iter_rows(named=True):
                grid.setdefault(row_name.format_map(row), {})[row[across]] = _detector_entry(row)
            body = [
                (key, [entries.get(column, NOTHING) for column in columns]) for key, entries in grid.items()
            ]
            tables.append(Table(f"{title}: {panel}", caption, ["Method", *columns], body))
    return tables


def _detector_entry(row: Row) -> Entry:
    bounds = interval(row["low"], row["high"], 3)
    if "difference" in row:
        return f"{number(row['difference'], 3, '+')} {bounds}", ""
    return f"{number(row['auroc'], 3)} {bounds}", f"ECE {number(row['ece'], 3)}, n = {row['n'] or 0:,.0f}"
