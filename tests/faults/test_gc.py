"""`barca gc` removes what is over, and nothing that anyone needs."""

import os
import sqlite3
import time
from types import SimpleNamespace

import pytest
from harness import eventually

from barca import Kernel
from barca.digests import digest_bytes
from barca.errors import StorageError
from barca.records import Changes, RunFilter
from barca_cli.maintenance.gc import collect

DAY = 86400
PIPELINE = """
    def word(): return "one"
    @asset()
    def big(): called("big"); return word() * 100_000
"""


def files(project):
    return sorted(project.root.glob(".barca/env/default/artifacts/*/*"))


@pytest.fixture
def aged(project):
    """Results of 300 KB from 40, 20, 10 and 0 days ago."""
    for word, age in ("one", 40), ("two", 20), ("six", 10), ("ten", 0):
        project.pipeline(PIPELINE.replace("one", word))
        clock = lambda age=age: time.time() - age * DAY  # noqa: E731
        with Kernel(project.root, executor="inline", clock=clock) as kernel:
            kernel.get("big")
    project.calls()
    return project


@pytest.mark.parametrize(
    ("words", "kept", "runs"),
    [
        ("", "ten", 3),
        ("--older-than 15d", "six ten", 2),
        ("--max-size 1.1MB", "six ten two", 3),
        ("--max-size 1GiB --older-than 30d", "six ten two", 3),
        ("--max-size 0", "ten", 1),
    ],
)
def test_limits_remove_the_oldest_first(aged, kernel, words, kept, runs):
    forecast = aged.json("gc", *words.split(), "--dry-run")
    assert (len(files(aged)), len(kernel.history())) == (4, 4)
    report = aged.json("gc", *words.split())
    assert sorted(path.read_text()[1:4] for path in files(aged)) == kept.split()
    assert len(kernel.history()) == runs
    assert len(kernel.ledger.history("pipeline.py:big")) == len(kept.split())
    for key in ("evicted", "evicted_bytes", "evicted_results", "evicted_runs"):
        assert forecast[key] == report[key]
    assert (aged.get("big")[:3], aged.calls()) == ("ten", [])


def test_old_logs_definitions_and_their_state_go_too(aged, kernel):
    collect(kernel, older_than=0)
    assert len(kernel.ledger.definitions("pipeline.py:big")) == 1
    sources = kernel.ledger.state("source").values()
    assert [text for text in sources if "word" in text] == ['def word(): return "ten"']
    assert len(kernel.ledger.steps_of_node("pipeline.py:big")) == 1
    aged.edit("ten", "new")
    assert "helper pipeline.py:word changed" in str(aged.status()["big"])


def test_the_result_of_an_edit_that_was_undone_is_current(aged):
    aged.edit("ten", "one")
    aged.barca("gc", "--max-size", "0")
    assert (aged.get("big")[:3], aged.calls()) == ("one", [])


def test_pins_tasks_and_last_successes_stay_however_stale(project, kernel):
    project.pipeline("""
        KEYS = ["a", "b"]
        def value(): return "one" * 1000
        @asset(freshness=Manual, partitions={"k": partitions(KEYS)})
        def pinned(k): return value() + k
        @asset(partitions={"k": partitions(KEYS)})
        def rows(k): return k + value()
        @task(partitions={"k": partitions(KEYS)})
        def act(k): pass
        @asset()
        def gone(): return 1
    """)
    project.barca("get", "--refresh-all"), project.barca("run", "act")
    project.edit('"one" * 1000', "1 / 0"), project.edit(', "b"', ""), project.edit("gone", "new")
    project.barca("get", "rows", code=1)

    def current():
        ids = [f"pipeline.py:{name}" for name in ("pinned", "rows", "act", "gone")]
        return {(r.node[12:], r.key[2:]) for r in kernel.ledger.current(ids)}

    everything = current()
    broken = project.pipeline("def (", "broken.py")
    assert "broken.py" in project.json("gc", "--max-size", "0", "--inactive")["restricted"]
    assert current() == everything
    broken.unlink()
    project.barca("gc", "--max-size", "0")
    assert everything - current() == {("rows", "b")}
    project.barca("gc", "--inactive")
    assert everything - current() == {("rows", "b"), ("gone", "")}
    assert "pipeline.py:gone" not in kernel.ledger.lineages()
    assert len(files(project)) == 3
    assert project.json("doctor")["ok"]


def test_a_key_that_comes_back_after_gc_is_computed_again(project):
    project.pipeline("""
        @asset(partitions={"k": partitions([1, 2, 3])})
        def rows(k): called(k); return k
    """)
    project.get("rows"), project.calls()
    project.edit("2, 3", "2"), project.barca("gc"), project.edit("1, 2", "1, 2, 3")
    assert (list(project.get("rows").values()), project.calls()) == ([1, 2, 3], ["3"])


def test_a_file_is_held_for_the_runs_that_may_have_chosen_it(aged, kernel):
    aged.pipeline("@task()\ndef wait(): called('wait'); wait_for('go')", "other.py")
    for path in files(aged):
        os.utime(path, (0, 0))
    command = aged.start("run", "wait")
    eventually(lambda: kernel.ledger.count_runs(RunFilter(status=["running"])))
    old = kernel.ledger.history("pipeline.py:big")[-1]
    assert "runs in progress" in collect(kernel)["restricted"]
    collect(kernel)
    assert len(files(aged)) == 4
    (changes := Changes()).current.append(old)  # What a run commits when it has reused a result.
    kernel.ledger.commit(changes)
    aged.write("go", "")
    assert command.wait(60) == 0
    assert collect(kernel)["restricted"] is None
    assert kernel.ledger.current(["pipeline.py:big"]) == [old]
    assert sorted(path.read_text()[1:4] for path in files(aged)) == ["one", "ten"]


def test_a_running_step_keeps_what_it_has_written_and_old_orphans_go(project, kernel):
    project.pipeline("""
        @task()
        def fan():
            found = parallel_map(lambda n: "x" * 5000, [1])
            called("fan"); wait_for("go")
    """)
    command = project.start("run", "fan")
    eventually(project.calls)
    (written,) = files(project)
    state = ".barca/env/default/artifacts"
    mine = project.write(f"{state}/staging/{os.getpid()}-{'0' * 16}", "")
    empty = digest_bytes(b"")
    for name in (f"{empty[:2]}/{empty}.json", f"staging/999999999-{'0' * 16}"):
        os.utime(project.write(f"{state}/{name}", ""), (time.time() - 60,) * 2)
    assert collect(kernel)["evicted_files"] == 2
    assert set(files(project)) == {written, mine}
    project.write("go", "")
    assert command.wait(60) == 0
    collect(kernel)
    assert files(project) == [mine]


def test_a_file_that_is_written_again_at_the_last_moment_stays(aged, kernel, monkeypatch):
    delete = kernel.artifacts.delete

    def rewrite_first(name, written):
        with open(staged := kernel.artifacts.stage(), "w") as file:
            file.write("again")
        kernel.artifacts.put(staged, name)
        delete(name, written)

    for path in files(aged):
        os.utime(path, (0, 0))
    monkeypatch.setattr(kernel.artifacts, "delete", rewrite_first)
    collect(kernel)
    assert [path.read_text() for path in files(aged)].count("again") == 3


def test_old_caches_go(aged):
    aged.barca("get")
    caches = list(aged.root.glob(".barca/cache/*"))
    with Kernel(aged.root, clock=lambda: time.time() + 31 * DAY) as kernel:
        collect(kernel)
    assert caches and not any(path.exists() for path in caches)


def test_without_its_ledger_no_artifact_is_taken_for_an_orphan(aged):
    for path in aged.root.glob(".barca/env/default/ledger.db*"):
        path.unlink()
    assert aged.json("gc")["evicted"] == []
    assert len(files(aged)) == 4


@pytest.mark.parametrize("words", ["--max-size=lots", "--max-size=-1", "--older-than=soon"])
def test_a_bad_limit_is_refused(project, words):
    assert "is not a" in project.error("gc", words)


def test_on_a_full_disk_the_files_go_before_their_rows(aged, kernel, monkeypatch):
    start = kernel.ledger.start

    def needs_room(begin):
        if len(files(aged)) == 4 and begin != kernel.ledger.begin_reading:
            raise sqlite3.OperationalError("database or disk is full")
        start(begin)

    monkeypatch.setattr(kernel.ledger, "start", needs_room)
    with pytest.raises(StorageError):  # With room on the disk, the cause is another.
        collect(kernel)
    monkeypatch.setattr(os, "statvfs", lambda _: SimpleNamespace(f_bavail=0, f_frsize=4096))
    assert collect(kernel)["evicted_files"] == 3
    assert len(kernel.ledger.history("pipeline.py:big")) == len(files(aged)) == 1
