"""Rows as a source holds them, before any column has a meaning."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

Row = dict[str, Any]

MAX_BYTES = 2 * 1024**3
MAX_ROWS = 5_000_000


@dataclass
class Table:
    rows: list[Row]
    notes: list[str] = field(default_factory=list)


def column_names(rows: Iterable[Mapping[str, Any]]) -> list[str]:
    """Every column of any row, in order of first appearance."""
    return list(dict.fromkeys(name for row in rows for name in row))
