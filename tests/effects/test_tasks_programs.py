"""A task's programs are not watched, and yet no task acts twice for what they may have written."""

import sqlite3
import sys
from contextlib import closing

import pytest

from barca import Kernel

LOG = "import sqlite3; db = sqlite3.connect('w.db', timeout=60); db.execute('insert into log values (1)'); db.commit()"
TWO_CHAINS = """
    import sqlite3, subprocess, sys
    def build(table):
        db = sqlite3.connect("w.db", timeout=60)
        db.executescript(f"drop table if exists {table}; create table {table} as select * from source")
        db.close()
    @sensor(freshness=Schedule("* * * * *"))
    def clock(): return 1
    @asset(inputs={"_clock": clock})
    def a(_clock): build("a")
    @asset(inputs={"_clock": clock})
    def b(_clock): wait_for("mailing"), build("b")
    @task(inputs={"_a": a})
    def mail_a(_a):
        called("mail a"), open("mailing", "w").close(), wait_for("built")
        subprocess.run(PROGRAM, check=True)
    @task(inputs={"_b": b})
    def mail_b(_b):
        called("mail b"), open("built", "w").close()
        subprocess.run(PROGRAM, check=True)
"""


@pytest.mark.parametrize("program", [["true"], [sys.executable, "-c", LOG]], ids=["idle", "logs"])
def test_two_chains_in_one_database_fire_their_tasks_once(project, monkeypatch, program):
    monkeypatch.setenv("BARCA_POOL_SIZE", "2")
    with closing(sqlite3.connect(project.root / "w.db")) as db:
        db.executescript("create table source (v); create table log (v)")
    project.pipeline(TWO_CHAINS.replace("PROGRAM", repr(program)))
    with Kernel(project.root) as kernel:
        for _ in range(3):
            kernel.tick("clock").check()
    assert project.calls() == ["mail a", "mail b"]
