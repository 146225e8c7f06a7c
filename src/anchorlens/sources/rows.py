"""One question from each row."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from anchorlens.errors import UserError
from anchorlens.records import Question, Skipped
from anchorlens.sources import cells
from anchorlens.sources.columns import (
    chosen_columns,
    gold_columns,
    match_columns,
    missing_column,
    plain_name,
)
from anchorlens.sources.table import column_names

Value = TypeVar("Value")


def questions_from_rows(
    rows: Sequence[Mapping[str, Any]], *, columns: Mapping[str, str] | None = None, need_gold: bool = True
) -> list[Question | Skipped]:
    """One entry for each row, in order, with nothing merged."""
    return RowReader(rows, chosen_columns(columns), need_gold).read_all() if rows else []


class _Unusable(Exception):
    """Why a row is skipped."""


class RowReader:
    """Settles what the columns mean, then reads every row by them."""

    def __init__(self, rows: Sequence[Mapping[str, Any]], chosen: Mapping[str, str], need_gold: bool) -> None:
        self.rows = rows
        self.need_gold = need_gold
        self.names = column_names(rows)
        self.columns = match_columns(self.names, chosen)
        self.gold_columns = gold_columns(self.names, self.columns, chosen)
        # Rows of JSON may each spell a key in their own way.
        spellings: dict[str, list[str]] = {}
        for name in self.names:
            spellings.setdefault(plain_name(name), []).append(name)
        self._spellings = {name: spellings[plain_name(name)] for name in self.names}
        for field, column in chosen.items():
            if column and field not in self.columns:
                raise missing_column(f"column '{column}'", field, self.names)
        if not self.columns.keys() & {"question", "messages"}:
            raise missing_column("column of questions", "question", self.names)
        if all(cells.is_missing(self._cell(row, self.columns.get("response"))) for row in rows):
            self.columns.pop("response", None)
        if not self.columns.keys() & {"response", "messages"}:
            # They describe some other response than the one that will be generated.
            self.columns.pop("correct", None)
            self.columns.pop("exact_answer", None)
        popularities = (self._cell(row, self.columns.get("popularity")) for row in rows)
        self._decimal_mark = cells.decimal_mark(popularities)
        if self.gold_columns:
            self.columns.setdefault("answers", self.gold_columns[0])
        elif need_gold and "correct" not in self.columns:
            raise missing_column("column of gold answers", "answers", self.names)

    def read_all(self) -> list[Question | Skipped]:
        entries: list[Question | Skipped] = []
        for number, row in enumerate(self.rows, 1):
            try:
                entries.append(self._question(row, number))
            except _Unusable as reason:
                entries.append(Skipped(number, str(reason)))
        return entries

    def _cell(self, row: Mapping[str, Any], column: str | None) -> Any:
        if column is None:
            return None
        if column in row:
            return row[column]
        return next((row[name] for name in self._spellings[column] if name in row), None)

    def _parse(self, row: Mapping[str, Any], column: str | None, parse: Callable[[Any], Value]) -> Value:
        try:
            return parse(self._cell(row, column))
        except cells.BadCell as fault:
            raise _Unusable(f"'{column}' {fault}") from None
        except RecursionError:
            raise _Unusable(f"'{column}' nests too deeply") from None

    def _question(self, row: Mapping[str, Any], number: int) -> Question:
        def field(name: str, parse: Callable[[Any], Value]) -> Value:
            return self._parse(row, self.columns.get(name), parse)

        def strict_field(name: str, parse: Callable[[Any], Value]) -> Value:
            # Skipping such rows would keep a biased part of the file: only the small numbers, say.
            try:
                return field(name, parse)
            except _Unusable as fault:
                shown = str(self._cell(row, self.columns[name]))[:40]
                raise UserError(
                    f"Row {number}: {shown!r} in {fault}. To ignore the column, give --column {name}=''."
                ) from None

        if len(row) > 1 and all(row.get(name) == name for name in self.columns.values()):
            raise _Unusable("repeats the header")
        response = field("response", cells.as_text) if "response" in self.columns else None
        messages = field("messages", cells.as_messages)
        if messages and messages[-1]["role"] == "assistant":
            if response and response.strip() != messages[-1]["content"].strip():
                raise _Unusable("the response differs from the assistant's last turn")
            messages, response = messages[:-1], messages[-1]["content"]
        if messages and messages[-1]["role"] != "user":
            raise _Unusable("the chat does not end with the user's turn or a reply to it")
        question = messages[-1]["content"] if messages else field("question", cells.as_text).strip()
        if not question.strip():
            raise _Unusable("no question")
        golds = [gold for column in self.gold_columns for gold in self._parse(row, column, cells.as_golds)]
        correct = None if response is None else strict_field("correct", cells.as_verdict)
        if self.need_gold and not golds and correct is None:
            raise _Unusable("no gold answer")
        return Question(
            question=question,
            answers=tuple(dict.fromkeys(golds)),
            row=number,
            subject=field("subject", cells.as_label),
            relation=field("relation", cells.as_label),
            popularity=strict_field("popularity", lambda value: cells.as_number(value, self._decimal_mark)),
            context=field("context", cells.as_context),
            messages=messages or None,
            response=response,
            correct=correct,
            exact_question=field("exact_question", cells.as_texts) or None,
            exact_answer=None if response is None else field("exact_answer", cells.as_label),
        )
