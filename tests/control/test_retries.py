"""`retry`, `Abort` and `RetryAfter`."""

import pytest
from harness import eventually

from barca import BarcaError

CHARGES = """
    @task(partitions={"who": partitions(["ann", "bob"])})
    def charge(who):
        assert who not in unseen("declined")
        called(f"charge {who}")
        return len(who)
    @task(inputs={"amounts": collect(charge)})
    def report(amounts):
        assert not unseen("down")
        called("report")
        return sum(amounts)
"""


def fails(function, *arguments, **options):
    with pytest.raises(BarcaError) as caught:
        function(*arguments, **options)
    assert caught.value.code == 1, caught.value
    return caught.value.error


def test_a_run_and_its_retries_do_each_thing_once(project, kernel, last_run, refused):
    project.pipeline(CHARGES), project.write("declined", "bob"), project.write("down", "1")
    assert "no run to retry" in refused(kernel.retry)
    fails(kernel.run, "report")
    first = last_run()
    project.write("declined", "")
    fails(kernel.retry)
    assert project.calls() == ["charge ann", "charge bob"]
    project.edit("return len(who)", "return 0"), project.write("down", "")
    assert (kernel.retry(first), project.calls()) == (6, ["report"])
    assert kernel.history(1)[0]["retry_of"] == first
    assert (kernel.retry(first), kernel.retry(), project.calls()) == (6, 6, [])
    assert kernel.run("report") == 0 and len(project.calls()) == 3


def test_two_retries_of_a_killed_run_finish_it_once(project, kernel):
    project.pipeline(CHARGES)
    project.edit('assert not unseen("down")', 'called("began"), wait_for("go")')
    killed = project.start("run", "report")
    eventually(lambda: "began" in project.all_calls())
    killed.kill(), killed.wait(), project.calls()
    run = kernel.history(1)[0]["run_id"]
    retries = [project.start("retry", run) for _ in range(2)]
    eventually(lambda: project.all_calls().count("began") > 1)
    project.write("go", "")
    assert [retry.wait(60) for retry in retries] == [0, 0]
    assert project.calls() == ["began", "report"]


def test_a_refresh_is_finished_with_its_options(project, kernel):
    project.pipeline("""
        @asset(partitions={"n": partitions([1, 2, 3])}, params=["times"])
        def raw(n, times=1):
            assert str(n) != unseen("broken")
            called(n * times)
            return n * times
    """)
    kernel.get("raw"), project.calls()
    for params, times in ({}, 1), ({"times": 2}, 2):
        project.write("broken", "2")
        fails(kernel.get, "raw", refresh=["raw"], partition="n=1..2", params=params)
        assert project.calls() == [str(times)]
        project.write("broken", "")
        assert kernel.retry() == {"n=1": times, "n=2": 2 * times}
        assert project.calls() == [str(2 * times)]


def test_a_tick_is_finished_with_what_its_sensor_saw(project, kernel):
    project.pipeline("""
        @sensor(freshness=Schedule("* * * * *"))
        def feed(): called("poll"); return unseen("feed")
        @task(inputs={"news": feed})
        def first(news): called(f"first {news}"); return news
        @task(inputs={"news": first})
        def second(news): assert not unseen("down"); called(f"second {news}")
    """)
    project.write("feed", "a"), project.write("down", "1")
    assert kernel.tick("feed").error and project.calls() == ["first a", "poll"]
    project.write("feed", "b"), project.write("down", "")
    kernel.retry()
    assert project.calls() == ["second a"]


def test_abort_and_retry_after(project, kernel):
    project.pipeline("""
        import barca
        @asset(retries=5)
        def hopeless(): called("hopeless"); raise barca.Abort("the account is closed")
        @asset
        def patient():
            called(attempt := barca.context().attempt)
            if attempt < 3:
                raise barca.RetryAfter(0.01)
            return attempt
        @asset
        def endless(): called("endless"); raise barca.RetryAfter(0, at_most=2)
    """)
    assert "the account is closed" in fails(kernel.get, "hopeless")
    assert (kernel.get("patient"), project.calls()) == (3, ["1", "2", "3", "hopeless"])
    assert "tried again" in fails(kernel.get, "endless") and len(project.calls()) == 3


def test_a_step_that_waits_holds_no_worker_and_no_place(project):
    project.write("barca.toml", "[limits]\napi = 1\n[execution]\npool_size = 1")
    project.pipeline("""
        import barca
        @asset(limit="api")
        def a(): called("a"); raise barca.RetryAfter(3600)
        @asset
        def then(): wait_for(".witness")
        @asset(inputs={"_then": then}, limit="api")
        def b(_then): called("b")
    """)
    project.start("get")
    eventually(lambda: project.all_calls() == ["a", "b"])


def test_a_task_that_was_renamed_is_not_repeated(project, kernel, refused):
    project.pipeline(CHARGES), project.write("declined", "bob"), project.write("down", "")
    fails(kernel.run, "report")
    project.write("declined", ""), project.calls()
    project.pipeline(CHARGES.replace("charge", "bill"))
    assert "--from pipeline.py:charge" in refused(kernel.retry)
    kernel.accept("bill", from_id="pipeline.py:charge")
    assert (kernel.retry(), project.calls()) == (6, ["bill bob", "report"])
