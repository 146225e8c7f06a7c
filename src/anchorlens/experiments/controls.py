"""Checks on whether the findings could hold by construction."""

import numpy as np

from anchorlens.experiments import idk
from anchorlens.experiments.cell import Cell
from anchorlens.experiments.findings import Findings
from anchorlens.experiments.verdicts import Test, pooled
from anchorlens.experiments.view import View
from anchorlens.language_model import state_name
from anchorlens.probes.folds import FOLDS
from anchorlens.run_format import EXACT_TOKENS_MATTER
from anchorlens.store import Stage
from anchorlens.transcript import Places

# An empty knockout changes only the batching, so a small sample shows its noise.
_EMPTY_KNOCKOUTS = 200


def run(view: View, findings: Findings) -> None:
    _other_knockouts(view, findings)
    _shuffled_labels(view, findings)
    _shortcuts(view, findings)
    _probe_free_reliance(view, findings)


def equal_subsets(cell: Cell) -> list[tuple[Places, Places]]:
    """For each control row, as many exact question tokens as other ones."""
    draw = cell.random("equal subsets")

    def some(places: Places, count: int) -> Places:
        return tuple(sorted(draw.permutation(places)[:count].tolist()))

    both = [
        (cell.transcripts[row].exact_question, cell.transcripts[row].other_question)
        for row in cell.control_rows
    ]
    return [(some(exact, len(other)), some(other, len(exact))) for exact, other in both]


def _other_knockouts(view: View, findings: Findings) -> None:
    cell = view.cell
    rows, subsets = cell.control_rows, equal_subsets(cell)

    def knocking(name: str, side: int, ranks: list[int]) -> Stage:
        return cell.read(name, [cell.knock_out(cell.transcripts[rows[n]], subsets[n][side]) for n in ranks])

    # Where the subset is all of the exact tokens, the main knockout has the answer already.
    fewer = [n for n, row in enumerate(rows) if subsets[n][0] != cell.transcripts[row].exact_question]
    exact_logits = view.logits(knocking("knockout_subset", 0, fewer), rows[fewer])
    whole = np.delete(rows, fewer)
    exact_logits[:, whole] = view.knocked[:, whole]
    exact = view.flips(exact_logits)
    other = view.flips(view.logits(knocking("knockout_other", 1, list(range(len(rows)))), rows))
    untouched = np.sort(cell.random("empty knockout").permutation(len(cell.probed))[:_EMPTY_KNOCKOUTS])
    empty = view.flips(
        view.logits(cell.read("knockout_empty", [cell.transcripts[row] for row in untouched]), untouched)
    )
    for group, flips in {"exact_tokens": exact, "other_tokens": other, "empty_knockout": empty}.items():
        findings.curve("flip_rate", group, cell.bootstrap.mean(flips))

    excess = (exact - other)[..., -1:]
    within = [cell.bootstrap.mean(excess, inside[..., -1:]) for inside in view.predictions.values()]
    findings.test(
        Test.of_estimates(
            "controls",
            EXACT_TOKENS_MATTER,
            "Flip rate, exact minus as many other tokens",
            "points",
            cell.bootstrap.mean(excess),
            pooled(within, [estimate.n[0] for estimate in within]),
        )
    )


def _shuffled_labels(view: View, findings: Findings) -> None:
    cell = view.cell
    # A shuffle for each seed, since a single one can land well off chance.
    labels = cell.random("shuffled labels").permuted(np.tile(cell.correct, (len(cell.folds), 1)), axis=1)
    probes = view.fit("shuffled_labels", view.states, lambda _: labels.repeat(FOLDS, axis=0))
    clean = view.clean_logits(probes, view.states)
    findings.curve("probe_auroc", "shuffled_labels", cell.bootstrap.auroc(clean, labels))
    flips = view.flips(view.logits(cell.knocked, probes=probes), clean)
    findings.curve("flip_rate", "shuffled_labels", cell.bootstrap.mean(flips))


def _shortcuts(view: View, findings: Findings) -> None:
    """How much of the probe's AUROC can be had without judging the response."""
    cell = view.cell

    def report(
        group: str, scores: np.ndarray, among: np.ndarray | bool = True, strata: np.ndarray | int = 0
    ) -> None:
        findings.curve("probe_auroc", group, cell.bootstrap.auroc(scores, cell.correct, among, strata))

    states = state_name(view.site, "question")
    report("question_state", view.clean_logits(view.fit("probes", states, lambda _: cell.correct), states))
    lengths = np.array([len(transcript.response_places) for transcript in cell.transcripts])
    report("response_length", _accuracy_of_kind(cell, lengths))
    relations = np.unique([question.relation or "" for question in cell.questions], return_inverse=True)[1]
    if relations.any():
        report("relation_only", _accuracy_of_kind(cell, relations))
        report("within_relation", view.clean, strata=relations)
    yes_no = np.array(
        [any(a.strip(" .").lower() in ("yes", "no") for a in q.answers[:1]) for q in cell.questions]
    )
    if yes_no.any():
        report("without_yes_no", view.clean, among=~yes_no)


def _accuracy_of_kind(cell: Cell, kinds: np.ndarray) -> np.ndarray:
    """[seeds, samples]: the accuracy of each sample's kind in the other folds, shrunk toward the mean."""
    scores = np.empty(cell.folds.shape)
    for seed, fold in np.ndindex(len(cell.folds), FOLDS):
        test = cell.folds[seed] == fold
        right, seen = (np.bincount(kinds, weights=~test * counted) for counted in (cell.correct, 1.0))
        scores[seed, test] = ((right + right.sum() / seen.sum()) / (seen + 1))[kinds[test]]
    return scores


def _probe_free_reliance(view: View, findings: Findings) -> None:
    """The main figures again, split by how much log-probability the response loses in the knockout."""
    cell = view.cell
    reliance = cell.responses.whole("logprob").numpy()[cell.probed] - cell.knocked.whole("logprob").numpy()
    high = reliance > np.median(reliance)
    metrics = {"answer_accuracy": 100.0 * cell.correct, "delta_p": view.delta_p(view.knocked)}
    if any(said is not None for said in cell.all_said_idk):
        metrics["idk_rate"] = idk.rate(cell)
    for metric, values in metrics.items():
        findings.curve(metric, "high_reliance", cell.bootstrap.mean(values, high))
        findings.curve(metric, "low_reliance", cell.bootstrap.mean(values, ~high))
