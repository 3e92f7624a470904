"""What time costs: a long backfill, one new hour on top of it, and a year of days beside Dagster.

    python benchmarks/periods.py                  # 1 and 10 years of hours
    python benchmarks/periods.py --dagster PYTHON # an interpreter that has Dagster

Each figure is that of a whole `barca` command, and each answer is checked.
"""

import argparse
import json
import os
import resource
import subprocess
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

from rivals import ENVIRONMENT
from scale import measure

END = datetime(2020, 1, 1, tzinfo=UTC)
HOURS = """
from barca import asset, periods, window, within
HOURS = periods("hour", "{start:%Y-%m-%d}", "{end:%Y-%m-%dT%H:%M}")
DAYS = periods("day", "{start:%Y-%m-%d}", "2019-12-31")

@asset(partitions={{"hour": HOURS}})
def meter(hour): return hour.hour

@asset(partitions={{"hour": HOURS}}, inputs={{"last": window(meter, -23, 0)}})
def rolling(hour, last): return sum(last.values())

@asset(partitions={{"day": DAYS}}, inputs={{"hours": within(meter)}})
def daily(day, hours): return sum(hours.values())
"""
DAYS = """
from barca import asset, periods, window
DAYS = periods("day", "2019-01-01", "2019-12-31")

@asset(partitions={"day": DAYS})
def sales(day): return day.day

@asset(partitions={"day": DAYS}, inputs={"week": window(sales, -6, 0)})
def weekly(day, week): return sum(week.values())
"""
# In one process on a local instance, with a run for each day, as its own backfills have.
DAGSTER = """
import os, dagster as dg
DAYS = dg.DailyPartitionsDefinition(start_date="2019-01-01", end_date="2020-01-01")

@dg.asset(partitions_def=DAYS)
def sales(context): return int(context.partition_key[-2:])

WEEK = dg.TimeWindowPartitionMapping(start_offset=-6, allow_nonexistent_upstream_partitions=True)

@dg.asset(partitions_def=DAYS, ins={"sales": dg.AssetIn(partition_mapping=WEEK)})
def weekly(sales): return sum(sales.values()) if isinstance(sales, dict) else sales

os.makedirs(".state")
instance = dg.DagsterInstance.local_temp(".state", overrides={"telemetry": {"enabled": False}})
quiet = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}
job = dg.Definitions(assets=[sales, weekly], jobs=[dg.define_asset_job("all")]).resolve_job_def("all")
for key in DAYS.get_partition_keys():
    result = job.execute_in_process(instance=instance, run_config=quiet, partition_key=key)
print(result.output_for_node("weekly"))
"""


def hours(root, years):
    """The backfill's seconds, CPU seconds and MB, and then the same for a new hour."""

    def get(more):
        start, end = END - timedelta(days=365 * years), END + timedelta(hours=more - 1)
        (root / "pipeline.py").write_text(HOURS.format(start=start, end=end))
        *figures, text = measure(root, "get", "rolling,daily", "--json")
        assert json.loads(text)["steps_executed"] == (2 if more else 365 * years * 49)
        return figures

    backfill, added = get(0), [get(more) for more in range(1, 8)]
    *_, text = measure(root, "get", "rolling", "--partition", "hour=latest", "-o", "value")
    assert list(json.loads(text).values()) == [sum(range(24))]
    return backfill, list(map(median, zip(*added, strict=True)))


def beside_dagster(root, python):
    (root / "pipeline.py").write_text(DAYS)
    seconds, *_, text = measure(root, "get", "weekly", "-o", "value")
    assert json.loads(text)["day=2019-12-31"] == sum(range(25, 32))
    began, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    printed = subprocess.check_output(
        [python, "-c", DAGSTER], cwd=root, env=os.environ | ENVIRONMENT
    )
    theirs, after = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    assert int(printed) == sum(range(25, 32))
    cpu = sum(after[:2]) - sum(before[:2])
    print(
        f"Barca {seconds:.2f} s, Dagster {theirs:.1f} s ({cpu:.1f} s of CPU): {theirs / seconds:.0f}x"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dagster", metavar="PYTHON")
    if python := parser.parse_args().dagster:
        with tempfile.TemporaryDirectory() as folder:
            return beside_dagster(Path(folder), python)
    for years in 1, 10:
        with tempfile.TemporaryDirectory() as folder:
            for name, figures in zip(
                ("backfill", "new hour"), hours(Path(folder), years), strict=True
            ):
                print(
                    "{:>2} years, {}: {:.3f} s, {:.3f} s of CPU, {:.0f} MB".format(
                        years, name, *figures
                    )
                )
    return None


if __name__ == "__main__":
    main()
