"""Prometheus metrics. Labels come from fixed sets, never from a request's content."""

import os

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
    multiprocess,
)

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        # For figures drawn from patients' results, which only an audit key may see.
        self.audit_registry = CollectorRegistry()
        self.requests = Counter(
            "renalcast_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self.seconds = Histogram(
            "renalcast_request_seconds",
            "Time to answer, commit included.",
            ["route"],
            buckets=_SECONDS,
            registry=registry,
        )
        self.problems = Counter(
            "renalcast_problems", "Refusals and failures.", ["code"], registry=registry
        )
        self.forecasts = Counter(
            "renalcast_forecasts", "Forecasts recorded.", ["model", "version"], registry=registry
        )
        self.group_size = Histogram(
            "renalcast_forecast_group_size",
            "Forecasts computed together. Large groups mean that callers are queueing.",
            buckets=(1, 2, 4, 8, 16),
            registry=registry,
        )
        self.rejected_checkpoints = Counter(
            "renalcast_rejected_checkpoints", "New checkpoints not put to use.", registry=registry
        )
        ProcessCollector(registry=registry)

    def render(self, *, for_auditor: bool) -> bytes:
        registry = self._registry
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            registry = CollectorRegistry()
            multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        private = generate_latest(self.audit_registry) if for_auditor else b""
        return generate_latest(registry) + private
