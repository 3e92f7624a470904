"""Keeps a snapshot of each definition, and says what has changed since a step's last result."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from barca.digests import digest
from barca.engine.decide import BASIS
from barca.engine.state import NodeRun, Step
from barca.model import ENTRY, NodeSpec

if TYPE_CHECKING:
    from barca.engine.run import Run
    from barca.index.project import Project


def source_of(project: Project, node: NodeSpec) -> str:
    statement = None if node.in_process else project.statement(node)
    return statement.source if statement else node.source


def helpers_of(project: Project, node: NodeSpec) -> dict[str, tuple[str, str]]:
    """(digest, source) of each piece of code that the node reaches, by its label."""
    parts = {} if node.in_process else project.slice(node).parts()
    return {
        label: (digest(*[s.digest for s in statements]), "\n".join(s.source for s in statements))
        for label, statements in parts.items()
    }


def record(run: Run) -> None:
    """Add a snapshot for every node whose code or location is not its lineage's latest."""
    graph, journal = run.graph, run.journal
    if journal.note("graph", "recorded") == graph.digest:
        return
    journal.put("graph", "recorded", graph.digest)
    latest = journal.ledger.lineages()
    changed = [n for n in graph.nodes.values() if latest.get(n.id) != (n.definition, n.location)]
    if not changed:
        return
    project, now, uid = run.kernel.loader.project(graph), run.kernel.clock(), time.time_ns()
    described = set()
    for node in changed:
        place = node.location, node.line, node.kind
        code = node.body, node.helpers, source_of(project, node).replace("\0", "")
        journal.changes.definitions.append((node.id, uid, node.definition, *place, *code, now))
        if node.helpers not in described:
            described.add(node.helpers)
            helpers = helpers_of(project, node)
            journal.put("parts", node.helpers, {label: part[0] for label, part in helpers.items()})
            for part, source in helpers.values():
                journal.put("source", part, source)


def basis_names(node: NodeRun) -> list[str]:
    """What each piece of a step's basis is the version of."""
    names = [f"variable {name}" for name in node.spec.env if node.kind.cached]
    for parameter, upstream, mode in node.edges:
        if parameter is not None:
            names.append(f"{'its value in' if mode == ENTRY else 'input'} {upstream.spec.label}")
    return names


def explain(run: Run, step: Step) -> str:
    """Why a step's run hash is not that of its last result."""
    node, head = step.node, step.head
    assert head
    if head.definition != node.spec.definition:
        node.code_change = node.code_change or _code_change(run, node.spec, head.definition)
        return node.code_change
    names = basis_names(node)
    if len(head.basis) != len(step.basis):
        return "its env= list changed"
    pieces = [slice(place * BASIS, (place + 1) * BASIS) for place in range(len(names))]
    changed = [
        n for n, piece in zip(names, pieces, strict=True) if head.basis[piece] != step.basis[piece]
    ]
    return _listed(changed) if changed else "an input changed"


def _code_change(run: Run, node: NodeSpec, definition: str) -> str:
    ledger = run.journal.ledger
    old = next(
        (row for row in ledger.definitions(node.id) if row["definition"] == definition), None
    )
    if old is None or old["body"] != node.body:
        return "its code changed"
    if old["helpers"] == node.helpers:
        return "its inputs, dimensions or serializer changed"
    before = run.journal.note("parts", old["helpers"]) or {}
    after = run.journal.note("parts", node.helpers)
    if after is None:
        project = run.kernel.loader.project(run.graph)
        after = {label: part[0] for label, part in helpers_of(project, node).items()}
    edited = [label for label in after if label in before and before[label] != after[label]]
    labels = edited or sorted(before.keys() ^ after.keys())
    return _listed([f"helper {label}" for label in labels] or ["the code that it uses"])


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return f"{', '.join(names[:3])}{more} changed"
