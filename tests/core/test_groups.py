"""`group()` says how nodes are shown, and changes nothing else."""

import pytest

from barca import Kernel
from barca.errors import UsageError
from barca_views.groups import groups_of

NODES = """
import functools
from barca import group
@asset
@functools.lru_cache
def rows(): called("rows"); return [1, 2, 3]
@asset(inputs={"data": rows}, name="fitted")
def model(data): called("model"); return len(data)
def plain(): pass
"""
GROUPS = """
data = group("Data", members=(rows,), output=rows)
training = group("Training", members=[data, model], output=rows, description="All of it")
"""


@pytest.mark.parametrize(
    "more", ["", "asset(name='made')(lambda: 1)\n"], ids=["static", "imported"]
)
def test_groups_are_listed_and_rerun_nothing(project, more):
    project.pipeline(NODES + more), project.get("fitted"), project.calls()
    project.pipeline(NODES + more + GROUPS)
    assert project.get("fitted") == 3 and project.calls() == []
    assert project.json("list", "--groups")["groups"][1] == {
        "id": "group:pipeline.py:training",
        "name": "Training",
        "description": "All of it",
        "members": ["group:pipeline.py:data", "fitted"],
        "output": "pipeline.py:rows",
    }
    assert project.barca("list", "--groups", "--pretty").stdout.splitlines() == [
        "Training [group:pipeline.py:training] → pipeline.py:rows",
        "  Data [group:pipeline.py:data] → pipeline.py:rows",
        "    pipeline.py:rows",
        "  fitted",
    ]


def test_a_file_may_hold_only_groups(project):
    project.pipeline(NODES)
    project.write(
        "layout.py",
        """
        import barca, pipeline
        from pipeline import model as m
        all: object = barca.group("All", members=[pipeline.rows, m], output=m)
    """,
    )
    [listed] = project.json("list", "--groups")["groups"]
    assert (listed["id"], listed["members"]) == (
        "group:layout.py:all",
        ["pipeline.py:rows", "fitted"],
    )


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        ('"G", members=[model]', "needs a name, then members= and output="),
        ('"", members=[model], output=model', "needs a name"),
        ('"G", members=[], output=model', "one or more members"),
        ('"G", members=list([model]), output=model', "a list of"),
        ('"G", members=[*[model]], output=model', "not a plain name"),
        ('"G", members=["model"], output=model', "not a plain name"),
        ('"G", members=[model, model], output=model', "fitted is already in group:pipeline.py:g"),
        ('"G", members=[rows], output=rows', "already in group:pipeline.py:data"),
        ('"G", members=[model], output=rows', "its output pipeline.py:rows is not in it"),
        ('"G", members=[g], output=g', "'g' is not a node"),
        ('"G", members=[plain], output=plain', "'plain' is not a node"),
        ('"G", members=[model], output=model, descripton=""', "Did you mean 'description'?"),
        ('"G", members=[model], output=model, description=1', "description is not literal text"),
    ],
)
def test_a_wrong_group_is_refused_and_a_server_goes_on_without_it(project, call, problem):
    project.pipeline(f'{NODES}data = group("D", members=[rows], output=rows)\ng = group({call})')
    with Kernel(project.root) as kernel, pytest.raises(UsageError) as refusal:
        kernel.graph()
    assert "pipeline.py:14: the group g: " in str(refusal.value) and problem in str(refusal.value)
    with Kernel(project.root, tolerant=True) as kernel:
        graph = kernel.graph()
    assert (len(graph.nodes), list(groups_of(graph))) == (2, ["group:pipeline.py:data"])


def test_a_group_is_no_input(project):
    project.pipeline(NODES + GROUPS + "@asset(inputs={'x': data})\ndef out(x): pass")
    assert "the group 'Data' is not a node" in project.error("get")
