"""A prompt and its response as tokens, with the places that experiments refer to."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from anchorlens.edits import Block, Edit, Scale
from anchorlens.errors import UserError
from anchorlens.records import Span

if TYPE_CHECKING:
    from torch import Tensor

Places = tuple[int, ...]
"""Indexes into a transcript's tokens."""


@dataclass(frozen=True)
class Transcript:
    """`block`, `scale` and `patch` each return a changed copy, to be run through the model."""

    prompt: str
    tokens: tuple[int, ...]
    response_start: int
    question: Places
    exact_question: Places
    question_spans: tuple[Span, ...]
    response: str = ""
    exact_answer: Places = ()
    answer_span: Span | None = None
    last_content: int | None = None
    cut_off: bool = False
    sample: int | None = None
    """Its number in a run's tables."""
    edits: tuple[Edit, ...] = ()

    @property
    def other_question(self) -> Places:
        """The question's tokens that are not exact ones. The chat template's are never among them."""
        exact = set(self.exact_question)
        return tuple(place for place in self.question if place not in exact)

    @property
    def response_places(self) -> Places:
        return tuple(range(self.response_start, len(self.tokens)))

    def place(self, position: str) -> int:
        """The token that a probe at `position` reads. Without an answer, that is the last token."""
        last = len(self.tokens) - 1
        answer = self.exact_answer or (last,)
        places = {
            "exact_answer": answer[-1],
            "before_answer": max(answer[0] - 1, self.response_start - 1),
            "last_token": last if self.last_content is None else self.last_content,
            "question": self.response_start - 1,
        }
        if position not in places:
            raise UserError(f"There is no position {position!r}. Choose from: {', '.join(places)}.")
        return places[position]

    def block(
        self,
        keys: Iterable[int],
        *,
        readers: Iterable[int] | None = None,
        layers: Iterable[int] | None = None,
        heads: Iterable[int] | None = None,
    ) -> Transcript:
        """Stop `readers` (all later tokens) from attending to `keys`, before the softmax."""
        return replace(self, edits=(*self.edits, Block(**_where(keys, readers, layers, heads))))

    def scale(
        self,
        keys: Iterable[int],
        factor: float | Tensor,
        *,
        readers: Iterable[int] | None = None,
        layers: Iterable[int] | None = None,
        heads: Iterable[int] | None = None,
    ) -> Transcript:
        """Multiply the attention of `readers` (all later tokens) to `keys`, after the softmax."""
        edit = Scale(factor=factor, **_where(keys, readers, layers, heads))
        return replace(self, edits=(*self.edits, edit))

    def patch(self, places: Iterable[int], tokens: Sequence[int]) -> Transcript:
        """Put `tokens` where the prompt's `places` were. Later tokens move if the lengths differ.

        Each run of adjacent places takes its share of the new tokens, in order.
        """
        old = sorted(set(places))
        if self.edits:
            raise UserError("Patching moves tokens, so patch first, and block or scale afterwards.")
        if not old or old[0] < 0 or old[-1] >= self.response_start:
            raise UserError("Choose one or more of the prompt's tokens to patch.")
        pieces: list[Sequence[int]] = [(token,) for token in self.tokens]
        for rank, place in enumerate(old):
            pieces[place] = tokens[rank * len(tokens) // len(old) : (rank + 1) * len(tokens) // len(old)]
        starts = [0, *accumulate(map(len, pieces))]

        def moved(group: Places) -> Places:
            return tuple(new for place in group for new in range(starts[place], starts[place + 1]))

        return replace(
            self,
            tokens=tuple(token for piece in pieces for token in piece),
            response_start=starts[self.response_start],
            question=moved(self.question),
            exact_question=moved(self.exact_question),
            exact_answer=moved(self.exact_answer),
            last_content=None if self.last_content is None else starts[self.last_content],
        )

    def ids(self, places: Iterable[int]) -> tuple[int, ...]:
        return tuple(self.tokens[place] for place in places)

    def as_json(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Transcript:
        return cls(**{name: _tuples(value) for name, value in stored.items()})


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _where(*choices: Iterable[int] | None) -> dict[str, Any]:
    names = ("keys", "readers", "layers", "heads")
    return {
        name: None if chosen is None else tuple(dict.fromkeys(map(int, chosen)))
        for name, chosen in zip(names, choices, strict=True)
    }
