"""Which nodes a tick has as its targets."""

import pytest

from barca import Kernel
from barca.runs import Request

FRESHNESS = {"s": 'Schedule("* * * * *")', "m": "Manual", "a": "Always"}


@pytest.mark.parametrize(
    ("edges", "expected"),
    [
        pytest.param("s1>a1 a1>a2 a2>a3", {"s1": "s1 a1 a2 a3"}, id="chain"),
        pytest.param("s1>a1 s1>a2 a1>a3 a2>a3", {"s1": "s1 a1 a2 a3"}, id="diamond"),
        pytest.param("s1>m1 m1>a1", {"s1": "s1 a1"}, id="manual in the middle"),
        pytest.param("s1>s2 s2>a1", {"s1": "s1", "s2": "s2 a1"}, id="schedule in the middle"),
        pytest.param("s1>s2 s2>a1 s1>a1", {"s1": "s1 a1", "s2": "s2 a1"}, id="a way round"),
        pytest.param("s1>a1 s2>a1", {"s1": "s1 a1", "s2": "s2 a1"}, id="under two"),
        pytest.param("a1>a2 a1>s1 a3>a4 s1>a4", {"s1": "s1 a4"}, id="under none"),
    ],
)
def test_reach(project, edges, expected):
    pairs = [edge.split(">") for edge in edges.split()]
    source = ""
    for name in sorted({name for pair in pairs for name in pair}):
        inputs = ", ".join(
            f"'{up}': asset_ref('pipeline.py:{up}')" for up, down in pairs if down == name
        )
        source += f"@asset(inputs={{{inputs}}}, freshness={FRESHNESS[name[0]]})\n"
        source += f"def {name}(**inputs): pass\n"
    project.pipeline(source)
    with Kernel(project.root) as kernel:
        for scheduled, names in expected.items():
            targets = kernel.prepare(Request(command="tick", targets=[scheduled])).targets
            assert sorted(id.partition(":")[2] for id in targets) == sorted(names.split())
