"""A task's programs are not watched, so what they have written to a database has to be inferred."""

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


@pytest.fixture(autouse=True)
def database(project, monkeypatch):
    monkeypatch.setenv("BARCA_POOL_SIZE", "2")
    with closing(sqlite3.connect(project.root / "w.db")) as db:
        db.executescript("create table source (v); create table log (v)")


def test_an_asset_s_write_is_not_put_down_to_a_task_beside_it(project):
    project.pipeline(TWO_CHAINS.replace("PROGRAM", "['true']"))
    with Kernel(project.root) as kernel:
        for _ in range(3):
            kernel.tick("clock").check()
    assert project.calls() == ["mail a", "mail b"]


def test_tasks_whose_programs_keep_firing_one_another_get_a_warning(project):
    project.pipeline(TWO_CHAINS.replace("PROGRAM", repr([sys.executable, "-c", LOG])))
    with Kernel(project.root) as kernel:
        notes = [note.message for _ in range(2) for note in kernel.tick("clock").warnings]
    assert any("both write to w.db" in note for note in notes)


def test_a_reader_follows_a_task_s_program_although_an_asset_wrote_beside_it(project):
    project.pipeline(f"""
        import sqlite3, subprocess, sys
        def connect(): return sqlite3.connect("w.db", timeout=60, isolation_level=None)
        @asset
        def rows(): return connect().execute("select count(*) from log").fetchone()[0]
        @asset
        def other(): wait_for("logged"), connect().execute("create table other (v)")
        @task(inputs={{"_other": other}})
        def done(_other): open("done", "w").close()
        @task
        def ingest():
            subprocess.run([sys.executable, "-c", {LOG!r}], check=True)
            open("logged", "w").close(), wait_for("done")
    """)
    project.env["BARCA_POOL_SIZE"] = "2"
    assert project.get("rows") == 0
    project.barca("run", "ingest,done")
    assert project.get("rows") == 1
