"""Rebuilds docs/results.md and its figures. It runs whatever the folders under runs/ do not hold yet."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import harness
import jinja2
import polars as pl

import anchorlens
from anchorlens.config import DEFAULT_EXPERIMENTS, DEFAULT_MODEL
from anchorlens.experiments.verdicts import ENTANGLED, EXPLAINED
from anchorlens.reporting.names import data_styles
from anchorlens.reporting.tables import number
from anchorlens.run_format import CLAIMS

HERE = Path(__file__).parent
DOCS, RUNS, DETECTORS = HERE.parent / "docs", Path("runs/results"), Path("runs/detector-quality")
STUDIES = {"360M": (1500, "all"), "1.7B": (1000, DEFAULT_EXPERIMENTS)}
FIGURES = ("answer_accuracy", "idk_rate", "delta_p", "answer_accuracy_by_prediction")
SHORT_VERDICTS = {EXPLAINED: "explained", ENTANGLED: "entangled"}
# Luo et al., arXiv 2601.07422, on Llama-3-8B: PopQA, TriviaQA, HotpotQA and NQ.
PAPER = {
    "p_true": (0.559, 0.499, 0.521, 0.533),
    "logprob_min": (0.854, 0.709, 0.613, 0.565),
    "probe_plain": (0.887, 0.776, 0.822, 0.702),
    "mop": (0.921, 0.812, 0.855, 0.746),
    "reweight": (0.940, 0.831, 0.878, 0.791),
}


def labels(names) -> list[str]:
    return [style.label for style in data_styles(names).values()]


def overview(run: anchorlens.Run, size: str):
    """At the layer that each training fold chose."""
    cells = run.record["cells"]
    flipped = run.table("pathway_table").filter(pl.col("layer").is_null(), pathway="q_anchored")
    for cell, label in zip(cells, labels(cell["data"] for cell in cells), strict=True):
        shares = dict(flipped.filter(data=cell["data"]).select("prediction", "share").rows())
        where = {"data": cell["data"], "layer": cell["best_layer"], "group": "all", "stratum": "all"}
        area = run.curves.filter(metric="probe_auroc", **where)["value"].item()
        yield [
            f"{size}, {label}",
            f"{cell['questions']:,}",
            f"{cell['correct'] / cell['questions']:.0%}",
            f"{area:.3f} (layer {cell['best_layer']})",
            *(f"{shares[f'predicted_{side}']:.0f}%" for side in ("correct", "hallucinated")),
        ]


def verdicts(run: anchorlens.Run):
    names = [cell["data"] for cell in run.record["cells"]]
    for claim in CLAIMS:
        tests = run.verdicts.filter(claim=claim)
        if not len(tests):
            yield [claim, "Not run", *[""] * len(names)]
        for (statistic,), rows in tests.group_by("statistic", maintain_order=True):
            found = {row["data"]: verdict(row) for row in rows.iter_rows(named=True)}
            yield [claim, statistic.replace("|", r"\|"), *(found.get(name, "") for name in names)]


def verdict(row: dict) -> str:
    form = {"points": (0, "+"), "log10": (2, "+"), "auroc": (3, "+"), "dip": (3, "")}[row["unit"]]
    overall, within = number(row["value"], *form), number(row["within_value"], *form)
    return f"{SHORT_VERDICTS.get(row['verdict'], row['verdict'])} ({overall}; {within})"


def detectors(found: dict):
    own = [method for method in next(iter(found.values())) if method not in PAPER]
    for method in (*PAPER, *own):
        ours = [by_method[method][0] for by_method in found.values()]
        cells = [f"{area:.3f}" for area in (*ours, sum(ours) / len(ours))]
        if paper := PAPER.get(method):
            theirs = (*paper, sum(paper) / len(paper))
            cells = [f"{cell} ({area:.3f})" for cell, area in zip(cells, theirs, strict=True)]
        yield [f"`{method}`", *cells]


def table(header, rows) -> str:
    return "\n".join(
        [f"| {' | '.join(header)} |", "|---" * len(header) + "|", *(f"| {' | '.join(row)} |" for row in rows)]
    )


def main() -> None:
    runs = {
        size: anchorlens.study(
            DEFAULT_MODEL.replace("360M", size),
            harness.SETS,
            limit=limit,
            experiments=chosen,
            out=RUNS / size,
        )
        for size, (limit, chosen) in STUDIES.items()
    }
    quality = [HERE / "detector_quality.py", "--final", "--tables", "paper", "--store", DETECTORS]
    subprocess.run([sys.executable, *quality], check=True)
    found = json.loads((DETECTORS / "paper.json").read_text())
    report = anchorlens.report(list(runs.values()), RUNS / "both").path.parent
    for name in FIGURES:
        shutil.copy(report / "figures" / f"{name}.png", DOCS / "images")
    areas = [area for by_method in found.values() for area in by_method.values()]
    page = jinja2.Template(
        (HERE / "results.md.jinja").read_text(encoding="utf-8"), keep_trailing_newline=True
    ).render(
        table=table,
        sets=labels(found),
        dtype=runs["360M"].record["models"][0]["dtype"],
        overview=[row for size, run in runs.items() for row in overview(run, size)],
        verdicts={size: list(verdicts(run)) for size, run in runs.items()},
        detectors=list(detectors(found)),
        tested=[n for *_, n in areas],
        margins=[(high - low) / 2 for _, low, high, _ in areas],
    )
    (DOCS / "results.md").write_text(page, encoding="utf-8")


if __name__ == "__main__":
    harness.show_progress()
    main()
