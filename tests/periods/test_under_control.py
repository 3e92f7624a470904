"""Trials, rollbacks, retries and `accept`, on periods, batched calls and incremental assets."""

import pytest

from barca import BarcaError, Kernel


def last_run(kernel):
    return kernel.history(1)[0]["run_id"]


def test_each_run_of_a_growing_node_is_recalled_with_its_own_keys(project, start, clock):
    kernel = start("""
        @asset(partitions={"day": periods("day", start="2026-01-08")})
        def sales(day): return unseen("moment")
    """)
    had = {}
    for day, options in [
        (11, {}),
        (12, {}),
        (12, {"partition": "day=2026-01-09", "refresh": ["sales"]}),
        (14, {"partition": "day=2026-01-10.."}),
        (14, {}),
        (14, {}),
    ]:
        clock.set(f"2026-01-{day}T12:00"), project.write("moment", str(len(had)))
        values = kernel.get("sales", **options)
        had[last_run(kernel)] = values
    for run, values in had.items():
        assert list(kernel.get("sales", at=run).items()) == list(values.items())
    kernel.pin("sales", at=next(iter(had)), partition="day=2026-01-09..latest")
    assert list(kernel.get("sales").values()) == ["0", "0", "0", "1", "3", "3"]


def test_a_run_is_not_recalled_with_keys_that_its_node_had_lost(project, start):
    kernel = start("""
        @asset(partitions={"day": periods("day", "2026-01-01", "2026-01-05")})
        def sales(day): return day.day
    """)
    kernel.get("sales"), project.edit("01-05", "01-02"), kernel.get("sales")
    assert list(kernel.get("sales", at=last_run(kernel)).values()) == [1, 2]


def test_a_period_that_has_ended_since_is_not_accepted(project, start, clock):
    kernel = start("""
        TIMEOUT = 10
        @asset(partitions={"day": periods("day", start="2026-01-10", partial=True)})
        def sales(day): return TIMEOUT and unseen("moment")
    """)
    project.write("moment", "noon"), kernel.get("sales")
    project.write("moment", "next day"), project.edit("= 10", "= 30"), clock.set("2026-01-12T12:00")
    assert kernel.accept("sales")["stale_keys"] == ["day=2026-01-11"]
    assert list(kernel.get("sales").values()) == ["noon", "next day", "next day"]


def test_a_batched_call_is_one_step(project, start, monkeypatch):
    monkeypatch.setenv("API_KEY", "s3cr3t-value")
    project.write("barca.toml", "limits.api = 1")
    kernel = start("""
        import barca
        @asset(partitions={"n": partitions([1, 2, 3])}, batch="all", params=["times"], limit="api")
        def rows(n, times=1):
            if barca.context().attempt == 1:
                raise barca.RetryAfter(0)
            called(n), barca.context().note(keys=len(n))
            broken = Failed(barca.secret("API_KEY"))
            return {key: broken if str(key) == unseen("broken") else key * times for key in n}
    """)
    project.write("broken", "2")
    with pytest.raises(BarcaError, match=r"BatchKeyFailed: \*\*\*"):
        kernel.get("rows", params={"times": 10}, refresh=["rows"])
    project.write("broken", "")
    assert list(kernel.retry().values()) == [10, 20, 30]
    assert project.all_calls() == ["[1, 2, 3]", "[2]"]
    assert [each["notes"]["keys"] for each in kernel.compare("rows")["results"]] == [1, 3, 3]
    assert list(kernel.get("rows").values()) == [1, 2, 3]


def test_a_trial_or_a_branch_adds_nothing_to_an_incremental_asset(project, start):
    kernel = start("""
        @sensor
        def news(): return unseen("news")
        @asset(inputs={"item": news, "seen": last_result()}, params=["mark"])
        def log(item, seen, mark=""): return (seen or "") + item + mark
    """)
    for news in "ab":
        project.write("news", news), kernel.get("log")
    assert kernel.get("log", params={"mark": "!"}) == "b!"
    with Kernel(project.root, executor="inline", env="branch") as branch:
        assert branch.get("log", defer="default") == "ab"
        project.write("news", "c")
        assert branch.get("log", defer="default") == "abc"
    project.write("news", "d")
    assert kernel.get("log") == "abd"


def test_a_deferred_key_reaches_the_windows_below(project, start):
    kernel = start("""
        DAYS = periods("day", "2025-01-01", "2025-01-03")
        @asset(partitions={"day": DAYS})
        def sales(day): return open("amount").read()
        @asset(partitions={"day": DAYS}, inputs={"near": window(sales, -1, 0)})
        def recent(day, near): return "".join(near.values())
    """)
    project.write("amount", "a"), kernel.get("recent"), project.write("amount", "b")
    with Kernel(project.root, executor="inline", env="prod") as prod:
        prod.get("sales")
    assert list(kernel.get("recent", defer="prod").values()) == ["b", "bb", "bb"]


def test_keys_that_another_consumer_has_loaded_are_collected_in_order(start):
    kernel = start("""
        @asset(partitions={"n": partitions(list("abcdefghijkl"))})
        def raw(n): return n
        @asset(partitions={"n": partitions_from(raw)})
        def upper(n, raw): return raw.upper()
        @asset(inputs={"_upper": collect(upper), "letters": collect(raw)})
        def word(_upper, letters): return "".join(letters)
    """)
    kernel.get("raw")
    assert kernel.get("word") == "abcdefghijkl"
