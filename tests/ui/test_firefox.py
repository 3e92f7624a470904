import shutil

import pytest
from firefox import firefox
from harness import eventually

REPORT = """<p id="own"></p><script>
    try { parent.document.title } catch { own.textContent = "in a sandbox" }
</script>"""


def test_the_main_pages_in_firefox(server, tmp_path):
    if not (program := shutil.which("firefox-esr")):
        pytest.skip("there is no `firefox-esr` on PATH")
    server.project.pipeline(f"""
        from datetime import date
        from pathlib import Path
        @asset(partitions={{"day": partitions([date(2026, 3, 2), date(2026, 3, 3)])}})
        def foxes(day):
            print("counted")
            return [{{"seen": day.day}}]
        @asset(inputs={{"all": collect(foxes)}}, freshness=Schedule("0 0 29 2 *"))
        def den(all): Path("den.html").write_text({REPORT!r})
    """)
    with firefox(program, tmp_path) as browser:
        browser.call("Navigate", url=f"{server.url}/ui/")
        browser.wait_for("#live", "Live")
        browser.click('.node[aria-label^="den,"] .name')
        browser.click('.panel button[data-key="Get"]')
        browser.wait_for("#toasts", "Succeeded: get den")
        browser.click("#toasts a")
        browser.wait_for(".timeline", "foxes[day=2026-03-03]")
        browser.wait_for(".log", "counted")
        browser.call("Back")
        browser.wait_for(".panel .badge", "Fresh")
        browser.click('.panel a[href^="#/node?"].button')
        eventually(lambda: browser.text_in_frame("#own") == "in a sandbox")

        browser.call("Navigate", url=f"{server.url}/ui/#/node?id=foxes&tab=partitions")
        browser.click('.month [aria-label="2026-03-02: Fresh"]')
        browser.wait_for(".data tbody", "2")
        for page, text in ("nodes", "foxes"), ("runs", "Get den"), ("schedules", "0 0 29 2 *"):
            browser.click(f'.bar nav a[href="#/{page}"]')
            browser.wait_for(".page > .card tbody", text)
