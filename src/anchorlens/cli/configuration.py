"""A study's options from a TOML file."""

import inspect
import os
import tomllib
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from anchorlens.commands.arguments import as_options
from anchorlens.commands.study import study
from anchorlens.errors import UserError

_KEYWORDS = inspect.signature(study).parameters
_LISTS = ("model", "data", "experiments", "sites", "positions")
# A file may come from someone else, so it cannot run code or send your questions to a cluster.
_ONLY_TYPED = ("grader", "trust_remote_code", "ray")
_PATHS = ("model", "data", "prompt", "out")


def read_configuration(path: str, parser: ArgumentParser) -> dict[str, Any]:
    """Its keys are the keywords of `study`. The command line's own parser checks their values."""
    try:
        written = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UserError(f"--config needs a UTF-8 TOML file, and {path} is not one: {error}") from error
    keywords = {name.lower().replace("-", "_"): value for name, value in written.items()}
    try:
        if not keywords:
            raise UserError("no option is set. Write lines such as limit = 100.")
        if len(keywords) < len(written):
            raise UserError("an option is given twice. Delete one of its lines.")
        for name, value in keywords.items():
            _check(name, value)
        keywords |= {name: _at_home(keywords[name]) for name in _PATHS if name in keywords}
        return vars(parser.parse_args(["study", *map("=".join, as_options(keywords))]))
    except UserError as error:
        raise UserError(f"In {path}: {error}") from error


def _at_home(value: Any) -> Any:
    """No shell has seen the file, so a ~ is still there."""
    if isinstance(value, list):
        return list(map(_at_home, value))
    return os.path.expanduser(value) if isinstance(value, str) else value  # noqa: PTH111 (keeps ./ as it is)


def _check(name: str, value: Any) -> None:
    if name not in _KEYWORDS or isinstance(value, dict) != (name == "columns"):
        raise UserError(
            f"{name} is no option, or has the wrong form. Write lines such as limit = 100 or "
            'columns = {question = "Frage"}, under no heading.'
        )
    if name in _ONLY_TYPED:
        raise UserError(f"a file may not set {name}. Give that option on the command line.")
    if isinstance(value, bool) and not isinstance(_KEYWORDS[name].default, bool):
        raise UserError(f"{name} cannot be true or false. Give it a value, or delete its line.")
    if value in ("", []):
        raise UserError(f"{name} is empty. Give it a value, or delete its line.")
    if isinstance(value, list) and name not in _LISTS:
        raise UserError(f"{name} cannot be a list. Give it one value.")
