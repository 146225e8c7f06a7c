"""Where the model runs."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from anchorlens.language_model import LanguageModel
from anchorlens.records import ModelIdentity


@dataclass(frozen=True)
class Done:
    index: int
    output: Any
    seconds: float
    tokens: int


Task = Callable[[LanguageModel, Sequence[Any]], Any]


class Workers(Protocol):
    identity: ModelIdentity

    def map(
        self, task: Task, batches: Sequence[Sequence[Any]], advance: Callable[[int], None]
    ) -> Iterator[Done]:
        """Run `task` on each batch, and yield the outputs in any order."""


class LocalWorker:
    def __init__(self, model: LanguageModel) -> None:
        self.model = model
        self.identity = model.identity

    def map(
        self, task: Task, batches: Sequence[Sequence[Any]], advance: Callable[[int], None]
    ) -> Iterator[Done]:
        for index, batch in enumerate(batches):
            yield self.run(task, index, batch, advance)

    def run(self, task: Task, index: int, batch: Sequence[Any], advance: Callable[[int], None]) -> Done:
        # A task may make more or fewer requests than it has items.
        left = len(batch)

        def on_result() -> None:
            nonlocal left
            if left > 1:
                left -= 1
                advance(1)

        started, tokens = time.perf_counter(), self.model.engine.tokens_computed
        self.model.on_result = on_result
        try:
            output = task(self.model, batch)
        finally:
            self.model.on_result = lambda: None
        advance(left)
        return Done(index, output, time.perf_counter() - started, self.model.engine.tokens_computed - tokens)


def in_batches(items: Sequence[Any], size: int) -> list[Sequence[Any]]:
    """As few batches of at most `size` as will do, all of about one size."""
    count = -(-len(items) // size)
    return [items[len(items) * n // count : len(items) * (n + 1) // count] for n in range(count)]


def each(
    workers: Workers, task: Task, items: Sequence[Any], size: int, advance: Callable[[int], None]
) -> list[Any]:
    """The outputs of a task that gives one for each item, in the items' order."""
    finished = sorted(workers.map(task, in_batches(items, size), advance), key=lambda done: done.index)
    return [output for done in finished for output in done.output]
