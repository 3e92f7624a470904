"""What a program writes is its step's work, and a project that uses programs settles."""

import shutil
import sqlite3
from contextlib import closing

import pytest

SETUP = """
import sqlite3, subprocess, sys
from pathlib import Path
def sh(line): return subprocess.check_output(line, shell=True, text=True)
"""


def test_what_a_script_writes_follows_its_result(project):
    project.write(
        "build.sh", "mkdir -p site; t=site/.$$; echo $1 > $t; mv $t site/index; echo ran >> log"
    )
    project.pipeline(SETUP + """
@asset
def site():
    called("site"), sh("sh build.sh 1")
    return Path("site")
@task(inputs={"site": site})
def deploy(site): return (site / "index").read_text()
""")  # fmt: skip
    project.barca("get"), project.edit("sh 1", "sh 2"), project.barca("get")
    project.edit("sh 2", "sh 1"), project.calls()
    assert project.run("deploy") == "1\n"
    assert project.calls() == []
    assert project.read("log") == "ran\nran\n"


@pytest.mark.parametrize("empty", ["rm -rf site/*", "rm -f site/*/*"])
def test_a_folder_that_a_program_empties_is_put_back_and_settles(project, empty):
    project.pipeline(SETUP + f"""
@asset
def site():
    called("site"), sh("{empty}; mkdir -p site/v1; touch site/v1/index")
    return "site"
""")  # fmt: skip
    project.barca("get"), project.edit("v1; touch site/v1", "v2; touch site/v2")
    project.barca("get"), project.calls()
    for old, new in ("v2", "v1"), ("v1", "v2"):
        project.edit(f"{old}; touch site/{old}", f"{new}; touch site/{new}"), project.barca("get")
    project.barca("get"), shutil.rmtree(project.root / "site"), project.barca("get")
    assert ([*project.root.glob("site/*/*")], project.calls()) == (
        [project.root / "site/v2/index"],
        [],
    )


@pytest.mark.parametrize("library", ["sqlite3", "duckdb"])
def test_a_database_that_a_program_transforms_settles_and_follows_its_source(project, library):
    project.write("transform.py", f"""
        import {library} as library
        database = library.connect("wh.db")
        database.execute("drop table if exists mart")
        database.execute("create table mart as select sum(n) n from raw")
        database.commit()
    """)  # fmt: skip
    project.pipeline(SETUP + f"""
import {library} as library
from contextlib import closing
@asset
def load():
    with closing(library.connect("wh.db")) as database:
        database.execute("drop table if exists raw")
        database.execute(f"create table raw as select {{open('n').read()}} n")
        database.commit()
@asset(inputs={{"_load": load}})
def transform(): subprocess.run([sys.executable, "transform.py"], check=True)
@asset(inputs={{"_transform": transform}})
def out():
    with closing(library.connect("wh.db")) as database:
        return database.execute("select n from mart").fetchone()[0]
""")  # fmt: skip
    for number in 1, 2, 1:
        project.write("n", str(number))
        assert project.get("out") == number
    assert project.json("get")["steps_executed"] == 0


def test_a_program_that_only_reads_a_database_follows_it(project):
    project.write(
        "query.py", "import sqlite3; print(*sqlite3.connect('wh.db').execute('select n from t'))"
    )
    project.pipeline(SETUP + "@asset\ndef out(): return sh(f'{sys.executable} query.py')\n")
    for number in 1, 2:
        with closing(sqlite3.connect(project.root / "wh.db")) as database:
            database.executescript(f"drop table if exists t; create table t as select {number} n")
        assert project.get("out") == f"({number},)\n"
    assert project.json("get")["steps_executed"] == 0


def test_each_key_is_charged_with_what_a_lasting_pool_read_for_it(project):
    project.pipeline("""
        import joblib
        def read(path): return open(path).read()
        @asset(partitions={"k": partitions(["a", "b", "c"])})
        def each(k):
            called(k)
            return joblib.Parallel(n_jobs=2)([joblib.delayed(read)(k)] * 2)
    """)
    for name in "abc":
        project.write(name, "1")
    project.env["BARCA_POOL_SIZE"] = "1"
    project.barca("get"), project.calls(), project.write("b", "2")
    assert "2" in str(project.get("each"))
    assert project.calls() == ["b"]
