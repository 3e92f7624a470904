"""A full disk, a read-only folder, a damaged or newer store, and what `doctor` says of them."""

import os
import resource
import sqlite3
import sys
from contextlib import closing

import pytest
from harness import BARCA

PIPELINE = """
    @asset()
    def big(): called("big"); return "1" * 300_000
    @asset(inputs={"b": big})
    def small(b): called("small"); return f"<{len(b)}>"
    @task()
    def act(): called("act")
"""
# Root ignores permissions, until it gives up the capability to (1 and 2, with PR_CAPBSET_DROP).
UNPRIVILEGED = """
import ctypes, os, sys
if os.getuid() == 0:
    assert [ctypes.CDLL(None).prctl(24, capability, 0, 0, 0) for capability in (1, 2)] == [0, 0]
"""


@pytest.fixture
def built(project):
    project.pipeline(PIPELINE)
    project.get("small"), project.calls()
    project.ledger = project.root / ".barca/env/default/ledger.db"
    sql(project, "PRAGMA wal_checkpoint(TRUNCATE)")
    return project


def sql(project, statement):
    with closing(sqlite3.connect(project.ledger, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def stored(project):
    files = (project.root / ".barca/env").rglob("*")
    return {path: path.read_bytes() for path in files if path.is_file()}


def restricted(project, setup, *words):
    """The error of a command that is started after some Python code."""
    code = f"{setup}\nimport os, sys; os.execv(sys.argv[1], sys.argv[1:])"
    return project.error("-c", code, BARCA, *words, code=3, program=sys.executable)


def room_for(size):
    return f"import resource; resource.setrlimit({resource.RLIMIT_FSIZE}, ({size}, {size}))"


def failed_checks(project):
    return {c["name"]: c for c in project.json("doctor", code=3)["checks"] if not c["ok"]}


def test_a_disk_too_full_for_the_ledger_stops_a_task_before_it_fires(built):
    before = built.ledger.read_bytes()
    assert "free space" in restricted(built, room_for(0), "run", "act")
    assert (built.calls(), built.ledger.read_bytes()) == ([], before)
    assert (built.get("small"), built.calls()) == ("<300000>", [])


def test_a_disk_too_full_for_an_artifact_keeps_the_old_one(built):
    built.edit('"1" * 300_000', '"1" * 3_000_000')
    assert "Free some space" in restricted(built, room_for(1_000_000), "get", "small")
    assert len(list(built.root.glob(".barca/env/*/artifacts/*/*"))) == 1
    assert built.json("doctor")["ok"]
    assert built.get("small") == "<3000000>"


def test_a_disk_that_fills_in_the_middle_of_a_run_loses_only_that_run(built):
    built.pipeline(PIPELINE + "    @task()\n    def talk(): print('x' * 900_000)")
    assert "free space" in restricted(built, room_for(400_000), "run", "talk")
    assert built.json("doctor")["ok"]
    assert (built.get("small"), built.calls()) == ("<300000>", [])


@pytest.mark.parametrize("folder", [".", ".barca/env/default/artifacts"])
def test_a_read_only_folder_is_left_as_it_is(built, folder):
    built.edit('"1"', '"2"')
    paths = [built.root / folder, *(built.root / folder).rglob("*")]
    before = {path: data for path, data in stored(built).items() if path in paths}
    for path in paths:
        path.chmod(path.stat().st_mode & ~0o222)
    try:
        assert "writable" in restricted(built, UNPRIVILEGED, "get", "small")
        assert "writable" in restricted(built, UNPRIVILEGED, "doctor")
    finally:
        for path in paths:
            path.chmod(path.stat().st_mode | 0o200)
    assert before.items() <= stored(built).items()
    assert built.get("small") == "<300000>"


def test_a_newer_format_is_refused_untouched(built):
    built.barca("backup", "copy")
    sql(built, "PRAGMA user_version = 999")
    before = stored(built)
    for words in ("get small", "status", "history", "gc", "backup", "restore copy", "doctor"):
        assert "Upgrade Barca" in built.error(*words.split(), code=3)
    assert (stored(built), built.calls()) == (before, [])


DAMAGE = {
    "garbage": lambda data: b"not a database" * 500,
    "cut": lambda data: data[:10_000],
    "overwritten": lambda data: data[:4096] + b"\xa5" * (len(data) - 4096),
    "renamed table": lambda data: data.replace(b"meta", b"mesa"),
    "renamed column": lambda data: data.replace(b"run_hash", b"run_rash"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_ledger_is_left_alone_until_it_is_restored(built, damage):
    built.barca("backup", "copy")
    built.ledger.write_bytes(broken := DAMAGE[damage](built.ledger.read_bytes()))
    before = stored(built)
    for words in ("get small", "gc", "backup"):
        assert "barca restore" in built.error(*words.split(), code=3)
    assert "damaged" in failed_checks(built)["metadata"]["detail"]
    assert before.items() <= stored(built).items()
    with open(built.json("restore", "copy")["previous"], "rb") as aside:
        assert aside.read() == broken
    assert (built.get("small"), built.calls()) == ("<300000>", [])


@pytest.mark.parametrize("problem", ["missing", "damaged"])
def test_doctor_names_a_lost_artifact(built, problem):
    (path,) = built.root.glob(".barca/env/*/artifacts/*/*")
    path.unlink() if problem == "missing" else path.write_bytes(path.read_bytes()[::-1][1:] + b" ")
    before = stored(built)
    (fault,) = failed_checks(built)["store:artifacts"]["data"]["damaged"]
    assert (fault["node"], fault["problem"]) == ("pipeline.py:big", problem)
    assert before.items() <= stored(built).items()
    built.barca("get", "big")
    assert built.json("doctor")["ok"]


def test_a_damaged_value_inside_the_ledger_is_found_and_never_served(built):
    built.ledger.write_bytes(built.ledger.read_bytes().replace(b"<300000>", b"<666666>"))
    assert "small is damaged" in failed_checks(built)["store:artifacts"]["detail"]
    assert built.get("small") == "<300000>"
    assert "`barca gc`" in built.error("doctor", code=3)
    built.barca("gc")
    assert built.json("doctor")["ok"]


def test_doctor_reports_each_broken_file_and_creates_nothing(new_project):
    new_project.pipeline(PIPELINE)
    report = new_project.json("doctor")
    assert report["ok"]
    assert {tuple(check) for check in report["checks"]} == {("name", "ok", "detail", "data")}
    new_project.pipeline("@asset()\ndef (", "syntax.py")
    new_project.pipeline("@asset(retrys=1)\ndef a(): pass", "option.py")
    assert set(failed_checks(new_project)) == {"source:syntax.py", "source:option.py"}
    assert not os.path.exists(new_project.root / ".barca")
    assert new_project.calls() == []


def test_doctor_finds_a_plugin_that_breaks_only_when_it_is_used(project, install):
    install(
        "fragile",
        "from barca import hookimpl\nfrom barca.plugins import LazyCommand\n"
        "@hookimpl\ndef barca_commands(): return {'fragile': LazyCommand('not_there', '')}",
    )
    assert "not_there" in failed_checks(project)["plugin:fragile"]["detail"]


def test_doctor_finds_a_garbled_record(built):
    sql(built, "UPDATE notes SET value = '{'")
    assert "garbled" in failed_checks(built)["metadata"]["detail"]


@pytest.mark.parametrize("change", ["runs SET detail = '{'", "steps SET status = 'rxn'"])
def test_a_ledger_with_a_garbled_run_can_be_restored(built, change):
    built.barca("backup", "copy")
    sql(built, f"UPDATE {change}")
    assert "barca restore" in built.error("doctor", code=3)
    assert ".damaged-" in built.json("restore", "copy")["previous"]
    assert built.json("doctor")["ok"]


@pytest.mark.parametrize("room", [40_000, 200_000], ids=["for the ledger", "for an artifact"])
def test_a_backup_that_has_no_room_leaves_nothing(built, room):
    assert "cannot write the backup" in restricted(built, room_for(room), "backup", "copy")
    assert list(built.root.glob("copy*")) == []
