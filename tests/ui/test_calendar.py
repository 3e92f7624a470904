from playwright.sync_api import expect


def test_two_years_of_days_are_backfilled_by_range_and_by_failure(page, server, visit, see):
    project = server.project
    project.pipeline("""
        from barca import periods
        @asset(partitions={"day": periods("day", start="2023-01-01", end="2024-12-30")})
        def daily(day):
            called(day)
            assert str(day) not in unseen("gaps"), "no export"
            if day.day == 2: wait_for("second")
    """)
    project.write("gaps", "2024-03-01 2023-06-05")
    server.run("daily", partition="day=2023-06-05..2023-06-06"), project.calls()
    visit("node", id="daily", tab="partitions")
    see(page.locator("main .notice").last, "It has no result yet (729 keys)")
    calendar = page.locator(".calendar")
    expect(calendar.get_by_role("button")).to_have_count(365)
    for day in "2024-03-02", "2024-02-28":
        see(cell := calendar.get_by_label(f"{day}: Never run"))
        cell.click()
    see(backfill := page.get_by_role("button", name="Get 4 keys"))
    backfill.click()
    see(calendar.get_by_label("2024-03-02: Running"))
    project.write("second", "")
    see(page.locator(".toast"), "Failed: get 4 keys of daily")
    assert project.calls() == ["2024-02-28", "2024-02-29", "2024-03-01", "2024-03-02"]
    page.get_by_label("Dismiss").click()

    calendar.get_by_label("2024-03-01: Failed").click()
    see(about := page.locator(".about-key"), "day=2024-03-01: Failed", "no export")
    about.get_by_role("link").click()
    see(page.locator(".failure"), "daily[day=2024-03-01] failed")
    page.go_back()
    expect(page.get_by_label("From")).to_have_value("2024-03-01")
    page.get_by_role("button", name="Clear").click()
    expect(page.get_by_label("From")).to_have_value("")
    page.get_by_role("button", name="Earlier").click()
    see(calendar.get_by_label("2023-06-05: Failed"))
    project.write("gaps", "")
    page.get_by_role("button", name="Get 2 failed keys").click()
    see(calendar.get_by_label("2023-06-05: Fresh"))
    see(page.locator(".toast"), "Succeeded")
    assert project.calls() == ["2023-06-05", "2024-03-01"]


def test_a_day_counts_its_hours_in_every_other_dimension(server):
    server.project.pipeline("""
        from barca import periods
        HOURS = periods("hour", start="2024-10-26", end="2024-10-28", timezone="Europe/Berlin")
        @asset(partitions={"site": partitions(["a", "b"]), "hour": HOURS})
        def hourly(site, hour): assert (site, hour.day, hour.hour) != ("b", 26, 5) or not unseen("dip")
    """)
    server.run("hourly", partition="hour=2024-10-26..2024-10-27")
    server.project.write("dip", "yes")
    server.run("hourly", partition="hour=2024-10-26", refresh=["hourly"])
    grid = server.data("partitions", id="hourly", period="2024-10-26..2024-10-27")
    assert grid["calendar"]["days"] == {
        "2024-10-26": {"state": "failed", "counts": {"failed": 1, "cached": 47}},
        "2024-10-27": {"state": "cached", "counts": {"cached": 50}},  # The clocks went back.
        "2024-10-28": {"state": "never_run", "counts": {"never_run": 48}},
    }
    assert grid["counts"] == {"failed": 1, "cached": 97}
    assert len(grid["cells"]) == 98 and all(cell["result"] for cell in grid["cells"])
    found = server.data("partitions", id="hourly", search="27T02, SITE=b")["cells"]
    assert [cell["values"] for cell in found] == [
        ["b", f"2024-10-27T02:00:00+0{offset}:00"] for offset in (2, 1)
    ]
    server.project.write("dip", "")
    server.run("hourly", failed=True)  # As the button asks.
    assert server.data("partitions", id="hourly")["counts"] == {"cached": 98, "never_run": 48}


def test_notes_are_plotted_over_all_days_with_a_line_for_each_shop(page, server, visit, see):
    server.project.pipeline("""
        from barca import context, periods
        DAYS = periods("day", start="2024-01-01", end="2024-01-31")
        @asset(partitions={"shop": partitions(["a", "b"]), "day": DAYS})
        def takings(shop, day):
            assert (shop, day.day) != ("b", 9)
            context().note(rows=day.day)
    """)
    server.run("takings")
    visit("node", id="takings", tab="results")
    see(page.locator("main .notice").last, "It has no result yet (day=2024-01-09,shop=b)")
    see(plot := page.get_by_role("img", name="rows: 1 to 31"))
    expect(plot.locator("circle")).to_have_count(61)
    expect(plot.locator("line")).to_have_count(59)
    see(page.locator(".plot footer"), "2024-01-012024-01-31")
    page.get_by_label("Compare").nth(0).check(), page.get_by_label("Compare").nth(1).check()
    expect(page.locator(".comparison .badge")).to_have_text(["Current", "Current"])
