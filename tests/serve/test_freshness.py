"""What a tick runs, and what it leaves alone."""

import shutil
from threading import Thread

import pytest
from harness import eventually

from barca import Kernel, hookimpl
from barca.rules import FreshnessPolicy

FEED = """
    @sensor(freshness=Schedule("* * * * *"))
    def feed():
        return False, unseen("feed", "1")
"""
ORDERS = (
    FEED
    + """
    @asset(inputs={"f": feed})
    def orders(f):
        called("orders"); return f
    @asset(inputs={"o": orders})
    def summary(o):
        called("summary"); return o
    @task(inputs={"o": orders})
    def send(o):
        called("send")
    @task(inputs={"_s": send})
    def confirm(_s):
        called("confirm")
    @asset
    def apart():
        called("apart")
"""
)
BASELINE = (
    FEED
    + """
    @asset(inputs={"f": feed}, freshness=Manual)
    def baseline(f):
        called("baseline"); return f + unseen("noise")
    @asset(inputs={"b": baseline, "f": feed})
    def report(b, f):
        called(f"report {b} {f}"); return b + f
    @task(inputs={"b": baseline})
    def publish(b):
        called(f"publish {b}")
"""
)


def statuses(run):
    return {target["id"].partition(":")[2]: target["status"] for target in run["targets"]}


def test_a_tick_is_one_run_that_follows_changes_only(project, serve):
    project.pipeline(ORDERS)
    server = serve()
    run = server.tick()
    assert project.calls() == ["confirm", "orders", "send", "summary"]
    assert statuses(run) == dict.fromkeys("feed orders summary send confirm".split(), "success")
    assert (run["triggered_by"], run["schedule_id"]) == ("schedule", "pipeline.py:feed")
    assert run["scheduled_at"] == "2026-06-01T12:01:00Z"
    assert server.get("/runs")["total"] == 1

    assert server.tick()["steps_executed"] == 1
    assert project.calls() == []
    project.write("feed", "2"), server.tick()
    assert project.calls() == ["confirm", "orders", "send", "summary"]
    project.write("feed", "1"), server.tick()
    assert project.calls() == ["confirm", "send"]


def test_a_restart_fires_no_task_again(project, serve):
    project.pipeline(ORDERS)
    first = serve()
    first.tick(), first.stop(), project.calls()
    assert serve().tick()["status"] == "success"
    assert project.calls() == []


def test_a_task_fires_after_the_task_above_it_was_run_by_hand(project, serve):
    project.pipeline(ORDERS)
    server = serve()
    server.tick(), server.run("send", command="run"), project.calls()
    server.tick()
    assert project.calls() == ["confirm"]


def test_an_edit_is_picked_up_at_the_next_tick_and_not_before(project, serve):
    project.pipeline(ORDERS)
    server = serve(watch=True)
    server.tick(), project.calls()
    project.edit('called("summary")', 'called("new summary")')
    project.edit('called("confirm")', 'called("new confirm")')
    project.edit('called("send")', 'called("send")  # Only a comment.')
    server.service.source.load(), server.tick(10)
    assert project.calls() == []
    server.tick()
    assert project.calls() == ["new confirm", "new summary"]


def test_manual_pins_itself_and_only_itself(project, serve):
    project.pipeline(BASELINE)
    server = serve()
    run = server.tick()
    assert run["status"] == "success"
    assert statuses(run) == {"feed": "success", "report": "blocked", "publish": "blocked"}
    assert project.calls() == []

    server.run("baseline", refresh=["baseline"]), server.tick()
    assert project.calls() == ["baseline", "publish 1", "report 1 1"]
    project.write("feed", "2"), server.tick()
    assert project.calls() == ["report 1 2"]
    server.run("baseline", refresh=["baseline"]), server.tick()
    assert project.calls() == ["baseline", "publish 2", "report 2 2"]
    project.write("noise", "x"), server.run("baseline", refresh=["baseline"]), server.tick()
    assert project.calls() == ["baseline", "publish 2x", "report 2x 2"]


def test_manual_on_the_command_line(project):
    project.pipeline(BASELINE)
    assert "barca get baseline --refresh baseline" in project.error("get", "report")
    project.get("baseline", "--refresh", "baseline")
    project.write("feed", "2")
    done = project.barca("get", "report", "-o", "value")
    assert done.stdout.strip() == '"12"'
    assert "baseline is Manual and stale" in done.stderr
    assert project.get("report", "--refresh", "baseline") == "22"


def test_only_the_short_route_unpins_and_only_its_target(project, serve):
    project.pipeline(BASELINE)
    server = serve()
    assert server.http.post("/get/report").status_code == 400
    assert server.finished(server.post("/get/baseline"))["outcome"]["final_output"] == "1"
    project.write("feed", "2"), project.calls()
    for path in ("/get/report", "/run/publish", "/run"):
        assert server.finished(server.post(path))["status"] == "success"
    assert server.run("baseline")["outcome"]["final_output"] == "1"
    assert project.calls() == ["publish 1", "report 1 2"]
    assert server.finished(server.post("/get/baseline"))["outcome"]["final_output"] == "2"


@pytest.fixture
def kernel(project):
    with Kernel(project.root) as kernel:
        yield kernel


def test_inputs_outside_the_reach(project, kernel):
    project.write("rate", "a")
    project.pipeline(
        FEED
        + """
    @asset
    def rate():
        called("rate"); return open("rate").read()
    @asset(inputs={"r": rate}, freshness=Schedule("0 0 1 1 *"))
    def yearly(r):
        called("yearly"); return r * 1_000_000
    @asset(inputs={"f": feed, "r": rate, "y": yearly})
    def joined(f, r, y):
        called(f"joined {r} {y[0]}")
    """
    )
    kernel.tick("feed").check()
    assert project.calls() == ["joined a a", "rate", "yearly"]
    project.write("rate", "b"), kernel.tick("feed").check()
    assert project.calls() == ["joined b a", "rate"]
    for name, _, _ in list(kernel.artifacts.entries()):
        kernel.artifacts.delete(name)
    kernel.tick("feed").check()
    assert project.calls() == ["joined b b", "yearly"]


def test_tasks_outside_the_reach(project, kernel):
    project.pipeline("""
    @task
    def above(): called("above")
    @task(inputs={"_a": above}, freshness=Schedule("* * * * *"))
    def job(_a): called("job")
    @task
    def beside(): called("beside")
    @task(inputs={"_j": job, "_b": beside})
    def below(_j, _b): called("below")
    @task(inputs={"_j": job}, freshness=Manual)
    def by_hand(_j): called("by_hand")
    """)
    report = kernel.tick("job").check()
    assert report.target_status("pipeline.py:below") == "blocked"
    assert project.calls() == ["above", "job"]
    kernel.run("beside"), kernel.tick("job").check()
    assert project.calls() == ["above", "below", "beside", "job"]


def test_a_branch_is_not_a_run_of_its_task(project, kernel):
    project.pipeline(
        FEED
        + """
    @task(inputs={"f": feed})
    def send(f): called(f"send {f}")
    @task
    def fan(): parallel_map(send, ["1"])
    """
    )
    kernel.run("fan"), kernel.tick("feed").check()
    assert project.calls() == ["send 1", "send 1"]
    kernel.run("fan"), kernel.tick("feed").check()
    assert project.calls() == ["send 1"]


def test_partitioned_tasks_fire_and_manual_nodes_pin_per_key(project, kernel):
    project.pipeline(
        FEED
        + """
    @asset(inputs={"f": feed})
    def sizes(f):
        return dict(pair.split("=") for pair in f.split())
    @task(partitions={"k": partitions_from(sizes)})
    def send(k, sizes): called(f"send {k}")
    @asset(partitions={"k": partitions(["a", "b"])}, inputs={"f": feed}, freshness=Manual)
    def model(k, f): return f
    @task(partitions={"k": partitions_from(model)})
    def publish(k, model): called(f"publish {k}")
    """
    )
    project.write("feed", "a=1 b=1"), kernel.tick("feed").check()
    assert project.calls() == ["send a", "send b"]
    kernel.get("model", refresh="model", partition="k=a")
    project.write("feed", "a=1 b=2 c=1"), kernel.tick("feed").check()
    assert project.calls() == ["publish a", "send b", "send c"]
    kernel.get("model", refresh="model", partition="k=b"), kernel.tick("feed").check()
    assert project.calls() == ["publish b"]
    kernel.tick("feed").check()
    assert project.calls() == []


def test_coinciding_ticks_and_a_request_share_steps_and_tasks(project, serve):
    project.pipeline("""
    @sensor(freshness=Schedule("* * * * *"))
    def a(): called("poll")
    @sensor(freshness=Schedule("* * * * *"))
    def b(): return 2
    @asset(inputs={"a": a, "b": b})
    def both(a, b):
        called("both"); wait_for("go")
    @task(inputs={"x": both}, partitions={"k": partitions(["x", "y"])})
    def send(k, x): called(k)
    """)
    server = serve()
    server.advance()
    request = server.post(targets=["both"])
    eventually(lambda: project.all_calls().count("poll") == 3)
    project.write("go", ""), server.service.scheduler.join()
    assert server.finished(request)["status"] == "success"
    assert project.calls() == ["both", "poll", "poll", "poll", "x", "y"]


def test_a_plugin_can_add_a_policy_with_ticks(project, serve):
    project.pipeline("""
    from barca.nodes import Freshness
    @task(freshness=Freshness("every", seconds=7))
    def job(): called("job")
    """)

    class Every(FreshnessPolicy):
        follows = passes = False

        def next_fire(self, settings, after):
            step = settings["seconds"]
            return after.fromtimestamp((after.timestamp() // step + 1) * step, after.tzinfo)

    class Plugin:
        @hookimpl
        def barca_freshness_policies(self):
            return {"every": Every()}

    server = serve(plugins=[Plugin()])
    server.tick(7), server.tick(7), server.tick(0)
    assert project.calls() == ["job", "job"]


def test_ticks_go_on_after_the_store_is_deleted(project, serve):
    project.pipeline(ORDERS)
    server = serve()
    server.tick(), project.calls()
    shutil.rmtree(project.root / ".barca")
    server.advance(0)
    assert server.tick()["status"] == "success"
    assert project.calls() == ["confirm", "orders", "send", "summary"]


def test_a_slow_tick_does_not_fire_with_a_value_that_a_later_tick_has_replaced(project, serve):
    project.pipeline("""
    @sensor(freshness=Schedule("* * * * *"))
    def feed(): return unseen("feed")
    @asset(freshness=Schedule("0 0 1 1 *"))
    def slow():
        called("slow"); wait_for("go"); return open("data").read()
    @task(inputs={"f": feed, "s": slow})
    def send(f, s): called(f + s)
    """)
    project.write("feed", "a"), project.write("data", "1"), project.write("go", "")
    server = serve()
    server.tick(), project.calls(), (project.root / "go").unlink(), project.write("data", "2")
    held = Thread(target=server.kernel.tick, args=("slow",))
    polls = []
    server.kernel.subscribe(polls.append)
    held.start()
    eventually(lambda: any(e.type == "step_finished" for e in polls))
    project.write("feed", "b"), server.tick()
    project.write("go", ""), held.join(), server.tick()
    assert project.calls() == ["b1", "b2", "slow"]
