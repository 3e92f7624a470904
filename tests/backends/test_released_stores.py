"""A project that a release has worked in goes on as if nothing had happened.

The folders in `tests/released/` were written by real installs, and are kept for good.
"""

import json
import shutil
import sqlite3
import urllib.request
from contextlib import closing

import psycopg
import pytest
from backends.services import free_port, listens
from harness import REPOSITORY, eventually

from barca import Kernel
from barca.records import RunFilter, Write

RELEASES = sorted(path.parent for path in REPOSITORY.glob("tests/released/*/sqlite"))
TOTAL = 499548


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


def unpack(folder, project):
    shutil.copytree(folder, project.root, dirs_exist_ok=True)
    (project.root / "state").rename(project.root / ".barca")
    (project.root / "pipeline.txt").rename(project.root / "pipeline.py")
    project.write("calls.txt", "")


@pytest.fixture(params=["sqlite", "postgres"])
def old(request, release, new_project):
    unpack(release / request.param, new_project)
    if request.param == "postgres":
        server = request.getfixturevalue("postgres")
        with psycopg.connect(server.url, autocommit=True) as admin:
            admin.execute("DROP SCHEMA IF EXISTS barca CASCADE")
            admin.execute((release / "postgres.sql").read_text())
        settings = f'store = "postgres"\n[plugins.postgres]\nurl = "{server.url}"\n'
        new_project.write("barca.toml", settings)
    return new_project


def calls(project):
    return sorted(project.read("calls.txt").split())


def test_results_are_served_and_still_follow_their_files(old):
    assert (old.get("total"), calls(old)) == (TOTAL, [])
    assert old.get("model") == list(range(1000))
    assert old.json("doctor")["ok"]
    tick = next(run for run in old.json("history")["runs"] if run["command"] == "tick")
    assert f"published {TOTAL}" in old.barca("logs", tick["run_id"]).stdout
    with Kernel(old.root) as kernel:
        (writer,) = kernel.ledger.current(["pipeline.py:writer"])
    assert (
        writer.writes_json
        == '[["wrote","calls.txt","",true],["wrote","side \\u00e9.txt","",false]]'
    )
    assert (writer.reads_json, writer.writes[1]) == ("", Write("wrote", "side é.txt", "", False))

    (old.root / "side é.txt").unlink(), (old.root / "total.json").unlink()
    assert (old.get("total"), int(old.read("total.json"))) == (TOTAL, TOTAL)
    assert calls(old) == ["reader", "total", "writer"]  # The file is now part of its result.
    with closing(sqlite3.connect(old.root / "shop.db")) as db, db:
        db.execute("INSERT INTO sales VALUES (2)")
    old.write("note.txt", "changed")
    assert old.get("total") == TOTAL + 2
    assert calls(old).count("rows") == 3 and "model" not in calls(old)


def test_a_server_keeps_its_schedules_and_its_queue_and_fires_no_task_again(old):
    old.write("go", "")
    old.barca("gc", "--older-than", "0s")
    old.start("serve", "--port", port := free_port())
    with Kernel(old.root) as kernel:
        ticks = RunFilter(command=["tick", "poll"], status=["success"])
        before = {run.run_id for run in kernel.ledger.runs(ticks)}
        eventually(lambda: {run.run_id for run in kernel.ledger.runs(ticks)} - before)
        eventually(lambda: kernel.ledger.runs(RunFilter(command=["run"], status=["success"])))
    eventually(lambda: listens(port))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}/schedule") as reply:
        paused = {job["id"]: job["paused"] for job in json.load(reply)}
    assert paused == {"pipeline.py:rate": False, "pipeline.py:nightly": True}
    assert calls(old) == ["queued"]


def test_a_backup_restores(release, new_project):
    unpack(release / "sqlite", project := new_project)
    saved = shutil.copytree(release / "backup", project.root / "saved")
    project.edit("range(1000)", "range(9)"), project.get("model", "--refresh", "model")
    project.barca("gc", "--older-than", "0s"), project.edit("range(9)", "range(1000)")
    for env in "default", "empty":
        assert project.json("restore", saved, "--env", env)["missing"] == []
        assert project.get("model", "--env", env) == list(range(1000))
        assert project.json("doctor", "--env", env)["ok"]
        with Kernel(project.root, env=env) as kernel:
            assert kernel.ledger.state("paused").keys() == {"pipeline.py:nightly"}
    with Kernel(project.root) as kernel:
        kernel.tick("rate").check()
    assert (project.get("total"), calls(project)) == (TOTAL, ["model"])  # The one refresh above.
    assert sorted(path.name for path in saved.iterdir()) == ["artifacts", "ledger.db"]
    assert (saved / "ledger.db").read_bytes() == (release / "backup/ledger.db").read_bytes()
