"""What the benchmarks share: where the question sets are, and running our command as a user would."""

import argparse
import logging
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import httpx

from anchorlens.config import DEFAULT_MODEL

_COPIES = Path(os.path.relpath(Path(__file__).parents[2] / "shared" / "data" / "questions"))
_FILES = {
    "popqa": "popqa.tsv",
    "triviaqa": "triviaqa.jsonl",
    "hotpotqa": "hotpotqa.json",
    "nq": "nq_open.jsonl",
}
SETS = [str(_COPIES / file) if _COPIES.exists() else name for name, file in _FILES.items()]
"""Local copies if there are any, and otherwise the names that fetch them from the Hub."""
ANCHORLENS = [sys.executable, "-m", "anchorlens"]


def options(description: str, *, detector: bool = False) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    if detector:
        parser.add_argument("detector")
    else:
        parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--data", default=SETS[0])
    return parser


def show_progress() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("anchorlens").setLevel(logging.INFO)


@contextmanager
def server(command: Sequence[str], port: int) -> Iterator[subprocess.Popen]:
    """Runs a server on loopback until the block ends."""
    arguments = [*command, "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            for _ in range(600):
                if process.poll() is not None:
                    raise RuntimeError(f"{command} ended with {process.returncode}")
                try:
                    httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False)
                    break
                except httpx.TransportError:
                    time.sleep(0.3)
            yield process
        finally:
            process.kill()
