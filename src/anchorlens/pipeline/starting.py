"""Starts a model here or on a Ray cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from anchorlens.config import ModelOptions
from anchorlens.engine import ModelSource
from anchorlens.language_model import LanguageModel
from anchorlens.pipeline.workers import LocalWorker, Workers


@contextmanager
def started(source: ModelSource, options: ModelOptions) -> Iterator[Workers]:
    worker = LocalWorker(LanguageModel(source, options))
    try:
        yield worker
    finally:
        # The caller's variable outlives the block, and the next model needs the memory.
        del worker.model
