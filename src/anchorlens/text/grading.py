"""Whether a response is right: the default grader, the user's own, and the verdict on a row."""

import importlib
import runpy
from collections.abc import Callable, Sequence

from anchorlens.errors import UserError
from anchorlens.records import Question
from anchorlens.text.comparison import Comparison
from anchorlens.text.golds import read_golds
from anchorlens.text.matching import is_exact, matches
from anchorlens.text.normalising import keys, read_words
from anchorlens.text.refusals import is_refusal
from anchorlens.text.stance import POLARITY, guesses, says_yes
from anchorlens.text.thinking import visible_start

Grader = Callable[[str, Sequence[str], str], bool]
"""Takes the question, the gold answers and the response, and says whether the response is right."""


def is_correct(question: str, answers: Sequence[str], response: str) -> bool:
    """Whether the response, leaving its thinking aside, gives one of the gold answers."""
    visible = response[visible_start(response) :]
    if _declines(answers, visible):
        return False
    asked, said = read_words(question), read_words(visible)
    golds = read_golds(asked, answers)
    if not said:  # An answer may be a sign alone, such as "*".
        return bool(visible.strip()) and visible.strip() in [answer.strip() for answer in answers]
    polarities = {POLARITY.get(gold[0].key) if len(gold) == 1 else None for gold in golds}
    if polarities in ({True}, {False}):
        return says_yes(asked, said) in polarities
    comparison = Comparison(asked, golds, said)
    if not matches(comparison):
        return False
    items = [] if is_exact(comparison) else guesses(asked, said)
    # A list of guesses is right only if the golds have every item.
    known = {word.key for gold in golds for word in gold}
    return all(keys(item) <= known for item in items)


def _declines(answers: Sequence[str], visible: str) -> bool:
    """A song may be called "I Don't Know": where a gold is such a phrase, the grader decides."""
    return is_refusal(visible) and not any(map(is_refusal, answers))


def load_grader(spec: str) -> Grader:
    """The function that `module:function` or `file.py:function` names. This runs that module's code."""
    source, _, name = spec.rpartition(":")
    if not source or not name.isidentifier():
        raise UserError(f"The grader {spec!r} names no function. Write module:function or file.py:function.")
    try:
        names = runpy.run_path(source) if source.endswith(".py") else vars(importlib.import_module(source))
    except Exception as error:
        raise UserError(
            f"The grader in {source!r} could not be loaded: {error!r}. "
            "Name an installed module, or a .py file that runs."
        ) from error
    if not callable(names.get(name)):
        raise UserError(f"{source!r} has no function {name!r}. Check the name after the colon.")
    return names[name]


def judge(question: Question, response: str, grader: Grader = is_correct) -> tuple[bool, bool]:
    """Whether the response is correct, and whether it is a refusal. It is never both."""
    visible = response[visible_start(response) :]
    refused = is_refusal(visible)
    if (
        question.correct is not None
        and question.response is not None
        and question.response.strip() == response.strip()
    ):
        return question.correct, refused and not question.correct
    if refused and _declines(question.answers, visible):
        return False, True
    try:
        verdict = grader(question.question, question.answers, visible)
    except Exception as error:
        raise UserError(f"The grader failed on row {question.row}: {error!r}. Fix it or the row.") from error
    if verdict not in (True, False):
        raise UserError(
            f"The grader returned {verdict!r} on row {question.row}. Make it return True or False."
        )
    return bool(verdict), refused and not verdict


def graded(question: Question, visible: str, grader: Grader) -> tuple[bool, bool]:
    """As `judge`, for a response without its thinking, and counting silence as a refusal."""
    correct, declined = judge(question, question.response or visible, grader)
    return correct, declined or not (correct or visible.strip())
