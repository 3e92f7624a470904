"""A node's results side by side: their parameters, notes and small values, and what differed."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from barca import writes
from barca.errors import BarcaError
from barca.jobs import Call
from barca.model import Role
from barca.records import READ_SETS, SHARED, Read, Result
from barca.runs import BASIS, Request
from barca.values import INLINE_LIMIT
from barca_views import Document
from barca_views.control import ACCEPTED
from barca_views.nodes import materialization

if TYPE_CHECKING:
    from barca import Kernel
    from barca.model import Graph, NodeSpec
    from barca.protocols import StepRuntime
    from barca.records import Blob

_LISTED_READS = 10


def comparison(
    kernel: Kernel, graph: Graph, node: NodeSpec, results: Sequence[Result], limit: int
) -> Document:
    """`results` are newest first. Each is compared with the one before it that has the same key."""
    shown, is_live = results[:limit], node.id in graph.nodes
    served = _served(kernel, graph, node, {r.key for r in shown}) if is_live and shown else set()
    found = side_by_side(kernel, graph, node, shown, results)
    for result, entry in zip(shown, found["results"], strict=True):
        entry["served"] = result in served
    return {**found, "total": len(results), "truncated": len(shown) < len(results)}


def side_by_side(
    kernel: Kernel, graph: Graph, node: NodeSpec, shown: Sequence[Result], results: Sequence[Result]
) -> Document:
    """`results` has all that the node has for the keys of `shown`, newest first for each key."""
    ledger, is_live = kernel.reader, node.id in graph.nodes
    previous: dict[Result, Result] = {}
    latest: dict[str, Result] = {}
    for result in reversed(results):
        if result.key in latest:
            previous[result] = latest[result.key]
        latest[result.key] = result
    pinned, accepted = set(ledger.pinned()), ACCEPTED.get(ledger, node.id)
    values = _small_values(kernel, graph, node, [result.blob for result in shown])
    entries = [
        {
            **materialization(result),
            "definition_hash": result.definition,
            "pinned": result in pinned,
            "trial": bool(result.params_json),
            "accepted": bool(accepted and result.uid in accepted.uids),
            "params": params_of(graph, result),
            "notes": result.notes,
            **({"value": values[result.blob]} if result.blob in values else {}),
            "differs": _differences(kernel, graph, node, previous.get(result), result),
        }
        for result in shown
    ]
    return {
        "id": node.id,
        "definition_hash": node.definition or None,
        "parameters": kernel.control.parameters(graph, node.id) if is_live else [],
        "results": entries,
    }


def params_of(graph: Graph, result: Result) -> Document:
    """The values that were not the defaults, by the names that `--param` takes."""

    def prefix(id: str) -> str:
        node = graph.nodes.get(id)
        return "" if id == result.node else f"{graph.short_name(node) if node else id}."

    by_node = json.loads(result.params_json or "{}")
    return {prefix(id) + name: value for id, own in by_node.items() for name, value in own.items()}


def _served(kernel: Kernel, graph: Graph, node: NodeSpec, keys: set[str]) -> set[Result]:
    """What a plain `get` would serve now for these keys."""
    request = Request("status", [node.id], graph=graph, every_key=False)
    report = kernel.execute(request).nodes[node.id]
    found = {result for key in keys if key in report.steps if (result := report.steps[key].result)}
    if len(report.steps) < report.step_count:  # It leaves out keys whose current results stand.
        found.update(kernel.reader.current([node.id], [k for k in keys if k not in report.steps]))
    return found


def _small_values(
    kernel: Kernel, graph: Graph, node: NodeSpec, blobs: Sequence[Blob]
) -> dict[Blob, Any]:
    """Those short enough to show. Any format but JSON may need the project's code, and a worker."""
    small = [blob for blob in dict.fromkeys(blobs) if blob.data and blob.size <= INLINE_LIMIT]
    values = {blob: json.loads(blob.data or "") for blob in small if blob.format == "json"}
    if others := [blob for blob in small if blob.format != "json"]:
        call = Call(f"{__name__}:{load_what_loads.__name__}", [others])
        with suppress(BarcaError):  # The rest can be compared without them.
            values |= kernel.call(graph, graph.nodes.get(node.id), call)
    return values


def load_what_loads(
    runtime: StepRuntime, node: NodeSpec | None, blobs: Sequence[Blob]
) -> dict[Blob, Any]:
    """In a worker. An old value's class may be gone."""
    from barca_views.jsonable import jsonable

    values = {}
    for blob in blobs:
        with suppress(Exception):
            values[blob] = jsonable(runtime.load(node, blob))
    return values


def _differences(
    kernel: Kernel, graph: Graph, node: NodeSpec, old: Result | None, new: Result
) -> list[str] | None:
    if old is None:
        return None
    found = ["code"] if old.definition != new.definition else []
    before, after = params_of(graph, old), params_of(graph, new)
    names = sorted({*before, *after})
    found += [f"parameter {n}" for n in names if before.get(n, ...) != after.get(n, ...)]
    found += _changed_inputs(kernel, graph, node, old, new)
    found += _changed_reads(kernel, old, new)
    found += ["value"] * (old.blob.digest != new.blob.digest)
    return found + ["outputs"] * (_outputs(old) != _outputs(new))


def _outputs(result: Result) -> dict[str, str]:
    """Two results may have one value, such as a model's path, and yet other files."""
    written = writes.file_writes(result.writes)
    return {each.name: each.fingerprint for each in written if each.role is writes.Role.OUTPUT}


def _changed_inputs(
    kernel: Kernel, graph: Graph, node: NodeSpec, old: Result, new: Result
) -> list[str]:
    """They are named as the node has them now, if it still has as many."""
    if old.basis == new.basis:
        return []
    is_cached = kernel.plugins.kind(node.kind).cached
    names = [f"variable {name}" for name in node.options.env if is_cached]
    edges = [edge for edge in node.inputs if edge.role != Role.GATES]
    names += [f"input {graph.nodes[edge.upstream].label}" for edge in edges]
    if not len(old.basis) == len(new.basis) == BASIS * len(names):
        return ["inputs"]
    pieces = [slice(start, start + BASIS) for start in range(0, len(new.basis), BASIS)]
    return [n for n, at in zip(names, pieces, strict=True) if old.basis[at] != new.basis[at]]


def _changed_reads(kernel: Kernel, old: Result, new: Result) -> list[str]:
    if old.reads_json == new.reads_json:
        return []

    def fingerprints(result: Result) -> dict[tuple[str, str], str]:
        sets = READ_SETS.read(kernel.reader, [r.name for r in result.reads if r.kind == SHARED])
        found = [*result.reads, *(Read._make(fields) for each in sets.values() for fields in each)]
        return {(read.kind, read.name): read.fingerprint for read in found if read.kind != SHARED}

    before, after, world = fingerprints(old), fingerprints(new), kernel.world()
    changed = sorted(read for read in {*before, *after} if before.get(read) != after.get(read))
    names = [
        f"{world.kind(kind).noun} {world.kind(kind).shown(name)}"
        if kernel.plugins.has("barca_read_kinds", kind)
        else f"{kind} {name}"
        for kind, name in changed[:_LISTED_READS]
    ]
    return names + [f"{len(changed) - len(names)} more reads"] * (len(changed) > len(names))
