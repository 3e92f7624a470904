"""A step does under Barca what it does in plain Python."""

import json
import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from harness import Project, eventually

from barca import Kernel

CORPUS = Path(__file__).with_name("ordinary.py").read_text()
# Prints, for each function of some libraries, whether pickle gives the same one back.
PICKLES = """
import importlib, pickle
def pickles():
    found = {}
    for name in "duckdb numpy pandas polars pyarrow pyarrow.csv pyarrow.dataset pyarrow.parquet".split():
        for member, value in list(vars(importlib.import_module(name)).items()):
            try:
                found[f"{name}.{member}"] = callable(value) and pickle.loads(pickle.dumps(value)) is value
            except Exception:
                pass
    return sorted(name for name, same in found.items() if same)
"""


def furnish(project):
    project.write("ordinary.py", CORPUS)
    project.write("given.txt", "given")
    project.write("tree/q.sql", "")
    for package in "abc":
        project.write(f"tree/{package}/inner/.keep", "")
        for other in set("abc") - {package}:
            (project.root / f"tree/{package}/inner/{other}").symlink_to(f"../../{other}")
    os.truncate(project.write("huge", ""), 1 << 40)


def files(project):
    found = {}
    for folder, folders, names in os.walk(project.root):
        folders[:] = set(folders) - {".barca", "__pycache__"}
        for path in [Path(folder, name) for name in folders + names if not name.endswith(".py")]:
            is_plain = path.is_file() and path.suffix != ".db" and path.name != "huge"
            content = path.read_bytes() if is_plain else path.is_symlink() and os.readlink(path)
            found[str(path.relative_to(project.root))] = path.lstat().st_mode, content
    return found


def test_ordinary_functions_give_the_same_values_and_files(project, tmp_path):
    plain = Project(tmp_path / "plain")
    furnish(plain), furnish(project)
    code = "import json, ordinary as o; print(json.dumps({n: getattr(o, n)() for n in o.CASES}))"
    expected = json.loads(plain.python(code))
    steps = [f"@asset\ndef {name}(): return ordinary.{name}()\n" for name in expected]
    project.pipeline("import ordinary\n" + "".join(steps))
    assert project.get(",".join(expected)) == expected
    assert files(project) == files(plain)


def test_the_table_libraries_functions_still_pickle(project):
    project.write("probe.py", PICKLES)
    project.pipeline("import probe\n@asset\ndef out(): return probe.pickles()")
    plain = project.python("import probe; print(*probe.pickles())").split()
    assert set(plain) - set(project.get("out")) == set()


def test_tracking_a_folder_with_looping_links_ends(project):
    furnish(project)
    project.pipeline("import barca\n@asset\ndef out(): barca.track('tree'); called('out')")
    project.get("out"), project.get("out"), project.write("tree/c/new", ""), project.get("out")
    assert project.calls() == ["out", "out"]


def test_a_connection_made_at_import_keeps_its_lock(project):
    project.pipeline("""
        import duckdb
        db = duckdb.connect("wh.duckdb")
        db.execute("create table if not exists t (n int)")
        @asset
        def load():
            db.execute("insert into t values (1)")
            called("holding"); wait_for("go")
    """)
    run = project.start("get", "load")
    eventually(project.calls)
    intrusion = "import duckdb; duckdb.connect('wh.duckdb').execute('insert into t values (2)')"
    assert "lock" in project.barca("-c", intrusion, program=sys.executable, code=1).stderr
    project.write("go", "")
    assert run.wait(60) == 0


def test_a_warm_worker_s_commits_survive_outside_readers(project):
    project.pipeline("""
        import sqlite3
        db = sqlite3.connect("app.db", isolation_level=None, check_same_thread=False)
        db.execute("pragma journal_mode = wal")
        db.execute("create table if not exists t (n)")
        @task
        def add(): db.execute("insert into t values (1), (2), (3)")
    """)
    with Kernel(project.root) as kernel:
        for count in 3, 6, 9:
            kernel.run("add")
            with closing(sqlite3.connect(project.root / "app.db")) as outside:
                assert outside.execute("select count(*) from t").fetchall() == [(count,)]


def test_deciding_keeps_the_caller_s_locks(project):
    project.pipeline("""
        import sqlite3
        @asset
        def out(): return sqlite3.connect("app.db").execute("select count(*) from t").fetchone()[0]
    """)
    code = """
        import barca, sqlite3, subprocess, sys
        db = sqlite3.connect("app.db", isolation_level=None)
        db.execute("create table t (n)")
        barca.get("out")
        db.execute("begin immediate")
        barca.get("out")
        write = "import sqlite3; sqlite3.connect('app.db', timeout=0).execute('drop table t')"
        print(subprocess.run([sys.executable, "-c", write], capture_output=True).stderr)
    """
    assert "database is locked" in project.python(code)


def test_many_databases_do_not_use_up_the_descriptors(project):
    project.pipeline("""
        import os, sqlite3
        @asset
        def out():
            for n in list(range(200)) * 2:
                db = sqlite3.connect(f"{n}.db")
                db.executescript("pragma synchronous = off; create table if not exists t (n)")
                db.close()
            return len(os.listdir("/dev/fd"))
    """)
    project.get("out")
    assert project.get("out", "--refresh", "out") < 120


def test_exit_handlers_that_hang_are_cut_with_a_line(project):
    project.pipeline("import atexit, time\n@asset\ndef out(): atexit.register(time.sleep, 600)")
    code = "import barca, barca_exec_process.pool as p; p.EXIT_SECONDS = 0.2; barca.get('out')"
    assert "cut short" in project.barca("-c", code, program=sys.executable).stderr


SIGNATURES = {
    "positional-only": "def out(a, b=5, /, *, k): return [a, b, k]",
    "wrapped": "@wraps_it\ndef out(a, b=5, /, *, k): return [a, b, k]",
}


@pytest.mark.parametrize("definition", SIGNATURES.values(), ids=SIGNATURES)
def test_positional_only_parameters_are_filled(project, definition):
    project.pipeline(
        "import functools\ndef wraps_it(f): return functools.wraps(f)(lambda *a, **k: f(*a, **k))\n"
        "@asset\ndef one(): return 1\n"
        "@asset(inputs={'a': one}, partitions={'k': partitions([2])})\n" + definition
    )
    assert project.get("out") == {"k=2": [1, 5, 2]}


def test_code_may_be_as_deep_as_python_allows(project):
    branches = "".join(f"    elif n == {n}: return {n}\n" for n in range(1, 700))
    project.pipeline(
        f"import barca\nTOTAL = {' + '.join(['1'] * 800)}\n"
        f"def pick(n):\n    if n == 0: return 0\n{branches}"
        "@asset\ndef out(): return pick(699) + TOTAL\nprint(\n  barca.get(out)); 'é'"
    )
    assert project.get("out") == 1499
    assert project.barca("pipeline.py", program=sys.executable).stdout == "1499\n"


def test_a_number_of_any_length_is_printed(project):
    project.pipeline("@asset\n@sink('out.json')\ndef out(): return {10**5000: 10**5000}")
    assert project.barca("get", "out", "-o", "value").stdout.count("1" + "0" * 5000) == 2
    assert project.read("out.json").count("1" + "0" * 5000) == 2


def test_files_with_latin_1_names(project):
    project.pipeline("""
        import sqlite3
        @asset
        def out():
            db = sqlite3.connect(b"caf\\xe9.db")
            db.execute("create table if not exists t (n)")
            return [open(b"caf\\xe9.txt").read(), db.execute("select count(*) from t").fetchone()[0]]
    """)
    project.write("caf\udce9.txt", "1")
    assert project.get("out") == ["1", 0]
    project.write("caf\udce9.txt", "2")
    assert project.get("out") == ["2", 0]
    with closing(sqlite3.connect(project.root / "caf\udce9.db")) as db, db:
        db.execute("insert into t values (1)")
    assert project.get("out") == ["2", 1]
    assert project.json("get")["steps_executed"] == 0
    project.barca("gc"), project.barca("show", "out", "--pretty")
    project.pipeline("@asset\ndef other(): return 1", "caf\udce9.py")
    assert "Rename" in project.error("get")


def test_a_finalizer_may_use_files_while_a_context_variable_is_being_set(project):
    project.env["PYTHONMALLOC"] = "debug"  # It overwrites freed memory, so a use of it crashes.
    project.pipeline("""
        import contextvars, gc, tempfile, warnings
        @asset
        def variables():
            warnings.simplefilter("ignore")
            variables = [contextvars.ContextVar(str(n)) for n in range(8)]
            for turn in range(304):
                gc.collect(0)
                cycle = [tempfile.TemporaryDirectory()]
                cycle.append(cycle)
                del cycle
                gc.set_threshold(gc.get_count()[0] + turn % 6)  # It collects at one of the next objects.
                variables[turn % 8].set(turn)
                gc.set_threshold(700)
            return [variable.get() for variable in variables]
    """)
    assert project.get("variables") == list(range(296, 304))
