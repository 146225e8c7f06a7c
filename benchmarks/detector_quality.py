"""Compares the detectors on four question sets, with 30% of the groups set aside.

Without --final it never looks at those: it splits the other 70% in the same way. The model's passes are kept
in --store, so a second call only fits.
"""

import argparse
import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import harness
import numpy as np

import anchorlens
from anchorlens.config import DEFAULT_MODEL, ModelOptions, PromptStyle
from anchorlens.detectors import evidence
from anchorlens.detectors.calibration import calibration_error, fit_calibration
from anchorlens.detectors.examples import Examples, joined
from anchorlens.detectors.exercises import OWN, SAMPLED, SENTENCE
from anchorlens.detectors.methods import METHODS
from anchorlens.detectors.validation import risks, training_on
from anchorlens.language_model import LanguageModel
from anchorlens.pipeline.detectors import Gatherer
from anchorlens.pipeline.workers import LocalWorker
from anchorlens.probes.folds import group_questions
from anchorlens.probes.intervals import Bootstrap, auroc
from anchorlens.records import QuestionSet
from anchorlens.store import Shard
from anchorlens.text.grading import is_correct

COMPARED = [name for name in METHODS if name != "p_true" and not name.startswith("reweight")]
BESIDE_THE_PAPER = [
    *("logprob_min", "probe_plain", "probe", "mop", "reweight", "reweight_constant_gate", "auto", "thorough")
]
CALIBRATION_ROWS = 200


def set_aside(examples: Examples, questions, seed: int) -> tuple[Examples, Examples]:
    groups = group_questions(questions)
    aside = np.random.default_rng(seed).random(groups.max() + 1)[groups] < 0.3
    rows = {question.row for question, is_aside in zip(questions, aside, strict=True) if is_aside}
    chosen = np.array([row.question.row in rows for row in examples.rows])
    return examples.take(~chosen), examples.take(chosen)


def of_style(examples: Examples, style: str) -> Examples:
    return examples.take(examples.column("style") == style)


def fitted(examples: Examples, methods: list[str]) -> dict:
    training = training_on(examples, methods, 0)
    return {name: METHODS[name].fit(training) for name in methods}


def table(title: str, scorers: list[dict], tests: list[Examples]) -> None:
    """AUROC on each set by its own scorers, and the mean error against each baseline's, with an interval."""
    print(
        f"\n{title}: n = {[len(test) for test in tests]}, "
        f"right = {[int(t.column('correct').sum()) for t in tests]}"
    )
    areas, within = {}, {}
    for number, (own, test) in enumerate(zip(scorers, tests, strict=True)):
        bootstrap = Bootstrap(group_questions([row.question for row in test.rows]), 1, number)
        wrong = ~test.column("correct")
        relations = np.unique([row.question.relation or "" for row in test.rows], return_inverse=True)[1]
        for name, scorer in own.items():
            risk = risks(scorer, test)
            area = bootstrap.auroc(risk, wrong)
            areas.setdefault(name, []).append(np.append(area.value, area.replicates))
            if relations.any():
                within[name] = bootstrap.auroc(risk, wrong, strata=relations).value[0]
    errors = {name: 1 - np.nanmean(by_set, axis=0) for name, by_set in areas.items()}
    for name, by_set in areas.items():
        line = (
            f"{name:23}" + " ".join(f"{area[0]:.3f}" for area in by_set) + f"  mean {1 - errors[name][0]:.3f}"
        )
        for baseline in ("probe_plain", "probe"):
            cut = 100 * (1 - errors[name] / errors[baseline])
            low, high = np.nanpercentile(cut[1:], [2.5, 97.5])
            line += f"  against {baseline} {cut[0]:.0f}% ({low:.0f} to {high:.0f})"
        print(f"{line}  within a relation {within.get(name, np.nan):.3f}", flush=True)


def transfer(trains: list[Examples], tests: list[Examples]) -> None:
    print("\nauto, trained on three sets and tested on the fourth")
    for number, test in enumerate(tests):
        scorers = fitted(joined(trains[:number] + trains[number + 1 :]), ["auto", "logprob"])
        scorer, wrong = scorers["auto"], ~test.column("correct")
        own = of_style(trains[number], OWN)
        raw, test_raw, after = scorer.raw(own.evidence).numpy(), scorer.raw(test.evidence), []
        for draw in range(20):
            rows = np.random.default_rng(draw).permutation(len(own))[:CALIBRATION_ROWS]
            line = fit_calibration(raw[rows], own.column("correct")[rows])
            after.append(calibration_error(replace(scorer, calibration=line).risk(test_raw).numpy(), wrong))
        ours, logprob = (auroc(risks(one, test), wrong) for one in scorers.values())
        print(
            f"{test.rows[0].data:10} AUROC {ours:.3f}, logprob {logprob:.3f}; calibration error "
            f"{calibration_error(risks(scorer, test), wrong):.3f}, after calibrating {np.mean(after):.3f} "
            f"(worst of 20 draws {max(after):.3f})",
            flush=True,
        )


def beside_the_paper(gatherer: Gatherer, train: Examples, test: Examples) -> Shard:
    """Each method's AUROC with its interval, all fitted on the few responses that `reweight` takes."""
    scores = {name: risks(scorer, test) for name, scorer in fitted(train, BESIDE_THE_PAPER).items()}
    # It needs no training, so only the test responses get its pass.
    answered = tuple(replace(row.question, response=row.transcript.response) for row in test.rows)
    checked = replace(gatherer, keys=[evidence.P_TRUE]).examples(QuestionSet(test.rows[0].data, answered))
    scores["p_true"] = -checked.evidence[evidence.P_TRUE][:, 0].numpy()
    bootstrap = Bootstrap(group_questions(answered), 1, 0)
    areas = {name: bootstrap.auroc(risk, ~test.column("correct")) for name, risk in scores.items()}
    found = {name: [area.value[0], *area.interval()[:, 0], int(area.n[0])] for name, area in areas.items()}
    return Shard(records=[found])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--data", nargs="+", default=harness.SETS)
    parser.add_argument("--limit", type=int, default=2000)
    parser.add_argument("--store", type=Path, default=Path("runs/detector-quality"))
    parser.add_argument("--tables", nargs="*", default=["each", "pooled", "transfer", "paper"])
    parser.add_argument("--final", action="store_true")
    given = parser.parse_args()
    harness.show_progress()
    worker = LocalWorker(LanguageModel(given.model, ModelOptions()))
    keys = [key for name in COMPARED for key in METHODS[name].keys(worker.identity.layers)]
    gatherer = Gatherer(worker, PromptStyle(), keys, is_correct, given.store)
    trains, tests = [], []
    sets = [anchorlens.data(source, limit=given.limit) for source in given.data]
    for data in sets:
        train, test = set_aside(gatherer.training_examples(data, 0, mixed=True), data.questions, 0)
        train, test = (train, test) if given.final else set_aside(train, data.questions, 1)
        trains.append(train)
        tests.append(test)
    greedy = [of_style(test, OWN) for test in tests]
    if "each" in given.tables:
        table("Trained on each set", [fitted(train, COMPARED) for train in trains], greedy)
    if "pooled" in given.tables:
        pooled = fitted(joined(trains), COMPARED)
        table("Trained on all sets", [pooled] * len(tests), greedy)
        for style in (SAMPLED, SENTENCE):
            table(
                f"Trained on all sets, {style} responses of all", [pooled], [of_style(joined(tests), style)]
            )
    if "transfer" in given.tables:
        transfer(trains, greedy)
    if "paper" in given.tables:
        name, found = "paper" if given.final else "paper-development", {}
        for data, train, test in zip(sets, trains, greedy, strict=True):
            compute = partial(beside_the_paper, gatherer, of_style(train, OWN), test)
            [areas] = gatherer.stages(data).computed(name, BESIDE_THE_PAPER, compute).records()
            found[data.name] = areas
            print(data.name, *(f"{method} {area[0]:.3f}" for method, area in areas.items()), flush=True)
        (given.store / f"{name}.json").write_text(json.dumps(found, indent=1))


if __name__ == "__main__":
    main()
