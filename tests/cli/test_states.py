"""What `status` and `history` say of failures, causes, blocked nodes and runs that were cut short."""

import signal

import pytest
from harness import eventually

from barca import BarcaError, Kernel


@pytest.fixture
def kernel(project):
    with Kernel(project.root) as kernel:
        yield kernel


def node(kernel, name):
    return next(entry for entry in kernel.status()["nodes"] if entry["name"] == name)


def fails(kernel, *targets, **options):
    with pytest.raises(BarcaError):
        kernel.get(*targets, **options)


def test_a_failed_refresh_of_one_key_shows_until_that_key_succeeds(project, kernel):
    project.pipeline("""
        @asset(partitions={"n": partitions([1, 2])})
        def out(n): assert not unseen("down"), "no route"; return n
    """)
    kernel.get("out"), project.write("down", "1")
    fails(kernel, "out", refresh="out", partition="n=2")
    assert kernel.get("out") == {"n=1": 1, "n=2": 2}
    shown = node(kernel, "out")
    assert (shown["state"], shown["cache"]["state"]) == ("failed", "cached")
    assert shown["why"] == "n=2: its last attempt failed: AssertionError: no route"
    project.write("down", ""), kernel.get("out", refresh="out", partition="n=2")
    assert "last_failure" not in node(kernel, "out")


def test_a_failed_retrain_shows_even_after_its_input_has_changed(project, kernel):
    project.pipeline("""
        @asset
        def rows(): return 1
        @asset(inputs={"rows": rows}, freshness=Manual)
        def model(rows): assert not unseen("down")
    """)
    kernel.get("model", refresh="model"), project.write("down", "1")
    fails(kernel, "model", refresh="model")
    project.edit("return 1", "return 2")
    assert node(kernel, "model")["state"] == "failed"


def test_after_an_undo_the_result_shown_is_the_one_that_is_served(project, kernel):
    project.pipeline("@asset\ndef out(): return int(open('n.txt').read())")
    project.write("n.txt", "1"), kernel.get("out")
    first = node(kernel, "out")["last_materialization"]
    project.write("n.txt", "22"), kernel.get("out")
    project.write("n.txt", "bad"), fails(kernel, "out")
    project.write("n.txt", "1")
    shown = project.json("show", "out")
    assert (shown["state"], shown["last_materialization"]) == ("cached", first)
    assert shown["last_failure"]["undone"]
    assert [result["current"] for result in shown["materializations"]] == [False, True]


def test_every_cause_is_given(project, kernel, monkeypatch):
    project.pipeline("""
        import os
        @asset(env=["SIZE"])
        def out(): return [open("a.txt").read(), os.environ.get("MODE"), 0]
    """)
    project.write("a.txt", "a"), kernel.get("out")
    project.write("a.txt", "bb"), project.edit("0]", "1]")
    monkeypatch.setenv("MODE", "x"), monkeypatch.setenv("SIZE", "3")
    cache = node(kernel, "out")["cache"]
    causes = ["file a.txt", "its code", "variable MODE", "variable SIZE"]
    assert sorted(cause["detail"] for cause in cache["causes"]) == [f"{c} changed" for c in causes]
    assert all(cause in cache["detail"] for cause in causes)
    assert kernel.plan("out")["steps"][0]["detail"] == cache["detail"]


def test_a_blocked_node_says_by_what(project, kernel):
    project.pipeline("""
        from barca_checks import check
        @asset(freshness=Manual)
        def model(): pass
        @task(inputs={"m": model})
        def deploy(m): pass
        @asset
        def rows(): return -1
        @check(rows)
        def positive(n): assert n > 0, "negative"
        @asset(inputs={"n": rows})
        def total(n): pass
    """)
    fails(kernel, "total")
    blocked = project.json("status", "--state", "blocked")["nodes"]
    assert {entry["name"]: entry["why"] for entry in blocked} == {
        "deploy": "it needs model, which is Manual and has no result",
        "total": "it waits for positive, which failed: AssertionError: negative",
    }
    assert blocked[0]["blocked_by"]["remedy"] == "barca get model --refresh model"


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, "cancelled"), (signal.SIGKILL, "interrupted")]
)
def test_a_run_that_is_cut_short_has_its_counts_and_its_last_step(project, kernel, number, status):
    project.pipeline("""
        @asset
        def old(): pass
        @asset(inputs={"_o": old})
        def quick(_o): pass
        @asset(inputs={"_q": quick})
        def slow(_q): wait_for("never")
    """)
    kernel.get("old")
    command = project.start("get", "slow")
    run_id = eventually(lambda: node(kernel, "slow").get("running"))
    assert node(kernel, "slow")["state"] == "running"
    command.send_signal(number), command.wait()
    eventually(lambda: node(kernel, "slow")["state"] == "never_run")
    shown = project.json("history", run_id)
    run, [step] = shown["run"], shown["unfinished_steps"]
    assert (run["status"], run["steps_executed"], run["steps_cached"]) == (status, 1, 1)
    assert (step["node_id"], step["status"]) == ("pipeline.py:slow", status)
    assert ("interrupted at 20" in (run["note"] or "")) == (status == "interrupted")


def test_show_has_the_live_source_and_links_a_moved_node(project, kernel):
    project.pipeline("@asset(retries=2)\ndef out(): return 1")
    kernel.get("out"), project.edit("retries=2", "retries=7")
    [definition] = project.json("show", "out")["definitions"]
    assert "retries=7" in definition["source"]
    (project.root / "pipeline.py").rename(project.root / "moved.py")
    for name, other in ("out", "pipeline.py:out"), ("pipeline.py:out", "moved.py:out"):
        assert [entry["id"] for entry in project.json("show", name)["related"]] == [other]
