"""The rows for `train`, `score` and `ask`."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import harness

import anchorlens
from timings import plain
from timings.bench import Bench, Case, in_python
from timings.processes import apart, clock, command
from timings.table import Row, Timing

_ONE_PASS = "a transformers pass"
_SINGLE_QUESTIONS = 20
_ROUNDS, _IN_A_ROUND = 12, 40


def train(bench: Bench) -> Iterator[Row]:
    case = bench.training_case
    theirs = (bench.stock["generate"] + bench.stock["clean"]) * case.limit
    row = Row(f"`train`, {case}", "command", bench.detector[0], "transformers, without fitting", theirs)
    yield row
    yield replace(row, through="Python", ours=in_python("train", **vars(case)))


def score(bench: Bench) -> Iterator[Row]:
    detector, device = bench.detector[1], bench.case.device
    for count in (50, 500):
        rows, title = bench.responses(count), f"`score`, {count:,} responses"
        ours = command(*harness.ANCHORLENS, "score", detector, rows, "--device", device)
        yield Row(title, "command", ours, _ONE_PASS, bench.stock["clean"] * count)
        ours, theirs = apart(_time_score, bench.case, detector, rows)
        row = Row(title, "Python, model loaded", ours, _ONE_PASS, theirs * count)
        yield row.at_least(5)


def ask(bench: Bench) -> Iterator[Row]:
    case, detector = bench.case, bench.detector[1]
    question = case.questions[0].question
    ours = command(*harness.ANCHORLENS, "ask", detector, question, "--device", case.device)
    theirs = command(
        sys.executable, plain.__file__, "ask", case.model, case.device, question, case.max_new_tokens
    )
    yield Row("`ask`, one question", "command", ours, "a script with `generate()`", theirs)
    ours, theirs = apart(_time_one_question, case, detector)
    yield Row("`ask`, one question", "Python, model loaded", ours, "`generate()`", theirs).at_least(1)
    ours, theirs = apart(_time_overhead, case, detector)
    title = f"`ask`, {_ROUNDS} times {_IN_A_ROUND} questions"
    row = Row(title, "Python, model loaded", ours, "our engine with no detector", theirs)
    yield row.at_least(0.97)


def _loaded(case: Case, folder: Path):
    detector = anchorlens.Detector.load(folder, device=case.device)
    detector.ask("Which river flows through Vienna?")
    return detector


def _time_score(case: Case, folder: Path, source: Path) -> tuple[Timing, Timing]:
    """The peer's time is for one response."""
    import torch

    from timings.peers import Stock

    detector = _loaded(case, folder)
    ours, _ = clock(detector.score, source)
    peer, transcriber = Stock(case), detector.assessor.observer.transcriber
    rows = sorted((transcriber.transcribe(row).tokens for row in anchorlens.data(source).questions), key=len)
    size = min(len(rows), 32 if case.device == "cpu" else 256)
    with torch.no_grad():
        peer.read(rows[:1])
        ids, mask = peer.padded(rows[(len(rows) - size) // 2 :][:size])
        theirs, _ = clock(peer.model.model, ids, mask, use_cache=False, output_hidden_states=True)
    return ours, Timing(theirs.seconds / size)


def _time_one_question(case: Case, folder: Path) -> tuple[Timing, Timing]:
    from timings.peers import Stock

    detector, peer = _loaded(case, folder), Stock(case)
    questions = replace(case, limit=_SINGLE_QUESTIONS).questions
    prompts = [prompt.tokens for prompt in peer.prompts(questions)]
    peer.generate(prompts[:1], 2)
    ours = theirs = 0.0
    for question, prompt in zip(questions, prompts, strict=True):
        ours += clock(detector.ask, question.question)[0].seconds
        theirs += clock(peer.generate, [prompt], case.max_new_tokens)[0].seconds
    return Timing(ours / len(questions)), Timing(theirs / len(questions))


def _time_overhead(case: Case, folder: Path) -> tuple[Timing, Timing]:
    from anchorlens.engine import Request, Session, Taps

    detector = _loaded(case, folder)
    observer, session = detector.assessor.observer, Session(detector.model.engine, Taps())
    transcriber = observer.transcriber

    def generate(rows) -> list[str]:
        requests = [Request(transcriber.ask(row).tokens, decoding=observer.greedy) for row in rows]
        return [transcriber.response_text(result.new_tokens) for _, result in session.stream(requests)]

    def assess(rows) -> list:
        return detector.ask([row.question for row in rows])

    questions = anchorlens.data(case.data, limit=_IN_A_ROUND * (_ROUNDS + 1), seed=7).questions
    totals = {assess: Timing(0), generate: Timing(0)}
    for number in range(_ROUNDS + 1):
        # They take turns at going first, and the first round only warms both up.
        for work in (generate, assess) if number % 2 else (assess, generate):
            totals[work] += clock(work, questions[number :: _ROUNDS + 1])[0] * bool(number)
    return totals[assess], totals[generate]
