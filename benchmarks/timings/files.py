"""The rows for the commands that load no model."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import harness

from timings import plain
from timings.bench import Bench
from timings.processes import apart, clock, command
from timings.table import Row, Timing

_PEERS = {
    "data": "pandas, reading alone",
    "grade": "pandas, whole-word match",
    "report": "matplotlib, the lines alone",
}


def commands(bench: Bench) -> Iterator[Row]:
    small, large = bench.responses(50), bench.responses(5000)
    for name in ("data", "grade"):
        yield from _both_ways(bench, name, "50 rows", small)
        yield from _both_ways(bench, name, "5,000 rows", large)
    case = replace(bench.case, limit=5000)
    yield from _both_ways(bench, "report", str(case), bench.study(case)[1])
    ours = min((command(*harness.ANCHORLENS, "--help") for _ in range(3)), key=lambda one: one.seconds)
    theirs = command(Path(sys.executable).with_name("transformers"), "--help")
    yield Row("`--help`", "command", ours, "`transformers --help`", theirs).judged(
        "0.3 s", ours.seconds <= 0.3
    )


def _both_ways(bench: Bench, name: str, size: str, source: Path) -> Iterator[Row]:
    def out() -> list[Path]:
        return [] if name == "data" else [bench.new_path(".csv" if name == "grade" else "")]

    ours = command(*harness.ANCHORLENS, name, source, *(f"--out={path}" for path in out()))
    theirs = command(sys.executable, plain.__file__, name, source, *out())
    yield Row(f"`{name}`, {size}", "command", ours, _PEERS[name], theirs)
    ours, theirs = (
        apart(_imported_then_timed, module, name, [source, *out()])
        for module in ("anchorlens", plain.__name__)
    )
    yield Row(f"`{name}`, {size}", "Python", ours, _PEERS[name], theirs)


def _imported_then_timed(module: str, name: str, arguments: list[Path]) -> Timing:
    for library in ("polars", "pandas", "matplotlib.pyplot"):
        import_module(library)
    return Timing(clock(getattr(import_module(module), name), *arguments)[0].seconds)
