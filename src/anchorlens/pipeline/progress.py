"""Progress on standard error."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 20


@contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with each amount finished. Without a terminal it logs a line now and then."""
    console = Console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn())
    remaining = TimeRemainingColumn(elapsed_when_finished=True)
    shown = console.is_terminal or console.is_jupyter
    with Progress(*columns, remaining, console=console, disable=not shown, refresh_per_second=2) as bar:
        task = bar.add_task(title, total=total, completed=done)
        started = logged = time.monotonic()

        def advance(amount: int) -> None:
            nonlocal logged
            bar.advance(task, amount)
            now, completed = time.monotonic(), bar.tasks[0].completed
            if not shown and now - logged > _SECONDS_BETWEEN_LINES and completed > done:
                left = timedelta(seconds=round((now - started) * (total - completed) / (completed - done)))
                log.info("%s: %d/%d, %s left", title, completed, total, left)
                logged = now

        yield advance
    if not shown:
        log.info("%s: done in %.1f s", title, time.monotonic() - started)
