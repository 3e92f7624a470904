"""`barca backup` and `barca restore`."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from harness import eventually

from barca.runs import Request

PIPELINE = """
    import os
    @asset(freshness=Manual, env=["HOME"])
    def model(): called("model"); print("training"); return os.urandom(3000).hex()
    @asset(inputs={"m": model}, env=["HOME"])
    def score(m): called("score"); return m[:8]
    @asset()
    def slow(): called("slow"); wait_for("go"); return "slow" * 1000
"""


@pytest.fixture
def trained(project):
    project.pipeline(PIPELINE)
    project.score = project.get("score", "--refresh", "model")
    project.calls()
    return project


def test_a_backup_brings_back_a_deleted_store_even_under_an_open_kernel(trained, kernel):
    history = kernel.history()
    assert trained.json("backup", "a b?#/copy")["artifacts"] == 1
    shutil.rmtree(trained.root / ".barca")
    trained.write("go", ""), kernel.get("slow"), trained.calls()  # A new store has a new salt.
    trained.barca("restore", "a b?#/copy")
    assert kernel.history() == history
    assert "training" in trained.barca("logs").stdout
    assert (trained.get("score"), trained.calls()) == (trained.score, [])
    assert kernel.execute(Request(targets=["score"])).steps_executed == 0


def test_a_restore_can_be_undone_and_mends_artifacts(trained):
    copy = trained.json("backup")["path"]
    (path,) = trained.root.glob(".barca/env/*/artifacts/*/*")
    later = trained.get("score", "--refresh", "model")
    path.write_text("damaged")
    previous = trained.json("restore", copy)["previous"]
    assert trained.get("score") == trained.score
    assert trained.json("doctor")["ok"]
    assert trained.json("restore", previous)["missing"] == []
    assert trained.get("score") == later


def test_both_are_safe_beside_a_running_command(trained, kernel):
    command = trained.start("get", "slow")
    eventually(trained.calls)
    trained.barca("backup", "copy"), trained.barca("restore", "copy")
    assert kernel.history()[0]["status"] == "running"
    trained.write("go", "")
    assert command.wait(60) == 0
    assert [run["status"] for run in kernel.history()] == ["success", "success"]
    trained.barca("get")
    assert trained.calls() == []
    assert trained.json("doctor")["ok"]


def test_a_restore_does_not_vouch_for_a_file_that_was_written_since(project):
    project.pipeline("""
        @asset()
        def writer():
            with open("side.txt", "w") as file: file.write("one")
        @asset(inputs={"_w": writer})
        def reader(_w): return open("side.txt").read()
    """)
    project.get("reader"), project.barca("backup", "copy")
    project.edit("one", "two"), project.get("reader")
    project.edit("two", "one"), project.barca("restore", "copy")
    assert project.get("reader") == "one"


def test_a_backup_overwrites_nothing_and_leaves_out_damage(trained):
    assert "already there" in trained.error("backup", "pipeline.py")
    assert "already there" in trained.error("backup", ".")
    assert "cannot write" in trained.error("backup", "pipeline.py/inside", code=3)
    assert "nothing to back up" in trained.error("backup", "--env", "other")
    (path,) = trained.root.glob(".barca/env/*/artifacts/*/*")
    path.write_text("damaged")
    assert trained.json("backup", "copy")["missing"] == [path.name]


def test_a_backup_fills_an_empty_folder_and_does_not_replace_it(trained):
    """It may be private, a mounted volume, or the shell's current folder."""
    (copy := trained.root / "copy").mkdir(0o700)
    before = copy.stat()
    trained.barca("backup", ".", cwd="copy")
    assert (copy.stat().st_ino, copy.stat().st_mode) == (before.st_ino, before.st_mode)
    assert sorted(path.name for path in copy.iterdir()) == ["artifacts", "ledger.db"]


def test_a_bad_backup_changes_nothing(trained, kernel):
    trained.barca("backup", "copy")
    revision, ledger = kernel.ledger.revision(), trained.root / "copy/ledger.db"
    assert "not a backup" in trained.error("restore", "nowhere")
    whole = ledger.read_bytes()
    with closing(sqlite3.connect(ledger)) as connection:
        connection.execute("PRAGMA user_version = 999")
    assert "Upgrade Barca" in trained.error("restore", "copy", code=3)
    for data in (b"", whole[:9000], whole[:8192] + b"\xa5" * (len(whole) - 8192)):
        ledger.write_bytes(data)
        assert "Use another backup" in trained.error("restore", "copy", code=3)
    assert kernel.ledger.revision() == revision
