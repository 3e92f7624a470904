"""Many commands on one project at once."""

import json
import os
import subprocess

import pytest
from harness import BARCA, eventually

from barca.records import RunFilter

GATED = """
    import os
    @asset()
    def slow():
        called("slow"); wait_for("go")
        return os.urandom(4).hex()
"""


def value(command):
    out, errors = command.communicate(timeout=120)
    assert command.returncode == 0, errors
    return json.loads(out)


def test_sixteen_commands_a_server_and_gc_compute_each_step_once(project, serve, kernel):
    project.pipeline("""
        import os
        @asset(partitions={"k": partitions(list(range(40)))}, freshness=Schedule("* * * * * *"))
        def rows(k):
            called(k); wait_for("go")
            return "version 1" + os.urandom(2000).hex()
        @asset(inputs={"r": collect(rows)})
        def total(r):
            called("total")
            return [row[:20] for row in r]
    """)
    project.write("go", ""), project.get("total"), project.calls()
    (project.root / "go").unlink(), project.edit("version 1", "version 2")
    server = serve()
    commands = [project.start("get", "total", "-o", "value") for _ in range(16)]
    eventually(lambda: kernel.ledger.count_runs(RunFilter(status=["running"])) == 17, 60)
    collectors = [project.start("gc", "--older-than", "0s") for _ in range(2)]
    project.write("go", "")
    assert len({tuple(value(command)) for command in commands}) == 1
    assert all(value(collector)["failed"] == [] for collector in collectors)
    assert server.poll() is None
    assert project.calls() == sorted([*map(str, range(40)), "total"])
    assert {run["status"] for run in kernel.history()} <= {"success", "running"}
    assert project.json("doctor")["ok"]


def test_several_first_commands_make_one_store(new_project):
    new_project.pipeline(GATED), new_project.write("go", "")
    commands = [new_project.start("get", "slow", "-o", "value") for _ in range(4)]
    assert len(set(map(value, commands))) == 1
    assert new_project.calls() == ["slow"]


def test_a_waiting_command_takes_over_when_the_owner_dies(project, kernel):
    project.pipeline(GATED)
    owner = project.start("get", "slow")
    eventually(project.calls)
    waiter = project.start("get", "slow", "-o", "value")
    eventually(lambda: kernel.ledger.count_runs() == 2)
    assert project.calls() == []
    owner.kill()
    assert eventually(project.calls) == ["slow"]
    project.write("go", "")
    assert value(waiter) == project.get("slow")


def test_a_named_task_and_a_refresh_wait_and_then_run_themselves(project, kernel):
    project.pipeline("""
        def work(name):
            called(f"{name} in"); wait_for("go"); called(f"{name} out")
        @task()
        def t(): work("t")
        @asset()
        def a(): work("a")
    """)
    commands = [project.start("run", "t"), project.start("get", "a")]
    eventually(lambda: len(project.all_calls()) == 2)
    commands += [project.start("run", "t"), project.start("get", "a", "--refresh", "a")]
    eventually(lambda: kernel.ledger.count_runs() == 4)
    project.write("go", "")
    assert [value(command)["steps_executed"] for command in commands] == [1] * 4
    for name in "ta":
        assert [call[2:] for call in project.all_calls() if call[0] == name] == ["in", "out"] * 2


def test_a_step_can_start_barca_for_a_step_that_its_own_run_has_leased(project):
    project.env["BARCA_POOL_SIZE"] = "1"
    project.pipeline(f"""
        import barca, subprocess
        @asset(retries=2, retry_backoff=0.3)
        def inner():
            called("inner")
            assert unseen(".witness") != "inner\\n"
            return 7
        @task()
        def outer():
            subprocess.run([{str(BARCA)!r}, "gc"], check=True)
            return int(subprocess.check_output([{str(BARCA)!r}, "get", "inner", "-o", "value"]))
        @task(inputs={{"i": inner, "o": outer}})
        def both(i, o): return i + o + barca.get("inner")
    """)
    assert project.run("both") == 21
    assert project.json("doctor")["ok"]


def test_a_server_outlives_its_steps(project, serve, kernel):
    project.pipeline("""
        import os, sys, threading
        def chatter():
            while True: print("chatter")
        @task()
        def crash(): os.kill(os.getpid(), 9)
        @task()
        def leave(): threading.Thread(target=chatter, daemon=True).start(); sys.exit(0)
        @task()
        def fine(): called("fine")
    """)
    server = serve()
    for ended, name in enumerate(("crash", "leave", "fine"), 1):
        server.open(f"{server.url}/run/{name}", data=b"").close()
        eventually(
            lambda n=ended: kernel.ledger.count_runs(RunFilter(status=["success", "failed"])) == n
        )
    assert [run["status"] for run in kernel.history()] == ["success", "failed", "failed"]
    assert kernel.ledger.logs(kernel.history()[0]["run_id"]) == []


def test_the_write_ahead_log_stays_bounded(project, kernel):
    project.pipeline("@task()\ndef talk(): print('x' * 150_000)")
    log = kernel.ledger.path + "-wal"
    kernel.close()
    for _ in range(5):  # Commands leave a short log behind them.
        project.barca("run", "talk")
        assert not os.path.exists(log) or os.path.getsize(log) < 500_000
    for count, size in ((1, 20_000_000), (200, 100_000)):  # A server never closes it.
        for _ in range(count):
            with kernel.ledger.transaction() as db:
                db.execute("INSERT INTO notes VALUES ('test', random(), ?)", ["x" * size])
    assert os.path.getsize(log) <= 8 << 20


def test_a_command_waits_for_a_locked_ledger_and_can_be_interrupted(project, kernel):
    project.pipeline("@asset()\ndef a(): return 1")
    with kernel.ledger.transaction():
        patient, impatient = (project.start("get", "a", "-o", "value") for _ in range(2))
        with pytest.raises(subprocess.TimeoutExpired):
            impatient.wait(1)
        eventually(lambda: impatient.terminate() or impatient.poll() is not None)
    assert value(patient) == 1
