"""Periods, the mappings between them, incremental assets, and backfills."""

import json
import re
import shutil
from datetime import date

import pytest
from harness import eventually

from barca.errors import StepFailed, UsageError
from barca.runs import Request
from barca_views.pace import Pace

SALES = """
    DAYS = periods("day", start="2026-01-01")
    @asset(partitions={"day": DAYS})
    def sales(day):
        called(f"sales {day.day}")
        assert str(day.day) not in unseen("broken").split()
        return int(unseen(f"late-{day.day}", day.day))
"""
DAILY = (
    SALES
    + """
    @asset(partitions={"day": DAYS}, inputs={"near": window(sales, -2, 0)})
    def recent(day, near):
        called(f"recent {day.day}")
        return [[key.day, value] for key, value in near.items()]
    @asset(partitions={"day": DAYS}, inputs={"today": sales, "before": previous()})
    def balance(day, today, before):
        called(f"balance {day.day}")
        return (before or 0) + today
"""
)


def ran(project):
    """The days that each node has been called for since this was last asked."""
    found = {}
    for name, day in map(str.split, project.calls()):
        found.setdefault(name, []).append(int(day))
    return {name: sorted(days) for name, days in found.items()}


def days(values):
    return [int(label[-2:]) for label in values]


def keys_of(kernel, name):
    return [label.partition("=")[2] for label in kernel.get(name)]


def partitions_of(kernel, name):
    return next(node for node in kernel.status()["nodes"] if node["name"] == name)["partitions"]


# Periods


def test_periods_have_a_key_for_each_that_has_ended(start, clock):
    cases = {
        '"week", "2025-12-24"': ["2025-12-22", "2025-12-29"],
        '"month", date(2025, 11, 30)': ["2025-11-01", "2025-12-01"],
        '"quarter", datetime(2025, 6, 30, 23)': ["2025-04-01", "2025-07-01", "2025-10-01"],
        '"year", "2024", partial=True': ["2024-01-01", "2025-01-01", "2026-01-01"],
        '"day", "2024-02-28", "2024-03-01"': ["2024-02-28", "2024-02-29", "2024-03-01"],
        '"day", "2026-01-10", timezone="Pacific/Kiritimati"': ["2026-01-10", "2026-01-11"],
        '"day", "2027-01-01"': [],
        '"hour", "2026-01-11T15:45", timezone="Asia/Kolkata"': [
            "2026-01-11T15:00:00+05:30",
            "2026-01-11T16:00:00+05:30",
        ],
    }
    kernel = start(*[
        f"@asset(partitions={{'at': periods({given})}})\ndef n{n}(at): pass\n"
        for n, given in enumerate(cases)
    ])  # fmt: skip
    assert [keys_of(kernel, f"n{n}") for n in range(len(cases))] == list(cases.values())


def test_planning_periods_imports_nothing(start, project):
    kernel = start("called('import')\n", DAILY)
    assert partitions_of(kernel, "balance")["total"] == 10
    assert project.calls() == []


def test_an_open_period_is_computed_again_once_it_has_ended(start, project, clock):
    kernel = start(DAILY.replace('"2026-01-01"', '"2026-01-10", partial=True'))
    kernel.get("balance"), project.calls(), project.write("late-11", "100")
    assert kernel.get("balance")["day=2026-01-11"] == 21 and ran(project) == {}
    clock.set("2026-01-12T00:00")
    assert "had not ended" in json.dumps(kernel.plan("sales", partition="day=2026-01-11"))
    assert kernel.get("balance")["day=2026-01-11"] == 110
    assert ran(project) == {"sales": [11, 12], "balance": [11, 12]}


def test_days_hold_their_hours_when_the_clocks_change(start):
    kernel = start("""
        ZONE = "Europe/Berlin"
        @asset(partitions={"hour": periods("hour", "2025-03-29", "2025-10-27", ZONE)})
        def meter(hour): return hour.hour
        @asset(partitions={"day": periods("day", "2025-03-29", timezone=ZONE)}, inputs={"hours": within(meter)})
        def daily(day, hours): return list(hours.values())
    """)
    short, long = kernel.get("daily", partition="day=2025-03-30,2025-10-26").values()
    assert (short, long) == ([0, 1, *range(3, 24)], [0, 1, 2, *range(2, 24)])


def test_days_in_another_zone_are_made_of_other_hours(start, project):
    kernel = start("""
        @asset(partitions={"hour": periods("hour", "2025-03-01", "2025-03-02")})
        def meter(hour): return hour.hour
        @asset(partitions={"day": periods("day", "2025-03-02", "2025-03-02", "UTC")}, inputs={"hours": within(meter)})
        def opening(day, hours): return next(iter(hours.values()))
    """)
    assert kernel.get("opening") == {"day=2025-03-02": 0}
    project.edit('"UTC"', '"Asia/Tokyo"')
    assert kernel.get("opening") == {"day=2025-03-02": 15}


# Mappings


def test_a_node_that_outlives_its_input_fails_only_in_the_later_keys(start, clock):
    kernel = start("""
        @asset(partitions={"day": periods("day", "2026-01-09", "2026-01-10")})
        def old(day): return 1
        @asset(partitions={"day": periods("day", "2026-01-09")}, inputs={"x": old})
        def new(day, x): return x
    """)
    kernel.get("new"), clock.set("2026-01-12T00:00")
    with pytest.raises(StepFailed, match="after that node's end"):
        kernel.get("new")
    summary = kernel.status("new")["nodes"][-1]["partitions"]["summary"]
    assert summary == "2026-01-09..2026-01-10 fresh, 1 failed"


def test_a_step_is_told_when_it_takes_another_key_with_an_equal_value(start, project):
    kernel = start("""
        BOTH = partitions([1, 2])
        @asset(partitions={"a": BOTH, "b": BOTH}, cutoff=True)
        def same(a, b): return 0
        @asset(partitions={"a": BOTH, "b": BOTH}, inputs={"x": select(same, lambda a: [a], dimension="a")})
        def taken(a, b, x): return list(x)
    """)
    assert list(kernel.get("taken").values()) == [[1], [1], [2], [2]]
    project.edit("[a]", "[3 - a]")
    assert list(kernel.get("taken").values()) == [[2], [2], [1], [1]]


def test_a_late_day_reruns_only_the_keys_that_take_it(start, project, clock):
    kernel = start(DAILY)
    assert kernel.get("recent")["day=2026-01-02"] == [[1, 1], [2, 2]]
    kernel.get(), project.calls(), project.write("late-7", "0")
    kernel.get("sales", refresh="sales", partition={"day": date(2026, 1, 7)})
    assert kernel.get("balance")["day=2026-01-10"] == 48
    assert kernel.get("recent")["day=2026-01-09"] == [[7, 0], [8, 8], [9, 9]]
    assert ran(project) == {"sales": [7], "recent": [7, 8, 9], "balance": [7, 8, 9, 10]}
    clock.set("2026-01-12T00:00"), kernel.get()
    assert ran(project) == {"sales": [11], "recent": [11], "balance": [11]}


def test_a_new_key_is_decided_without_a_look_at_the_old_ones(start, clock):
    kernel = start(DAILY.replace("2026-01-01", "2025-10-01").replace("called(", "str("))
    kernel.get(), clock.set("2026-01-12T00:00")
    report = kernel.execute(Request(every_key=False, verify=False)).check()
    assert report.steps_executed == 3
    assert max(len(node.steps) for node in report.nodes.values()) == 3


def test_coarser_inputs_and_other_dimensions(start, project):
    kernel = start("""
        SHOPS, MONTHS = partitions(["a", "b"]), periods("month", "2025-11-01")
        DAYS = periods("day", "2025-11-29", "2025-12-02")
        @asset(partitions={"month": MONTHS})
        def rate(month): return month.month
        @asset(partitions={"shop": SHOPS, "day": DAYS}, inputs={"rate": rate})
        def sales(shop, day, rate):
            called(shop)
            return f"{shop}{day.day}/{rate}"
        @asset(partitions={"month": MONTHS, "shop": SHOPS}, inputs={"days": within(sales)})
        def monthly(month, shop, days): return list(days.values())
        @asset(partitions={"day": DAYS, "shop": SHOPS}, inputs={"near": window(sales, 0, 1), "last": previous()})
        def ahead(day, shop, near, last): return (last or "") + "+".join(near.values()) + " "
    """)
    found = kernel.get("monthly", partition=["month=latest", "shop=b"])
    assert found == {"month=2025-12-01,shop=b": ["b1/12", "b2/12"]}
    assert project.calls() == ["b", "b"]
    assert kernel.get("ahead")["day=2025-11-30,shop=a"] == "a29/11+a30/11 a30/11+a1/12 "


def test_a_select_that_names_no_key_fails_that_key_alone(start, project):
    kernel = start(SALES, """
        from datetime import timedelta
        def week_before(day): return [day - timedelta(7), str(day)]
        @asset(partitions={"day": DAYS}, inputs={"both": select(sales, week_before)})
        def growth(day, both): return list(both.values())
    """)  # fmt: skip
    assert kernel.get("growth", partition="day=latest") == {"day=2026-01-10": [3, 10]}
    assert ran(project) == {"sales": [3, 10]}
    report = kernel.execute(Request(targets=["growth"]))
    steps = report.nodes["pipeline.py:growth"].steps.values()
    assert [step.status for step in steps] == ["failed"] * 7 + ["ran", "ran", "cached"]
    assert "day=2025-12-25" in report.error.error
    assert partitions_of(kernel, "growth")["summary"] == "2026-01-08..2026-01-10 fresh, 7 failed"
    with pytest.raises(StepFailed, match="no such key"):
        kernel.get("growth", failed=True)
    project.edit("timedelta(7)", "timedelta(min(7, day.day - 1))")
    assert kernel.get("growth")["day=2026-01-05"] == [1, 5]


def test_a_long_chain_does_not_recurse_and_a_failure_holds_up_later_keys(start, project):
    kernel = start("""
        @asset(partitions={"n": partitions(range(1500))}, inputs={"before": previous()})
        def count(n, before):
            assert n != 1400 or unseen("mended")
            return (before or 0) + 1
    """)
    report = kernel.execute(Request(targets=["count"], partition="n=latest"))
    statuses = [step.status for step in report.nodes["pipeline.py:count"].steps.values()]
    assert statuses == ["ran"] * 1400 + ["failed"] + ["skipped"] * 99
    project.write("mended", "1")
    assert kernel.get("count", partition="n=latest") == {"n=1499": 1500}


@pytest.mark.parametrize("maker", ["pl.DataFrame", "pd.DataFrame", "pa.table"])
def test_a_window_as_one_table_of_any_kind(start, maker):
    rows = {
        "pl.LazyFrame": "near.collect().rows()",
        "pd.DataFrame": "list(near.itertuples(index=False, name=None))",
        "pa.Table": "[tuple(row.values()) for row in near.to_pylist()]",
        "ds.Dataset": "[tuple(row.values()) for row in near.to_table().to_pylist()]",
        "duckdb.DuckDBPyRelation": "near.fetchall()",
        "dict[date, pl.DataFrame]": "[(x, day) for day in near for x in near[day]['x']]",
    }
    kernel = start(f"""
        import duckdb, pandas as pd, polars as pl, pyarrow as pa, pyarrow.dataset as ds
        DAYS = periods("day", "2026-01-08")
        @asset(partitions={{"day": DAYS}})
        def sales(day): return {maker}({{"x": [day.day, 0]}})
    """, *[f"""
        @asset(partitions={{"day": DAYS}}, inputs={{"near": window(sales, -1, 0)}})
        def n{n}(day, near: {annotation}): return {expression}
    """ for n, (annotation, expression) in enumerate(rows.items())])  # fmt: skip
    first, second = date(2026, 1, 9), date(2026, 1, 10)
    for n in range(len(rows)):
        [found] = kernel.get(f"n{n}", partition="day=latest").values()
        assert found == [(9, first), (0, first), (10, second), (0, second)]


# Incremental assets


def test_an_asset_adds_to_its_last_result(start, project):
    kernel = start("""
        @sensor
        def news(): return unseen("news")
        @asset(inputs={"item": news, "seen": last_result()})
        def log(item, seen):
            assert item != "bad"
            return (seen or "") + item
    """)

    def after(item, **options):
        project.write("news", item)
        return kernel.get("log", **options)

    assert [after("a"), after("b"), after("b"), after("a")] == ["a", "ab", "ab", "aba"]
    with pytest.raises(StepFailed):
        after("bad")
    assert [after("c"), after("c", refresh="log"), after("d")] == ["abac", "c", "cd"]
    project.edit("+ item", "+ item.upper()")
    assert after("d") == "D"


def test_each_key_has_a_last_result_and_lookback_limits_max_age(start, clock):
    kernel = start("""
        @asset(partitions={"day": periods("day", "2026-01-07")}, inputs={"last": last_result()}, max_age="1h", lookback=2)
        def polls(day, last): return (last or 0) + 1
    """)
    assert list(kernel.get("polls").values()) == [1, 1, 1, 1]
    clock.set("2026-01-11T14:00")
    assert list(kernel.get("polls").values()) == [1, 1, 2, 2]
    clock.set("2026-01-12T01:00")
    assert list(kernel.get("polls").values()) == [1, 1, 2, 3, 1]


# Backfills


def test_selections_bring_in_just_what_they_need_newest_first(start, project):
    kernel = start(DAILY)
    assert days(kernel.get("recent", partition="day=2026-01-09..")) == [9, 10]
    assert [call for call in project.all_calls() if "sales" in call] == [
        f"sales {day}" for day in (10, 9, 8, 7)
    ]
    project.calls()
    assert days(kernel.get("balance", partition="day=2026-01-03")) == [3]
    assert ran(project) == {"sales": [1, 2, 3], "balance": [1, 2, 3]}
    assert days(kernel.get("sales", partition="day=..2026-01-02,latest")) == [1, 2, 10]
    assert days(kernel.get("sales", partition="day=2025-06-01..2026-01-01")) == [1]
    with pytest.raises(UsageError, match="no key '2026-01-11'"):
        kernel.get("sales", partition="day=2026-01-11")


def test_status_shows_ranges_and_failed_keys_run_again(start, project):
    kernel = start(DAILY)
    project.write("broken", "7 8")
    with pytest.raises(StepFailed):
        kernel.get("sales", partition="day=..2026-01-08")
    found = partitions_of(kernel, "sales")
    assert (
        found["summary"] == "2026-01-01..2026-01-06 fresh, 2026-01-09..2026-01-10 missing, 2 failed"
    )
    failed = {"first": "2026-01-07", "last": "2026-01-08", "periods": 2, "state": "failed"}
    assert (found["dimension"], found["ranges"][1]) == ("day", failed)
    project.write("broken", ""), project.calls()
    assert days(kernel.get("sales", failed=True)) == [7, 8]
    assert kernel.get("sales", failed=True) == {}
    assert ran(project) == {"sales": [7, 8]}


def test_a_failed_refresh_is_among_the_failed_keys(start, project):
    kernel = start(DAILY)
    kernel.get(), project.write("broken", "4")
    with pytest.raises(StepFailed):
        kernel.get("sales", refresh="sales", partition="day=2026-01-04..2026-01-05")
    assert partitions_of(kernel, "sales")["periods"]["failed"] == 1
    project.write("broken", ""), project.calls(), kernel.get(failed=True)
    assert ran(project) == {"sales": [4]}
    assert partitions_of(kernel, "sales")["summary"] == "2026-01-01..2026-01-10 fresh"


def test_a_backfill_on_the_command_line_goes_on_where_it_stopped(start, project):
    start(SALES.replace('"2026-01-01"', '"2020-01-01", end="2020-01-06"'))
    project.edit("    assert", "    day.day == 3 and wait_for('go')\n    assert")
    project.env["BARCA_POOL_SIZE"] = "1"
    process = project.start("get", "sales")
    eventually(lambda: "sales 3" in project.all_calls())
    eventually(lambda: "2020-01-04..2020-01-06 fresh" in project.barca("status", "--pretty").stdout)
    process.terminate(), process.wait(), project.write("go", ""), project.write("broken", "1")
    assert "2020-01-04..2020-01-06 fresh" in project.barca("status", "--pretty").stdout
    project.calls(), project.barca("get", code=1)
    assert ran(project) == {"sales": [1, 2, 3]}
    project.write("broken", "")
    assert project.get("sales", "--failed") == {"day=2020-01-01": 1}


def test_the_estimate_goes_by_the_steps_that_ran(start, clock):
    pace, left = Pace(clock), []

    def hear(event):
        clock.now += 10 * (event.type == "step_finished")
        pace.hear(event), left.append(pace.seconds_left)

    kernel = start(SALES)
    kernel.get("sales", partition="day=..2026-01-05")
    kernel.execute(Request(listener=hear, listens_to=["step_finished"]))
    assert left == [None, None, 20, 10, 0]


# With other features


def test_manual_keys_stay_and_new_ones_block_only_what_takes_them(start, project, clock):
    kernel = start(
        DAILY.replace("DAYS})\n    def sales", "DAYS}, freshness=Manual)\n    def sales")
    )
    kernel.get("sales", refresh="sales"), kernel.get("recent"), project.calls()
    clock.set("2026-01-12T00:00")
    assert days(kernel.get("recent", partition="day=2026-01-10")) == [10]
    with pytest.raises(UsageError, match="Manual"):
        kernel.get("recent")
    kernel.get("recent", refresh="sales", partition="day=latest")
    assert ran(project) == {"sales": [11], "recent": [11]}


def test_a_failed_check_holds_up_the_windows_over_its_key(start, project):
    kernel = start(DAILY, """
        from barca_checks import check
        @check(sales)
        def positive(amount): return amount > 0
    """)  # fmt: skip
    project.write("late-5", "0")
    assert kernel.execute(Request(targets=["recent", "balance"])).error
    found = ran(project)
    assert (found["recent"], found["balance"]) == ([1, 2, 3, 4, 8, 9, 10], [1, 2, 3, 4])
    assert days(kernel.get("recent", partition="day=2026-01-08")) == [8]
    project.edit("amount > 0", "amount != 9")  # It holds up cached keys too.
    steps = kernel.execute(Request(targets=["recent"])).nodes["pipeline.py:recent"].steps.values()
    assert [step.values[0].day for step in steps if step.status == "skipped"] == [9, 10]


def test_a_sink_has_a_file_for_each_period(start, project, clock):
    kernel = start(SALES.replace("    def sales", '    @sink("out/{day}.json")\n    def sales'))
    kernel.get("sales", partition="day=2026-01-09.."), clock.set("2026-01-12T00:00")
    assert len(list((project.root / "out").glob("*.json"))) == 2
    kernel.get("sales"), shutil.rmtree(project.root / "out"), kernel.get("sales")
    assert len(list((project.root / "out").glob("*.json"))) == 11


def test_two_runs_at_once_compute_each_key_once(start, project):
    start(DAILY.replace('"2026-01-01"', '"2020-01-01", end="2020-01-30"'), """
        @asset(partitions={"day": DAYS}, inputs={"near": window(recent, -1, 0)}, batch=7)
        def sizes(day, near): return {each: called(f"sizes {each.day}") or len(near[each]) for each in day}
    """)  # fmt: skip
    runs = [project.start("get", "sizes,balance", "-o", "value") for _ in range(2)]
    first, second = [json.loads(run.communicate()[0]) for run in runs]
    assert first == second
    assert ran(project) == {key: [*range(1, 31)] for key in ["sales", "recent", "balance", "sizes"]}


def test_a_key_that_another_run_has_just_made_reaches_the_windows_below(start, project):
    start("""
        DAYS = periods("day", "2025-01-01", "2025-01-03")
        @asset(partitions={"day": DAYS})
        def sales(day):
            called("sales"), wait_for("go")
            return open(f"day{day.day}").read()
        @sensor
        def started(): called("started")
        @asset(inputs={"_sales": collect(sales), "_started": started}, cutoff=True)
        def later(_sales, _started): pass
        @asset(partitions={"day": DAYS}, inputs={"near": window(sales, -1, 0), "_later": later})
        def recent(day, near, _later): return "".join(near.values())
    """)
    for name in "go", "day1", "day2", "day3":
        project.write(name, "a")
    project.get("recent"), project.calls()
    (project.root / "go").unlink(), project.write("day1", "b")
    project.start("get", "sales"), eventually(lambda: "sales" in project.calls())
    second = project.start("get", "recent", "-o", "value")
    eventually(lambda: "started" in project.calls()), project.write("go", "")
    assert list(json.loads(second.communicate()[0]).values()) == ["b", "ba", "aa"]


def test_an_override_gives_some_periods(start, project):
    given = {"2026-01-02": 20, date(2026, 1, 1): 10}
    kernel = start(DAILY, overrides={"sales": given}, store="memory")
    assert kernel.get("recent", partition="day=2026-01-03") == {
        "day=2026-01-03": [[1, 10], [2, 20]]
    }
    assert kernel.get("balance", partition="day=2026-01-02") == {"day=2026-01-02": 30}


def test_lost_files_of_old_keys_are_made_again(start, project, clock):
    kernel = start("""
        DAYS = periods("day", "2026-01-01")
        @asset(partitions={"day": DAYS})
        def sales(day): return str(day) * 1000
        @asset(partitions={"day": DAYS}, inputs={"near": window(sales, -1, 0)})
        def size(day, near): return len("".join(near.values()))
    """)
    kernel.get("size"), clock.set("2026-01-12T00:00")
    shutil.rmtree(kernel.artifacts.folder)
    assert kernel.get("size")["day=2026-01-11"] == 20_000


# Bad input

KEYED = "partitions={'day': DAYS}, inputs={'x': %s}"
BY = "partitions={'day': periods(%s)}, inputs={'x': %s}"
MISTAKES = {
    BY % ("'days', '2026-01-01'", "sales"): "no period 'days'.*Did you mean",
    BY % ("'day', '2026-01-01', timezone='Europe/Berln'", "sales"): "time zone.*Europe/Berlin",
    BY % ("'day', '2026-02-01', '2026-01-01'", "sales"): "end .* before they start",
    BY % ("'day', '1/2/2026'", "sales"): "is not a date",
    BY % ("'day', 20260101", "sales"): "is not a date",
    BY % ("'month', '2026-01-01'", "sales"): r"finer.*Use within\(sales\)",
    BY % ("'month', '2026-01-01'", "window(sales, -1, 0)"): "window over days",
    BY % ("'month', '2026-01-01'", "within(weekly)"): "a week may lie in two months",
    KEYED % "within(weekly)": "not finer",
    KEYED % "window(shops, -1, 0)": "another dimension",
    KEYED % "window(sales, 0, -1)": "offsets",
    KEYED % "window('bad', -1, 0)": "its own key or a later one",
    KEYED % "select('bad', lambda day: [day])": "takes its own key",
    KEYED % "select(sales, 3)": "function",
    KEYED % "sales" + ", lookback=2": "Add max_age",
    KEYED % "sales" + ", lookback=0, max_age=1": "lookback=0",
    "inputs={'x': previous()}": "last_result",
}


@pytest.mark.parametrize("options", MISTAKES)
def test_a_mistake_is_refused_before_any_step(start, project, options):
    kernel = start(SALES, f"""
        @asset(partitions={{"week": periods("week", "2026-01-01")}})
        def weekly(week): called("weekly")
        @asset(partitions={{"shop": partitions(["a"])}})
        def shops(shop): called("shops")
        @asset({options})
        def bad(x, day=None): called("bad")
    """)  # fmt: skip
    with pytest.raises(UsageError) as raised:
        kernel.get()
    error, line = raised.value, len(project.read("pipeline.py").splitlines()) - 1
    assert re.search(MISTAKES[options], f"{error.error} {error.remediation}")
    assert (error.details["file"], error.details["line"]) == ("pipeline.py", line)
    assert project.calls() == []
