"""Times drawing a report, and opening a page of 50,000 samples in Chromium.

The runs are made up, with random text and scores, which compress worse than real ones.
Run it from the repository's root: python benchmarks/report_page.py
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from report_runs import EVERY_EXPERIMENT, make_run

FOUR_SETS = ("popqa", "triviaqa", "hotpotqa", "nq")
LARGE = {"data": FOUR_SETS, "questions": 12_500}
RUNS = {
    "pathways, 1,000 samples": {"questions": 1000},
    "every experiment, 1,000 samples": {"questions": 1000, "experiments": EVERY_EXPERIMENT},
    "every experiment, 4 sets, 50,000 samples": LARGE | {"experiments": EVERY_EXPERIMENT},
    "pathways, 4 sets, 50,000 samples, 3 sites, 3 positions": LARGE
    | {
        "sites": ("mlp", "attention", "residual"),
        "positions": ("exact_answer", "before_answer", "last_token"),
    },
}
DRAW = "import sys; from anchorlens.reporting import write_report; write_report(sys.argv[1:], sys.argv[1])"


def children_cpu_seconds() -> float:
    times = psutil.Process().cpu_times()
    return times.children_user + times.children_system


def seconds_to_open(page_file: Path) -> float:
    """Until the charts and the first samples are there: the median of three fresh tabs."""
    seconds = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        for _ in range(3):
            page = browser.new_page(offline=True)
            start = time.perf_counter()
            page.goto(page_file.as_uri())
            page.wait_for_selector("body[data-shown]")
            seconds.append(time.perf_counter() - start)
            page.close()
    return statistics.median(seconds)


def main() -> None:
    print("| Run, 32 layers | Figures | Drawing (CPU s) | Page (MB) | Opens in (s) |\n|---|---|---|---|---|")
    for name, options in RUNS.items():
        with tempfile.TemporaryDirectory() as folder:
            run = make_run(Path(folder, "run"), layers=32, **options)
            before = children_cpu_seconds()
            subprocess.run([sys.executable, "-c", DRAW, run], check=True)
            drawing = children_cpu_seconds() - before
            figures, page = len(list(run.glob("figures/*.png"))), run / "report.html"
            size, opening = page.stat().st_size / 1e6, seconds_to_open(page)
            print(f"| {name} | {figures} | {drawing:.1f} | {size:.1f} | {opening:.1f} |", flush=True)


if __name__ == "__main__":
    main()
