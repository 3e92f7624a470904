"""Places nodes in columns from left to right, with the library fast-sugiyama.

Places are (column, row), where a node is one row high. The browser turns them into pixels.
"""

from __future__ import annotations

from collections import defaultdict
from functools import lru_cache
from math import ceil, sqrt
from typing import NamedTuple

from fast_sugiyama import from_edges

Edge = tuple[int, int]
Place = tuple[int, float]

# The library recurses along paths, and overflows its stack on one of 20,000 nodes.
MAX_NODES = 5000
# Up to this size, the library takes more care, and edges are led around the nodes.
SMALL = 100
# The library adds a point for each column that an edge crosses, and takes time for each.
_MAX_CROSSED = 4000
_UNIT = 100
_SHAPE = 2.5  # Rows per column in a drawing that has the shape of a screen.


class Layout(NamedTuple):
    places: dict[int, Place]
    bends: dict[Edge, list[Place]]  # The places that an edge passes on its way.


@lru_cache(maxsize=16)
def arrange(count: int, edges: tuple[Edge, ...]) -> Layout:
    """Nodes are numbered in dependency order, and `edges` are sorted by their second end."""
    steering = _affordable(count, edges)
    small = count <= SMALL and len(edges) <= 3 * SMALL and len(steering) == len(edges)
    parts = _connected(steering, small)
    linked = {end for edge in steering for end in edge}
    parts += [Layout({node: (0, 0)}, {}) for node in range(count) if node not in linked]
    if len(steering) < len(edges):  # The edges that were left out may join the parts.
        rows = {
            n: (x, y + i * count) for i, p in enumerate(parts) for n, (x, y) in p.places.items()
        }
        parts = [Layout(rows, {})]
    return _stacked(parts if small else [Layout(_compact(part.places), {}) for part in parts])


def _affordable(count: int, edges: tuple[Edge, ...]) -> list[Edge]:
    """The edges that steer the layout: all, or else the shortest. The rest are only drawn."""
    depths = [0] * count
    for source, target in edges:
        depths[target] = max(depths[target], depths[source] + 1)
    kept, crossed = [], 0
    for source, target in sorted(edges, key=lambda edge: depths[edge[1]] - depths[edge[0]]):
        crossed += depths[target] - depths[source] - 1
        if crossed > _MAX_CROSSED:
            break
        kept.append((source, target))
    return kept


def _connected(edges: list[Edge], small: bool) -> list[Layout]:
    """The library's layout of each connected part, largest first."""
    if not edges:
        return []
    # It numbers bends from 0 up, so nodes go in as negative numbers.
    found = from_edges(
        [(~source, ~target) for source, target in edges],
        vertex_spacing=_UNIT,
        dummy_vertices=small,
        dummy_size=0.01,
        ranking_type="minimize" if small else "up",
        transpose=small,
        check_layout=False,
    )
    parts = []
    for points, _, _, links in found:
        top, first = max(y for _, (_, y) in points), min(x for _, (x, _) in points)
        at = {int(n): (round((top - y) / _UNIT), (x - first) / _UNIT) for n, (x, y) in points}
        _keep_apart(at)
        onward = {int(source): int(target) for source, target in links or ()}
        bends = {}
        for source, target in ((int(s), int(t)) for s, t in links or ()):
            if source < 0 <= target:
                way = []
                while target >= 0:
                    way.append(at[target])
                    target = onward[target]
                bends[~source, ~target] = way
        parts.append(Layout({~node: place for node, place in at.items() if node < 0}, bends))
    return sorted(parts, key=lambda part: (-len(part.places), min(part.places)))


def _columns(places: dict[int, Place]) -> list[list[int]]:
    """The nodes of each column, from the top."""
    columns = defaultdict(list)
    for node in sorted(places, key=lambda node: (places[node], node)):
        columns[places[node][0]].append(node)
    return list(columns.values())


def _keep_apart(places: dict[int, Place]) -> None:
    """The library now and then lets two nodes overlap."""
    for column in _columns(places):
        floor = 0.0
        for node in column:
            x, y = places[node]
            if node < 0:
                places[node] = x, max(y, floor)
                floor = places[node][1] + 1


def _compact(places: dict[int, Place]) -> dict[int, Place]:
    """Keep the library's order, but close its gaps, and wrap what is far too high or too long."""
    most_rows = max(30, ceil(sqrt(len(places) * _SHAPE)))
    columns = []
    for column in _columns(places):
        size = ceil(len(column) / ceil(len(column) / most_rows))
        columns += [column[start : start + size] for start in range(0, len(column), size)]
    height = max(map(len, columns))
    line = max(60, ceil(sqrt(len(columns) * (height + 1) / _SHAPE)))
    return {
        node: (x % line, x // line * (height + 1) + (height - len(column)) / 2 + y)
        for x, column in enumerate(columns)
        for y, node in enumerate(column)
    }


def _stacked(parts: list[Layout]) -> Layout:
    """Parts go below each other, and start a new stack when the drawing gets too high."""
    sizes = []
    for part in parts:
        points = [*part.places.values(), *(bend for way in part.bends.values() for bend in way)]
        sizes.append((max(x for x, _ in points) + 1, max(y for _, y in points) + 1))
    room = max(12, sqrt(sum(width * height for width, height in sizes) * _SHAPE))
    whole = Layout({}, {})
    left, right, top = 0, 0, 0.0
    for part, (width, height) in zip(parts, sizes, strict=True):
        if top and top + height > room:
            left, top = right, 0.0
        whole.places.update({n: (left + x, round(top + y, 2)) for n, (x, y) in part.places.items()})
        for edge, way in part.bends.items():
            whole.bends[edge] = [(left + x, round(top + y, 2)) for x, y in way]
        right, top = max(right, left + width), top + height
    return whole
