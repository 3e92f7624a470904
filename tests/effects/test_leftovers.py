"""A result that is served again leaves its folder as running its step would."""

import os
import shutil

import pytest

CLEARING = {
    "the folder": "shutil.rmtree('chunks', ignore_errors=True); os.mkdir('chunks')",
    "its files": "os.makedirs('chunks', exist_ok=True); [p.unlink() for p in Path('chunks').glob('*')]",
}


def write_chunks(project, clearing, returned="None"):
    project.pipeline(f"""
        import os, shutil
        from pathlib import Path
        @asset(params=["n"])
        def chunks(n: int = 2):
            called("chunks")
            {clearing}
            paths = [Path(f"chunks/{{i}}.txt") for i in range(n)]
            for path in paths: path.write_text("x")
            return {returned}
        @asset(inputs={{"_chunks": chunks}})
        def count(_chunks): return len(os.listdir("chunks"))
    """)


@pytest.mark.parametrize("returned", ["None", "paths"])
@pytest.mark.parametrize("what", CLEARING)
def test_an_undo_or_a_trial_leaves_no_file_that_the_step_would_clear(
    project, kernel, what, returned
):
    write_chunks(project, CLEARING[what], returned)
    assert kernel.get("count") == 2
    for old, new in (2, 5), (5, 2), (2, 5), (5, 1), (1, 2):
        project.edit(f"int = {old}", f"int = {new}")
        assert kernel.get("count") == len(list(project.root.glob("chunks/*"))) == new
    assert (kernel.get("count", params={"n": 4}), kernel.get("count")) == (4, 2)
    calls = project.calls()
    assert what == "its files" or len(calls) == 4  # One for each number.
    assert (kernel.get("count"), project.calls()) == (2, [])


def test_a_rollback_removes_the_files_of_later_results(project, kernel):
    write_chunks(project, CLEARING["the folder"])
    kernel.get("count")
    first = kernel.history(1)[0]["run_id"]
    project.edit("int = 2", "int = 5"), kernel.get("count")
    project.write("chunks/notes.md", "by hand")
    kernel.pin("chunks", at=first)
    assert sorted(p.name for p in project.root.glob("chunks/*")) == ["0.txt", "1.txt", "notes.md"]


def test_a_step_that_clears_nothing_keeps_the_files_of_its_trials(project, kernel):
    write_chunks(project, "os.makedirs('chunks', exist_ok=True)")
    kernel.get("chunks"), kernel.get("chunks", params={"n": 4}), project.calls()
    kernel.get("chunks")
    assert (len(list(project.root.glob("chunks/*"))), project.calls()) == (4, [])


def test_a_step_that_removes_its_own_file_first_is_not_run_again_after_a_trial(project, kernel):
    write_chunks(project, "os.makedirs('chunks', exist_ok=True); Path('chunks/0.txt').unlink(True)")
    kernel.get("chunks"), kernel.get("chunks", params={"n": 4}), project.calls()
    kernel.get("chunks")
    assert project.calls() == []


def test_a_step_that_fetches_only_what_is_missing_always_ends_with_all_of_it(project, kernel):
    project.pipeline("""
        import os
        from pathlib import Path
        @asset
        def mirror():
            os.makedirs("out", exist_ok=True)
            wanted, there = set(open("wanted.txt").read()), set(os.listdir("out"))
            for name in there - wanted: os.remove(f"out/{name}")
            for name in wanted - there: Path("out", name).write_text(name)
            return "out"
    """)
    for wanted in "a", "ab", "bc", "bd", "a", "bd", "ab", "abc":
        project.write("wanted.txt", wanted), kernel.get()
        assert "".join(sorted(os.listdir(project.root / "out"))) == wanted
    shutil.rmtree(project.root / "out"), kernel.get()
    assert sorted(os.listdir(project.root / "out")) == list("abc")


def test_the_newest_file_is_that_of_the_present_version(project, kernel):
    project.pipeline("""
        import time
        from pathlib import Path
        @asset
        def train():
            Path("models").mkdir(exist_ok=True)
            Path(f"models/{time.time_ns()}").write_text(open("depth.txt").read())
        @asset(inputs={"_train": train})
        def score(_train): return max(Path("models").iterdir()).read_text()
    """)
    for depth in "282":
        project.write("depth.txt", depth)
        assert kernel.get("score") == depth


def test_a_link_to_the_latest_run_is_put_back_with_what_it_leads_to(project):
    project.pipeline("""
        import os
        from pathlib import Path
        @asset
        def train():
            called(depth := open("depth.txt").read())
            os.makedirs(f"runs/{depth}", exist_ok=True), Path(f"runs/{depth}/model").write_text(depth)
            os.symlink(depth, "runs/new"), os.replace("runs/new", "runs/latest")
            return "runs/latest"
    """)
    for depth in "2484":
        project.write("depth.txt", depth), project.get("train")
        assert project.read("runs/latest/model") == depth
    shutil.rmtree(project.root / "runs"), project.get("train")
    assert (project.read("runs/latest/model"), project.calls()) == ("4", list("248"))


@pytest.mark.parametrize(
    ("top", "step"),
    [
        ("", "os.listdir('/proc'), os.system('true')"),
        ("sql('create table if not exists t (k primary key)'), sql('replace into t values (1)')", "sql('select * from t')"),
    ],
    ids=["it lists the processes", "its import writes to a database"],
)  # fmt: skip
def test_a_step_settles_although(project, top, step):
    project.pipeline(f"""
        import os, sqlite3
        def sql(text):
            with sqlite3.connect("cache.db") as db: db.execute(text)
            db.close()
        {top}
        @asset
        def out(): {step}; return open("n.txt").read()
    """)
    for n in "12":
        project.write("n.txt", n)
        assert [project.json("get")["steps_executed"] for _ in range(2)] == [1, 0]
