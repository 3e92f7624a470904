"""`show --diff`, and status in a notebook."""

from barca import Kernel


def details(entries):
    return [entry["detail"] for entry in entries]


def test_shows_code_helpers_inputs_and_reads_together(project):
    project.write("rules.py", "LIMIT = 5\nOLD = 1\nNEW = 2\nSAME = 0\n")
    project.write("a.txt", "1")
    project.write("b.txt", "1")
    project.pipeline("""
        from rules import LIMIT, NEW, OLD, SAME
        @asset
        def one(): return 1
        @asset
        def two(): return 2
        @asset(inputs={"one": one, "two": two}, env=["MODE"])
        def total(one, two):
            return [open("a.txt").read(), open("b.txt").read(), LIMIT, SAME, OLD]
    """)
    assert project.json("show", "total", "--diff")["since"] is None
    project.get()
    assert project.json("show", "total", "--diff")["changed"] is False

    project.edit("return 1", "return 10")
    project.get("one")
    project.edit("return 2", "return 20")
    project.edit("SAME, OLD]", "SAME, NEW]")
    project.edit("LIMIT = 5", "LIMIT = 6", "rules.py")
    project.write("b.txt", "2")
    project.env["MODE"] = "hush-hush"
    found = project.json("show", "total", "--diff")
    assert {part["name"]: part["change"] for part in found["code"]} == {
        "pipeline.py:total": "changed",
        "rules.py:LIMIT": "changed",
        "rules.py:NEW": "added",
        "rules.py:OLD": "removed",
    }
    assert details(found["inputs"]) == [
        "variable MODE changed",
        "input one changed",
        "input two is not up to date",
    ]
    assert details(found["reads"]) == ["file b.txt changed"]
    text = project.barca("show", "total", "--diff", "--pretty").stdout
    assert "-LIMIT = 5\n+LIMIT = 6\n" in text
    assert "hush-hush" not in text + str(found)


def test_names_the_keys_that_a_change_concerns(project):
    for key in "ab":
        project.write(f"{key}.txt", "1")
    project.pipeline("""
        @asset(partitions={"k": partitions(["a", "b"])}, freshness=Manual)
        def each(k): return open(f"{k}.txt").read()
    """)
    project.get("each", "--refresh", "each")
    project.write("b.txt", "2")
    assert project.json("show", "each", "--diff")["reads"] == [
        {"detail": "file b.txt changed", "keys": ["k=b"], "steps": 1}
    ]


def test_code_that_went_back_has_no_changes(project):
    project.pipeline("@asset\ndef a(): return 1")
    first = project.json("get")["run_id"]
    project.edit("return 1", "return 2")
    project.get()
    project.edit("return 2", "return 1")
    found = project.json("show", "a", "--diff")
    assert (found["changed"], found["since"]["run_id"]) == (False, first)


def test_status_in_a_notebook_is_a_table_of_text(project):
    project.pipeline("""
        @asset(name="<b>a</b>")
        def a(): raise ValueError("<script>")
    """)
    project.error("get", code=1)
    with Kernel(project.root) as kernel:
        status = kernel.status()
    page = status._repr_html_()
    assert "&lt;b&gt;a&lt;/b&gt;" in page
    assert "ValueError: &lt;script&gt;" in page
    status["nodes"] *= 1000
    assert "200 of 1000 shown" in status._repr_html_()
