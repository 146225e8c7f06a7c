"""Whether a response is right: the default grader, the user's own, and the verdict on a row."""

import importlib
import re
import runpy
from collections.abc import Callable, Sequence

from anchorlens.errors import UserError
from anchorlens.records import Question
from anchorlens.text.refusals import is_refusal
from anchorlens.text.thinking import visible_start

Grader = Callable[[str, Sequence[str], str], bool]
"""Takes the question, the gold answers and the response, and says whether the response is right."""


def is_correct(question: str, answers: Sequence[str], response: str) -> bool:
    """Whether the response, leaving its thinking aside, gives one of the gold answers."""
    said = " ".join(re.findall(r"\w+", response[visible_start(response) :].casefold()))
    golds = (" ".join(re.findall(r"\w+", answer.casefold())) for answer in answers)
    return any(gold and f" {gold} " in f" {said} " for gold in golds)


def load_grader(spec: str) -> Grader:
    """The function that `module:function` or `file.py:function` names. This runs that module's code."""
    source, _, name = spec.rpartition(":")
    if not source or not name.isidentifier():
        raise UserError(f"The grader {spec!r} names no function. Write module:function or file.py:function.")
    try:
        names = runpy.run_path(source) if source.endswith(".py") else vars(importlib.import_module(source))
    except Exception as error:
        raise UserError(f"The grader's code in {source!r} could not be loaded: {error}.") from error
    if not callable(names.get(name)):
        raise UserError(f"{source!r} has no function {name!r}. Check the name after the colon.")
    return names[name]


def judge(question: Question, response: str, grader: Grader = is_correct) -> tuple[bool, bool]:
    """Whether the response is correct, and whether it is a refusal. It is never both."""
    visible = response[visible_start(response) :]
    refused = is_refusal(visible)
    if question.correct is not None and question.response == response:
        return question.correct, refused and not question.correct
    if refused and not any(map(is_refusal, question.answers)):
        return False, True
    try:
        correct = bool(grader(question.question, question.answers, visible))
    except Exception as error:
        raise UserError(f"The grader failed on row {question.row}: {error!r}. Mend it.") from error
    return correct, refused and not correct
