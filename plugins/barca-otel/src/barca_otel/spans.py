"""Makes spans of the events of runs."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass, field
from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider
from opentelemetry.trace import Span, StatusCode, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

import barca
from barca.records import storable

Event = dict[str, Any]  # `barca.runs.Event.as_json()`, and the time `at` which it happened.


@dataclass
class _Run:
    span: Span
    error: str | None = None
    running: dict[tuple[str, str], Event] = field(default_factory=dict)  # Each step's first start.


class _Ended(SpanProcessor):
    """The SDK's batching processor would drop spans when steps end faster than they are sent."""

    def __init__(self) -> None:
        self.spans: list[ReadableSpan] = []

    def on_end(self, span: ReadableSpan) -> None:
        self.spans.append(span)


def _nanoseconds(seconds: float) -> int:
    return int(seconds * 1e9)


def _attributes(given: dict[str, str | int | None]) -> dict[str, str | int]:
    return {
        f"barca.{name}": storable(value) if isinstance(value, str) else value
        for name, value in given.items()
        if value is not None and value != ""
    }


def _end(span: Span, status: str, is_error: bool, error: str | None, at: float) -> None:
    span.set_attribute("barca.status", status)
    if is_error:
        span.set_status(StatusCode.ERROR, storable(error or status))
    span.end(_nanoseconds(at))


def _callers_trace() -> Context:
    """That of the job that started the command, if it says."""
    carrier = {name: os.environ.get(name.upper(), "") for name in ("traceparent", "tracestate")}
    return TraceContextTextMapPropagator().extract(carrier)


class Traces:
    def __init__(self) -> None:
        is_named = SERVICE_NAME in OTELResourceDetector().detect().attributes
        resource = Resource.create({} if is_named else {SERVICE_NAME: "barca"})
        provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._ended = _Ended()
        provider.add_span_processor(self._ended)
        self._tracer = provider.get_tracer("barca", barca.__version__)
        self._runs: dict[str, _Run] = {}

    def take(self) -> list[ReadableSpan]:
        """The spans that have ended since this was last asked."""
        spans, self._ended.spans = self._ended.spans, []
        return spans

    def add(self, event: Event) -> None:
        match event["type"], self._runs.get(event["run_id"]):
            case "run_started", _:
                self._start_run(event)
            case "step_started", _Run() as run:
                first = run.running.setdefault((event["node_id"], event["key"]), event)
                first["attempt"] = event["attempt"]
            case "step_finished", _Run() as run:
                self._finish_step(run, event)
            case "run_ending", _Run() as run:
                run.error = event["error"]
                counts = {f"steps.{name}": event[name] for name in ("executed", "cached")}
                run.span.set_attributes(_attributes(counts))
            case "run_finished", _Run():
                self._finish_run(event["run_id"], event["status"], event["at"])

    def interrupt_all(self) -> None:
        """The process that ran them has died."""
        for run_id in list(self._runs):
            self._finish_run(run_id, "interrupted", time.time())

    def _start_run(self, event: Event) -> None:
        about = ("run_id", "command", "target", "triggered_by", "env")
        span = self._tracer.start_span(
            storable(f"{event['command']} {event['target'] or 'all'}"),
            # A server's runs are no part of the job that started the server.
            _callers_trace() if event["triggered_by"] == "manual" else Context(),
            attributes=_attributes({name: event[name] for name in about}),
            start_time=_nanoseconds(event["at"]),
        )
        self._runs[event["run_id"]] = _Run(span)

    def _start_step(self, run: _Run, event: Event, at: float, attempts: int) -> Span:
        about = {"run_id": event["run_id"], "node": event["node_id"], "key": event["key"]}
        return self._tracer.start_span(
            storable(event["node_id"].rpartition(":")[2]),
            set_span_in_context(run.span),
            attributes=_attributes({**about, "attempts": attempts}),
            start_time=_nanoseconds(at),
        )

    def _finish_step(self, run: _Run, event: Event) -> None:
        first = run.running.pop((event["node_id"], event["key"]), None)
        attempts, started = first["attempt"] if first else 0, event["started"]
        if attempts > 1 and first:  # The event's own times are those of the last attempt.
            started, ended = first["at"], event["at"]
        else:
            ended = started + event["elapsed_seconds"]
        span = self._start_step(run, event, started, attempts)
        _end(span, event["status"], event["status"] == "failed", event["error"], ended)

    def _finish_run(self, run_id: str, status: str, at: float) -> None:
        run = self._runs.pop(run_id)
        for first in run.running.values():
            _end(
                self._start_step(run, first, first["at"], first["attempt"]), status, True, None, at
            )
        _end(run.span, status, status != "success", run.error, at)
