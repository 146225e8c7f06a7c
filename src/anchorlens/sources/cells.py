"""What one cell means as text, golds, a number, a verdict or a chat."""

import ast
import datetime
import json
import math
import re
import unicodedata
import warnings
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from anchorlens.records import Message
from anchorlens.sources.columns import plain_name

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_QUOTED_LIST = re.compile(rf"[\[(]\s*+(?:(?:{_QUOTED})\s*+,?\s*+)++[\])]", re.DOTALL)
_LOOKS_WRITTEN = re.compile(r"""\[\s*[\[{]*\s*['"“‘].*['"”’]\s*[,\]].*|\[?\s*\{\s*['"].*:.*""", re.DOTALL)
_BARE_LIST = re.compile(r"""\[[^][{}"',]++(?:,[^][{}",]++)++\]""")
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?[0-9])([1-9][0-9]{{0,2}}([\s'’_{group}][0-9]{{3}})++|[0-9]*+)"
        rf"([{mark}][0-9]*+)?([eE][+-]?[0-9]+)?"
    )
    for mark, group in (".,", ",.")
}
_MAX_LITERAL_CHARACTERS = 1_000_000
_GOLD_KEYS = ("value", "text", "answer", "answers", "aliases")
_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant", "developer": "system"}
_VERDICTS = {"true": True, "yes": True, "1": True, "1.0": True}
_VERDICTS |= {"false": False, "no": False, "0": False, "0.0": False}


class BadCell(ValueError):
    """A cell that cannot mean what its column says. The message completes "the cell ..."."""


def is_missing(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def is_blank(value: object) -> bool:
    return is_missing(value) or (isinstance(value, str) and not value.strip())


def as_text(value: object) -> str:
    """A single value as a person would type it. Text stays as it is."""
    if is_missing(value):
        return ""
    if isinstance(value, Mapping | list | tuple | bytes):
        raise BadCell("holds a list, an object or bytes where text is expected")
    if isinstance(value, float):
        # A column of years with one gap comes out of pandas as floats.
        return format(Decimal(repr(float(value))).normalize(), "f")
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    text = str(value)
    if re.search("[\ud800-\udfff]", text):
        raise BadCell("holds half of a Unicode character")
    return text


def as_label(value: object) -> str | None:
    return as_text(value).strip() or None


def unpacked(value: object) -> Any:
    """The list or object that is written in a cell by JSON, Python, NumPy or hand; else the cell."""
    if not isinstance(value, str) or not (text := value.strip()).startswith(("[", "{", "('", '("')):
        return value
    try:
        return json.loads(text, parse_int=str, parse_float=str, parse_constant=str, strict=False)
    except (ValueError, RecursionError):
        pass
    if _QUOTED_LIST.fullmatch(text):
        # NumPy prints no commas, and Python would join ['a' 'b'] into one string.
        text = f"[{','.join(re.findall(_QUOTED, text, re.DOTALL))}]"
    elif _BARE_LIST.fullmatch(text):
        return re.findall("“([^“”]*)”", text) or text[1:-1].split(",")
    elif not _LOOKS_WRITTEN.match(text[:1000]):
        return value
    if len(text) > _MAX_LITERAL_CHARACTERS:
        raise BadCell("holds a very long list that is not JSON")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise BadCell('holds a list or object that cannot be read; write it as JSON, ["a", "b"]') from None


def as_texts(value: object) -> tuple[str, ...]:
    """One text or a list of them, without blanks or repeats."""
    return tuple(dict.fromkeys(_leaves(unpacked(value))))


def as_golds(value: object) -> tuple[str, ...]:
    if isinstance(value, bool):
        return ("yes", "true") if value else ("no", "false")
    value = unpacked(value)
    return tuple(dict.fromkeys(_leaves(value.split("|") if isinstance(value, str) else value)))


def _leaves(value: object) -> list[str]:
    if isinstance(value, Mapping):
        parts = {plain_name(key): part for key, part in value.items()}
        if parts and not parts.keys() & _GOLD_KEYS:
            raise BadCell(f"holds an object with none of the keys {', '.join(_GOLD_KEYS)}")
        # TriviaQA's test split hides its answers behind <unk>.
        value = [parts[key] for key in _GOLD_KEYS if parts.get(key) not in (None, "<unk>")]
    if isinstance(value, list | tuple | set):
        parts_in_order = sorted(value, key=str) if isinstance(value, set) else value
        return [leaf for part in parts_in_order for leaf in _leaves(part)]
    return [text] if (text := as_label(value)) else []


def as_context(value: object) -> str | None:
    """One passage, or several with a blank line between them."""
    if isinstance(value, Mapping) and isinstance(value.get("sentences"), list):
        value = list(zip(value.get("title") or [], value["sentences"], strict=False)) or value["sentences"]
    passages = value if isinstance(value, list | tuple) else [value]
    return "\n\n".join(filter(None, map(_passage, passages))) or None


def _passage(value: object) -> str:
    match value:
        case [title, [*sentences]]:
            return f"{as_text(title)}\n{' '.join(as_text(sentence).strip() for sentence in sentences)}"
        case {"text": text} | {"content": text} | {"page_content": text}:
            return as_text(text).strip()
    return as_text(value).strip()


def decimal_mark(column: Iterable[object]) -> str | None:
    """The one decimal mark that a column's numbers show: 1,5 shows a comma, and 1,500 shows nothing."""
    texts = {unicodedata.normalize("NFKC", value).strip() for value in column if isinstance(value, str)}
    fits = {mark: set(filter(pattern.fullmatch, texts)) for mark, pattern in _NUMBERS.items()}
    shown = [mark for mark, other in (".,", ",.") if fits[mark] - fits[other]]
    return shown[0] if len(shown) == 1 else None


def as_number(value: object, mark: str | None = None) -> float | None:
    text = unicodedata.normalize("NFKC", as_text(value)).strip()
    if text.lower() in ("", "na", "n/a", "#n/a", "nan", "null", "none", "-"):
        return None
    mark = mark if isinstance(value, str) else "."
    if _NUMBERS[mark or "."].fullmatch(text) and (mark or "," not in text):
        number = float(re.sub(rf"[^0-9eE+\-{mark or '.'}]", "", text).replace(",", "."))
        if math.isfinite(number):
            return number
    raise BadCell("is not clearly a number; write it like 1234.5, with no thousands separator")


def as_verdict(value: object) -> bool | None:
    text = as_text(value).strip().lower()
    if text and text not in _VERDICTS:
        raise BadCell("is not a verdict; write true, false, yes, no, 1 or 0")
    return _VERDICTS.get(text)


def as_messages(value: object) -> tuple[Message, ...]:
    if is_blank(value):
        return ()
    turns = unpacked(value)
    if not isinstance(turns, list | tuple):
        raise BadCell("is not a list of chat turns")
    return tuple(map(_message, turns))


def _message(turn: object) -> Message:
    match turn:
        case {"role": str(role), "content": content} | {"from": str(role), "value": content}:
            role = _ROLES.get(role.lower(), role.lower())
        case _:
            raise BadCell("has a turn without a role and a content")
    if role not in ("system", "user", "assistant"):
        raise BadCell("has a turn whose role is not system, user or assistant")
    if isinstance(content, list):
        if not all(isinstance(part, Mapping) and isinstance(part.get("text"), str) for part in content):
            raise BadCell("has a turn with more than text in it")
        content = "\n".join(part["text"] for part in content)
    return {"role": role, "content": as_text(content)}
