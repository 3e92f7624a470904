"""Versions, refreshes, pins, and the one decision that `status`, a dry run and `get` share."""

import pytest

from barca import BarcaError

CHAIN = """
    @asset({options})
    def source():
        called("source")
        return unseen("n", "1")
    @asset(inputs={{"n": source}})
    def middle(n):
        called("middle")
        return n
    @asset(inputs={{"n": middle}})
    def top(n):
        called("top")
        return n
"""


def states(kernel):
    return {node["name"]: node["cache"]["state"] for node in kernel.status()["nodes"]}


@pytest.fixture
def chain(project, kernel):
    project.pipeline(CHAIN.format(options="")), kernel.get("top"), project.calls()
    return kernel


def test_a_refresh_cascades_unless_told_not_to(project, chain):
    chain.get("top", refresh="middle")
    assert project.calls() == ["middle", "top"]
    chain.get("top", refresh="source", cascade=False)
    assert project.calls() == ["source"]
    chain.get("top", refresh_all=True)
    assert project.calls() == ["middle", "source", "top"]


def test_new_bytes_reach_consumers_with_or_without_a_cascade(project, chain):
    project.write("n", "2")
    assert chain.get("top", refresh="source", cascade=False) == "2"
    project.write("n", "3"), chain.get("source", refresh="source")
    assert states(chain) == {"source": "cached", "middle": "stale", "top": "stale"}
    assert chain.plan("top")["steps"][1]["detail"] == "input source changed"
    assert chain.get("top") == "3"


@pytest.mark.parametrize(("options", "warns"), [("", True), ("deterministic=False", False)])
def test_other_bytes_from_the_same_inputs_are_pointed_out(project, options, warns):
    project.pipeline(CHAIN.format(options=options)), project.get("source"), project.write("n", "2")
    assert bool(project.json("get", "source", "--refresh", "source")["warnings"]) is warns


@pytest.mark.parametrize(
    ("options", "forecast", "calls"),
    [("", "stale", ["middle", "source", "top"]), ("cutoff=True", "unknown", ["source"])],
)
def test_cutoff_stops_at_equal_bytes(project, kernel, options, forecast, calls):
    project.pipeline(CHAIN.format(options=options)), kernel.get("top"), project.calls()
    project.edit('unseen("n", "1")', '"1"')
    assert states(kernel)["top"] == forecast
    assert (kernel.get("top"), project.calls()) == ("1", calls)


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("{'a': 1, 'b': {2, 3}}", "{'b': {3, 2}, 'a': 1}", True),
        ("['ab', 'a' + 'b'[:1]]", "['ab'] * 2", True),
        ("1", "1.0", False),
        ("1", "'1'", False),
        ("1", "True", False),
        ("[1]", "(1,)", False),
        ("['a,b']", "['a', 'b']", False),
        ("__import__('decimal').Decimal(1)", "__import__('decimal').Decimal(2)", False),
    ],
)
def test_a_sensor_s_version_is_its_value(project, kernel, first, second, same):
    for value in first, second:
        project.pipeline(
            f"@sensor\ndef s(): return {value}\n@asset(inputs={{'s': s}})\ndef out(s): called('out')"
        )
        kernel.get("out")
    assert len(project.calls()) == (1 if same else 2)


PINNED = """
    @sensor
    def feed(): return unseen("feed")
    @asset(inputs={"f": feed})
    def features(f):
        called("features")
        return f
    @asset(inputs={"f": features}, freshness=Manual)
    def model(f):
        called("model")
        return f
    @asset(inputs={"m": model})
    def report(m): return m
"""


def test_a_pin_with_no_result_stops_the_command_before_anything_runs(project, kernel):
    project.pipeline(PINNED)
    with pytest.raises(BarcaError, match="barca get model --refresh model") as caught:
        kernel.get("report")
    assert (caught.value.code, project.calls(), kernel.history()) == (2, [], [])
    assert states(kernel)["model"] == "never_run"


def test_a_pin_holds_until_it_is_named(project):
    (
        project.pipeline(PINNED),
        project.write("feed", "1"),
        project.get("report", "--refresh", "model"),
    )
    project.write("feed", "2"), project.calls()
    done = project.barca("get", "report", "-o", "value")
    assert (done.stdout, project.calls()) == ('"1"\n', [])
    assert "model is Manual and stale" in done.stderr
    assert (project.get("report", "--refresh", "features"), project.calls()) == ("1", ["features"])
    assert project.get("report", "--refresh-all") == "2"
    assert project.barca("get", "report").stderr == ""


def test_a_lost_pin_names_the_refresh(project):
    project.pipeline("""
        @asset(freshness=Manual)
        def model(): return "m" * 9000
        @asset(inputs={"m": model})
        def report(m): return len(m)
    """)
    path = (
        project.root
        / project.barca("get", "model", "--refresh", "model", "-o", "path").stdout.strip()
    )
    path.write_bytes(b"x" * path.stat().st_size)
    for _ in "damaged", "missing":
        assert "--refresh model" in project.error("get", "report")
    assert project.get("report", "--refresh", "model") == 9000


def test_status_shows_a_failure_until_it_is_fixed(project, kernel):
    project.pipeline("@asset\ndef out(): return 1 / int(unseen('n', '0'))")
    with pytest.raises(BarcaError):
        kernel.get("out")
    assert "ZeroDivisionError" in kernel.status()["nodes"][0]["cache"]["detail"]
    project.write("n", "1"), kernel.get("out")
    assert "last_failure" not in kernel.status()["nodes"][0]


def test_a_task_runs_the_tasks_above_it_and_is_never_cached(project, kernel):
    project.pipeline("""
        @task
        def build():
            called("build")
            return 2
        @task(inputs={"n": build})
        def ship(n): return n + 1
    """)
    assert (kernel.run("ship"), kernel.run("ship"), project.calls()) == (3, 3, ["build", "build"])


def test_a_result_that_no_longer_loads_is_made_again(project):
    body = "class Box:\n    n = 7\n@asset(name='box')\ndef box():\n    called('box')\n    return Box()\n"
    project.pipeline(body, "old.py"), project.get("box")
    (project.root / "old.py").unlink()
    project.pipeline(body + "@asset(inputs={'b': box})\ndef out(b): return b.n", "new.py")
    assert (project.get("out"), project.get("out"), project.calls()) == (7, 7, ["box", "box"])


def test_an_asset_that_is_called_directly_is_a_helper(project, kernel):
    project.pipeline(
        "@asset\ndef cleaned(): return [1]\n@asset\ndef summary(): return len(cleaned())"
    )
    assert (kernel.get("summary"), kernel.graph().find("summary").inputs) == (1, ())
    project.edit("[1]", "[1, 2]")
    assert kernel.get("summary") == 2


def test_an_ordering_input_orders_tasks_and_passes_nothing(project):
    project.pipeline("""
        @task
        def write():
            called("write")
            return "unused"
        @task(inputs={"_write": write})
        def announce(_write):
            called(f"announce {_write}")
    """)
    project.run("announce")
    assert project.all_calls() == ["write", "announce None"]
