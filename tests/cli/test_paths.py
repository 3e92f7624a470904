"""Which words of a command are nodes, and which are files."""

import pytest


@pytest.fixture(autouse=True)
def files(project):
    project.pipeline("""
        @asset(name="report.csv")
        def report(): return 1
        @asset
        def total(): return 2
    """)
    for name in ("report.csv", "query.sql", "total"):
        project.write(name, "")


@pytest.mark.parametrize("words", ["status query.sql", "get total query.sql", "query.sql"])
def test_a_file_of_any_ending_is_left_to_the_indexers(project, words):
    assert "query.sql is not a pipeline file" in project.error(*words.split())


def test_a_node_goes_before_a_file_of_its_name(project):
    assert project.get("report.csv") == 1
    assert project.get("total") == 2
    assert "report.csv is not a pipeline file" in project.error("get", "./report.csv")


def test_a_file_that_is_not_there_is_refused(project):
    assert "'other.sql' is not a file" in project.error("get", "total", "other.sql")
