"""What a detector can know of a response: named states and groups of numbers."""

from collections.abc import Callable, Iterable
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from anchorlens.config import SITES
from anchorlens.engine import Taps

ANSWER = "exact_answer"
"""The view of a state: the exact answer's last token, in the generating pass."""
KNOCKED, REREAD, REWEIGHTED = "knocked", "reread", "reweighted"
"""The same token in further passes."""

TOKENS, REREAD_TOKENS, P_TRUE = "tokens", "reread_tokens", "p_true"
"""Groups of numbers."""
LOGPROB_SUM, LOGPROB_MEAN, LOGPROB_MIN, ENTROPY_MEAN = range(4)
"""The first columns of `TOKENS`."""

Reading = tuple[str, str]
"""What one pass over a response gives: a view, and its token features."""
FIRST_READING, SECOND_READING = (ANSWER, TOKENS), (REREAD, REREAD_TOKENS)


def is_state(key: str) -> bool:
    return "/" in key


def state_key(view: str, site: str, layer: int) -> str:
    return f"{view}/{site}/{layer}"


def state_keys(views: Iterable[str], layers: Iterable[int], sites: Iterable[str] = SITES) -> list[str]:
    return [state_key(view, site, layer) for layer in layers for view in views for site in sites]


def parse_key(key: str) -> tuple[str, str, int]:
    view, site, layer = key.split("/")
    return view, site, int(layer)


def taps_for(keys: Iterable[str]) -> Taps:
    states = [parse_key(key) for key in keys if is_state(key)]
    return Taps(tuple(sorted({site for _, site, _ in states})), tuple(sorted({n for _, _, n in states})))


class Evidence(Protocol):
    def __getitem__(self, key: str) -> Tensor:
        """[responses, features]"""


class LazyEvidence:
    """Reads a key only when it is asked for, so that all the states need never fit in memory."""

    def __init__(self, read: Callable[[str], Tensor]) -> None:
        self._read = read

    def __getitem__(self, key: str) -> Tensor:
        return self._read(key)


def only_rows(evidence: Evidence, rows: np.ndarray) -> Evidence:
    return LazyEvidence(lambda key: evidence[key][torch.from_numpy(rows)])
