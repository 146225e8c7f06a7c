"""Spreads shards over Ray workers. Scheduling and retries are Ray's own."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import Any

import ray
import torch

from anchorlens.config import ModelOptions
from anchorlens.errors import UserError
from anchorlens.language_model import LanguageModel
from anchorlens.pipeline.workers import Done, LocalWorker, Task
from anchorlens.records import ModelIdentity

_RETRIES = 5
_CPU_WORKERS_ON_A_NODE = 2
_TASKS_AHEAD = 2


@lru_cache(maxsize=1)
def _worker(source: str, options: ModelOptions, threads: int) -> LocalWorker:
    """Ray reuses its processes, so each loads the model once."""
    torch.set_num_threads(threads)
    return LocalWorker(LanguageModel(source, options))


def _run(
    model: tuple[str, ModelOptions, int], weights: str | None, task: Task, index: int, batch: Any
) -> Done:
    worker = _worker(*model)
    if weights not in (None, worker.identity.weights):
        raise UserError(
            f"{model[0]} differs from one node to another. Use a Hub id, or copy one folder to all."
        )
    return worker.run(task, index, batch, lambda _: None)


def _identity(model: LanguageModel, _: Sequence[Any]) -> ModelIdentity:
    return model.identity


def worker_resources(
    nodes: Sequence[dict[str, float]], gpus_each: int, device: str
) -> tuple[dict[str, Any], int]:
    """What one copy of the model reserves, and how many copies the cluster holds."""
    if device != "cpu" and any(node.get("GPU") for node in nodes):
        copies = sum(int(node.get("GPU", 0)) // gpus_each for node in nodes)
        if not copies:
            raise UserError(f"No node has {gpus_each} GPUs. Lower --gpus-per-worker.")
        return {"num_gpus": gpus_each, "num_cpus": 1}, copies
    cores = [int(node["CPU"]) for node in nodes if node.get("CPU")]
    each = max(1, min(cores, default=1) // _CPU_WORKERS_ON_A_NODE)
    return {"num_cpus": each}, max(1, sum(count // each for count in cores))


class RayWorkers:
    """Shards come back through Ray's object store, so the nodes need no shared disk."""

    def __init__(self, source: str, options: ModelOptions) -> None:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        resources, self._copies = worker_resources(nodes, options.gpus_per_worker, options.device)
        # Unless told otherwise, Ray ends a GPU task's process after each call, and the model with it.
        self._remote = ray.remote(max_retries=_RETRIES, max_calls=0, **resources)(_run)
        self._model = (source, options, resources["num_cpus"])
        self.identity: ModelIdentity = _fetch(self._remote.remote(self._model, None, _identity, 0, [])).output
        self._model = (self.identity.source, replace(options, dtype=self.identity.dtype), self._model[2])

    def map(
        self, task: Task, batches: Sequence[Sequence[Any]], advance: Callable[[int], None]
    ) -> Iterator[Done]:
        pending: list[Any] = []
        waiting = list(enumerate(batches))[::-1]
        while waiting or pending:
            # A few at a time, so that finished shards do not pile up in the object store.
            while waiting and len(pending) < _TASKS_AHEAD * self._copies:
                pending.append(self._remote.remote(self._model, self.identity.weights, task, *waiting.pop()))
            [ready], pending = ray.wait(pending)
            done = _fetch(ready)
            advance(len(batches[done.index]))
            yield done


def _fetch(reference: Any) -> Done:
    try:
        return ray.get(reference)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, UserError):
            raise error.cause from None
        raise
    except ray.exceptions.RayError as error:
        raise UserError(
            f"Ray's workers kept failing ({type(error).__name__}). Check their memory and logs, and "
            "repeat the command: what was finished is kept."
        ) from error


@contextmanager
def on_cluster(source: str, options: ModelOptions, address: str) -> Iterator[RayWorkers]:
    """Uses the caller's own connection to Ray if there is one."""
    is_ours = not ray.is_initialized()
    if is_ours:
        own_cluster: dict[str, Any] = (
            {"include_dashboard": False, "_node_ip_address": "127.0.0.1"} if address == "local" else {}
        )
        try:
            ray.init(address, logging_level=logging.WARNING, log_to_driver=False, **own_cluster)
        except (ConnectionError, ValueError) as error:
            raise UserError(f"No Ray cluster answers at {address} ({error}). Try --ray local.") from error
    try:
        yield RayWorkers(source, options)
    finally:
        if is_ours:
            ray.shutdown()
