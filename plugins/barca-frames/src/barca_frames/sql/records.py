"""Barca's own records, as the rows of the tables in the schema `barca`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from barca import Kernel, keys
from barca.runs import RunReport
from barca_views import history, nodes

Rows = list[dict[str, Any]]
_ALL = 1 << 62


def _runs(kernel: Kernel, report: RunReport) -> Rows:
    return history.history(kernel.reader)["runs"]  # type: ignore[no-any-return]


def _materializations(kernel: Kernel, report: RunReport) -> Rows:
    ledger, rows = kernel.reader, []
    for node in ledger.lineages():
        made = {(r.run_id, r.key): r for r in ledger.history(node, limit=_ALL)}
        for step in ledger.steps_of_node(node):
            result = made.get((step.run_id, step.key))
            rows.append({
                **history.step_entry(step),
                "node_id": keys.step_name(node, step.key),
                "partition": keys.label(step.key) or None,
                "format": result and result.blob.format,
                "size_bytes": result and result.blob.size,
                "content_hash": result and result.blob.digest,
            })  # fmt: skip
    return [row for row in rows if row["attempts"]]


def _nodes(kernel: Kernel, report: RunReport) -> Rows:
    rows = []
    for node in nodes.status(kernel, report)["nodes"]:
        last, parts = node["last_materialization"] or {}, node.get("partitions") or {}
        about = ("status", "created_at", "run_hash", "format", "size_bytes", "content_hash")
        rows.append({
            **{name: node[name] for name in ("id", "name", "kind", "partitioned", "inputs", "env")},
            **{name: node["cache"].get(name) for name in ("state", "reason", "detail", "run_hash")},
            **{f"partitions_{name}": parts.get(name) for name in ("total", "cached", "missing")},
            **{f"last_{name}": last.get(name) for name in about},
        })  # fmt: skip
    return rows


TABLES: dict[str, Callable[[Kernel, RunReport], Rows]] = {
    "runs": _runs,
    "materializations": _materializations,
    "nodes": _nodes,
}
