"""What has changed since a node's last result: its code, its inputs and what it read."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from barca import keys
from barca.engine.decide import BASIS
from barca.engine.definitions import basis_names
from barca.engine.request import Request
from barca.engine.run import Run
from barca.engine.state import CACHED, USABLE, NodeRun, Step
from barca.model import NodeSpec
from barca.records import Result
from barca.views.lineage import snapshots, source_changes
from barca.views.nodes import materialization, node_status
from barca.views.outcome import PREVIEW, Json

if TYPE_CHECKING:
    from barca.kernel import Kernel


def changes(kernel: Kernel, name: str, paths: Sequence[str] = ()) -> Json:
    """Keys may have results of different ages. The code is compared with the newest stale one's."""
    graph = kernel.graph(paths)
    spec = graph.find(name)
    report = kernel.execute(Request(command="status", targets=[spec.id], graph=graph))
    run, node = report.run, report.nodes[spec.id]
    outdated = [
        (step, step.head)
        for step in node.steps.values()
        if step.head and (step.status != CACHED or step.stale or not node.kind.cached)
    ]
    heads = [head for _, head in outdated] or run.journal.ledger.heads([spec.id])
    if not (outdated or spec.dimensions) and node.only.result:
        heads = [node.only.result]  # An earlier result may be the one that fits.
    if not node.has_keys:  # Its keys wait for a stale source.
        outdated = [(node.only, head) for head in heads]
    recoded = [head for _, head in outdated if head.definition != spec.definition]
    since = max(recoded or heads, key=lambda head: head.created, default=None)

    @cache  # Many keys have the same reads.
    def broken(text: str) -> list[str]:
        verdicts = (run.validity.first_broken(spec, [read]) for read in json.loads(text or "[]"))
        return [verdict[1] for verdict in verdicts if verdict]

    found = {
        "code": _code(run, spec, since) if since and recoded else [],
        "inputs": _grouped([(head, _inputs(run, node, step, head)) for step, head in outdated]),
        "reads": _grouped([(head, broken(head.reads)) for _, head in outdated]),
    }
    return {
        "id": spec.id,
        "cache": node_status(report, node)["cache"],
        "since": materialization(since) if since else None,
        "changed": bool(recoded) or any(found.values()),
        **found,
    }


def _grouped(found: Sequence[tuple[Result, Sequence[str]]]) -> list[Json]:
    """Each change once, with the first keys that it concerns."""
    concerned: dict[str, list[str]] = {}
    for head, details in found:
        for detail in dict.fromkeys(details):
            concerned.setdefault(detail, []).append(head.key)
    return [
        {
            "detail": detail,
            "keys": [keys.label(key) for key in some[:PREVIEW] if key],
            "steps": len(some),
        }
        for detail, some in concerned.items()
    ]


def _inputs(run: Run, node: NodeRun, step: Step, head: Result) -> list[str]:
    names = basis_names(node)
    matching = {source.node: source.status for source in step.sources}  # Only that key counts.
    waited_for = [up for _, up, _ in node.edges if matching.get(up, up.status) not in USABLE]
    found = [f"input {up.spec.label} is not up to date" for up in waited_for]
    if len(head.basis) != len(names) * BASIS:
        return ["it has other inputs or declared variables", *found]
    now: Sequence[str | None] = _pieces(step.basis) or run.walk.decider.shared_versions(node)[0]
    pairs = zip(names, _pieces(head.basis), now, strict=True)
    return [f"{name} changed" for name, old, new in pairs if new and new[:BASIS] != old] + found


def _pieces(basis: str) -> list[str]:
    return [basis[start : start + BASIS] for start in range(0, len(basis), BASIS)]


def _code(run: Run, spec: NodeSpec, since: Result) -> list[Json]:
    rows = snapshots(run.kernel, run.graph, spec.id)
    old = next((row for row in rows if row["definition"] == since.definition), None)
    return source_changes(run.kernel, run.graph, spec.id, old, rows[0]) if old else []
