"""The graph as text: lanes for a terminal, Mermaid and DOT."""

from __future__ import annotations

import re
from collections.abc import Iterator

from barca import console
from barca.rules import NodeKind
from barca_views import Document

Nodes = dict[str, Document]  # `barca_views.nodes.describe` and `looks_of` by id, inputs first.
MOST_LANES = 16
_MERMAID_SHAPES = {"hexagon": '{{"%s"}}', "ellipse": '(["%s"])', "box": '["%s"]'}


def looks_of(kind: NodeKind) -> Document:
    """What a drawing needs to know of a node's kind."""
    return {
        "shape": "hexagon" if kind.polled else "ellipse" if kind.acts else "box",
        "is_plain": type(kind) is NodeKind,
        "usual_freshness": kind.default_freshness,
    }


def _traits(node: Document) -> list[str]:
    """What sets a node apart from a plain asset."""
    found = [] if node["is_plain"] else [node["kind"]]
    if node["freshness"] != node["usual_freshness"]:
        found.append(node.get("schedule") or node["freshness"])
    return [*found, "partitioned"] if node["partitioned"] else found


def _labels(nodes: Nodes) -> dict[str, str]:
    """Short names, but ids where two nodes have the same one."""
    last = {node["name"]: id for id, node in nodes.items()}
    shared = {node["name"] for id, node in nodes.items() if last[node["name"]] != id}
    return {id: id if node["name"] in shared else node["name"] for id, node in nodes.items()}


def _in_reading_order(nodes: Nodes) -> list[str]:
    """Each node right after what it needs, the deepest input first, which keeps lanes short."""
    depths: dict[str, int] = {}
    for id, node in nodes.items():
        depths[id] = 1 + max((depths[up] for up in node["inputs"]), default=0)
    read = {id for node in nodes.values() for id in node["inputs"]}
    pending = [(id, False) for id in reversed(nodes) if id not in read]
    ordered: dict[str, None] = {}
    while pending:
        id, is_ready = pending.pop()
        if is_ready:
            ordered[id] = None
        elif id not in ordered:
            inputs = sorted(nodes[id]["inputs"], key=lambda up: -depths[up])
            pending += [(id, True), *((up, False) for up in reversed(inputs))]
    return list(ordered)


def _lanes(nodes: Nodes, order: list[str]) -> list[str] | None:
    """A row for each node. A node holds a lane down to its last reader. None if that is too wide."""
    last_reader = {up: id for id in order for up in nodes[id]["inputs"]}
    lanes: list[str | None] = []
    rows = []
    for id in order:
        cells = ["│" if holder else " " for holder in lanes]
        joined = [lanes.index(up) for up in nodes[id]["inputs"]]
        ended = [lane for lane in joined if last_reader[str(lanes[lane])] == id]
        lanes = [None if lane in ended else holder for lane, holder in enumerate(lanes)]
        own = min(ended) if ended else [*lanes, None].index(None)
        if own == len(lanes):
            lanes.append(None)
            cells.append(" ")
        if len(lanes) > MOST_LANES:
            return None
        lanes[own] = id if id in last_reader else None
        left, right = min([own, *joined]), max([own, *joined])
        for lane in joined:
            shapes = "╰┴╯" if lane in ended else "├┼┤"
            cells[lane] = shapes[0 if lane == left else 2 if lane == right else 1]
        cells[own] = "●" if id in last_reader else "○"
        for lane in range(left, right):
            cells[lane] = cells[lane].replace(" ", "─") + "─"
        rows.append("".join(cell.ljust(2) for cell in cells).rstrip())
    return rows


def text(nodes: Nodes) -> Iterator[str]:
    order, labels = _in_reading_order(nodes), _labels(nodes)
    rows = _lanes(nodes, order) or [""] * len(order)
    width = max(map(len, rows), default=0)
    for id, row in zip(order, rows, strict=True):
        words = [row.ljust(width), console.paint(console.safe(labels[id]), "bold")]
        if traits := _traits(nodes[id]):
            words.append(console.paint(console.safe(f"({', '.join(traits)})"), "cyan"))
        if inputs := [labels[up] for up in nodes[id]["inputs"]]:
            words.append(console.paint(f"← {console.safe(console.few(inputs))}", "dim"))
        yield "  ".join(filter(None, words))


def _boxes(nodes: Nodes) -> Iterator[tuple[str, str, list[str]]]:
    """(identifier, shape, lines of its label). Users' names appear only in labels."""
    labels = _labels(nodes)
    for place, (id, node) in enumerate(nodes.items()):
        lines = [labels[id], ", ".join(_traits(node))]
        yield f"n{place}", node["shape"], [console.safe(line) for line in lines if line]


def _arrows(nodes: Nodes) -> Iterator[tuple[str, str]]:
    places = {id: f"n{place}" for place, id in enumerate(nodes)}
    return ((places[up], places[id]) for id, node in nodes.items() for up in node["inputs"])


def mermaid(nodes: Nodes) -> Iterator[str]:
    def escape(line: str) -> str:  # Labels may hold HTML and Markdown, where `_x_` is emphasis.
        return re.sub(r"[^\w ,/]|\b_+|_+\b", lambda m: "".join(f"#{ord(c)};" for c in m[0]), line)

    yield "flowchart LR"
    for name, shape, lines in _boxes(nodes):
        yield f"  {name}" + _MERMAID_SHAPES[shape] % "<br>".join(map(escape, lines))
    yield from (f"  {source} --> {target}" for source, target in _arrows(nodes))


def dot(nodes: Nodes) -> Iterator[str]:
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    yield "digraph barca {\n  rankdir=LR"
    for name, shape, lines in _boxes(nodes):
        label = "\\n".join(line.translate(escapes) for line in lines)
        yield f'  {name} [label="{label}" shape={shape}]'
    yield from (f"  {source} -> {target}" for source, target in _arrows(nodes))
    yield "}"
