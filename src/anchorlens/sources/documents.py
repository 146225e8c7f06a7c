"""JSON and JSON Lines files, in the shapes that programs write them."""

import json
import re
from collections.abc import Mapping
from typing import Any

from anchorlens.errors import UserError
from anchorlens.sources.columns import header_score, match_columns
from anchorlens.sources.table import Row, Table

_SPACE = re.compile(r"\s*")


def read_json(text: str, chosen: Mapping[str, str]) -> Table:
    """One document or many in a row, since files named .json and .jsonl each come as both."""
    decoder = json.JSONDecoder(strict=False)
    documents = []
    position = 0
    try:
        while (position := _SPACE.match(text, position).end()) < len(text):  # type: ignore[union-attr]
            document, position = decoder.raw_decode(text, position)
            documents.append(document)
    except json.JSONDecodeError as error:
        raise UserError(
            f"it is not valid JSON at line {error.lineno}, column {error.colno}, near "
            f"{text[max(error.pos - 15, 0) : error.pos + 15]!r} ({error.msg}). Mend it there; "
            "JSON allows no comments, code fences, single quotes or commas before a closing bracket."
        ) from None
    except (RecursionError, ValueError):
        raise UserError(
            "it nests too deeply, or holds a number of thousands of digits. Simplify it."
        ) from None
    return table_of(documents[0] if len(documents) == 1 else documents, chosen)


def table_of(document: Any, chosen: Mapping[str, str]) -> Table:
    """Rows from a list, or from an object that holds them by column, by id or under a key."""
    if not isinstance(document, Mapping):
        items = document if isinstance(document, list) else [document]
        return Table([_row(item, number, chosen) for number, item in enumerate(items, 1)])
    if _is_one_row(document, chosen):
        return table_of([document], chosen)
    values = list(document.values())
    lists = [key for key, value in document.items() if _is_list_of_rows(value, chosen)]
    if len(lists) > 1:
        raise UserError(
            f"it holds several lists of questions ({', '.join(map(str, lists))}). Keep one to a file."
        )
    if lists:
        return table_of(document[lists[0]], chosen)
    match document:
        case {"columns": [*names], "data": [*rows]} if all(isinstance(row, list) for row in rows):
            return table_of([dict(zip(map(str, names), row, strict=False)) for row in rows], chosen)
    if values and all(isinstance(value, list) for value in values):
        if len({len(value) for value in values}) > 1:
            raise UserError("its columns differ in length. Give each question one entry in each column.")
        return table_of([dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)], chosen)
    if values and all(isinstance(value, Mapping) for value in values):
        if header_score(document, chosen):
            ids = dict.fromkeys(key for column in values for key in column)
            return table_of(
                [{name: cells.get(key) for name, cells in document.items()} for key in ids], chosen
            )
        if header_score(values[0], chosen):
            return table_of(values, chosen)
    return table_of([document], chosen)


def _is_one_row(document: Mapping[str, Any], chosen: Mapping[str, str]) -> bool:
    fields = {field: document.get(name) for field, name in match_columns(map(str, document), chosen).items()}
    match fields:
        case {"question": str(), "answers": _} | {"messages": [{}, *_]}:
            return True
    return False


def _is_list_of_rows(value: Any, chosen: Mapping[str, str]) -> bool:
    return isinstance(value, list) and any(
        isinstance(item, Mapping) and header_score(item, chosen) for item in value[:5]
    )


def _row(item: Any, number: int, chosen: Mapping[str, str]) -> Row:
    if isinstance(item, Mapping):
        return {str(name): value for name, value in item.items()}
    if item is None or isinstance(item, str):
        return {chosen.get("question") or "question": item}
    raise UserError(
        f"row {number} is of type {type(item).__name__}. Write each row as a question, or as an object "
        'such as {"question": "...", "answer": "..."}.'
    )
