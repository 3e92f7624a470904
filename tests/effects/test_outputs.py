"""The files that an asset writes are part of its result."""

import os
import shutil

import pytest

from barca import BarcaError, Kernel
from barca.runs import Request

MODEL = """
    import os, dataclasses
    from pathlib import Path
    @dataclasses.dataclass
    class Card: path: Path
    @asset({options})
    def model():
        called("model")
        os.makedirs(os.path.dirname({path!r}) or ".", exist_ok=True)
        Path({path!r}).write_text("depth 2")
        return {value}
"""


def model(project, value="None", options="", path="models/a b.txt"):
    project.pipeline(MODEL.format(value=value, options=options, path=path))
    return project.root / path


def warnings(kernel, *targets):
    report = kernel.execute(Request("get", targets))
    report.check()
    return {note.kind: note.message for note in report.warnings}


def edit_and_undo(project, kernel, old="depth 2", new="depth 8"):
    kernel.get(), project.edit(old, new), kernel.get(), project.edit(new, old), project.calls()
    kernel.get()


@pytest.mark.parametrize("value, options, path", [
    ("None", "", "models/a b.txt"),
    ("'./models/a b.txt'", "", "models/a b.txt"),
    ("{'deep': [(Card(Path('models/é.txt').absolute()),)]}", "", "models/é.txt"),
    ("'models/'", "", "models/a"),
    ("'models/*.txt'", "", "models/a.txt"),
    ("1", "outputs=['.hidden/a']", ".hidden/a"),
    ("1", "outputs=[Path('../{env}')]", "../default/a"),
])  # fmt: skip
def test_an_output_is_put_back_and_its_step_does_not_run(project, kernel, value, options, path):
    file = model(project, value, options, path)
    edit_and_undo(project, kernel)
    assert file.read_text() == "depth 2"
    shutil.rmtree(file.parent), kernel.get()
    assert (file.read_text(), project.calls()) == ("depth 2", [])


def test_a_table_of_paths_names_its_files(project, kernel):
    model(project, "__import__('polars').DataFrame({'n': 1, 'at': ['models/a b.txt']})")
    edit_and_undo(project, kernel)
    assert (project.read("models/a b.txt"), project.calls()) == ("depth 2", [])


@pytest.mark.parametrize("value, path", [("1", "models/a"), ("None", ".cache/a"), ("None", "../a")])
def test_another_file_never_keeps_another_versions_work_but_may_go(project, kernel, value, path):
    file = model(project, value, path=path)
    edit_and_undo(project, kernel)
    assert (file.read_text(), project.calls()) == ("depth 2", ["model"])
    file.write_text("mine"), kernel.get()
    assert file.read_text() == "mine"
    file.unlink(), kernel.get()
    assert (file.exists(), project.calls()) == (False, [])
    assert not list(project.root.glob(".barca/**/*.output"))


@pytest.mark.parametrize(
    "options, settings", [("outputs=False", ""), ("", "outputs.max_size = '6B'")]
)
def test_with_no_copy_the_step_runs_again_and_an_edit_is_kept(project, options, settings):
    project.write("barca.toml", settings)
    file = model(project, options=options)
    with Kernel(project.root, executor="inline") as kernel:
        kernel.get(), file.write_text("mine"), project.calls()
        assert "no longer as it wrote it" in kernel.status()["nodes"][0]["cache"]["detail"]
        kernel.get()
    assert (file.read_text(), project.calls()) == ("depth 2", ["model"])
    assert [path.read_text() for path in project.root.glob(".barca/displaced/*/models/*")] == [
        "mine"
    ]
    assert not list(project.root.glob(".barca/**/*.output"))


def test_an_edit_is_set_aside_with_a_note_and_looking_changes_nothing(project, kernel):
    file = model(project)
    kernel.get(), file.write_text("mine"), project.write("models/notes.txt", "stay")
    assert kernel.status()["nodes"][0]["cache"]["state"] == "cached"
    assert file.read_text() == "mine"
    kept = warnings(kernel)["output_set_aside"].rpartition(" kept in ")[2]
    assert (file.read_text(), project.read(kept)) == ("depth 2", "mine")
    assert project.read("models/notes.txt") == "stay"
    file.unlink(), file.mkdir(), (file / "inside").write_text("mine too")
    kept = warnings(kernel)["output_set_aside"].rpartition(" kept in ")[2]
    assert (file.read_text(), project.read(kept + "/inside")) == ("depth 2", "mine too")


def test_another_environments_output_is_replaced_without_a_note(project, kernel, monkeypatch):
    project.pipeline("import os\n@asset\ndef out(): open('o', 'w').write(os.environ['PLACE'])")
    monkeypatch.setenv("PLACE", "here"), kernel.get(), monkeypatch.setenv("PLACE", "there")
    with Kernel(project.root, env="prod", executor="inline") as other:
        other.get()
    monkeypatch.setenv("PLACE", "here")
    assert (warnings(kernel), project.read("o")) == ({}, "here")


def test_modes_links_and_empty_folders_come_back_in_a_fresh_clone(project, tmp_path):
    project.pipeline("""
        import os
        @asset
        def built():
            called("built"), os.makedirs("dist/empty"), open("dist/run", "w").write("#!")
            os.chmod("dist/run", 0o750), os.symlink("run", "dist/link")
            return "dist"
    """)
    with Kernel(project.root, executor="inline") as kernel:
        kernel.get(), project.calls()
        clone = tmp_path / "clone"
        shutil.copytree(project.root, clone, ignore=shutil.ignore_patterns(".barca", "dist"))
        shared = dict(store=kernel.ledger, artifacts=kernel.artifacts, executor="inline")
        Kernel(clone, **shared).get()
    assert (project.calls(), os.listdir(clone / "dist/empty")) == ([], [])
    assert os.readlink(clone / "dist/link") == "run"
    assert (clone / "dist/run").stat().st_mode & 0o777 == 0o750


def test_a_damaged_or_missing_copy_makes_the_step_run(project, kernel):
    file = model(project)
    kernel.get(), project.calls()
    for spoil in lambda copy: copy.write_text("depth 9"), lambda copy: copy.unlink():
        spoil(next(project.root.glob(".barca/**/*.output"))), file.unlink(), kernel.get()
        assert (file.read_text(), project.calls()) == ("depth 2", ["model"])


def test_gc_and_a_backup_keep_the_copies(project, tmp_path):
    file = model(project)
    project.barca("get"), project.barca("gc"), project.barca("backup", tmp_path / "backup")
    shutil.rmtree(project.root / ".barca"), file.unlink(), project.calls()
    project.barca("restore", tmp_path / "backup"), project.barca("get")
    assert (file.read_text(), project.calls()) == ("depth 2", [])


def test_a_manual_assets_output_is_put_back_for_a_task_that_reads_it(project, kernel):
    model(project, "1", "freshness=Manual")
    deploy = "@task(inputs={'_m': model})\ndef deploy(): return open('models/a b.txt').read()"
    project.write("pipeline.py", project.read("pipeline.py") + deploy)
    kernel.get("model", refresh="model"), kernel.run("deploy"), project.calls()
    project.write("models/a b.txt", "tampered")
    assert (kernel.run("deploy"), project.calls()) == ("depth 2", [])


@pytest.mark.parametrize("kind, command", [("asset", "get"), ("task", "run")])
def test_a_new_reader_finds_a_file_that_nobody_had_wanted(project, kernel, kind, command):
    file = model(project, "1")
    kernel.get(), file.unlink()
    reader = f"@{kind}(inputs={{'_m': model}})\ndef reader(): return open('models/a b.txt').read()"
    project.write("pipeline.py", project.read("pipeline.py") + reader)
    assert getattr(kernel, command)("reader") == "depth 2"


def test_state_that_steps_rewrite_or_append_to_is_never_put_back(project, kernel):
    project.write("count", "0")
    project.pipeline("""
        import os
        @asset(partitions={"k": partitions([1, 2, 3])})
        def load(k):
            called(k)
            count = int(open("count").read())
            open("count", "w").write(str(count + 1))
            is_first = not os.path.exists("log")
            open("log", "a").write("head " * is_first + "line ")
    """)
    kernel.get(), project.calls(), (project.root / "log").unlink(), kernel.get()
    assert (project.read("count"), project.calls()) == ("3", [])
    assert not (project.root / "log").exists()


@pytest.mark.parametrize("options", ["", "partitions={'k': partitions([1])}"])
def test_a_file_that_is_cleared_and_then_appended_to_follows_an_undo(project, kernel, options):
    project.pipeline(f"""
        import os
        @asset({options})
        def chunks(k=1):
            if os.path.exists("rows"): os.remove("rows")
            with open("rows", "a") as file: file.write("depth 2")
    """)
    kernel.get()
    edit_and_undo(project, kernel)
    assert project.read("rows") == "depth 2"


def test_an_appended_file_is_made_again_for_its_reader(project, kernel):
    project.pipeline("""
        @asset
        def chunks():
            with open("rows", "a") as file: file.write("row")
        @asset(inputs={"_chunks": chunks})
        def rows(): return open("rows").read()
    """)
    kernel.get(), (project.root / "rows").unlink()
    assert kernel.get("rows") == "row"


def test_unwatched_a_file_that_a_program_wrote_is_an_output_if_the_value_names_it(project, kernel):
    project.write("train.sh", "echo $1 > model")
    project.pipeline("""
        import subprocess
        @asset
        def model():
            called("model"), subprocess.run(["sh", "train.sh", "depth 2"])
            return {"path": "model", "script": "train.sh"}
    """)
    edit_and_undo(project, kernel)
    assert (project.read("model"), project.calls()) == ("depth 2\n", [])


def test_a_kernel_imports_again_once_what_the_import_set_up_is_gone(project):
    (project.root / "out").mkdir()
    project.pipeline("""
        import os, sqlite3
        os.makedirs("out", exist_ok=True)
        database = sqlite3.connect("runs.db")
        database.execute("create table if not exists runs (n)")
        @asset
        def load():
            with open("out/n", "w") as file, database:
                file.write(open("n").read()), database.execute("insert into runs values (1)")
    """)
    with Kernel(project.root) as kernel:
        project.write("n", "1"), kernel.get()
        shutil.rmtree(project.root / "out"), project.write("n", "2"), kernel.get()
        (project.root / "runs.db").unlink(), project.write("n", "3"), kernel.get()
    assert project.read("out/n") == "3"


def test_a_file_that_a_step_below_consumes_is_there_when_that_runs_again(project, kernel):
    project.pipeline("""
        import os
        @asset(partitions={"k": partitions([1, 2])})
        def fetched(k):
            called("fetched"), open(f"{k}.tmp", "w").write(str(k))
            return f"{k}.tmp"
        @asset(inputs={"path": fetched}, partitions={"k": partitions_from(fetched)})
        def parsed(k, path):
            called("parsed")
            number = int(open(path).read())
            os.remove(path)
            return number * 10
    """)
    kernel.get(), project.calls(), kernel.get()
    assert project.calls() == []
    project.edit("* 10", "* 20")
    assert list(kernel.get("parsed").values()) == [20, 40]
    kernel.get()
    assert (project.calls(), list(project.root.glob("*.tmp"))) == (["parsed"] * 2, [])


def test_a_listing_is_not_changed_by_what_comes_after_its_step(project, kernel):
    project.write("inbox/a", "1")
    project.pipeline("""
        import os
        @asset
        def names(): called("names"); return sorted(os.listdir("inbox")), os.path.exists("done")
        @asset(inputs={"found": names})
        def moved(found):
            os.makedirs("done", exist_ok=True), open("inbox/receipt", "w").close()
            return [os.rename(f"inbox/{name}", f"done/{name}") for name in found[0] if len(name) < 2]
    """)
    kernel.get(), project.calls(), kernel.get()
    assert project.calls() == []
    project.write("inbox/b", "2"), kernel.get()
    assert (project.calls(), project.read("done/b")) == (["names"], "2")


def test_a_reader_with_no_edge_follows_in_the_same_run_and_no_task_sees_the_old_value(
    project, kernel
):
    project.pipeline("""
        @asset
        def reader(): return open("rate").read()
        @task(inputs={"rate": reader})
        def publish(rate): called(f"published {rate}")
        @asset
        def writer(): open("rate", "w").write("one")
    """)
    assert 'inputs={"_writer": writer}' in warnings(kernel)["missing_edge"]
    project.edit('"one"', '"two"')
    kernel.execute(Request("get", ["reader", "writer"])).check()
    assert (kernel.run("publish"), project.calls()) == (None, ["published two"])


@pytest.mark.parametrize("outputs, cause", [
    ("'a.txt'", "a list of paths"), ("True", "a list of paths"), ("['{day}.txt']", "Use {env}"),
])  # fmt: skip
def test_bad_outputs_are_refused(project, kernel, outputs, cause):
    model(project, options=f"outputs={outputs}")
    with pytest.raises(BarcaError) as refused:
        kernel.get()
    assert (refused.value.code, cause in refused.value.remediation) == (2, True)


def test_reads_that_results_share_are_stored_once(project, kernel):
    for number in range(300):
        project.write(f"in/{number}", "1")
    project.pipeline("""
        import os
        TOTAL = sum(int(open(f"in/{name}").read()) for name in os.listdir("in"))
        @asset(partitions={"k": partitions(range(50))})
        def scaled(k): return k * TOTAL
    """)
    kernel.get()
    stored = sum(len(result.reads_json) for result in kernel.ledger.current(["pipeline.py:scaled"]))
    one_list = len(repr(kernel.ledger.state("read_sets"))) / 2
    assert stored < one_list < 300 * 200
    project.write("in/7", "2")
    assert list(kernel.get("scaled").values())[2] == 602
    shown = project.json("show", "scaled")["reads"]
    assert sum(read["kind"] == "file" for read in shown) == 300


def test_a_long_chain_with_no_edges_is_right_after_one_run(project, kernel):
    links = [
        f"@asset\ndef n{9 - n}(): Path('{n}').write_text(read('{n - 1}') + 'x')\n"
        for n in range(9, 0, -1)
    ]
    project.pipeline(
        "from pathlib import Path\ndef read(name): return Path(name).read_text()\n" + "".join(links)
    )
    project.write("0", "")
    kernel.get()
    assert project.read("9") == "x" * 9


def test_steps_that_feed_one_another_for_ever_end_with_a_warning(project, kernel):
    project.pipeline("""
        from pathlib import Path
        @asset
        def ping(): Path("ping").write_text(Path("pong").read_text() + "i")
        @asset
        def pong(): Path("pong").write_text(Path("ping").read_text() + "o")
    """)
    project.write("ping", ""), project.write("pong", "")
    report = kernel.execute(Request("get"))
    assert "unsettled" in [note.kind for note in report.warnings]


def test_a_reader_that_overlaps_its_writer_runs_again_though_the_file_ends_as_it_was(project):
    project.pipeline("""
        from pathlib import Path
        import barca
        def tell(name):
            with barca.untracked(): Path(name).touch()
        @asset
        def writer():
            wait_for(".opened"), Path("rate").write_text("half"), tell(".half")
            wait_for(".read"), Path("rate").write_text("whole")
        @asset
        def reader():
            with open("rate") as file:
                tell(".opened"), wait_for(".half")
                text = file.read()
            tell(".read")
            return text
    """)
    project.write("rate", "whole")
    project.env["BARCA_POOL_SIZE"] = "2"
    assert project.get("writer,reader")["reader"] == "whole"


def test_a_file_that_is_opened_for_appending_and_emptied_is_an_output(project, kernel):
    project.pipeline("""
        @asset
        def report():
            with open("report.txt", "a") as file: file.truncate(0), file.write("old")
    """)
    kernel.get(), project.edit("old", "new"), kernel.get(), project.edit("new", "old"), kernel.get()
    assert project.read("report.txt") == "old"


@pytest.mark.parametrize("change", ["delete", "edit", "trial"])
def test_status_judges_a_reader_as_if_the_outputs_above_it_were_put_back(project, kernel, change):
    project.pipeline("""
        import os, shutil
        @asset(params=["count"])
        def parts(count=2):
            shutil.rmtree("data/parts", True), os.makedirs("data/parts")
            for n in range(count):
                with open(f"data/parts/{n}", "w") as file: file.write(str(count))
            return "data/parts"
        @asset(inputs={"folder": parts})
        def total(folder):
            called("total")
            paths = [f"{folder}/{name}" for name in os.listdir(folder)]
            return os.path.isdir("data") and sum(int(open(path).read()) for path in paths)
    """)
    assert kernel.get("total") == 4
    if change == "delete":
        shutil.rmtree(project.root / "data")
    elif change == "edit":
        project.write("data/parts/0", "100")
    else:
        kernel.get("parts", params={"count": 3})
    assert [node["state"] for node in kernel.status()["nodes"]] == ["cached", "cached"]
    assert (kernel.get("total"), project.calls()) == (4, ["total"])

    project.write("data/parts/0", "100"), project.write("data/parts/foreign", "1")
    assert [node["state"] for node in kernel.status()["nodes"]] == ["cached", "stale"]
    assert kernel.get("total") == 5


@pytest.mark.parametrize("held_by", ["freshness=Manual", "pin"])
def test_status_foresees_that_an_outdated_result_s_output_is_put_back(project, kernel, held_by):
    project.pipeline(f"""
        @asset({"" if held_by == "pin" else held_by})
        def model():
            with open("model.txt", "w") as file: file.write("old")
            return "model.txt"
        @asset(inputs={{"path": model}})
        def reader(path):
            called("reader")
            return open(path).read()
    """)
    kernel.get("reader", refresh="model")
    if held_by == "pin":
        kernel.pin("model")
    project.edit('"old"', '"new"'), (project.root / "model.txt").unlink(), project.calls()
    assert project.status()["reader"]["state"] == "cached"
    assert (kernel.get("reader"), project.calls()) == ("old", [])
