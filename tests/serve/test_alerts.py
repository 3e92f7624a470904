"""What the webhook is told, and when."""

import json
import socket

import pytest
from harness import Receiver, eventually
from structlog.testing import capture_logs

from barca_serve.webhook import Webhook

PIPELINE = """
    @sensor(freshness=Schedule("* * * * *", max_failures=9))
    def feed(): return unseen("feed")
    @task(inputs={"f": feed})
    def send(f): assert unseen("fixed"), "<no> route"
    @task(inputs={"f": feed})
    def archive(f): assert not f, "full"
"""


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


def heard(server, receiver):
    server.stop()
    return list(map(json.loads, receiver.bodies))


def look(server, minutes):
    server.clock.now += 60 * minutes
    server.service.alert_turn()


def test_each_newly_failing_node_is_named_once(project, serve, receiver):
    project.pipeline(PIPELINE), receiver.answers.append(500)
    server = serve(webhook=receiver.url)
    first = server.tick()
    eventually(lambda: receiver.bodies)
    server.tick(), server.stop()
    server = serve(webhook=receiver.url)
    server.tick(), project.write("feed", "x"), server.tick(), server.tick()
    project.write("feed", ""), project.write("fixed", "1"), server.tick(), server.tick()
    one, two, three = heard(server, receiver)
    assert [message["event"] for message in (one, two, three)] == [
        "failing",
        "failing",
        "recovered",
    ]
    assert (one["run_id"], one["failed_node"]) == (first["run_id"], "pipeline.py:send")
    assert "<no> route" in one["error"] and "&lt;no&gt; route" in one["text"]
    assert list(two["failed_nodes"]) == ["pipeline.py:archive"] and "archive" in two["text"]


def test_a_schedule_whose_file_breaks_is_failing(project, serve, receiver):
    project.pipeline(PIPELINE), project.write("fixed", "1")
    server = serve(webhook=receiver.url)
    project.edit("feed():", "feed(:"), server.tick(), server.tick()
    project.edit("feed(:", "feed():"), server.tick()
    failing, recovered = heard(server, receiver)
    assert "pipeline.py:6: SyntaxError" in failing["text"] and recovered["event"] == "recovered"


def test_a_node_that_stays_stale_is_overdue_across_a_restart(project, serve, receiver):
    project.pipeline("@asset(alert_after='2h')\ndef out(): return open('n.txt').read()")
    project.write("n.txt", "1")
    server = serve(webhook=receiver.url)
    server.run("out"), look(server, 500), project.write("n.txt", "22"), look(server, 1)
    server.run("out"), project.write("n.txt", "333"), look(server, 119)  # Stale anew.
    look(server, 119)
    assert heard(server, receiver) == []
    server = serve(webhook=receiver.url)
    look(server, 2), look(server, 500), server.run("out"), look(server, 1)
    overdue, recovered = heard(server, receiver)
    assert overdue["text"] == "pipeline.py:out has been stale for 2h01m: file n.txt changed"
    assert (recovered["event"], recovered["node"]) == ("recovered", "pipeline.py:out")


def test_a_node_that_stays_failed_or_running_is_overdue(project, serve, receiver):
    project.pipeline("""
        @task(alert_after="1h")
        def doomed(): raise ValueError
        @task(alert_after=3600)
        def endless(): wait_for("never")
        @task(alert_after="1h")
        def idle(): pass
    """)
    server = serve(webhook=receiver.url)
    server.run("doomed", command="run"), server.post("/run/endless")
    eventually(lambda: server.get("/runs", status="running")["runs"][0]["steps_total"])
    look(server, 1), look(server, 61)
    states = {message["node"]: message["state"] for message in heard(server, receiver)}
    assert states == {"pipeline.py:doomed": "failed", "pipeline.py:endless": "running"}


def test_alert_after_is_checked_and_reruns_nothing(project):
    project.pipeline("@asset(alert_after='2h')\ndef out(): called('out')")
    project.get("out"), project.edit("2h", "3h"), project.get("out")
    assert project.calls() == ["out"]
    project.edit("3h", "soon")
    assert "'soon' is not a duration" in project.error("list")


def test_a_webhook_that_hangs_holds_up_no_tick_and_is_logged(project, serve, monkeypatch):
    logged = []
    monkeypatch.setattr("barca_serve.webhook.log.warning", lambda _, **said: logged.append(said))
    project.pipeline(PIPELINE)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        server = serve(webhook=f"http://127.0.0.1:{silent.getsockname()[1]}/")
        server.tick(), project.write("fixed", "1")
        assert server.tick()["status"] == "success"
        assert not [said for said in logged if "alert" in said]
    server.stop()
    undelivered = [said["alert"] for said in logged if "alert" in said]
    assert "send" in undelivered[0] and "recovered" in undelivered[1]


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_webhook_that_redirects_is_logged_as_not_delivered(status):
    with Receiver(status) as receiver, capture_logs() as logged:
        webhook = Webhook(f"{receiver.url}/secret")
        webhook.send("failing"), webhook.close()
    assert [(method, path) for method, path, _ in receiver.asked] == [("POST", "/secret")]
    assert [entry["error"] for entry in logged] == [f"the URL redirects (HTTP {status})"]
    assert "secret" not in str(logged)
