"""Under `--partition` and `--failed`: the keys that are asked for, and those above that they need."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from barca import keys
from barca.axes import Places
from barca.engine.narrowing import names_for, origins
from barca.engine.partitioning.key_layout import declared_axis
from barca.errors import StepFailed
from barca.runs import Treatment

if TYPE_CHECKING:
    from barca.axes import Axis
    from barca.engine.partitioning.grid import Grid, Keys
    from barca.engine.progress import Link, Node
    from barca.model import Graph
    from barca.rules import Rules
    from barca.runs import KeyRequest, Plan


class Wanted:
    """Some of a node's keys: all that are at `places`, and `others` one by one."""

    def __init__(self, places: Places | None = None, others: Keys | None = None) -> None:
        self.places, self.others = places or Places(), others or {}

    def add(self, more: Wanted) -> None:
        if more.places:
            self.places |= more.places
        self.others.update(more.others)

    @property
    def every_place(self) -> Places:
        return self.places | Places.of([key.place for key in self.others.values()])

    def count(self, grid: Grid) -> int:
        others = [key for key in self.others.values() if key.place not in self.places]
        return len(self.places) * grid.width + len(others)

    def listed(self, grid: Grid, but: Places | None = None) -> Keys:
        """In declared order, without those at the places `but`."""
        but = but or Places()
        found = grid.at(self.places - but)
        others = {id: key for id, key in self.others.items() if key.place not in but}
        return grid.in_order(found | others) if others else found


def demand(plan: Plan, nodes: Sequence[Node]) -> dict[Node, Wanted]:
    """The keys that each narrowed node has in the run. These nodes have been laid out."""
    _refuse_unknown_keys(plan, nodes)
    wanted = {node: mark_selected(plan, node) for node in nodes if node.spec.id in plan.narrowed}
    for node, own in reversed(wanted.items()):
        if grid := node.grid:
            _add_own_earlier_keys(node, grid, own)
            for link in node.links:
                if link.upstream is not node and link.upstream in wanted:
                    wanted[link.upstream].add(_needed(link, grid, own))
    return wanted


def mark_selected(plan: Plan, node: Node) -> Wanted:
    """Tell a node which of its keys are asked for and which refreshed, and return the first."""
    request, id, grid = plan.keys, node.spec.id, node.grid
    if not (request and grid and (id in request.asked or id in request.unforced)):
        return Wanted()
    chosen = _selected(plan.graph, request, node, grid)
    listed = chosen.listed(grid)
    if id in request.unforced:
        refreshed = request.repeated.get(id, listed)
        node.forced = {key: place for key, (place, _) in listed.items() if key in refreshed}
    if id not in request.asked:
        return Wanted()
    node.asked = list(listed)
    return chosen


def _selected(graph: Graph, request: KeyRequest, node: Node, grid: Grid) -> Wanted:
    chosen = Wanted()
    for selection in request.selections:
        places = [Places(range(len(axis))) for axis in grid.axes]
        for position, dimension in enumerate(node.spec.dimensions):
            for name in selection.keys() & names_for(graph, dimension):
                places[position] &= grid.axes[position].select(selection[name]).places
        if all(len(places[n]) == len(axis) for n, axis in enumerate(grid.axes) if n != grid.lead):
            chosen.places |= places[grid.lead]
        else:
            chosen.others.update(grid.combined(places))
    if request.failed is None:
        return chosen
    found = grid.find(request.failed.get(node.spec.id, ()))
    if request.selections:
        found = {
            id: key
            for id, key in found.items()
            if key.place in chosen.places or id in chosen.others
        }
    return Wanted(others=found)


def refuse_undeclared_keys(plan: Plan, rules: Rules, now: float) -> None:
    """Before there is a run, for the dimensions whose keys can be known without running code."""
    graph, treatments = plan.graph, plan.treatments
    if Treatment.OVERRIDE in treatments.values():  # Its value says what its keys are.
        return
    dimensions = [dimension for id in treatments for dimension in graph.nodes[id].dimensions]
    for name, wanted in plan.selection.items():
        firsts = [origins(graph, each)[-1] for each in dimensions if each.name == name]
        _refuse_missing(name, wanted, [declared_axis(first, rules, now) for first in firsts])


def _refuse_unknown_keys(plan: Plan, nodes: Sequence[Node]) -> None:
    for name, wanted in plan.selection.items():
        having = [node for node in nodes if name in [d.name for d in node.spec.dimensions]]
        axes = [node.axes[node.grid.names.index(name)] if node.grid else None for node in having]
        _refuse_missing(name, wanted, axes)


def _refuse_missing(name: str, wanted: Sequence[str], axes: Sequence[Axis | None]) -> None:
    """A key may be missing from one node, but not from all that have the dimension."""
    known = [axis for axis in axes if axis is not None]
    if known and len(known) == len(axes):
        missing = [set(axis.select(wanted).missing) for axis in known]
        if left := set.intersection(*missing):
            raise keys.no_such_key(name, min(left), known[-1])


def _add_own_earlier_keys(node: Node, grid: Grid, wanted: Wanted) -> None:
    """In a loop, since a chain of keys is as deep as it is long."""
    links = [link for link in node.links if link.upstream is node]
    if wanted.places:
        # Where each key takes the one before it, all up to the last are needed: that saves the loop.
        last = wanted.places.ranges[-1][-1]
        if any(link.span and last - 1 in link.span(last) for link in links):
            wanted.places = Places(range(last + 1))
    new = Wanted(wanted.places, dict(wanted.others))
    while links and (new.places or new.others):
        more = Wanted()
        for link in links:
            more.add(_needed(link, grid, new))
        others = {id: key for id, key in more.others.items() if id not in wanted.others}
        wanted.add(new := Wanted(more.places - wanted.places, others))


def _needed(link: Link, grid: Grid, wanted: Wanted) -> Wanted:
    """The keys of an input that these keys take."""
    theirs, span, found = link.upstream.grid, link.span, Wanted()
    assert theirs
    singly = wanted.others
    if span and _has_every_other_key(grid, theirs):
        ends = [(span(part[0]).start, span(part[-1]).stop) for part in wanted.places.ranges]
        found.places = Places(*[range(*pair) for pair in ends]) & theirs.everything
    else:
        singly = grid.at(wanted.places) | singly
    ids: set[str] = set()
    for key, (_, values) in singly.items():
        with suppress(StepFailed):  # That key fails by itself.
            ids.update(link.lookup(key, values))
    found.others = theirs.find(ids)
    return found


def _has_every_other_key(grid: Grid, theirs: Grid) -> bool:
    """Whether the keys at one place take all of the input's keys at the places of their span."""
    ours = dict(zip(grid.names, grid.axes, strict=True))
    ours.pop(grid.names[grid.lead])
    return bool(grid.width) and all(
        name in ours and len(ours[name]) == len(axis) and ours[name].offset_in(axis) == 0
        for position, (name, axis) in enumerate(zip(theirs.names, theirs.axes, strict=True))
        if position != theirs.lead
    )
