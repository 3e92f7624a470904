"""A step's result and its reads never depend on what its worker ran before."""

import pytest

# What is set up, and an expression that changes something and is 0 only the first time.
IN_THE_PROJECT = {
    "list": ("SEEN = []", "SEEN.append(1) or len(SEEN) - 1"),
    "nested": ("NEST = ({'a': [0]},)", "NEST[0]['a'].append(1) or len(NEST[0]['a']) - 2"),
    "counter": ("N = -1\ndef bump():\n    global N\n    N += 1\n    return N", "bump()"),
    "default": ("def keep(box=[]): box.append(1); return len(box) - 1", "keep()"),
    "attribute": ("def f(): f.n += 1; return f.n\nf.n = -1", "f()"),
    "closure": (
        "def make():\n    n = -1\n    def next():\n        nonlocal n\n        n += 1\n"
        "        return n\n    return next\ncount = make()",
        "count()",
    ),
    "class": (
        "class C:\n    n = -1\n    def __init__(self): type(self).n += 1",
        "C().n",
    ),
    "instance": (
        "class S:\n    __slots__ = ('n',)\n    def up(self): self.n += 1; return self.n\n"
        "ONE = S(); ONE.n = -1",
        "ONE.up()",
    ),
    "bound": ("ITEMS = [2, 1, 0]\ntake = ITEMS.pop", "take()"),
    "module": ("import helper", "helper.SEEN.append(1) or len(helper.SEEN) - 1"),
    "late": ("def late():\n    from later import SEEN\n    SEEN.append(1)\n    return len(SEEN) - 1", "late()"),
    "by_name": ("WILD = -1", "globals().update(WILD=globals()['WILD'] + 1) or globals()['WILD']"),
    "array": ("import numpy as np\nA = np.zeros(2)", "int(A[0]) + (A.fill(1) or 0)"),
}  # fmt: skip
IN_THE_PROCESS = {
    "iterator": ("import itertools\nIDS = itertools.count()", "next(IDS)"),
    "umask": ("import os\nos.umask(0)", "os.umask(0o77)"),
    "signal": ("import signal", "int(signal.signal(signal.SIGUSR1, signal.SIG_IGN))"),
    "zone": (
        "import time\ndef move():\n    before = time.tzname\n    os.environ['TZ'] = 'XYZ-9'\n"
        "    time.tzset()\n    return int('XYZ' in before)",
        "move()",
    ),
    "logging": ("import logging", "len(logging.getLogger().handlers) + (logging.basicConfig() or 0)"),
    "logger": ("log = logging.getLogger('a')", "log.level + (log.setLevel(10) or 0)"),
    "named_logger": (
        "def mute():\n    was = logging.getLogger('b').disabled\n"
        "    logging.getLogger('b').disabled = True\n    return int(was)",
        "mute()",
    ),
    "resolver": (
        "import re, yaml\nNULL = 'tag:yaml.org,2002:null', re.compile('^NA$'), 'N'",
        "int(yaml.safe_load('NA') is None) + (yaml.SafeLoader.add_implicit_resolver(*NULL) or 0)",
    ),
    "library_table": ("import sqlite3", "sqlite3.converters.get('X', 0) + (sqlite3.converters.update(X=1) or 0)"),
    "memory_database": (
        "def grow():\n    db = sqlite3.connect('file:m?mode=memory&cache=shared', uri=True)\n"
        "    db.executescript('create table if not exists t(a); insert into t values (1)')\n"
        "    return db.execute('select count(*) - 1 from t').fetchall()[0][0]",
        "grow()",
    ),
    "lock": ("import threading\nLOCK = threading.Lock()", "1 - LOCK.acquire(False)"),
    "context": (
        "import contextvars\nVAR = contextvars.ContextVar('v', default=[])",
        "len(VAR.get()) + (VAR.get().append(1) or 0)",
    ),
    "patch": (
        "import json\ndef patch():\n    was = hasattr(json, 'x')\n    json.x = 1\n    return int(was)",
        "patch()",
    ),
    "late_patch": (
        "def late_patch():\n    import csv as c\n    was = c.excel.delimiter\n"
        "    c.excel.delimiter = ';'\n    return int(was == ';')",
        "late_patch()",
    ),
    "option": (
        "import pandas as pd",
        "6 - pd.get_option('display.precision') + (pd.set_option('display.precision', 2) or 0)",
    ),
    "numpy": ("import numpy as np", "int(np.seterr(divide='raise')['divide'] == 'raise')"),
    "figure": ("import matplotlib.pyplot as plt", "len(plt.plot([1])[0].axes.lines) - 1"),
    "frame_figure": ("", "len(pd.Series([1]).plot().lines) - 1"),
}  # fmt: skip


def write_users(project, cases):
    """For each case, a node with two keys and then another node."""
    project.write("helper.py", "SEEN = []"), project.write("later.py", "SEEN = []")
    source = [setup for setup, _ in cases.values()]
    for name, (_, expression) in cases.items():
        source += [
            f"@asset(partitions={{'k': partitions([1, 2])}})\ndef keys_{name}(k): return {expression}",
            f"@asset(inputs={{'keys': collect(keys_{name})}})\n"
            f"def after_{name}(keys): return [*keys, {expression}]",
        ]
    project.pipeline("\n".join(source))


def results(kernel, cases):
    kernel.get()
    return {name: kernel.get(f"after_{name}") for name in cases}


def test_no_step_sees_what_another_did_to_the_project_s_state(project, either_kernel):
    write_users(project, IN_THE_PROJECT)
    assert results(either_kernel, IN_THE_PROJECT) == {name: [0, 0, 0] for name in IN_THE_PROJECT}


def test_no_step_sees_what_another_did_to_the_process(project, kernel):
    write_users(project, IN_THE_PROCESS)
    assert results(kernel, IN_THE_PROCESS) == {name: [0, 0, 0] for name in IN_THE_PROCESS}


def test_a_connection_that_a_long_step_drops_keeps_no_lock(project, either_kernel):
    project.pipeline("""
        import sqlite3
        @asset(partitions={"k": partitions([1, 2, 3])})
        def abandon(k):
            db = sqlite3.connect("w.db", timeout=3)
            db.execute("create table if not exists t (k)")
            db.execute("insert into t values (?)", (k,))
            return len([[] for _ in range(100_000)])  # The connection is an old object by now.
        @asset(inputs={"done": collect(abandon)})
        def out(done):
            with sqlite3.connect("w.db", timeout=3) as db:
                db.execute("insert into t values (0)")
                return db.execute("select count(*) from t").fetchone()[0]
    """)
    assert either_kernel.get("out") == 1


def test_steps_that_leave_nothing_share_a_process(project, kernel):
    project.pipeline("""
        import dataclasses, enum, json, logging, os, re, sqlite3
        from pathlib import Path
        RATES, WORD, log = {"eu": [1, 2]}, re.compile("a"), logging.getLogger(__name__)
        class Size(enum.Enum): SMALL = 1
        @dataclasses.dataclass
        class Row:
            n: int = 0
            def double(self): self.n *= 2; return self
        @asset(partitions={"k": partitions(range(5))})
        def rows(k):
            called(os.getpid()); log.debug(WORD.sub("", json.dumps(RATES)))
            sqlite3.connect(":memory:").close()
            return Row(RATES["eu"][0] + k), Size.SMALL, Path("a")
        @asset(inputs={"rows": collect(rows)})
        def out(rows): called(os.getpid()); return sum(row.double().n for row, *_ in rows)
    """)
    assert kernel.get("out") == 30
    assert len(set(project.calls())) == 1


def test_a_chain_goes_on_in_one_process_after_another(project, kernel):
    steps = [
        f"@asset(inputs={{'x': a{n}}})\ndef a{n + 1}(x): {'SEEN.append(1); ' * (n % 3 == 0)}"
        f"return x + 1 + len(SEEN) * 100\n"
        for n in range(30)
    ]
    project.pipeline("SEEN = []\n@asset\ndef a0(): return 0\n" + "".join(steps))
    assert kernel.get("a30") == 1030


def test_one_file_s_import_is_not_seen_from_another(project, kernel):
    project.pipeline("import csv\ncsv.excel.delimiter = ';'\n@asset\ndef a(): return 1", "a.py")
    project.pipeline("""
        import csv
        @asset(inputs={"_a": asset_ref("a")})
        def out(): return csv.excel.delimiter
    """)
    assert kernel.get("out") == ","


LOADERS = {
    "cache": "@functools.cache\ndef model(): called('load'); return int(open('model').read())",
    "program": "@functools.cache\n"
    "def model(): called('load'); return int(subprocess.check_output(['cat', 'model']))",
    "global": "_M = None\ndef model():\n    global _M\n    if _M is None:\n"
    "        called('load'); _M = int(open('model').read())\n    return _M",
}


@pytest.mark.parametrize("loader", LOADERS)
def test_keys_share_a_model_and_each_rests_on_its_file(project, kernel, loader):
    project.pipeline(f"""
import functools, subprocess
{LOADERS[loader]}
@functools.cache
def own(k): return int(open(f"in/{{k}}").read())
@asset(partitions={{"k": partitions([1, 2, 3])}})
def out(k): called(k); return model() * own(k)
""")
    for name in "model", "in/1", "in/2", "in/3":
        project.write(name, "1")
    kernel.get("out")
    assert project.calls() == ["1", "2", "3", "load"]
    project.write("model", "2")
    assert list(kernel.get("out").values()) == [2, 2, 2]
    project.calls()
    for k in "123":
        project.write(f"in/{k}", "3"), kernel.get("out")
        assert project.calls() == [k, "load"]


def test_a_memo_that_is_made_of_another_rests_on_both(project, either_kernel):
    project.pipeline("""
        from functools import cache
        @cache
        def rate(): return int(open("rate").read())
        @cache
        def doubled(): return 2 * rate()
        class Lazy:
            text = None
            def read(self):
                self.text = self.text or open("text").read()
                return self.text
        @cache
        def lazy(): return Lazy()
        @asset(partitions={"k": partitions(range(5))})
        def out(k): return [2 * rate() if k in (0, 4) else doubled(), lazy().read()]
    """)
    for rate, text in (1, "a"), (2, "a"), (2, "b"):
        project.write("rate", str(rate)), project.write("text", text)
        assert list(either_kernel.get("out").values()) == [[2 * rate, text]] * 5


def test_a_library_s_memo_hides_no_read(project, kernel):
    project.pipeline("""
        import linecache
        @asset(partitions={"k": partitions([1, 2])})
        def out(k): return linecache.getline("data", 1)
        @sensor
        def now(): return linecache.getline("data", 1)
    """)
    for text in "a\n", "b\n":
        project.write("data", text)
        assert [*kernel.get("out").values(), kernel.get("now")] == [text] * 3


def test_random_numbers_repeat_only_where_an_import_gave_a_seed(project, kernel):
    project.write("seeding.py", "import random\ndef fix(): getattr(random, 'se' + 'ed')(1)")
    for name, setup, draw in [
        ("free", "import numpy.random as r", "r.random()"),
        ("own", "import random\nRNG = random.Random()", "RNG.random()"),
        ("seeded", "import numpy as np\nnp.random.seed(1)", "np.random.random()"),
        ("hidden", "import random, seeding\nseeding.fix()", "random.random()"),
    ]:
        keyed = "@asset(partitions={'k': partitions([1, 2, 3])})"
        body = f"def {name}(k): SEEN.append(k); return {draw}"
        project.pipeline(f"SEEN = []\n{setup}\n{keyed}\n{body}", f"{name}.py")
    distinct = [len(set(kernel.get(name).values())) for name in ("free", "own", "seeded", "hidden")]
    assert distinct == [3, 3, 1, 1]


def test_what_an_import_starts_is_there_for_every_step(project, kernel):
    made = {
        "pool": ("ThreadPoolExecutor(1); X.submit(int).result()", "X.submit(int, '1').result(20)"),
        "folder": ("tempfile.TemporaryDirectory()", "int(os.path.isdir(X.name))"),
        "file": ("open('numbers', 'rb', 0)", "int(X.read(1))"),
        "database": ("duckdb.connect()", "X.sql('select count(*) from range(1)').fetchall()[0][0]"),
    }
    project.write("numbers", "123")
    for name, (setup, use) in made.items():
        project.pipeline(
            "import os, tempfile, duckdb\nfrom concurrent.futures import ThreadPoolExecutor\n"
            f"X = {setup}\n@asset(partitions={{'k': partitions([1, 2, 3])}})\n"
            f"def {name}(k): return {use}",
            f"{name}_steps.py",
        )
    assert [list(kernel.get(name).values()) for name in made] == [[1, 1, 1]] * 4


def test_a_value_stands_for_its_class_however_far_it_goes(project, either_kernel):
    project.pipeline("""
        def tax(): return 20
        class Store:
            def tax(self): return tax()
        @asset
        def stores(): return [Store()]
        @asset(inputs={"stores": stores}, cutoff=True)
        def first(stores): return stores[0]
        @asset(inputs={"store": first}, cutoff=True)
        def boxed(store): return {"store": store}
        @asset(inputs={"box": boxed})
        def out(box): called("out"); return box["store"].tax()
    """)
    either_kernel.get("out"), project.edit("return 20", "return 25")
    assert either_kernel.get("out") == 25
    project.calls(), project.edit("[Store()]", "[Store(), 1]")
    assert either_kernel.get("out") == 25 and project.calls() == []


def test_a_file_that_does_not_import_is_tried_once_for_all_keys(project):
    project.pipeline("""
        called("import"); import missing
        @asset(partitions={"k": partitions([1, 2, 3, 4, 5, 6])})
        def out(k): return k
    """)
    assert "No module named 'missing'" in project.error("get", code=1)
    assert project.calls() == ["import"]


def test_keys_that_each_get_a_process_import_their_library_once_more_at_most(project, kernel):
    project.pipeline("""
        import sys
        @asset(partitions={"k": partitions([1, 2, 3])})
        def keys(k):
            was_there = "psutil" in sys.modules
            import psutil
            return was_there and psutil.LINUX
        @asset(inputs={"keys": collect(keys)})
        def out(keys): return [sum(keys), "psutil" in sys.modules]
    """)
    assert kernel.get("out") == [2, False]


def test_a_memo_that_a_factory_has_filled_counts_for_its_nodes(project, kernel):
    project.pipeline("""
        from functools import cache
        def make():
            @cache
            def rate(): return open("rate").read()
            rate()
            @asset(name="out")
            def node(): return rate()
        make()
    """)
    for rate in "12":
        project.write("rate", rate)
        assert kernel.get("out") == rate


def test_a_sensor_is_not_given_what_an_import_fetched_for_an_earlier_run(project, kernel):
    project.pipeline("""
        import subprocess
        NOW = subprocess.check_output(["date", "+%s%N"], text=True)
        @sensor
        def now(): return NOW
    """)
    assert kernel.get("now") != kernel.get("now")


def test_logging_without_a_handler_leaves_none(project, kernel):
    project.pipeline("""
        import logging, os
        @asset(partitions={"k": partitions([1, 2])})
        def first(k): logging.warning("said"); return os.getpid()
        @asset(inputs={"pids": collect(first)})
        def out(pids): return len(set(pids)), len(logging.getLogger().handlers)
    """)
    assert kernel.get("out") == (1, 0)


@pytest.mark.parametrize("executor", ["process", "inline"])
def test_a_step_does_not_see_the_arguments_of_the_command(project, executor):
    project.pipeline("""
        import argparse, sys
        parser = argparse.ArgumentParser()
        parser.add_argument("day", nargs="?", default="today")
        ARGUMENTS = parser.parse_args()
        @asset
        def out(): return [ARGUMENTS.day, *sys.argv[1:]]
    """)
    assert project.get("out", "--executor", executor) == ["today"]
