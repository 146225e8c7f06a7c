"""The one thread that runs the model. Requests join its batches and leave them at any step."""

import asyncio
import logging
import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from anchorlens.engine.conductor import Conductor, Routine, Ticket
from anchorlens.server.guards import Refused

log = logging.getLogger(__name__)


class Batcher:
    def __init__(self, new_conductor: Callable[[], Conductor], max_queue: int) -> None:
        self.admitted = 0
        self._new_conductor, self._max_queue = new_conductor, max_queue
        self._conductor = new_conductor()
        self._orders: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._futures: dict[Ticket, asyncio.Future[Any]] = {}
        self.thread = threading.Thread(target=self._work, name="engine", daemon=True)

    def stop(self) -> None:
        self._orders.put(None)
        self.thread.join()

    @contextmanager
    def places(self, count: int) -> Iterator[None]:
        """Hold places in the bounded queue. An idle server takes a batch of any allowed size."""
        if self.admitted and self.admitted + count > self._max_queue:
            raise Refused(
                429, "The queue is full. Try again shortly.", code="queue_full", headers={"Retry-After": "1"}
            )
        self.admitted += count
        try:
            yield
        finally:
            self.admitted -= count

    async def run(self, routine: Routine[Any]) -> Any:
        """Cancelling this takes the routine out of the batch."""
        future = asyncio.get_running_loop().create_future()
        self._orders.put(partial(self._start, routine, future))
        try:
            return await future
        except asyncio.CancelledError:
            self._orders.put(partial(self._cancel, future))
            raise

    def _work(self) -> None:
        while True:
            while not (self._conductor.busy and self._orders.empty()):
                if (order := self._orders.get()) is None:
                    return
                order()
            try:
                for ticket in self._conductor.step():
                    self._deliver(ticket)
            except Exception as error:
                # One bad pass must not take the server down. Its requests fail, and the next start afresh.
                log.exception("A pass failed.")
                for ticket in list(self._futures):
                    ticket.error = RuntimeError(type(error).__name__)
                    self._deliver(ticket)
                self._conductor = self._new_conductor()

    def _start(self, routine: Routine[Any], future: asyncio.Future[Any]) -> None:
        ticket = self._conductor.start(routine)
        self._futures[ticket] = future
        if ticket.done:
            self._deliver(ticket)

    def _cancel(self, future: asyncio.Future[Any]) -> None:
        for ticket in [ticket for ticket, own in self._futures.items() if own is future]:
            self._conductor.cancel(ticket)
            del self._futures[ticket]

    def _deliver(self, ticket: Ticket) -> None:
        future = self._futures.pop(ticket)

        def settle() -> None:
            if not future.done():
                future.set_exception(ticket.error) if ticket.error else future.set_result(ticket.outcome)

        future.get_loop().call_soon_threadsafe(settle)
