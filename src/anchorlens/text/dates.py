"""Dates in one spelling, and whether two of them agree."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = _MONTH_NAMES.split()
_MONTH_NUMBERS = {name[:length]: n for n, name in enumerate(_MONTHS, 1) for length in (3, 4, len(name))}
_NUMERIC = re.compile(r"\b(?:(\d{4})[-/](\d\d?)[-/](\d\d?)|(\d\d?)[-/.](\d\d?)[-/.](\d{4}))(?!\d)")
_SHORT_RANGE = re.compile(r"\b(1\d|20)(\d\d)[-/](\d\d)\b(?![-/]\d)")


class Date(NamedTuple):
    year: int | None
    month: int | None
    day: int | None

    def agrees_with(self, other: "Date") -> bool:
        """Whether they share a year or a day, and differ in nothing that both state."""
        shared = [(a, b) for a, b in zip(self, other, strict=True) if a and b]
        dated = (self.year and other.year) or (self.day and other.day)
        return bool(dated) and all(a == b for a, b in shared)


def spell_dates(text: str) -> str:
    """Write `1969-07-20` as `20 july 1969`, and `1914-18` as `1914-1918`."""
    return _SHORT_RANGE.sub(_spell_range, _NUMERIC.sub(_spell_date, text))


def find_dates(keys: Sequence[str]) -> list[tuple[Date, range]]:
    """The dates and lone years among normalised words, each with its place."""
    padded = [*keys, "", ""]
    found: list[tuple[Date, range]] = []
    for index, key in enumerate(keys):
        if found and index in found[-1][1]:
            continue
        if _year(key):
            found.append((Date(_year(key), None, None), range(index, index + 1)))
        elif key in _MONTH_NUMBERS:
            before = index - 2 if padded[index - 1] == "of" else index - 1
            if _day(padded[before]):
                day, start, end = _day(padded[before]), before, index + 1
            else:
                day = _day(padded[index + 1])
                start, end = index, index + 2 if day else index + 1
            year_at = end + (padded[end] == "of")
            year = _year(padded[year_at])
            if day or year:
                found.append(
                    (Date(year, _MONTH_NUMBERS[key], day), range(start, year_at + 1 if year else end))
                )
    return found


def _year(key: str) -> int | None:
    return int(key) if len(key) == 4 and key.isdecimal() and key < "2200" else None


def _day(key: str) -> int | None:
    return int(key) if len(key) <= 2 and key.isdecimal() and int(key) <= 31 else None


def _spell_date(match: re.Match[str]) -> str:
    year, month, day = match.group(1, 2, 3) if match[1] else match.group(6, 4, 5)
    if not match[1] and (int(month) > 12 or "." in match[0]):
        month, day = day, month
    return f"{day} {_MONTHS[int(month) - 1]} {year}" if 1 <= int(month) <= 12 else match[0]


def _spell_range(match: re.Match[str]) -> str:
    century, first, last = match.groups()
    return f"{century}{first}-{century}{last}" if last > first else match[0]
