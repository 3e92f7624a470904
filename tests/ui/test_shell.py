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
        ("runs", {"target": NASTY}, "td a", NASTY),
        ("run", {"id": run}, ".log", shown),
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


def test_the_example_behind_a_prefix_with_a_token_read_only(page, project, own_server, console):
    leftovers = shutil.ignore_patterns(".barca", "out")
    shutil.copytree(
        REPOSITORY / "examples/shop", project.root, ignore=leftovers, dirs_exist_ok=True
    )
    project.barca("get", "--refresh", "churn_model")
    project.barca("run", "send_report,send_vouchers,reorder")
    project.env["BARCA_SERVE_TOKEN"] = token = "a-token-that-is-long-enough"
    server = own_server("--root-path", "/team/barca", "--read-only")
    assert server.http.get("/ui/js/main.js").status_code == 200  # A proxy may strip the prefix.

    page.goto(f"{server.url}/team/barca/ui")
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("refused")
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.locator("#live")).to_have_text("Live")
    expect(page.locator("#project")).to_contain_text("read-only")
    page.get_by_label("weekly_revenue, Fresh").click()
    page.get_by_role("link", name="Open details").click()
    expect(page.locator(".data")).to_contain_text("north")
    expect(page.get_by_role("button", name="Refresh")).to_be_hidden()
    asked = page.evaluate("performance.getEntriesByType('resource').map((entry) => entry.name)")
    assert asked and all(url.startswith(f"{server.url}/team/barca/") for url in asked)
    assert all("401" in line for line in console)

    server.process.terminate()
    expect(page.locator("#live")).to_have_text("Reconnecting")
    page.get_by_role("link", name="Runs", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
    page.goto("about:blank")
    assert all("Failed to load resource" in line for line in console)
    console.clear()
