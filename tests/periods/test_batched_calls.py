"""`batch=`: many keys in one call of a function, with results, reads and failures for each."""

import json

import pytest

from barca.errors import StepFailed, UsageError
from barca.runs import Request

SHOPS = """
    @asset(partitions={"shop": partitions(list("abcde"))}, batch=%s)
    def stock(shop):
        called("".join(shop))
        return {name: name.upper() for name in shop}
"""


def statuses(report, name):
    return [str(step.status) for step in report.nodes[f"pipeline.py:{name}"].steps.values()]


@pytest.mark.parametrize(
    ("batch", "calls"),
    [
        ("2", ["ac", "de"]),
        ("'all'", ["acde"]),
        ("batches([['e', 'a', 'b'], ['x']])", ["ae", "c", "d"]),
        ("batches([list(group) for group in ('abc', 'de')], strict=True)", ["ac", "de"]),
        ("batches_by(lambda shop: int(shop == 'c'), max_size=2)", ["ad", "c", "e"]),
    ],
)
def test_only_the_keys_that_have_to_run_are_grouped(start, project, batch, calls):
    kernel = start(SHOPS % batch)
    assert (kernel.get("stock", partition="shop=b"), project.calls()) == ({"shop=b": "B"}, ["b"])
    [step] = kernel.plan("stock")["steps"]
    assert (step["batch"]["keys"], step["batch"]["calls"]) == (4, len(calls))
    assert ("".join(kernel.get("stock").values()), project.calls()) == ("ABCDE", calls)


def test_a_run_may_ask_for_other_calls_and_the_results_are_the_same(start, project):
    kernel = start(SHOPS % "'all'", "@asset\ndef plain(): pass\n")
    project.edit("    return {", "    print(*shop)\n    return {")
    project.get("stock", "--batch", "none", "--batch", "stock=3")
    assert project.calls() == ["abc", "de"]
    assert [log["line"] for log in project.json("logs", "--step", "stock[shop=e]")] == ["d e"]
    project.edit("batch='all'", "batch=2"), kernel.get("stock")
    assert project.calls() == []
    kernel.get("stock", refresh="stock", batch="none")
    assert project.calls() == list("abcde")
    for batch, problem in (0, "at least 1"), ({"plain": 2}, "no batch="), ("stok=2", "stock"):
        with pytest.raises(UsageError) as raised:
            kernel.get("stock", batch=batch)
        assert problem in raised.value.error + raised.value.remediation


def test_keys_fail_alone_and_are_retried_together(start, project):
    kernel = start("""
        @asset(partitions={"n": partitions([1, 2, 3, 4])}, batch="all", retries=2)
        def out(n: list[int]):
            called(n)
            assert not unseen("broken")
            return {"1": 1, 2: Failed("no rows"), 4: 4} if len(n) > 2 else {2: Failed("still none"), **eval(unseen("more", "{}"))}
        @asset(partitions={"n": partitions_from(out)}, batch="all")
        def below(n, out): return out
    """)
    report = kernel.execute(Request())
    assert project.calls() == ["[1, 2, 3, 4]", "[2, 3]"]
    assert statuses(report, "below") == ["ran", "skipped", "skipped", "ran"]
    errors = [step.failure.error for step in report.failures]
    assert errors == ["BatchKeyFailed: still none", "the batch returned no result for n=3"]
    project.write("more", "{3: 3, 9: 9}")
    with pytest.raises(StepFailed, match="n=9, which is not one of its keys"):
        kernel.get("out")
    project.write("broken", "1")
    assert statuses(kernel.execute(Request()), "out") == ["cached", "failed", "failed", "cached"]


@pytest.mark.parametrize("executor", ["inline", "process"])
def test_what_a_call_read_counts_for_each_of_its_keys(start, project, executor):
    kernel = start("""
        @asset(partitions={"n": partitions(range(4))}, batch=2)
        def out(n):
            called(n)
            total = sum(int(open(f"{key}.txt").read()) for key in n)
            return dict.fromkeys(n, total)
    """, executor=executor)  # fmt: skip
    for n in range(4):
        project.write(f"{n}.txt", "1")
    kernel.get("out"), project.calls(), project.write("2.txt", "10")
    assert (list(kernel.get("out").values()), project.calls()) == ([2, 2, 11, 11], ["[2, 3]"])


def test_each_key_keeps_its_own_output_file(start, project):
    kernel = start("""
        @asset(partitions={"shop": partitions(["a", "b"])}, batch="all")
        def out(shop):
            called("".join(shop))
            for name in shop:
                open(f"{name}.txt", "w").write(unseen("text", "old"))
            return {name: f"{name}.txt" for name in shop}
    """)
    kernel.get("out"), project.write("text", "new")
    kernel.get("out", refresh="out", partition="shop=b")
    (project.root / "a.txt").unlink(), kernel.get("out")
    assert (project.read("a.txt"), project.read("b.txt")) == ("old", "new")
    assert project.calls() == ["ab", "b"]


@pytest.mark.parametrize(
    "table",
    ["pl.DataFrame(%s)", "pl.LazyFrame(%s)", "pd.DataFrame(%s)", "pa.table(%s)", "duckdb.from_arrow(pa.table(%s))"],
)  # fmt: skip
def test_a_table_is_split_by_key_and_comes_below_as_one(start, project, table):
    kernel = start(f"""
        import duckdb, pandas as pd, polars as pl, pyarrow as pa
        DAYS = periods("day", "2026-01-08")
        @asset(partitions={{"day": DAYS, "shop": partitions([1, 2])}}, batch="all")
        def sales(day, shop):
            rows = {{"day": [day[0], day[-1], day[0]], "shop": [1, 2, 1], "x": [3, 5, 4]}}
            return {table % "rows"}
        @asset(partitions={{"day": DAYS, "shop": partitions([1, 2])}}, inputs={{"own": sales}})
        def each(day, shop, own: pa.Table): return own["x"].to_pylist()
        @asset(partitions={{"day": DAYS, "shop": partitions([1, 2])}}, inputs={{"near": window(sales, -1, 0)}}, batch="all")
        def together(day, shop, near: pl.LazyFrame):
            return dict.fromkeys(zip(day, shop), near.select("shop", "x").collect().rows())
    """)
    assert list(kernel.get("each").values()) == [[3, 4], [], [], [], [], [5]]
    assert set(map(tuple, kernel.get("together").values())) == {((1, 3), (1, 4), (2, 5))}
    project.edit('"shop": [1, 2, 1], ', "")
    with pytest.raises(StepFailed, match="no column 'shop'"):
        kernel.get("sales")


def test_each_input_comes_by_where_it_is_from(start, project):
    kernel = start("""
        @sensor
        def versions(): return {"a": 1, "b": 2}
        @asset
        def rate(): return 10
        @asset(partitions={"shop": partitions_from(versions)}, inputs={"rate": rate}, batch="all")
        def stock(shop, versions, rate): return {name: versions[name] * rate for name in shop}
        @task(partitions={"shop": partitions_from(stock)}, inputs={"every": collect(stock), "near": window(stock, -1, 0)}, batch=5)
        def send(shop, every, near): called(json.dumps([shop, every, near]))
        @asset(partitions={"shop": partitions_from(stock)}, inputs={"own": stock, "before": previous()}, batch="all")
        def running(shop, own, before): return {name: own[name] + (before[name] or 0) for name in shop}
        import json
    """)
    assert kernel.run("send") == {"shop=a": None, "shop=b": None}
    near = {"a": {"a": 10}, "b": {"a": 10, "b": 20}}
    assert project.calls() == [json.dumps([["a", "b"], [10, 20], near])]
    assert kernel.get("running") == {"shop=a": 10, "shop=b": 30}


def test_a_call_that_runs_too_long_fails_all_of_its_keys(start):
    source = SHOPS.replace('called("".join(shop))', '"a" in shop and wait_for("never")')
    kernel = start(source % "3, timeout_seconds=0.3", executor="process")
    report = kernel.execute(Request(partition="shop=a..c"))
    assert statuses(report, "stock") == ["failed"] * 3


MISTAKES = {
    SHOPS % "0": "batch=0",
    SHOPS % "'some'": "batch='some'",
    SHOPS % "True": "batch=True",
    SHOPS % "batches([[]])": "the group",
    SHOPS % "batches([['a'], ['a']])": "twice",
    SHOPS % "batches([['a']], strict=True)": "none of its batches",
    SHOPS % "batches_by(len, max_size=0)": "max_size",
    SHOPS % "batches_by(lambda shop: 1.5)": "returned 1.5",
    SHOPS % "batches_by(lambda shop: 1 / 0)": "ZeroDivisionError",
    (SHOPS % "2").replace("(shop):", "(shop: str):", 1): "is a list of keys",
    (SHOPS % "int('2')").replace("(shop):", "(shop: str):", 1): "is a list of keys",
    (SHOPS % "2").replace("@asset", "@sensor"): "not an option",
    "@asset(batch=2)\ndef stock(): pass": "needs partition keys",
}


@pytest.mark.parametrize("source", MISTAKES, ids=range(len(MISTAKES)))
def test_a_mistake_is_refused_before_any_call(start, project, source):
    with pytest.raises(UsageError, match=MISTAKES[source]) as raised:
        start(source).get("stock")
    assert (raised.value.details["file"], project.calls()) == ("pipeline.py", [])
