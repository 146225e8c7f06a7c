"""Runs a transformers model so that each token is computed once."""

from anchorlens.engine.loading import LoadedModel, ModelSource, load_model
from anchorlens.engine.requests import Decoding, Request, Result, Taps
from anchorlens.engine.session import Engine, Session

__all__ = [
    "Decoding",
    "Engine",
    "LoadedModel",
    "ModelSource",
    "Request",
    "Result",
    "Session",
    "Taps",
    "load_model",
]
