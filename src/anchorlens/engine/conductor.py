"""Runs work whose later requests depend on earlier results, many at once in the same batches."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from anchorlens.engine.jobs import Job
from anchorlens.engine.requests import Request, Result
from anchorlens.engine.session import Session

T = TypeVar("T")
Routine = Generator[list[Request], list[Result], T]
"""Yields requests, is sent their results, and in the end returns its outcome."""


@dataclass(eq=False)
class Ticket:
    routine: Routine[Any]
    jobs: list[Job] = field(default_factory=list)
    done: bool = False
    outcome: Any = None
    error: Exception | None = None


class Conductor:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._tickets: dict[Job, Ticket] = {}

    @property
    def busy(self) -> bool:
        return bool(self._tickets)

    def start(self, routine: Routine[Any]) -> Ticket:
        ticket = Ticket(routine)
        self._advance(ticket)
        return ticket

    def cancel(self, ticket: Ticket) -> None:
        for job in ticket.jobs:
            self._session.cancel(job)
            self._tickets.pop(job, None)
        ticket.jobs, ticket.done = [], True

    def step(self) -> list[Ticket]:
        """Run one pass, and return the tickets that ended, well or with an error of their own."""
        touched = dict.fromkeys(self._tickets.pop(job) for job in self._session.step())
        for ticket in touched:
            if all(job.done for job in ticket.jobs):
                self._advance(ticket)
        return [ticket for ticket in touched if ticket.done]

    def run(self, routines: Iterable[Routine[T]]) -> Iterator[tuple[int, T]]:
        """Outcomes with their indexes, as they finish."""
        indexes: dict[Ticket, int] = {}
        try:
            for index, routine in enumerate(routines):
                indexes[self.start(routine)] = index
            ended = [ticket for ticket in indexes if ticket.done]
            while indexes:
                for ticket in ended or self.step():
                    if ticket.error:
                        raise ticket.error
                    yield indexes.pop(ticket), ticket.outcome
                ended = []
        finally:
            for ticket in indexes:
                self.cancel(ticket)

    def _advance(self, ticket: Ticket) -> None:
        finished, ticket.jobs = ticket.jobs, []
        try:
            results = [job.result() for job in finished]
            requests = ticket.routine.send(results) if finished else next(ticket.routine)
            while not requests:
                requests = ticket.routine.send([])
            for request in requests:
                ticket.jobs.append(self._session.add(request, urgent=bool(finished)))
                self._tickets[ticket.jobs[-1]] = ticket
        except StopIteration as stop:
            ticket.done, ticket.outcome = True, stop.value
        except Exception as error:
            self.cancel(ticket)
            ticket.error = error
