"""A request on its way through the engine."""

import random
from dataclasses import dataclass

import torch
from torch import Tensor

from anchorlens.edits import Block, Edit
from anchorlens.engine.cache import ROOT, Node, PrefixCache
from anchorlens.engine.requests import Request, Result


class Job:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.tokens = list(request.tokens)
        self.prompt_length = len(self.tokens)
        self.unread = set(request.read)
        self.next_prediction = self._first_prediction()
        """The first place whose next-token distribution is still wanted."""
        self.hidden, self.edits = self._split_edits()
        end = self.prompt_length if self.next_prediction is not None else max(self.unread) + 1
        self.places = [place for place in range(end) if place not in self.hidden]
        """The tokens to compute, in order. `slots` holds those that have been scheduled."""
        self.slots: list[int] = []
        self.first_edited = min(map(_first_reader, self.edits), default=self.longest)
        self.random = random.Random(request.decoding.seed) if request.decoding else None
        self.may_continue = request.decoding is not None
        self.cut_off = False
        self.done = False
        self.error: Exception | None = None
        self.states: dict[int, Tensor] = {}
        self.token_scores: list[list[float]] = []
        self.watched = torch.empty(0)

    @property
    def new_tokens(self) -> list[int]:
        return self.tokens[self.prompt_length :]

    @property
    def longest(self) -> int:
        decoding = self.request.decoding
        return self.prompt_length + (decoding.max_new_tokens if decoding else 0)

    @property
    def unscheduled(self) -> int:
        return len(self.places) - len(self.slots)

    def predicts_at(self, place: int) -> bool:
        return self.next_prediction is not None and place >= self.next_prediction

    def join_prefix(self, cache: PrefixCache) -> None:
        """Take over the tokens that others have computed, up to the first that yields something."""
        for place in self.places:
            if place in self.unread or self.predicts_at(place):
                return
            node = self._node(place)
            slot = cache.join(node) if node else None
            if slot is None:
                return
            self.slots.append(slot)

    def schedule(self, cache: PrefixCache, most: int) -> "Piece":
        start = len(self.slots)
        for place in self.places[start : start + most]:
            self.slots.append(cache.allocate(self._node(place)))
        return Piece(self, start, len(self.slots))

    def extend(self, token: int) -> None:
        """Append a token that the model chose."""
        decoding = self.request.decoding
        assert decoding is not None
        place = len(self.tokens)
        self.tokens.append(token)
        stopped = decoding.stop is not None and decoding.stop(self.new_tokens)
        self.cut_off = not stopped and len(self.tokens) >= self.longest
        self.may_continue = not (stopped or self.cut_off)
        if self.request.read:
            self.unread.add(place)
        if not (self.may_continue or self.request.watch):
            self.next_prediction = None
        if self.unread or self.next_prediction is not None:
            self.places.append(place)

    def result(self) -> Result:
        if self.error:
            raise self.error
        scores = torch.tensor(self.token_scores, dtype=torch.float32).reshape(-1, 4)
        return Result(self.new_tokens, self.cut_off, self.states, scores, self.watched)

    def _node(self, place: int) -> Node | None:
        if place >= self.first_edited:
            return None
        return (self.slots[-1] if self.slots else ROOT, self.tokens[place], place)

    def _first_prediction(self) -> int | None:
        if self.request.score_from is not None:
            return self.request.score_from - 1
        return self.prompt_length - 1 if self.request.decoding else None

    def _split_edits(self) -> tuple[set[int], list[Edit]]:
        """A token that nobody may attend to, and that yields nothing, needs no computing."""
        hidden: set[int] = set()
        remaining: list[Edit] = []
        for edit in self.request.edits:
            if isinstance(edit, Block) and edit.is_total:
                needed = tuple(key for key in edit.keys if key in self.unread or self.predicts_at(key))
                hidden.update(set(edit.keys) - set(needed))
                edit = Block(keys=needed)
            if edit.keys and edit.readers != ():
                remaining.append(edit)
        return hidden, remaining


@dataclass(frozen=True)
class Piece:
    """The part `places[start:stop]` of a job that one pass computes."""

    job: Job
    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start

    @property
    def places(self) -> list[int]:
        return self.job.places[self.start : self.stop]


def _first_reader(edit: Edit) -> int:
    return max(min(edit.keys) + 1, min(edit.readers) if edit.readers else 0)
