"""The tables that SQL is taken to read are at least those that SQLite itself says it does."""

import sqlite3
from contextlib import closing

import pytest

from barca_builtin.sql.tables import usage_of

SQLITE = [
    'select * from a, "B" as x, [c] join `d` on d.v where x.v in (select v from e)',
    "select (select 1 from a), v from (select * from b) /* from c */ -- join d",
    "with a as (select * from a2), b as (select * from main.b) select * from a, b",
    "select * from (a join b on 1), c where c.v in d",
    "select 'from a', v from b order by v, v desc",
    "insert or replace into a select * from b",
    "insert into a values ('x; delete from b'), ((select v from c))",
    "update a set v = 1 from b where b.v = 2",
    "with x as (select * from c) delete from a where 1 in x",
    "replace into main.'a' values (1)",
    "select * from 'a'",
]


@pytest.mark.parametrize("sql", SQLITE)
def test_the_tables_are_those_that_sqlite_uses(sql):
    tables, read, written = ["a", "a2", "b", "c", "d", "e"], set(), set()

    def authorize(action, table, *_):
        if action in (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE):
            written.add(table)
        elif action == sqlite3.SQLITE_READ and table in tables:
            read.add(table)
        return sqlite3.SQLITE_OK

    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript("".join(f"create table {table} (v);" for table in tables))
        db.set_authorizer(authorize), db.execute(sql)
    steps = usage_of(sql).steps
    assert {name[-1] for name, change in steps if change} == written
    assert {name[-1] for name, change in steps if not change} - written == read - written


@pytest.mark.parametrize("sql, expected", [
    ("from a /* x /* from b */ from c */ asof join d using (t)", "a d"),
    ("create or replace table raw.t as from frame", "frame raw.t:replaced"),
    ("create temp table x as from a; truncate b", "a b:replaced"),
    ("copy a from 'a.csv'; copy b to 'b.csv'", "a.csv a:added b"),
    ("insert into a values (1); replace into b values (1); delete from c where 1", "a:added b:changed c:pruned"),
    ("merge into a using b on 1 when matched then update set v = 1", "b a:changed"),
    ("alter table s.a rename to b", "s.a s.a:dropped s.b:replaced"),
    ("pivot a on v; summarize b; from query_table('c')", "a b * query_table"),
    ("insert into a values (1) on conflict do update set v = 2", "a:changed"),
    ("create trigger t after update on a begin delete from b; end; drop view if exists c", "c:dropped"),
])  # fmt: skip
def test_other_statements(sql, expected):
    steps = usage_of(sql).steps
    assert [".".join(name) + (f":{how}" if how else "") for name, how in steps] == expected.split()
