"""Pages say what `barca status` says, when something has gone wrong above all."""

import re
import signal
from datetime import UTC, datetime, timedelta

from harness import eventually
from playwright.sync_api import expect


def test_a_failed_refresh_shows_beside_the_result_that_stands(page, server, visit, see):
    server.project.pipeline("""
        @asset
        def retrained():
            assert not unseen("no data"), "the data is gone"
            return "the good model"
    """)
    server.run("retrained")
    server.project.write("no data", "yes")
    visit("node", id="retrained")
    page.get_by_role("button", name="Refresh").click()
    see(toast := page.locator(".toast"), "Failed: refresh retrained", "the data is gone")
    see(page.locator(".title .badge"), "Failed")
    see(page.locator("main .notice"), "the data is gone", "earlier result still stands")
    see(page.locator(".value"), "the good model")
    toast.get_by_role("link", name="View the traceback").click()
    see(page.locator(".traceback"), "in retrained")


def test_an_undo_shows_the_value_that_get_serves_and_edits_every_cause(page, server, visit, see):
    project = server.project
    project.pipeline("""
        @asset(description="As it was.")
        def blended(): return open("left").read() + open("right").read()
    """)
    project.write("right", "b")
    for text in "a", "changed":
        project.write("left", text)
        server.run("blended")
    project.write("left", "a")
    visit("node", id="blended")
    see(page.locator(".title .badge"), "Fresh")
    see(page.locator(".value"), "ab")
    page.get_by_role("link", name="Results").click()
    expect(page.locator("tbody .badge")).to_have_text(["Superseded", "Current"])

    project.write("left", "c"), project.write("right", "d")
    project.edit("As it was.", "As it is.")
    page.get_by_role("link", name="Definitions").click()
    see(page.locator(".notice"), "File left changed", "File right changed")
    see(page.locator("pre"), "As it is.")


def test_a_table_keeps_its_index_and_its_spaces(page, server, visit, see):
    server.project.pipeline("""
        @asset
        def by_year():
            import pandas
            return pandas.DataFrame({"text": ["a  b"], "x": [float("inf")]}, index=[2024])
    """)
    server.run("by_year")
    visit("node", id="by_year")
    see(page.locator(".data td.index"), "2024")
    assert page.locator(".data td").all_inner_texts() == ["2024", "a  b", "inf"]


def test_a_focused_node_is_broken_moved_and_deleted(page, server, visit, see, refusals):
    project = server.project
    project.pipeline("@asset\ndef base(): pass", "base.py")
    code = "from base import base\n@asset(inputs={'b': base})\ndef brittle(b): pass\n"
    project.pipeline(code)
    run = server.run("brittle")
    visit("graph", focus="pipeline.py:brittle", node="pipeline.py:brittle")
    project.pipeline(code + "def (")
    see(page.locator(".graph > .notices"), "pipeline.py:7")
    see(page.locator(".panel .badge"), "Broken")
    expect(page.locator(".node")).to_have_count(2)
    page.get_by_role("link", name="Open details").click()
    see(page.locator(".title"), "Broken")
    see(page.locator(".notice"), "pipeline.py:7")
    visit("run", id=run)
    page.get_by_role("button", name="Run again").click()
    see(page.locator(".toast"), "brittle did not load", "pipeline.py:7")

    (project.root / "pipeline.py").unlink()
    project.pipeline(code, "moved.py")
    visit("graph", focus="pipeline.py:brittle")
    see(page.locator(".graph > .notices"), "no node is named 'pipeline.py:brittle'")
    expect(page.get_by_label("brittle, Never run")).to_be_attached()
    visit("node", id="moved.py:brittle")
    see(trail := page.locator(".notice", has_text="moved from"))
    trail.get_by_role("link").click()
    see(page.locator(".title"), "Inactive")
    see(page.locator(".notice", has_text="moved to"), "moved.py:brittle")


def test_a_command_line_run_shows_its_step_in_progress(page, server, visit, see):
    server.project.pipeline("@asset\ndef lengthy(): wait_for('never')")
    command = server.project.start("get", "lengthy")
    visit("graph", node="pipeline.py:lengthy")
    see(page.locator(".panel .badge"), "Running")
    page.get_by_role("link", name="View run").click()
    see(page.get_by_label("lengthy: Running"))
    command.send_signal(signal.SIGINT)
    see(page.get_by_label("lengthy: Cancelled"))


def test_a_killed_servers_run_and_schedules(page, project, own_server, visit, see, refusals):
    project.pipeline("""
        @asset
        def first(): pass
        @asset(inputs={"f": first})
        def second(f): wait_for("go on")
    """)
    daily = '@task(freshness=Schedule(["0 0 29 2 *", "0 1 29 2 *"]))\ndef report(): pass\n'
    project.pipeline(daily, "daily.py")
    killed = own_server()
    run = killed.start("second")
    visit("run", killed, id=run)
    expect(page.get_by_label("second: Running")).to_be_visible()
    eventually(lambda: killed.http.get("/schedule").json())
    killed.process.kill(), killed.process.wait()
    project.pipeline(daily + "def (", "daily.py")

    visit("run", again := own_server(), id=run)
    see(page.locator(".notice"), "Interrupted at", "the server died", "resumed")
    project.write("go on", "")
    visit("runs", again)
    see(page.locator("tbody tr"), "Succeeded", "2 ran, 0 cached", "resumed")
    visit("schedules", again)
    see(page.get_by_role("row", name="report"), "Broken", "daily.py:6", "2 *, 0 1")


def test_a_daily_cron_that_is_moved_to_earlier_waits_for_tomorrow(page, server, visit, see):
    def schedule(at):
        cron = f"{at.second} {at.minute} {at.hour} * * *"
        server.project.pipeline(f"""
            @task(freshness=Schedule("{cron}", timezone="UTC"))
            def nightly(): pass
        """)
        see(row, cron)

    visit("schedules")
    row = page.get_by_role("row", name="nightly")
    schedule(datetime.now(UTC) + timedelta(hours=2))
    missed = datetime.now(UTC) + timedelta(seconds=1)  # After the server first saw the schedule.
    eventually(lambda: datetime.now(UTC) > missed)
    schedule(missed)
    expect(row).to_contain_text(re.compile(r"in (2[34] h|1 d)"))
    see(row, "None yet")
