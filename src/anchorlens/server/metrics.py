"""What /metrics shows."""

import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from anchorlens.detectors.assessor import Assessment
from anchorlens.engine import Engine
from anchorlens.server.batcher import Batcher


class Metrics:
    def __init__(self, batcher: Batcher, engine: Engine) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "anchorlens_requests", "Requests answered", ["route", "status"], registry=registry
        )
        self.seconds = Histogram("anchorlens_request_seconds", "Time to answer", ["route"], registry=registry)
        self._responses = Counter("anchorlens_responses", "Responses scored", ["outcome"], registry=registry)
        queued = Gauge("anchorlens_queued", "Responses in work or waiting", registry=registry)
        queued.set_function(lambda: batcher.admitted)
        tokens = Gauge("anchorlens_tokens_computed", "Tokens run through the model so far", registry=registry)
        tokens.set_function(lambda: engine.tokens_computed)

    def counted(self, seen: Assessment) -> Assessment:
        self._responses.labels(
            "not_valid" if not seen.valid else "flagged" if seen.flagged else "passed"
        ).inc()
        return seen


class Metered:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 500

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, noting)
        finally:
            # By route and not by path, or every made-up path would add a series.
            route = getattr(scope.get("route"), "path", "other")
            self._metrics.requests.labels(route, status).inc()
            self._metrics.seconds.labels(route).observe(time.perf_counter() - started)
