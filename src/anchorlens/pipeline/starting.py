"""Starts a model here or on a Ray cluster."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import torch

from anchorlens.config import ModelOptions
from anchorlens.engine import ModelSource
from anchorlens.errors import UserError
from anchorlens.language_model import LanguageModel
from anchorlens.pipeline.workers import LocalWorker, Workers


@contextmanager
def started(source: ModelSource | LanguageModel, options: ModelOptions, ray: str | None) -> Iterator[Workers]:
    if ray is None:
        worker = LocalWorker(source if isinstance(source, LanguageModel) else LanguageModel(source, options))
        try:
            yield worker
        finally:
            # The caller's variable outlives the block, and the next model needs the memory.
            del worker.model
            if worker.identity.device != "cpu":
                gc.collect()
                torch.accelerator.empty_cache()
        return
    if not isinstance(source, str | os.PathLike):
        raise UserError(
            "Ray's workers load the model themselves. Give its Hub id or folder, not a loaded model."
        )
    if not find_spec("ray"):
        raise UserError('--ray needs the extra `ray`: pip install ".[ray]" in a clone of anchorlens.')
    # Ray would otherwise report usage statistics.
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    from anchorlens.pipeline.cluster import on_cluster

    with on_cluster(
        str(Path(source).resolve()) if Path(source).exists() else str(source), options, ray
    ) as workers:
        yield workers
