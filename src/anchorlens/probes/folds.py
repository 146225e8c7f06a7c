"""Groups of questions that must stay together, and folds made of whole groups."""

import hashlib
from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from anchorlens.errors import TooFewSamples
from anchorlens.records import Question

SEEDS = 3
FOLDS = 5
LEAST_OF_A_CLASS = 30


def twin_marks(question: Question) -> list[int]:
    """Checksums of its wording and its subject. Two questions that share one are twins."""
    plain = [
        f"{kind} {''.join(filter(str.isalnum, text.casefold())) or text}".encode(errors="replace")
        for kind, text in (("question", question.question), ("subject", question.subject))
        if text
    ]
    return [int.from_bytes(hashlib.blake2b(text, digest_size=7).digest()) for text in plain]


def group_questions(questions: Sequence[Question]) -> np.ndarray:
    """A number for each question, shared by all that a chain of equal subjects or wordings links."""
    first_seen: dict[int, int] = {}
    links = [
        (index, first_seen.setdefault(mark, index))
        for index, question in enumerate(questions)
        for mark in twin_marks(question)
    ]
    graph = coo_array((np.ones(len(links)), tuple(np.array(links).T)), shape=(len(questions),) * 2)
    return connected_components(graph, directed=False)[1]


def require_both_classes(correct: np.ndarray, least: int = LEAST_OF_A_CLASS) -> None:
    right, wrong = int(correct.sum()), int((~correct).sum())
    if min(right, wrong) < least:
        change = "easier questions or a stronger model" if right < wrong else "harder questions"
        raise TooFewSamples(
            f"{right} responses are right and {wrong} wrong, and the fit needs {least} of each. "
            f"Use more questions (--limit), or {change}."
        )


def assign_folds(groups: np.ndarray, correct: np.ndarray, seed: int, seeds: int = SEEDS) -> np.ndarray:
    """[seeds, samples]: each sample's fold. The folds get like numbers of each class."""
    require_both_classes(correct)
    if min(len(set(groups[side])) for side in (correct, ~correct)) < FOLDS:
        raise TooFewSamples(
            f"The right or the wrong responses concern fewer than {FOLDS} different subjects or questions, "
            "so they cannot be split into folds. Use more varied questions."
        )
    return split_groups(groups, correct, seed, seeds)


def split_groups(groups: np.ndarray, correct: np.ndarray, seed: int, seeds: int) -> np.ndarray:
    counts = np.stack([np.bincount(groups, weights=side) for side in (correct, ~correct)], axis=1)
    shares = (counts / counts.sum(0).clip(min=1)).tolist()
    assignment = np.empty((seeds, len(counts)), dtype=np.int64)
    for number in range(seeds):
        order = np.random.default_rng([seed, number]).permutation(len(counts))
        # The few large groups go first, so that the small ones can even the folds out.
        order = order[np.argsort(counts.sum(1)[order] < len(groups) / 50, kind="stable")]
        filled = [[0.0, 0.0] for _ in range(FOLDS)]
        for group in order.tolist():
            right, wrong = shares[group]
            loads = [right * has_right + wrong * has_wrong for has_right, has_wrong in filled]
            fold = assignment[number, group] = loads.index(min(loads))
            filled[fold] = [filled[fold][0] + right, filled[fold][1] + wrong]
    return assignment[:, groups]
