"""A check goes on guarding while its file does not load."""

from textwrap import dedent

import pytest

CHECKS = """
    from barca_checks import check
    from pipeline import rows
    @check(rows)
    def positive(n): assert n > 0
"""


@pytest.fixture(autouse=True)
def pipeline(project):
    project.pipeline("""
        @sensor(freshness=Schedule("* * * * *"))
        def feed(): return int(unseen("feed", "1"))
        @asset(inputs={"n": feed}, partitions={"k": partitions([0, 5])})
        def rows(k, n): return n + k
        @task(partitions={"k": partitions_from(rows)})
        def publish(k, rows): called(rows)
    """)
    project.write("checks.py", CHECKS)


@pytest.mark.parametrize(
    "fault", [("positive(n):", "positive(n"), ("@check(rows)", "@check(rows, retires=2)")]
)
def test_it_lets_by_only_what_it_has_passed(project, serve, fault):
    project.write("feed", "-1"), project.barca("run", "publish", code=1)
    assert project.calls() == ["4"]
    project.edit(*fault, "checks.py")
    server = serve()
    assert "positive did not load: checks.py:" in server.run("publish", command="run")["error"]
    assert project.calls() == ["4"]
    project.write("feed", "2")
    assert server.tick()["status"] == "failed"
    assert project.calls() == []
    project.write("checks.py", CHECKS), server.tick()
    assert project.calls() == ["2", "7"]


def test_a_file_that_broke_under_one_server_is_still_broken_for_the_next(project, serve):
    project.write("feed", "-9"), project.barca("run", "publish", code=1)
    project.write("checks.py", dedent(CHECKS) + "def (")
    for _ in range(2):
        server = serve()
        assert "positive did not load" in server.run("publish", command="run")["error"]
        server.stop()
    assert "SyntaxError" in project.barca("run", "publish", code=2).stderr
    assert project.calls() == []


def test_one_that_was_deleted_holds_up_nothing(project, serve):
    project.write("feed", "-9"), project.barca("run", "publish", code=1)
    (project.root / "checks.py").unlink()
    project.pipeline("@asset\ndef (", "other.py")
    assert serve().tick()["status"] == "success"
