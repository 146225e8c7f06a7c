"""Packs the samples and their scores for the page, within a budget of bytes."""

import base64
import gzip
import json
from dataclasses import dataclass

import numpy as np
import polars as pl

from anchorlens.errors import UserError
from anchorlens.reporting.names import View, listed
from anchorlens.reporting.results import Results, Run

MAX_SAMPLES = 100_000
_SHOWN = (
    "question", "answers", "response", "correct", "refused", "cut_off", "said_idk",
    "question_spans", "answer_span", "row",
)  # fmt: skip
# A score is one byte, a percent rounded down so that it stays on its side of 50.
# The top bit of the knocked-out one says Q-Anchored.
_NO_SCORE, _Q_ANCHORED = 127, 128


@dataclass(frozen=True)
class Explorer:
    samples: str
    scores: dict[str, str]
    """For each view's key, bytes in the order: clean or knocked out, sample, layer."""
    left_out: list[str]


def packed(content: bytes) -> str:
    """Base64 of gzip, which a browser can open by itself and no text can break out of."""
    return base64.b64encode(gzip.compress(content, compresslevel=4, mtime=0)).decode()


def packed_json(content: object) -> str:
    return packed(json.dumps(content, separators=(",", ":"), ensure_ascii=False, allow_nan=False).encode())


def pack_explorer(results: Results, budget: int) -> Explorer:
    try:
        return _pack(results, budget)
    except (pl.exceptions.PolarsError, OSError) as error:
        raise UserError(
            f"samples.parquet or scores.parquet is missing or damaged ({str(error).splitlines()[0]}). "
            "Repeat the run's `anchorlens study` command to write it again."
        ) from error


def _pack(results: Results, budget: int) -> Explorer:
    """Keeps as many samples as fit with the first view's scores, then as many other views as fit."""
    every = pl.concat([_samples(results, run) for run in results.runs], how="vertical_relaxed")
    total = every.select(pl.len()).collect().item()
    depth = max(model["layers"] for run in results.runs for model in run.record["models"])
    seeds = [_first_seed(run) for run in results.runs]
    first, *others = results.views
    kept = min(total, MAX_SAMPLES)
    while True:
        chosen = pl.Series(np.random.default_rng(0).choice(total, kept, replace=False), dtype=pl.UInt32)
        samples = every.with_row_index().filter(pl.col("index").is_in(chosen.implode())).collect()
        text = packed_json(
            {
                "depth": depth,
                "cells": [_cell_facts(results, index) for index in range(len(results.cells))],
                **samples.select("cell", *_SHOWN).to_dict(as_series=False),
            }
        )
        scores = {first.key: _scores(results, seeds, first, samples, depth)}
        size = len(text) + len(scores[first.key])
        if size <= budget or not kept:
            break
        kept = int(0.95 * kept * max(budget, 0) / size)

    left_out = []
    if kept < total:
        left_out.append(
            f"This page holds a random {kept:,} of the {total:,} samples; samples.parquet has all."
        )
    for place, view in enumerate(others):
        block = _scores(results, seeds, view, samples, depth)
        size += len(block)
        if size > budget:
            missing = listed(f"the {other.words}" for other in others[place:])
            left_out.append(
                f"To keep the page small, it has no sample scores for {missing}; see scores.parquet."
            )
            break
        scores[view.key] = block
    return Explorer(text, scores, left_out)


def _cell_facts(results: Results, index: int) -> dict[str, object]:
    cell = results.cells[index]
    name = cell.label if len(results.panels) == 1 else f"{cell.label}, {cell.panel}"
    return {"name": name, "bestLayer": cell.record["best_layer"]}


def _with_cells(table: pl.LazyFrame, results: Results, run: Run) -> pl.LazyFrame:
    cells = [
        (cell.record["model"], cell.data, index)
        for index, cell in enumerate(results.cells)
        if cell.run is run
    ]
    places = pl.LazyFrame(cells, schema=["model", "data", "cell"], orient="row")
    named = table.with_columns(pl.col("model", "data").cast(pl.String), pl.col("sample").cast(pl.Int64))
    return named.join(places, on=["model", "data"], maintain_order="left")


def _samples(results: Results, run: Run) -> pl.LazyFrame:
    stored = pl.scan_parquet(run.folder / "samples.parquet", glob=False)
    return _with_cells(stored, results, run).select("cell", "sample", *_SHOWN)


def _first_seed(run: Run) -> int | None:
    """One seed is shown, not a mean, so that a sample's pathway agrees with its probabilities."""
    path = run.folder / "scores.parquet"
    if not path.exists():
        return None
    return pl.scan_parquet(path, glob=False).select(pl.col("seed").min()).collect(engine="streaming").item()


def _scores(results: Results, seeds: list[int | None], view: View, samples: pl.DataFrame, depth: int) -> str:
    planes = np.full((2, len(samples), depth), _NO_SCORE, dtype=np.uint8)
    places = samples.lazy().select("cell", "sample").with_row_index("place")
    for run, seed in zip(results.runs, seeds, strict=True):
        if seed is None:
            continue
        stored = pl.scan_parquet(run.folder / "scores.parquet", glob=False)
        wanted = stored.filter(
            pl.col("p_clean").is_finite(), pl.col("p_knocked").is_finite(), seed=seed, **view._asdict()
        )
        place, layer, clean, knocked, anchored = (
            _with_cells(wanted, results, run)
            .join(places, on=["cell", "sample"])
            .select(
                "place",
                "layer",
                (pl.col("p_clean", "p_knocked") * 100).floor().cast(pl.UInt8),
                (pl.col("pathway") == "q_anchored").cast(pl.UInt8) * _Q_ANCHORED,
            )
            .collect(engine="streaming")
        )
        planes[:, place.to_numpy(), layer.to_numpy()] = clean.to_numpy(), (knocked + anchored).to_numpy()
    return packed(planes.tobytes())
