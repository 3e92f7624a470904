"""The plugins in examples/, installed as a user would install them and used from the command line."""

import json
import signal
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from harness import REPOSITORY, eventually, is_running

BY_REGION = """\
-- input: orders(region, amount)
select region, sum(amount) as total from orders group by region order by region;
"""
SALES = """
    @asset
    def orders():
        called("orders")
        return [{"region": r, "amount": a} for r, a in [("nörth", 2), ("south", 4), ("nörth", 3)]]
    @asset(inputs={"rows": asset_ref("by_region")})
    def totals(rows): return [row["total"] for row in rows]
"""


@pytest.fixture(scope="session")
def site_of(tmp_path_factory):
    """Gives the folder that one example is installed in."""
    sites = tmp_path_factory.mktemp("examples")

    def site_of(name):
        if not (site := sites / name).exists():
            offline = ["--offline", "--no-build-isolation", "--no-cache", "--no-config"]
            install = ["uv", "pip", "install", "--python", sys.executable, *offline]
            package = REPOSITORY / "examples" / f"barca-{name}"
            subprocess.run([sys.executable, "-m", *install, "--target", site, package], check=True)
        return site

    return site_of


@pytest.fixture
def install(new_project, site_of):
    def install(name):
        site = site_of(name)
        new_project.env.update(PYTHONPATH=str(site), XDG_CACHE_HOME=f"{site}-cache")

    return install


def serve(project, *words):
    process = project.start("serve", "--port", 0, "--log-format", "json", *words)
    url = next(entry["url"] for entry in map(json.loads, process.stdout) if "url" in entry)
    return lambda path: httpx.get(url + path, trust_env=False).json()


@pytest.mark.parametrize("name", ["daily", "futures", "jsonl", "sqlfile"])
def test_an_example_passes_its_own_tests(new_project, install, name):
    install(name)
    new_project.env.update(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    tests = REPOSITORY / "examples" / f"barca-{name}" / "tests"
    run = new_project.start("-m", "pytest", "-p", "no:cacheprovider", tests, program=sys.executable)
    out, err = run.communicate()
    assert run.returncode == 0, out + err


# A ledger


def test_processes_share_the_jsonl_ledger_and_its_upkeep_works(new_project, install):
    install("jsonl")
    project = new_project
    project.write("barca.toml", 'store = "jsonl"')
    project.pipeline("""
        @asset
        def large():
            called("large")
            wait_for("go")
            return "1" * 5000
    """)
    racing = [project.start("get", "large") for _ in range(2)]
    eventually(project.all_calls)
    project.write("go", "")
    assert [process.wait() for process in racing] == [0, 0]
    assert project.calls() == ["large"]

    project.edit('"1"', '"2"')
    project.barca("get")
    collected = project.json("gc")
    assert (collected["evicted_results"], collected["evicted_files"]) == (1, 1)
    assert project.json("backup", "saved")["results"] == 1

    ledger = project.root / ".barca/env/default/jsonl/ledger.jsonl"
    ledger.write_bytes(ledger.read_bytes() + b'["a line whose writer died')
    assert project.json("get")["steps_executed"] == 0
    assert project.json("doctor")["ok"]
    ledger.write_bytes(ledger.read_bytes().replace(b"large", b"LARGE"))
    assert "is damaged" in project.barca("doctor", code=3).stdout
    assert project.json("restore", "saved")["results"] == 1
    assert project.get("large") == "2" * 5000
    assert project.calls() == ["large"]
    assert not list(project.root.rglob(".barca/**/ledger.db"))


# An executor


def test_the_futures_executor_serves_commands_and_unguarded_scripts(project, install):
    install("futures")
    project.write("barca.toml", 'executor = "futures"')
    project.pipeline("""
        import os, sys
        @asset
        def where(): return sys.modules["__main__"].__spec__.name
        @task
        def stuck():
            called(os.getpid())
            wait_for("never")
    """)
    project.write("script.py", "import barca\nprint(barca.get('where'))")
    assert project.barca("script.py", program=sys.executable).stdout == "barca_futures.child\n"
    run = project.start("run", "stuck")
    (worker,) = eventually(project.all_calls)
    run.send_signal(signal.SIGINT)
    assert run.wait() == 130
    assert not is_running(worker)


# A node kind and its indexer


def test_a_sql_file_takes_and_feeds_python_assets(project, install):
    install("sqlfile")
    project.pipeline(SALES)
    project.write("sql/by_region.sql", b"\xef\xbb\xbf" + BY_REGION.replace("\n", "\r\n").encode())
    rows = [{"region": "nörth", "total": 5}, {"region": "south", "total": 4}]
    assert project.get("by_region", "sql/by_region.sql") == rows
    assert project.get("totals", "pipeline.py") == [5, 4]
    project.write("sql/by_region.sql", BY_REGION)
    assert project.json("get")["steps_executed"] == 0
    project.edit("sum(", "max(", "sql/by_region.sql")
    assert project.get("totals", "pipeline.py") == [3, 4]
    assert project.calls() == ["orders"]


@pytest.mark.parametrize(
    ("more", "code", "error"),
    [
        ("select ';';\n/* ; */ -- ;\nselect nope", 1, "by_region.sql:5: no such column: nope"),
        ("-- input: orders", 2, "by_region.sql:3: an input needs a name and columns"),
    ],
)
def test_a_sql_error_has_its_file_and_line(project, install, more, code, error):
    install("sqlfile")
    project.pipeline(SALES)
    project.write("by_region.sql", BY_REGION + more)
    assert error in project.error("get", code=code)


def test_get_watches_sql_files_from_the_first_one_on(project, install):
    install("sqlfile")
    project.pipeline("@asset\ndef one(): return 1")
    with (project.root / ".out").open("w") as out:
        project.start("get", "--watch", stdout=out)
    eventually(lambda: '"final_output": 1' in project.read(".out"))
    for n in 2, 3:
        project.write(".draft", f"select {n} as n").replace(project.root / "query.sql")
        eventually(lambda n=n: json.dumps([{"n": n}]) in project.read(".out"))


def test_serve_watches_sql_files_from_the_first_one_on(project, install):
    install("sqlfile")
    project.pipeline("@asset\ndef one(): return 1")
    get = serve(project, "--watch")
    time.sleep(0.3)  # Its first look loads the project whatever has changed.
    project.write("query.sql", "\n-- input: one")
    (error,) = eventually(lambda: get("/health")["load_errors"])
    assert (error["file"], error["line"]) == ("query.sql", 2)
    project.write("query.sql", "select 1")
    eventually(lambda: not get("/health")["load_errors"])


# A freshness policy


def test_a_daily_result_expires(project, install):
    install("daily")
    at = datetime.now(UTC).replace(second=0) - timedelta(hours=12)
    project.pipeline(f"""
        from barca_daily import Daily
        @asset(freshness=Daily("{at:%H:%M}"))
        def rates(): called("rates")
    """)
    project.python("""
        import time, barca
        with barca.Kernel(clock=lambda: time.time() - 86400) as yesterday:
            yesterday.get("rates")
    """)
    (node,) = project.json("status")["nodes"]
    assert node["cache"]["detail"] == f"it expired at {at:%Y-%m-%d %H:%M} UTC"
    assert node["schedule"]["next_fire"].startswith(f"{at + timedelta(days=1):%Y-%m-%dT%H:%M}")
    assert [project.json("get")["steps_executed"] for _ in range(2)] == [1, 0]
    project.edit(f"{at:%H:%M}", "25:00")
    assert "pipeline.py:6: rates: Daily needs a time of day" in project.error("get")
