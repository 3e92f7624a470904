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
    with pytest.raises(BarcaError, match="only 1"):
        kernel.get("enough")
    project.edit('"warn"', '"loud"')
    assert '"error" or "warn"' in refused(kernel.get, "report")
