from harness import eventually
from playwright.sync_api import expect


def test_value_reads_and_timings(page, server, visit):
    server.project.write("towns.txt", "Oslo Lima")
    server.project.pipeline("""
        @asset(description="Where we sell.", tags={"team": "data"})
        def towns():
            return [{"town": t, "id": 2**60 + 1} for t in open("towns.txt").read().split()]
    """)
    visit("nodes", search="towns")
    page.get_by_role("link", name="towns").click()
    expect(page.get_by_text("No result yet", exact=True)).to_be_visible()
    page.get_by_role("button", name="Get").click()
    expect(page.locator(".data th")).to_have_text(["townstr", "idint"])
    expect(page.locator(".data td")).to_have_text(["Oslo", str(2**60 + 1), "Lima", str(2**60 + 1)])
    expect(page.locator(".reads")).to_contain_text("towns.txt")
    expect(page.get_by_text("team: data")).to_be_visible()

    server.project.write("towns.txt", "Pune")
    page.get_by_role("link", name="Timings").click()
    expect(page.get_by_text("File towns.txt changed")).to_be_visible()
    expect(page.locator(".chart a")).to_have_count(1)
    page.get_by_role("button", name="Get").click()
    expect(page.locator(".chart a")).to_have_count(2)

    page.get_by_role("link", name="Results").click()
    expect(page.locator("tbody .badge")).to_have_text(["Current", "Superseded"])
    page.get_by_role("button", name="Preview").last.click()
    expect(page.locator(".data:not(.comparison)")).to_contain_text("Lima")
    page.get_by_role("button", name="Close preview").click()
    expect(page.locator(".data:not(.comparison)")).to_be_hidden()


def test_refresh_retrains_a_manual_model_and_run_runs_a_task(page, server, visit):
    server.project.write("weights", "first")
    server.project.pipeline("""
        @asset(freshness=Manual)
        def model(): return unseen("weights")
        @task(inputs={"m": model})
        def deploy(m): called(f"deployed {m}")
    """)
    visit("node", id="model")
    expect(page.get_by_role("button", name="Get")).to_have_count(0)
    page.get_by_role("button", name="Refresh").click()
    expect(page.locator(".value")).to_have_text("first")
    server.project.write("weights", "second")
    page.get_by_role("button", name="Refresh").click()
    expect(page.locator(".value")).to_have_text("second")

    page.get_by_role("link", name="deploy").click()
    page.get_by_role("button", name="Run").dblclick()
    page.locator(".toast", has_text="Succeeded: run deploy").get_by_role("link").click()
    expect(page.locator(".title")).to_contain_text("Succeeded")
    assert server.project.calls() == ["deployed second"]


def test_keys_are_run_from_the_grid(page, server, visit):
    server.project.pipeline("""
        @asset(partitions={"shop": partitions(["a,b", "c..d"]), "week": partitions([1, 2, 3])})
        def takings(shop, week):
            called(f"{shop} {week}")
            assert week < 3, "not counted yet"
            return week * 10
    """)
    visit("node", id="takings", tab="partitions")
    page.get_by_label("shop=a,b, week=1").click()
    page.get_by_label("shop=a,b, week=3").click(modifiers=["Shift"])
    page.get_by_role("button", name="Get 3 keys").click()
    expect(page.get_by_role("group").get_by_role("button")).to_have_text(
        ["Failed 1", "Never run 3", "Fresh 2"]
    )
    expect(page.locator(".stack")).to_contain_text("not counted yet")
    assert server.project.calls() == ["a,b 1", "a,b 2", "a,b 3"]

    page.get_by_role("button", name="Clear").click()
    page.get_by_label("shop=a,b, week=1").focus()
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Space")
    expect(page.locator(".value")).to_have_text("20")
    page.get_by_role("button", name="Refresh 1 key").click()
    assert eventually(server.project.calls) == ["a,b 2"]

    page.get_by_role("button", name="Clear").click()
    page.get_by_role("button", name="Never run 3").click()
    expect(page.locator(".cell")).to_have_count(3)
    page.get_by_label("Search keys").fill("week=2")
    expect(page.locator(".cell")).to_have_count(1)
    page.get_by_role("button", name="Select all shown").click()
    page.get_by_role("button", name="Get 1 key").click()
    assert eventually(server.project.calls) == ["c..d 2"]


def test_lineage_shows_edits_moves_and_inactive_nodes(page, server, visit):
    project = server.project
    code = 'RATE = {}\n@asset(name="prices")\ndef {}(): return 100 * RATE\n'
    project.pipeline(code.format(2, "prices") + "@asset\ndef retired(): return 'last words'")
    server.run()
    project.pipeline(code.format(3, "prices"))
    server.run()
    (project.root / "pipeline.py").unlink()
    project.pipeline(code.format(3, "fetch_prices"), "pricing.py")

    visit("node", id="prices", tab="definitions")
    versions = page.locator(".versions button")
    expect(versions).to_contain_text(["Live", "Superseded", "Superseded"])
    expect(page.locator(".moved")).to_have_text(
        "Moved from pipeline.py:prices to pricing.py:fetch_prices"
    )
    expect(page.locator("ins").first).to_contain_text("def fetch_prices()")
    versions.nth(1).click()
    expect(page.locator(".diff > *")).to_have_text(["-RATE = 2", "+RATE = 3"])

    visit("nodes", state="inactive")
    page.get_by_role("link", name="retired").click()
    expect(page.locator(".title")).to_have_text("retiredInactive")
    expect(page.locator(".value")).to_have_text("last words")


def test_an_unknown_node_is_explained(page, server, visit, refusals):
    server.project.pipeline("@asset\ndef spelled(): pass")
    visit("node", id="speled")
    expect(page.get_by_role("alert")).to_contain_text("Did you mean 'spelled'?")


def test_exactly_the_selected_keys_run_and_timings_are_by_run(page, server, visit, see):
    server.project.pipeline("""
        @asset(partitions={"a": partitions(list(range(10))), "b": partitions(list(range(10)))})
        def crossed(a, b):
            called(f"{a}{b}")
            assert a != b or a > 1 or unseen("mended"), f"\\x1b[31m{a} is no good"
            print("\\x1b[1;32mgood\\x1b[0m enough\\x1b[K")
    """)
    first = server.run("crossed")
    server.project.calls(), server.project.write("mended", "yes")
    visit("node", id="crossed", tab="partitions")
    page.get_by_role("button", name="Failed 2").click()
    expect(page.locator(".cell")).to_have_count(2)
    page.get_by_role("button", name="Select all shown").click()
    page.get_by_role("link", name="View the traceback").click()
    see(page.locator(".failure"), "crossed failed for 2 keys", "a=0,b=0", "a=1,b=1")
    see(line := page.locator("samp").first, "good enough")
    expect(line.locator(".bold[data-colour=green]")).to_have_text("good")
    assert "␛" not in line.text_content()
    page.go_back()  # To the same filter and selection.
    expect(page.locator(".cell")).to_have_count(2)
    see(get := page.get_by_role("button", name="Get 2 keys"))
    get.click()
    see(page.locator(".toast"), "Succeeded: get 2 keys of crossed", "2 ran")
    assert server.project.calls() == ["00", "11"]

    page.get_by_role("link", name="Timings").click()
    expect(page.locator(".chart a")).to_have_count(2)
    see(page.get_by_role("row", name=first), "98 ran", "2 failed")


def test_the_import_is_timed_apart(page, server, visit, see):
    server.project.pipeline("import time\ntime.sleep(1)\n@asset\ndef brief(): pass")
    server.run("brief")
    visit("node", id="brief", tab="timings")
    see(page.locator("td[data-label=Took]"), " ms")
    see(page.locator("td[data-label=Imports]"), " s")
