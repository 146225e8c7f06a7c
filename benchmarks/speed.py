"""Times everything that users can call beside its peers, and prints one table."""

import argparse
import os
import sys
import tempfile
import time
from dataclasses import replace
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import harness
from timings import detector, files, serving, shapes, study
from timings.bench import Bench, Case, installed
from timings.table import HEADER

from anchorlens.config import DEFAULT_MODEL

GROUPS = {
    "pathways": study.pathways,
    "passes": study.passes,
    "probes": study.probes,
    "sizes": study.sizes,
    "factors": study.factors,
    "experiments": study.experiments,
    "train": detector.train,
    "score": detector.score,
    "ask": detector.ask,
    "serve": serving.serve,
    "files": files.commands,
}
OTHER_MODELS = [DEFAULT_MODEL.replace("360M", size) for size in ("135M", "1.7B")]
PACKAGES = {name: name for name in ("torch", "transformers", "nnsight", "transformer_lens")} | {
    "sklearn": "scikit-learn"
}
NEEDS = {
    "probes": ["sklearn"],
    "experiments": ["sklearn"],
    "serve": ["fastapi", "openai"],
    "files": ["pandas"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument(
        "--model",
        nargs="+",
        help=f"Hub ids, folders, or random weights in the shape of {', '.join(shapes.SHAPES)}; "
        "all but the first get one row each",
    )
    parser.add_argument("--data", help="at least 5,000 short questions; default PopQA")
    parser.add_argument("--long-data", help="long questions; default HotpotQA")
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS))
    given = parser.parse_args()
    names = given.model or (
        list(shapes.SHAPES)[:3] if given.device == "cuda" else [DEFAULT_MODEL, *OTHER_MODELS]
    )
    found = [f"{name} {version(package)}" for name, package in PACKAGES.items() if find_spec(name)]
    print(", ".join(found), f"on {os.cpu_count()} cores\n\n{HEADER}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder, is_random = Path(scratch), names[0] in shapes.SHAPES
        short, long = shapes.made_up_questions(folder) if is_random else harness.SETS[::2]
        case = Case(
            shapes.folder_for(names[0], folder, given.device), given.data or short, 1000, device=given.device
        )
        if is_random:
            # Random weights are never right, and never stop.
            case = replace(case, grader=study.COIN, max_new_tokens=4)
        bench = Bench(folder, case, names[1:], given.long_data or long)
        started = time.monotonic()
        for name in given.only:
            for row in GROUPS[name](bench) if installed(*NEEDS.get(name, ())) else ():
                print(row, flush=True)
            print(f"{name}: done after {(time.monotonic() - started) / 60:.1f} min", file=sys.stderr)


if __name__ == "__main__":
    main()
