"""A sink removes only the files that it wrote, and what it rewrites keeps its permissions."""

import os
import shutil
import stat

import fsspec
import pytest

from barca.errors import StepFailed
from barca_builtin.sinks import disk

FOREIGN = [
    ".git/HEAD", "part-7.csv", "day=mon/.keep", "day=mon/part-7.csv", "day=mon/notes/a.txt",
    "day=tue/mine.csv", "day=1999/part-0.csv",
]  # fmt: skip


@pytest.mark.parametrize("forgets", [False, True], ids=["with notes", "without"])
def test_other_files_outlive_rewrites_and_pruning(lake, project, forgets):
    lake.get(mon=3, tue=1, wed=1)
    for name in FOREIGN:
        project.write(f"lake/{name}", "precious")
    if forgets:
        shutil.rmtree(lake.root / ".barca")
    assert lake.get(mon=2) == {}
    assert lake.tree() == sorted([*FOREIGN, "day=mon/part-0.csv", "day=mon/part-1.csv"])
    assert {project.read(f"lake/{name}") for name in FOREIGN} == {"precious"}
    assert not (lake.root / "lake/day=wed").exists()


def test_they_do_at_a_url_too(lake, tmp_path):
    files, root = fsspec.filesystem("memory"), f"/{tmp_path.name}/lake"
    lake.declare(f'"memory:/{root}/", serializer="csv", rows_per_file=1')
    lake.get(mon=3, tue=1, wed=1)
    files.pipe({f"{root}/{name}": b"precious" for name in FOREIGN})
    lake.get(mon=1)
    names = [path.removeprefix(f"{root}/") for path in files.find(root)]
    assert [n for n in names if n[0] != "_"] == sorted([*FOREIGN, "day=mon/part-0.csv"])


def test_a_dataset_without_keys_keeps_other_files_and_its_records(project):
    project.pipeline("""
        @asset
        @sink("set/", serializer="csv", rows_per_file=1)
        def rows(): return [{"n": n} for n in range(4)]
    """)
    for count in 4, 3, 2:
        project.barca("get"), project.edit(f"range({count})", f"range({count - 1})")
        if count == 3:
            project.write("set/.env", "precious")
    assert sorted(name for name in os.listdir(project.root / "set") if "barca" not in name) == [
        ".env",
        "part-0.csv",
        "part-1.csv",
    ]


@pytest.mark.parametrize("path", ["data/", "build/../data/", "link/", "~/data/", "file://data/"])
def test_a_folder_with_only_a_dot_file_is_not_empty(lake, project, path, monkeypatch):
    monkeypatch.setenv("HOME", str(lake.root))
    project.write("data/.env", "precious"), (lake.root / "link").symlink_to("data")
    lake.declare(repr(path))
    with pytest.raises(StepFailed, match=r"did not write, such as \.env"):
        lake.get(mon=1)
    assert os.listdir(lake.root / "data") == [".env"]


@pytest.mark.parametrize("is_link", [False, True])
def test_a_file_in_a_part_s_way_is_not_replaced(lake, project, is_link):
    lake.get(mon=1)
    project.write("mine.csv", "precious")
    (os.symlink if is_link else shutil.copy)(
        lake.root / "mine.csv", lake.root / "lake/day=mon/part-1.csv"
    )
    with pytest.raises(StepFailed, match=r"part-1\.csv is in the way"):
        lake.get(mon=2)
    assert project.read("lake/day=mon/part-1.csv") == project.read("mine.csv") == "precious"


def test_an_edited_file_is_never_removed_and_is_copied_before_it_is_replaced(lake, project):
    lake.declare('"lake/", serializer="csv"', '"out/o.csv"')
    project.write("out/o_day_mon.csv", "there first")
    assert "a copy is" in lake.get(mon=1, tue=1)["sink_displaced"]
    edited = ["lake/day=mon/part-0.csv", "lake/day=tue/part-0.csv", "out/o_day_tue.csv"]
    for number, name in enumerate(edited):
        project.write(name, f"e\n{number}\n")  # Of the same size.
    (lake.root / "out/o_day_mon.csv").chmod(0o600)
    assert set(lake.get(mon=2)) == {"sink_displaced", "sink_left"}
    assert [project.read(name) for name in edited] == ["n\n0\n1\n", "e\n1\n", "e\n2\n"]
    copies = [path.read_text() for path in lake.root.glob(".barca/displaced/*/*")]
    assert sorted(copies) == ["e\n0\n", "there first"]


def test_a_linked_key_folder_is_written_through_and_not_pruned(lake, project):
    lake.get(mon=3, tue=1)
    (lake.root / "lake/day=mon").rename(lake.root / "archive")
    (lake.root / "lake/day=mon").symlink_to("../archive")
    lake.get(mon=2, tue=1)
    assert "sink_left" in lake.get(tue=1)
    assert lake.tree("archive") == lake.tree("lake/day=mon") == ["part-0.csv", "part-1.csv"]


def test_a_file_that_arrives_during_a_rewrite_stays(lake, project, monkeypatch):
    lake.get(mon=2)
    can_swap = disk._can_swap

    def arrives(*arguments):
        project.write("lake/day=mon/late/a.txt", "precious")
        return can_swap(*arguments)

    monkeypatch.setattr(disk, "_can_swap", arrives)
    lake.get(mon=1)
    assert lake.tree() == ["day=mon/late/a.txt", "day=mon/part-0.csv"]


def test_a_pipe_is_not_replaced(lake):
    os.mkfifo(lake.root / "o_day_mon.json")
    lake.declare('"o.json"')
    with pytest.raises(StepFailed, match="a pipe"):
        lake.get(mon=1)
    assert (lake.root / "o_day_mon.json").is_fifo()


@pytest.mark.parametrize("foreign", [False, True], ids=["swapped", "file by file"])
def test_rewriting_keeps_permissions(lake, project, foreign):
    lake.declare('"lake/", rows_per_file=1', '"o.json"')
    lake.get(mon=2)
    if foreign:
        project.write("lake/day=mon/mine", "")
    modes = {
        "o_day_mon.json": 0o400, "lake": 0o711, "lake/day=mon": 0o2750,
        "lake/day=mon/part-0.parquet": 0o600, "lake/day=mon/part-1.parquet": 0o664,
    }  # fmt: skip
    owner = (1234, 4321) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    for name, mode in modes.items():
        os.chown(lake.root / name, *owner), os.chmod(lake.root / name, mode)
    assert lake.get(mon=3) == {}
    found = {name: os.stat(lake.root / name) for name in modes}
    assert {name: stat.S_IMODE(status.st_mode) for name, status in found.items()} == modes
    assert {(status.st_uid, status.st_gid) for status in found.values()} == {owner}
    assert os.stat(lake.root / "lake/day=mon/part-2.parquet").st_gid == owner[1]


def test_a_private_file_is_private_while_it_is_rewritten(project):
    target = project.write("secret.json", "old")
    target.chmod(0o600)
    with disk.Disk(str(project.root / ".barca")).staged_file(str(target)) as staged:
        assert os.stat(os.path.dirname(staged)).st_mode & 0o777 == 0o700


def test_a_node_that_loses_all_its_keys_keeps_its_sinks_until_it_has_others(lake):
    lake.declare('"lake/"', '"out/o.json"')
    lake.get(mon=1, tue=1)
    before = lake.tree(), lake.tree("out")
    for _ in range(2):
        assert "orders has no keys" in lake.get()["sink_kept"]
        assert (lake.tree(), lake.tree("out")) == before
    assert lake.get(wed=1) == {}
    assert (lake.tree(), lake.tree("out")) == (["day=wed/part-0.jsonl"], ["o_day_wed.json"])


def test_a_plugin_s_files_in_a_dataset_go_with_their_key(lake, project):
    from barca import Kernel, hookimpl

    class Plugin:
        @hookimpl
        def barca_write_sink(self, export):
            with export.file(export.target + "rows.txt") as path, open(path, "w") as file:
                file.write(str(export.artifact.load()))
            return export.written

    for days in '{"mon": 1, "tue": 1}', '{"mon": 2, "tue": 2}', '{"mon": 2}':
        project.write("days", days)
        with Kernel(lake.root, executor="inline", plugins=[Plugin()]) as kernel:
            kernel.get("orders")
    assert lake.tree() == ["day=mon/rows.txt"]
