"""An edit to anything that a step can reach reruns it, and no other edit does."""

import os

import pytest

# (module-level code, what the node returns). In each, 111 becomes 222.
SEEN = {
    "named-in-a-query": (
        "import pandas as pd\nN = 111",
        "int(pd.Series([1]).to_frame('a').eval('a * @N')[0])",
    ),
    "assigned-set-up": (
        "import decimal\ndef setup():\n    c = decimal.getcontext()\n    c.prec = 111\nx = setup()",
        "decimal.getcontext().prec",
    ),
    "late-lambda": ("N = 0\nf = lambda: N\nN = 111", "f()"),
    "late-generator": ("N = 0\ng = (N for _ in 'a')\nN = 111\nM = next(g)", "M"),
    "maybe-rebound": ("t = 111\nif not t:\n    t = 0\nN = t", "N"),
    "loop-variable": ("A = {}\nfor d in [A]:\n    d['n'] = 111", "A['n']"),
    "nested-setting": ("import bisect\nC = {'a': []}\nx = bisect.insort(C['a'], 111)", "C['a'][0]"),
    "misleading-name": ("def join(): return []\nL = join()\nx = L.append(111)", "L[0]"),
    "default": ("def f(n=111): return n", "f()"),
    "keyword-default": ("def f(*, n=111): return n", "f()"),
    "method": ("class A:\n    def n(self): return 111\nclass B(A): pass", "B().n()"),
    "class-attribute": ("class A:\n    n = 1\nA.n = 111", "A.n"),
    "closure": ("def make(n): return lambda: n\nf = make(111)", "f()"),
    "item": ("C = {}\nC['n'] = 111", "C['n']"),
    "update-in-loop": ("C = {}\nfor k in 'n':\n    C[k] = 111", "C['n']"),
    "augmented": ("N = 0\nN += 111", "N"),
    "alias": ("C = {}\nD = C\nx = D.setdefault('n', 111)", "C['n']"),
    "alias-in-function": (
        "L = []\ndef put(v):\n    to = L\n    to.append(v)\nx = put(111)",
        "L[0]",
    ),
    "argument": ("L = []\ndef put(to, v): to.append(v)\nx = put(L, 111)", "L[0]"),
    "library-mutation": ("import heapq\nL = []\nx = heapq.heappush(L, 111)", "L[0]"),
    "global": ("def setup(n):\n    global N\n    N = n\nx = setup(111)", "N"),
    "registry": (
        "R = {}\ndef rule(f):\n    R['a'] = f\n    return f\n@rule\ndef a(): return 111",
        "R['a']()",
    ),
    "registry-factory": (
        "R = []\ndef rule(n):\n    def add(f): R.append(n)\n    return add\n@rule(111)\ndef a(): pass",
        "R[0]",
    ),
    "subclass-registry": (
        "class Base:\n    all = []\n    def __init_subclass__(cls): cls.all.append(cls)\n"
        "class One(Base):\n    n = 111",
        "Base.all[0].n",
    ),
    "subclasses": ("class Base: pass\nclass One(Base):\n    n = 111", "Base.__subclasses__()[0].n"),
    "singledispatch": (
        "import functools\n@functools.singledispatch\ndef f(x): return 0\n"
        "@f.register\ndef _(x: int): return 111",
        "f(1)",
    ),
    "instance": ("class Box:\n    def put(self, n): self.n = n\nB = Box()\nx = B.put(111)", "B.n"),
    "rebound": ("A = 111\nB = A\nA = 5", "B"),
    "conditional": ("if len('a'):\n    def f(): return 111\nelse:\n    def f(): return 0", "f()"),
    "try": ("try:\n    import nothing_here as n\nexcept ImportError:\n    n = 111", "n"),
    "with": ("import contextlib\nwith contextlib.nullcontext(111) as N: pass", "N"),
    "walrus": ("X = [(N := 111) for _ in 'a']", "N"),
    "unpacking": ("A, *B = 1, 111", "B[0]"),
    "match": ("match 111:\n    case N: pass", "N"),
    "globals": ("def hidden(): return 111", "globals()['hid' + 'den']()"),
    "eval": ("N = 111", "eval('N')"),
    "exec": ("x = exec('N = 111')", "N"),
    "setattr": ("class A: pass\nfor k in 'n':\n    setattr(A, k, 111)", "A.n"),
    "environment": (
        "import os\nx = os.environ.setdefault('SOME_N', '111')",
        "int(os.environ['SOME_N'])",
    ),
    "library-state": (
        "import decimal\ndecimal.getcontext().prec = 111",
        "decimal.getcontext().prec",
    ),
    "f-string": ("N = 111", "int(f'{N:d}')"),
    "comprehension-shadow": ("n = [111]", "[n for n in n][0]"),
    "docstring-in-use": ("def f():\n    '111'", "int(f.__doc__)"),
    "dataclass": (
        "import dataclasses\n@dataclasses.dataclass\nclass A:\n    n: int = 111",
        "A().n",
    ),
    "enum": ("import enum\nclass E(enum.Enum):\n    A = 111", "E.A.value"),
    "partial": ("import functools\nf = functools.partial(int, '111')", "f()"),
    "function-attribute": ("def f(): pass\ndef tag(n): f.n = n\nx = tag(111)", "f.n"),
    "string-with-def": ('TEXT = """\ndef x(): 111\n"""', "int(TEXT.split()[-1])"),
    "iterator": ("I = iter(range(999))\nSKIP = [next(I) for _ in range(111)]\nN = next(I)", "N"),
    "mutable-default": (
        "def f(v=None, seen=[]):\n    seen.append(v)\n    return seen[0]\nx = f(111)",
        "f()",
    ),
}


@pytest.mark.parametrize(("setup", "expression"), SEEN.values(), ids=SEEN)
def test_an_edit_within_reach_is_seen(project, kernel, setup, expression):
    project.pipeline(f"{setup}\n@asset()\ndef out():\n    called('out')\n    return {expression}")
    assert kernel.get("out") == 111
    project.edit("111", "222")
    assert kernel.get("out") == 222
    assert kernel.get("out") == 222
    assert project.calls() == ["out", "out"]


N = "def n(): return 111"
ACROSS = {
    "pickled-class": (
        {"lib.py": "class M:\n    def n(self): return 111", "m.pickle": "clib\nM\n)R."},
        "import pickle, lib",
        "pickle.load(open('m.pickle', 'rb')).n()",
    ),
    "from": ({"lib.py": N}, "from lib import n as m", "m()"),
    "star": ({"lib.py": N}, "from lib import *", "n()"),
    "inside": ({"lib.py": N}, "def f():\n    import lib\n    return lib.n()", "f()"),
    "getattr": ({"lib.py": N}, "import lib", "getattr(lib, 'n')()"),
    "package": ({"a/__init__.py": "from .b import n", "a/b.py": N}, "import a", "a.n()"),
    "namespace": ({"a/b/c.py": N}, "import a.b.c", "a.b.c.n()"),
    "src": ({"src/a/__init__.py": "", "src/a/b.py": N}, "from a import b", "b.n()"),
    "cycle": (
        {"a.py": f"import b\n{N}", "b.py": "import a\ndef m(): return a.n()"},
        "import b",
        "b.m()",
    ),
    "module-getattr": (
        {"lib.py": "def __getattr__(name): return 111"},
        "import lib",
        "lib.anything",
    ),
    "patched": (
        {"lib.py": "N = 0", "fix.py": "import lib\nlib.N = 111"},
        "import lib, fix",
        "lib.N",
    ),
    "plugged": (
        {"lib.py": "R = []\ndef add(f): R.append(f)", "one.py": f"from lib import add\n@add\n{N}"},
        "import lib, one",
        "lib.R[0]()",
    ),
    "import-module": ({"lib.py": N}, "import importlib", "importlib.import_module('l' + 'ib').n()"),
    "dunder-import": ({"lib.py": N}, "", "__import__('l' + 'ib').n()"),
    "dynamic-at-import": (
        {"lib.py": N},
        "import importlib\nm = importlib.import_module('lib')",
        "m.n()",
    ),
    "dynamic-chain": ({"a.py": "from b import n", "b.py": N}, "", "__import__('a').n()"),
    "path-insert": (
        {"far/lib.py": N},
        "import sys\nsys.path.insert(0, 'far')\nimport lib",
        "lib.n()",
    ),
    "from-file": (
        {"far/lib.py": N},
        "import importlib.util as u\ndef load():\n    s = u.spec_from_file_location('x', 'far/lib.py')\n"
        "    m = u.module_from_spec(s)\n    s.loader.exec_module(m)\n    return m",
        "load().n()",
    ),
    "runpy": ({"far/lib.py": N}, "import runpy", "runpy.run_path('far/lib.py')['n']()"),
}


@pytest.mark.parametrize(("files", "setup", "expression"), ACROSS.values(), ids=ACROSS)
def test_an_edit_in_another_file_is_seen(project, kernel, files, setup, expression):
    for name, text in files.items():
        project.write(name, text)
    # The second node runs where the first has already imported everything.
    nodes = "".join(
        f"@asset()\ndef {n}():\n    called('x')\n    return {expression}\n" for n in "ab"
    )
    project.pipeline(
        f"{setup}\n{nodes}".replace("def a(", "def one(").replace("def b(", "def two(")
    )
    assert kernel.get(["one", "two"]) == {"one": 111, "two": 111}
    project.edit("111", "222", next(name for name, text in files.items() if "111" in text))
    assert kernel.get(["two", "one"]) == {"one": 222, "two": 222}
    kernel.get(["one", "two"])
    assert len(project.calls()) == 4


# In each, the node returns 1, and an edit from 111 to 222 is out of its reach.
UNSEEN = {
    "path-from-settings": (
        "import json, pathlib\nC = json.loads('{\"a\": 1}')\nOUT = pathlib.Path(str(C['a'])) / '111'",
        "C['a']",
    ),
    "frozen-instance": (
        "import dataclasses\n@dataclasses.dataclass(frozen=True)\nclass P:\n    n: int\nA = P(1)\nB = P(111)",
        "A.n",
    ),
    "bare-factory": ("def make(n): asset(name=n)(lambda: 111)\nmake('other')", "1"),
    "reused-with-name": (
        "import io\nwith io.StringIO('111') as f: OTHER = f.read()\nwith io.StringIO('1') as f: N = int(f.read())",
        "N",
    ),
    "reused-temporary": ("t = 111\nOTHER = t\nt = 1\nN = t\nt = 111", "N"),
    "setting-passed-on": ("import math\nC = {'a': 1}\nOTHER = math.gcd(C['a'], 111)", "C['a']"),
    "unused-helper": ("def f(): return 1\ndef g(): return 111", "f()"),
    "shadowed": ("x = 111\ndef f(x): return x", "f(1)"),
    "comment": ("def f():\n    return 1  # 111", "f()"),
    "docstring": ("def f():\n    '111'\n    return 1", "f()"),
    "main-guard": ("if __name__ == '__main__':\n    print(111)", "1"),
    "reader-of-shared": ("C = {'a': 1}\nOTHER = C['a'] + len(C) + 111", "C['a']"),
    "pure-helper": ("C = {'a': 1}\ndef plus(n): return C['a'] + n\nOTHER = plus(111)", "C['a']"),
    "shared-path": (
        "from pathlib import Path\nD = Path('data')\nOTHER = list((D / '111').glob('*'))",
        "len(D.parts)",
    ),
    "shared-decorator": (
        "import functools\nLOG = []\ndef logged(f):\n    @functools.wraps(f)\n    def w(*a, **k):\n"
        "        LOG.append(1)\n        return f(*a, **k)\n    return w\n"
        "@logged\ndef f(): return 1\n@logged\ndef g(): return 111",
        "f()",
    ),
    "other-instance": (
        "import dataclasses\n@dataclasses.dataclass\nclass P:\n    n: int\nA = P(1)\nB = P(111)",
        "A.n",
    ),
    "other-node": ("@asset()\ndef other(): return 111", "1"),
    "other-registry": ("A = [1]\nB = []\nfor n in [111]:\n    B.append(n)", "A[0]"),
}


@pytest.mark.parametrize(("setup", "expression"), UNSEEN.values(), ids=UNSEEN)
def test_an_edit_out_of_reach_reruns_nothing(project, kernel, setup, expression):
    project.pipeline(f"{setup}\n@asset()\ndef out():\n    called('out')\n    return {expression}")
    assert kernel.get("out") == 1
    project.edit("111", "222")
    assert (kernel.get("out"), project.calls()) == (1, ["out"])


def test_layout_and_options_do_not_count(project, kernel):
    project.pipeline("A = 1\nB = 2\n@asset\ndef out():\n    called('out'); return A + B")
    kernel.get("out")
    project.pipeline("""
        B = 0x2
        @asset(retries=3, timeout_seconds=9, weight=2, tags={"a": "b"}, description="Sum.")
        def out():
            "Adds."
            called("out")
            return (A
                    + B)
        A = 1
    """)
    assert (kernel.get("out"), project.calls()) == (3, ["out"])


def test_order_counts_where_it_changes_a_value(project, kernel):
    project.pipeline("A = 1\nB = A\nA = 2\n@asset\ndef out(): return B")
    assert kernel.get("out") == 1
    project.edit("B = A\nA = 2", "A = 2\nB = A")
    assert kernel.get("out") == 2


def test_the_order_of_imports_counts_for_a_registry(project, kernel):
    project.write("lib.py", "R = []")
    for name in "ab":
        project.write(f"{name}.py", f"import lib\nlib.R.append('{name}')")
    project.pipeline("import lib\nimport a\nimport b\n@asset\ndef out(): return lib.R")
    assert kernel.get("out") == ["a", "b"]
    project.edit("import a\nimport b", "import b\nimport a")
    assert kernel.get("out") == ["b", "a"]


def test_values_swapped_between_like_modules_are_seen(project, kernel):
    for name, n in ("a", 1), ("b", 2):
        project.write(f"{name}.py", f"N = {n}\ndef f(): return N")
    project.pipeline("import a, b\n@asset\ndef out(): return [a.f(), b.f()]")
    assert kernel.get("out") == [1, 2]
    project.edit("1", "2", "a.py"), project.edit("2", "1", "b.py")
    assert kernel.get("out") == [2, 1]


@pytest.mark.parametrize("order", ["@asset()\n@plus", "@plus\n@asset()"])
def test_a_wrapping_decorator_runs_and_counts(project, kernel, order):
    project.pipeline(f"def plus(f):\n    return lambda: f() + 111\n{order}\ndef out(): return 0")
    assert kernel.get("out") == 111
    project.edit("111", "222")
    assert kernel.get("out") == 222


def test_a_new_file_that_takes_over_an_import_is_seen(project, kernel):
    project.write("src/lib.py", "N = 1")
    project.pipeline("import lib\n@asset\ndef out(): return lib.N")
    assert kernel.get("out") == 1
    project.write("lib.py", "N = 2")
    assert kernel.get("out") == 2


def test_the_reason_names_the_helper(project):
    project.write("clean.py", "MIN_AMOUNT = 1\ndef keep(n): return n > MIN_AMOUNT")
    project.pipeline("from clean import keep\n@asset\ndef out(): return keep(2)")
    project.get("out")
    project.edit("= 1", "= 5", "clean.py")
    reason = "helper clean.py:MIN_AMOUNT changed"
    assert project.status()["out"]["detail"] == reason
    assert project.json("get", "out", "--dry-run")["steps"][0]["detail"] == reason
    assert project.json("get", "out")["steps"][0]["detail"] == reason


GENERATED = {
    "closure": "def make(n):\n    @asset(name='out')\n    def step(): return n\nx = make(111)",
    "default": "for n in [111]:\n    @asset(name='out')\n    def step(n=n): return n",
    "function": "def make(f):\n    return asset(name='out')(lambda: f())\ndef g(): return 111\nx = make(g)",
    "partial": "import functools\ndef f(n): return n\nx = asset(name='out')(functools.partial(f, 111))",
    "global": "N = 111\ndef make():\n    @asset(name='out')\n    def step(): return N\nx = make()",
    "object": "class Job:\n    def __init__(self, n): self.n = n\n    def go(self): return self.n\n"
    "x = asset(name='out')(Job(111).go)",
    "lock": "import threading\nclass Job:\n    def __init__(self, n): self.n, self.lock = n, threading.Lock()\n"
    "def make(job):\n    return asset(name='out')(lambda: job.n)\nx = make(Job(111))",
}


@pytest.mark.parametrize("body", GENERATED.values(), ids=GENERATED)
def test_a_generated_node_follows_what_it_closes_over(project, kernel, body):
    project.pipeline(body)
    assert kernel.get("out") == 111
    project.edit("111", "222")
    assert kernel.get("out") == 222
    assert kernel.plan("out")["summary"] == {"cached": 1, "will_run": 0, "unknown": 0}


def test_one_generated_node_does_not_rerun_its_siblings(project, kernel):
    project.pipeline("""
        def make(name, n):
            @asset(name=name)
            def step():
                called(name)
                return n
            return step
        NODES = [make(name, n) for name, n in [("a", 1), ("b", 111)]]
    """)
    kernel.get(["a", "b"]), project.calls(), project.edit("111", "222")
    assert (kernel.get(["a", "b"]), project.calls()) == ({"a": 1, "b": 222}, ["b"])


def test_a_file_that_a_node_does_not_import_cannot_change_it(project):
    project.env["BARCA_POOL_SIZE"] = "1"
    project.write("lib.py", "N = 1")
    tamper = "import lib, os\nlib.N = 2\nos.environ['MODE'] = 'a'\n"
    project.pipeline(tamper + "@asset\ndef a(): return [lib.N, os.getenv('MODE')]", "a.py")
    project.pipeline("import lib, os\n@asset\ndef b(): return [lib.N, os.getenv('MODE')]", "b.py")
    project.pipeline("import os\n@asset\ndef c(): return os.getenv('MODE')", "c.py")
    assert project.get("a,b") == {"a": [2, "a"], "b": [1, None]}
    assert project.get("a,c", "--refresh", "a") == {"a": [2, "a"], "c": None}


def test_a_class_whose_code_changed_is_a_new_value(project, kernel):
    project.pipeline("""
        class Rule:
            def apply(self): return 111
        @sensor
        def seen(): return Rule()
        @asset(cutoff=True)
        def made(): return Rule()
        @asset(inputs={"rule": seen})
        def a(rule): return rule.apply()
        @asset(inputs={"rule": made})
        def b(rule): return rule.apply()
    """)
    assert kernel.get(["a", "b"]) == {"a": 111, "b": 111}
    project.edit("111", "222")
    assert kernel.get(["a", "b"]) == {"a": 222, "b": 222}


def test_an_edit_within_the_same_second_and_size_never_runs_old_bytecode(project):
    project.write("lib.py", "N = 1")
    project.pipeline("import lib\n@asset\ndef out(): return lib.N")
    project.python("import lib")
    times = (project.root / "lib.py").stat()
    project.get("out"), project.write("lib.py", "N = 2")
    os.utime(project.root / "lib.py", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert project.get("out") == 2


def test_a_generated_node_follows_its_own_relative_import(project, kernel):
    project.write("shop/__init__.py", ""), project.write("shop/lib.py", "N = 111")
    body = "def make():\n    @asset\n    def out():\n        from . import lib\n        return lib.N\nmake()"
    (
        project.pipeline(body, "shop/flow.py"),
        kernel.get("out"),
        project.edit("111", "222", "shop/lib.py"),
    )
    assert kernel.get("out") == 222


def test_a_value_stands_for_what_its_class_read_at_import(project, kernel, monkeypatch):
    project.write(
        "lib.py", "import os\nK = os.environ['SHOP_K']\nclass M:\n    def n(self): return K"
    )
    project.pipeline(
        "from lib import M\n@asset\ndef a(): return M()\n@asset(inputs={'a': a})\ndef out(a): return a.n()"
    )
    for value in "12":
        monkeypatch.setenv("SHOP_K", value)
        assert kernel.get("out") == value
