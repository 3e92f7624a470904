"""A result's files. What they hold is the project's, and gets none of the UI's rights."""

from harness import eventually
from playwright.sync_api import expect

# It tries what a page of the UI could do, and only on this test's own server.
PRYING = """<script>
    const can = (act) => { try { act(); return "yes" } catch { return "no" } };
    const answers = [() => parent.document.title, () => sessionStorage.length].map(can);
    fetch("../runs").then(() => "yes", () => "no").then((f) => console.warn(`${answers},${f}`));
</script>"""
SVG = (
    '<svg xmlns="http://www.w3.org/2000/svg" width="{}" height="9"><script>alert(1)</script></svg>'
)


def test_images_html_and_text_are_shown_from_the_results_own_copy(
    page, server, visit, see, console
):
    server.project.pipeline(f"""
        from pathlib import Path
        @asset
        def drawn():
            Path("plot.svg").write_text({SVG!r}.format(unseen("width")))
            Path("a report.html").write_text({PRYING!r})
            Path("notes.txt").write_text("<b>plain</b>")
            Path("private.txt").write_text("not named")
            Path("passed on.txt").write_text("read below")
            Path("login.txt").write_text("read below, but private"), Path("login.txt").chmod(0o600)
            return ["plot.svg", "a report.html", "notes.txt"]
        @asset(inputs={{"files": drawn}})
        def passed_on(files): return Path("passed on.txt").read_text() + Path("login.txt").read_text()
    """)
    for width in "30", "900":
        server.project.write("width", width)
        server.run("drawn", refresh=["drawn"])
    visit("node", id="drawn")
    expect(page.locator(".files code")).to_have_text(["a report.html", "notes.txt", "plot.svg"])
    see(page.locator("iframe"))
    eventually(lambda: page.evaluate("1") and "no,no,no" in console)

    page.get_by_role("button", name="notes.txt").click()
    see(page.locator(".output"), "<b>plain</b>")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    assert download.value.path().read_text() == "<b>plain</b>"
    page.get_by_role("button", name="plot.svg").click()
    see(image := page.get_by_alt_text("plot.svg"))
    expect(image).to_have_js_property("naturalWidth", 900)
    assert image.get_attribute("src").startswith("data:")
    page.get_by_role("link", name="Results").click()
    page.get_by_role("button", name="Preview").last.click()
    page.get_by_role("button", name="plot.svg").click()
    expect(image).to_have_js_property("naturalWidth", 30)
    console[:] = [line for line in console if "/runs" not in line and line != "no,no,no"]

    result = server.data("node", id="drawn")["last_materialization"]
    which = {"id": "drawn", **{n: result[n] for n in ("run_hash", "content_hash", "run_id")}}

    def fetch(name):
        return server.http.get("/ui/api/outputs", params={**which, "name": name})

    assert fetch("a report.html").headers["content-type"] == "application/octet-stream"
    assert fetch("passed on.txt").status_code == 404
    server.run("passed_on")
    assert fetch("passed on.txt").text == "read below"
    listed = server.data("outputs", **which)["outputs"]
    assert [each["name"] for each in listed[3:]] == ["passed on.txt"]
    for name in "private.txt", "login.txt", "pipeline.py", "./notes.txt":
        assert fetch(name).status_code == 404
    stored = (server.project.root / ".barca").rglob("*")
    [copy] = [path for path in stored if path.is_file() and path.read_bytes() == b"<b>plain</b>"]
    copy.chmod(0o600), copy.write_text("<b>other</b>")
    assert "damaged" in fetch("notes.txt").json()["error"]
    copy.unlink()
    assert "missing" in fetch("notes.txt").json()["error"]
