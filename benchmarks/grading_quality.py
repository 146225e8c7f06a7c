"""How well the default grader agrees with people, and how long it takes.

Usage: python benchmarks/grading_quality.py
"""

import hashlib
import json
import sys
import time
from pathlib import Path
from statistics import mean

import polars as pl

from anchorlens.records import Question
from anchorlens.text.grading import Grader, is_correct, judge

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
SYSTEMS = ("fid", "gpt35", "chatgpt")

Judged = list[tuple[Question, str, bool]]


def substring(question, answers, response):
    return any(answer.lower() in response.lower() for answer in answers if answer)


def evouna(system: str, held_out: bool) -> Judged:
    rows = json.loads((DATA / "judged/evouna_nq.json").read_text(encoding="utf-8"))
    return [
        (
            Question(row["question"], tuple(row["golden_answer"].split("/"))),
            str(row[f"answer_{system}"]),
            verdict,
        )
        for row in rows
        if not row["improper"]
        and (verdict := row[f"judge_{system}"]) is not None
        and hashlib.sha256(row["question"].encode()).digest()[0] % 2 == held_out
    ]


def nq301() -> Judged:
    golds = dict(pl.read_ndjson(DATA / "questions/nq_open.jsonl").select("question", "answer").iter_rows())
    table = pl.read_csv(
        DATA / "judged/nq301.tsv", separator="\t", infer_schema=False, quote_char=None
    ).fill_null("")
    return [
        (Question(question, tuple(golds[question])), response, verdict == "Yes")
        for question, response, verdict in table.select("Question", "Model answer", "Acceptable?").iter_rows()
    ]


def rates(rows: Judged, grader: Grader) -> tuple[float, float]:
    """Agreement, and the share of wrong responses that are accepted."""
    pairs = [(judge(question, response, grader)[0], verdict) for question, response, verdict in rows]
    return mean(ours == theirs for ours, theirs in pairs), mean(ours for ours, theirs in pairs if not theirs)


def print_row(name: str, parts: list[Judged]) -> None:
    cells = [name, f"{sum(map(len, parts)):,}"]
    for grader in (is_correct, substring):
        cells += [f"{mean(rate):.1%}" for rate in zip(*(rates(part, grader) for part in parts), strict=True)]
    print("| " + " | ".join(cells) + " |")


def print_time() -> None:
    rows = pl.read_ndjson(DATA / "questions/triviaqa.jsonl").select("question", "answer").rows()
    # Another row's gold stands in for a wrong response, against which every alias has to be tried.
    cases = [(question, golds, rows[index - 1][1][0]) for index, (question, golds) in enumerate(rows)]
    for name, chosen in (("all", cases), ("40 to 60 aliases", [c for c in cases if 40 <= len(c[1]) <= 60])):
        start = time.process_time()
        for case in chosen:
            is_correct(*case)
        print(f"TriviaQA, {name}: {1000 * (time.process_time() - start) / len(chosen):.2f} ms a response")


def main() -> None:
    if not DATA.is_dir():
        sys.exit("Skipped: ../shared/data is absent.")
    print(
        "| Data | Responses | Agreement | Wrong accepted | Substring: agreement | Substring: wrong accepted |"
    )
    print("|---" * 6 + "|")
    held_out = [evouna(system, held_out=True) for system in SYSTEMS]
    for system, part in zip(SYSTEMS, held_out, strict=True):
        print_row(f"EVOUNA, held-out half, {system}", [part])
    print_row("EVOUNA, held-out half, mean", held_out)
    print_row("EVOUNA, development half, mean", [evouna(system, held_out=False) for system in SYSTEMS])
    print_row("NQ301", [nq301()])
    print_time()


if __name__ == "__main__":
    main()
