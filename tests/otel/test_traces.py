"""Spans arrive at an OTLP receiver on loopback. Each test sets the endpoint to its own."""

import socket

import psutil
import pytest
from harness import Receiver, eventually
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

PIPELINE = """
    @asset
    def rows(): return 1
    @asset(inputs={"rows": rows}, partitions={"n": partitions([1, 2])}, retries=2, retry_backoff=0)
    def part(rows, n):
        assert n == 1, "not \\udc80 two"
    @asset(partitions={"n": partitions(range(3000))})
    def many(n): return n
    @task
    def slow(): called("slow"); wait_for("go")
"""
TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


def plain(attributes):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in attributes}


class Collector(Receiver):
    @property
    def resources(self):
        requests = map(ExportTraceServiceRequest.FromString, list(self.bodies))
        return [resource for request in requests for resource in request.resource_spans]

    @property
    def spans(self):
        return [span for r in self.resources for scope in r.scope_spans for span in scope.spans]

    def trace(self, name):
        """The run's span, and those of its steps."""
        [run] = eventually(lambda: [span for span in self.spans if span.name == name])
        return run, [span for span in self.spans if span.parent_span_id == run.span_id]


@pytest.fixture
def collector(project):
    project.pipeline(PIPELINE)
    project.env = {k: v for k, v in project.env.items() if not k.startswith(("OTEL_", "TRACE"))}
    with Collector() as collector:
        project.env.update(OTEL_EXPORTER_OTLP_ENDPOINT=collector.url, NO_PROXY="127.0.0.1")
        yield collector


def exporters(project):
    log = str(project.root / ".barca/otel.log")
    return [p for p in psutil.process_iter(["cmdline"]) if log in (p.info["cmdline"] or ())]


def test_a_run_is_a_trace_and_each_step_a_span(project, collector):
    project.env.update(
        OTEL_SERVICE_NAME="shop",
        OTEL_RESOURCE_ATTRIBUTES="team=data",
        OTEL_EXPORTER_OTLP_HEADERS="x-key=secret",
        TRACEPARENT=f"00-{TRACE}-{CALLER}-01",
    )
    run_id = project.json("get", "part", code=1)["run_id"]
    run, steps = collector.trace("get part")
    assert (run.trace_id.hex(), run.parent_span_id.hex()) == (TRACE, CALLER)
    assert plain(run.attributes) == {
        "barca.run_id": run_id, "barca.command": "get", "barca.target": "part",
        "barca.triggered_by": "manual", "barca.env": "default", "barca.status": "failed",
        "barca.steps.executed": 3, "barca.steps.cached": 0,
    }  # fmt: skip
    assert "part[n=2]" in run.status.message
    about = {(s.name, plain(s.attributes).get("barca.key")): s for s in steps}
    assert {step: span.status.code for step, span in about.items()} == {
        ("rows", None): 0, ("part", "n=1"): 0, ("part", "n=2"): 2
    }  # fmt: skip
    failed = about["part", "n=2"]
    assert "two" in failed.status.message and plain(failed.attributes)["barca.attempts"] == 2
    assert run.start_time_unix_nano < failed.start_time_unix_nano < failed.end_time_unix_nano
    resource = plain(collector.resources[0].resource.attributes)
    assert (resource["service.name"], resource["team"]) == ("shop", "data")
    _, path, headers = collector.asked[0]
    assert (path, headers["x-key"]) == ("/v1/traces", "secret")
    eventually(lambda: not exporters(project))


def test_a_command_can_wait_for_its_spans_and_a_large_run_loses_none(project, collector):
    project.env["BARCA_OTEL_WAIT"] = "100s"
    project.barca("get", "many")
    assert len(collector.spans) == 3001
    assert plain(collector.resources[0].resource.attributes)["service.name"] == "barca"


def test_a_run_that_is_killed_is_interrupted(project, collector):
    process = project.start("run", "slow")
    eventually(lambda: project.all_calls() and project.json("history")["runs"])
    process.kill()
    run, [step] = collector.trace("run slow")
    assert (run.status.message, step.name, step.status.message) == (
        "interrupted",
        "slow",
        "interrupted",
    )


def test_a_command_ends_while_the_collector_hangs(project, collector):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        project.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{silent.getsockname()[1]}"
        project.env.update(OTEL_EXPORTER_OTLP_TIMEOUT="1000", BARCA_OTEL_WAIT="0")
        assert project.barca("get", "many").stderr == ""
        [exporter] = exporters(project)
        exporter.kill()


def test_spans_that_are_refused_are_logged(project, collector):
    collector.answers.append(400)
    project.env["BARCA_OTEL_WAIT"] = "100s"
    assert project.get("rows") == 1
    assert "spans were not delivered" in project.read(".barca/otel.log")


def test_it_costs_nothing_unless_it_is_asked_for(project, collector):
    project.env["BARCA_OTEL_WAIT"] = "100s"
    project.env["OTEL_EXPORTER_OTLP_PROTOCOL"] = "pigeon"
    assert project.barca("get", "rows").stderr.count("'pigeon' is not one of") == 1
    project.env.update(OTEL_EXPORTER_OTLP_PROTOCOL="", OTEL_SDK_DISABLED="true")
    assert project.barca("get", "rows").stderr == "" and collector.asked == []
    del project.env["OTEL_EXPORTER_OTLP_ENDPOINT"]
    listing = "import sys, barca; barca.get('rows'); print(*sys.modules)"
    assert "otel" not in project.python(listing)
