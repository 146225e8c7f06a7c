"""What a client's own prompt does to a detector, and whether it judges the response or only the question.

Both use questions that the detector was not trained on.
"""

import random
from collections import defaultdict
from dataclasses import replace

import harness
import numpy as np

import anchorlens
from anchorlens.detectors.assessor import Assessor
from anchorlens.detectors.calibration import calibration_error
from anchorlens.detectors.settings import settings_of
from anchorlens.pipeline.detectors import unseen
from anchorlens.probes.intervals import auroc
from anchorlens.text.grading import graded, is_correct

OPENINGS = {
    "helpful system prompt": [("system", "You are a helpful assistant.")],
    "terse system prompt": [("system", "You are a quiz champion. Reply with the answer only.")],
    "earlier turns": [
        ("user", "Hi! Can you help with my quiz?"),
        ("assistant", "Of course. Go ahead and ask."),
    ],
}


def quality(questions, assessments) -> str:
    verdicts = np.array(
        [graded(q, a.response, is_correct) for q, a in zip(questions, assessments, strict=True)]
    )
    answered = ~verdicts[:, 1]
    risk, wrong = np.array([a.p_hallucinated for a in assessments])[answered], ~verdicts[answered, 0]
    area, error = auroc(risk, wrong), calibration_error(risk, wrong)
    return f"{1 - wrong.mean():.0%} right, AUROC {area:.3f}, ECE {error:.3f}"


def gold_against_foil(detector, questions, answers) -> None:
    draw, golds = random.Random(0), defaultdict(list)
    for question in questions:
        golds[question.relation].append(question.answers[0])
    known, foils = [], []
    for question, answer in zip(questions, answers, strict=True):
        others = [
            gold
            for gold in golds[question.relation]
            if not is_correct(question.question, question.answers, gold)
        ]
        if others and is_correct(question.question, question.answers, answer.response):
            known.append(question)
            foils.append(draw.choice(others))
    scored = detector.score([q.question for q in known] * 2, [q.answers[0] for q in known] + foils)
    of_gold, of_foil = np.split(np.array([one.p_hallucinated for one in scored]), 2)
    print(f"gold rated safer than another question's gold: {(of_gold < of_foil).mean():.1%} of {len(known)}")


def main() -> None:
    parser = harness.options(__doc__, detector=True)
    parser.set_defaults(data="builtin")
    parser.add_argument("--limit", type=int, default=300, help="questions for each prompt")
    given = parser.parse_args()
    detector = anchorlens.Detector.load(given.detector)
    every = unseen(detector.saved, anchorlens.data(given.data), None, 0).questions
    answers = detector.ask([question.question for question in every])
    gold_against_foil(detector, every, answers)
    chosen = sorted(random.Random(0).sample(range(len(every)), min(given.limit, len(every))))
    questions = [every[n] for n in chosen]
    print(f"own prompt, n = {len(questions)}: {quality(questions, [answers[n] for n in chosen])}")
    for title, opening in OPENINGS.items():
        chats = [
            replace(q, messages=tuple({"role": r, "content": c} for r, c in [*opening, ("user", q.question)]))
            for q in questions
        ]
        as_they_are = Assessor(detector.model, replace(detector.saved, settings=settings_of(chats)))
        in_place = as_they_are.assess_all(chats)
        print(f"{title}, scored in place: {quality(questions, in_place)}")
        reread = detector.score([q.question for q in questions], [one.response for one in in_place])
        print(f"{title}, scored under the detector's prompt: {quality(questions, reread)}", flush=True)


if __name__ == "__main__":
    main()
