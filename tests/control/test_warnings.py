"""`@check(..., severity="warn")`."""

import pytest

from barca import BarcaError

CHECKED = """
    from barca_checks import check
    @sensor(freshness=Schedule("* * * * *"))
    def rows(): return int(unseen("rows"))
    @check(rows, severity="warn")
    def enough(count): assert count > 5, f"only {count}"
    @asset(inputs={"rows": rows})
    def report(rows): return rows
"""


def test_it_shows_and_blocks_nothing(project, kernel, state, refused):
    project.pipeline(CHECKED), project.write("rows", "1")
    assert kernel.get("report") == 1
    assert "only 1" in state("enough")["last_failure"]["error"]
    assert state("report")["cache"]["state"] != "stale"
    assert [run["status"] for run in kernel.history()] == ["success"]
    project.edit("return rows", "return rows + 1")
    assert state("report")["state"] == "stale"
    with pytest.raises(BarcaError, match="only 1"):
        kernel.get("enough")
    project.edit('"warn"', '"loud"')
    assert '"error" or "warn"' in refused(kernel.get, "report")


def test_it_follows_a_selection_and_does_not_widen_it(project, kernel):
    project.pipeline("""
        from barca_checks import check
        @asset(partitions={"n": partitions([1, 2, 3])})
        def raw(n): called(f"raw {n}"); return n
        @check(raw, severity="warn")
        def each(value): called(f"each {value}"); return False
        @check(collect(raw), severity="warn")
        def together(values): called("together")
        @asset(partitions={"n": partitions_from(raw)})
        def clean(n, raw): return raw
    """)
    assert kernel.get("clean", partition="n=2") == {"n=2": 2}
    assert project.calls() == ["each 2", "raw 2"]
