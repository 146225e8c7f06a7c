"""Plain typed data that every tier shares."""

import html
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

    def __len__(self) -> int:
        return len(self.questions)

    def __repr__(self) -> str:
        return f"<QuestionSet {self.name!r}: {len(self):,} questions, {len(self.skipped):,} rows skipped>"

    def __str__(self) -> str:
        lines = [f"{self.name}: {len(self):,} questions, {len(self.skipped):,} rows skipped", "", "Columns"]
        for name, column in self.columns.items():
            filled = sum(getattr(question, name) not in (None, (), "") for question in self.questions)
            lines.append(f"  {name:<15} from {column!r}, filled in {filled:,}")
        rows_by_reason: dict[str, list[str]] = {}
        for skipped in self.skipped:
            rows_by_reason.setdefault(skipped.reason, []).append(str(skipped.row))
        if rows_by_reason:
            lines += ["", "Skipped (rows of data count from 1)"]
        for reason, rows in rows_by_reason.items():
            more = f" and {len(rows) - 50:,} more" if len(rows) > 50 else ""
            lines.append(f"  {reason}: row{'s' * (len(rows) > 1)} {', '.join(rows[:50])}{more}")
        if self.notes:
            lines += ["", "Notes", *(f"  {note}" for note in self.notes)]
        lines += ["", "Examples"]
        for question in self.questions[:3]:
            lines.append(f"  row {question.row}")
            for name, value in vars(question).items():
                if name != "row" and value not in (None, ()):
                    shown = repr(list(value) if isinstance(value, tuple) else value)
                    lines.append(f"    {name}: {shown[:200]}{'…' * (len(shown) > 200)}")
        # A file's text must not reach the terminal as control codes.
        return "\n".join("".join(c if c.isprintable() else " " for c in line) for line in lines)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"


@dataclass(frozen=True)
class ModelIdentity:
    """What a run or a detector remembers of its model."""

    name: str
    revision: str | None
    weights: str
    tokenizer: str
    dtype: str
    device: str
    layers: int
    width: int
    context: int

    @property
    def source(self) -> str:
        """What loads exactly this model again."""
        return f"{self.name}@{self.revision}" if self.revision else self.name
