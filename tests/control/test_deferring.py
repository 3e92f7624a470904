"""`--defer`."""

import shutil

import pytest

from barca import Kernel

PIPELINE = """
    import os
    from pathlib import Path
    import barca
    @asset(partitions={"n": partitions([1, 2])}, env=["REGION"])
    def raw(n): called(f"raw {n}"); return [n] * 5000
    @asset(freshness=Manual)
    def model():
        called("model")
        Path("model.txt").write_text(os.environ["REGION"])
        return "model.txt"
    @asset
    def where(): called("where"); return barca.context().env
    @asset
    def rate(): called("rate"); return int(open("rate").read())
    @asset(inputs={"rows": collect(raw), "model": model, "where": where, "rate": rate})
    def out(rows, model, where, rate):
        called("out")
        return [sum(map(sum, rows)) * rate + 0, Path(model).read_text(), where]
"""


def files(folder):
    """SQLite's own side files come and go with any reader."""
    found = [path for path in folder.rglob("*") if not path.name.endswith(("-shm", "-wal"))]
    return {path: path.read_bytes() for path in found if path.is_file()}


@pytest.fixture
def produced(project, monkeypatch):
    """The default environment stands for production."""
    monkeypatch.setenv("REGION", "north")
    project.pipeline(PIPELINE), project.write("rate", "1")
    with Kernel(project.root, executor="inline") as production:
        production.get("out", refresh=["model"]), project.calls()
    return project.root / ".barca/env/default"


def test_only_what_differs_runs_and_nothing_is_written_there(project, produced, monkeypatch):
    before = files(produced)
    project.edit("+ 0", "+ 1"), project.write("rate", "2"), (project.root / "model.txt").unlink()
    with Kernel(project.root, executor="inline", env="branch") as branch:
        assert branch.plan("out", defer="default")["summary"]["will_run"] == 3
        assert branch.get("out", defer="default") == [30001, "north", "branch"]
        assert project.calls() == ["out", "rate", "where"]
        assert files(produced) == before

        monkeypatch.setenv("REGION", "south")
        branch.get("raw", defer="default")
        assert project.calls() == ["raw 1", "raw 2"]
        monkeypatch.setenv("REGION", "north")
        branch.get("raw", defer="default", refresh=["raw"], partition="n=1")
        assert project.calls() == ["raw 1"]

        shutil.rmtree(produced)
        assert (branch.get("raw")["n=2"], project.calls()) == ([2] * 5000, [])


def test_an_environment_that_does_not_exist(project, kernel, refused):
    project.pipeline("@asset\ndef a(): return 1")
    assert "no environment 'prod'" in refused(kernel.get, "a", defer="prod")
    assert "not another environment" in refused(kernel.get, "a", defer="default")
    assert "cannot name an environment" in refused(kernel.get, "a", defer="../prod")
    assert [path.name for path in (project.root / ".barca/env").iterdir()] == ["default"]
