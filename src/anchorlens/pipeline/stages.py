"""Makes the shards that are missing, and reuses the rest."""

import hashlib
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from anchorlens.errors import UserError
from anchorlens.experiments.cell import Work
from anchorlens.pipeline.progress import progress
from anchorlens.pipeline.workers import Task, Workers, each, in_batches
from anchorlens.store import Receipt, Shard, Stage, read_receipt, write_shard


class StoredStages:
    """The stages of one cell. Without workers it only reads."""

    def __init__(self, folder: Path, title: str, shard_size: int, workers: Workers | None) -> None:
        self._folder, self._title, self._shard_size, self._workers = folder, title, shard_size, workers
        self.receipts: dict[str, list[Receipt]] = {}

    def through_model(self, name: str, work: Work, items: Sequence[Any]) -> Stage:
        batches = in_batches(items, self._shard_size)
        paths = tuple(self._folder / name / f"{index:05d}.safetensors" for index in range(len(batches)))
        # run.json pins the configuration and so the responses. Later stages also hang on the grader.
        given = [v for k, v in getattr(work, "keywords", {}).items() if k not in ("config", "style")]
        digests = ["" if name == "respond" else _digest(given, batch) for batch in batches]
        missing = [index for index, path in enumerate(paths) if not self._holds(path, digests[index])]
        if missing:
            workers = self._require_workers(name)
            to_do = [batches[index] for index in missing]
            with progress(f"{self._title}: {name}", len(items), len(items) - sum(map(len, to_do))) as advance:
                for done in workers.map(work, to_do, advance):
                    index = missing[done.index]
                    write_shard(paths[index], done.output, Receipt(digests[index], done.seconds, done.tokens))
        return self._finished(name, paths)

    def each(self, task: Task, items: Sequence[Any]) -> list[Any]:
        return each(self._require_workers("for that"), task, items, self._shard_size, lambda _: None)

    def computed(self, name: str, inputs: object, compute: Callable[[], Shard]) -> Stage:
        path, digest = self._folder / f"{name}.safetensors", _digest(inputs)
        if not self._holds(path, digest):
            self._require_workers(name)
            started = time.perf_counter()
            with progress(f"{self._title}: {name}", 1) as advance:
                shard = compute()
                advance(1)
            write_shard(path, shard, Receipt(digest, time.perf_counter() - started, 0))
        return self._finished(name, (path,))

    def _holds(self, path: Path, digest: str) -> bool:
        receipt = read_receipt(path)
        return receipt is not None and (self._workers is None or receipt.inputs == digest)

    def _finished(self, name: str, paths: tuple[Path, ...]) -> Stage:
        self.receipts[name] = [receipt for path in paths if (receipt := read_receipt(path))]
        return Stage(paths)

    def _require_workers(self, name: str) -> Workers:
        if self._workers is None:
            raise UserError(f"{self._title} has no finished stage {name}. Repeat the study's command.")
        return self._workers


def _digest(*inputs: object) -> str:
    return hashlib.sha256(repr(inputs).encode()).hexdigest()
