"""A store that a release wrote opens whole, in every later version.

Each `store-format-N` folder is kept for good. To add this version's: `python test_old_stores.py`.
"""

import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from barca import Kernel
from barca_store_sqlite.rows import FORMAT

HERE = Path(__file__).parent
STATE = ".barca/env/default"
PIPELINE = """\
from datetime import date

from barca import Manual, asset, collect, partitions, sensor, task


@sensor()
def rate():
    return 2


@asset(freshness=Manual)
def model():
    return list(range(1000))


@asset(inputs={"rate": rate}, partitions={"day": partitions([date(2026, 1, 1), 7, "x"])})
def rows(rate, day):
    with open("note.txt") as file:
        return (day, rate, file.read())


@asset(inputs={"rows": collect(rows), "model": model})
def total(rows, model):
    return len(rows) + sum(model)


@task(inputs={"total": total})
def publish(total):
    print("published", total)
"""


def test_this_version_s_format_has_a_store():
    assert (HERE / f"store-format-{FORMAT}").is_dir()


@pytest.mark.parametrize("old", sorted(HERE.glob("store-format-*")), ids=lambda path: path.name)
def test_an_old_store_opens_whole(new_project, old):
    project = new_project
    shutil.copytree(old, project.root / STATE)
    project.write("pipeline.py", PIPELINE), project.write("note.txt", "noted")
    checks = {check["name"]: check["detail"] for check in project.json("doctor")["checks"]}
    assert checks["store:artifacts"] == "7 results match their digests"
    assert [run["command"] for run in project.json("history")["runs"]] == ["run", "get"]
    assert "published 499503" in project.barca("logs").stdout
    assert "list(range(1000))" in project.json("show", "model")["definitions"][0]["source"]
    assert project.get("model") == list(range(1000))  # A pin is served, or else it is an error.
    assert project.get("total") == 499503
    with Kernel(project.root) as kernel:
        rows = [kernel.values.load(r.blob) for r in kernel.ledger.current(["pipeline.py:rows"])]
    assert sorted(map(repr, rows))[-1] == "(datetime.date(2026, 1, 1), 2, 'noted')"


def write_store(destination):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pipeline.py").write_text(PIPELINE)
        Path(folder, "note.txt").write_text("noted")
        with Kernel(folder) as kernel:
            kernel.get("model", refresh=["model"])
            kernel.run("publish")
        with closing(sqlite3.connect(f"{folder}/{STATE}/ledger.db")) as ledger:
            ledger.execute("VACUUM")
        shutil.copytree(f"{folder}/{STATE}", destination, ignore=shutil.ignore_patterns("*lock"))


if __name__ == "__main__":
    write_store(os.path.join(HERE, f"store-format-{FORMAT}"))
