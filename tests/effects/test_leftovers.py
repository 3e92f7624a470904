"""A result that is served again leaves its folder as running its step would."""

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
