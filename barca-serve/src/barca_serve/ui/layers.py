"""The three steps of Sugiyama's layered drawing: columns, the order in each, and rows.

A point is a node, or a bend where an edge crosses a column.
"""

from __future__ import annotations

from bisect import bisect, insort
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from statistics import fmean

from barca.tuples import NamedTuple

_BEND_HEIGHT = 0.2  # A node is one row high.
_BEND_STIFFNESS = 3  # How much more a long edge wants to be straight than a short one.


class Point:
    __slots__ = ("column", "inputs", "is_bend", "outputs", "row")

    def __init__(self, column: int = 0, is_bend: bool = False) -> None:
        self.column, self.is_bend = column, is_bend
        self.row = 0.0
        self.inputs: list[Point] = []
        self.outputs: list[Point] = []

    def lead_to(self, target: Point) -> None:
        self.outputs.append(target)
        target.inputs.append(self)

    @property
    def height(self) -> float:
        return _BEND_HEIGHT if self.is_bend else 1.0


Columns = list[list[Point]]


def choose_columns(nodes: Sequence[Point]) -> None:
    """Every edge runs to the right, and is kept short. `nodes` are in dependency order."""
    for node in nodes:
        node.column = max((source.column + 1 for source in node.inputs), default=0)
    for _ in range(2):  # A node moves towards the side on which it has more edges.
        for node in reversed(nodes):
            if node.outputs and len(node.outputs) >= len(node.inputs):
                node.column = min(target.column for target in node.outputs) - 1
        for node in nodes:
            if node.inputs and len(node.inputs) >= len(node.outputs):
                node.column = max(source.column for source in node.inputs) + 1


def bend(source: Point, target: Point) -> list[Point]:
    """Lead an edge through a new point in each column that it crosses."""
    bends = [Point(column, is_bend=True) for column in range(source.column + 1, target.column)]
    if bends:
        source.outputs.remove(target)
        target.inputs.remove(source)
        for here, there in pairwise([source, *bends, target]):
            here.lead_to(there)
    return bends


def in_columns(start: Point) -> Columns:
    """All that is connected to a point. Depth first, in which order a tree has no crossings."""
    found: dict[int, list[Point]] = {}
    seen, pending = set[Point](), [start]
    while pending:
        if (point := pending.pop()) not in seen:
            seen.add(point)
            found.setdefault(point.column, []).append(point)
            pending += reversed(point.outputs + point.inputs)
    columns = [found[column] for column in sorted(found)]
    for column in columns:
        _number(column)
    return columns


def _number(column: list[Point]) -> None:
    """Until rows are chosen, a point's row is its place in the order, from the column's middle."""
    for place, point in enumerate(column):
        point.row = place - len(column) / 2


def sweep(columns: Columns, rightwards: bool) -> None:
    """Sort each column by where its points' neighbours are, on the side that was just sorted."""

    def pull(point: Point) -> float:
        neighbours = point.inputs if rightwards else point.outputs
        return fmean([other.row for other in neighbours]) if neighbours else point.row

    for column in columns if rightwards else reversed(columns):
        column.sort(key=pull)
        _number(column)


def untangle(columns: Columns, rounds: int) -> Columns:
    """The order with the fewest crossings that was found. No edge may skip a column."""
    best, fewest = [column[:] for column in columns], _crossings(columns)
    for turn in range(rounds):
        if not fewest:
            break
        sweep(columns, rightwards=turn % 2 == 0)
        for _ in range(4):
            for column in columns:
                _swap_neighbours(column, also_on_ties=turn % 4 > 1)
        if (crossings := _crossings(columns)) < fewest:
            best, fewest = [column[:] for column in columns], crossings
    for column in best:
        _number(column)
    return best


def _crossings(columns: Columns) -> int:
    count = 0
    for column in columns:
        ends: list[float] = []
        for point in column:
            for row in sorted(target.row for target in point.outputs):
                count += len(ends) - bisect(ends, row)
                insort(ends, row)
    return count


def _swap_neighbours(column: list[Point], also_on_ties: bool) -> None:
    """Swapping on a tie gains nothing itself, but gets out of dead ends."""
    for place in range(len(column) - 1):
        upper, lower = column[place : place + 2]
        crossed = uncrossed = 0
        for uppers, lowers in (upper.inputs, lower.inputs), (upper.outputs, lower.outputs):
            for one in uppers:
                for other in lowers:
                    crossed += one.row > other.row
                    uncrossed += one.row < other.row
        if crossed > uncrossed or (also_on_ties and crossed == uncrossed > 0):
            column[place : place + 2] = lower, upper
            upper.row, lower.row = lower.row, upper.row


def choose_rows(columns: Columns, rounds: int) -> None:
    """Keep the order, and let edges pull like springs.

    In later rounds, the side on which a point is nearly level wins, which makes edges straight.
    """
    for turn in range(rounds):
        slack = 4 * 0.001 ** (turn / rounds)
        for column in columns + columns[::-1]:
            _settle(column, slack)


def _pulls(point: Point, slack: float) -> Iterator[tuple[Point, float]]:
    """A point wants to be in the middle of its own fan of edges, and cares little for another's."""
    for neighbours, is_input in (point.inputs, True), (point.outputs, False):
        if neighbours:
            off_middle = abs(fmean([other.row for other in neighbours]) - point.row)
            for other in neighbours:
                fan = len(other.outputs if is_input else other.inputs)
                stiffness = _BEND_STIFFNESS if point.is_bend and other.is_bend else 1
                yield other, stiffness / fan**2 / max(off_middle, slack)


class _Block(NamedTuple):
    """Points that touch, and so move as one."""

    size: int
    top: float  # Where the column would start if all of it were packed against these.
    weight: float


def _settle(column: list[Point], slack: float) -> None:
    """Put each point as near to where it is pulled as the others allow (isotonic regression)."""
    gaps = [(upper.height + lower.height) / 2 for upper, lower in pairwise(column)]
    offsets = [0.0, *accumulate(gaps)]
    blocks: list[_Block] = []
    for point, offset in zip(column, offsets, strict=True):
        weight = moment = 0.0
        for other, pull in _pulls(point, slack):
            weight, moment = weight + pull, moment + pull * other.row
        block = _Block(1, moment / weight - offset, weight)
        while blocks and blocks[-1].top > block.top:
            above = blocks.pop()
            weight = above.weight + block.weight
            top = (above.top * above.weight + block.top * block.weight) / weight
            block = _Block(above.size + block.size, top, weight)
        blocks.append(block)
    tops = [block.top for block in blocks for _ in range(block.size)]
    for point, top, offset in zip(column, tops, offsets, strict=True):
        point.row = top + offset
