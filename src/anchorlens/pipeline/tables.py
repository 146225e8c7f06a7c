"""The tables of a run's folder."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from anchorlens.atomic import replacing
from anchorlens.experiments.cell import Cell
from anchorlens.experiments.view import A_ANCHORED, Q_ANCHORED, View, probability
from anchorlens.run_format import TABLES
from anchorlens.sources.grids import guard_formula

_ALWAYS_WRITTEN = ("curves", "pathway_table", "verdicts")
_SAMPLES = {
    "model": pl.String,
    "data": pl.String,
    "sample": pl.Int32,
    "row": pl.Int32,
    "question": pl.String,
    "answers": pl.List(pl.String),
    "prompt": pl.String,
    "response": pl.String,
    "correct": pl.Boolean,
    "refused": pl.Boolean,
    "cut_off": pl.Boolean,
    "said_idk": pl.Boolean,
    "exact_question": pl.List(pl.String),
    "exact_answer": pl.String,
    "question_spans": pl.List(pl.List(pl.Int32)),
    "answer_span": pl.List(pl.Int32),
    "subject": pl.String,
    "relation": pl.String,
    "popularity": pl.Float64,
}
_SCORES = {
    "model": pl.String,
    "data": pl.String,
    "sample": pl.Int32,
    "seed": pl.Int8,
    "site": pl.String,
    "position": pl.String,
    "layer": pl.Int16,
    "fold": pl.Int8,
    "p_clean": pl.Float32,
    "p_knocked": pl.Float32,
    "pathway": pl.String,
}
_SAMPLES_IN_A_PART = 4096


def write_csv_tables(folder: Path, tables: Mapping[str, Sequence[Mapping[str, Any]]]) -> None:
    for name, columns in TABLES.items():
        rows = tables.get(name, ())
        if rows or name in _ALWAYS_WRITTEN:
            cells = {column: [_cell(row.get(column)) for row in rows] for column in columns}
            with replacing(folder / f"{name}.csv") as draft:
                pl.DataFrame(cells, strict=False).write_csv(draft)


def _cell(value: Any) -> Any:
    if isinstance(value, float | np.floating):
        return None if math.isnan(value) else float(f"{value:.6g}")
    if isinstance(value, str):
        return guard_formula(value) or None
    return None if value is None else int(value)


class ParquetTables:
    """Written in parts as cells finish, and joined on disk, so that they never lie in memory whole."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        self._folder, self._scratch = folder, scratch
        self._parts: dict[str, list[Path]] = {"samples": [], "scores": []}

    def add_samples(self, cell: Cell) -> None:
        rows = [
            vars(question)
            | vars(transcript)
            | {
                "model": cell.model.name,
                "data": cell.data.name,
                "question": question.question,
                "correct": bool(cell.all_correct[sample]),
                "refused": bool(cell.all_refused[sample]),
                "said_idk": cell.all_said_idk[sample],
                "exact_question": [question.question[start:end] for start, end in transcript.question_spans],
                "exact_answer": transcript.answer_span
                and transcript.response[slice(*transcript.answer_span)],
            }
            for sample, (question, transcript) in enumerate(
                zip(cell.data.questions, cell.all_transcripts, strict=True)
            )
        ]
        columns = {name: [_lists(row[name]) for row in rows] for name in _SAMPLES}
        self._add("samples", pl.DataFrame(columns, schema=_SAMPLES))  # type: ignore[arg-type]

    def add_scores(self, view: View) -> None:
        cell = view.cell
        for start in range(0, len(cell.probed), _SAMPLES_IN_A_PART):
            shape = view.clean[:, start : start + _SAMPLES_IN_A_PART, :-1].shape
            seed, row, layer = np.indices(shape).reshape(3, -1)
            cells = (seed, start + row, layer)
            numbers = {
                "sample": cell.probed[start + row],
                "seed": seed,
                "layer": layer,
                "fold": cell.folds[cells[:2]],
                "p_clean": probability(view.clean[cells]),
                "p_knocked": probability(view.knocked[cells]),
                "flipped": view.q_anchored[cells],
            }
            names = {
                "model": cell.model.name,
                "data": cell.data.name,
                "site": view.site,
                "position": view.position,
            }
            frame = pl.DataFrame(numbers).with_columns(
                pathway=pl.when("flipped").then(pl.lit(Q_ANCHORED)).otherwise(pl.lit(A_ANCHORED)),
                **{column: pl.lit(name) for column, name in names.items()},
            )
            self._add("scores", frame.select(pl.col(name).cast(kind) for name, kind in _SCORES.items()))

    def write(self, name: str) -> None:
        parts = [pl.scan_parquet(part, glob=False) for part in self._parts[name]]
        with replacing(self._folder / f"{name}.parquet") as draft:
            pl.concat(parts or [pl.LazyFrame(schema=_SCORES)]).sink_parquet(draft)

    def _add(self, name: str, frame: pl.DataFrame) -> None:
        self._scratch.mkdir(parents=True, exist_ok=True)
        self._parts[name].append(self._scratch / f"{name}-{len(self._parts[name])}.parquet")
        frame.write_parquet(self._parts[name][-1], compression="lz4")


def _lists(value: Any) -> Any:
    return [_lists(part) for part in value] if isinstance(value, tuple) else value
