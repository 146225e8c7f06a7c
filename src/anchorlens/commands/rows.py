"""The `data` and `grade` commands, which load no model."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from anchorlens.commands.arguments import PathName, resolve_grader
from anchorlens.errors import UserError
from anchorlens.records import Question, QuestionSet, Skipped
from anchorlens.sources import (
    Source,
    check_output,
    load_questions,
    questions_from_rows,
    read_rows,
    rows_frame,
    write_rows,
)
from anchorlens.text.grading import Grader, judge

if TYPE_CHECKING:
    import polars as pl

log = logging.getLogger(__name__)

_PROMISED = {"correct", "response", "p_hallucinated", "flagged", "p_question_anchored"}


class Rows(list[dict[str, Any]]):
    """A list of dicts that a notebook shows as a table."""

    def frame(self) -> pl.DataFrame:
        return rows_frame(self)

    def _repr_html_(self) -> str:
        return self.frame()._repr_html_()


def data(
    source: Source, *, limit: int | None = None, seed: int = 0, columns: Mapping[str, str] | None = None
) -> QuestionSet:
    """Read a question set as a study would."""
    return load_questions(source, limit=limit, seed=seed, columns=columns)


def grade(
    source: Source,
    out: PathName | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    grader: Grader | str | None = None,
) -> Rows:
    """The input's rows, with `correct` and `refused` added. Both are empty where a row cannot be graded."""
    check_output(None if out is None else Path(out))
    function, _ = resolve_grader(grader)
    rows = read_rows(source, columns=columns)
    entries = questions_from_rows(rows, columns={**(columns or {}), "correct": ""})
    if rows and all(entry.response is None for entry in entries if isinstance(entry, Question)):
        reason = entries[0].reason if isinstance(entries[0], Skipped) else "it has no response"
        raise UserError(
            f"No row can be graded (row 1: {reason}). Give the columns question, answer (the gold) and "
            "response, or name others, as in --column response=NAME."
        )

    def verdict(entry: Question | Skipped) -> dict[str, Any]:
        found = judge(entry, entry.response or "", function) if isinstance(entry, Question) else (None, None)
        return dict(zip(("correct", "refused"), found, strict=True))

    skipped = [entry for entry in entries if isinstance(entry, Skipped)]
    return with_columns(rows, skipped, [verdict(entry) for entry in entries], out)


def with_columns(
    rows: Sequence[dict[str, Any]],
    skipped: Sequence[Skipped],
    added: Sequence[dict[str, Any]],
    out: PathName | None,
) -> Rows:
    """Join new columns to the input's rows, name the rows that got none, and write the file if wanted."""
    if skipped:
        named = "; ".join(f"row {entry.row}: {entry.reason}" for entry in skipped[:20])
        log.warning("%d row(s) have empty results (%s).", len(skipped), named)
    pairs = list(zip(rows, added, strict=True))
    # No value of the user's is lost. The promised names stay ours, and any other stays theirs.
    clashing = {name for row, new in pairs for name in new if row.get(name) not in (None, "", new[name])}
    taken = {name for row in rows for name in row}
    theirs = {name: _free_name("input_", name, taken) for name in sorted(clashing & _PROMISED)}
    ours = {name: _free_name("anchorlens_", name, taken) for name in clashing - _PROMISED}
    joined = Rows(
        row
        | {kept: row.get(name) for name, kept in theirs.items()}
        | {ours.get(k, k): v for k, v in new.items()}
        for row, new in pairs
    )
    if out is not None:
        write_rows(joined, Path(out))
    return joined


def _free_name(prefix: str, name: str, taken: set[str]) -> str:
    return _free_name(prefix, prefix + name, taken) if name in taken else name
