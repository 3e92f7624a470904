"""A trace for each run and a span for each step, sent to an OpenTelemetry collector."""

from __future__ import annotations

from typing import TYPE_CHECKING

from barca import hookimpl
from barca_otel.outbox import outbox

if TYPE_CHECKING:
    from barca.config import Config
    from barca.runs import Event, RunReport

BARCA_SETTINGS = {"wait": str}
BARCA_ENABLED_BY = (
    "OTEL_EXPORTER_OTLP_ENDPOINT",
    "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
    "OTEL_TRACES_EXPORTER",
)
_TRACED = ("run_started", "step_started", "step_finished", "run_finished")


@hookimpl
def barca_configure(config: Config) -> None:
    outbox.configure(config, config.section("otel", BARCA_SETTINGS).get("wait"))


@hookimpl
def barca_event(event: Event) -> None:
    if event.type in _TRACED:
        outbox.send(event.as_json())


@hookimpl
def barca_run_ending(report: RunReport) -> None:
    record = report.record
    counts = {"executed": record.steps_executed or 0, "cached": record.steps_cached or 0}
    outbox.send({"type": "run_ending", "run_id": record.run_id, "error": record.error, **counts})
