"""Places nodes in columns from left to right.

Places are (column, row), where a node is one row high. The browser turns them into pixels.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from math import ceil, sqrt

from barca.tuples import NamedTuple
from barca_serve.ui import layers
from barca_serve.ui.layers import Columns, Point

Edge = tuple[int, int]
Place = tuple[int, float]

MAX_NODES = 5000  # A browser draws no more at a usable speed.
# Up to these sizes, the layout takes more care, and edges are led around the nodes.
SMALL = 100
_MAX_BENDS = 1500
_SHAPE = 2.5  # Rows per column in a drawing that has the shape of a screen.


class Layout(NamedTuple):
    places: dict[int, Place]
    bends: dict[Edge, list[Place]]  # The places that an edge passes on its way.


@lru_cache(maxsize=16)
def arrange(count: int, edges: tuple[Edge, ...]) -> Layout:
    """Nodes are numbered in dependency order."""
    nodes = [Point() for _ in range(count)]
    for source, target in edges:
        nodes[source].lead_to(nodes[target])
    layers.choose_columns(nodes)
    crossed = sum(nodes[target].column - nodes[source].column - 1 for source, target in edges)
    small = count <= SMALL and len(edges) <= 3 * SMALL and crossed <= _MAX_BENDS
    numbers = {node: number for number, node in enumerate(nodes)}
    if small:
        ways = {edge: layers.bend(*(nodes[end] for end in edge)) for edge in edges}
        parts = [_careful(columns, numbers, ways) for columns in _connected(nodes)]
    else:
        parts = [_compact(columns, numbers) for columns in _connected(nodes)]
    return _stacked(sorted(parts, key=lambda part: -len(part.places)))


def _connected(nodes: list[Point]) -> Iterator[Columns]:
    placed: set[Point] = set()
    for node in nodes:
        if node not in placed:
            columns = layers.in_columns(node)
            placed.update(*columns)
            yield columns


def _careful(columns: Columns, numbers: dict[Point, int], ways: dict[Edge, list[Point]]) -> Layout:
    if len(columns) > 1:
        columns = layers.untangle(columns, rounds=16)
        layers.choose_rows(columns, rounds=40)
    top = min(column[0].row for column in columns)
    at = {point: (x, point.row - top) for x, column in enumerate(columns) for point in column}
    return Layout(
        {numbers[point]: place for point, place in at.items() if not point.is_bend},
        {edge: [at[bend] for bend in way] for edge, way in ways.items() if way and way[0] in at},
    )


def _compact(ordered: Columns, numbers: dict[Point, int]) -> Layout:
    """Leave no gaps, and wrap what is far too high or too long."""
    for rightwards in True, False, True:
        layers.sweep(ordered, rightwards)
    most_rows = max(30, ceil(sqrt(sum(map(len, ordered)) * _SHAPE)))
    columns = []
    for column in ordered:
        size = ceil(len(column) / ceil(len(column) / most_rows))
        columns += [column[start : start + size] for start in range(0, len(column), size)]
    height = max(map(len, columns))
    line = max(60, ceil(sqrt(len(columns) * (height + 1) / _SHAPE)))
    places = {
        numbers[node]: (x % line, x // line * (height + 1) + (height - len(column)) / 2 + y)
        for x, column in enumerate(columns)
        for y, node in enumerate(column)
    }
    return Layout(places, {})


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
