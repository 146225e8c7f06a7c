"""A file's rows, by the format that its extension names."""

from collections.abc import Mapping
from pathlib import Path

from anchorlens.errors import UserError
from anchorlens.sources.documents import read_json
from anchorlens.sources.grids import read_delimited, read_workbook
from anchorlens.sources.table import MAX_BYTES, MAX_ROWS, Table

DELIMITERS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
READABLE = (*DELIMITERS, ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx")


def read_file(path: Path, chosen: Mapping[str, str], suffix: str | None = None) -> Table:
    try:
        return _read(path, chosen, (suffix or path.suffix).lower())
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from None
    except UserError as error:
        raise UserError(f"Cannot read {path}: {error}") from None


def _read(path: Path, chosen: Mapping[str, str], suffix: str) -> Table:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"it is larger than {MAX_BYTES >> 30} GiB. Split it, or drop the columns not needed.")
    if path.is_dir():
        raise UserError("it is a folder. Name a file in it.")
    if suffix not in READABLE:
        raise UserError(f"its extension names no known format. Save it as one of: {', '.join(READABLE)}.")
    if suffix == ".parquet":
        return _read_parquet(path)
    if suffix == ".xlsx":
        return read_workbook(path, chosen)

    from bs4 import UnicodeDammit

    decoded = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"])
    text, encoding = decoded.unicode_markup or "", decoded.original_encoding or "utf-8"
    table = (
        read_delimited(text, DELIMITERS[suffix], chosen) if suffix in DELIMITERS else read_json(text, chosen)
    )
    if not encoding.startswith("utf"):
        table.notes.append(f"Not UTF-8, so read as {encoding}. If letters look wrong, save it as UTF-8.")
    return table


def _read_parquet(path: Path) -> Table:
    import polars as pl

    try:
        frame = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        if frame.select(pl.len()).collect().item() > MAX_ROWS:
            raise UserError(f"it has more than {MAX_ROWS:,} rows. Split it.")
        return Table(frame.collect().to_dicts())
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0]
        raise UserError(f"it is not a whole Parquet file ({reason}). Write it again.") from None
