"""Keys that hand their work on in files and tables."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from barca import BarcaError, Kernel

HEAD = """
    import os, sqlite3
    from datetime import date, timedelta
    from pathlib import Path
    from barca import Failed, periods, previous
    DAYS = periods("day", start="2025-01-01", end="2025-01-04")
    def sql(*statements):
        with sqlite3.connect("w.db", timeout=60) as db:
            for statement in statements: db.execute(statement)
    def put(path, value):
        os.makedirs(os.path.dirname(path), exist_ok=True), Path(path).write_text(str(value))
    @asset(partitions={"day": DAYS})
    def amount(day): return int(Path(f"{day}").read_text()) if os.path.exists(f"{day}") else day.day
"""
LOAD = """
    @asset(partitions={"day": DAYS}, inputs={"v": amount})
    def load(day, v):
        called("load")
        sql("create table if not exists staged (day primary key, v)", f"replace into staged values ('{day}', {v})")
"""


def column(project, table):
    with closing(sqlite3.connect(project.root / "w.db")) as db:
        return [v for (v,) in db.execute(f"select v from {table} order by day")]


def test_a_key_does_not_read_a_table_while_its_input_s_keys_write_it(project):
    project.pipeline(HEAD + LOAD + """
    @asset(partitions={"day": DAYS}, inputs={"_load": load})
    def fact(day, _load):
        sql("create table if not exists fact (day, v)", f"insert into fact select * from staged where day = '{day}'")
    """)  # fmt: skip
    project.edit('called("load")', "day.day == 1 and __import__('time').sleep(0.2)")
    project.env["BARCA_POOL_SIZE"] = "2"
    project.barca("get")
    assert column(project, "fact") == [1, 2, 3, 4]


def test_keys_that_move_their_rows_out_of_a_staging_table_lose_none(project, kernel):
    project.pipeline(HEAD + LOAD + """
    @asset(partitions={"day": DAYS}, inputs={"_load": load})
    def merge(day, _load):
        where = f"where day = '{day}'"
        sql("create table if not exists fact (day, v)", f"delete from fact {where}",
            f"insert into fact select day, v * 10 from staged {where}", f"delete from staged {where}")
    """)  # fmt: skip
    kernel.get(), project.calls()
    project.edit("01-04", "01-05"), kernel.get()
    assert (column(project, "fact"), project.calls()) == ([10, 20, 30, 40, 50], ["load"])
    project.edit("v * 10", "v * 2"), kernel.get()
    assert (column(project, "fact"), project.calls()) == ([2, 4, 6, 8, 10], ["load"] * 5)
    kernel.get()
    assert project.calls() == []


@pytest.mark.parametrize(
    "path", ["{d:%Y/%m/%d}.txt", "year={d.year}/month={d.month}/day={d.day}/0.txt"]
)
def test_a_batch_s_files_belong_to_the_day_in_their_path(project, kernel, path):
    project.pipeline(HEAD + f"""
    @asset(partitions={{"day": DAYS}}, inputs={{"v": amount}}, batch="all")
    def lake(day, v):
        for d in day: put(f"out/{path}", v[d])
        return dict.fromkeys(day)
    """)  # fmt: skip
    for amount in "3", "70", "3":
        project.write("2025-01-03", amount), kernel.get()
    assert sorted(file.read_text() for file in project.root.glob("out/**/*.txt")) == list("1234")


def test_a_key_that_fails_in_a_batch_no_longer_vouches_for_its_rows(project, kernel):
    project.pipeline(HEAD + """
    @asset(partitions={"day": DAYS}, inputs={"v": amount}, batch="all")
    def load(day, v):
        for d in day:
            sql("create table if not exists t (day, v)", f"delete from t where day = '{d}'")
            if v[d] > 0: sql(f"insert into t values ('{d}', {v[d]})")
        return {d: None if v[d] > 0 else Failed("negative") for d in day}
    """)  # fmt: skip
    project.write("2025-01-02", "2"), kernel.get(), project.write("2025-01-02", "-1")
    with pytest.raises(BarcaError, match="negative"):
        kernel.get()
    project.write("2025-01-02", "2"), kernel.get()
    assert column(project, "t") == [1, 2, 3, 4]


def test_a_day_that_is_empty_again_has_no_file(project, kernel):
    project.pipeline(HEAD + """
    @asset(partitions={"day": DAYS}, inputs={"v": amount})
    def export(day, v):
        Path(f"out/{day}").unlink(missing_ok=True)
        if v: put(f"out/{day}", v)
    """)  # fmt: skip
    for amount in "0", "70", "0", "71", "0":
        project.write("2025-01-03", amount), kernel.get()
        assert (project.root / "out/2025-01-03").exists() is (amount != "0")


def test_keys_that_read_the_file_of_the_key_before_get_it_back(project):
    project.pipeline(HEAD + """
    @asset(partitions={"day": DAYS}, inputs={"v": amount, "_before": previous()})
    def balance(day, v, _before):
        before = Path(f"out/{day - timedelta(1)}")
        put(f"out/{day}", total := v + (int(before.read_text()) if before.exists() else 0))
        put("out/latest", total)
        return total
    @asset(inputs={"_all": collect(balance)})
    def latest(_all): return int(open("out/latest").read())
    """)  # fmt: skip
    with Kernel(project.root) as kernel:
        assert kernel.get("latest") == 10
        shutil.rmtree(project.root / "out")
        assert kernel.get("latest") == 10
        project.edit("01-04", "01-05")
        assert kernel.get("latest") == 15


UPDATE = """
    @asset(partitions={"day": DAYS}, inputs={"_load": load})
    def score(day, _load):
        sql(f"update staged set w = (select sum(v) * 1 from staged where day <= '{day}') where day = '{day}'")
"""


def with_a_score(load):
    return HEAD + load.replace("key, v)", "key, v, w)").replace("{v})", "{v}, null)") + UPDATE


def scores(project):
    with closing(sqlite3.connect(project.root / "w.db")) as db:
        return [w for (w,) in db.execute("select w from staged order by day")]


def test_keys_that_update_their_input_s_rows_follow_a_late_day(project, kernel):
    project.pipeline(with_a_score(LOAD)), kernel.get()
    project.write("2025-01-01", "100"), kernel.get(), project.calls(), kernel.get()
    assert (scores(project), project.calls()) == ([100, 102, 105, 109], [])


def test_an_input_that_only_inserts_is_not_run_again_for_an_update(project, kernel):
    project.pipeline(with_a_score(LOAD.replace("replace into", "insert into")))
    kernel.get(), project.calls(), project.edit("* 1", "* 2"), kernel.get()
    assert (scores(project), project.calls()) == ([2, 6, 12, 20], [])


def test_a_filter_that_is_edited_does_not_double_its_input_s_rows(project):
    project.pipeline(HEAD + LOAD.replace("replace into", "insert into") + """
    @asset(partitions={"day": DAYS}, inputs={"_load": load})
    def clean(day, _load): sql(f"delete from staged where day = '{day}' and v < 2")
    """)  # fmt: skip
    project.barca("get"), project.edit("v < 2", "v < 3")
    assert "load wrote, since that only inserts" in project.barca("get").stderr
    assert column(project, "staged") == [3, 4]


def test_a_new_key_passes_once_through_a_chain_of_updates(project, kernel):
    step = """
    @asset(partitions={{"day": DAYS}}, inputs={{"_before": {}}})
    def {}(day, _before):
        sql("select * from staged", f"update staged set v = v * 10 where day = '{{day}}'")
    """
    project.pipeline(HEAD + LOAD + step.format("load", "clean") + step.format("clean", "score"))
    kernel.get(), project.calls(), project.edit("01-04", "01-05"), kernel.get()
    assert (column(project, "staged"), project.calls()) == ([100, 200, 300, 400, 500], ["load"])


def test_refreshing_one_manual_key_leaves_the_other_keys_rows_alone(project, kernel):
    load = LOAD.replace("amount})", "amount}, freshness=Manual)")
    project.pipeline(HEAD + load + """
    @asset(partitions={"day": DAYS}, inputs={"_load": load})
    def score(day, _load):
        sql("select * from staged", f"update staged set v = v * 10 where day = '{day}'")
    """)  # fmt: skip
    kernel.get(refresh=["load"]), project.write("2025-01-02", "7")
    project.barca("get", "load", "--refresh", "load", "--partition", "day=2025-01-02"), kernel.get()
    assert column(project, "staged") == [10, 70, 30, 40]
