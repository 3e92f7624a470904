from harness import eventually
from playwright.sync_api import expect
from pytest import approx

FLOW = """
    @sensor(freshness=Schedule("0 0 29 2 *"))
    def {0}_feed(): return 1
    @asset(inputs={{"x": {0}_feed}}, description="Tidy rows.")
    def {0}_rows(x): return x
    @asset(inputs={{"x": {0}_rows}})
    def {0}_total(x): return x
    @asset
    def {0}_apart(): return 0
"""


def node(page, name):
    return page.locator(f'.node[aria-label^="{name},"]')


def test_nodes_show_their_state_and_schedule_and_change_live(page, server, visit):
    server.project.pipeline(FLOW.format("live"))
    visit("graph")
    expect(node(page, "live_feed")).to_contain_text("0 0 29 2 *")
    expect(node(page, "live_total")).to_contain_text("follows live_feed")
    expect(node(page, "live_apart")).to_contain_text("no schedule")
    lefts = [node(page, f"live_{name}").bounding_box()["x"] for name in ("feed", "rows", "total")]
    assert lefts == sorted(set(lefts))

    node(page, "live_rows").click()
    panel = page.get_by_role("complementary")
    expect(panel).to_contain_text("Tidy rows.")
    panel.get_by_role("button", name="Get").click()
    expect(node(page, "live_rows")).to_have_accessible_name("live_rows, Fresh")
    expect(node(page, "live_total")).to_have_accessible_name("live_total, Never run")
    page.get_by_role("button", name="Get all").click()
    expect(page.get_by_role("button", name="Fresh 3")).to_be_visible()

    server.project.edit("def live_rows(x): return x", "def live_rows(x): return -x")
    expect(panel).to_contain_text("Its code changed")
    expect(node(page, "live_total")).to_have_accessible_name("live_total, Stale")


def test_filters_search_and_focus(page, server, visit):
    server.project.pipeline(FLOW.format("find"))
    visit("graph")
    unfaded = page.locator(".node:not(.faded)")
    page.get_by_label("Schedule", exact=True).select_option(label="Follows none")
    expect(unfaded).to_have_accessible_name("find_apart, Never run")
    page.get_by_label("Schedule", exact=True).select_option(label="Follows find_feed")
    expect(unfaded).to_have_count(3)
    page.get_by_role("button", name="Never run 3").click()
    expect(unfaded).to_have_count(2)
    page.get_by_label("Search nodes").fill("TOTAL")
    page.locator(".found").get_by_role("button").click()
    page.get_by_role("link", name="Focus on its cone").click()
    expect(page.locator(".node")).to_have_count(3)
    page.get_by_label("Depth").select_option("1")
    expect(page.locator(".node")).to_have_count(2)
    page.get_by_role("link", name="Show all").click()
    expect(page.locator(".node")).to_have_count(4)


def test_the_keyboard_reaches_a_node_and_its_page(page, server, visit):
    server.project.pipeline(FLOW.format("keys"))
    visit("graph")
    page.keyboard.press("/")
    page.keyboard.type("keys_feed\n")
    for key, name in ("Right", "keys_rows"), ("Right", "keys_total"), ("Left", "keys_rows"):
        page.keyboard.press(f"Arrow{key}")
        expect(node(page, name)).to_have_attribute("aria-selected", "true")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("keys_rows")
    page.go_back()
    expect(node(page, "keys_rows")).to_have_attribute("aria-selected", "true")


def test_panning_and_zooming(page, server, visit):
    server.project.pipeline(FLOW.format("pan"))
    visit("graph")
    before = node(page, "pan_rows").bounding_box()
    page.mouse.move(before["x"] + 20, before["y"] + 20)
    page.mouse.down()
    page.mouse.move(before["x"] + 120, before["y"] + 20)
    page.mouse.up()
    assert round(node(page, "pan_rows").bounding_box()["x"] - before["x"]) == 100
    expect(page.get_by_role("complementary")).to_be_hidden()  # A drag selects nothing.
    page.get_by_role("button", name="Zoom out").click()
    assert node(page, "pan_rows").bounding_box()["width"] < before["width"]
    page.get_by_role("button", name="Fit to screen").click()
    assert node(page, "pan_rows").bounding_box() == before


def test_a_node_can_be_found_and_read_among_2000(page, server, visit):
    lines = ["@asset\ndef many0(): pass"]
    lines += [f"@asset(inputs={{'x': many{n // 3}}})\ndef many{n}(x): pass" for n in range(1, 2000)]
    server.project.pipeline("\n".join(lines))
    visit("graph")
    expect(page.locator(".node")).to_have_count(2000)
    page.get_by_label("Search nodes").fill("many1234")
    page.keyboard.press("Enter")
    expect(node(page, "many1234").locator(".name")).to_be_in_viewport()
    page.get_by_role("link", name="Focus on its cone").click()
    expect(page.locator(".node")).to_have_count(8)

    visit("nodes", search="many")
    page.get_by_role("button", name="Next").click()
    expect(page.locator(".pager")).to_contain_text("101–200 of 2,000")


def test_a_broken_file_is_reported_beside_the_nodes_that_load(page, server, visit):
    server.project.pipeline("@asset\ndef sound(): pass")
    server.project.pipeline("@asset\ndef (): pass", "broken.py")
    visit("graph")
    expect(page.locator(".notices")).to_contain_text("broken.py")
    expect(node(page, "sound")).to_be_visible()


def test_a_plugins_kind_and_its_failure_show(page, server, visit):
    server.project.pipeline("""
        from barca_checks import check
        @asset
        def amounts(): return [-1]
        @check(amounts)
        def positive(amounts): assert min(amounts) > 0, "a negative amount"
    """)
    server.run("positive")
    visit("graph", node="pipeline.py:positive")
    expect(node(page, "positive")).to_contain_text("check · failed")
    expect(page.get_by_role("complementary")).to_contain_text("a negative amount")
    page.get_by_role("link", name="View the traceback").click()
    expect(page.locator(".traceback")).to_contain_text("assert min(amounts) > 0")


def test_alike_names_are_told_apart_and_an_exact_one_is_found(page, server, visit, widths):
    for folder in "eu", "us":
        server.project.pipeline("@asset\ndef twin(): pass", f"twins_{folder}.py")
    names = [
        f"revenue_of_the_{side}_by_product_and_week_{n}" for side in ("n", "s") for n in (1, 2)
    ]
    server.project.pipeline("\n".join(f"@asset\ndef {name}(): pass" for name in [*names, "twins"]))
    server.project.pipeline("@asset\ndef a(): pass", "twins.py")
    for _ in widths():
        visit("graph")
        expect(page.locator(".node .file")).to_have_text(["twins_eu.py", "twins_us.py"])
        assert len(set(page.locator(".node .name").all_text_contents())) == 7
        page.get_by_label("Search nodes").fill("twins")
        page.keyboard.press("Enter")
        expect(page.locator(".panel h2")).to_have_text("twins")


def test_the_view_outlasts_a_new_node_and_going_back(page, server, visit, widths):
    server.project.pipeline(FLOW.format("kept"))
    for width in widths():
        visit("graph", node="pipeline.py:kept_total", search="kept")
        page.get_by_role("button", name="Zoom in").click()
        zoomed = node(page, "kept_total").locator(".body").bounding_box()
        server.project.pipeline("@asset\ndef added(): pass", f"a{width}.py")
        expect(page.locator(".node")).to_have_count(5 + (width > 390))
        assert node(page, "kept_total").locator(".body").bounding_box() == approx(zoomed, abs=0.1)
        page.get_by_role("link", name="Open details").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("kept_total")
        page.go_back()
        expect(page.get_by_label("Search nodes")).to_have_value("kept")
        assert node(page, "kept_total").locator(".body").bounding_box() == approx(zoomed, abs=0.1)


def test_two_fingers_zoom_and_the_buttons_are_in_reach(page, server, visit, widths):
    server.project.pipeline(FLOW.format("pinch"))
    session = page.context.new_cdp_session(page)

    def scale():
        return page.locator(".drawing > g").evaluate("(content) => content.getCTM().a")

    for _ in widths():
        visit("graph", node="pipeline.py:pinch_rows")
        for name in "Get all", "Refresh":
            expect(page.get_by_role("button", name=name)).to_be_in_viewport(ratio=1)
        before, box = scale(), page.locator(".drawing").bounding_box()
        x, y = box["x"] + box["width"] / 2, box["y"] + 30
        for type, spread in (
            ("touchStart", 100),
            ("touchMove", 75),
            ("touchMove", 50),
            ("touchEnd", 0),
        ):
            points = [{"x": x + side * spread, "y": y} for side in (-1, 1) if spread]
            session.send("Input.dispatchTouchEvent", {"type": type, "touchPoints": points})
        eventually(lambda before=before: scale() == approx(before / 2))
        expect(page.locator(".panel")).to_be_visible()  # A pinch is no click.


def test_groups_fold_and_show_their_most_urgent_state(page, server, visit, see):
    server.project.pipeline("""
        from barca import group
        @asset
        def sown(): pass
        @asset(inputs={"x": sown})
        def outside(x): pass
        @asset(inputs={"x": outside})
        def reaped(x): raise ValueError
        field = group("Field", members=[sown], output=sown)
        farm = group("Farm", members=[field, reaped], output=reaped, description="All year.")
    """)
    server.run("reaped")
    visit("graph")
    boxes = page.locator(".node .name")
    expect(boxes).to_have_count(2)  # Each of which needs the other.
    assert len(server.data("graph")["edges"]) == 2
    page.get_by_label("Farm, Failed").locator(".name").click()
    see(page.locator(".panel"), "All year.", "sownFresh", "reapedFailed")
    page.get_by_role("button", name="Unfold", exact=True).click()
    expect(boxes).to_have_text(["Field", "outside", "reaped"])
    page.locator(".caption", has_text="Farm").first.click()
    expect(boxes).to_have_count(2)
    page.get_by_label("Search nodes").fill("sown")
    page.keyboard.press("Enter")
    expect(boxes).to_have_text(["sown", "outside", "reaped"])
    see(page.locator(".panel").get_by_role("button", name="Fold Field"))
    page.get_by_role("button", name="Fold all").click()
    expect(boxes).to_have_count(2)
    visit("graph", focus="sown")
    expect(boxes).to_have_text(["sown", "outside", "reaped"])
