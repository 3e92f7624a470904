"""Parameters, pins, limits, secrets and deferring, on PostgreSQL and Dask at once."""

import pytest

from barca import BarcaError, Kernel

PIPELINE = """
import barca
from barca import asset, collect, partitions, task

@asset(partitions={"n": partitions([1, 2])}, params=["times"], limit="api")
def raw(n, times=1):
    here = barca.context()
    if here.attempt == 1:
        raise barca.RetryAfter(0)
    here.progress(1, 1), here.note(key=here.key)
    print("using", barca.secret("ONLY_THERE"))
    return [n * times + 0] * 5000

@asset(inputs={"parts": collect(raw)})
def total(parts):
    return barca.context().env, sum(part[0] for part in parts)

@task
def charge():
    return barca.context().run_id

@task(inputs={"charged": charge})
def report(charged):
    if charged == barca.context().run_id:
        raise barca.Abort(barca.secret("ONLY_THERE"))
    return charged
"""


def test_control_on_postgres_and_dask(new_project, cluster, postgres_settings, tmp_path):
    project = new_project
    project.write("pipeline.py", PIPELINE)
    project.write("barca.toml", f"""
        store = "postgres"
        artifacts = "fsspec"
        executor = "dask"
        limits.api = 1
        plugins.fsspec.url = "file://{tmp_path}/artifacts"
        plugins.dask.scheduler = "{cluster.address}"
        \n""" + postgres_settings)  # fmt: skip
    events = []
    with Kernel(project.root, env="prod") as prod:
        prod.subscribe(lambda event: events.append(event.as_json()))
        assert prod.get("total") == ("prod", 3)
        assert prod.get("total", params={"times": 10}) == ("prod", 30)
        prod.pin("raw", at=prod.history(1)[0]["run_id"], partition="n=2")
        assert prod.get("total") == ("prod", 21)
        prod.unpin("raw")
        assert {each["notes"]["key"] for each in prod.compare("raw")["results"]} == {1, 2}
        with pytest.raises(BarcaError, match=r"Abort: \*\*\*"):
            prod.run("report")
        failed = prod.history(1)[0]["run_id"]
        assert prod.retry() == failed
        assert {event["line"] for event in events if event["type"] == "log"} >= {"using ***"}
        assert "step_progress" in {event["type"] for event in events}
        assert "the worker's" not in str(events)

        project.edit("+ 0", "- 0")
        prod.accept("raw")
        revision = prod.ledger.revision()
        with Kernel(project.root, env="branch") as branch:
            assert branch.get("total", defer="prod") == ("branch", 3)
            assert branch.history(1)[0]["steps_executed"] == 1
        assert prod.ledger.revision() == revision
        prod.forget("raw", partition="n=1")
        assert [each["partition"] for each in prod.compare("raw")["results"]] == ["n=2"] * 3
