"""Sinks that version 0.1.0 wrote go on being updated. It left no receipts, and no record of who wrote."""

import os
import shutil

import pytest

from barca import Kernel
from barca.digests import digest, stamp
from barca.errors import UsageError
from barca.records import Changes


def as_released(lake, path, files, env=None):
    """Write `files`, by key and target, with the notes that 0.1.0 kept of them."""
    changes = Changes()
    with Kernel(lake.root, env=env) as kernel:
        ledger, table = kernel.ledger, f"sinks pipeline.py:orders {kernel.config.checkout()}"
        for day, (target, names) in files.items():
            paths = {name: lake.project.write(target + name, "n\n0\n") for name in names}
            if path.endswith("/"):
                paths[""] = lake.root / target
                lake.project.write(path + "_barca_sink.json", "")
            stamps = {name: stamp(os.stat(file)) for name, file in paths.items()}
            note = {"target": target, "of": "an earlier result", "files": stamps}
            changes.state.setdefault(table, {})[f"{digest(path)}\nday={day}"] = note
        ledger.commit(changes)


DAYS = {day: (f"lake/day={day}/", ["part-0.csv", "part-1.csv"]) for day in ("mon", "tue")}


def test_with_notes_only_the_noted_files_are_its_own(lake, project):
    as_released(lake, "lake/", DAYS)
    foreign = ["day=1999/part-0.csv", "day=mon/part-7.csv", "day=tue/.keep"]
    for name in [*foreign, "day=wed/part-0.csv", "day=wed/part-1.csv"]:
        project.write(f"lake/{name}", "by hand, or for wed by another checkout")
    lake.get(mon=1, wed=1)
    assert lake.tree() == sorted([*foreign, "day=mon/part-0.csv", "day=wed/part-0.csv"])


def test_without_notes_the_files_that_are_named_as_parts_are(lake, project):
    as_released(lake, "lake/", DAYS)
    shutil.rmtree(lake.root / ".barca")
    foreign = ["day=tue/mine.csv", "day=tue/old/part-0.csv", "part-mine.csv"]
    for name in foreign:
        project.write(f"lake/{name}", "precious")
    lake.get(mon=1)
    assert lake.tree() == ["day=mon/part-0.csv", *foreign]


@pytest.mark.parametrize(
    ("path", "files"), [("lake/", DAYS), ("o.json", {"mon": ("o_day_mon.json", [""])})]
)
def test_the_environment_that_wrote_last_has_the_sink(lake, path, files):
    lake.declare(repr(path))
    as_released(lake, path, files), as_released(lake, path, files, "prod")
    with pytest.raises(UsageError, match="environment 'prod'"):
        lake.get(mon=1)
    assert lake.get("prod", mon=1) == {}
