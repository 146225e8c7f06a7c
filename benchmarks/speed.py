"""Times everything that users can call beside its peers, and prints one table."""

import argparse
import os
import sys
import tempfile
import time
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import harness
from timings import detector, files, serving, shapes, study
from timings.bench import Bench, Case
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
PACKAGES = ("torch", "transformers", "nnsight", "transformer_lens", "scikit-learn")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument(
        "--model",
        nargs="+",
        help=f"Hub ids, folders, or random weights in the shape of {', '.join(shapes.SHAPES)}; "
        "all but the first get one row each",
    )
    parser.add_argument("--data", default=harness.SETS[0], help="at least 5,000 short questions")
    parser.add_argument("--long-data", default=harness.SETS[2], help="long questions")
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS))
    given = parser.parse_args()
    names = given.model or (
        list(shapes.SHAPES)[:3] if given.device == "cuda" else [DEFAULT_MODEL, *OTHER_MODELS]
    )
    print(", ".join(f"{name} {version(name)}" for name in PACKAGES), f"on {os.cpu_count()} cores\n")
    print(HEADER, flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        models = [shapes.folder_for(name, folder, given.device) for name in names]
        case = Case(models[0], given.data, 1000, device=given.device)
        if names[0] in shapes.SHAPES:
            # Random weights are never right, and never stop.
            case = replace(case, grader=study.COIN, max_new_tokens=4)
        bench = Bench(folder, case, models[1:], given.long_data)
        started = time.monotonic()
        for name in given.only:
            for row in GROUPS[name](bench):
                print(row, flush=True)
            print(f"{name}: done after {(time.monotonic() - started) / 60:.1f} min", file=sys.stderr)


if __name__ == "__main__":
    main()
