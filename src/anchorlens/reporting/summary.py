"""What was found, in a few plain sentences computed from the tables."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import polars as pl

from anchorlens.reporting.names import PATHWAYS, PREDICTIONS, listed
from anchorlens.reporting.results import Cell, Results
from anchorlens.run_format import LEAST_IN_A_POINT

# How many points apart the two predicted classes' flip rates are when the split mirrors the prediction.
MOSTLY_MIRRORS, PARTLY_MIRRORS = 60, 25


@dataclass(frozen=True)
class Finding:
    text: str
    caution: bool = False


def summarise(results: Results) -> dict[str, list[Finding]]:
    """For each panel, the findings at its run's first site and position."""
    return {panel: list(_findings(results, panel, cells)) for panel, cells in results.panels.items()}


def _findings(results: Results, panel: str, cells: list[Cell]) -> Iterator[Finding]:
    view = cells[0].run.views[0]
    pathways = results.best_layer_pathways(view)
    curves = results.at("curves", view).filter(stratum="all")

    def for_each(phrase: Callable[[Cell], str | None]) -> str:
        phrases = [text for cell in cells if (text := phrase(cell))]
        return listed(phrases) if phrases else ""

    # Terms are explained once, for the first panel that has a probe.
    explains = panel == next((cell.panel for cell in results.cells if not cell.problem), None)
    if accuracy := for_each(_accuracy):
        refused = sum(cell.record["refused"] for cell in cells)
        refusals = f" It refused {refused:,} in all." if refused else ""
        yield Finding(f"{panel} correctly answered {accuracy}.{refusals}")
    for cell in cells:
        if cell.problem:
            yield Finding(f"No probe was fitted on {cell.label}. {cell.problem}", caution=True)
    if aurocs := for_each(lambda cell: _auroc(cell, curves)):
        yield Finding(
            "A probe (a linear classifier on the model's internal state) was fitted to tell right responses "
            f"from wrong ones. Its AUROC, where 0.5 is chance and 1 is perfect, is {aurocs}."
            if explains
            else f"The probe's AUROC is {aurocs}."
        )
    if chance := for_each(lambda cell: _at_chance(cell, curves)):
        yield Finding(
            f"On {chance} the probe is not clearly above chance, so its pathways mean little.", True
        )
    if flipped := for_each(lambda cell: _flipped(cell, pathways)):
        names = " Those samples are called Q-Anchored, and the rest A-Anchored." if explains else ""
        yield Finding(f"Hiding the question's key words flips the probe's prediction for {flipped}.{names}")
    if accuracies := for_each(lambda cell: _accuracy_by_pathway(cell, curves)):
        yield Finding(f"The share of correct responses, Q-Anchored against A-Anchored, is {accuracies}.")
    yield from _mirroring(cells, pathways)
    yield from _verdicts(results.at("verdicts", view).filter(panel=panel))
    if best := for_each(lambda cell: _best_detector(cell, results.tables["detectors"])):
        yield Finding(f"The detector with the highest AUROC is {best}.")


def _accuracy(cell: Cell) -> str | None:
    total, correct = cell.record["questions"], cell.record["correct"]
    return f"{correct / total:.0%} of {total:,} {cell.label} questions" if total else None


def _at_best_layer(cell: Cell, curves: pl.DataFrame, metric: str, group: str) -> dict | None:
    if (layer := cell.record["best_layer"]) is None:
        return None
    rows = cell.rows(curves).filter(metric=metric, group=group, layer=layer).drop_nulls("value")
    return next(rows.iter_rows(named=True), None)


def _auroc(cell: Cell, curves: pl.DataFrame) -> str | None:
    best = _at_best_layer(cell, curves, "probe_auroc", "all")
    return f"{best['value']:.2f} on {cell.label} (layer {best['layer']:.0f})" if best else None


def _at_chance(cell: Cell, curves: pl.DataFrame) -> str | None:
    best = _at_best_layer(cell, curves, "probe_auroc", "all")
    return cell.label if best and best["low"] is not None and best["low"] <= 0.5 else None


def _flip_rate(rows: pl.DataFrame) -> float | None:
    total = float(rows["n"].sum())
    return (
        100 * float(rows.filter(pathway="q_anchored")["n"].sum()) / total
        if total >= LEAST_IN_A_POINT
        else None
    )


def _flipped(cell: Cell, pathways: pl.DataFrame) -> str | None:
    rate = _flip_rate(cell.rows(pathways))
    return None if rate is None else f"{rate:.0f}% of the {cell.label} samples"


def _accuracy_by_pathway(cell: Cell, curves: pl.DataFrame) -> str | None:
    q, a = (_at_best_layer(cell, curves, "answer_accuracy", pathway) for pathway in PATHWAYS)
    if not (q and a):
        return None
    return f"{q['value']:.0f}% against {a['value']:.0f}% on {cell.label} (layer {q['layer']:.0f})"


def _mirroring(cells: list[Cell], pathways: pl.DataFrame) -> Iterator[Finding]:
    mostly, partly, hardly, unknown = (list[str]() for _ in range(4))
    for cell in cells:
        rows = cell.rows(pathways)
        correct, hallucinated = (_flip_rate(rows.filter(prediction=prediction)) for prediction in PREDICTIONS)
        if correct is None or hallucinated is None:
            unknown += [cell.label] if len(rows) else []
            continue
        apart = abs(correct - hallucinated)
        kind = mostly if apart >= MOSTLY_MIRRORS else partly if apart >= PARTLY_MIRRORS else hardly
        kind.append(
            f"on {cell.label}, {correct:.0f}% against {hallucinated:.0f}%"
            if kind
            else f"On {cell.label}, {correct:.0f}% of the samples predicted correct flip, against "
            f"{hallucinated:.0f}% of those predicted hallucinated"
        )
    if mostly:
        yield Finding(
            f"The split mostly mirrors what the probe had predicted anyway. {'; '.join(mostly)}. "
            "So a difference between the pathways there is not by itself evidence of two mechanisms.",
            caution=True,
        )
    if partly:
        yield Finding(f"The split partly mirrors the probe's prediction. {'; '.join(partly)}.", caution=True)
    if hardly:
        yield Finding(f"The split does not simply repeat the probe's prediction. {'; '.join(hardly)}.")
    if unknown:
        yield Finding(
            f"On {listed(unknown)} a predicted class has under {LEAST_IN_A_POINT} samples, too few to tell "
            "whether the split only mirrors the probe's prediction.",
            caution=True,
        )


def _verdicts(rows: pl.DataFrame) -> Iterator[Finding]:
    if len(rows):
        counts = Counter(rows["verdict"]).most_common()
        tally = listed(f"“{verdict}”" + (f" ({count})" if counts[1:] else "") for verdict, count in counts)
        tests = "1 test" if len(rows) == 1 else f"{len(rows)} tests"
        verdicts = "verdicts are" if counts[1:] else "verdict is"
        yield Finding(f"In {tests} of the paper's claims, the {verdicts} {tally}.")


def _best_detector(cell: Cell, detectors: pl.DataFrame) -> str | None:
    rows = cell.rows(detectors).drop_nulls("auroc").sort("auroc", descending=True, maintain_order=True)
    return f"{rows['method'][0]} on {cell.label} ({rows['auroc'][0]:.2f})" if len(rows) else None
