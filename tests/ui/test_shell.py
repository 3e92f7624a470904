"""What holds on every page: text stays text, and the UI works wherever it is served."""

import shutil

from harness import REPOSITORY
from playwright.sync_api import expect

NASTY = "<img src=x onerror=alert(1)>\"'&amp;"


def test_markup_and_escapes_show_as_text(page, server, visit):
    server.project.pipeline(f"""
        TEXT = {NASTY!r}
        RED = TEXT + "\\x1b[31m\\u202e\\ud800"
        @asset(name=TEXT, description=RED[:-1], tags=[TEXT], freshness=Schedule("0 0 29 2 *"),
               partitions={{"k": partitions([TEXT, "bad"])}})
        def nasty(k):
            print(RED[:-1])
            if k == "bad":
                raise ValueError(RED)
            return [{{RED: RED}}]
    """)
    run = server.run(NASTY)
    shown = f"{NASTY}␛[31m\\u202e"
    for name, params, selector, text in [
        ("graph", {"node": NASTY}, ".panel .description", shown),
        ("nodes", {"search": "<img"}, "td a", NASTY),
        ("node", {"id": NASTY}, ".data td", shown),
        ("node", {"id": NASTY, "tab": "partitions"}, ".cell", NASTY),
        ("node", {"id": NASTY, "tab": "results"}, "tbody", NASTY),
        ("node", {"id": NASTY, "tab": "timings"}, "tbody", shown),
        ("runs", {"search": NASTY}, "td a", NASTY),
        ("run", {"id": run}, ".log", f"{NASTY}\\u202e"),
        ("run", {"id": run}, ".traceback", shown),
        ("schedules", {}, "td a", NASTY),
    ]:
        visit(name, **params)
        expect(page.locator(selector).first).to_contain_text(text)
        expect(page.locator("main img")).to_have_count(0)


def test_the_policy_forbids_markup_from_strings_and_other_sites(server):
    policy = server.http.get("/ui/").headers["content-security-policy"]
    assert {"default-src 'none'", "require-trusted-types-for 'script'"} <= set(policy.split("; "))
    assert "unsafe" not in policy


def test_light_and_dark(page, visit):
    def ground():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    visit("graph")
    expect(page.get_by_text("No nodes yet")).to_be_visible()
    light = ground()
    page.emulate_media(color_scheme="dark")
    dark = ground()
    assert dark != light
    page.get_by_label("Switch between light and dark").click()
    page.reload()
    assert ground() == light
    page.get_by_label("Switch between light and dark").click()
    assert ground() == dark  # And it follows the system again.


def test_the_example_behind_a_prefix_with_tokens(page, project, own_server, see, widths, refusals):
    leftovers = shutil.ignore_patterns(".barca", "out")
    shutil.copytree(
        REPOSITORY / "examples/shop", project.root, ignore=leftovers, dirs_exist_ok=True
    )
    project.env["BARCA_SERVE_TOKEN"] = token = "a-token-that-is-long-enough"
    project.env["BARCA_SERVE_READ_TOKEN"] = read_token = "another-that-is-long-enough"
    server = own_server("--root-path", "/team/barca", "--timezone", "Asia/Tokyo")
    assert server.http.get("/ui/js/main.js").status_code == 200  # A proxy may strip the prefix.

    def sign_in(token):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")

    page.goto(f"{server.url}/team/barca/ui#/schedules")
    sign_in("wrong")
    see(page.get_by_role("dialog"), "refused")
    # As if the user had taken an hour, after which the page must not rest.
    page.evaluate(
        "{ const now = performance.now.bind(performance); performance.now = () => now() + 36e5; 0 }"
    )
    sign_in(token)
    expect(page.locator("#live")).to_have_text("Live")
    see(page.locator(".description"), "Asia/Tokyo")
    expect(page.get_by_text("fires no ticks")).to_be_hidden()
    feed = page.get_by_role("row", name="order_feed")
    see(feed, "Blocked", "until churn_model has a result")
    server.http.headers["Authorization"] = f"Bearer {token}"
    for job in server.http.get("/schedule").json():
        server.http.post(f"/schedule/{job['id']}/pause")
    see(feed.get_by_role("button", name="Resume"))

    page.get_by_role("link", name="Graph", exact=True).click()
    page.get_by_role("button", name="Get all").click()
    see(page.locator(".toast", has_text="Blocked: get all assets"), "churn_model")
    expect(page.get_by_label("weekly_revenue, Fresh")).to_be_attached()
    see(compute := page.get_by_role("button", name="Compute churn_model"))
    compute.click()
    expect(page.get_by_label("churn_model, Fresh")).to_be_attached()
    expect(compute).to_be_hidden()

    page.evaluate("sessionStorage.clear()")
    page.reload()
    sign_in(read_token)
    expect(page.locator("#project")).to_contain_text("read-only")
    page.get_by_label("weekly_revenue, Fresh").click()
    page.get_by_role("link", name="Open details").click()
    expect(page.locator(".data")).to_contain_text("north")
    expect(page.locator("main").get_by_role("button")).to_have_count(0)
    page.get_by_role("link", name="Results").click()
    server.http.post("/nodes/weekly_revenue/pin").raise_for_status()
    see(page.locator(".notice", has_text="Pinned"))
    for _ in widths():
        expect(page.locator("main").get_by_role("button")).to_have_text(["Preview"])
    asked = page.evaluate("performance.getEntriesByType('resource').map((entry) => entry.name)")
    assert asked and all(url.startswith(f"{server.url}/team/barca/") for url in asked)

    server.process.terminate()
    expect(page.locator("#live")).to_have_text("Reconnecting")
    see(page.get_by_role("alert"), "The server does not answer")
    expect(page.locator("main")).to_have_css("filter", "grayscale(1)")
