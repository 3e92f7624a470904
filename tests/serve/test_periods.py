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
