"""What a server's schedules make of warnings, retries and trials."""

import json

from harness import Receiver, eventually


def test_a_warning_alerts_without_its_secret_and_blocks_nothing(project, serve, monkeypatch):
    monkeypatch.setenv("API_KEY", "s3cr3t-value")
    project.pipeline("""
        import barca
        from barca_checks import check
        @sensor(freshness=Schedule("* * * * *", max_failures=1))
        def feed(): return unseen("feed")
        @check(feed, severity="warn")
        def filled(news): assert news == "full", barca.secret("API_KEY")
        @task(inputs={"news": feed})
        def publish(news): called(news)
    """)
    with Receiver() as receiver:
        server = serve(webhook=receiver.url)
        for news in "empty", "thin", "full":
            project.write("feed", news)
            assert server.tick()["status"] == "success"
        server.stop()
    failing, recovered = map(json.loads, receiver.bodies)
    assert project.all_calls() == ["empty", "thin", "full"]
    assert (failing["failed_node"], recovered["event"]) == ("pipeline.py:filled", "recovered")
    assert failing["error"].endswith("AssertionError: ***") and "s3cr3t" not in str(failing)


def test_a_tick_s_retry_runs_the_rest_under_the_schedule_s_timeout(project, serve):
    project.pipeline("""
        @task(freshness=Schedule("* * * * *", timeout_seconds=60))
        def charge(): called("charge")
        @task(inputs={"_charge": charge})
        def report(_charge):
            assert unseen("fixed")
            wait_for("go")
    """)
    server = serve()
    path = f"/runs/{server.tick()['run_id']}/retry"
    project.write("fixed", "1"), project.edit("timeout_seconds=60", "timeout_seconds=0.1")
    assert "timed out after 0.1s" in server.finished(server.post(path))["error"]
    project.write("go", ""), project.edit("timeout_seconds=0.1", "timeout_seconds=60")
    assert server.finished(server.post(path))["steps_executed"] == 1
    assert project.calls() == ["charge"]


def test_a_trial_makes_no_tick_be_skipped(project, serve):
    project.pipeline("""
        @task(freshness=Schedule("* * * * *"), params=["to"])
        def send(to="all"): called(to); to == "all" or wait_for("go")
    """)
    server = serve()
    trial = server.post(command="run", targets=["send"], params={"to": "me"})
    eventually(project.all_calls)
    server.advance()
    eventually(lambda: server.job("send")["last_run"] or server.job("send")["skip_reason"])
    project.write("go", "")
    server.finished(trial), server.service.scheduler.join()
    assert project.all_calls() == ["me", "all"]
