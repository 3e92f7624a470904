"""Trials, rollback, accepted edits, retries, progress, limits and snapshots."""

from harness import Receiver
from playwright.sync_api import expect


def confirm(page, label, reason=""):
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Reason").fill(reason)
    dialog.get_by_role("button", name=label).click()
    expect(dialog).to_be_hidden()


def test_a_trial_is_compared_and_a_result_is_rolled_back(page, server, visit, see, refusals):
    server.project.pipeline("""
        import barca
        from typing import Literal
        @asset(params=["scale"])
        def samples(scale=1): return scale
        @asset(inputs={"n": samples}, params=["lr", "solver"])
        def fitted(n, lr: float = 0.1, solver: Literal["sgd", "adam"] = "sgd"):
            barca.context().note(score=int(unseen("score")), id=2**60 + 1)
            return f"{unseen('score')} {n} {lr} {solver}"
    """)
    for score in "7", "3":
        server.project.write("score", score)
        server.run("fitted", refresh=["fitted"])
    visit("node", id="fitted")
    page.get_by_role("button", name="Try parameters").click()
    page.get_by_label("lr").fill("fast")
    page.get_by_label("solver").select_option("adam")
    page.get_by_label("samples.scale").fill("2")
    see(start := page.get_by_role("button", name="Start the trial"))
    start.click()
    see(page.get_by_role("dialog"), "float", "fast")
    page.get_by_label("lr").fill("0.5")
    start.click()
    see(page.locator(".toast"), "Succeeded: get fitted with lr=0.5, solver=adam, scale=2")

    def row(name):
        return page.locator(".comparison").get_by_role("row", name=name).first.locator("td")

    expect(row("lr parameter")).to_have_text(["0.5", "0.1", "0.1"])
    expect(row("Value")).to_have_text(["3 2 0.5 adam", "3 1 0.1 sgd", "7 1 0.1 sgd"])
    expect(row("id note").first).to_have_text(str(2**60 + 1))
    see(plot := page.get_by_role("img", name="score: 3 to 7"))
    heights = [dot.get_attribute("cy") for dot in plot.locator("circle").all()]
    assert heights == ["0%", "100%", "100%"]
    page.get_by_label("Compare").first.uncheck()
    expect(row("score note")).to_have_text(["3", "7"])
    standings = page.locator("tbody .badge")
    expect(standings).to_have_text(["Trial", "Current", "Superseded"])

    see(roll_back := page.get_by_role("button", name="Roll back"))
    roll_back.click()
    confirm(page, "Roll back", "it scored better")
    expect(standings).to_have_text(["Trial", "Superseded", "Pinned"])
    see(page.locator("main .notice", has_text="Pinned at run"), "it scored better")
    page.get_by_role("link", name="Overview").click()
    expect(page.locator(".value")).to_have_text("7 1 0.1 sgd")
    expect(page.get_by_role("button", name="Refresh")).to_have_count(0)
    page.get_by_role("button", name="Unpin").click()
    confirm(page, "Unpin")
    expect(page.locator(".value")).to_have_text("3 1 0.1 sgd")


def test_an_edit_and_a_move_are_accepted_and_one_key_is_pinned(page, server, visit, see):
    project = server.project
    project.pipeline("""
        @asset(partitions={"k": partitions(["x,y", "z"])})
        def costly(k): called(k)
    """)
    server.run("costly"), project.calls()
    project.edit("called(k)", "called(str(k))")
    visit("node", id="costly", tab="results")
    page.get_by_role("button", name="Accept the edit").click()
    confirm(page, "Accept the edit", "harmless")
    see(page.locator("main .notice", has_text="accepted"), "2 keys", "harmless")
    expect(page.locator(".title .badge")).to_have_text("Fresh")

    (project.root / "pipeline.py").rename(project.root / "elsewhere.py")
    visit("node", id="elsewhere.py:costly", tab="results")
    see(accept := page.get_by_role("button", name="Accept the move"))
    accept.click()
    confirm(page, "Accept the move")
    expect(page.locator(".title .badge")).to_have_text("Fresh")
    page.get_by_role("row", name="k=x,y").get_by_role("button", name="Pin").click()
    confirm(page, "Pin")
    assert server.data("node", id="costly")["pinned"]["keys"] == ["k=x,y"]
    assert project.calls() == []
    visit("runs", search="costly")
    page.get_by_role("link", name="Pin costly").click()
    expect(page.locator(".title")).to_have_text("Pin costlySucceeded")  # With no button.


def test_a_retry_runs_only_the_key_whose_refresh_failed(page, server, visit, see):
    server.project.pipeline("""
        @asset(partitions={"k": partitions([1, 2])})
        def patchy(k):
            called(k)
            assert k == 1 or not unseen("outage")
    """)
    server.run("patchy"), server.project.write("outage", "yes")
    visit("run", id=(failed := server.run("patchy", refresh=["patchy"])))
    server.project.calls(), server.project.write("outage", "")
    see(retry := page.get_by_role("button", name="Retry"))
    retry.click()
    see(page.locator(".title"), "Succeeded")
    see(page.locator(".figures").get_by_role("link", name=failed))
    assert server.project.calls() == ["2"]


def test_progress_and_who_holds_a_limit_and_who_waits(page, server, visit, see):
    server.project.pipeline("""
        import barca
        @asset(limit="api")
        def holder():
            barca.context().progress(3, 10); wait_for("further")
            barca.context().progress(10, 10); wait_for("let go")
        @asset(limit="api")
        def waiter(): pass
    """)
    server.start("holder")
    visit("graph", node="pipeline.py:holder")
    see(page.locator(".panel .notice"), "3 of 10")
    waiting = server.start("waiter")
    visit("runs")
    see(page.locator(".limits tbody tr"), "api", "1 of 1holderwaiter")
    visit("run", id=waiting)
    see(notice := page.locator("main .notice"), "Waiting for the limit api: waiter")
    notice.get_by_role("link", name="holder").click()
    server.project.write("further", "")
    see(page.get_by_label("holder: Running"), "10 of 10")
    server.project.write("let go", "")
    server.http.get(f"/runs/{waiting}/events")


def test_a_snapshot_says_of_what_and_how_old(page, server, visit, see):
    with Receiver() as source:
        server.project.pipeline(f"""
            import http.client
            @asset
            def fetched():
                (connection := http.client.HTTPConnection(*{source.server_address})).request("GET", "/")
                return connection.getresponse().status
        """)
        server.run("fetched")
    visit("graph", node="pipeline.py:fetched")
    expect(page.locator(".node")).to_contain_text("snapshot, ")
    see(page.locator(".panel .notice", has_text="A snapshot of 127.0.0.1").locator("time"))
