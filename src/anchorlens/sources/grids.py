"""CSV, TSV and Excel files: grids of cells with a header somewhere near the top."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

from anchorlens.errors import UserError
from anchorlens.sources.cells import as_text, is_blank
from anchorlens.sources.columns import header_score
from anchorlens.sources.table import MAX_BYTES, Table

Grid = Sequence[Sequence[Any]]

_HEADER_WITHIN_ROWS = 30
_MAX_COLUMNS = 16_384
_MAX_CELLS = 100_000_000
_FORMULA_START = re.compile(r"'*+(?:[\t\r]|\s*+[=+\-@＝＋－＠])")
_SIGNED_NUMBER = re.compile(r"[+-](?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?")


def guard_formula(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run."""
    return f"'{text}" if _FORMULA_START.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text


def _unguard_formula(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA_START.match(text) else text


def read_delimited(text: str, usual_delimiter: str, chosen: Mapping[str, str]) -> Table:
    csv.field_size_limit(MAX_BYTES - 1)
    text = re.sub(r"\Asep=.\r?\n", "\n", text)

    def top(delimiter: str) -> Grid:
        lines = io.StringIO(text[:100_000], newline="")
        return _top(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))

    def fit(delimiter: str) -> tuple[int, bool]:
        rows = top(delimiter)
        score = max((header_score(row, chosen) for row in rows), default=0)
        return score, not score and bool(rows) and len(rows[0]) > 1

    delimiter = max(usual_delimiter + ",\t;|", key=fit)
    padded = delimiter != "\t" and _is_padded(text, delimiter, top(delimiter), chosen)
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=padded, strict=True)
    grid: list[list[str]] = []
    lines_read = 0
    try:
        for row in reader:
            grid.append([_unguard_formula(cell) for cell in row])
            lines_read = reader.line_num
    except csv.Error:
        if delimiter != "\t" or '""' in text:
            raise UserError(
                f"a quotation mark in the row that starts on line {lines_read + 1} is not closed, or does "
                'not end its cell. Put the whole cell in "quotes", and double those inside it.'
            ) from None
        # Many TSV files know no quoting: their quotation marks are text.
        table = _table([line.split("\t") for line in re.split(r"\r\n?|\n", text)], chosen)
        table.notes.append(f"Took all quotation marks as text, since line {lines_read + 1} uses them so.")
        return table
    return _table(grid, chosen)


def _is_padded(text: str, delimiter: str, top: Grid, chosen: Mapping[str, str]) -> bool:
    """Whether the header has a space after each delimiter, as in a file typed by hand."""
    if not top or len(header := top[_header_index(top, chosen)]) < 2:
        return False
    pattern = rf'"? *{re.escape(delimiter)} +"?'.join(re.escape(name.strip()) for name in header[:2])
    return re.search(rf'(?<![^\r\n]) *"?{pattern}', text[:100_000]) is not None


def read_workbook(path: Path, chosen: Mapping[str, str]) -> Table:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise UserError(f"it unpacks to more than {MAX_BYTES >> 30} GiB. Split it.")
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets = sorted(book.worksheets, key=lambda sheet: sheet.sheet_state != "visible")
            tops = {sheet.title: _top(_sheet_rows(sheet)) for sheet in sheets}
            scores = {title: header_score(_header(top, chosen), chosen) for title, top in tops.items() if top}
            title = next((title for title in scores if scores[title]), next(iter(scores), sheets[0].title))
            grid = list(filter(_filled, _sheet_rows(book[title])))
    except (UserError, OSError):
        raise
    except Exception as error:  # A damaged workbook fails in zipfile, the XML parser or openpyxl.
        raise UserError(f"it is not an Excel workbook ({error}). Save it again as .xlsx or .csv.") from None
    width = max(map(len, grid), default=0)
    _check_size(len(grid), width)
    table = _table([row + [None] * (width - len(row)) for row in grid], chosen)
    if others := [other for other in scores if other != title]:
        table.notes.append(f"Read the sheet '{title}' only, not {', '.join(map(repr, others))}.")
    return table


def _sheet_rows(sheet: Any) -> Iterable[list[Any]]:
    sheet.reset_dimensions()  # Some programs write a wrong size, which would cut the sheet short.
    return ([_shown_value(cell) for cell in row] for row in sheet.iter_rows())


def _shown_value(cell: Any) -> Any:
    """A cell's value, as text where its format changes what it says (007, 50%)."""
    from openpyxl.utils.escape import unescape

    value = cell.value
    if cell.data_type == "e":
        return None
    if isinstance(value, str):
        return unescape(value)
    if type(value) is int and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    if type(value) in (int, float) and cell.number_format.endswith("%"):
        return f"{(Decimal(str(value)) * 100).normalize():f}%"
    return value


def _filled(row: Sequence[Any]) -> int:
    return sum(not is_blank(cell) for cell in row)


def _top(rows: Iterable[Sequence[Any]]) -> Grid:
    return list(islice(filter(_filled, rows), _HEADER_WITHIN_ROWS))


def _header_index(top: Grid, chosen: Mapping[str, str]) -> int:
    """The first row that names the most fields or, if none names any, the first that is not a lone title."""
    scores = [header_score(row, chosen) for row in top]
    if not any(scores):
        scores = [min(_filled(row), 2) for row in top]
    return scores.index(max(scores))


def _header(top: Grid, chosen: Mapping[str, str]) -> Sequence[Any]:
    return top[_header_index(top, chosen)]


def _check_size(height: int, width: int) -> None:
    if width > _MAX_COLUMNS or height * width > _MAX_CELLS:
        raise UserError(
            f"it has more than {_MAX_COLUMNS:,} columns or {_MAX_CELLS:,} cells. Drop the columns not needed."
        )


def _table(grid: Grid, chosen: Mapping[str, str]) -> Table:
    grid = list(filter(_filled, grid))
    if not grid:
        return Table([])
    start = _header_index(grid[:_HEADER_WITHIN_ROWS], chosen)
    header, body = grid[start], grid[start + 1 :]
    _check_size(len(body), len(header))
    for number, cells in enumerate(body, 1):
        if _filled(cells[len(header) :]):
            raise UserError(
                f"row {number} ({str(cells[0])[:40]!r}) has {len(cells)} cells, but the header has "
                f'{len(header)}. Name every column, and put a cell that holds the separator in "quotes".'
            )
    places: dict[str, int] = {}
    for place, cell in enumerate(header):
        if is_blank(cell) and not any(_filled(cells[place : place + 1]) for cells in body):
            continue
        name = as_text(cell).strip() or f"column_{place + 1}"
        while name in places:
            name = f"{name}_{place + 1}"
        places[name] = place
    rows = [{name: cells[at] if at < len(cells) else None for name, at in places.items()} for cells in body]
    return Table(rows, [f"Left out {start} line(s) above the header."] if start else [])
