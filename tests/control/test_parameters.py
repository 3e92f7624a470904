"""`params=`, trials and `compare`."""

import pytest

from barca import BarcaError
from barca_cli.maintenance.gc import collect

MODEL = """
    import barca
    @asset
    def data(): called("data"); return 10
    @asset(inputs={"data": data}, params=["rate", "depth"])
    def model(data, rate: float = 0.5, depth=1):
        called("model")
        barca.context().note(loss=1 / rate)
        return data * rate * depth
    @sink("score.json")
    @asset(inputs={"model": model})
    def score(model): called("score"); return model * 2
"""


def test_each_set_of_values_is_cached_and_a_plain_get_sees_none(project, kernel, state):
    project.pipeline(MODEL)
    assert kernel.get("score", params={"rate": 2}) == 40
    assert not (project.root / "score.json").exists()
    assert state("model")["cache"]["state"] == "never_run"
    assert kernel.get("score") == 10
    assert project.calls() == ["data", "model", "model", "score", "score"]

    assert kernel.plan("score", params={"rate": 3})["summary"]["will_run"] == 2
    assert kernel.plan("score", params={"rate": 2})["summary"]["will_run"] == 0
    for same in {"model.rate": 2.0}, ["rate=2"], {"rate": 2, "depth": 1}:
        assert kernel.get("score", params=same) == 40
    assert kernel.history(1)[0]["params"] == {"pipeline.py:model.rate": 2}
    assert kernel.get("score", params={"rate": 0.5}) == kernel.get("score") == 10
    assert (project.calls(), project.read("score.json").strip()) == ([], "10.0")


def test_a_trial_leaves_manual_assets_pins_and_ticks_alone(project, kernel, state):
    project.pipeline("""
        @asset(freshness=Manual)
        def data(): return int(unseen("data"))
        @asset(inputs={"data": data}, params=["rate"], freshness=Manual)
        def model(data, rate=1): return data * rate
        @asset(inputs={"model": model}, freshness=Manual)
        def packed(model): return [model]
        @task(inputs={"packed": packed}, freshness=Schedule("* * * * *"))
        def publish(packed): called(packed)
    """)
    project.write("data", "1")
    kernel.get("packed", refresh_all=True)
    assert kernel.get("model", params={"rate": 5}) == 5
    project.write("data", "2")
    assert kernel.get("packed", params={"rate": 3}, refresh_all=True) == [6]
    assert kernel.get(["data", "model", "packed"]) == {"data": 1, "model": 1, "packed": [1]}
    kernel.tick("publish").check()
    assert project.calls() == ["[1]"]
    kernel.pin("model")
    assert kernel.get("model", params={"rate": 7}) == 7
    assert (kernel.get("model"), state("model")["pinned"]["steps"]) == (1, 1)


def test_a_pinned_trial_says_how_it_differs(project, kernel, state):
    project.pipeline("""
        from pathlib import Path
        @asset(params=["depth"])
        def model(depth=4): Path("model.txt").write_text(str(depth))
    """)
    kernel.get("model"), kernel.get("model", params={"depth": 1})
    trial = kernel.compare("model")["results"][0]
    assert trial["differs"] == ["parameter depth", "outputs"]
    kernel.pin("model", at=trial["run_id"])
    assert "other parameter values than the defaults" in state("model")["why"]


def test_a_trial_s_failure_is_not_the_node_s(project, kernel, state):
    project.pipeline(MODEL)
    kernel.get("score")
    with pytest.raises(BarcaError, match="ZeroDivisionError"):
        kernel.get("score", params={"rate": 0})
    assert "last_failure" not in state("model")


def test_a_trial_of_some_keys(project, kernel):
    project.pipeline("""
        @asset(partitions={"n": partitions([1, 2, 3])}, params=["times"])
        def part(n, times=1): called(n * times); return n * times
        @asset(inputs={"parts": collect(part)})
        def total(parts): return sum(parts)
    """)
    assert kernel.get("total") == kernel.get("total") == 6
    project.calls()
    assert kernel.get("part", params={"times": 10}, partition="n=2") == {"n=2": 20}
    assert kernel.get("total", params={"times": 10}) == 60
    assert project.calls() == ["10", "20", "30"]
    assert (kernel.get("total"), project.calls()) == (6, [])


def test_a_trial_of_the_source_of_keys(project, kernel):
    project.pipeline("""
        @asset(params=["count"])
        def names(count=2): return list(range(count))
        @asset(partitions={"n": partitions_from(names)})
        def part(n): called(n); return n
        @asset(inputs={"parts": collect(part)})
        def total(parts): return parts
    """)
    assert kernel.get("total") == [0, 1]
    assert kernel.get("total", params={"count": 3}) == [0, 1, 2]
    project.calls()
    assert kernel.plan("total")["summary"]["will_run"] == 0
    assert (kernel.get("total"), project.calls()) == ([0, 1], [])


def test_what_a_trial_overwrote_is_put_back(project, kernel):
    project.pipeline("""
        import sqlite3
        from contextlib import closing
        from pathlib import Path
        @asset(params=["depth"])
        def model(depth=2):
            called("model")
            Path("model.txt").write_text(str(depth))
            return "model.txt"
        @asset(inputs={"path": model})
        def table(path):
            with closing(sqlite3.connect("shop.db")) as db, db:
                db.execute("drop table if exists t")
                db.execute(f"create table t as select {Path(path).read_text()} as n")
        @asset(inputs={"_table": table})
        def read(_table):
            with closing(sqlite3.connect("shop.db")) as db:
                return db.execute("select n from t").fetchone()[0]
    """)
    for depth in 2, 8, 2, 8, 2:
        assert kernel.get("read", params={"depth": depth}) == depth
        assert project.read("model.txt") == str(depth)
    assert project.calls() == ["model", "model"]
    assert not (project.root / ".barca/displaced").exists()


TYPED = """
    import enum
    from datetime import date
    from pathlib import Path
    from typing import Literal
    class Loss(enum.Enum):
        L1, L2 = "absolute", "squared"
    @asset(params=["n", "on", "name", "day", "path", "loss", "kind", "sizes", "most", "extra", "odd"])
    def echo(
        n=1, on=False, name="a", day: date = date(2026, 1, 1), path=Path("a"), loss=Loss.L1,
        kind: Literal["x", "y"] = "x", sizes: tuple[int, ...] = (1,), most: int | None = None,
        extra: dict = {}, odd=range(3),
    ):
        return {name: repr(value) for name, value in locals().items() if name != "odd"}
"""


def test_the_annotation_or_the_default_gives_the_type(project, kernel, refused):
    project.pipeline(TYPED)
    texts = """n=-3 on=yes name=007=é day=2026-03-01 path=b/c loss=L2 kind=y sizes=4,5 most=6
        extra={"a":[1]}""".split()
    typed = {
        "n": "-3", "on": "True", "name": "'007=é'", "day": "datetime.date(2026, 3, 1)",
        "path": "PosixPath('b/c')", "loss": "<Loss.L2: 'squared'>", "kind": "'y'",
        "sizes": "(4, 5)", "most": "6", "extra": "{'a': [1]}",
    }  # fmt: skip
    assert kernel.get("echo", params=texts) == typed
    as_json = kernel.history(1)[0]["params"]
    assert kernel.get("echo", params=as_json) == typed
    assert kernel.history(1)[0]["steps_executed"] == 0
    for bad in "n=1.5", "on=maybe", "day=soon", "loss=L3", "kind=z", "sizes=a", "extra=[]", "odd=1":
        assert f"echo.{bad.partition('=')[0]} cannot be" in refused(
            kernel.get, "echo", params=[bad]
        )
    for bad in {"n": True}, {"n": "1"}, {"name": 1}, {"n": None}:
        assert "its type is" in refused(kernel.get, "echo", params=bad)


def test_a_parameter_that_is_unknown_or_ambiguous(project, kernel, refused):
    project.pipeline("""
        @asset(params=["rate"])
        def a(rate=1, hidden=1): return rate
        @asset(inputs={"a": a}, params=["rate"])
        def b(a, rate=1): return a, rate
        @asset
        def other(): return 0
    """)
    assert "a.rate or b.rate" in refused(kernel.get, "b", params={"rate": 2})
    assert "Did you mean 'rate'" in refused(kernel.get, "b", params={"rat": 2})
    assert 'params=["hidden"]' in refused(kernel.get, "b", params={"hidden": 2})
    assert "do not need" in refused(kernel.get, "other", params={"rate": 2})
    assert "NAME=VALUE" in refused(kernel.get, "a", params=["rate"])
    assert "two values" in refused(kernel.get, "a", params=["rate=2", "a.rate=3"])
    assert (kernel.get("a", params={"rate": 2}), kernel.get("b", params={"b.rate": 3})) == (
        2,
        (1, 3),
    )
    project.edit("a(rate=1, ", "a(rate, ")
    assert "with a default" in refused(kernel.get, "a")


def test_compare_says_what_differed(project, kernel):
    project.pipeline(MODEL)
    kernel.get("score"), kernel.get("score", params={"rate": 2})
    project.edit("return 10", "return 20")
    kernel.get("score")
    shown = [
        (each["value"], each["params"], each["notes"], each["served"], each["differs"])
        for each in kernel.compare("model")["results"]
    ]
    assert shown == [
        (10, {}, {"loss": 2}, True, ["parameter rate", "input data", "value"]),
        (20, {"rate": 2}, {"loss": 0.5}, False, ["parameter rate", "value"]),
        (5, {}, {"loss": 2}, False, None),
    ]
    assert kernel.compare("score", limit=2)["results"][1]["params"] == {"model.rate": 2}
    collect(kernel)
    assert [each["value"] for each in kernel.compare("model")["results"]] == [10]


WAREHOUSE = """
    import sqlite3
    from pathlib import Path
    @asset(params=["n"], freshness={freshness})
    def table(n=1):
        called("table")
        with sqlite3.connect("shop.db") as db:
            db.execute("drop table if exists t")
            db.execute(f"create table t as select {{n}} as n")
    @task(inputs={{"_table": table}}, freshness=Schedule("* * * * *"))
    def report(_table): called(sqlite3.connect("shop.db").execute("select n from t").fetchone()[0])
    @asset(params=["depth"], outputs=False)
    def model(depth=1): Path("model.txt").write_text(str(depth)); return "model.txt"
"""


def test_a_trial_may_not_overwrite_what_cannot_come_back(project, kernel, refused):
    project.pipeline(WAREHOUSE.format(freshness="Manual"))
    kernel.get(["table", "model"], refresh_all=True), kernel.pin("model"), project.calls()
    assert "is Manual" in refused(kernel.get, "table", params={"n": 9})
    assert "model.txt" in refused(kernel.get, "model", params={"depth": 9})
    kernel.run("report"), kernel.unpin("model"), kernel.get("model", params={"depth": 9})
    assert (project.calls(), kernel.get("model")) == (["1"], "model.txt")
    assert project.read("model.txt") == "1"


def test_a_tick_does_not_read_the_tables_of_a_trial(project, kernel):
    source = WAREHOUSE.format(freshness='Schedule("0 0 1 1 *")')
    project.pipeline(source)
    kernel.get("table"), kernel.get("table", params={"n": 9}), project.calls()
    kernel.tick("report").check()
    assert project.calls() == ["1", "table"]
    project.pipeline(source.replace("n=1", "n=2"))  # From here on, it waits for its own tick.
    kernel.tick("report").check()
    assert project.calls() == ["1"]


def test_compare_does_not_give_an_old_result_the_default_that_a_file_has_now(project):
    project.pipeline("""
        DEPTH = int(open("depth.txt").read())
        RATE = 77
        @asset(params=["depth"])
        def read(depth: int = DEPTH): return "same"
        @asset(params=["rate"])
        def written(rate: int = RATE): return "same"
    """)
    for depth in "11", "22":
        project.write("depth.txt", depth)
        project.barca("get")

    def column(node):
        rows = project.barca("compare", node, "--pretty").stdout.splitlines()[1:]
        return [row.partition('"same"')[0].split()[-1] for row in rows]

    assert column("read") == ["default", "default"]
    assert column("written") == ["77"]
