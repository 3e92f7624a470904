"""Long logs, and lines that are redrawn."""

from harness import eventually


def lines(project):
    return [entry["line"] for entry in project.json("logs")]


def test_a_long_log_keeps_its_start_and_its_end(project):
    project.pipeline("@asset\ndef out():\n    for n in range(40_000): print(f'{n:59}')")
    project.get("out")
    found = lines(project)
    (place,) = [n for n, line in enumerate(found) if "truncated" in line]
    start, end = list(map(int, found[:place])), list(map(int, found[place + 1 :]))
    assert start == list(range(len(start)))
    assert end == list(range(40_000 - len(end), 40_000))
    assert min(len(start), len(end)) > 8000
    assert f"{60 * (40_000 - len(start) - len(end)):,} bytes" in found[place]


def test_one_endless_line_keeps_its_start_and_its_end(project):
    project.pipeline("@asset\ndef out(): print('start' + 'x' * 5_000_000 + 'end', end='')")
    project.get("out")
    text = "".join(lines(project))
    assert (text[:5], text[-3:]) == ("start", "end")
    assert len(text) < 1_100_000


def test_a_redrawn_line_is_one_line_and_shows_while_it_changes(project):
    project.pipeline("""
        import sys
        @asset
        def out():
            print("windows\\r")
            for n in range(30_001): sys.stderr.write(f"\\r{n:60}")
            sys.stderr.flush(); called("drawn"); wait_for("go")
            sys.stderr.write("\\rdone\\r\\nnext\\n")
    """)
    run = project.start("get", "out")
    eventually(project.calls)
    eventually(lambda: lines(project) == ["windows", f"{30_000:60}"])
    project.write("go", "")
    assert "30000" in run.communicate(timeout=60)[1]
    assert lines(project) == ["windows", "done", "next"]
