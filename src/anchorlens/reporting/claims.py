"""The paper's claims, each with its verdicts or the reason why it has none."""

from dataclasses import dataclass

import polars as pl

from anchorlens.reporting.names import View
from anchorlens.reporting.results import Cell, Results
from anchorlens.reporting.tables import Row, interval, number
from anchorlens.run_format import CLAIMS

_TONES = {"holds": "holds", "reversed": "reversed", "inconclusive": "inconclusive"}
# For each unit: digits, and the word after the number.
_UNITS = {"points": (1, " points"), "auroc": (3, ""), "log10": (2, ""), "dip": (3, "")}


@dataclass(frozen=True)
class Verdict:
    data: str
    verdict: str
    tone: str
    effect: str
    details: list[str]


@dataclass(frozen=True)
class Claim:
    text: str
    statistics: dict[str, list[Verdict]]
    untested: list[str]


def claims(results: Results, view: View) -> dict[str, list[Claim]]:
    """For each panel, all of the paper's claims."""
    verdicts = results.at("verdicts", view)
    return {
        panel: [_claim(text, experiments, cells, verdicts) for text, experiments in CLAIMS.items()]
        for panel, cells in results.panels.items()
    }


def _claim(text: str, experiments: tuple[str, ...], cells: list[Cell], verdicts: pl.DataFrame) -> Claim:
    statistics: dict[str, list[Verdict]] = {}
    tested = set()
    for cell in cells:
        for row in cell.rows(verdicts).filter(pl.col("experiment").is_in(experiments)).iter_rows(named=True):
            statistics.setdefault(row["statistic"], []).append(_verdict(cell, row))
            tested.add(row["experiment"])
    untested = [_why_untested(experiment, cells) for experiment in experiments if experiment not in tested]
    return Claim(text, statistics, untested)


def _why_untested(experiment: str, cells: list[Cell]) -> str:
    if experiment not in cells[0].run.experiments:
        return f"Not tested by {experiment}, which was not run: add it to --experiments."
    if all(cell.problem for cell in cells):
        return f"No result from {experiment}: no probe was fitted."
    needs = ", which needs data with a popularity column" if experiment == "popularity" else " here"
    notes = dict.fromkeys(
        note for cell in cells for note in cell.record["notes"] if experiment in note.lower()
    )
    return " ".join([f"No result from {experiment}{needs}.", *notes])


def _verdict(cell: Cell, row: Row) -> Verdict:
    digits, unit = _UNITS[row["unit"]]
    sign = "" if row["unit"] == "dip" else "+"

    def effect(prefix: str) -> str:
        value, low, high = (row[prefix + column] for column in ("value", "low", "high"))
        return (
            ""
            if value is None
            else f"{number(value, digits, sign)}{unit} {interval(low, high, digits)}".strip()
        )

    facts = []
    if (p := row["p_holm"]) is not None:
        facts.append("p < 0.001" if p < 0.001 else f"p = {p:.3f}")
    if row["n"] is not None:
        facts.append(f"n = {row['n']:,.0f}")
    within = effect("within_")
    details = [", ".join(facts), within and f"Within predicted classes: {within}", row["note"]]
    tone = _TONES.get(row["verdict"], "qualified")
    return Verdict(cell.label, row["verdict"], tone, effect(""), [line for line in details if line])
