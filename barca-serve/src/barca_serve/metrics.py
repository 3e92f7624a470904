"""What Prometheus scrapes."""

from __future__ import annotations

from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from barca_views import Document

_SECONDS = (0.01, 0.1, 1, 10, 60, 600, 3600)
_JOB_GAUGES = {
    "failures": "Failed ticks in a row",
    "failing": "1 at the failure cap",
    "paused": "1 while paused",
}


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        ours: dict[str, Any] = {"namespace": "barca", "registry": self._registry}
        self.runs = Counter("runs", "Finished runs", ["status", "triggered_by"], **ours)
        self.seconds = Histogram("run_seconds", "How long runs took", buckets=_SECONDS, **ours)
        self.steps = Counter("steps", "Steps that were not served from cache", ["status"], **ours)
        self.skips = Counter("ticks_skipped", "Ticks that were skipped", ["reason"], **ours)

    def render(self, health: Document, jobs: list[Document]) -> bytes:
        now = CollectorRegistry()
        present: dict[str, Any] = {"namespace": "barca", "registry": now}
        for state in ("queued", "running"):
            Gauge(f"runs_{state}", f"Runs {state} now", **present).set(health["queue"][state])
        Gauge("load_errors", "Errors in source files", **present).set(len(health["load_errors"]))
        for name, text in _JOB_GAUGES.items():
            gauge = Gauge(f"schedule_{name}", text, ["node"], **present)
            for job in jobs:
                gauge.labels(job["id"]).set(job[name])
        return generate_latest(self._registry) + generate_latest(now)
