"""What callers ask of the engine, and what they get back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch import Tensor

from anchorlens.edits import Edit

LOGPROB, ENTROPY, BEST, RUNNER_UP = range(4)
"""The columns of `Result.token_scores`."""


@dataclass(frozen=True)
class Taps:
    """Which states to keep for each token that is read."""

    sites: tuple[str, ...] = ()
    layers: tuple[int, ...] = ()


@dataclass(frozen=True)
class Decoding:
    """How to continue a prompt. Temperature 0 is greedy, whatever the model's own settings say."""

    max_new_tokens: int
    end_tokens: frozenset[int]
    temperature: float = 0.0
    top_p: float = 1.0
    seed: int = 0
    stop: Callable[[Sequence[int]], bool] | None = None
    """Sees the new tokens after each step. True ends the response there."""
    stop_texts: tuple[str, ...] = ()
    """For whoever decodes the response: it ends before the first of these."""


@dataclass(frozen=True)
class Request:
    tokens: Sequence[int]
    edits: tuple[Edit, ...] = ()
    read: Sequence[int] = ()
    """The places whose states are kept. If there is any, each new token's state is kept too."""
    score_from: int | None = None
    """The tokens from this place on, new ones included, get `token_scores`."""
    watch: Sequence[int] = ()
    """Token ids whose log-probability after the last token is wanted. Needs `score_from`."""
    decoding: Decoding | None = None


@dataclass(frozen=True)
class Result:
    new_tokens: list[int]
    """Without the end token."""
    cut_off: bool
    states: dict[int, Tensor]
    """For each place that was read: [sites, layers, width]."""
    token_scores: Tensor
    """[tokens, 4]: each token's log-probability, the entropy there, and the two best log-probabilities."""
    watched: Tensor
