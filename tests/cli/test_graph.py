import html
import re

from hypothesis import given
from hypothesis import strategies as st

from barca.rules import NodeKind
from barca_cli import drawing

PIPELINE = """
    @asset
    def orders(): ...
    @sensor(freshness=Schedule("0 6 * * *"))
    def rate(): ...
    @asset(inputs={"orders": orders})
    def valid(orders): ...
    @asset(inputs={"valid": valid, "rate": rate}, freshness=Manual)
    def model(valid, rate): ...
    @task(inputs={"model": model, "orders": orders})
    def publish(model, orders): ...
"""


def node(name, *inputs):
    plain = {"kind": "asset", "freshness": "always", "partitioned": False}
    return {"name": name, "inputs": [*inputs], **plain, **drawing.looks_of(NodeKind())}


def test_draws_lanes(project):
    project.pipeline(PIPELINE)
    project.env["LC_ALL"] = "C.UTF-8"
    assert project.barca("graph", "--pretty").stdout.splitlines() == [
        "●      orders",
        "├─●    valid  ← orders",
        "│ │ ●  rate  (sensor, 0 6 * * *)",
        "│ ●─╯  model  (manual)  ← rate, valid",
        "○─╯    publish  (task)  ← model, orders",
    ]


def test_a_target_keeps_what_is_above_and_below_it(new_project):
    new_project.pipeline(PIPELINE)
    edges = new_project.json("graph", "rate")["edges"]
    assert edges == [
        {"from": "pipeline.py:rate", "to": "pipeline.py:model"},
        {"from": "pipeline.py:model", "to": "pipeline.py:publish"},
    ]
    assert new_project.barca("graph", "--mermaid").stdout.count(" --> ") == 5
    dot = new_project.barca("graph", "--format", "dot").stdout
    assert dot.count(" -> ") == 5
    assert sorted(re.findall(r"shape=(\w+)", dot)) == ["box", "box", "box", "ellipse", "hexagon"]
    assert "--json" in new_project.error("graph", "--dot")
    assert not (new_project.root / ".barca").exists()


def test_a_wide_graph_is_a_list_and_a_deep_one_has_one_lane():
    wide = {str(n): node(str(n)) for n in range(50)}
    wide["sum"] = node("sum", *wide)
    assert list(drawing.text(wide))[-1] == "sum  ← 0, 1, 2, 3, 4, 5 and 44 more"
    deep = {"0": node("0"), **{str(n): node(str(n), str(n - 1)) for n in range(1, 5000)}}
    assert list(drawing.text(deep))[-1] == "○  4999  ← 4998"


@given(st.text('ab_ "\\<>&#;`*[]{}|%é', min_size=1))
def test_names_stay_text(name):
    nodes = {"id": node(name)}
    label = re.fullmatch(r'  n0\["([\w #;]+)"\]', list(drawing.mermaid(nodes))[1])[1]
    assert re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label) == name
    quoted = re.fullmatch(r'  n0 \[label="((?:[^"\\]|\\.)+)" shape=box\]', [*drawing.dot(nodes)][1])
    assert html.unescape(re.sub(r"\\(.)", r"\1", quoted[1])) == name
