"""Rows from any kind of source."""

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, Protocol

from anchorlens.errors import UserError
from anchorlens.records import Question, QuestionSet
from anchorlens.sources.columns import chosen_columns
from anchorlens.sources.documents import table_of
from anchorlens.sources.files import READABLE, read_file
from anchorlens.sources.hub import HUB_ID, NAMED_SETS, read_hub_set, read_named_set, table_of_dataset
from anchorlens.sources.table import MAX_ROWS, Row, Table

BUILTIN_FILE = Path(__file__).parent / "builtin" / "questions.jsonl"


class Frame(Protocol):
    """A pandas or polars data frame."""

    @property
    def columns(self) -> Any: ...


Source = str | os.PathLike[str] | Iterable[Mapping[str, Any] | str | Question] | Frame | QuestionSet


def read_rows(source: Source, *, columns: Mapping[str, str] | None = None) -> list[Row]:
    """The source's rows in order, with all their columns and their values as they are.

    `columns` helps to find a header with unusual names below a title.
    """
    table = read_table(source, chosen_columns(columns))
    for note in table.notes:
        logging.getLogger(__name__).warning("%s: %s", source_name(source), note)
    return table.rows


def as_json(question: Question) -> Row:
    """The fields that the question has, as JSON values that read back as the same question."""
    fields = {name: value for name, value in asdict(question).items() if value is not None}
    return {name: list(value) if isinstance(value, tuple) else value for name, value in fields.items()}


def source_name(source: Source) -> str:
    if isinstance(source, QuestionSet):
        return source.name
    if isinstance(source, str) and (source.lower() == "builtin" or source.lower() in NAMED_SETS):
        return source.lower()
    if isinstance(source, str) and _is_hub_id(source):
        return source
    return Path(source).stem if isinstance(source, str | os.PathLike) else "questions"


def read_table(source: Source, chosen: Mapping[str, str]) -> Table:
    if isinstance(source, str):
        table = _read_name_or_path(source, chosen)
    elif isinstance(source, os.PathLike):
        table = read_file(Path(os.path.expanduser(source)), chosen)  # noqa: PTH111 (never raises)
    else:
        table = _read_object(source, chosen)
    if len(table.rows) > MAX_ROWS:
        raise UserError(f"{source_name(source)} has more than {MAX_ROWS:,} rows. Split it.")
    return table


def _is_hub_id(text: str) -> bool:
    return bool(HUB_ID.fullmatch(text)) and not text.lower().endswith(READABLE) and not os.path.lexists(text)


def _read_name_or_path(text: str, chosen: Mapping[str, str]) -> Table:
    if text.lower() == "builtin":
        return read_file(BUILTIN_FILE, chosen)
    if text.lower() in NAMED_SETS:
        return read_named_set(text.lower(), chosen)
    if _is_hub_id(text) and (match := HUB_ID.fullmatch(text)):
        return read_hub_set(match["repository"], match["config"] or None, match["split"] or None, chosen)
    if "://" in text or not (os.path.lexists(text) or Path(text).suffix):
        raise UserError(
            f"'{text[:200]}' is no file or known question set. Give a local file's path, a Hub data set as "
            f"OWNER/NAME[:CONFIG[:SPLIT]], or one of: builtin, {', '.join(NAMED_SETS)}."
        )
    return read_table(Path(text), chosen)


def _read_object(source: Any, chosen: Mapping[str, str]) -> Table:
    library = type(source).__module__.partition(".")[0]
    if isinstance(source, QuestionSet):
        source = source.questions
    elif library == "polars" and hasattr(source, "lazy"):
        source = source.lazy().collect().to_dicts()
    elif library == "pandas" and hasattr(source, "columns"):
        source = source.reset_index() if any(source.index.names) and not _index_repeats(source) else source
        source = source.astype(object).where(source.notna(), None).to_dict("records")
    elif library == "datasets" and hasattr(source, "to_list"):
        return table_of_dataset(source)
    if isinstance(source, bytes) or not isinstance(source, Iterable):
        raise UserError(
            f"Cannot read questions from a value of type {type(source).__name__}. "
            "Give a path, a name, a list or a data frame."
        )
    if not isinstance(source, Mapping):
        source = [as_json(item) if isinstance(item, Question) else item for item in source]
    try:
        return table_of(_without_numpy(source), chosen)
    except UserError as error:
        raise UserError(f"Cannot read the questions: {error}") from None


def _index_repeats(frame: Any) -> bool:
    return any(name in frame.columns for name in frame.index.names)


def _without_numpy(value: Any) -> Any:
    """NumPy's arrays and scalars, which pandas leaves in cells, as Python's own."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _without_numpy(part) for key, part in value.items()}
    return [_without_numpy(part) for part in value] if isinstance(value, list) else value
