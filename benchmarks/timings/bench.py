"""What is timed, and the timings and files that several rows share."""

import csv
import sys
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import harness

import anchorlens
from anchorlens.commands.arguments import as_options
from timings.processes import apart, clock, command
from timings.table import Timing


@dataclass(frozen=True)
class Case:
    """Keywords of `study` and `train`."""

    model: str
    data: str
    limit: int
    shots: int = 3
    dtype: str = "bfloat16"
    device: str = "cpu"
    max_new_tokens: int = 32
    grader: str | None = None

    def __str__(self) -> str:
        return f"{self.limit:,} questions"

    @property
    def options(self) -> list[str]:
        return [word for pair in as_options(vars(self)) for word in pair]

    @property
    def questions(self) -> Any:
        return anchorlens.data(self.data, limit=self.limit).questions


@dataclass
class Bench:
    folder: Path
    case: Case
    other_models: list[str]
    long_data: str
    _studies: dict[Case, tuple[Timing, Path]] = field(default_factory=dict)

    def new_path(self, suffix: str = "") -> Path:
        (holder := self.folder / f"out-{len(list(self.folder.iterdir()))}").mkdir()
        return holder / f"out{suffix}"

    def study(self, case: Case) -> tuple[Timing, Path]:
        if case not in self._studies:
            if len(case.questions) < case.limit:
                sys.exit(f"{case.data} has fewer than {case.limit:,} questions. Name a larger set.")
            out = self.new_path()
            words = ("study", *case.options, "--experiments", "pathways", "--out", out)
            self._studies[case] = command(*harness.ANCHORLENS, *words), out
        return self._studies[case]

    def peer(self, case: Case, name: str = "transformers", batch: int = 32) -> dict[str, Timing]:
        """The time for one question in each step, from a batch that is typical of our own run's."""
        return apart(_time_peer, case, name, self.study(case)[1], batch)

    @cached_property
    def stock(self) -> dict[str, Timing]:
        """Many rows rest on it, so it is timed twice."""
        first, second = self.peer(self.case), self.peer(self.case)
        return {step: (first[step] + second[step]) * 0.5 for step in first}

    @cached_property
    def training_case(self) -> Case:
        return replace(self.case, limit=500)

    @cached_property
    def detector(self) -> tuple[Timing, Path]:
        out = self.new_path()
        return command(*harness.ANCHORLENS, "train", *self.training_case.options, "--out", out), out

    def responses(self, count: int) -> Path:
        """A file of questions with their golds and the model's responses."""
        run = self.study(self.case if count <= self.case.limit else replace(self.case, limit=count))[1]
        rows = apart(_responses, run, count)
        with (path := self.new_path(".csv")).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("question", "answer", "response"), *rows])
        return path


def installed(*modules: str) -> bool:
    if missing := [module for module in modules if not find_spec(module)]:
        print(f"Rows that need {', '.join(missing)} are left out: not installed.", file=sys.stderr)
    return not missing


def in_python(name: str, *arguments: Any, **options: Any) -> Timing:
    """One call of our function, once the libraries are imported."""
    return apart(_call, name, arguments, options)


def _call(name: str, arguments: Any, options: Any) -> Timing:
    return clock(getattr(anchorlens, name), *arguments, **options)[0]


def _responses(run: Path, count: int) -> list[tuple[str, str, str]]:
    rows = anchorlens.Run(run).samples.sample(count, seed=0).select("question", "answers", "response").rows()
    return [(question, answers[0], response) for question, answers, response in rows]


def _time_peer(*arguments: Any) -> dict[str, Timing]:
    from timings.peers import time_steps

    return time_steps(*arguments)
