"""The failure cap, and what resets it."""

import pytest

PIPELINE = """
    @sensor(freshness=Schedule("* * * * *", max_failures=2))
    def feed():
        called("feed"); assert not unseen("feed is down"); return unseen("feed")
    @task(inputs={"f": feed})
    def send(f):
        called("send"); assert unseen("fixed"), "<no> route"
    @task(inputs={"_s": send})
    def confirm(_s):
        called("confirm")
    @asset(inputs={"f": feed})
    def fine(f):
        return 1
"""


@pytest.fixture
def capped(project, serve):
    project.pipeline(PIPELINE)
    server = serve()
    server.tick(), server.tick()
    assert project.calls() == ["feed", "feed", "send", "send"]
    assert server.job()["failing"]
    return server


def test_a_failed_task_is_tried_at_the_next_tick_and_not_before(project, serve):
    project.pipeline(PIPELINE)
    server = serve()
    run = server.tick()
    assert {t["id"].partition(":")[2]: t["status"] for t in run["targets"]} == dict(
        feed="success", send="failed", confirm="skipped", fine="success"
    )
    assert (server.job()["failures"], server.job()["last_status"]) == (1, "failed")
    project.write("fixed", "1"), project.calls(), server.tick(10)
    assert project.calls() == []
    server.tick()
    assert project.calls() == ["confirm", "feed", "send"]
    assert (server.job()["failures"], server.job()["last_status"]) == (0, "complete")


def test_at_the_cap_only_sensors_are_polled_even_after_a_restart(project, serve, capped):
    capped.stop()
    server = serve()
    assert server.tick()["status"] == "failed"
    assert project.calls() == ["feed"]
    assert (server.job()["failures"], server.job()["skip_reason"]) == (2, "failing")
    [shown] = [node["schedule"] for node in project.json("status")["nodes"] if "schedule" in node]
    assert (shown["failures"], shown["failing"], shown["paused"]) == (2, True, False)


def test_a_new_value_resets_the_count(project, capped):
    project.write("feed", "new"), capped.tick()
    assert "send" in project.calls()
    assert capped.job()["failures"] == 1


def test_an_edit_resets_the_count_only_if_it_is_to_what_failed(project, capped):
    project.edit("return 1", "return 2"), capped.tick()
    assert project.calls() == ["feed"]
    project.edit('assert unseen("fixed")', "assert True")
    assert capped.tick()["status"] == "success"


@pytest.mark.parametrize("where", ["http", "command line"])
def test_a_request_for_what_failed_resets_the_count(project, capped, where):
    capped.run("fine")
    assert capped.job()["failing"]
    capped.run("send", command="run") if where == "http" else project.barca("run", "send", code=1)
    assert capped.job()["failures"] == 0
    project.calls(), capped.tick()
    assert project.calls() == ["feed", "send"]


def test_a_schedule_outlives_an_outage_of_its_sensor(project, serve):
    project.pipeline(PIPELINE), project.write("feed is down", "1"), project.write("fixed", "1")
    server = serve()
    for _ in range(4):
        server.tick()
    assert project.calls() == ["feed"] * 4
    assert server.job()["state"] == "failing" and "AssertionError" in server.job()["why"]
    project.write("feed is down", "")
    assert server.tick()["status"] == "success"
    assert (server.job()["state"], server.job()["failures"]) == ("active", 0)


def test_a_sensor_that_fails_at_the_cap_and_recovers_resets_the_count(project, capped):
    project.write("feed is down", "1"), capped.tick()
    project.write("feed is down", ""), project.calls(), capped.tick()
    assert "send" in project.calls()
    assert capped.job()["failures"] == 1


def test_a_refreshed_input_resets_the_count(project, serve):
    project.pipeline("""
    @asset(freshness=Manual)
    def model(): return unseen("model")
    @task(inputs={"m": model}, freshness=Schedule("* * * * *", max_failures=1))
    def publish(m): assert m
    """)
    server = serve()
    server.run("model", refresh_all=True), server.tick(), server.tick()
    assert server.job()["failing"]
    project.write("model", "good"), server.run("model", refresh_all=True)
    assert server.tick()["status"] == "success"


def test_a_tick_that_runs_past_its_timeout_is_a_failure(project, serve):
    project.pipeline("""
    @task(freshness=Schedule("* * * * *", timeout_seconds=0.1))
    def job(): wait_for("never")
    """)
    server = serve()
    run = server.tick()
    assert (run["status"], run["error"]) == ("error", "the run timed out after 0.1s")
    assert server.job()["failures"] == 1


@pytest.mark.parametrize(
    ("head", "option", "fault"),
    [("import not_installed", "", "import not_installed"), ("", "timeout_seconds=0.01", "0.01")],
)
def test_an_edit_outside_the_definition_that_mends_it_resets_the_count(
    project, serve, head, option, fault
):
    project.pipeline(f"""
    import time
    {head}
    @task(freshness=Schedule("* * * * *", max_failures=1), {option})
    def job(): time.sleep(0 if unseen("quick") else 30)
    """)
    server = serve()
    server.tick(), server.tick()
    assert server.job()["skip_reason"] == "failing"
    project.write("quick", "1"), project.edit(fault, "None")
    assert server.tick()["status"] == "success"


@pytest.mark.parametrize("mend", ["pin", "severity"])
def test_a_rollback_or_a_milder_check_resets_the_count(project, serve, mend):
    project.pipeline("""
    from barca_checks import check
    @asset
    def rows(): return int(open("n.txt").read())
    @check(rows)
    def positive(rows): assert rows > 0
    @task(inputs={"n": rows}, freshness=Schedule("* * * * *", max_failures=1))
    def send(n): pass
    """)
    project.write("n.txt", "1")
    good = project.json("get", "rows")["run_id"]
    project.write("n.txt", "-1")
    server = serve()
    server.tick(), server.tick()
    assert server.job()["failing"]
    if mend == "pin":
        project.barca("pin", "rows", "--at", good)
    else:
        project.edit("@check(rows)", "@check(rows, severity='warn')")
    assert server.tick()["status"] == "success"
    assert not server.job()["failing"]


def test_a_secret_that_was_missing_resets_the_count(project, serve, monkeypatch):
    project.pipeline("""
    import barca
    @task(freshness=Schedule("* * * * *", max_failures=1))
    def send(): called(len(barca.secret("MAIL_TOKEN")))
    """)
    server = serve()
    server.tick(), server.tick()
    assert server.job()["failing"]
    monkeypatch.setenv("MAIL_TOKEN", "0123456789")
    server.tick()
    assert project.calls() == ["10"]
