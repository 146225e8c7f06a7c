"""Finds a detector's folder, and checks one that is to be written. Needs no torch."""

import json
import re
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from anchorlens.atomic import DRAFTS
from anchorlens.errors import UserError

FORMAT = 1
MANIFEST = "detector.json"
WEIGHTS = "probes-*.safetensors"
UNFINISHED = ".training"
"""Holds the shards of a training that has not ended, so that it can go on."""


def find_detector(name: str | PathLike[str]) -> Path:
    """The folder, or the local copy of a Hub repository (`owner/name`, with `@revision` if wanted)."""
    folder = Path(name)
    repository, _, revision = fspath(name).partition("@")
    if not folder.exists() and not folder.parent.exists() and re.fullmatch(r"\w[\w.-]*/[\w.-]+", repository):
        from huggingface_hub import snapshot_download

        try:
            folder = Path(
                snapshot_download(repository, revision=revision or None, allow_patterns=[MANIFEST, WEIGHTS])
            )
        except (OSError, ValueError) as error:
            raise UserError(
                f"{name} is no folder, and the Hub gave no detector of that name ({type(error).__name__}). "
                "Check the spelling and the network."
            ) from error
    read_manifest(folder)
    return folder


def read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        version = manifest["format"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{folder} is not a detector: it has no readable {MANIFEST}. "
            "Name a folder that `anchorlens train` wrote."
        ) from error
    if version != FORMAT:
        raise UserError(f"{folder} holds a detector of the newer format {version}. Upgrade anchorlens.")
    return manifest


def require_free(folder: Path) -> None:
    """A detector may take an earlier one's place, and nothing else's."""
    if not folder.exists():
        return
    if (folder / MANIFEST).exists():
        read_manifest(folder)
    elif not folder.is_dir() or not all(
        any(map(p.match, (UNFINISHED, WEIGHTS, DRAFTS))) for p in folder.iterdir()
    ):
        raise UserError(f"{folder} holds something that is not a detector. Name a new folder with --out.")
