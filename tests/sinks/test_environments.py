"""An environment keeps out of the sinks that another one wrote."""

import os
import shutil
from contextlib import closing

import fsspec
import pytest
from harness import Project, eventually

from barca.errors import UsageError


def test_env_in_a_path_is_the_environment_s_name(lake):
    lake.declare('"out/{env}/"', '"out/o-{env}", serializer="json"', '"out/{other}.{env}.json"')
    for env in "v1.2", None:
        lake.get(env, mon=1)
    assert lake.tree("out") == [
        "default/day=mon/part-0.jsonl", "o-default_day_mon", "o-v1.2_day_mon",
        "v1.2/day=mon/part-0.jsonl", "{other}.default_day_mon.json", "{other}.v1.2_day_mon.json",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("path", "file"),
    [
        ("o.json", "o_day_mon.json"),
        ("lake/", "lake/_barca_sink.json"),
        ("URL/o.json", "URL/o_day_mon.json"),
        ("URL/lake/", "URL/lake/_barca_sink.json"),
    ],
)
def test_a_sink_is_refused_until_its_file_is_gone(lake, project, tmp_path, path, file):
    path, file = (text.replace("URL", f"memory://{tmp_path.name}") for text in (path, file))
    lake.declare(repr(path))
    lake.get("prod", mon=1), project.calls()
    with pytest.raises(UsageError, match=r"(?s)environment 'prod'.*\{env\}") as refusal:
        lake.get(tue=1)
    assert file in refusal.value.remediation and project.calls() == []
    fsspec.filesystem("memory").rm_file(file) if "://" in file else os.unlink(lake.root / file)
    assert lake.get(tue=1) == lake.get(tue=2) == {}
    with pytest.raises(UsageError, match="environment 'default'"):
        lake.get("prod", mon=1)


def test_it_is_the_file_that_counts_not_its_spelling_or_its_node(project, tmp_path):
    project.pipeline('@asset\n@sink("out/t.json")\ndef a(): return 1\n@asset\ndef other(): pass')
    project.barca("get")
    (project.root / "link.json").symlink_to("out/t.json")
    project.edit('"out/t.json")\ndef a', '"x/../link.json")\ndef b')
    project.root = project.root.rename(tmp_path / "moved")
    for words in ["get"], ["get", "b", "--dry-run"]:
        assert "environment 'default'" in project.error(*words, "--env", "dev")
    assert not (project.root / ".barca/env/dev").exists()
    project.barca("status", "--env", "dev"), project.barca("get", "other", "--env", "dev")


def test_a_dataset_tells_another_checkout(lake, project, tmp_path):
    lake.declare(repr(f"{tmp_path}/shared/"))
    lake.get("prod", mon=1, tue=1)
    with closing(Project(tmp_path / "other")) as other:
        shutil.copy(lake.root / "pipeline.py", other.root), other.write("days", '{"mon": 1}')
        assert "environment 'prod'" in other.error("get", "--env", "dev")
        assert other.calls() == []
        other.barca("get", "--env", "prod")
    assert lake.tree(tmp_path / "shared") == ["day=mon/part-0.jsonl"]


@pytest.mark.parametrize("path", ["t.json", "set/"])
def test_a_sink_that_is_taken_during_a_run_is_not_written(project, path):
    project.pipeline(f"""
        import os
        @asset
        @sink({path!r})
        def total():
            if os.environ.get("SLOW"): called("slow"); wait_for("go"); return 5
            return 1000
        @asset
        def earlier(): pass
    """)
    project.get("earlier")  # The first run of an environment would keep the other waiting.
    project.env["SLOW"] = "1"
    slow = project.start("get")
    eventually(project.calls)
    del project.env["SLOW"]
    project.barca("get", "--env", "prod"), project.write("go", "")
    assert slow.wait(60) == 2 and "{env}" in slow.stderr.read()
    assert project.read(path.replace("/", "/part-0.jsonl")).strip() == "1000"
