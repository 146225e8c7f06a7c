"""The kinds of prompt that a detector was fitted on, and what to do with any other."""

import hashlib
import re
from collections.abc import Collection, Iterable
from dataclasses import replace

from anchorlens.records import Question

PLAIN, OPEN_BOOK = "question", "question with context"
_SYSTEM_PROMPTS_THAT_MEAN_ANY = 5
_LONGEST_HARMLESS_SYSTEM_PROMPT = 500
_QUESTION_SLACK = 300
_REMEDY = "Run `anchorlens calibrate` on rows of this kind."


def settings_of(questions: Iterable[Question]) -> list[str]:
    settings = {_setting(question) for question in questions}
    if len({setting.partition(", system ")[2] for setting in settings}) >= _SYSTEM_PROMPTS_THAT_MEAN_ANY:
        settings = {_with_any_system(setting) for setting in settings}
    return sorted(settings)


def pose(question: Question, covered: Collection[str]) -> tuple[Question, str | None]:
    """The question as it should be scored, and the reason if its score will not be valid.

    A chat that the detector was not fitted on is judged by its last question under the detector's own prompt.
    """
    setting = _setting(question)
    if setting in covered or _with_any_system(setting) in covered:
        return question, None
    if not question.messages:
        return question, f"The detector was not calibrated on a {setting}. {_REMEDY}"
    posed, reason = pose(replace(question, messages=None), covered)
    if _has_earlier_turns(question):
        reason = (
            f"The question may rest on earlier turns, on which the detector was not calibrated. {_REMEDY}"
        )
    elif len(system_prompt(question)) > _LONGEST_HARMLESS_SYSTEM_PROMPT:
        reason = f"A system prompt this long may hold facts, which the detector does not weigh. {_REMEDY}"
    return posed, reason


def open_book_reason(question: Question, answer: str, longest_trained: int) -> str | None:
    """Why a closed-book score is not valid, if the prompt seems to carry a passage to answer from."""
    if len(question.question) > 2 * longest_trained + _QUESTION_SLACK:
        return f"The question is far longer than any that the detector was calibrated on. {_REMEDY}"
    *passage, _ = re.split(r"\n\s*\n", question.question.strip())
    given = "\n".join([system_prompt(question), *passage])
    telling = answer.casefold() not in ("", "yes", "no")
    if given and telling and re.search(rf"(?<!\w){re.escape(answer)}(?!\w)", given, re.IGNORECASE):
        return f"The answer stands in the prompt, and the detector was calibrated closed-book. {_REMEDY}"
    return None


def system_prompt(question: Question) -> str:
    return "\n".join(turn["content"] for turn in question.messages or () if turn["role"] == "system")


def _setting(question: Question) -> str:
    if not question.messages:
        return OPEN_BOOK if question.context else PLAIN
    system = hashlib.sha256(system_prompt(question).encode(errors="replace")).hexdigest()[:8]
    return f"{'chat with earlier turns' if _has_earlier_turns(question) else 'chat'}, system {system}"


def _with_any_system(setting: str) -> str:
    kind, is_chat, _ = setting.partition(", system ")
    return f"{kind}, system any" if is_chat else setting


def _has_earlier_turns(question: Question) -> bool:
    return sum(turn["role"] != "system" for turn in question.messages or ()) > 1
