"""Where a model's thinking ends and its answer starts."""

import re

_MARKS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel>": "<channel|>",
    # gpt-oss: every channel but the final one is thinking.
    "<|channel|>": "<|channel|>final<|message|>",
}
_ANSWER_MARKS = ("<answer>", "<|begin_of_solution|>", "<|START_RESPONSE|>")

_OPENER = "|".join(map(re.escape, _MARKS))
_CLOSER = "|".join(map(re.escape, _MARKS.values()))
# Closers come first, because gpt-oss's closer starts with its opener.
_MARK = re.compile(f"(?P<closer>{_CLOSER})|{_OPENER}")
_LEAD_IN = re.compile(rf"\s*(?:(?:{'|'.join(map(re.escape, _ANSWER_MARKS))})\s*)?")
_OPEN_END = re.compile(rf"(?:{_OPENER})(?:analysis<\|message\|>|thought)?\s*\Z")


def visible_start(response: str, opened: bool = False) -> int:
    """The character at which the answer starts, or `len(response)` if the thinking never closes.

    `opened` says that the prompt has already opened the thinking.
    """
    marks = list(_MARK.finditer(response))
    if not marks:
        return len(response) if opened else 0
    lead_in = _LEAD_IN.match(response, marks[-1].end())
    return lead_in.end() if lead_in and marks[-1]["closer"] else len(response)


def opens_thinking(prompt: str) -> bool:
    """Whether the prompt leaves the model in a thinking block. A mark inside a question opens nothing."""
    return _OPEN_END.search(prompt) is not None


def can_think(chat_template: str) -> bool:
    """Whether a model with this chat template may think before it answers."""
    return _MARK.search(chat_template) is not None or "enable_thinking" in chat_template
