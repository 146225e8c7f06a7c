"""Plain typed data that every tier shares."""

from dataclasses import dataclass, field

Span = tuple[int, int]
"""Characters `start:end` of a text."""

Message = dict[str, str]
"""One chat turn, with `role` and `content`."""


@dataclass(frozen=True)
class Question:
    """One row of a question set."""

    question: str
    answers: tuple[str, ...] = ()
    row: int = 0
    """Its place among the source's rows of data, counted from 1."""
    subject: str | None = None
    relation: str | None = None
    popularity: float | None = None
    context: str | None = None
    messages: tuple[Message, ...] | None = None
    """A whole chat that ends with the user's turn; `question` is then that turn's content."""
    response: str | None = None
    correct: bool | None = None
    exact_question: tuple[str, ...] | None = None
    exact_answer: str | None = None


@dataclass(frozen=True)
class Skipped:
    """A row that could not be used."""

    row: int
    reason: str


@dataclass(frozen=True)
class QuestionSet:
    """Questions, with an account of how they were read."""

    name: str
    questions: tuple[Question, ...]
    skipped: tuple[Skipped, ...] = ()
    columns: dict[str, str] = field(default_factory=dict)
    """For each field of `Question` that was found, the source's column."""
    notes: tuple[str, ...] = ()
    """Sentences on anything else that the user should know, such as merged repeats."""
