import json
import signal
import sqlite3
import sys
from contextlib import closing, suppress

import pytest
from harness import eventually, is_running

WAITING = "watching for changes"


class Watcher:
    def __init__(self, project, folder, *words):
        self.out, self.err = folder / "out", folder / "err"
        with self.out.open("w") as out, self.err.open("w") as err:
            self.process = project.start(*words, "--watch", stdout=out, stderr=err)
        self.rests = 0

    def rest(self):
        """Wait until it next has nothing to do. Returns every run's document."""
        self.rests += 1
        eventually(lambda: self.log.count(WAITING) >= self.rests or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        return [json.loads(line) for line in self.out.read_text().splitlines()]

    def value(self):
        return self.rest()[-1]["final_output"]

    @property
    def log(self):
        return self.err.read_text()


@pytest.fixture
def watch(project, tmp_path):
    return lambda *words: Watcher(project, tmp_path, *words)


def save(path, text):
    """In one step, as editors do, so that a test can count the runs."""
    (draft := path.with_name(".draft")).write_text(text)
    draft.replace(path)


def test_follows_code_and_data_and_survives_what_is_broken(project, watch, tmp_path):
    outside = tmp_path / "elsewhere"
    outside.mkdir()
    save(outside / "n.txt", "1")
    save(outside / "helper.py", "FACTOR = 10")
    project.env["PYTHONPATH"] = str(outside)
    project.pipeline(f"""
        import os, helper
        @asset
        def a():
            called(os.getpid())
            return int(open({str(outside / "n.txt")!r}).read()) * helper.FACTOR
    """)
    watcher = watch("get", "a")
    assert watcher.value() == 10
    save(outside / "n.txt", "2")
    assert watcher.value() == 20
    first, second = project.all_calls()
    assert first == second, "the worker stays warm"

    save(outside / "helper.py", "FACTOR = (")
    watcher.rest()
    assert "SyntaxError" in watcher.log
    save(outside / "helper.py", "FACTOR = 100")
    assert watcher.value() == 200

    (outside / "n.txt").unlink()
    assert watcher.rest()[-1]["status"] == "failed"
    save(outside / "n.txt", "3")
    assert watcher.value() == 300

    watcher.process.send_signal(signal.SIGINT)
    assert watcher.process.wait(30) == 130
    assert "Traceback" not in watcher.log.splitlines()[-1]
    eventually(lambda: not is_running(project.all_calls()[-1]))


def test_sees_new_files_and_settings(project, watch):
    watcher = watch("get", "late")
    watcher.rest()
    assert "no node is named" in watcher.log
    draft = project.pipeline("@asset\ndef late(): return 1", ".draft/deep/more.py")
    draft.parent.parent.rename(project.root / "jobs")
    assert watcher.value() == 1
    save(project.root / "barca.toml", "[discovery")
    watcher.rest()
    assert "barca.toml:" in watcher.log
    save(project.root / "barca.toml", 'default_env = "other"')
    assert watcher.rest()[-1]["steps_executed"] == 1
    assert (project.root / ".barca/env/other").is_dir()


def test_sees_new_entries_in_folders_that_steps_and_keys_list(project, watch):
    project.write("days/1", "")
    project.write("notes/a/1.txt", "")
    project.pipeline("""
        import glob, os
        @asset(partitions={"day": partitions(sorted(os.listdir("days")))})
        def each(day): return day
        @asset(inputs={"days": collect(each)})
        def both(days): return [days, len(glob.glob("notes/**/*.txt", recursive=True))]
    """)
    watcher = watch("get", "both")
    assert watcher.value() == [["1"], 1]
    with suppress(OSError):  # macOS refuses such a name.
        project.write("not-utf-8-\udcff", "")
    (project.root / "days/2").mkdir()
    assert watcher.value() == [["1", "2"], 1]
    project.write(".b/2.txt", "").parent.rename(project.root / "notes/b")
    assert watcher.value() == [["1", "2"], 2]


@pytest.mark.parametrize("file", ["n.txt", "pipeline.py"])
def test_a_save_during_a_run_is_not_missed(project, watch, file):
    project.write("n.txt", "1000")
    project.pipeline("""
        @asset
        def first(): return int(open("n.txt").read()) + 1000
        @asset(inputs={"first": first})
        def slow(first):
            called("slow")
            wait_for("go")
            return first
    """)
    watcher = watch("get", "slow")
    eventually(project.all_calls)
    project.edit("1000", "1001", file)
    project.write("go", "")
    assert [run["final_output"] for run in watcher.rest()] == [2000, 2001]


def test_the_steps_own_writes_start_no_run(project, watch):
    project.write("count.txt", "0")
    project.write("seen.txt", "")
    project.write("out/old", "")
    project.pipeline("""
        import os, time
        @asset
        def counted():
            n = int(open("count.txt").read()) + 1
            with open("count.txt", "w") as file: file.write(str(n))
            return [n, open("seen.txt").read(), len(os.listdir("out"))]
        @task(inputs={"counted": counted})
        def publish(counted):
            with open("seen.txt", "a") as file: file.write("x")
            open(f"out/{time.time_ns()}", "w").close()
            with open("made.py", "w") as file: file.write(f"AT = {time.time_ns()}")
            return counted[0]
    """)
    watcher = watch("run", "publish")
    assert [run["final_output"] for run in watcher.rest()] == [1]
    save(project.root / "count.txt", "10")
    assert [run["final_output"] for run in watcher.rest()] == [1, 11]


def test_a_file_that_a_child_process_changes_in_every_run_does_not_loop(project, watch):
    project.write("log.txt", "")
    project.pipeline("""
        import os
        @asset
        def a():
            text = open("log.txt").read()
            os.system("sh more.sh")
            return len(text)
    """)
    project.write("more.sh", "echo more >> log.txt")
    project.env["BARCA_SYSTEM_CALLS"] = "off"  # Otherwise the write is known to be the step's own.
    watcher = watch("get")
    assert len(watcher.rest()) == 4
    assert "log.txt changes during every run" in watcher.log


def test_a_database_counts_when_someone_else_writes_to_it(project, watch):
    project.pipeline("""
        import sqlite3, time
        @asset
        def tables():
            return sqlite3.connect("x.db").execute("select count(*) from sqlite_master").fetchone()
        @task(inputs={"tables": tables})
        def add(tables):
            sqlite3.connect("x.db").execute(f"create table t{time.time_ns()}(a)")
            return tables[0]
    """)
    watcher = watch("run", "add")
    assert [run["final_output"] for run in watcher.rest()] == [0]
    with closing(sqlite3.connect(project.root / "x.db")) as database:
        database.execute("create table mine(a)")
    assert [run["final_output"] for run in watcher.rest()] == [0, 2]


def test_a_refresh_is_for_the_first_run_and_any_save_of_code_runs_again(project, watch):
    path = project.pipeline("@asset\ndef a(): called('a')")
    project.get("a")
    watcher = watch("get", "a", "--refresh", "a")
    watcher.rest()
    save(path, path.read_text())
    assert [run["steps_executed"] for run in watcher.rest()] == [1, 0]


@pytest.mark.parametrize("words", [[], ["repo"], ["repo/flow.py"]])
def test_follows_a_deploy_that_swaps_a_linked_folder(project, watch, words):
    for n in 1, 2:
        project.pipeline(
            f"@asset\ndef a(): return [{n}, open('data/n').read()]", f".code/{n}/flow.py"
        )
        project.write(f".data/{n}/n", str(n))
    project.link("repo", ".code/1"), project.link("data", ".data/1")
    watcher = watch("get", "a", *words)
    assert watcher.value() == [1, "1"]
    project.link("repo", ".code/2")
    assert watcher.value() == [2, "1"]
    project.link("data", ".data/2")
    assert watcher.value() == [2, "2"]
    save(project.root / "repo/flow.py", project.read("repo/flow.py").replace("[2,", "[3,"))
    assert watcher.value() == [3, "2"]


def test_follows_a_deploy_that_swaps_a_link_to_the_whole_project(project, watch):
    for n in "12":
        project.write(f"{n}/barca.toml", "")
        project.write(
            f"{n}/flow.py", "from barca import asset\n@asset\ndef a(): return open('n').read()"
        )
        project.write(f"{n}/n", n)
    project.link("current", "1")
    top, project.root = project.root, project.root / "current"
    project.env["PWD"] = str(project.root)
    watcher = watch("get", "a")
    assert watcher.value() == "1"
    project.link(top / "current", "2")
    assert watcher.value() == "2"
    save(top / "2/n", "3")
    assert watcher.value() == "3"


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS refuses such names")
def test_follows_files_whose_names_are_not_utf_8(project, watch):
    data = project.write("d\udce9j\udce0/caf\udce9.txt", "1")
    project.pipeline(r"""
        import glob
        @asset
        def a(): return sorted(open(name).read() for name in glob.glob("*/*.txt") + glob.glob("*.txt"))
    """)
    watcher = watch("get", "a")
    assert watcher.value() == ["1"]
    save(data, "2")
    assert watcher.value() == ["2"]
    save(project.root / "\udce9t\udce9.txt", "3")
    assert watcher.value() == ["2", "3"]
