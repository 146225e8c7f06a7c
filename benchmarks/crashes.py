"""Kills a study at 20 random moments, races two on one folder, and compares each with an undisturbed run.

With --small-disk, a folder on a file system of a few megabytes, it also fills a disk midway.
"""

import os
import random
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import harness
import polars as pl
from timings.processes import command

KILLS = 20


def same(first: Path, second: Path) -> bool:
    tables = all(
        (first / name).read_bytes() == (second / name).read_bytes() for name in ("curves.csv", "verdicts.csv")
    )
    return tables and all(
        pl.read_parquet(first / name).equals(pl.read_parquet(second / name))
        for name in ("samples.parquet", "scores.parquet")
    )


def main() -> None:
    parser = harness.options(__doc__)
    parser.add_argument("--small-disk", type=Path)
    given, further = parser.parse_known_args()
    study = ["study", "--model", given.model, "--data", given.data, *further, "--out"]

    def start(out: Path) -> subprocess.Popen:
        return subprocess.Popen(
            [*harness.ANCHORLENS, *study, out], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        )

    def at_work(process: subprocess.Popen) -> None:
        next(line for line in process.stderr if b"runs on" in line)

    with tempfile.TemporaryDirectory() as scratch:
        calm, killed, raced = (Path(scratch, name) for name in ("calm", "killed", "raced"))
        at_work(process := start(calm))
        started = time.perf_counter()
        process.communicate()
        working, draw, hits = time.perf_counter() - started, random.Random(0), 0
        while hits < KILLS:
            at_work(process := start(killed))
            time.sleep(draw.uniform(0, working / 2))
            process.kill()
            process.communicate()
            hits += process.returncode != 0
        command(*harness.ANCHORLENS, *study, killed)
        print(f"{hits} kills, then the same result: {same(calm, killed)}", flush=True)

        racing = [start(raced), start(raced)]
        last_lines = [process.communicate()[1].decode().splitlines()[-1] for process in racing]
        print(
            f"two at once exit {[p.returncode for p in racing]} {last_lines}; same: {same(calm, raced)}",
            flush=True,
        )

        if given.small_disk:
            out, ballast = given.small_disk / "run", given.small_disk / "ballast"
            at_work(process := start(out))
            ballast.write_bytes(os.urandom(shutil.disk_usage(given.small_disk).free - 200_000))
            message = process.communicate()[1].decode().splitlines()[-1]
            ballast.unlink()
            command(*harness.ANCHORLENS, *study, out)
            print(f"full disk exits {process.returncode} ({message}); then the same: {same(calm, out)}")


if __name__ == "__main__":
    main()
