"""Times `Detector.ask` beside the same engine generating with no detector."""

import time

import harness
import numpy as np

import anchorlens
from anchorlens.engine import Request, Session, Taps
from anchorlens.engine.runner import Runner


def main() -> None:
    parser = harness.options(__doc__, detector=True)
    parser.add_argument("--questions", type=int, default=100, help="in each round")
    parser.add_argument("--rounds", type=int, default=8)
    given = parser.parse_args()
    detector = anchorlens.Detector.load(given.detector)
    observer = detector.assessor.observer
    session = Session(detector.model.engine, Taps())
    questions = anchorlens.data(given.data, limit=given.questions * (given.rounds + 1), seed=7).questions

    def generate(rows) -> list[str]:
        requests = [Request(observer.transcriber.ask(row).tokens, decoding=observer.greedy) for row in rows]
        return [
            observer.transcriber.response_text(result.new_tokens) for _, result in session.stream(requests)
        ]

    def ask(rows) -> list[str]:
        return detector.ask([row.question for row in rows])

    engine, packed, in_passes = detector.model.engine, Runner.packed, [0.0]

    def timed_pass(*arguments):
        started = time.perf_counter()
        harvest = packed(*arguments)
        in_passes[0] += time.perf_counter() - started
        return harvest

    Runner.packed = timed_pass
    totals = {generate: np.zeros(3), ask: np.zeros(3)}
    for number in range(given.rounds + 1):
        for work in (generate, ask) if number % 2 else (ask, generate):
            before = np.array([time.perf_counter(), in_passes[0], engine.tokens_computed])
            work(questions[number :: given.rounds + 1])
            if number:  # The first round warms both up.
                totals[work] += np.array([time.perf_counter(), in_passes[0], engine.tokens_computed]) - before
    seconds, of_passes, tokens = totals[ask] / totals[generate]
    print(f"generate {totals[generate][0]:.1f} s, ask {totals[ask][0]:.1f} s: {seconds - 1:+.1%}")
    # A shared machine's speed drifts by more than the overhead. This leaves out the cost of keeping states.
    print(f"at equal speed for a token: {seconds / of_passes * tokens - 1:+.1%} ({tokens - 1:+.1%} tokens)")


if __name__ == "__main__":
    main()
