"""The server goes on from the state that is in the store, in the shapes that version 0.1.0 wrote."""

from barca import Kernel
from barca.records import Changes, RunRecord, RunStatus

PIPELINE = """
    @task(freshness=Schedule("* * * * *"))
    def paused(): called("paused")
    @task(freshness=Schedule("0 * * * *"))
    def owed(): called("owed")
    @asset
    def waiting(): called("waiting")
"""


def test_pauses_owed_ticks_and_waiting_runs_are_taken_up(project, serve, clock):
    project.pipeline(PIPELINE)
    changes, id = Changes(), "pipeline.py:waiting"
    options = {"command": "get", "targets": ["waiting"], "triggered_by": "api", "detail": {}}
    changes.state = {
        "schedule": {f"pipeline.py:{n}": {"checked": clock() - 3600} for n in ("paused", "owed")},
        "paused": {"pipeline.py:paused": {"until": None}},
        "queue": {"r1": {"options": options, "targets": [id], "at": clock(), "order": 1}},
    }
    changes.runs.append(RunRecord("r1", "get", "waiting", id, RunStatus.PENDING, "api", clock()))
    with Kernel(project.root) as kernel:
        kernel.ledger.commit(changes)
    server = serve()
    server.service.scheduler.join()
    assert server.finished({"run_id": "r1"})["status"] == "success"
    assert server.job("paused")["skip_reason"] == "paused"
    assert project.calls() == ["owed", "waiting"]


def test_a_tick_that_finds_every_key_unchanged_still_gives_its_outputs(project, serve):
    project.pipeline("""
        @asset(partitions={"n": partitions([1, 2])}, freshness=Schedule("* * * * *"))
        def doubled(n): return 2 * n
    """)
    server = serve()
    server.tick()
    idle = server.tick()
    assert idle["steps_executed"] == 0
    assert server.get(f"/runs/{idle['run_id']}/output", partition="n=2") == 4
