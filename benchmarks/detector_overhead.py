"""Times `Detector.ask` beside the same engine generating with no detector."""

import statistics
import time

import harness

import anchorlens
from anchorlens.engine import Request, Session, Taps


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

    totals, ratios = {generate: 0.0, ask: 0.0}, []
    for number in range(given.rounds + 1):
        seconds = {}
        for work in (generate, ask) if number % 2 else (ask, generate):
            started = time.perf_counter()
            work(questions[number :: given.rounds + 1])
            seconds[work] = time.perf_counter() - started
        if number:  # The first round warms both up.
            totals = {work: totals[work] + seconds[work] for work in totals}
            ratios.append(seconds[ask] / seconds[generate] - 1)
    print(
        f"generate {totals[generate]:.1f} s, ask {totals[ask]:.1f} s: "
        f"{totals[ask] / totals[generate] - 1:+.1%}"
    )
    print(f"rounds: median {statistics.median(ratios):+.1%}, from {min(ratios):+.1%} to {max(ratios):+.1%}")


if __name__ == "__main__":
    main()
