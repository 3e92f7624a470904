"""Periods and batches under a server: ticks, and backfills over HTTP."""

from harness import eventually

PIPELINE = """
    from barca import Failed, periods, window
    DAYS = periods("day", "2026-05-29")
    @asset(partitions={"day": DAYS, "shop": partitions(["a", "b"])}, batch=1, freshness=Schedule("5 0 * * *", batch="all"))
    def sales(day, shop):
        called(len(day))
        wait_for("go")
        return {key: Failed("closed") if f"{key[0].day}{key[1]}" in unseen("closed") else 1 for key in zip(day, shop)}
    @asset(partitions={"day": DAYS, "shop": partitions(["a", "b"])}, inputs={"near": window(sales, -1, 0)})
    def recent(day, shop, near): return len(near)
"""


def test_a_tick_computes_the_periods_that_have_ended(project, serve):
    project.pipeline(PIPELINE), project.write("go", "")
    api = serve()
    assert (api.tick(13 * 3600)["steps_executed"], project.calls()) == (16, ["8"])
    assert (api.tick(24 * 3600)["steps_executed"], project.calls()) == (4, ["2"])


def test_a_backfill_over_http(project, serve):
    project.pipeline(PIPELINE), project.write("closed", "29b 31a")
    api = serve()
    started = api.post(targets=["sales"], partition={"day": "2026-05-29.."}, batch={"sales": 6})
    path = f"/runs/{started['run_id']}"
    eventually(lambda: (api.get(path)["progress"] or {}).get("total") == 6)
    project.write("go", "")
    assert (api.finished(started)["status"], project.calls()) == ("failed", ["6"])
    assert api.get(path)["progress"] is None
    project.write("closed", "")
    again = api.run("sales", failed=True)["outcome"]["final_output"]
    assert again == {"day=2026-05-29,shop=b": 1, "day=2026-05-31,shop=a": 1}
    exact = [{"day": "2026-05-29", "shop": "a"}, {"day": "latest", "shop": ["b"]}]
    found = api.run("recent", partition=exact)["outcome"]["final_output"]
    assert found == {"day=2026-05-29,shop=a": 1, "day=2026-05-31,shop=b": 2}
    assert api.http.post("/runs", json={"batch": "some"}).status_code == 400


def test_an_unknown_key_is_refused_before_there_is_a_run(project, serve):
    project.pipeline(PIPELINE + """
    @asset(partitions={"day": partitions_from(sales)})
    def derived(day): pass
    """)  # fmt: skip
    api = serve()
    for target in "sales", "derived":
        for partition in "day=2026-05-28", "day=2030-01-01", "day=soon", "day=latest,2026-13-01":
            reply = api.http.post("/runs", json={"targets": [target], "partition": partition})
            assert (reply.status_code, "has no key" in reply.text) == (400, True), reply.text
    assert api.http.post("/runs", json={"partition": "shop=c"}).status_code == 400
    assert api.get("/runs")["runs"] == []


def test_pages_and_previews_do_not_wait_for_busy_workers(project, serve):
    project.pipeline("""
        @asset
        def made(): return {1, 2}
        @asset(partitions={"n": partitions([1, 2])})
        def slow(n): called(n), wait_for("go")
    """)
    server = serve()
    server.run("made")
    run, started = server.post(targets=["slow"]), []
    eventually(lambda: started.extend(project.calls()) or len(started) == 2)
    computed = '@asset(partitions={"n": partitions(sorted(os.listdir("."))[:1])})\ndef late(n): ...'
    project.pipeline(f"import os\n{computed}", "late.py")
    states = {node["name"]: node for node in server.get("/state")}
    assert (states["slow"]["state"], states["late"]["partitions"]["total"]) == ("running", 1)
    assert server.get("/ui/api/preview", id="made")["text"] == "{1, 2}"
    project.write("go", "")
    assert server.finished(run)["status"] == "success"
