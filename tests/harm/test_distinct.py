"""Distinct keys, classes and options are never merged, and a cached step has not run."""

import pytest

import barca
from barca import Kernel
from barca.config import Config
from barca.runs import Request

HOURS = """
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo
START = datetime(2026, 10, 24, 22, tzinfo=UTC)
HOURS = [(START + timedelta(hours=n)).astimezone(ZoneInfo("Europe/Berlin")) for n in range(25)]
HOURS += [START, START.astimezone(timezone(timedelta(hours=9)))]
HOURS += [datetime(2026, 10, 25, 2), datetime(2026, 10, 25, 2, fold=1)]
@asset
def hours(): return HOURS
"""


@pytest.mark.parametrize("keys", ["partitions(HOURS)", "partitions_from(hours)"])
def test_moments_that_python_takes_for_equal_are_keys_of_their_own(project, keys):
    project.pipeline(
        f"{HOURS}@asset(partitions={{'hour': {keys}}})\ndef meter(hour): return repr(hour)\n"
        "@asset(inputs={'all': collect(meter), 'hours': hours})\n"
        "def out(all, hours): return all == list(map(repr, hours))"
    )
    assert project.get("out") is True
    assert len(project.get("meter")) == 29


def test_keys_that_differ_in_nanoseconds_are_refused(project):
    project.pipeline("""
        import pandas as pd
        @asset(partitions={"t": partitions([pd.Timestamp(1), pd.Timestamp(2)])})
        def out(t): return 1
    """)
    assert "nanoseconds" in project.error("get")


@pytest.fixture
def teams(project):
    """Three modules named `common`, each with a class `Row`."""
    for folder in "east/", "west/", "":
        project.write(f"{folder}common.py", f"class Row:\n    def owner(self): return {folder!r}")
        name = folder[:-1] or "top"
        body = f"from common import Row\n@asset(name={name!r})\ndef make(): return Row()"
        project.pipeline(body, f"{folder}flow.py")
    project.pipeline(
        """
        from common import Row
        @asset(inputs={"a": "east", "b": "west", "c": "top"})
        def rows(a, b, c): return [a, b, c, Row()]
        @asset(inputs={"rows": rows})
        def owners(rows): return [row.owner() for row in rows] + [isinstance(rows[0], Row)]
        @asset(inputs={"rows": rows})
        def by_branch(rows): return [row.owner() for row in parallel_map(lambda row: row, rows)]
        """,
        "east/all.py",
    )
    return project


def test_classes_of_one_name_stay_apart_however_far_they_travel(teams):
    teams.get("rows")  # The next command's workers have imported none of them.
    assert teams.get("owners") == ["east/", "west/", "", "east/", True]
    assert teams.get("by_branch") == ["east/", "west/", "", "east/"]


def test_classes_of_one_name_stay_apart_in_the_caller(teams):
    code = """
        import barca, common
        rows = [*barca.get(["east", "west", "top"]).values(), *barca.get("rows")]
        print([row.owner() for row in rows], type(rows[2]) is common.Row, type(rows[0]) is type(rows[3]))
    """
    assert teams.python(code) == "['east/', 'west/', '', 'east/', 'west/', '', 'east/'] True True"


def test_a_step_is_not_run_when_it_is_reported_as_cached(project):
    for prefix in "old", "new", "newer":
        steps = [
            f"@asset(inputs={{'x': {prefix}{i}}})\ndef {prefix}{i + 1}(x): return x\n"
            for i in range(30)
        ]
        last = f"@asset(inputs={{'x': {prefix}30}})\ndef export(x): called('export')"
        project.pipeline(f"@asset\ndef {prefix}0(): return 1\n{''.join(steps)}{last}")
        reported = project.json("get", "export")["steps"][-1]["status"]
        assert (reported, project.calls()) == (
            ("ran", ["export"]) if prefix == "old" else ("cached", [])
        )


def test_unknown_options_are_refused(project):
    project.pipeline("@task\ndef act(): called('act')")
    with Kernel(project.root) as kernel:
        for method in kernel.get, kernel.run, kernel.plan:
            with pytest.raises(barca.BarcaError, match="unknown option 'dryrun'"):
                method("act", dryrun=True)
    with pytest.raises((TypeError, barca.BarcaError), match="dryrun"):
        Request(dryrun=True)
    with pytest.raises(barca.BarcaError, match="prod"):
        Kernel(Config(project.root), env="prod")
    assert project.calls() == []


@pytest.mark.parametrize(
    ("other", "input"),
    [
        ("@asset\n@sink('out_a_1_b_2.json')\ndef other(): return 0", "other"),
        (
            "@asset(partitions={'b': partitions([2])})\n@sink('out_a_1.json')\ndef other(b): return 0",
            "collect(other)",
        ),
    ],
    ids=["single", "partitioned"],
)
def test_a_key_does_not_take_the_file_of_another_sink(project, other, input):
    project.pipeline(
        f"{other}\n@asset(partitions={{'a': partitions(['1_b_2'])}}, inputs={{'first': {input}}})\n"
        "@sink('out.json')\ndef keyed(a, first): return 1"
    )
    assert "out_a_1_b_2.json with the sink out_a_1" in project.error("get")
    assert project.read("out_a_1_b_2.json") == "0"


def test_a_table_is_not_written_as_parquet_under_another_format_s_name(project):
    project.pipeline("""
        import pyarrow as pa
        @asset
        @sink("a.XLSX")
        @sink("a.csv.gz")
        @sink("a.parquet.gz")
        @sink("a.tsv", serializer="csv")
        def table(): return pa.table({"x": [1]})
    """)
    assert "Barca does not write ." in project.error("get", code=1)
    assert sorted(path.name for path in project.root.glob("a.*")) == ["a.parquet.gz", "a.tsv"]


def test_both_spellings_of_an_accent_name_one_environment(project):
    assert Config(project.root, "de\u0301v").state == Config(project.root, "d\u00e9v").state
