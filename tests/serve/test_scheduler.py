"""When ticks fire."""

import pytest
from harness import eventually


def job(cron="* * * * *", name="job", body="pass"):
    return f'@task(freshness=Schedule("{cron}"))\ndef {name}():\n    called("{name}"); {body}\n'


@pytest.mark.parametrize(
    ("cron", "zone", "day", "expected"),
    [
        ("30 1 * * *", "America/Chicago", "2026-11-01", ["06:30"]),
        ("30 2 * * *", "America/Chicago", "2026-03-08", ["08:00"]),
        ("30 * * * *", "Europe/Helsinki", "2026-10-25", [f"0{hour}:30" for hour in range(10)]),
    ],
)
def test_the_days_when_clocks_change(project, serve, clock, cron, zone, day, expected):
    project.pipeline(job(cron)), clock.set(f"{day}T00:00")
    server = serve(timezone=zone)
    for _ in range(40):
        server.advance(15 * 60), server.service.scheduler.join()
    fired = [run["scheduled_at"] for run in server.get("/runs")["runs"]]
    assert fired[::-1] == [f"{day}T{time}:00Z" for time in expected]


def test_a_clock_that_jumps_a_year_gives_one_tick(project, serve, clock):
    project.pipeline(job())
    server = serve()
    server.tick(365 * 86400), server.tick(0), server.tick(1)
    assert project.calls() == ["job"]
    server.tick(-400 * 86400)
    assert project.calls() == []
    assert 0 < server.job()["next_fire"] - clock.now <= 60
    server.tick()
    assert project.calls() == ["job"]


def test_a_clock_set_back_over_a_tick_does_not_repeat_it(project, serve):
    project.pipeline(job("1 12 * * *"))
    server = serve()
    server.tick(), server.tick(-60), server.tick()
    assert project.calls() == ["job"]
    server.tick(86400)
    assert project.calls() == ["job"]


def test_downtime_gives_one_catch_up_tick_if_any_was_missed(project, serve, clock):
    project.pipeline(job("0 5 * * *"))
    for days, expected in [(0, []), (0.1, []), (9, ["job"]), (0.1, [])]:
        clock.now += days * 86400
        server = serve()
        server.tick(0), server.tick(1), server.stop()
        assert project.calls() == expected


def test_a_slow_job_skips_its_own_ticks_and_delays_no_other(project, serve):
    project.pipeline(job(name="slow", body="wait_for('go')") + job(name="quick"))
    server = serve()
    for count in (1, 2, 3):
        server.advance()
        eventually(lambda n=count: project.all_calls().count("quick") == n)
        eventually(lambda: server.service.scheduler.busy == ["pipeline.py:slow"])
    slow = server.job("slow")
    assert (slow["skip_reason"], slow["skipped_for"]) == ("in_flight", slow["last_run"])
    assert [n["name"] for n in server.get("/state") if n["running"] == slow["last_run"]] == ["slow"]
    project.write("go", ""), server.tick(0)
    assert project.calls().count("slow") == 1


def test_a_tick_is_skipped_while_a_command_runs_its_node(project, serve):
    project.pipeline(job(body="wait_for('go')"))
    server = serve()
    command = project.start("run", "job")
    [run] = eventually(lambda: server.get("/runs", status="running")["runs"])
    server.tick()
    assert server.job()["skipped_for"] == run["run_id"]
    assert server.http.delete(f"/runs/{run['run_id']}").status_code == 409
    command.kill(), command.wait(), project.write("go", "")
    assert server.tick()["status"] == "success"


def test_a_pause_survives_a_restart_and_is_not_caught_up(project, serve):
    project.pipeline(job(), "jobs/daily.py")
    server = serve()
    assert server.post("/schedule/jobs/daily.py:job/pause")["paused"]
    server.tick(), server.stop()
    server = serve()
    server.tick()
    assert (server.job()["paused"], server.job()["skip_reason"]) == (True, "paused")
    assert not server.post("/schedule/job/resume")["paused"]
    server.tick(1)
    assert project.calls() == []
    server.post("/schedule/job/pause?until=2026-06-01T12:04:00Z"), server.tick()
    assert project.calls() == []
    server.tick()
    assert project.calls() == ["job"]
    assert server.http.post("/schedule/job/pause?until=2001-01-01T00:00:00Z").status_code == 400
    assert server.http.post("/schedule/nope/pause").status_code == 404


@pytest.mark.parametrize("setting", ["no_schedule", "read_only"])
def test_no_ticks(project, serve, setting):
    project.pipeline(job())
    server = serve(**{setting: True})
    assert server.tick() is None
    assert not server.get("/health")["scheduler_enabled"]
    assert server.http.post("/run/job").status_code == (403 if setting == "read_only" else 200)


def test_of_two_servers_one_fires_and_the_other_takes_over(project, serve):
    project.pipeline(job())
    first, second = serve(), serve()
    first.tick(), second.tick(0)
    assert project.calls() == ["job"]
    first.stop(), second.tick(0)
    assert project.calls() == []
    second.tick()
    assert project.calls() == ["job"]


def test_a_broken_file_takes_out_only_its_own_jobs(project, serve):
    project.pipeline(job(name="a"), "a.py"), project.pipeline(job(name="b"), "b.py")
    server = serve()
    project.edit("def b():", "def b(:", "b.py"), server.tick(), server.tick()
    assert project.calls() == ["a", "a"]
    assert [error["file"] for error in server.get("/health")["load_errors"]] == ["b.py"]
    assert server.job("b")["skip_reason"] == "not_loaded"
    assert server.http.post("/run/b").json()["load_errors"]
    project.edit("def b(:", "def b():", "b.py"), server.tick()
    assert project.calls() == ["a", "b"]
    assert server.get("/health")["load_errors"] == []


def test_an_edited_schedule_is_followed(project, serve):
    project.pipeline(job() + job(name="other"))
    server = serve()
    project.pipeline(job("0 0 1 1 *") + "@task\ndef other(): called('other')")
    server.service.source.load(), server.tick()
    assert project.calls() == []
    assert [entry["cron"] for entry in server.get("/schedule")] == ["0 0 1 1 *"]


def test_a_job_whose_file_was_away_goes_on_without_watch(project, serve):
    project.pipeline(job())
    server = serve()
    (project.root / "pipeline.py").unlink()
    server.advance(), server.service.scheduler.join()
    assert server.get("/schedule") == []
    project.pipeline(job()), server.tick()
    assert project.calls() == ["job"]


def test_several_crons_in_a_zone_of_their_own_keep_to_its_clocks(project, serve, clock):
    project.pipeline("""
        @task(freshness=Schedule(["30 2 * * *", "0 9 * * *", "0 9 * * 0"], timezone="Europe/Berlin"))
        def job(): pass
    """)
    clock.set("2026-03-28T00:00")
    server = serve(timezone="Asia/Tokyo")
    for _ in range(96):
        server.advance(30 * 60), server.service.scheduler.join()
    fired = [run["scheduled_at"][8:16] for run in server.get("/runs")["runs"]]
    assert fired[::-1] == ["28T01:30", "28T08:00", "29T01:00", "29T07:00"]
    assert "0 9 * * 0 (Europe/Berlin)" in project.barca("list", "--pretty").stdout


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ('"@daily", timezone="Europe/Berlim"', "Did you mean 'Europe/Berlin'?"),
        ('"@daily", timezone=2', "timezone=2"),
        ("[]", "[]"),
        ('["@daily", "61 * * * *"]', "61 * * * *"),
    ],
)
def test_a_wrong_schedule_is_refused(project, given, named):
    project.pipeline(f"@task(freshness=Schedule({given}))\ndef job(): pass")
    assert named in project.error("list")


@pytest.mark.parametrize("edited", ["while it is down", "while it runs"])
def test_an_edited_cron_starts_from_the_edit(project, serve, clock, edited):
    project.pipeline(job("0 20 * * *"))
    server = serve()
    clock.set("2026-06-01T15:00"), project.edit("0 20", "0 14")
    if edited == "while it runs":
        server.service.source.load(), server.tick(0)
    server.stop()
    server = serve()
    server.tick(1)
    assert project.calls() == []
    server.tick(23 * 3600)
    assert project.calls() == ["job"]


def test_a_tick_that_finds_its_own_cron_edited_does_not_fire(project, serve):
    project.pipeline(job("1 12 * * *"))
    server = serve()
    project.edit("1 12", "2 12"), server.tick()
    assert project.calls() == []
    server.tick()
    assert project.calls() == ["job"]


def test_an_edit_to_its_limits_leaves_a_missed_tick_owed(project, serve, clock):
    project.pipeline(job("0 14 * * *"))
    serve().stop(), clock.set("2026-06-01T15:00"), project.edit('*"', '*", max_failures=9')
    serve().tick(0)
    assert project.calls() == ["job"]


@pytest.mark.parametrize("broken", ["pipeline.py", "helper.py"])
def test_a_broken_schedule_keeps_its_row_across_a_restart(project, serve, broken):
    project.pipeline("import helper\n" + job()), project.write("helper.py", "")
    serve().stop()
    whole = project.read(broken)
    project.write(broken, whole + "\n(")
    server = serve()
    assert (server.job()["state"], server.job()["cron"]) == ("broken", "* * * * *")
    assert f"{broken}:" in server.job()["why"]
    assert [node["state"] for node in server.get("/state")] == ["broken"]
    assert f"job did not load: {broken}:" in server.http.post("/run/job").json()["error"]
    project.write(broken, whole)
    assert server.tick()["status"] == "success"


def test_a_blocked_schedule_says_so_until_it_is_not(project, serve):
    project.pipeline("""
        @asset(freshness=Manual, partitions={"n": partitions([1, 2])})
        def model(n): pass
        @task(inputs={"m": collect(model)}, freshness=Schedule("* * * * *"))
        def publish(m): pass
    """)
    server = serve()
    assert server.job()["state"] == "blocked"
    server.run("model", refresh=["model"], partition="n=1")
    run = server.tick()
    assert (run["state"], server.job()["state"], server.job()["last_status"]) == ("blocked",) * 3
    assert "barca get model --refresh model" in run["note"] == server.job()["why"]
    shown = project.json("status", "--problems")["nodes"][-1]["schedule"]
    assert (shown["state"], shown["why"]) == ("blocked", server.job()["why"])
    server.run("model", refresh=["model"])
    assert server.job()["state"] == "active"
