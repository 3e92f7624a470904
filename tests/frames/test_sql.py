"""`barca sql`."""

import json

import pytest
from harness import Project


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("shop"))
    project.env["BARCA_POOL_SIZE"] = "1"
    project.write("rate", "2")
    project.pipeline("""
        import datetime, duckdb, pandas as pd, polars as pl
        @asset()
        def orders(): return pd.DataFrame({"id": [1, 2], "amount": [9.5, None]}, [5, 3])
        @asset(partitions={"day": partitions([datetime.date(2026, 1, 1), datetime.date(2026, 1, 2)])})
        def daily(day): return pl.DataFrame({"n": [day.day] * day.day, "s": "x"})
        @asset(partitions={"k": partitions([1, 2])})
        def notes(k): return [{"note": k}] * (k - 1) * 2
        @asset(name='odd "name".x')
        def odd(): return duckdb.sql("select 1.50 as price, uuid '00000000-0000-0000-0000-000000000001' as id")
        @asset()
        def numbers(): return list(range(150))
        @asset()
        def dated(): return [{"on": datetime.date(2026, 1, 1), "pair": (1, 2)}]
        @asset()
        def thing(): return object()
        @asset()
        def rate(): return {"rate": int(open("rate").read())}
        @task()
        def never(): pass
    """)
    project.barca("get")
    project.write("rate", "3")
    yield project
    project.close()


def test_each_kind_of_result_is_a_view(shop):
    answer = shop.json(
        "sql",
        '''select (select list(o) from orders o) as orders, (select list(d order by n) from daily d) as daily,
        (select list(n) from notes n) as notes, (select sum(json) from numbers) as total,
        (select d from dated d) as dated, price, typeof(id) as id, 'nan'::double as id from "odd ""name"".x"''',
    )
    days = [
        {"n": n, "s": "x", "partition": f"day=2026-01-0{n}", "day": f"2026-01-0{n}"}
        for n in (1, 2, 2)
    ]
    assert answer["rows"] == [
        {
            "orders": [{"id": 1, "amount": 9.5}, {"id": 2, "amount": None}],
            "daily": days,
            "notes": [{"note": 2, "partition": "k=2", "k": 2}] * 2,
            "total": 11175,
            "dated": {"on": "2026-01-01", "pair": [1, 2]},
            "price": 1.5,
            "id": "UUID",
            "id_1": None,
        }
    ]
    assert (answer["total"], answer["truncated"], answer["warnings"]) == (1, False, [])


def test_rows_are_limited_and_counted(shop):
    answer = shop.json("sql", "from numbers")
    assert (answer["columns"], len(answer["rows"]), answer["total"]) == (["json"], 100, 150)
    assert answer["truncated"] and "--all" in answer["hint"]
    assert len(shop.json("sql", "from numbers", "--all")["rows"]) == 150
    shown = shop.barca(
        "sql", "select chr(27) || '[2J' as s from numbers", "--pretty", "-l", "1"
    ).stdout
    assert "\\x1b[2J" in shown and "1 of 150 rows" in shown


def test_a_stale_result_is_said_to_be(shop):
    done = shop.barca("sql", "from rate")
    assert json.loads(done.stdout)["rows"] == [{"rate": 2}]
    assert "rate is stale (file rate changed)" in done.stderr
    assert json.loads(done.stdout)["warnings"][0]["node"] == "pipeline.py:rate"


def test_barca_s_own_records(shop):
    query = """select (select list(name) from barca.nodes where state = 'stale') as stale,
        count(*) as made from barca.runs join barca.materializations using (run_id)"""
    assert shop.json("sql", query)["rows"] == [{"stale": ["rate"], "made": 10}]
    assert {"name": "orders"} in shop.json("sql", "show tables")["rows"]


@pytest.mark.parametrize(
    "query, message",
    [
        ("from never", "barca run pipeline.py:never"),
        ("from thing", "cannot be queried"),
        ("from order5", "Did you mean 'orders'?"),
        ("selec 1", "syntax error"),
        ("copy (select 1) to 'rate'", "runs one query"),
        ("select 1; attach 'new.db'", "runs one query"),
        ("explain analyze copy (select 1) to 'rate'", "reads results only"),
        ("from enable_logging(storage = 'file', storage_path = 'log.csv')", "locked"),
    ],
)
def test_bad_sql_is_an_error_and_changes_nothing(shop, query, message):
    def files():
        found = [p for p in shop.root.rglob("*") if p.is_file() and "cache" not in p.parts]
        return {p: p.read_bytes() for p in found if not p.name.endswith(("-wal", "-shm"))}

    before = files()
    assert message in shop.error("sql", query)
    assert files() == before
