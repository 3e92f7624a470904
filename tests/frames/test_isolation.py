"""A step leaves nothing for the next: not in its inputs, and not on DuckDB's default connection."""

import pytest


@pytest.fixture
def project(project):
    project.env["BARCA_POOL_SIZE"] = "1"
    return project


def test_an_input_changed_in_place_reaches_no_other_step(project):
    project.pipeline("""
        import numpy as np, pandas as pd, polars as pl
        @asset()
        def data():
            frame = pd.DataFrame({"n": [1], "arrow": pd.array([1], "int64[pyarrow]")})
            return {
                "frames": [frame], "series": pd.Series([[1]]), "view": frame.n.to_numpy(),
                "polars": pl.DataFrame({"n": np.array([1])}),
            }
        @asset()
        def by_key(): return {"a": (shared := pd.Series([[1]])), "b": shared}
        @asset(partitions={"k": partitions_from(by_key)})
        def grown(k, by_key):
            by_key[0].append(9)
            return len(by_key[0])
        @asset(inputs={"x": data, "sizes": collect(grown)})
        def changes(x, sizes):
            x["frames"][0].iloc[0] = 9
            x["series"][0].append(9)
            x["view"][0] = x["polars"][0, "n"] = x["new"] = 9
            return sizes
        @asset(inputs={"x": data, "sizes": changes})
        def out(x, sizes):
            return [[*x["frames"][0].iloc[0]], x["series"][0], x["view"], x["polars"]["n"], len(x), sizes]
    """)
    assert project.get("out") == [[1, 1], [1], [1], [1], 4, [2, 2]]


def test_two_steps_may_give_a_view_one_name(project):
    project.pipeline("""
        import duckdb
        @asset()
        def sales(): return duckdb.sql("from (values ('n', 3), ('s', 4), ('n', 5)) t(shop, units)")
        def total(shop):
            duckdb.sql(f"create view chosen as from sales where shop = '{shop}'")
            return duckdb.sql("select sum(units) from chosen").fetchall()[0][0]
        @asset(inputs={"sales": sales})
        def north(sales: duckdb.DuckDBPyRelation): return total("n")
        @asset(inputs={"sales": sales, "north": north})
        def south(sales, north): return [north, total("s")]
    """)
    assert project.get("south") == [8, 4]


def test_a_registered_name_does_not_hide_a_later_step_s_variable(project):
    project.pipeline("""
        import duckdb, pandas as pd
        @asset()
        def first():
            duckdb.register("chosen", pd.DataFrame({"n": [100]}))
            return duckdb.sql("from chosen")
        @asset(inputs={"chosen": first})
        def bound(chosen): return duckdb.sql("from chosen").fetchall()[0][0]
        @asset(inputs={"n": bound})
        def second(n):
            chosen = pd.DataFrame({"n": [7]})
            ways = duckdb.sql, duckdb.execute, duckdb.connect().sql, duckdb.cursor().execute
            found = [n, duckdb.query_df(chosen, "t", "from t, chosen").fetchall()[0][1]]
            for way in ways:
                found.append(way("from chosen").fetchall()[0][0])
            return found
    """)
    assert project.get("second") == [100, 7, 7, 7, 7, 7]


def test_every_kind_of_object_goes_and_what_import_made_stays(project):
    project.pipeline('''
        import barca, duckdb
        db = barca.duckdb_connection()
        db.execute("create macro twice(n) as n * 2; create table rates as select 3 as r")
        db.execute("set default_order = 'desc'")

        @asset(partitions={"k": partitions([1, 2, 3])})
        def messy(k):
            seen = db.sql("""select twice(r), 3 / 2, current_setting('default_order'),
                getvariable('v'), current_database() from rates""").fetchall()[0]
            db.execute("""
                create schema s; create type s.mood as enum ('ok'); create sequence ids;
                create table a (n int primary key default nextval('ids'), m s.mood);
                create table b (n int references a (n)); create index i on b (n);
                create temp table "odd "" name" as select 1; create temp view v as from a;
                create macro m(n) as n; create macro tm() as table from a;
                prepare p as select 1; set variable v = 1;
                set integer_division = true; set default_order = 'asc'; set threads = 1;
            """)
            db.create_function("udf", lambda n: n, ["int"], "int")
            db.sql("select 1").create("made")
            db.sql("select 1").create_view("viewed")
            db.cursor().execute("create table by_cursor (n int)")
            db.execute("attach ':memory:' as other; use other; begin; create table c (n int)")
            duckdb.set_default_connection(duckdb.connect())
            if k == 1:
                raise ValueError("after making all that")
            return seen
    ''')
    assert "after making all that" in project.error("get", code=1)
    assert (
        list(project.get("messy", "--partition", "k=2,3").values())
        == [[6, 1.5, "DESC", None, "memory"]] * 2
    )


@pytest.mark.parametrize(
    "change",
    [
        "db.execute('insert into rates values (4)')",
        "db.execute('drop table rates')",
        "db.close()",
        "out.left = db.sql('from range(1000000)').arrow(10)",
    ],
)
def test_a_change_to_what_import_made_is_not_seen_by_the_next_step(project, change):
    project.pipeline(f"""
        import barca
        db = barca.duckdb_connection()
        db.execute("create table rates as select 3 as r")
        @asset(partitions={{"k": partitions([1, 2])}})
        def out(k):
            seen = db.sql("from rates").fetchall()
            {change}
            return seen
    """)
    assert list(project.get("out").values()) == [[[3]]] * 2


def test_set_up_behind_a_memoised_helper_or_a_late_import_is_there_for_every_step(project):
    project.write("macros.py", "import duckdb\nduckdb.sql('create macro late() as 2')")
    project.pipeline("""
        import functools
        @functools.cache
        def db():
            import duckdb
            duckdb.sql("create macro once() as 1")
            return duckdb
        @asset(partitions={"k": partitions([1, 2])})
        def out(k):
            import macros
            return db().sql("select once() + late()").fetchall()[0][0]
    """)
    assert list(project.get("out").values()) == [3, 3]
