"""Continuous batching: decides which tokens each pass computes."""

import logging
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch

from anchorlens.edits import Edit
from anchorlens.engine.cache import SPARE_TOKENS, PrefixCache
from anchorlens.engine.hardware import cache_bytes, is_out_of_memory, tokens_per_pass
from anchorlens.engine.jobs import Job, Piece
from anchorlens.engine.requests import Request, Result, Taps
from anchorlens.engine.runner import Harvest, Runner
from anchorlens.engine.sampling import absorb_logits, require_finite
from anchorlens.errors import NeedsFastPath, TooLong, UserError

log = logging.getLogger(__name__)

_NO_MEMORY = "The device ran out of memory. Free some, or use a smaller model or shorter prompts."


class Engine:
    def __init__(self, runner: Runner, *, packs: bool = True) -> None:
        self.runner = runner
        self.anatomy = runner.anatomy
        self.packs = packs
        """False for a model that only the slow path serves."""
        self.tokens_per_pass = tokens_per_pass(runner.device)
        token_bytes = self.anatomy.cached_values_per_token * runner.model.dtype.itemsize
        self.most_cached_tokens = cache_bytes(runner.device) // token_bytes
        self.tokens_computed = 0

    def stream(self, requests: Sequence[Request], taps: Taps) -> Iterator[tuple[int, Result]]:
        """Results with their indexes, as they finish. The batches depend on `requests` alone."""
        predicts = any(request.decoding or request.score_from is not None for request in requests)
        return Session(self, taps, predicts=predicts).stream(requests)

    def run(self, requests: Sequence[Request], taps: Taps) -> list[Result]:
        results = dict(self.stream(requests, taps))
        return [results[index] for index in range(len(requests))]

    def require_editable(self) -> None:
        if not self.packs:
            raise NeedsFastPath(
                f"{type(self.runner.model).__name__} runs on the slow path, which can only block tokens "
                "for all readers, layers and heads. Finer edits need a model with an attention interface."
            )


class Session:
    """Jobs that share one prefix cache. They may be added and cancelled between steps."""

    def __init__(
        self, engine: Engine, taps: Taps, *, predicts: bool = True, spare: int = SPARE_TOKENS
    ) -> None:
        self._engine = engine
        self._taps = taps
        self._depth = engine.anatomy.layers if predicts else max(taps.layers, default=0) + 1
        self._spare = spare
        self._halvings = 0
        self._cache = self._new_cache()
        self._waiting: deque[Job] = deque()
        self._running: dict[Job, int] = {}
        """With the number of cache slots that each may come to need."""

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._running)

    def add(self, request: Request, *, urgent: bool = False) -> Job:
        """An urgent job goes first, as suits one whose prefix has just been computed."""
        job = Job(request)
        self._check(job)
        (self._waiting.appendleft if urgent else self._waiting.append)(job)
        return job

    def cancel(self, job: Job) -> None:
        if job in self._running:
            self._retire(job)
        elif not job.done:
            self._waiting.remove(job)
        job.done = True

    def stream(self, requests: Sequence[Request]) -> Iterator[tuple[int, Result]]:
        indexes: dict[Job, int] = {}
        try:
            for index, request in enumerate(requests):
                indexes[self.add(request)] = index
            while self.busy:
                for job in self.step():
                    yield indexes.pop(job), job.result()
        finally:
            for job in indexes:
                self.cancel(job)

    def differentiate(self, requests: Sequence[Request]) -> list[Result]:
        """States that carry gradients back to the factors of the requests' `Scale` edits."""
        self._engine.require_editable()
        jobs = [Job(request) for request in requests]
        # What comes before the first edit has no gradient, so it is computed without a graph.
        unedited = [
            replace(job.request, tokens=job.tokens[: job.first_edited], edits=(), read=[job.first_edited - 1])
            for job in jobs
            if 0 < job.first_edited < job.prompt_length and not job.hidden
        ]
        deque(self.stream(unedited), maxlen=0)
        pieces, cache = [], self._cache
        try:
            for job in jobs:
                self._check(job)
                job.join_prefix(self._cache)
                pieces.append(job.schedule(self._cache, sys.maxsize))
            with torch.enable_grad():
                self._absorb(self._packed(pieces))
        except torch.OutOfMemoryError as error:
            raise TooLong(_NO_MEMORY) from error
        finally:
            for job in jobs:
                cache.release(job.slots)
        return [job.result() for job in jobs]

    @torch.no_grad()
    def step(self) -> list[Job]:
        """Run one pass, and return the jobs that it finished."""
        plainly = bool(self._waiting) and not self._fits_packed(self._waiting[0])
        try:
            if plainly:
                return self._step_plainly(self._waiting[0])
            pieces = self._next_pieces()
            self._absorb(self._packed(pieces))
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            return self._give_up_first() if plainly else self._shrink()
        finished = [piece.job for piece in pieces if not piece.job.unscheduled]
        for job in finished:
            self._retire(job)
        if not self.busy:
            self._halvings = 0
        return finished

    def _packed(self, pieces: list[Piece]) -> Harvest:
        self._engine.tokens_computed += sum(map(len, pieces))
        try:
            return self._engine.runner.packed(pieces, self._cache, self._taps, self._depth)
        except BaseException:
            # The prefix tree already names tokens that this pass never finished.
            self._forget_cache()
            raise

    def _next_pieces(self) -> list[Piece]:
        room = self._tokens_per_pass
        pieces = []
        for job in self._running:
            if room > 0:
                pieces.append(job.schedule(self._cache, room))
                room -= len(pieces[-1])
        reserved = sum(self._running.values())
        while room > 0 and self._waiting and self._fits_packed(job := self._waiting[0]):
            job.join_prefix(self._cache)
            need = job.longest - len(job.slots)
            if self._running and reserved + need > self._most_cached_tokens:
                self._cache.release(job.slots)
                job.slots = []
                break
            self._running[self._waiting.popleft()] = need
            reserved += need
            pieces.append(job.schedule(self._cache, room))
            room -= len(pieces[-1])
        return pieces

    def _step_plainly(self, job: Job) -> list[Job]:
        length = len(job.places)
        self._engine.tokens_computed += length
        self._absorb(self._engine.runner.plain(job, self._taps, self._depth))
        if len(job.places) > length:
            return []
        job.done = True
        return [self._waiting.popleft()]

    def _absorb(self, harvest: Harvest) -> None:
        if harvest.states is not None:
            require_finite(harvest.states.detach().amax() + harvest.states.detach().amin())
            for (job, place, _), state in zip(harvest.reads, harvest.states.unbind(), strict=True):
                job.states[place] = state.clone()
        for job, place, _ in harvest.reads:
            job.unread.remove(place)
        if harvest.logits is not None:
            absorb_logits(harvest.predictions, harvest.logits.detach())

    def _retire(self, job: Job) -> None:
        del self._running[job]
        self._cache.release(job.slots)
        job.done = True

    def _forget_cache(self) -> None:
        """Running jobs keep their tokens and states, and queue up again to rebuild their keys."""
        for job in reversed(self._running):
            job.slots = []
            self._waiting.appendleft(job)
        self._running.clear()
        self._cache = self._new_cache()

    def _new_cache(self) -> PrefixCache:
        return PrefixCache(min(self._spare, self._most_cached_tokens // 2))

    @property
    def _tokens_per_pass(self) -> int:
        return self._engine.tokens_per_pass >> self._halvings

    @property
    def _most_cached_tokens(self) -> int:
        return self._engine.most_cached_tokens >> self._halvings

    def _shrink(self) -> list[Job]:
        if self._tokens_per_pass == 1:
            return self._give_up_first()
        self._halvings += 1
        self._forget_cache()
        log.warning("Out of memory: going on with %d tokens in a pass.", self._tokens_per_pass)
        return []

    def _give_up_first(self) -> list[Job]:
        """The job that does not fit even alone fails, and the others get full batches again."""
        self._halvings = 0
        self._forget_cache()
        job = self._waiting.popleft()
        job.done, job.error = True, TooLong(_NO_MEMORY)
        return [job]

    def _fits_packed(self, job: Job) -> bool:
        return self._engine.packs and job.longest <= self._engine.anatomy.packed_context

    def _check(self, job: Job) -> None:
        anatomy = self._engine.anatomy
        if job.longest > anatomy.context:
            raise UserError(f"{job.longest} tokens are more than the model's {anatomy.context}.")
        if job.edits and not self._fits_packed(job):
            self._engine.require_editable()
            raise NeedsFastPath(f"Finer edits work up to {anatomy.packed_context} tokens in this model.")
        for edit in job.request.edits:
            _check_edit(edit, job.longest, anatomy.layers, anatomy.heads)


def _check_edit(edit: Edit, tokens: int, layers: int, heads: int) -> None:
    for name, count in {"keys": tokens, "readers": tokens, "layers": layers, "heads": heads}.items():
        if outside := [index for index in getattr(edit, name) or () if not 0 <= index < count]:
            raise UserError(f"The edit's {name} run from 0 to {count - 1}, so {outside[0]} is not one.")
