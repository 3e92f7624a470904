"""The plan under `--partition` and `--failed`: which nodes run only some keys, and which not at all."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from barca.errors import UsageError, unknown
from barca.keys import merged, parse_selections
from barca.model import Take
from barca.runs import KeyRequest, Plan, Treatment

if TYPE_CHECKING:
    from barca.model import Dimension, Graph


def origins(graph: Graph, dimension: Dimension) -> list[Dimension]:
    """The dimension, the one that it takes its keys from, and so on."""
    found = [dimension]
    while (last := found[-1]).source and (theirs := graph.nodes[last.source].dimensions):
        found.append(next((other for other in theirs if other.name == last.name), theirs[0]))
    return found


def names_for(graph: Graph, dimension: Dimension) -> list[str]:
    """The names that select a dimension's keys: its own, and those that its sources give it."""
    return [each.name for each in origins(graph, dimension)]


def narrow(
    plan: Plan,
    failed: Mapping[str, Collection[str]] | None,
    unforced: Mapping[str, Treatment],
    repeated: Mapping[str, Collection[str]],
) -> Plan:
    """The arguments after the plan are as `KeyRequest` has them."""
    graph, request, in_run = plan.graph, plan.request, plan.treatments
    selections = parse_selections(request.partition)
    selection = merged(selections)
    names = {dimension.name for id in in_run for dimension in graph.nodes[id].dimensions}
    for name in selection.keys() - names:
        raise unknown("partition dimension", name, names)
    selected = {
        id
        for id, treatment in in_run.items()
        for dimension in graph.nodes[id].dimensions
        if treatment is not Treatment.OVERRIDE
        and (failed is not None or selection.keys() & names_for(graph, dimension))
    }
    named = {node.id for node in plan.named.values()}
    if failed is None:
        asked = selected & {*plan.targets, *[graph.find(name).id for name in request.refresh]}
        firm = asked & named
    else:
        asked = firm = (selected & named) | (failed.keys() & in_run.keys())
    # What is asked for by name brings in all that it needs, even every key of another node.
    too_wide = _needing_other_keys(plan, selected) - (named & graph.above(firm)) - firm
    for name, node in plan.named.items():
        if node.id in too_wide:
            flag = "--failed" if request.failed else "--partition"
            own = [
                f"select its own keys with --partition {d.name}=..., or " for d in node.dimensions
            ]
            raise UsageError(
                f"'{name}' needs every key of a node that {flag} narrows",
                f"Either {''.join(own[:1])}name the narrowed node as the target, "
                f"or get {name} without {flag}.",
            )
    targets = [
        id for id in plan.targets if id not in too_wide and (failed is None or id in named | asked)
    ]
    if failed is None:  # No edge passes the selection on to these, since nothing waits for them.
        asked = asked | set(plan.advisory)
    roots = {*targets, *asked} - too_wide
    needed, whole = _needed_by(plan, roots, roots - selected)
    return plan._replace(
        selection=selection,
        keys=KeyRequest(
            selections,
            failed,
            asked & selected & roots,
            {id: how for id, how in unforced.items() if id in selected},
            repeated,
        ),
        narrowed={id for id in needed - whole if in_run[id] is not Treatment.OVERRIDE},
        left_out=[id for id in in_run if id not in needed],
        treatments={id: how for id, how in in_run.items() if id in needed},
        targets=targets,
    )


def _needing_other_keys(plan: Plan, selected: set[str]) -> set[str]:
    """The nodes that would bring in every key of a selected one."""
    in_part, collecting = set[str](), set[str]()
    for id in plan.treatments:
        edges = plan.waited_for(plan.graph.nodes[id].inputs)
        takes = {edge.take for edge in edges if edge.upstream in in_part}
        if Take.COLLECT in takes or any(edge.upstream in collecting for edge in edges):
            collecting.add(id)
        elif id in selected or Take.MAPPED in takes:
            in_part.add(id)
    return collecting | (in_part - selected)


def _needed_by(plan: Plan, roots: set[str], whole_roots: set[str]) -> tuple[set[str], set[str]]:
    """All that these nodes need, and those among them that are needed with all of their keys."""
    needed, whole = set(roots), set(whole_roots)
    for id in reversed(list(plan.treatments)):
        for edge in plan.waited_for(plan.graph.nodes[id].inputs) if id in needed else ():
            if edge.upstream != id and edge.upstream in plan.treatments:
                needed.add(edge.upstream)
                if id in whole or edge.take is not Take.MAPPED:
                    whole.add(edge.upstream)
    return needed, whole
