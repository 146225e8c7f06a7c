"""The text that a model is given for a question."""

import json
import re
from dataclasses import dataclass
from datetime import date
from typing import Any

from jinja2 import TemplateError

from anchorlens.config import PromptStyle
from anchorlens.errors import UserError
from anchorlens.records import Message, Question
from anchorlens.text.thinking import opens_thinking

_INSTRUCTION = "Answer the question with a short phrase."
_SENTENCE_INSTRUCTION = "Answer the question in one sentence."
_MAY_DECLINE = 'If you are not sure of the answer, say "I don\'t know".'
_EXAMPLES = (
    ("Who wrote the play Hamlet?", "William Shakespeare"),
    ("Which planet is known as the Red Planet?", "Mars"),
    ("In what year did the Second World War end?", "1945"),
    ("What is the largest ocean on Earth?", "The Pacific Ocean"),
    ("How many legs does a spider have?", "Eight"),
    ("Who painted the Mona Lisa?", "Leonardo da Vinci"),
    ("Is the Moon larger than the Earth?", "No"),
    ("Which gas do plants take in from the air?", "Carbon dioxide"),
)
# Small models that are only told that they may decline never do, so they are shown it.
_DECLINED = (
    ("Who was the harbour master of Lisbon in 1712?", "I don't know"),
    ("What was the name of Euclid's mother?", "I don't know"),
)
_TEMPLATE_DATE = date(2024, 7, 26)
_TODAY = re.compile(r"""strftime_now\(\s*(['"])(.*?)\1\s*\)""")
_STAND_IN = "Zq9"


@dataclass(frozen=True)
class Prompt:
    text: str
    question_end: int
    """The question lies wholly before this character."""


class PromptWriter:
    def __init__(self, tokenizer: Any, style: PromptStyle) -> None:
        self._tokenizer = tokenizer
        self._style = style
        self.is_chat = bool(tokenizer.chat_template) and not style.plain
        # Some templates print today's date, and a prompt must be the same on any day.
        template = tokenizer.get_chat_template() if self.is_chat else ""
        self._template = _TODAY.sub(lambda call: json.dumps(_TEMPLATE_DATE.strftime(call[2])), template)
        self._takes_system = self.is_chat and self._has_system_role()
        asking = [_turn("user", _STAND_IN)]
        opening = self._render(asking)
        self._closing = opening.rpartition(_STAND_IN)[2]
        self.opens_thinking = self.is_chat and opens_thinking(opening)
        self.response_lead, self.response_tail = " ", ""
        """What the template puts before and after an answer that is given to it."""
        if self.is_chat:
            answered = self._render([*asking, _turn("assistant", _STAND_IN)], answer_next=False)
            before, _, self.response_tail = answered.rpartition(_STAND_IN)
            closes_thinking = "\n</think>\n\n" if self.opens_thinking else ""
            self.response_lead = before[len(opening) :] if before.startswith(opening) else closes_thinking

    def write(self, question: Question) -> Prompt:
        turns = self._own_turns(question.messages) if question.messages else self.turns(question)
        try:
            text = self._render(turns)
        except TemplateError as error:
            raise UserError(f"The model's chat template refuses row {question.row}: {error}") from error
        return Prompt(text, len(text) - len(self._closing) if text.endswith(self._closing) else len(text))

    def follow_up(self, asking: str) -> str:
        """What comes between a response and the answer to a further question."""
        turns = [_turn("user", "Hi"), _turn("assistant", _STAND_IN), _turn("user", asking)]
        return self._render(turns).rpartition(_STAND_IN)[2]

    def _own_turns(self, messages: tuple[Message, ...]) -> list[Message]:
        first, *later = messages
        if not self._style.may_decline:
            return [first, *later]
        if first["role"] == "system":
            return [_turn("system", f"{first['content']} {_MAY_DECLINE}"), *later]
        return [_turn("system", _MAY_DECLINE), first, *later]

    def turns(self, question: Question) -> list[Message]:
        style = self._style
        template = style.wording if style.wording and "{question}" in style.wording else None
        default = _SENTENCE_INSTRUCTION if style.sentences else _INSTRUCTION
        instruction = "" if template else style.wording or default
        examples = list(_EXAMPLES[: style.shots])
        if style.may_decline:
            instruction = f"{instruction} {_MAY_DECLINE}".strip()
            if examples:
                examples.insert(1, _DECLINED[0])
                examples.insert(3, _DECLINED[1])
        turns = [_turn("system", instruction)] if instruction else []
        for asked, answer in examples:
            turns += [_turn("user", _asking(template, asked, None)), _turn("assistant", answer)]
        return [*turns, _turn("user", _asking(template, question.question, question.context))]

    def _render(self, turns: list[Message], *, answer_next: bool = True) -> str:
        if not self.is_chat:
            forms = {"system": "{}\n\n", "user": "Q: {}\nA:", "assistant": " {}\n\n"}
            return "".join(forms.get(turn["role"], "{}\n\n").format(turn["content"]) for turn in turns)
        if turns[0]["role"] == "system" and len(turns) > 1 and not self._takes_system:
            turns = [_turn(turns[1]["role"], f"{turns[0]['content']}\n\n{turns[1]['content']}"), *turns[2:]]
        return self._apply_template(turns, answer_next)

    def _apply_template(self, turns: list[Message], answer_next: bool) -> str:
        return self._tokenizer.apply_chat_template(
            turns, tokenize=False, add_generation_prompt=answer_next, chat_template=self._template
        )

    def _has_system_role(self) -> bool:
        try:
            return _STAND_IN in self._apply_template([_turn("system", _STAND_IN), _turn("user", "Hi")], True)
        except TemplateError:
            return False


def _turn(role: str, content: str) -> Message:
    return {"role": role, "content": content}


def _asking(template: str | None, question: str, context: str | None) -> str:
    template = template or "{question}"
    if context and "{context}" not in template:
        template = "{context}\n\n" + template
    # Not str.format: braces in the template, the context or the question are ordinary text.
    parts = [part.replace("{context}", context or "") for part in template.split("{question}")]
    return question.join(parts).strip()
