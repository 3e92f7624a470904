"""`@check`, from the plugin barca-checks."""

import re
from contextlib import closing

import pytest
from fastapi.testclient import TestClient
from harness import REPOSITORY

from barca import BarcaError
from barca.runs import Request
from barca_serve.api import create_app
from barca_serve.service import Service
from barca_serve.settings import Settings

CHECK = "from barca_checks import check\n"
ORDERS = """
@asset
def orders():
    called("orders")
    return [1, 2]

@asset(inputs={"orders": orders})
def total(orders):
    called("total")
    return sum(orders)
"""
POSITIVE = """
@check(orders)
def positive(rows):
    called("positive")
    return min(rows) > 0
"""
REGIONS = """
@asset(partitions={"region": partitions(["eu", "us"])})
def sales(region):
    return {"eu": 1, "us": -1}[region]
"""
GENERATED = "for n in [1]: asset(name='generated')(lambda: 1)\n"


@pytest.fixture(params=["", GENERATED], ids=["static", "imported"])
def header(request):
    return CHECK + request.param


@pytest.fixture
def kernel(barca_kernel, new_project):
    return barca_kernel(new_project.root)


def steps(kernel, *targets, **fields):
    """The status of each step of a run, by `name` or `name key`."""
    report = kernel.execute(Request(targets=targets, **fields))
    return {
        " ".join([node.spec.label, *map(str, step.values)]): step.status
        for node in report.nodes.values()
        for step in node.steps.values()
    }


def states(kernel):
    return {node["name"]: node["cache"]["state"] for node in kernel.status()["nodes"]}


def test_a_check_is_cached_like_an_asset(new_project, kernel, header):
    new_project.pipeline(header + ORDERS + POSITIVE)
    assert kernel.get("total") == kernel.get("total") == 3
    assert new_project.calls() == ["orders", "positive", "total"]
    assert bool(kernel.graph().origin.imported_at) == (GENERATED in header)
    new_project.edit("[1, 2]", "[3]")
    assert kernel.get("total") == 3
    assert new_project.calls() == ["orders", "positive", "total"]


def test_a_passing_check_reruns_nothing(new_project, kernel):
    new_project.pipeline(CHECK + ORDERS)
    kernel.get("total")
    new_project.pipeline(CHECK + ORDERS + POSITIVE)
    assert states(kernel) == {"orders": "cached", "positive": "never_run", "total": "unknown"}
    new_project.calls()
    kernel.get("total")
    new_project.edit("> 0", ">= 0")
    kernel.get("total")
    kernel.get("total", refresh="positive")
    new_project.pipeline(ORDERS)
    kernel.get("total")
    assert new_project.calls() == ["positive"] * 3


def test_a_stale_asset_still_makes_its_consumer_stale(new_project, kernel):
    new_project.pipeline(CHECK + ORDERS + POSITIVE)
    kernel.get("total")
    new_project.edit("[1, 2]", "[3]")
    assert set(states(kernel).values()) == {"stale"}


def test_a_failing_check_blocks_a_cached_consumer_and_shows_in_status(project):
    project.pipeline(CHECK + ORDERS + POSITIVE)
    assert project.get("total") == 3
    project.edit("> 0", "> 1")
    assert "positive' failed: the check returned False" in project.error("get", "total", code=1)
    status = project.status()
    assert status["positive"]["reason"] == "failed"
    assert "returned False" in status["positive"]["detail"]
    assert "positive" in status["total"]["detail"]
    assert project.get("orders") == [1, 2]
    project.calls()
    project.edit("> 1", "> 0")
    assert project.get("total") == 3
    assert project.calls() == []
    assert project.status()["positive"]["state"] == "cached"


def test_a_failing_check_shows_in_the_ui(new_project, kernel):
    new_project.pipeline(CHECK + ORDERS + POSITIVE.replace("> 0", "> 1"))
    steps(kernel)
    with closing(Service(kernel, Settings())) as service:
        graph = TestClient(create_app(service), "http://127.0.0.1").get("/ui/api/graph").json()
    shown = {node["name"]: (node["kind"], node["state"]) for node in graph["nodes"]}
    assert shown["positive"] == ("check", "failed")


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("assert rows", None),
        ("return numpy.bool_(True)", None),
        ("return numpy.bool_(False)", "returned False"),
        ("assert not rows, 'too many'", "AssertionError: too many"),
        ("return (False, 'why')", "a tuple, which is not a verdict"),
        ("return numpy.array([True])", "not a verdict"),
        ("return 1", "not a verdict"),
    ],
)
def test_verdicts(new_project, kernel, body, error):
    new_project.pipeline(f"import numpy\n{CHECK}{ORDERS}@check(orders)\ndef ok(rows): {body}")
    if error:
        with pytest.raises(BarcaError, match=error):
            kernel.get("total")
    else:
        assert kernel.get("total") == 3


def test_every_check_runs_and_only_consumers_are_blocked(new_project, kernel, header):
    new_project.pipeline(header + ORDERS + """
@asset
def limit(): return 1
@check(orders, inputs={"limit": limit}, name="short")
def is_short(limit, rows): return len(rows) <= limit
@check(asset_ref("orders"))
def blind(): return False
@task(inputs={"_total": total})
def publish(): pass
""")  # fmt: skip
    assert steps(kernel, "publish", command="run") == {
        **dict.fromkeys(["orders", "limit"], "ran"),
        **dict.fromkeys(["short", "blind"], "failed"),
        **dict.fromkeys(["total", "publish"], "skipped"),
    }


def test_keys_are_checked_and_blocked_one_by_one(new_project, kernel, header):
    new_project.pipeline(header + REGIONS + """
@check(sales)
def positive(amount): return amount > 0
@check(sales)
def named(region, amount): return (region == "eu") == (amount == 1)
@asset(partitions={"region": partitions(["eu", "us"])}, inputs={"sales": sales})
def alike(region, sales): return sales
@asset(partitions={"area": partitions_from(sales)})
def renamed(area, sales): return sales
@asset(partitions={"region": partitions_from(sales)}, inputs={"every": collect(sales)})
def share(region, every): return every
@asset(inputs={"every": collect(sales)})
def whole(every): return every
""")  # fmt: skip
    found = steps(kernel)
    assert [name for name in found if found[name] == "failed"] == ["positive us"]
    skipped = {name for name in found if found[name] == "skipped"}
    assert skipped == {"alike us", "renamed us", "share eu", "share us", "whole"}
    assert steps(kernel, "alike")["positive eu"] == "cached"
    assert kernel.get("alike", partition="region=eu") == {"region=eu": 1}
    (status,) = (node for node in kernel.status()["nodes"] if node["name"] == "positive")
    assert status["cache"]["detail"].startswith("region=us")


def test_a_new_check_blocks_keys_that_were_cached_as_a_whole(new_project, kernel):
    consumer = "@asset(partitions={'region': partitions_from(sales)})\ndef use(region): return 1\n"
    new_project.pipeline(CHECK + REGIONS + consumer + "@check(sales)\ndef ok(n): return n > -5")
    kernel.get("use")
    assert set(steps(kernel, "use").values()) == {"cached"}
    new_project.edit("> -5", "> 0")
    found = steps(kernel, "use")
    assert (found["use eu"], found["use us"]) == ("cached", "skipped")


def test_several_dimensions_and_a_check_of_all_keys(new_project, kernel):
    new_project.pipeline(CHECK + """
@asset(partitions={"a": partitions([1, 2]), "b": partitions(range(2))})
def grid(a, b): return a * b
@check(grid)
def small(n): return n < 2
@check(collect(grid))
def complete(values): return len(values) == 4
@asset(partitions={"b": partitions_from(grid), "a": partitions_from(grid)})
def use(a, b, grid): return grid
""")  # fmt: skip
    assert [name for name, s in steps(kernel).items() if s == "skipped"] == ["use 1 2"]
    new_project.edit("== 4", "== 5")
    assert list(steps(kernel).values()).count("skipped") == 4


def test_a_list_of_keys_can_be_checked(new_project, kernel):
    consumer = "@asset(partitions={'n': partitions_from(orders)})\ndef each(n): return n\n"
    new_project.pipeline(CHECK + ORDERS + POSITIVE.replace("> 0", "> 1") + consumer)
    assert steps(kernel, "each")["each 2"] == "skipped"


def test_a_check_counts_when_its_file_is_not_named(project):
    project.pipeline(ORDERS)
    project.write("broken.py", "from barca import asset\n@asset\ndef (")
    project.write("quality/rules.py", "")
    assert project.get("total", "pipeline.py") == 3
    rule = "from pipeline import orders\n@check(orders)\ndef none(rows): return False\n"
    project.write("quality/rules.py", CHECK + rule)
    assert "quality/rules.py:none" in project.error("get", "total", "pipeline.py", code=1)
    (project.root / "quality/rules.py").rename(project.root / "moved.py")
    assert "moved.py:none" in project.error("get", "pipeline.py", code=1)
    (project.root / "moved.py").unlink()
    assert project.get("total", "pipeline.py") == 3


def test_a_check_from_a_factory_counts_when_its_file_is_not_named(new_project, kernel):
    new_project.pipeline(ORDERS)
    new_project.write("library.py", CHECK + """
def at_least(node, count):
    @check(node, name=f"at_least_{count}")
    def enough(rows): return len(rows) >= count
""")  # fmt: skip
    new_project.write("rules.py", "import library, pipeline\nlibrary.at_least(pipeline.orders, 3)")
    with pytest.raises(BarcaError, match="at_least_3"):
        kernel.get("total", "pipeline.py")


def test_a_tick_fires_nothing_past_a_failing_check(new_project, kernel):
    new_project.pipeline(CHECK + """
@sensor(freshness=Schedule("* * * * *"))
def feed(): return int(unseen("feed"))
@asset(inputs={"feed": feed})
def orders(feed): return [feed]
@task(inputs={"orders": orders})
def publish(orders): called(f"publish {orders}")
@asset(inputs={"orders": orders}, freshness=Schedule("0 0 * * *"))
def nightly(orders): called("nightly")
""" + POSITIVE)  # fmt: skip

    def tick(feed, node="feed"):
        new_project.write("feed", feed)
        return kernel.tick(node).status, new_project.calls()

    assert tick("1") == ("success", ["positive", "publish [1]"])
    assert tick("1") == ("success", [])
    assert tick("-1") == ("failed", ["positive"])
    assert tick("-1", "nightly") == ("failed", ["positive"])
    assert tick("2") == ("success", ["positive", "publish [2]"])
    new_project.edit("> 0", ">= 0")
    assert tick("2") == ("success", ["positive"])


def test_a_manual_consumer_stays_pinned_and_cannot_be_refreshed(new_project, kernel):
    pinned = ORDERS.replace("orders})", "orders}, freshness=Manual)")
    new_project.pipeline(CHECK + pinned + POSITIVE)
    kernel.get("total", refresh="total")
    new_project.edit("> 0", "> 1")
    assert kernel.get("total") == 3
    assert states(kernel)["total"] == "cached"
    with pytest.raises(BarcaError, match="returned False"):
        kernel.get("total", refresh="total")


def test_a_notebooks_node_is_blocked_too(project):
    project.pipeline(CHECK + ORDERS + POSITIVE.replace("> 0", "> 1"))
    assert "returned False" in project.python("""
        import barca
        @barca.asset(inputs={"orders": barca.asset_ref("orders")})
        def cell(orders): return orders
        try:
            barca.get(cell)
        except barca.BarcaError as error:
            print(error)
    """)


@pytest.mark.parametrize(
    ("decorator", "error"),
    [
        ("@check", "does not say what it checks"),
        ("@check()", "does not say what it checks"),
        ("@check(orders, freshness=Manual)", "'freshness' is not an option of @check"),
        ("@check(orders, inputs=[total])", r"inputs=\[(<function )?total\b.*is not valid"),
        ("@check(asset_ref('order'))", "Did you mean 'orders'"),
        ("@check(3)", "3 is not a node"),
        ("@check(orders, inputs={'_total': total})", "need each other"),
    ],
)
def test_a_bad_check_is_refused_with_its_place(new_project, kernel, header, decorator, error):
    new_project.pipeline(f"{header}{ORDERS}{decorator}\ndef bad(rows): return True")
    with pytest.raises(BarcaError, match=rf"(?s)pipeline\.py:\d+: .*{error}") as refusal:
        kernel.get("total")
    assert refusal.value.code == 2
    assert new_project.calls() == []


def test_the_kernel_does_not_know_of_checks():
    for path in (REPOSITORY / "barca-kernel/src").rglob("*.py"):
        assert not re.search(r"barca[_-]checks|@check|kind ?[=!]= ?.check", path.read_text()), path
