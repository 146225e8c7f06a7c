"""Arguments that several commands take."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from anchorlens.errors import UserError
from anchorlens.records import QuestionSet
from anchorlens.sources import load_questions
from anchorlens.text.grading import Grader, is_correct, load_grader

log = logging.getLogger(__name__)

PathName = str | PathLike[str]


def as_options(keywords: Mapping[str, Any]) -> Iterator[tuple[str, ...]]:
    """Keywords of `study` as the command line has them: each option, with its value if it takes one."""
    for name, value in keywords.items():
        option = "--" + name.replace("_", "-")
        if name == "columns" and isinstance(value, Mapping):
            option, value = "--column", [f"{field}={column}" for field, column in value.items()]
        elif name in ("experiments", "sites", "positions") and isinstance(value, list | tuple):
            value = ",".join(map(str, value))
        for part in value if isinstance(value, list) else [value]:
            if part is True:
                yield (option,)
            elif part is not None and part is not False:
                yield option, fspath(part) if isinstance(part, PathLike) else str(part)


def several_sources(data: Any) -> list[Any]:
    """A list of dicts is one set of rows. Any other list names several sets."""
    if isinstance(data, list | tuple) and data and not isinstance(data[0], Mapping):
        return list(data)
    return [data]


def load_sets(
    data: Any, limit: int | None, seed: int, columns: Mapping[str, str] | None
) -> list[QuestionSet]:
    sources = several_sources(data)
    # Beside the user's own data, --column speaks of that, and not of a set that is known by name.
    named = [isinstance(source, str) and source.isalpha() and not Path(source).exists() for source in sources]
    sets = [
        load_questions(
            source, limit=limit, seed=seed, columns=None if is_named and not all(named) else columns
        )
        for source, is_named in zip(sources, named, strict=True)
    ]
    if len({(questions.name, repr(questions.questions)) for questions in sets}) < len(sets):
        raise UserError("The same data is given twice. Name each set once.")
    names = _distinct([questions.name for questions in sets], sources)
    for name, questions in zip(names, sets, strict=True):
        if skipped := questions.skipped:
            rows = "; ".join(f"row {row.row}: {row.reason}" for row in skipped[:10])
            log.warning(
                "%s: %d row(s) are left out (%s). `anchorlens data` lists all.", name, len(skipped), rows
            )
    return [replace(questions, name=name) for name, questions in zip(names, sets, strict=True)]


def _distinct(names: list[str], sources: Sequence[Any]) -> list[str]:
    """Files of one name are told apart by their folders, or failing that by a number."""
    files = [name for name, source in zip(names, sources, strict=True) if isinstance(source, str | PathLike)]
    longer = [
        "/".join(Path(source).parts[-2:])
        if files.count(name) > 1 and isinstance(source, str | PathLike)
        else name
        for name, source in zip(names, sources, strict=True)
    ]
    counts = Counter(longer)
    return [f"{name} ({number})" if counts[name] > 1 else name for number, name in enumerate(longer, 1)]


def resolve_grader(grader: Grader | str | None) -> tuple[Grader, str | None]:
    """The function, and the name under which it is recorded."""
    if grader is None:
        return is_correct, None
    if isinstance(grader, str):
        return load_grader(grader), grader
    return grader, f"{grader.__module__}:{getattr(grader, '__qualname__', type(grader).__name__)}"
