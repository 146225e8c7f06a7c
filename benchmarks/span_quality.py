"""Measure the span finders on public data: python benchmarks/span_quality.py [--half development]"""

import argparse
import json
import re
import sys
import time
import zlib
from pathlib import Path
from statistics import mean

import numpy as np
import polars as pl
from scipy.optimize import minimize

from anchorlens.records import Question, Span
from anchorlens.text.answer_clues import Asked, candidates_with_clues
from anchorlens.text.answer_span import opening_sentences
from anchorlens.text.spans import answer_span, question_spans
from anchorlens.text.words import span_of

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
SENTENCE_SYSTEMS = ("gpt35", "chatgpt", "gpt4", "newbing")
SHORTEST_SENTENCE_WORDS = 6


def half_of(question: str) -> str:
    return "held-out" if zlib.crc32(question.encode()) % 2 else "development"


def overlaps(one: Span, other: Span) -> bool:
    return one[0] < other[1] and other[0] < one[1]


def places_of(phrase: str, text: str) -> list[Span]:
    return [match.span() for match in re.finditer(rf"(?<!\w){re.escape(phrase)}(?!\w)", text, re.IGNORECASE)]


def share_unblocked(question: str) -> float:
    """Of the words between spaces, the share that no span touches."""
    spans = question_spans(Question(question))
    words = [match.span() for match in re.finditer(r"\S+", question)]
    return mean(not any(overlaps(word, span) for span in spans) for word in words)


def covers_subject(question: str, subject: str) -> bool:
    """One span holds all of the subject, its function words and punctuation too."""
    spans = question_spans(Question(question))
    return any(
        start <= first and last <= end for first, last in places_of(subject, question) for start, end in spans
    )


def popqa(half: str) -> list[tuple[str, str]]:
    table = pl.read_csv(DATA / "questions/popqa.tsv", separator="\t", infer_schema=False)
    rows = table.select("question", "subj").drop_nulls().rows()
    return [(question, subject) for question, subject in rows if subject and half_of(question) == half]


def responses_with_gold(half: str, system: str) -> list[tuple[str, str, list[Span]]]:
    """Each question, its sentence response, and the places of the golds in that response."""
    found = []
    for row in json.loads((DATA / "judged/evouna_nq.json").read_bytes()):
        response = row[f"answer_{system}"] or ""
        if row["improper"] or half_of(row["question"]) != half:
            continue
        golds = [gold.strip() for gold in row["golden_answer"].split("/") if gold.strip()]
        places = [
            place for gold in golds if gold.lower() in response.lower() for place in places_of(gold, response)
        ]
        if places and len(response.split()) >= SHORTEST_SENTENCE_WORDS:
            found.append((row["question"], response, places))
    return found


def report_questions(half: str) -> None:
    for name, recase in (("PopQA", str), ("PopQA, lower case", str.lower)):
        rows = [(recase(question), subject) for question, subject in popqa(half)]
        covered = mean(covers_subject(*row) for row in rows)
        unblocked = mean(share_unblocked(question) for question, _ in rows)
        print(f"{name:18} n={len(rows):5}  unblocked {unblocked:.1%}  subject covered {covered:.1%}")
    for name, table in (
        ("TriviaQA", pl.read_ndjson(DATA / "questions/triviaqa.jsonl")),
        ("HotpotQA", pl.read_json(DATA / "questions/hotpotqa.json")),
        ("NQ", pl.read_ndjson(DATA / "questions/nq_open.jsonl")),
    ):
        questions = [question for question in table["question"] if half_of(question) == half]
        began = time.process_time()
        for question in questions:
            question_spans(Question(question))
        each = (time.process_time() - began) / len(questions) * 1000
        unblocked = mean(map(share_unblocked, questions))
        print(f"{name:18} n={len(questions):5}  unblocked {unblocked:.1%}  {each:.2f} ms a call")


def report_answers(half: str) -> None:
    by_system = {system: responses_with_gold(half, system) for system in SENTENCE_SYSTEMS}
    by_system["all"] = [row for rows in by_system.values() for row in rows]
    for system, rows in by_system.items():
        began = time.process_time()
        spans = [answer_span(question, response) or (0, 0) for question, response, _ in rows]
        each = (time.process_time() - began) / len(rows) * 1000
        pairs = list(zip(spans, rows, strict=True))
        hit = mean(any(overlaps(span, gold) for gold in golds) for span, (_, _, golds) in pairs)
        length = mean(len(response[start:end].split()) for (start, end), (_, response, _) in pairs)
        print(
            f"{system:18} n={len(rows):5}  overlaps gold {hit:.1%}  {length:.1f} words  {each:.2f} ms a call"
        )


def fit_weights() -> None:
    """Print the clues' weights: a softmax over each response's candidates, on the development half."""
    clue_rows, is_gold, starts = [], [], []
    for system in SENTENCE_SYSTEMS:
        for question, response, golds in responses_with_gold("development", system):
            found = list(candidates_with_clues(response, opening_sentences(response), Asked(question)))
            hits = [any(overlaps(span_of(one.words), gold) for gold in golds) for one, _ in found]
            if any(hits):
                starts.append(len(is_gold))
                clue_rows += [clues for _, clues in found]
                is_gold += hits
    names = sorted({name for clues in clue_rows for name in clues})
    strengths = np.array([[clues.get(name, 0) for name in names] for clues in clue_rows], dtype=float)
    owner = np.repeat(np.arange(len(starts)), np.diff([*starts, len(is_gold)]))

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = np.exp(strengths @ weights)
        gold_odds = odds * is_gold
        total, gold_total = np.add.reduceat(odds, starts), np.add.reduceat(gold_odds, starts)
        gradient = strengths.T @ (odds / total[owner] - gold_odds / gold_total[owner])
        return np.log(total / gold_total).sum() + weights @ weights, gradient + 2 * weights

    fitted = minimize(loss_and_gradient, np.zeros(len(names)), jac=True, method="L-BFGS-B").x
    print({name: round(float(weight), 1) for name, weight in zip(names, fitted, strict=True)})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", choices=["held-out", "development"], default="held-out")
    parser.add_argument("--fit", action="store_true", help="print new weights for answer_clues.py")
    options = parser.parse_args()
    if not DATA.is_dir():
        sys.exit("Skipped: the public data is not at ../shared/data.")
    if options.fit:
        fit_weights()
    else:
        report_questions(options.half)
        report_answers(options.half)
