"""Starting, following and stopping runs."""

import pytest
from harness import eventually
from prometheus_client.parser import text_string_to_metric_families

PIPELINE = """
    @asset
    def out():
        called("out"); print("hello\\nworld"); return 1
    @asset(inputs={"o": out})
    def broken(o):
        print("about to"); raise ValueError("no")
    @asset(partitions={"k": partitions(["a", "b", "c"])})
    def rows(k):
        called(k); return k * 200_000
    @task
    def slow():
        called("slow"); wait_for("go")
    @sensor(freshness=Schedule("* * * * *"))
    def feed():
        return 1
    @asset(inputs={"f": feed})
    def follower(f):
        return f
"""


@pytest.fixture
def server(project, serve):
    project.pipeline(PIPELINE)
    return serve()


def test_a_run_reads_the_same_after_a_restart(server, serve):
    run = server.run("out", "broken")
    path = f"/runs/{run['run_id']}"
    assert run["targets"] == [
        {"id": "pipeline.py:out", "status": "success"},
        {"id": "pipeline.py:broken", "status": "failed"},
    ]
    assert run["outcome"]["targets"]["out"] == {"status": "success", "final_output": 1}
    events = list(server.events(path + "/events"))
    assert [event.get("line", event["type"]) for _, event in events] == [
        *("run_started", "hello", "world", "step_finished"),
        *("about to", "step_finished", "run_finished"),
    ]
    assert (events[-1][1]["targets"], events[-1][1]["outcome"]) == (run["targets"], run["outcome"])
    server.stop()
    server = serve()
    assert server.get(path) == run
    assert server.get(path + "/output") == 1
    for place, (id, _) in enumerate(events):
        assert list(server.events(path + "/events", id)) == events[place + 1 :]


def test_events_of_many_steps_come_whole_and_in_order(project, serve):
    project.pipeline("""
    @asset(partitions={"k": partitions(range(700))})
    def many(k):
        if k > 250: print(k)
    """)
    server = serve()
    path = f"/runs/{server.post(targets=['many'])['run_id']}/events"
    live = list(server.events(path))
    assert live == list(server.events(path))
    assert sum(event["type"] == "step_finished" for _, event in live) == 700
    assert sorted(int(e["line"]) for _, e in live if e["type"] == "log") == list(range(251, 700))


def test_logs_can_be_narrowed_and_followed(server):
    path = f"/runs/{server.run('broken')['run_id']}/logs"
    assert [line["line"] for line in server.get(path, step="out")["logs"]] == ["hello", "world"]
    assert server.get(path, after=server.get(path)["cursor"])["logs"] == []


def test_options_output_and_retry(project, server):
    run = server.run("rows", partition={"k": ["a", "b"]}, refresh=["rows"])
    path = f"/runs/{run['run_id']}"
    assert server.http.get(path + "/output").status_code == 400
    assert server.get(path + "/output", partition="k=b") == "b" * 200_000
    assert server.finished(server.post(path + "/retry"))["steps_executed"] == 0
    server.finished(server.post(path + "/retry?again=true"))
    assert project.calls() == ["a", "a", "b", "b"]
    shown = server.run("rows", partition="k=a", values=True)["outcome"]["final_output"]
    assert shown == {"k=a": "a" * 200_000}


def test_a_dry_run_runs_and_records_nothing(project, server):
    assert server.run("out", dry_run=True)["outcome"]["summary"]["will_run"] == 1
    assert (project.calls(), server.get("/runs")["total"]) == ([], 0)


def test_runs_of_the_command_line_are_visible(project, server):
    seen = server.service.feed.latest
    id = project.json("get", "out")["run_id"]
    assert [run["run_id"] for run in server.get("/runs")["runs"]] == [id]
    assert server.get(f"/runs/{id}")["targets"] == [{"id": "pipeline.py:out", "status": "success"}]
    assert [e["line"] for _, e in server.events(f"/runs/{id}/events") if "line" in e] == [
        "hello",
        "world",
    ]
    assert server.get(f"/runs/{id}/output") == 1
    server.advance(0)
    heard = [(e["type"], e["run_id"]) for _, e in server.service.feed.after(seen)]
    assert heard == [("run_started", id), ("run_finished", id)]


def test_listing_and_idle_ticks(server, serve):
    busy, idle = server.tick(), server.tick()
    server.advance(1)
    failed = server.run("broken")

    def ids(**filters):
        return [run["run_id"] for run in server.get("/runs", **filters)["runs"]]

    assert ids() == [failed["run_id"], idle["run_id"], busy["run_id"]]
    assert ids(idle=False) == [failed["run_id"], busy["run_id"]]
    assert ids(limit=1, offset=1) == [idle["run_id"]]
    assert ids(status="failed") == ids(target="broken") == ids(triggered_by="api") == ids()[:1]
    assert ids(since="2026-06-01T12:02:00Z") == ids()[:2]
    server.stop()
    again = serve().get(f"/runs/{idle['run_id']}")
    assert again["targets"] == idle["targets"] == busy["targets"]
    assert again["outcome"]["targets"] == idle["outcome"]["targets"]


def test_the_queue_keeps_its_order_and_runs_can_be_cancelled(project, serve):
    project.pipeline(PIPELINE)
    server = serve(max_runs=1)
    slow, second, third = (server.post(path) for path in ("/run/slow", "/get/rows", "/get/out"))
    assert [run["position"] for run in (slow, second, third)] == [None, 1, 2]
    assert server.get("/runs", status="pending")["total"] == 2
    eventually(project.all_calls)
    for run in (second, slow):
        assert server.http.delete(f"/runs/{run['run_id']}").json()["status"] == "cancelled"
    assert server.finished(third)["status"] == "success"
    assert server.http.delete(f"/runs/{third['run_id']}").status_code == 409
    assert project.calls() == ["out", "slow"]


def test_metrics(server):
    server.run("broken"), server.tick()
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    samples = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
    assert samples["barca_runs_total", "failed", "api"] == 1
    assert samples["barca_steps_total", "ran"] == 3
    assert samples["barca_schedule_failing", "pipeline.py:feed"] == 0


@pytest.mark.parametrize(
    ("request_line", "body", "status", "words"),
    [
        ("POST /runs", b'{"targets": ["ot"]}', 404, "Did you mean 'out'"),
        ("POST /runs", b'{"target": "out"}', 400, "body.target"),
        ("POST /runs", b'{"targets": ["slow"]}', 400, "barca run slow"),
        ("POST /runs", b'{"command": "run"}', 400, "name of a task"),
        ("POST /runs", b'{"targets": ["out"], "partition": "x=1"}', 400, "dimension"),
        ("POST /runs", b'{"files": ["../other.py"]}', 400, "pipeline.py"),
        ("POST /runs", b'{"targets": ["\\ud800"]}', 400, "body.targets"),
        ("POST /runs", b"{", 400, "JSON"),
        ("POST /runs", b"\xff", 400, "body"),
        ("POST /runs", b"[" * 100_000, 400, "body"),
        ("POST /runs", b" " * (2**20 + 1), 413, "1 MB"),
        ("GET /runs?limit=-1", b"", 400, "limit"),
        ("GET /runs/nope", b"", 404, "nope"),
        ("GET /runs/%00/events", b"", 404, "no run"),
        ("GET /nowhere", b"", 404, "/nowhere"),
        ("PUT /runs", b"", 405, "PUT"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_refused_with_the_envelope(server, request_line, body, status, words):
    reply = server.http.request(*request_line.split(), content=body)
    envelope = reply.json()
    assert (reply.status_code, envelope["code"], envelope["kind"]) == (status, 2, "usage")
    assert words in envelope["error"] + envelope["remediation"]
    assert server.get("/runs")["total"] == 0


def test_a_short_form_can_be_followed_by_the_short_routes(server):
    good, bad = (server.finished(server.post(f"/get/{n}"))["run_id"] for n in ("out", "broken"))
    done, failed = server.get(f"/status/{good}"), server.get(f"/status/{bad}")
    assert (done["status"], done["result"]["steps_executed"]) == ("complete", 1)
    assert (failed["status"], failed["result"]) == ("failed", None)
    assert "ValueError" in failed["error"]
    assert list(server.events(f"/events/{good}")) == list(server.events(f"/runs/{good}/events"))
    assert {run["id"] for run in server.get("/runs")["runs"]} == {good, bad}
