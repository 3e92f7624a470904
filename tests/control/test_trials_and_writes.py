"""What a trial or another environment writes never reaches a plain run."""

import re
import signal

import pytest
from harness import eventually

from barca import BarcaError, Kernel

DATABASE = """
    import sqlite3
    def sql(text):
        db = sqlite3.connect("a.db")
        try:
            with db: return db.execute(text).fetchall()
        finally: db.close()
"""
MODEL = """
    import barca
    from pathlib import Path
    @asset(params=["k"])
    def model(k: int = 1):
        called(f"model {k}")
        Path(path := PATH).write_text(f"{k} {barca.context().env}")
        return path
    @task(inputs={"path": model})
    def deploy(path):
        called("deploying"), wait_for("go")
        return Path(path).read_text()
"""
LOADER = """
    from barca import last_result
    from db import sql
    @asset(inputs={"last": last_result()}, params=["k"])
    def load(last, k: int = 1):
        called(last)
        if last is None: sql("drop table if exists t"), sql("create table t (v primary key)")
        for v in range(last or 0, n := int(open("n.txt").read())):
            sql(f"replace into t values ({(v + 1) * k * int(unseen('factor', 1))})")
        assert not unseen("fail")
        return n
    @asset(inputs={"n": load})
    def total(n): return sql("select sum(v) from t")[0][0]
"""


@pytest.fixture(autouse=True)
def database(project):
    project.write("db.py", DATABASE)


def start_deploying(project, path="'model.txt'"):
    project.pipeline(MODEL.replace("PATH", path))
    process = project.start("run", "deploy", "-o", "value")
    eventually(lambda: "deploying" in project.all_calls())
    return process


@pytest.mark.parametrize("other", [("--param", "k=9"), ("--env", "dev")])
def test_a_run_waits_while_another_is_using_the_file_that_it_would_overwrite(project, other):
    deploying = start_deploying(project)
    waiting = project.start("get", "model", *other)
    assert "waiting for run" in waiting.stderr.readline()
    project.write("go", "")
    assert deploying.communicate()[0].strip() == '"1 default"'
    assert waiting.wait() == 0
    assert project.read("model.txt") != "1 default"


def test_a_wait_can_be_cancelled_and_ends_when_the_other_run_dies(project):
    deploying = start_deploying(project)
    first, second = (project.start("get", "model", "--param", f"k={k}") for k in (8, 9))
    assert all("waiting for run" in each.stderr.readline() for each in (first, second))
    first.send_signal(signal.SIGINT)
    assert first.wait() == 130
    deploying.kill()
    assert (second.wait(), project.read("model.txt")) == (0, "9 default")


def test_environments_that_write_to_paths_of_their_own_run_side_by_side(project):
    project.pipeline(MODEL.replace("PATH", path := "barca.context().env"))
    project.get("model", "--env", "dev")
    start_deploying(project, path)
    assert project.get("model", "--env", "dev", "--refresh", "model") == "dev"


def test_a_sweep_from_nothing_scores_each_trial_s_own_model(project):
    project.pipeline(
        MODEL.replace("PATH", "'model.txt'")
        + """
    import time
    @asset(inputs={"path": model})
    def score(path): time.sleep(0.1); return int(Path(path).read_text().split()[0])
    """
    )
    sweep = [project.start("get", "score", "--param", f"k={k}", "-o", "value") for k in range(4)]
    assert [int(each.communicate()[0]) for each in sweep] == [0, 1, 2, 3]


def test_a_step_can_start_a_trial_of_what_its_own_run_has(project):
    project.pipeline(
        MODEL.replace("PATH", "'model.txt'")
        + """
    @task(inputs={"path": model})
    def sweep(path): return open(barca.get("model", params={"k": 2})).read()
    """
    )
    assert project.run("sweep") == "2 default"


def test_the_trials_that_a_step_starts_take_turns_with_one_another(project):
    project.pipeline(
        MODEL.replace("PATH", "'model.txt'")
        + """
    import subprocess, sys, time
    @asset(inputs={"path": model})
    def score(path): time.sleep(0.1); return int(Path(path).read_text().split()[0])
    @task(inputs={"_score": score})
    def sweep(_score):
        command = [sys.executable, "-m", "barca_cli", "get", "score", "-o", "value", "--param"]
        started = [subprocess.Popen([*command, f"k={k}"], stdout=-1) for k in (2, 3, 4)]
        return [int(each.communicate()[0]) for each in started]
    """
    )
    assert project.run("sweep") == [2, 3, 4]


def test_a_trial_of_an_asset_that_adds_to_a_table_is_refused(project, kernel, refused):
    project.pipeline(LOADER), project.write("n.txt", "3")
    kernel.get("total")
    assert "load may add to a.db" in refused(kernel.get, "total", params={"k": 100})


def test_a_trial_above_an_asset_that_adds_to_a_file_is_refused(project, kernel, refused):
    project.pipeline("""
        from barca import last_result
        @asset(params=["k"])
        def feed(k: int = 1): return open("feed.txt").read() * k
        @asset(inputs={"line": feed, "seen": last_result()})
        def gathered(line, seen):
            with open("all.txt", "a" if seen else "w") as file: file.write(line)
            return (seen or 0) + 1
        @asset(inputs={"_count": gathered})
        def text(_count): return open("all.txt").read()
    """)
    for line in "ab":
        project.write("feed.txt", line), kernel.get("text")
        assert "gathered may add to all.txt" in refused(kernel.get, "text", params={"k": 2})
    assert kernel.get("text") == "ab"


def test_an_incremental_asset_starts_again_once_its_table_is_not_its_own(project, kernel):
    project.pipeline(LOADER), project.write("n.txt", "3")
    assert kernel.get("total") == 6
    project.write("factor", "100")
    with Kernel(project.root, executor="inline", env="dev") as dev:
        assert dev.get("total") == 600
    project.write("factor", "1")
    assert kernel.get("total") == 6
    project.write("n.txt", "3 ")  # It adds no row for this.
    assert kernel.get("total") == 6
    (project.root / "a.db").unlink()
    assert kernel.get("total") == kernel.get("total") == 6
    assert project.all_calls() == ["None", "None", "None", "3", "None"]


def test_an_incremental_asset_goes_on_after_its_own_failure(project, kernel):
    project.pipeline(LOADER), project.write("n.txt", "2")
    kernel.get("total")
    project.write("n.txt", "3"), project.write("fail", "yes")
    for _ in range(2):
        with pytest.raises(BarcaError, match="AssertionError"):
            kernel.get("total")
    project.write("n.txt", "2 "), project.write("fail", "")
    kernel.get("total"), kernel.get("total")
    assert project.all_calls() == ["None", "2", "2", "2"]


def test_a_cache_that_is_deleted_costs_an_incremental_asset_nothing(project):
    project.pipeline("""
        from barca import last_result
        from db import sql
        @asset(inputs={"seen": last_result()})
        def seen(seen):
            sql("create table if not exists cache (v)"), sql("insert into cache values (1)")
            return [*(seen or []), open("n.txt").read()]
    """)
    project.write("n.txt", "1"), project.get("seen")
    project.write("n.txt", "2"), (project.root / "a.db").unlink()
    assert "went on from its last result" in project.barca("get").stderr
    assert project.get("seen") == ["1", "2"]


def test_environments_go_on_in_tables_of_their_own(project):
    source = re.sub(r" t\b", " {T}", LOADER.replace('sql("', 'sql(f"'))
    project.pipeline("\n    import os\n    T = os.environ['BARCA_ENV'] + '_t'" + source)
    project.write("n.txt", "3")
    assert [project.get("total", "--env", env) for env in "abab"] == [6] * 4
    assert project.all_calls().count("None") == 2


def test_an_interrupted_incremental_asset_keeps_its_earlier_files(project):
    project.pipeline("""
        import os, shutil
        from barca import last_result
        @asset(inputs={"last": last_result()})
        def parts(last):
            if last is None: shutil.rmtree("parts", ignore_errors=True), os.mkdir("parts")
            open(f"parts/{open('n.txt').read()}", "w").close()
            if unseen("die"): os._exit(1)
            return "parts"
    """)
    project.write("n.txt", "1"), project.get("parts"), project.get("parts", "--refresh", "parts")
    project.write("n.txt", "2"), project.get("parts")
    project.write("n.txt", "3"), project.write("die", "yes"), project.barca("get", code=1)
    project.write("n.txt", "4"), project.write("die", ""), project.get("parts")
    assert {"1", "2", "4"} <= {path.name for path in project.root.glob("parts/*")}


CLEANING = """
    from db import sql
    @asset
    def load(): sql("drop table if exists t"), sql("create table t as select 1 v union select -5")
    @asset(inputs={"_load": load}, params=["low"])
    def clean(_load, low: int = -10): sql(f"delete from t where v < {low}")
    @asset(inputs={"_clean": clean})
    def rows(_clean): return sql("select count(*) from t")[0][0]
"""


def test_a_table_that_was_changed_while_it_was_pinned_is_made_again_afterwards(project, kernel):
    project.pipeline(CLEANING)
    kernel.get("rows"), kernel.pin("load")
    project.edit("= -10", "= 0"), kernel.get("rows")
    project.edit("int = 0", "int = -10")
    assert "its own earlier changes in what load wrote" in project.barca("get", "rows").stderr
    kernel.unpin("load")
    assert kernel.get("rows") == 2


def test_a_dry_run_foresees_that_a_table_is_made_again_for_the_step_that_changes_it(project):
    project.pipeline(CLEANING)
    project.get("rows"), project.edit("= -10", "= 0")
    assert {cache["state"] for cache in project.status().values()} == {"stale"}
    assert project.json("get", "rows")["steps_executed"] == 3


def test_a_trial_does_not_change_a_manual_asset_s_table(project, kernel):
    project.pipeline(CLEANING.replace("@asset\n", "@asset(freshness=Manual)\n"))
    kernel.get("rows", refresh=["load"])
    assert "changes what load wrote" in project.error("get", "rows", "--param", "low=2")
    assert project.json("get", "rows")["steps_executed"] == 0


def test_a_trial_does_not_pass_off_the_defaults_sink_as_its_own(project):
    project.pipeline("""
        @asset(params=["k"])
        @sink("t.json")
        def t(k: int = 1): return k
        @asset(inputs={"_t": t})
        def report(_t): return int(open("t.json").read())
    """)
    assert project.get("report") == 1
    assert "reads t.json, a sink of t" in project.error("get", "report", "--param", "k=5")
    assert len(project.json("compare", "report")["results"]) == 1


def test_a_trial_leaves_no_rows_of_keys_that_only_it_has(project, kernel):
    project.pipeline("""
        from db import sql
        @asset(params=["n", "factor"])
        def factors(n: int = 2, factor: int = 1): return dict.fromkeys(range(n), factor)
        @asset(partitions={"k": partitions_from(factors)})
        def part(k, factors):
            sql("create table if not exists t (k primary key, v)")
            sql(f"replace into t values ({k}, {factors})")
        @asset(inputs={"_parts": collect(part)})
        def total(_parts): return sql("select sum(v) from t")[0][0]
    """)
    assert (kernel.get("total"), kernel.get("total", params={"factor": 3})) == (2, 6)
    assert "only the trial has part[k=" in project.error("get", "total", "--param", "n=4")
    assert kernel.get("total") == 2
