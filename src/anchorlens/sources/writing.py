"""Rows out, in the format that a file's extension names."""

from __future__ import annotations

import csv
import datetime
import json
import math
import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from anchorlens.errors import UserError
from anchorlens.sources.cells import is_missing
from anchorlens.sources.grids import guard_formula
from anchorlens.sources.table import column_names

if TYPE_CHECKING:
    import polars as pl

Rows = Sequence[Mapping[str, Any]]

_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_CHARACTERS, _EXCEL_DIGITS = 1_048_576, 16_384, 32_767, 15


def check_output(out: Path | None) -> None:
    """Refuse an unknown format or a place that cannot be written, before any long work."""
    if out is None:
        return
    out = Path(out)
    if out.suffix.lower() not in _WRITERS:
        raise UserError(f"Cannot tell the format of {out}. End its name with one of: {', '.join(_WRITERS)}.")
    try:
        if out.exists() and not (out.is_file() and os.access(out, os.W_OK)):
            raise UserError(f"Cannot write {out}: it is a folder, or read-only. Choose another name.")
        folder = next(parent for parent in out.resolve().parents if parent.exists())
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UserError(f"Cannot write {out}: {error.strerror}. Choose another place.") from None


def write_rows(rows: Rows, out: Path | None) -> None:
    """Write a whole file or none. With no file, print JSON Lines."""
    if out is None:
        # Escapes pass through a terminal or pipe of any encoding.
        sys.stdout.writelines(_json(row, ensure_ascii=True) + "\n" for row in rows)
        return
    check_output(out)
    target = Path(out).resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".anchorlens-", dir=target.parent) as folder:
            draft = Path(folder) / "rows"
            _WRITERS[Path(out).suffix.lower()](rows, draft)
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
    except OSError as error:
        raise UserError(f"Cannot write {out}: {error.strerror or error}. Choose another place.") from None


def rows_frame(rows: Rows) -> pl.DataFrame:
    """The rows as a frame. A column whose values share no type becomes text, with lists as JSON."""
    import polars as pl

    return pl.DataFrame({name: _series([row.get(name) for row in rows]) for name in column_names(rows)})


def _series(values: list[Any]) -> pl.Series:
    import polars as pl

    mixes_numbers = {type(value) for value in values} - {type(None)} == {int, float}
    try:
        series = pl.Series(values, dtype=pl.Float64 if mixes_numbers else None)
        # polars coerces some mixtures in silence, such as true among numbers, or objects with other keys.
        if series.dtype != pl.Object and _same(series.to_list(), values):
            return series
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        pass
    return pl.Series([None if is_missing(value) else _text(value) for value in values], dtype=pl.String)


def _same(stored: Any, given: Any) -> bool:
    if isinstance(stored, list) and isinstance(given, list | tuple):
        return len(stored) == len(given) and all(map(_same, stored, given))
    if isinstance(stored, dict) and isinstance(given, Mapping):
        # Parquet has no object without keys.
        return (
            bool(given) and stored.keys() == given.keys() and all(_same(stored[k], given[k]) for k in given)
        )
    if is_missing(stored) and is_missing(given):
        return True
    return stored == given and isinstance(stored, bool) == isinstance(given, bool)


def _plain(value: Any) -> Any:
    """A value that JSON has a word for."""
    if isinstance(value, Mapping):
        return {str(key): _plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(part) for part in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return _plain(value.tolist()) if hasattr(value, "tolist") else str(value)


def _json(value: Any, *, ensure_ascii: bool = False) -> str:
    return _encodable(json.dumps(_plain(value), ensure_ascii=ensure_ascii))


def _encodable(text: str) -> str:
    """JSON input may hold half a surrogate pair, which UTF-8 cannot."""
    return text.encode(errors="backslashreplace").decode()


def _text(value: Any) -> str:
    value = _plain(value)
    return "" if value is None else _encodable(value) if isinstance(value, str) else _json(value)


def _delimited_cell(value: Any) -> str | float:
    value = _plain(value)
    return value if type(value) in (int, float) else guard_formula(_text(value))


def _write_delimited(rows: Rows, path: Path, delimiter: str) -> None:
    names = column_names(rows)
    with path.open("w", encoding="utf-8", newline="") as file:
        # Quoting all text also holds it together in a spreadsheet that splits at semicolons.
        writer = csv.writer(
            file, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC if delimiter == "," else csv.QUOTE_MINIMAL
        )
        writer.writerow(guard_formula(_text(name)) for name in names)
        writer.writerows([_delimited_cell(row.get(name)) for name in names] for row in rows)


def _write_json(rows: Rows, path: Path) -> None:
    path.write_text("[\n" + ",\n".join(map(_json, rows)) + "\n]\n", encoding="utf-8")


def _write_json_lines(rows: Rows, path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(_json(row) + "\n" for row in rows)


def _write_workbook(rows: Rows, path: Path) -> None:
    import xlsxwriter

    names = column_names(rows)
    if len(rows) >= _EXCEL_ROWS or len(names) > _EXCEL_COLUMNS:
        raise UserError("The table is too large for an Excel sheet. Write .csv, .jsonl or .parquet.")
    with path.open("wb") as file, xlsxwriter.Workbook(file, {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([dict(zip(names, names, strict=True)), *rows]):
            for place, name in enumerate(names):
                value = _plain(row.get(name))
                if isinstance(value, bool):
                    sheet.write_boolean(number, place, value)
                elif isinstance(value, float) or (isinstance(value, int) and abs(value) < 10**_EXCEL_DIGITS):
                    sheet.write_number(number, place, value)
                elif len(text := _text(value)) > _EXCEL_CHARACTERS:
                    raise UserError(
                        f"Row {number}, column '{name}', has more than the {_EXCEL_CHARACTERS:,} characters "
                        "that an Excel cell holds. Write .csv, .jsonl or .parquet."
                    )
                elif text.startswith("<r>") and text.endswith("</r>"):
                    # XlsxWriter takes such a string for rich text's XML, and would write it unescaped.
                    sheet.write_rich_string(number, place, "<", "r", text[2:])
                elif value is not None:
                    sheet.write_string(number, place, text)


_WRITERS: dict[str, Callable[[Rows, Path], None]] = {
    ".csv": lambda rows, path: _write_delimited(rows, path, ","),
    ".tsv": lambda rows, path: _write_delimited(rows, path, "\t"),
    ".json": _write_json,
    ".jsonl": _write_json_lines,
    ".parquet": lambda rows, path: rows_frame(rows).write_parquet(path),
    ".xlsx": _write_workbook,
}
