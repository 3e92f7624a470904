"""Writes the folders that `tests/backends/test_released_stores.py` opens, with an installed release.

    python tests/released/write.py VENV/bin/barca tests/released/VERSION

`sqlite/` and `postgres/` are one project as each store left it, with `.barca/` named `state/`.
`backup/` is a backup of the first.
"""

import json
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))
from backends.services import POSTGRES, Postgres, free_port, listens
from harness import Project, eventually

PIPELINE = """\
import os
import sqlite3
import time
from contextlib import closing
from datetime import date

from barca import Always, Manual, Schedule, asset, collect, partitions, sensor, sink, task, untracked
from barca_checks import check


def called(name):
    with untracked(), open("calls.txt", "a") as file:
        file.write(name + "\\n")


@sensor(freshness=Schedule("* * * * * *"))
def rate():
    return 2


@asset(freshness=Manual)
def model():
    called("model")
    return list(range(1000))


@asset(inputs={"rate": rate}, partitions={"day": partitions([date(2026, 1, 1), 7, "x"])})
def rows(rate, day):
    called("rows")
    with open("note.txt") as file:
        return (day, rate, file.read())


@check(rows)
def has_a_note(row):
    called("has_a_note")
    assert row[2]


@asset
def writer():
    called("writer")
    with open("side é.txt", "w") as file:
        file.write("aside")


@asset(inputs={"_writer": writer})
def reader(_writer):
    called("reader")
    with open("side é.txt") as file:
        return file.read()


@asset
def loaded():
    called("loaded")
    with closing(sqlite3.connect("shop.db")) as db, db:
        db.execute("CREATE TABLE IF NOT EXISTS sales AS SELECT 40 AS amount")


@asset(inputs={"_loaded": loaded})
def sales(_loaded):
    called("sales")
    with closing(sqlite3.connect("shop.db")) as db:
        return db.execute("SELECT sum(amount) FROM sales").fetchone()[0]


@sink("total.json")
@asset(inputs={"rows": collect(rows), "model": model, "reader": reader, "sales": sales})
def total(rows, model, reader, sales):
    called("total")
    return len(rows) + sum(model) + len(reader) + sales


@task(inputs={"total": total}, freshness=Always)
def publish(total):
    called("publish")
    print("published", total)


@task(freshness=Schedule("0 3 * * *"))
def nightly():
    called("nightly")


@task
def queued():
    while not os.path.exists("go"):
        time.sleep(0.01)
    called("queued")
"""


def use(project, barca):
    """Fill the store by commands and by a server, which stops with a run still to finish."""
    project.write("pipeline.py", PIPELINE), project.write("note.txt", "noted")
    project.barca("get", "model", "--refresh", "model", program=barca)
    project.barca("get", "total", program=barca)
    port = free_port()
    server = project.start("serve", "--port", port, "--drain-timeout", 0, program=barca)
    eventually(lambda: listens(port) and "publish" in project.read("calls.txt"))

    def ask(path, body=None):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{port}{path}", body) as reply:
            return json.load(reply)

    eventually(lambda: "complete" in [job["last_status"] for job in ask("/schedule")])
    ask("/schedule/nightly/pause", b""), ask("/run/queued", b"")
    server.terminate()
    server.communicate(timeout=60)


def keep(project, destination):
    for ledger in project.root.glob(".barca/env/default/ledger.db"):
        with closing(sqlite3.connect(ledger)) as connection:
            connection.execute("VACUUM")
    unneeded = "*lock", ".gitignore", "cache", "__pycache__", "*witness*", "calls.txt", "*.toml"
    shutil.copytree(project.root, destination, ignore=shutil.ignore_patterns(*unneeded))
    (destination / ".barca").rename(destination / "state")
    (destination / "pipeline.py").rename(destination / "pipeline.txt")


def main(barca, destination):
    with tempfile.TemporaryDirectory() as folder, closing(Postgres()) as postgres:
        with closing(Project(Path(folder, "sqlite"))) as project:
            use(project, barca)
            project.barca("backup", destination / "backup", program=barca)
            keep(project, destination / "sqlite")
        with closing(Project(Path(folder, "postgres"))) as project:
            project.env.update(BARCA_STORE="postgres", BARCA_POSTGRES_URL=postgres.url)
            use(project, barca)
            keep(project, destination / "postgres")
        dump = f"{POSTGRES}/pg_dump", "--inserts", "--no-owner", "--schema=barca", postgres.url
        lines = subprocess.check_output(dump, text=True).splitlines(keepends=True)
        plain = "".join(
            line for line in lines if not line.startswith(("\\restrict", "\\unrestrict"))
        )
        (destination / "postgres.sql").write_text(plain)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), Path(sys.argv[2]).absolute())
