"""Builds run folders of made-up numbers, in the shape that a study writes."""

import json
from itertools import product

import numpy as np
import polars as pl

PATHWAYS = ("q_anchored", "a_anchored")
PREDICTIONS = ("predicted_correct", "predicted_hallucinated")
EVERY_EXPERIMENT = (
    "pathways", "idk", "popularity", "controls", "saliency", "patching", "answer_only", "awareness",
    "detectors",
)  # fmt: skip
METHODS = ("logprob", "entropy", "p_true", "probe_plain", "probe", "mop", "auto")
HOSTILE = (
    "</script><script>window.hacked = 1</script><img src=x onerror='window.hacked = 1'><!-- explorer -->"
)
PROBLEM = "Only 12 responses are correct, and a probe needs 30. Raise --limit."
VERDICTS = (
    "holds", "holds, but not beyond what the prediction explains",
    "holds, but cannot be told apart from the prediction", "reversed", "inconclusive",
)  # fmt: skip
STRATA = ("all", *PREDICTIONS)
# Experiment, metric, strata, and each group's level.
BY_LAYER = [
    ("pathways", "answer_accuracy", STRATA, {"q_anchored": 70, "a_anchored": 20}),
    ("pathways", "delta_p", STRATA, {"q_anchored": -60, "a_anchored": 5}),
    ("pathways", "pathway_share", STRATA, {"q_anchored": 30, "a_anchored": 70}),
    ("pathways", "probe_auroc", ["all"], {"all": 0.85}),
    ("idk", "idk_rate", STRATA, {"q_anchored": 20, "a_anchored": 55}),
    ("popularity", "popularity", STRATA, {"q_anchored": 3.8, "a_anchored": 2.9}),
    ("answer_only", "answer_only", STRATA, {"q_anchored": -45, "a_anchored": -6}),
    ("patching", "patching", STRATA, {"q_anchored": 65, "a_anchored": 25}),
    ("patching", "patching", ["all"], {"q_anchored_control": 12, "a_anchored_control": 5}),
    ("awareness", "awareness", STRATA, {"all": 0.85, "clean_score": 0.75}),
    ("controls", "delta_p", ["all"], {"high_reliance": -30, "low_reliance": -8}),
    (
        "controls",
        "probe_auroc",
        ["all"],
        {"shuffled_labels": 0.5, "question_state": 0.8, "within_relation": 0.7},
    ),
    ("controls", "flip_rate", ["all"], {"exact_tokens": 30, "other_tokens": 12, "empty_knockout": 0}),
]
CONSTANTS = [
    ("probe_auroc", {"response_length": 0.56, "relation_only": 0.76}),
    ("answer_accuracy", {"high_reliance": 40, "low_reliance": 12}),
    ("idk_rate", {"high_reliance": 25, "low_reliance": 50}),
]
TESTS = [
    ("saliency", "Dip of the saliency", "dip", 0.02),
    ("controls", "Flip rate, exact minus other tokens", "points", 18.0),
    ("pathways", "Accuracy, Q − A", "points", 40.0),
    ("popularity", "Popularity, Q − A", "log10", 0.9),
    ("awareness", "AUROC minus that of the clean score", "auroc", 0.1),
]
COLUMNS = {
    "curves": "model data metric site position layer group stratum value low high n x",
    "pathway_table": "model data site position layer prediction pathway n share accuracy",
    "verdicts": "model data site position experiment claim statistic unit value low high p_holm "
    "within_value within_low within_high n verdict note",
    "detectors": "model data method auroc low high ece n",
    "detectors_split": "model data method auroc low high ece n",
    "detector_differences": "model data method baseline difference low high",
    "detector_transfer": "model method trained_on tested_on auroc low high ece n",
}


def make_run(
    folder,
    models=("org/tiny",),
    data=("popqa",),
    experiments=("pathways",),
    sites=("mlp",),
    positions=("exact_answer",),
    layers=8,
    questions=40,
    failed=(),
    flips=(90, 2),
    seed=0,
):
    """`failed` names data sets with no probe; `flips` is the flip rate of each predicted class."""
    rng = np.random.default_rng(seed)
    folder.mkdir(parents=True)
    cells = list(product(models, data))
    tables = {name: [] for name in COLUMNS}
    scores = []
    for model, name in [cell for cell in cells if cell[1] not in failed]:
        for site, position in product(sites, positions):
            where = {"model": model, "data": name, "site": site, "position": position}
            tables["curves"] += [where | row for row in _curves(experiments, layers, rng)]
            tables["pathway_table"] += [where | row for row in _pathway_rows(flips)]
            tables["verdicts"] += [where | row for row in _verdicts(experiments, rng)]
            scores.append(_scores(where, questions, layers, rng))
        if "detectors" in experiments:
            _add_detectors(tables, model, name, data)
    for name, rows in tables.items():
        if rows or name in ("curves", "pathway_table"):
            texts = [{key: _cell(value) for key, value in row.items()} for row in rows]
            pl.DataFrame(texts, schema=dict.fromkeys(COLUMNS[name].split(), pl.String)).write_csv(
                folder / f"{name}.csv"
            )
    if scores:
        pl.concat(scores).sink_parquet(folder / "scores.parquet")
    pl.concat([_samples(*cell, questions, rng) for cell in cells]).write_parquet(folder / "samples.parquet")
    counts = {"questions": questions, "correct": questions // 4, "refused": 1, "cut_off": 0, "notes": []}
    counts["hallucinated"] = questions - counts["correct"] - 1
    record = {
        "tool": "anchorlens",
        "format": 1,
        "config": {"experiments": experiments, "sites": sites, "positions": positions},
        "command": f"anchorlens study --model {models[0]} --out {folder.name}",
        "packages": {"anchorlens": "0.1.0"},
        "models": [
            {"name": model, "revision": "abc123", "dtype": "float32", "device": "cpu", "layers": layers}
            for model in models
        ],
        "data": [
            {"name": name, "hash": "f00d", "questions": questions, "notes": []}
            | {"skipped": [{"row": 7, "reason": HOSTILE}]}
            for name in data
        ],
        "cells": [
            {"model": model, "data": name, **counts}
            | (
                {"best_layer": None, "problem": PROBLEM}
                if name in failed
                else {"best_layer": 5, "problem": None}
            )
            for model, name in cells
        ],
        "stages": [{"model": models[0], "data": data[0], "stage": "respond", "seconds": 1.5, "tokens": 900}],
    }
    (folder / "run.json").write_text(json.dumps(record))
    return folder


def _cell(value):
    if value is None:
        return None
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@")) else str(value)


def _point(metric, group, value, spread, **more):
    row = {"metric": metric, "group": group, "stratum": "all", "n": 300}
    return row | {"value": value, "low": value - spread, "high": value + spread} | more


def _curves(experiments, layers, rng):
    for experiment, metric, strata, levels in BY_LAYER:
        spread = 0.04 * max(map(abs, levels.values()))
        for stratum, (group, level) in product(strata if experiment in experiments else [], levels.items()):
            offset = rng.normal(0, spread)
            for layer in range(layers):
                value = level + (offset + rng.normal(0, spread / 2)) * bool(level)
                row = _point(metric, group, value, spread, layer=layer, stratum=stratum)
                # Layer 1 stands alone between two gaps.
                is_gap = group == "q_anchored" and layer in (0, 2)
                yield row | ({"value": None, "low": None, "high": None, "n": 4} if is_gap else {})
    for metric, levels in CONSTANTS if "controls" in experiments else []:
        yield from (_point(metric, group, level, 0.04 * level) for group, level in levels.items())
    for experiment, metric, groups, scale in [
        ("popularity", "popularity_distribution", PATHWAYS, 6),
        ("saliency", "saliency", ("to_exact_answer", "to_all_later"), 0.002),
    ]:
        for (shift, group), x in product(enumerate(groups if experiment in experiments else []), range(21)):
            height = 15 * np.exp(-(((x - 12 + 4 * shift) / 4) ** 2))
            yield _point(metric, group, height, 0, x=scale * x / 20, layer=5, low=None, high=None)


def _pathway_rows(flips):
    for prediction, size, flipped, accuracy in zip(PREDICTIONS, (100, 300), flips, (60, 10), strict=True):
        for pathway, share in zip(PATHWAYS, (flipped, 100 - flipped), strict=True):
            row = {"prediction": prediction, "pathway": pathway, "accuracy": accuracy}
            yield row | {"layer": None, "n": size * share / 100, "share": share}
            yield row | {"layer": 0, "n": size / 2, "share": 50}


def _verdicts(experiments, rng):
    for experiment, statistic, unit, value in TESTS:
        if experiment in experiments:
            yield {
                "experiment": experiment, "claim": "A claim", "statistic": statistic, "unit": unit,
                "value": value, "verdict": str(rng.choice(VERDICTS)),
                "low": 0.8 * value, "high": 1.2 * value, "p_holm": 0.0002, "within_value": 0.1 * value,
                "within_low": -0.1 * value, "within_high": 0.3 * value, "n": 400,
            }  # fmt: skip


def _add_detectors(tables, model, name, data):
    for rank, method in enumerate(METHODS):
        auroc = 0.7 + 0.03 * rank
        where = {"model": model, "data": name}
        row = where | {
            "method": method,
            "auroc": auroc,
            "low": auroc - 0.02,
            "high": auroc + 0.02,
            "ece": 0.04,
            "n": 400,
        }
        tables["detectors"].append(row)
        tables["detectors_split"].append(row)
        if method == "auto":
            tables["detector_differences"].append(
                row | {"baseline": "probe", "difference": 0.06, "low": 0.04, "high": 0.08}
            )
            tables["detector_transfer"] += [row | {"trained_on": name, "tested_on": other} for other in data]
        for x in np.linspace(0, 1, 21):
            shapes = {
                "roc": x ** (1 / auroc - 1),
                "reliability": x ** (0.7 + rank / 10),
                "risk_coverage": 0.8 * x ** (auroc**3),
            }
            tables["curves"] += [
                where | _point(f"detector_{shape}", method, 100 * y, 0, x=100 * x, low=None, high=None)
                for shape, y in shapes.items()
            ]


def _samples(model, name, questions, rng):
    """Sample 0 is hostile, sample 1 has a letter of two UTF-16 units, and sample 2 is a refusal."""
    letters = rng.integers(ord("a"), ord("z") + 1, (questions, 6, 8), dtype=np.uint8)
    words = letters.view("S8")[..., 0].astype(str).tolist()
    question = [f"What is the capital of {own[0]} {own[1]} near {own[2]}?" for own in words]
    response = [f"It is {own[3]}." for own in words]
    question[:2] = HOSTILE, "😀😀😀 is the  capital of Peru?"
    response[0] = HOSTILE
    index = np.arange(questions)
    return pl.DataFrame(
        {
            "model": model, "data": name, "sample": index, "row": index + 1, "question": question,
            "answers": [own[4:] for own in words], "response": response, "correct": index % 4 == 1,
            "refused": index == 2, "cut_off": False, "said_idk": None,
            "question_spans": [[[12, 19], [23, 27]]] * questions, "answer_span": [[6, 14]] * questions,
        }
    )  # fmt: skip


def _scores(where, questions, layers, rng):
    samples = np.delete(np.arange(questions), 2)
    seed, sample, layer = (
        axis.ravel() for axis in np.meshgrid([0, 1], samples, range(layers), indexing="ij")
    )
    clean, knocked = rng.random((2, len(seed)), dtype=np.float32)
    flipped = (pl.col("p_clean") >= 0.5) != (pl.col("p_knocked") >= 0.5)
    table = pl.LazyFrame(
        {"seed": seed, "sample": sample, "layer": layer, "p_clean": clean, "p_knocked": knocked}
    )
    return table.with_columns(
        **{column: pl.lit(value) for column, value in where.items()},
        pathway=pl.when(flipped).then(pl.lit("q_anchored")).otherwise(pl.lit("a_anchored")),
    )
