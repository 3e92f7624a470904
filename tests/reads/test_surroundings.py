"""The date, the time zone, `.env` files, and what makes a result a snapshot."""

import socket
import time

import pytest

from barca import Kernel

DAY = 86400
ASKING = {
    "today": "str(date.today())",
    "now": "str(datetime.now().date())",
    "aware": "str(datetime.now(timezone.utc).date())",
    "formatted": "time.strftime('%Y')",
    "from_the_clock": "str(date.fromtimestamp(time.time()))",
    "at_import": "TODAY",
    "in_sqlite": "sqlite3.connect('').execute(\"select date('now')\").fetchall()",
    "in_duckdb": "str(duckdb.connect().sql('select current_date').fetchall())",
    "sqlite_today": "sqlite3.connect(':memory:').execute('select date()').fetchone()[0]",
    "subclass": "str(Day.today())",
    "in_a_thread": "str(ThreadPoolExecutor().submit(date.today).result())",
    "in_an_older_pool": "str(ThreadPool(1).apply(date.today))",
}
NOT_ASKING = {
    "timed": "time.perf_counter() > 0 < time.time()",
    "logged": "logging.Formatter('%(asctime)s').format(logging.makeLogRecord({})) > ''",
    "parsed": "str(datetime.strptime('2020', '%Y'))",
    "hidden": "hide()",
}
CLOCK_SETUP = """
import logging, sqlite3, time, barca, duckdb
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timezone
from multiprocessing.pool import ThreadPool
TODAY = str(date.today())
class Day(date): pass
def hide():
    with barca.untracked():
        return str(date.today())
"""


def assets(expressions):
    return "".join(
        f"@asset\ndef {name}():\n    called('{name}')\n    return {expression}\n"
        for name, expression in expressions.items()
    )


def entries(project):
    return {node["name"]: node for node in project.json("status")["nodes"]}


def test_an_asset_that_asks_for_the_date_is_stale_on_the_next_day(project):
    constant = "@asset\ndef leap(): called('leap'); return date.today().year > 2000\n"
    below = "@asset(inputs={'x': leap})\ndef below(x): called('below')\n"
    project.pipeline(CLOCK_SETUP + assets(ASKING | NOT_ASKING) + constant + below)
    start = time.time() + 100 * DAY

    def run(days):
        with Kernel(project.root, executor="inline", clock=lambda: start + days * DAY) as kernel:
            kernel.get()
        return project.calls()

    run(0)
    assert run(0) == []
    assert run(1) == sorted([*ASKING, "leap"])
    assert run(1) == []


def test_a_changed_time_zone_concerns_those_that_use_local_time(project):
    local = {"hour": "datetime.fromtimestamp(0).hour", "far": "time.localtime(0).tm_year > 0"}
    local["seconds"] = "time.mktime((2000, 1, 1, 0, 0, 0, 0, 0, 0))"
    fixed = {"utc": "datetime.fromtimestamp(0, timezone.utc).hour"}
    below = "@asset(inputs={'x': far})\ndef below(x): called('below')\n"
    project.pipeline(CLOCK_SETUP + assets(local | fixed) + below)
    project.env["TZ"] = "UTC0"
    project.barca("get"), project.calls()
    project.env["TZ"] = "EAST-9"
    assert project.get("hour,below,seconds,utc")["hour"] == 9
    assert project.calls() == ["far", "hour", "seconds"]


def test_a_zone_that_a_step_sets_is_not_the_next_step_s(project):
    project.pipeline("""
        import os, time
        @asset
        def first():
            os.environ["TZ"] = "EAST-9"
            return time.mktime(time.gmtime(0))
        @asset(inputs={"_first": first})
        def hour(): return time.localtime(0).tm_hour
    """)
    project.env.update(TZ="UTC0", BARCA_POOL_SIZE="1")
    assert project.get("hour") == 0


def test_a_dotenv_file_counts_by_the_variables_that_each_step_reads(project):
    project.pipeline(
        """
import os, subprocess
from dotenv import dotenv_values, load_dotenv
load_dotenv()
"""
        + assets({
            "region": "os.environ['REGION']",
            "url": "os.getenv('URL')",
            "later": "os.getenv('LATER')",
            "none": "1",
            "program": "subprocess.getoutput('printenv REGION')",
            "as_dict": "dotenv_values()['REGION']",
        })
    )  # fmt: skip
    whole = ["as_dict", "program"]  # They may use any variable.

    def run(text):
        project.write(".env", text)
        project.barca("get")
        return project.calls()

    run("REGION=eu\nURL=${REGION}.s3cret\n")
    assert run("# Ours.\r\nURL=${REGION}.s3cret\r\n".replace("URL", "REGION='eu'\r\nURL")) == []
    assert run("REGION=eu\nURL=${REGION}.s3cret\nLATER=1") == sorted(["later", *whole])
    assert run("REGION=us\nURL=${REGION}.s3cret\nLATER=1") == sorted(["region", "url", *whole])
    assert project.get("url") == "us.s3cret"
    assert "s3cret" not in project.barca("show", "region", "--json").stdout


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0), backlog=64) as server:
        yield server.getsockname()[1]


def test_what_cannot_be_checked_is_a_snapshot_and_says_so(project, port):
    project.pipeline(f"""
        import ctypes, socket, subprocess, sys
        from datetime import date
        import barca
        def fetch(host="127.0.0.1"):
            with socket.socket() as client:
                client.connect(socket.getaddrinfo(host, {port}, socket.AF_INET)[0][4])
        @sensor
        def version(): return True, 1
        @asset(inputs={{"_v": version}})
        def between(): return 1

        @asset
        def named(): fetch("localhost")
        @asset
        def by_a_program(): subprocess.run(["bash", "-c", "exec 3<>/dev/tcp/127.0.0.1/{port}"], check=True)
        @asset(partitions={{"k": partitions(range(3))}})
        def one_key(k): k == 1 and fetch()
        @asset(partitions={{"k": partitions(range(2))}})
        def dated(k): return str(date.today())

        @asset(inputs={{"_b": between}})
        def sensed(): fetch()
        @asset(max_age="1h")
        def aging(): fetch()
        @asset
        def hidden():
            with barca.untracked(): fetch()
    """)
    project.barca("get")
    found = entries(project)
    assert {name: node["snapshot_of"] for name, node in found.items() if node["snapshot_of"]} == {
        "named": ["localhost"],
        "by_a_program": ["127.0.0.1"],
        "one_key": ["127.0.0.1"],
        "dated": ["the date"],
    }
    assert found["named"]["snapshot_at"] == found["named"]["last_materialization"]["created_at"]
    assert not any("partly_observed" in node for node in found.values())
    for command in ["status"], ["show", "named"]:
        assert "a snapshot of localhost, " in project.barca(*command, "--pretty").stdout
    with Kernel(project.root, clock=lambda: time.time() + 3 * DAY + 60) as kernel:
        later = {node["name"]: node for node in kernel.status()["nodes"]}
    assert later["dated"]["state"] == "cached"
    assert later["dated"]["snapshot_age_seconds"] // DAY == 3
