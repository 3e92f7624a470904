"""SQLite and DuckDB files are tracked by table."""

import signal
import sqlite3
from contextlib import closing

import duckdb
import pytest
from harness import eventually

from barca import Kernel
from barca.runs import Request
from barca_builtin.tracking.tracker import Tracker

LIBRARIES = {
    "sqlite": (sqlite3, "wh.db", "executescript"),
    "duckdb": (duckdb, "wh.duckdb", "execute"),
}


class Warehouse:
    def __init__(self, project, name):
        self.project, (self.library, self.file, script) = project, LIBRARIES[name]
        project.write("wh.py", f"""
            import {self.library.__name__} as library
            from contextlib import closing
            def sql(text):
                with closing(library.connect({self.file!r})) as db: db.{script}(text)
            def one(text):
                with closing(library.connect({self.file!r})) as db: return db.execute(text).fetchone()[0]
        """)  # fmt: skip

    def outside(self, text):
        with closing(self.library.connect(str(self.project.root / self.file))) as db:
            rows = db.execute(text).fetchall()
            db.commit()
        return rows


@pytest.fixture(params=LIBRARIES)
def warehouse(request, project):
    return Warehouse(project, request.param)


@pytest.fixture
def sqlite(project):
    return Warehouse(project, "sqlite")


def ran(project, kernel):
    """What a `get` runs. The next one has to run nothing."""
    kernel.get()
    calls = project.calls()
    kernel.get()
    assert project.calls() == []
    return calls


SHOP = """
    from wh import one, sql
    @asset(partitions={"day": partitions([1, 2])})
    def load(day):
        called("load")
        sql(f"create table if not exists sales (day int); delete from sales where day = {day};"
            f"insert into sales values ({day})")
    @asset
    def rates():
        called("rates")
        sql("drop table if exists rates; create table rates as select 10 as rate;"
            "create view if not exists rate as select * from rates")
    @asset(inputs={"_load": collect(load)})
    def total(): called("total"); return one('select sum(day) from "Sales"')
    @asset
    def quoted(): called("quoted"); return one("with r as (select * from rate) select * from r")
"""


def test_a_write_reaches_the_readers_of_its_table_and_no_others(project, kernel, warehouse):
    project.pipeline(SHOP)
    report = kernel.execute(Request("get"))
    assert [(note.kind, note.node) for note in report.warnings] == [
        ("missing_edge", "pipeline.py:quoted")
    ]
    project.calls(), project.edit("[1, 2]", "[1, 2, 3]")
    assert (ran(project, kernel), kernel.get("total")) == (["load", "total"], 6)
    project.edit("10 as", "20 as")
    assert (ran(project, kernel), kernel.get("quoted")) == (["quoted", "rates"], 20)
    project.edit("20 as", "10 as")
    assert (ran(project, kernel), kernel.get("quoted")) == (["quoted", "rates"], 10)

    warehouse.outside("insert into sales values (100)")
    assert (ran(project, kernel), kernel.get("total")) == (["quoted", "total"], 106)
    warehouse.outside("drop table sales")
    kernel.get("load", partition="day=1"), project.calls()
    assert ran(project, kernel) == ["load", "load", "quoted", "total"]
    (project.root / warehouse.file).unlink()
    assert ran(project, kernel) == ["load"] * 3 + ["quoted", "rates", "total"]


def test_a_failed_attempt_spoils_only_what_it_got_to(project, kernel, sqlite):
    project.pipeline("""
        from wh import sql
        @asset
        def mart():
            called("mart")
            assert unseen("trap") != "before"
            sql("drop table if exists m")
            assert unseen("trap") != "between"
            sql("create table m as select 1")
    """)
    kernel.get()
    for trap, expected in ("before", []), ("between", ["mart"]):
        project.write("trap", trap)
        assert kernel.execute(Request("get", refresh=["mart"])).error
        project.write("trap", ""), project.calls()
        assert (ran(project, kernel), sqlite.outside("select * from m")) == (expected, [(1,)])


def test_a_renamed_writer_does_not_leave_its_work_for_the_old_one(project, kernel, sqlite):
    project.pipeline("""
        from wh import sql
        @asset
        def old(): sql("create table if not exists t (k primary key, v); replace into t values (1, 'old')")
    """)
    kernel.get(), project.edit("old", "new"), kernel.get(), project.edit("new", "old"), kernel.get()
    assert sqlite.outside("select v from t") == [("old",)]


@pytest.mark.parametrize("change, expected", [
    ("update staged set v = v * 2", 15),
    ("drop table if exists mart; create table mart as select v * 2 as v from staged; drop table staged", 15),
])  # fmt: skip
def test_a_table_that_a_step_below_used_up_is_made_again_for_it(
    project, kernel, sqlite, change, expected
):
    project.pipeline(f"""
        from wh import one, sql
        @asset
        def staged(): called(1); sql("drop table if exists staged; create table staged as select 5 as v")
        @asset(inputs={{"_staged": staged}})
        def final(): called(2); sql({change!r}); return one("select v from {"mart" if "mart" in change else "staged"}")
    """)
    assert ran(project, kernel) == ["1", "2"]
    project.edit("* 2", "* 3")
    assert (ran(project, kernel), kernel.get("final")) == (["1", "2"], expected)


def test_triggers_and_foreign_keys_carry_a_write(project, kernel, sqlite):
    for text in (
        "create table parent (id primary key)",
        "create table child (id references parent on delete cascade)",
        "create table audit (id)",
        "create trigger t after insert on parent begin insert into audit values (new.id); end",
        "create table other (id)",
    ):
        sqlite.outside(text)
    readers = [
        f"@asset\ndef {table}(): called('{table}'); return one('select count(*) from {table}')\n"
        for table in ("audit", "child", "other")
    ]
    add = "@task\ndef add(): sql('insert into parent values (1)')\n"
    project.pipeline("".join(["from wh import one, sql\n", add, *readers]))
    ran(project, kernel), kernel.run("add")
    assert (ran(project, kernel), kernel.get("audit")) == (["audit", "child"], 1)


def test_a_reader_that_makes_sure_of_its_table_is_still_a_reader(project, kernel, sqlite):
    project.pipeline("""
        from wh import one, sql
        @asset
        def count(): sql("create table if not exists t (v)"); return one("select count(*) from t")
    """)
    kernel.get(), sqlite.outside("insert into t values (1)")
    assert kernel.get("count") == 1


def test_steps_that_read_one_anothers_tables_settle(project, kernel, sqlite):
    sqlite.outside("create table t (v)")
    step = "@asset\ndef {0}(): called(0); sql('insert into t select count(*) from t')\n"
    project.pipeline("from wh import sql\n" + step.format("a") + step.format("b"))
    assert ran(project, kernel) == ["0", "0"]


def test_pandas_loads_reload_nothing_for_another_table(project, kernel, warehouse):
    load = {
        sqlite3: "frame.to_sql('t', db, if_exists='replace')",
        duckdb: "db.sql('create schema if not exists raw; create or replace table raw.t as from frame')",
    }[warehouse.library]
    project.pipeline(f"""
        import pandas, wh
        @asset
        def load():
            called("load"); frame = pandas.DataFrame({{"v": [1]}})
            with wh.closing(wh.library.connect({warehouse.file!r})) as db: {load}
    """)
    ran(project, kernel), warehouse.outside("create table scratch as select 1 as v")
    assert ran(project, kernel) == []


def test_a_database_that_was_closed_costs_later_steps_no_new_import(project, kernel, warehouse):
    project.pipeline(f"""
        import wh
        called("import")
        @asset
        def load():
            with wh.closing(wh.library.connect({warehouse.file!r})) as db: db.execute("create table t (v int)")
        @asset(inputs={{"_": load}}, partitions={{"n": partitions([1, 2, 3])}})
        def later(_, n): return n
    """)
    kernel.get("load"), project.calls()
    kernel.get("later")
    assert project.calls() == ["import"]


def test_a_file_that_no_step_writes_counts_by_its_content(project, kernel, sqlite):
    sqlite.outside("create table t as select 1")
    project.pipeline(
        "from wh import one\n@asset\ndef out(): called(1); return one('select * from t')"
    )
    ran(project, kernel), (project.root / "wh.db").touch()
    assert ran(project, kernel) == []


def test_duckdb_steps_take_turns_and_fail_at_once_for_anyone_else(project):
    project.pipeline("""
        import duckdb, time
        KEPT = []
        @asset(partitions={"n": partitions(range(4))})
        def load(n):
            db = duckdb.connect("wh.duckdb") if n % 2 else duckdb.connect()
            if not n % 2: db.execute("attach 'wh.duckdb' as wh; use wh")
            db.execute("create table if not exists t (n int)").execute("insert into t values (?)", [n])
            time.sleep(0.05), KEPT.append(db)
    """)
    project.env["BARCA_POOL_SIZE"] = "3"
    project.barca("get")
    assert project.json("get")["steps_executed"] == 0
    with duckdb.connect(project.root / "wh.duckdb") as held:
        assert held.sql("select sum(n) from t").fetchall() == [(6,)]
        assert "lock" in project.error("get", "--refresh", "load", "--partition", "n=1", code=1)


def test_a_memory_store_marks_what_it_writes_in_a_real_project(project, kernel, sqlite):
    project.pipeline("""
        from wh import sql
        @asset
        def rate(): return 1
        @asset(inputs={"rate": rate})
        def mart(rate): sql(f"drop table if exists m; create table m as select {rate}")
    """)
    kernel.get()
    with Kernel(project.root, overrides={"rate": 99}) as testing:
        testing.get("mart")
    kernel.get()
    assert sqlite.outside("select * from m") == [(1,)]


def test_keys_that_read_different_tables_each_follow_their_own(project, kernel, sqlite):
    project.pipeline("""
        from wh import one, sql
        def fill(table): sql(f"drop table if exists {table}; create table {table} as select {open(table).read()} v")
        @asset
        def fill_a(): fill("a")
        @asset
        def fill_b(): fill("b")
        @asset(partitions={"table": partitions(["a", "b"])})
        def value(table): called(table); return one(f"select v from {table}")
    """)
    project.write("a", "1"), project.write("b", "1"), kernel.get("fill_a"), kernel.get("fill_b")
    assert ran(project, kernel) == ["a", "b"]
    for table in "ab":
        project.write(table, "22"), kernel.get(f"fill_{table}")
        assert ran(project, kernel) == [table]


def test_keys_that_write_rows_are_not_looked_at_one_by_one(project, kernel, sqlite, monkeypatch):
    project.pipeline(SHOP.replace("[1, 2]", "range(20)"))
    kernel.get("load"), project.calls()
    looked_at, problems = [], Tracker.problems
    monkeypatch.setattr(
        Tracker, "problems", lambda *given: looked_at.append(given[2].key) or problems(*given)
    )
    kernel.get("load")
    assert looked_at == []

    with Kernel(project.root, executor="inline", env="other") as other:
        other.get("load", partition={"day": [3]}), project.calls()
    kernel.get("load")
    assert project.calls() == ["load"]
    sqlite.outside("drop table sales"), kernel.get("load")
    assert sqlite.outside("select count(*) from sales") == [(20,)]


def test_a_trigger_counts_when_it_is_all_that_a_step_makes(project, kernel, sqlite):
    sqlite.outside("create table sales (id)"), sqlite.outside("create table audit (id)")
    project.pipeline("""
        from wh import one, sql
        @task
        def define():
            sql("create trigger t after insert on sales begin insert into audit values (1); end")
        @task
        def load(): sql("insert into sales values (1)")
        @asset
        def audited(): return one("select count(*) from audit")
    """)
    kernel.get("audited"), kernel.run("define"), kernel.run("load")
    assert kernel.get("audited") == 1


def test_a_new_trigger_counts_for_a_reader_that_is_judged_while_steps_run(project, sqlite):
    sqlite.outside("create table sales (id)"), sqlite.outside("create table audit (id)")
    project.env["BARCA_POOL_SIZE"] = "2"
    project.pipeline("""
        from wh import one, sql
        @asset
        def schema(): sql("select 1")
        @task(inputs={"_": schema})
        def slow(): wait_for("go")
        @asset(inputs={"_": schema})
        def load(): sql("insert into sales values (1)")
        @asset(inputs={"_": load}, cutoff=True)
        def loaded(): return True
        @asset(inputs={"_": loaded})
        def audited(): return one("select count(*) from audit")
        @task(inputs={"count": audited})
        def report(count): open("go", "w").close(); return count
        @task(inputs={"count": report, "_": slow})
        def both(count): return count
    """)
    assert project.run("both") == 0
    (project.root / "go").unlink()
    trigger = "create trigger t after insert on sales begin insert into audit values (1); end"
    project.edit("select 1", trigger)
    assert project.run("both") == 1


def test_a_table_that_a_cancelled_run_made_sure_of_is_missed(project, warehouse):
    warehouse.outside("create table other (v int)")
    project.pipeline("""
        from wh import one, sql
        @asset
        def schema(): sql("create table if not exists t (v int)")
        @asset(inputs={"_": schema})
        def last(): called("last"); wait_for("go"); return one("select count(*) from t")
    """)
    process = project.start("get")
    eventually(project.all_calls)
    process.send_signal(signal.SIGINT), process.communicate()
    warehouse.outside("drop table t"), project.write("go", "")
    assert project.get("last") == 0


def test_a_statement_that_is_repeated_counts_for_each_step_and_file(project, kernel):
    def set_price(file, price):
        with closing(sqlite3.connect(project.root / file)) as db:
            db.executescript(f"drop table if exists t; create table t as select {price} as price")

    project.pipeline("""
        import sqlite3
        def price(file): return sqlite3.connect(file).execute("select price from t").fetchone()[0]
        @asset
        def first(): return price("a.db")
        @asset(inputs={"_": first})
        def out(_): return [price(file) for file in ("a.db", "a.db", "b.db")]
    """)
    set_price("a.db", 1), set_price("b.db", 2)
    assert kernel.get("out") == [1, 1, 2]
    set_price("b.db", 3)
    assert kernel.get("out") == [1, 1, 3]
    set_price("a.db", 4)
    assert kernel.get("out") == [4, 4, 3]
