"""`limit=`."""

from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate

import pytest
from harness import BARCA, eventually

from barca import Kernel
from barca_views.limits import limits

HELD = """
    @task(limit="api")
    def holder(): called("holder"); wait_for("go")
    @task(limit="api")
    def first(): called("first")
    @task(limit=["api", "db"])
    def second(): called("second")
    @task(limit="api")
    def third(): called("third")
    @task(limit="db")
    def passing(): called("passing")
"""


@pytest.fixture(autouse=True)
def settings(project):
    project.write("barca.toml", "[limits]\napi = 1\ndb = 2\n[execution]\npool_size = 4\n")


def waiting(kernel):
    return [waiter["node_id"].partition(":")[2] for waiter in limits(kernel)[0]["waiting"]]


def test_places_pass_on_in_order_when_their_holder_is_killed(project):
    project.pipeline(HELD)
    holder = project.start("run", "holder")
    eventually(project.all_calls)
    queue = ["first", "second", "third"]
    with Kernel(project.root) as kernel, ThreadPoolExecutor() as threads:
        try:
            runs = []
            for name in queue:
                runs.append(threads.submit(kernel.run, name))
                eventually(lambda: waiting(kernel) == queue[: len(runs)])
            kernel.run("passing")
            [api, _] = project.json("limits")["limits"]
            assert [each["node_id"] for each in api["holders"]] == ["pipeline.py:holder"]
        finally:
            holder.kill()
        assert [run.result(60) for run in runs] == [None] * 3
        assert project.all_calls() == ["holder", "passing", *queue]
        assert [(each["holders"], each["waiting"]) for each in limits(kernel)] == [([], [])] * 2


def test_no_limit_is_passed_and_nothing_deadlocks(project):
    project.pipeline(f"""
        import subprocess, time
        def use(*names):
            for name in names: called(f"{{name}} 1")
            time.sleep(0.01)
            for name in names: called(f"{{name}} -1")
        KEYS = {{"n": partitions(range(4))}}
        @asset(partitions=KEYS, limit=["api", "db"])
        def both(n): use("api", "db")
        @asset(partitions=KEYS, limit=["db", "api"], weight=4)
        def heavy(n): use("api", "db")
        @asset(partitions=KEYS, limit="db")
        def fanning(n): use("db"); return parallel_map(abs, [1, 2, 3])
        @asset(limit="api")
        def inner(): use("api")
        @asset(limit="api")
        def outer(): subprocess.run([{str(BARCA)!r}, "get", "inner"], check=True)
    """)
    with Kernel(project.root) as kernel, ThreadPoolExecutor() as threads:
        list(threads.map(kernel.get, [["both", "fanning"], ["heavy", "outer"]], timeout=100))
    calls = [line.split() for line in project.all_calls()]
    for limit, places, steps in ("api", 1, 9), ("db", 2, 12):
        changes = [int(change) for name, change in calls if name == limit]
        assert max(accumulate(changes)) <= places and len(changes) == 2 * steps


def test_an_unknown_limit(project, kernel, refused):
    project.pipeline('@asset(limit="apj")\ndef a(): return 1\n@asset\ndef b(): return 2')
    assert "Did you mean 'api'" in refused(kernel.get, "a")
    assert kernel.get("b") == 2
    project.write("barca.toml", "[limits]\napi = 0")
    assert "at least 1" in refused(Kernel, project.root)
