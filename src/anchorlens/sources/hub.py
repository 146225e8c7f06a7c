"""Question sets on the Hugging Face Hub, by short name or by id."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from anchorlens.errors import UserError
from anchorlens.sources.files import read_file
from anchorlens.sources.table import MAX_ROWS, Table

HUB_ID = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?::(?P<config>[^:]*)(?::(?P<split>[\w.]*))?)?")
_SPLITS_BY_PREFERENCE = ("validation", "dev", "test", "train")


@dataclass(frozen=True)
class NamedSet:
    repository: str
    files: str
    """A pattern, so that only the split in use is downloaded."""
    columns: tuple[str, ...] = ("question", "answer")
    """The others are dropped unless the user names them: HotpotQA's `context` would open the book."""


NAMED_SETS = {
    "popqa": NamedSet(
        "akariasai/PopQA", "test.tsv", ("question", "possible_answers", "subj", "prop", "s_pop")
    ),
    "triviaqa": NamedSet("mandarjoshi/trivia_qa", "unfiltered.nocontext/validation*.parquet"),
    "hotpotqa": NamedSet("hotpotqa/hotpot_qa", "distractor/validation*.parquet"),
    "nq": NamedSet("google-research-datasets/nq_open", "nq_open/validation*.parquet"),
}


def read_named_set(name: str, chosen: Mapping[str, str]) -> Table:
    import huggingface_hub

    named = NAMED_SETS[name]
    try:
        folder = huggingface_hub.snapshot_download(
            named.repository, repo_type="dataset", allow_patterns=named.files
        )
        if not (paths := sorted(Path(folder).glob(named.files))):
            raise FileNotFoundError(f"it has no {named.files}")
    except Exception as error:  # The Hub's client raises its own errors and those of its HTTP library.
        raise UserError(
            f"Cannot get {name} ({named.repository}) from the Hugging Face Hub: {_reason(error)}. "
            "Check the network, or give a file of questions, or use 'builtin'."
        ) from None
    table = _read_files(paths, chosen)
    kept = {column.lower() for column in (*named.columns, *chosen.values())}
    table.rows = [{key: value for key, value in row.items() if key.lower() in kept} for row in table.rows]
    return table


def read_hub_set(repository: str, config: str | None, split: str | None, chosen: Mapping[str, str]) -> Table:
    import datasets

    try:
        builder = datasets.load_dataset_builder(repository, config)
        files = {str(name): paths for name, paths in (builder.config.data_files or {}).items()}
        split = _pick_split(list(files or builder.info.splits), split)
        if builder.name == "csv" and all(path.endswith((".csv", ".tsv")) for path in files[split]):
            # The library would read the cells None and 007 as nothing and 7.
            paths = datasets.DownloadManager().download(list(files[split]))
            table = _read_files(map(Path, paths), chosen, Path(files[split][0]).suffix)
        else:
            builder.download_and_prepare()
            table = table_of_dataset(builder.as_dataset(split))
    except UserError:
        raise
    except Exception as error:  # A missing, gated or unreachable set each fail with a type of their own.
        raise UserError(
            f"'{repository}' is not a file here, and cannot be loaded from the Hugging Face Hub: "
            f"{_reason(error)}. Check the spelling (OWNER/NAME[:CONFIG[:SPLIT]]) and the network, "
            "and run `hf auth login` if the data set is gated."
        ) from None
    table.notes.append(f"Read the split '{split}' of the configuration '{builder.config.name}'.")
    return table


def table_of_dataset(dataset: Any) -> Table:
    """The rows of a `datasets.Dataset`, with class labels by name and not by number."""
    if len(dataset) > MAX_ROWS:
        raise UserError(f"The data set has more than {MAX_ROWS:,} rows. Choose a smaller split.")
    rows = dataset.to_list()
    for column, feature in dataset.features.items():
        if names := getattr(feature, "names", None):
            for row in rows:
                row[column] = None if row[column] in (None, -1) else names[row[column]]
    return Table(rows)


def _pick_split(splits: list[str], wanted: str | None) -> str:
    if wanted and wanted not in splits:
        raise UserError(f"The data set has no split '{wanted}'. Choose from: {', '.join(splits)}.")
    return wanted or next((split for split in _SPLITS_BY_PREFERENCE if split in splits), splits[0])


def _read_files(paths: Iterable[Path], chosen: Mapping[str, str], suffix: str | None = None) -> Table:
    tables = [read_file(path, chosen, suffix) for path in paths]
    return Table(
        [row for table in tables for row in table.rows], [n for table in tables for n in table.notes]
    )


def _reason(error: Exception) -> str:
    return " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__
