"""After any edit, the graph that indexing gives with its caches is the one that it gives with none."""

import os
import random
import shutil

import pytest

from barca import Kernel
from barca.errors import UsageError

SEEDS = range(int(os.environ.get("RANDOM_PROJECTS", 4)))
EDITS = 25
BLANK = ["", "\n\n", "# A remark.\n"]


def node(name, decorators, bodies):
    """A node's two places: its decorator, and its function."""
    heads = [f"@asset({options})" for options in decorators]
    return [heads, [f"def {name}(x=0, k=0, y=0):\n    return {body}" for body in bodies]]


# Each file is a list of places, and an edit chooses another of one place's texts.
FILES = {
    "pkg/__init__.py": [["", "from pkg import tools", "spare = 1"]],
    "pkg/tools.py": [["def tool(): return 1", "def tool(): return 2", "def tool(): return N"]],
    "pkg/spare.py": [[None, "def f(): return 1", "def f(): return 2"]],
    "json.py": [[None, None, "def dumps(v): return 1"]],
    "lib.py": [
        ['"""One."""', '"""Two."""'],
        ["import os, json, random"],
        ["", "random.seed(1)", "random.seed(2)", "os.environ['A'] = 'b'"],
        BLANK,
        ["RATE = 1", "RATE = 2", "RATE = 1; RATE = 2", "RATE = 1\nRATE = 2", "RATE = 1.0"],
        ["TWICE = RATE * 2", "TWICE = 4", "TWICE = len(os.sep)"],
        ["TRIES = 2", "TRIES = 3", "TRIES = 1 + 1", "TRIES = 0"],
        ["KEYS = ['a']", "KEYS = ['a', 'b']", "KEYS = [1]"],
        ["SEEN = []"],
        BLANK,
        [f"def add(v):\n    {body}" for body in ("return v", "SEEN.append(v)", "os.chdir(v)")],
        ["_ = add(1)", "_ = add(2)", ""],
        [f"def inner():\n    return {each}" for each in ("RATE", "TWICE", "SEEN", "json.dumps(1)")],
        [
            "def outer():\n    return inner()",
            "def outer():\n    'Says.'\n    return inner()",
            "def outer():\n    'Tells.'\n    return inner.__doc__",
            "def outer():\n    from pkg.tools import tool\n    return tool()",
            "def outer():\n    return globals()['inner']()",
        ],
        ["def keys(): return ['a']", "def keys(): return ['b']", "def keys(): return KEYS"],
        [f"class Model:\n    def fit(self): return {each}" for each in ("1", "2", "inner()")],
    ],
    "first.py": [
        ["import lib, pkg\nfrom barca import *"],
        BLANK,
        *node("a", ["", "retries=lib.TRIES", "tags=[1]", "tags=[True]"], ["1", "2", "lib.outer()"]),
        BLANK,
        *node(
            "b",
            [
                "partitions={'k': partitions(lib.keys())}",
                "inputs={'x': a}",
                "inputs={'y': a, 'x': a}",
                "partitions={'k': partitions(lib.KEYS)}",
                "inputs={'x': c}",
            ],
            ["lib.Model().fit()", "a()", "lib.SEEN", "pkg.spare.f()", "vars(pkg)"],
        ),
        *node("n", ["partitions={'k': partitions([i for i in range(lib.TRIES)])}"], ["lib.SEEN"]),
        ["", "def extra(): return 1", "@asset\ndef extra(): return 1"],
        *node("c", ["", "name='renamed'"], ["lib.inner()", "vars(pkg)", "0\n\n", "__name__"]),
        ["", "if __name__ == '__main__':\n    lib.RATE = 5"],
    ],
    "second.py": [
        ["from barca import *\nimport first, pkg"],
        ["from lib import inner", "from lib import outer as inner", "def inner(): return 5"],
        BLANK,
        ["SOURCE = first.a", "SOURCE = first.c", "SOURCE = 'a'"],
        *node(
            "d",
            ["inputs={'x': SOURCE}", "inputs={'x': collect(first.b)}", "freshness=Manual"],
            ["inner()", "first.a()", "3", "pkg.spare.f()"],
        ),
        ["@asset\ndef e(x=inner()): return x", "@asset\ndef e(): return vars(pkg)"],
    ],
}


def write(project, file, texts):
    if None in texts:
        (project.root / file).unlink(missing_ok=True)
    else:
        project.write(file, "\n".join(texts) + "\n")


def indexed(kernel, paths=()):
    """As text, in which `1`, `1.0` and `True` differ."""
    try:
        graph = kernel.graph(paths)
    except UsageError as error:
        return error.error
    kernel.save_caches()
    origin = graph.origin._replace(imported_at=bool(graph.origin.imported_at))
    return [*map(repr, map(tuple, graph.nodes.values())), repr(origin)]


def from_nothing(project, paths=(), **options):
    cache, aside = project.root / ".barca/cache", project.root / ".barca/aside"
    cache.rename(aside)
    with Kernel(project.root, executor="inline", **options) as kernel:
        found = indexed(kernel, paths)
    shutil.rmtree(cache, ignore_errors=True)
    aside.rename(cache)
    return found


@pytest.mark.parametrize("seed", SEEDS)
def test_an_incremental_graph_equals_one_from_nothing(project, seed):
    rng, options = random.Random(seed), {"tolerant": seed % 3 == 0}
    paths = [project.root / "second.py"] if seed % 4 == 1 else []
    chosen = {file: [texts[0] for texts in places] for file, places in FILES.items()}
    places = [(file, n) for file in FILES for n in range(len(FILES[file]))]
    (project.root / ".barca/cache").mkdir(parents=True)
    for file, texts in chosen.items():
        write(project, file, texts)
    with Kernel(project.root, executor="inline", **options) as long_lived:
        for _ in range(EDITS):
            for file, n in rng.sample(places, rng.choice([1, 1, 2, 3])):
                chosen[file][n] = rng.choice(FILES[file][n])
                write(project, file, chosen[file])
            with Kernel(project.root, executor="inline", **options) as new:
                incremental = indexed(rng.choice([long_lived, new]), paths)
            assert incremental == from_nothing(project, paths, **options)


@pytest.mark.parametrize("file", FILES)
def test_each_single_edit_and_its_undoing(project, kernel, file):
    (project.root / ".barca/cache").mkdir()
    for name, places in FILES.items():
        write(project, name, [texts[0] for texts in places])
    first, before = [texts[0] for texts in FILES[file]], indexed(kernel)
    for n, texts in enumerate(FILES[file]):
        for text in texts[1:]:
            write(project, file, [*first[:n], text, *first[n + 1 :]])
            assert indexed(kernel) == from_nothing(project)
            write(project, file, first)
            assert indexed(kernel) == before


def test_a_name_that_leads_to_a_module_that_nothing_imports(project, kernel):
    project.write("pkg/__init__.py", ""), project.write("pkg/spare.py", "def f(): return 1")
    project.pipeline("""
        import pkg
        @asset
        def one(): return 1
        @asset
        def two(): return len(vars(pkg))
        @asset
        def three(): return len(vars(pkg)), 3
    """)
    kernel.get("one")
    project.edit("return 1", "return pkg.spare.f()")
    assert indexed(kernel) == from_nothing(project)
    project.edit("return pkg.spare.f()", "return 1"), indexed(kernel)
    project.edit(", 3", ", pkg.spare.f(), vars(pkg.__init__)")
    assert indexed(kernel) == from_nothing(project)


def test_an_edit_does_not_evaluate_the_other_nodes_again(project, kernel, monkeypatch):
    project.pipeline("""
        @asset(freshness=Schedule("0 5 * * *"))
        def daily(): return 1
        @asset
        def out(): return 1
    """)
    kernel.get("out")
    monkeypatch.setattr(kernel.plugins.policy("schedule"), "check", (checked := []).append)
    project.edit("out(): return 1", "out(): return 2")
    assert (kernel.get("out"), checked) == (2, [])
    project.edit("0 5", "0 6"), kernel.graph()
    assert [settings["cron"] for settings in checked] == ["0 6 * * *"]
