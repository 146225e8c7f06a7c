"""Reads run.json."""

import json
from pathlib import Path
from typing import Any

from anchorlens.errors import UserError
from anchorlens.run_format import RUN_FORMAT


def read_record(folder: Path) -> dict[str, Any]:
    """Empty if the folder has no run.json of ours."""
    try:
        record = json.loads((folder / "run.json").read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return {}
    except OSError as error:
        raise UserError(f"{folder / 'run.json'} cannot be read: {error.strerror}.") from error
    if not isinstance(record, dict) or record.get("tool") != "anchorlens":
        return {}
    if record.get("format") != RUN_FORMAT:
        raise UserError(
            f"{folder} holds a run of the newer format {record.get('format')}. Upgrade anchorlens."
        )
    return record
