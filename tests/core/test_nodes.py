"""Decorators, their arguments, and the two indexers."""

import pytest

import barca
from barca import BarcaError, Kernel

WRONG = {
    "unknown-option": ("@asset(\n  input={})\ndef x(): pass", ":5:", "Did you mean 'inputs'?"),
    "option-of-assets": (
        "@task(cutoff=True)\ndef x(): pass",
        ":4:",
        "'cutoff' is not an option of @task",
    ),
    "sensor-inputs": ("@sensor(inputs={})\ndef x(): pass", ":4:", "'inputs'"),
    "sensor-always": ("@sensor(freshness=Always)\ndef x(): pass", ":4:", "cannot be Always"),
    "positional": ("@asset('x')\ndef x(): pass", ":4:", "keyword"),
    "retries": ("@asset(retries=0)\ndef x(): pass", ":4:", "at least 1"),
    "env-as-text": ("@asset(env='HOME')\ndef x(): pass", ":4:", "list of variable names"),
    "max-age": ("@asset(max_age='soon')\ndef x(): pass", ":4:", "not a duration"),
    "serializer": ("@asset(serializer='jsn')\ndef x(): pass", ":4:", "Did you mean 'json'?"),
    "freshness": ("@asset(freshness='manual')\ndef x(): pass", ":4:", "Use Always, Manual"),
    "cron": ("@asset(freshness=Schedule('61 * * * *'))\ndef x(): pass", ":4:", "61"),
    "impossible-cron": ("@asset(freshness=Schedule('0 0 30 2 *'))\ndef x(): pass", ":4:", "30 2"),
    "parameter": (
        "@asset\ndef a(): pass\n@asset(inputs={'row': a})\ndef x(rows): pass",
        ":6:",
        "'rows'?",
    ),
    "unfilled": ("@asset\ndef x(n): pass", ":4:", "nothing fills the parameter 'n'"),
    "not-a-node": (
        "def a(): pass\n@asset(inputs={'a': a})\ndef x(a): pass",
        ":5:",
        "a is not a node",
    ),
    "undefined": (
        "@asset\ndef raw(): pass\n@asset(inputs={'a': rew})\ndef x(a): pass",
        ":6:",
        "rew",
    ),
    "too-early": ("@asset(inputs={'a': a})\ndef x(a): pass\n@asset\ndef a(): pass", ":4:", "'a'"),
    "reference": (
        "@asset(inputs={'a': asset_ref('xx')})\ndef x(a): pass",
        ":4:",
        "Did you mean 'x'?",
    ),
    "cycle": (
        "@asset(inputs={'b': asset_ref('b')})\ndef a(b): pass\n@asset(inputs={'a': a})\ndef b(a): pass",
        ":4:",
        "a -> b -> a",
    ),
    "task-input": (
        "@task\ndef t(): pass\n@asset(inputs={'_t': t})\ndef x(_t): pass",
        ":6:",
        "cannot be an input",
    ),
    "same-name": (
        "@asset(name='n')\ndef a(): pass\n@asset(name='n')\ndef b(): pass",
        ":6:",
        "pipeline.py:4",
    ),
    "same-function": ("@asset\ndef a(): pass\n@asset\ndef a(): pass", ":6:", "already used"),
    "no-collect": (
        "@asset(partitions={'k': partitions('ab'.split())})\ndef a(k): pass\n@asset(inputs={'a': a})\ndef x(a): pass",
        ":6:",
        "collect(a)",
    ),
    "dimension": (
        "@asset(partitions={'k': partitions([1])})\ndef x(): pass",
        ":4:",
        "no parameter 'k'",
    ),
    "key-type": ("@asset(partitions={'k': partitions([1.5])})\ndef x(k): pass", ":4:", "float"),
    "bare-keys": ("@asset(partitions={'k': [1]})\ndef x(k): pass", ":4:", "partitions([...])"),
    "sink-alone": ("@asset\ndef a(): pass\n@sink('x.json')\ndef x(): pass", ":6:", "not a node"),
    "sink-keyword": ("@asset\n@sink(path='x.json')\ndef x(): pass", ":", "path"),
    "syntax": ("@asset\ndef x(:", ":5:", "SyntaxError"),
}
FORCE_IMPORT = "\nfor _ in ():\n    asset(name='never')(print)\n"


@pytest.mark.parametrize("indexer", ["static", "import"])
@pytest.mark.parametrize(("body", "line", "said"), WRONG.values(), ids=WRONG)
def test_a_wrong_graph_is_refused_with_its_place_and_nothing_is_written(
    new_project, indexer, body, line, said
):
    new_project.pipeline(body + FORCE_IMPORT * (indexer == "import"))
    with Kernel(new_project.root, executor="inline") as kernel, pytest.raises(BarcaError) as caught:
        kernel.get()
    assert caught.value.code == 2
    assert f"pipeline.py{line if indexer == 'static' else ':'}" in caught.value.error
    assert said in str(caught.value)
    assert caught.value.remediation
    assert not (new_project.root / ".barca").exists()


EVERYTHING = """
    import barca as b, functools
    from flows.source import raw as upstream, REGIONS
    TRIES = 1 + 2
    OFTEN = Schedule("*/5 * * * *", max_failures=2)
    def timed(f):
        return functools.wraps(f)(lambda *a, **k: f(*a, **k))
    @sensor(freshness=OFTEN, timeout_seconds=1.5)
    def feed(): return {"a": 1}
    WIRING = dict(n=upstream, _f=feed)
    @b.asset(name="kept", inputs=WIRING, retries=TRIES, env=["B", "A"], tags={"t": [1]})
    @sink("out.json")
    def named(n, _f, other=1): return n
    @asset(partitions={"r": partitions(REGIONS), "y": partitions((2025, -1))}, freshness=Manual, max_age="1h")
    @timed
    def grid(r, y): return r
    @timed
    @asset(partitions={"k": partitions_from(feed)}, cutoff=True, serializer="pickle")
    async def keyed(k, feed): return feed
    @task(inputs={"all": collect(grid), "n": asset_ref("kept")}, weight=2, description="Ship.")
    def ship(all, free, **more): pass
"""


def test_both_indexers_give_the_same_graph(project, kernel):
    project.pipeline("REGIONS = ['emea', 'amer']\n@asset\ndef raw(): return 1", "flows/source.py")
    project.pipeline(EVERYTHING)
    static = kernel.graph()
    project.pipeline(FORCE_IMPORT, "factory.py")
    imported = kernel.graph()
    assert imported.origin.imported_at
    assert not static.origin.imported_at
    assert len(static.nodes) == 6
    assert static.nodes == imported.nodes


def test_planning_a_plain_project_imports_none_of_it(project):
    project.pipeline(
        "REGIONS = ['emea']\ncalled('import')\n@asset\ndef raw(): return 1", "flows/source.py"
    )
    project.pipeline(EVERYTHING.replace("    TRIES", "    import not_installed\n    TRIES", 1))
    for command in "list", "status", "plan":
        project.barca(command)
    assert project.calls() == []


@pytest.mark.parametrize(
    "setup",
    [
        "KEYS = ['a']\nKEYS.append('b')",
        "KEYS = ['a']\nKEYS = ['a', 'b']",
        "KEYS = ['a']\ndef grow(): KEYS.extend('b')\nx = grow()",
        "KEYS = ['a']\nALIAS = KEYS\nALIAS += ['b']",
    ],
)
def test_a_constant_that_changes_is_not_taken_at_its_word(project, kernel, setup):
    project.pipeline(setup + "\n@asset(partitions={'k': partitions(KEYS)})\ndef out(k): return k")
    assert list(kernel.get("out").values()) == ["a", "b"]


def test_decorators_return_the_function_itself():
    def function():
        pass

    for decorator in barca.asset, barca.sensor(), barca.task(retries=2), barca.sink("x.json"):
        assert decorator(function) is function


def test_defaults_kwargs_and_ordering_inputs_fill_parameters(project, kernel):
    project.pipeline("""
        @asset
        def a(): return 1
        @asset(inputs={"x": a, "_y": a, "not a name": a})
        def out(x, z=5, **rest): return [x, z, rest]
        @asset(inputs={"_unlisted": a})
        def quiet(): return 2
    """)
    assert kernel.get("out,quiet") == {"out": [1, 5, {"_y": None, "not a name": 1}], "quiet": 2}


@pytest.mark.parametrize(
    ("returned", "value"),
    [("True, 5", 5), ("False, 5", 5), ("1, 5", (1, 5)), ("[True, 5]", [True, 5])],
)
def test_a_sensor_s_flag_is_dropped(project, kernel, returned, value):
    project.pipeline(f"@sensor\ndef seen(): return {returned}")
    assert kernel.get("seen") == value


def test_nodes_can_come_from_another_file_s_factory_or_decorator(project):
    project.write(
        "common.py", "from barca import asset\ndef make(n):\n    return asset(name=n)(lambda: n)"
    )
    project.write("a.py", "from common import make\nx = make('made')")
    project.write("b.py", "from common import asset\n@asset\ndef exported(): return 2")
    project.write("report.py", "import a, witness\nwitness.called('script')\nprint(a.x())")
    assert project.get("made,exported") == {"made": "made", "exported": 2}
    assert project.get("exported", "b.py") == 2
    assert project.calls() == []


def test_an_imported_graph_is_never_cached(project):
    project.pipeline("for name in unseen('names').split():\n    asset(name=name)(lambda: 1)")
    for names in ["a"], ["a", "b"]:
        project.write("names", " ".join(names))
        assert [node["id"] for node in project.json("list")["nodes"]] == names


def test_a_graph_may_be_deeper_than_python_s_stack(project):
    steps = [f"@asset(inputs={{'n': a{i}}})\ndef a{i + 1}(n): return n + 1\n" for i in range(1500)]
    project.pipeline("@asset\ndef a0(): return 0\n" + "".join(steps))
    assert project.get("a1500") == 1500


def test_each_of_many_files_may_import_the_one_before(project):
    project.pipeline("@asset\ndef a0(): return 0", "f0.py")
    for n in range(1, 250):
        step = f"@asset(inputs={{'x': a{n - 1}}})\ndef a{n}(x): return x + 1"
        project.pipeline(f"from f{n - 1} import a{n - 1}\n{step}", f"f{n}.py")
    project.get("a248")
    assert project.get("a249") == 249


def test_a_factory_over_a_set_settles(project):
    project.pipeline("""
        COLUMNS = list(set("abcdefghij"))
        def make(name, columns):
            @asset(name=name)
            def others(): return [column for column in columns if column != name]
        for name in COLUMNS: make(name, COLUMNS)
    """)
    assert [project.json("get")["steps_executed"] for _ in range(2)] == [10, 0]
