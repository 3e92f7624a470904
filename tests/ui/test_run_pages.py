from harness import eventually
from playwright.sync_api import expect


def test_a_run_is_watched_cancelled_and_retried(page, server, visit):
    server.project.pipeline("""
        @asset
        def quick(): print("all done here")
        @asset(inputs={"_q": quick})
        def slow(_q):
            print("waiting", flush=True); wait_for("halfway")
            print("halfway", flush=True); wait_for("finish")
    """)
    visit("run", id=server.start("slow"))
    log = page.get_by_role("log")
    expect(log).to_contain_text("waiting")
    expect(page.get_by_label("slow: Running")).to_be_visible()
    server.project.write("halfway", "")
    expect(log.locator("samp")).to_have_text(["all done here", "waiting", "halfway"])
    page.get_by_label("quick: Succeeded").click()
    expect(log.locator("samp")).to_have_text(["all done here"])
    page.get_by_role("button", name="Only quick").click()
    page.get_by_label("Search the log").fill("HALF")
    expect(log.locator("samp")).to_have_text(["halfway"])
    assert server.data("node", id="slow")["state"] == "running"

    page.get_by_role("button", name="Cancel").click()
    expect(page.locator(".title")).to_contain_text("Cancelled")
    server.project.write("finish", "")
    page.get_by_role("button", name="Retry").click()
    expect(page.locator(".title")).to_contain_text("Succeeded")
    expect(page.locator(".timeline .step")).to_have_text(["slow"])


def test_runs_are_filtered_and_a_failure_is_readable(page, server, visit, see):
    server.project.pipeline("""
        def divide(): return 1 / 0
        @asset
        def ratio(): return divide()
        @asset(inputs={"r": ratio})
        def percent(r): pass
        @asset
        def fine(): pass
    """)
    server.run("percent")
    visit("runs")
    server.project.get("fine")
    rows = page.locator(".page > .card tbody tr")
    expect(rows.first).to_contain_text("Get fine")
    page.get_by_label("Started by").select_option(label="Command line")
    expect(rows).to_have_count(1)
    page.get_by_label("Status").select_option("failed")
    expect(page.get_by_text("No run matches")).to_be_visible()
    page.get_by_label("Started by").select_option("")
    for part in "ERCEN", "ratio":  # Of the target, and of the step that failed.
        page.get_by_label("Search runs").fill("no such thing")
        expect(rows).to_have_count(0)
        page.get_by_label("Search runs").fill(part)
        see(rows, "Get percent", "Failed", "division by zero")
    rows.get_by_role("link").click()
    expect(page.locator(".failure .message")).to_have_text("ZeroDivisionError: division by zero")
    expect(page.locator(".traceback .frame")).to_contain_text(["in ratio", "in divide"])
    expect(page.get_by_label("percent: Skipped")).to_be_visible()


def test_schedules_pause_resume_and_fold_their_idle_ticks(page, server, visit):
    server.project.pipeline("""
        @sensor(name="every/second #1", freshness=Schedule("* * * * * *"))
        def pulse(): return 1
        @task(freshness=Schedule("* * * * * *", max_failures=1))
        def doomed(): raise ValueError
    """)
    visit("schedules")
    expect(page.get_by_role("row", name="doomed")).to_contain_text("Failing")
    expect(page.get_by_role("row", name="doomed")).to_contain_text("1 of 1")
    row = page.get_by_role("row", name="every/second #1")
    expect(row).to_contain_text("Succeeded")
    row.get_by_role("button", name="Pause").press("Enter")
    expect(row).to_contain_text("Paused")
    assert [job["paused"] for job in server.http.get("/schedule").json()] == [True, False]
    page.keyboard.press("Enter")  # The focus has survived the update.
    expect(row).to_contain_text("Active")

    eventually(lambda: server.http.get("/runs?command=poll").json()["runs"])
    visit("runs", search="every/second #1")
    idle = page.get_by_role("link", name="Idle tick")
    expect(idle).to_have_count(0)
    page.get_by_role("button", name="idle tick").click()
    expect(idle.first).to_be_visible()
    page.get_by_role("button", name="Fold idle ticks").click()
    expect(idle).to_have_count(0)


def test_a_ticks_retry_runs_the_rest_under_its_timeout(page, server, visit, see):
    server.project.pipeline("""
        @task
        def export(): called("export")
        @task(inputs={"e": export}, freshness=Schedule("* * * * * *", max_failures=1))
        def upload(e):
            assert unseen("online"), "offline"
            called("upload"), wait_for("never")
    """)
    failed = "/runs?status=failed&search=upload"
    [tick] = eventually(lambda: server.http.get(failed).json()["runs"])
    server.http.post("/schedule/upload/pause").raise_for_status()
    server.project.edit("max_failures=1", "timeout_seconds=1")
    server.project.write("online", "yes")
    visit("run", id=tick["run_id"])
    see(retry := page.get_by_role("button", name="Retry"))
    retry.click()
    see(page.locator("main .notice").first, "timed out after 1s")
    assert server.project.calls() in (["export"], ["export", "upload"])  # It may not get that far.
