"""One node's history: its definitions, its materializations and what they read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from barca import reads
from barca.errors import NotFound
from barca.model import Graph, NodeSpec
from barca.records import HELPER_PARTS, HELPER_SOURCES, Result, StateStore, Write, expanded
from barca.runs import NodeReport
from barca.tuples import NamedTuple
from barca.writes import FileWrite, TablesRead, TablesWrite
from barca_views import Document
from barca_views.nodes import materialization, node_status
from barca_views.states import served_by_key, survey
from barca_views.times import timestamp

if TYPE_CHECKING:
    from barca import Kernel
    from barca.protocols import Ledger

EVERY_RESULT = 2**62  # As the `limit` of a ledger's `history`.
_MOST_RELATIVES = 5


class Snapshot(NamedTuple):
    """One version of a node's code."""

    node: str
    definition: str
    location: str
    line: int
    source: str
    helpers: str = ""  # A key of `HELPER_PARTS`.
    created: float | None = None  # None for live code that no run has recorded yet.


def find_lineage(ledger: Ledger, graph: Graph, name: str) -> tuple[str, NodeSpec | None]:
    """The id that a name stands for, and the live node if there is one."""
    try:
        node = graph.find(name)
    except NotFound:
        ids = [id for id in ledger.lineages() if name in (id, id.rpartition(":")[2])]
        if len(ids) != 1 and name not in ids:
            raise
        return name if name in ids else ids[0], None
    return node.id, node


def node_named(kernel: Kernel, graph: Graph, name: str) -> NodeSpec:
    """For a node that the project no longer has, a stand-in with its id and its file."""
    ledger = kernel.reader
    try:
        id, node = find_lineage(ledger, graph, name)
    except NotFound:
        if not (name.isprintable() and ledger.has_results(name)):  # It may only have been accepted.
            raise
        id, node = name, None
    if node:
        return node
    last = next(iter(ledger.definitions(id)), None)
    file, _, function = (last.location if last else id).rpartition(":")
    return NodeSpec(id, function, "asset", file, 0)


def inactive(ledger: Ledger, graph: Graph) -> list[Document]:
    """The lineages that no file of the project defines any more."""
    found = ledger.lineages().items()
    return [{"id": id, "location": place} for id, (_, place) in found if id not in graph.nodes]


def _observed(world: reads.World, ledger: StateStore, result: Result) -> list[Document]:
    """What its step read and wrote. A variable's fingerprint is left out, although it is salted."""
    found = []
    for read in sorted(expanded(result.reads, ledger), key=lambda read: (read.kind, read.name)):
        kind, name, fingerprint, detail = read
        is_installed = world.plugins.has("barca_read_kinds", kind)
        entry: Document = {
            "kind": kind,
            "name": world.kind(kind).shown(name) if is_installed else name,
        }
        if kind == reads.PACKAGE:
            entry["version"] = fingerprint
        elif kind == reads.DATABASE and isinstance(detail, list):
            entry["tables"] = TablesRead.of(read).tables
        found.append(entry)
    return found + list(map(_written, result.writes))


def _written(write: Write) -> Document:
    if write.kind == reads.LEFT:
        left = FileWrite.of(write)
        return {"kind": reads.WROTE, "name": left.name, "role": str(left.role), "bytes": left.size}
    if write.kind == reads.TABLES:
        return {
            "kind": reads.WROTE,
            "name": write.name,
            "tables": sorted(TablesWrite.of(write).changes),
        }
    return {"kind": write.kind, "name": write.name}


def snapshots(kernel: Kernel, graph: Graph, id: str) -> list[Snapshot]:
    """Newest first."""
    found = [
        Snapshot(id, old.definition, old.location, old.line, old.source, old.helpers, old.created)
        for old in kernel.reader.definitions(id)
    ]
    if not (node := graph.nodes.get(id)):
        return found
    source = kernel.sources(graph, [node])[id].text
    if found and (found[0].definition, found[0].location) == (node.definition, node.location):
        # Options and comments are in no hash, so they may have changed since it was recorded.
        return [found[0]._replace(line=node.line, source=source or found[0].source), *found[1:]]
    return [Snapshot(id, node.definition, node.location, node.line, source), *found]


def _helper_sources(kernel: Kernel, graph: Graph, snapshot: Snapshot) -> Mapping[str, str]:
    """By label."""
    if snapshot.created is None:
        live = kernel.sources(graph, [graph.nodes[snapshot.node]])[snapshot.node].helpers()
        return {label: source for label, (_, source) in live.items()}
    parts = HELPER_PARTS.get(kernel.reader, snapshot.helpers) or {}
    sources = HELPER_SOURCES.read(kernel.reader, list(parts.values()))
    return {label: sources.get(part, "") for label, part in parts.items()}


def source_changes(kernel: Kernel, graph: Graph, old: Snapshot, new: Snapshot) -> list[Document]:
    """A unified diff of the function, then one of each helper."""
    from difflib import unified_diff

    before, after = ({"": s.source, **_helper_sources(kernel, graph, s)} for s in (old, new))
    changes = []
    for label in sorted({*before, *after}):
        was, now = before.get(label, "").splitlines(), after.get(label, "").splitlines()
        if lines := list(unified_diff(was, now, lineterm=""))[2:]:
            change = "changed" if was and now else "added" if now else "removed"
            name = label or new.location
            changes.append({"name": name, "change": change, "diff": "\n".join(lines)})
    return changes


def lineage(kernel: Kernel, name: str, paths: Sequence[str] = (), limit: int = 100) -> Document:
    graph = kernel.graph(paths)
    id, node = find_lineage(kernel.reader, graph, name)
    found: Document = {"id": id, "active": node is not None}
    report = survey(kernel, graph, [id]) if node else None
    if report:
        found.update(node_status(kernel, report, id))
    return {**found, **past(kernel, graph, id, limit, report.nodes[id] if report else None)}


def _relatives(ledger: Ledger, graph: Graph, id: str, own: Sequence[Snapshot]) -> list[Document]:
    """The lineages that this one seems to have moved from or to.

    A node with no `name=` gets a new id when it moves. Of the two, only one is live, and they have
    the same function name or, if none has that, the same code.
    """
    definitions = {snapshot.definition for snapshot in own}
    names = {snapshot.location.rpartition(":")[2] for snapshot in own}
    if is_live := id in graph.nodes:
        others = {other: at for other, at in ledger.lineages().items() if other not in graph.nodes}
    else:
        others = {n.id: (n.definition, n.location) for n in graph.nodes.values()}
    locations = {other: location for other, (_, location) in others.items()}
    same_name = [other for other, at in locations.items() if at.rpartition(":")[2] in names]
    same_code = [other for other, (definition, _) in others.items() if definition in definitions]
    relation = "moved_from" if is_live else "moved_to"
    return [
        {"id": other, "location": locations[other], "relation": relation}
        for other in (same_name or same_code)[:_MOST_RELATIVES]
    ]


def past(kernel: Kernel, graph: Graph, id: str, limit: int, node: NodeReport | None) -> Document:
    """The part of `lineage` that is on record. `node` is from a `survey`, if it is live."""
    ledger, world, own = kernel.reader, kernel.world(), snapshots(kernel, graph, id)
    definitions: list[Document] = [
        {
            "definition_hash": snapshot.definition,
            "location": snapshot.location,
            "line": snapshot.line,
            "source": snapshot.source,
            "created_at": timestamp(snapshot.created),
            "live": False,
        }
        for snapshot in own
    ]
    if id in graph.nodes:
        definitions[0]["live"] = True
    results = ledger.history(id, limit=limit)
    listed = list({result.key for result in results})
    serving = served_by_key(ledger, node, listed).values() if node else ledger.current([id], listed)
    current = {(result.key, result.uid) for result in serving}
    materializations = [
        {
            **materialization(result),
            "definition_hash": result.definition,
            "trial": bool(result.params_json),
            "current": (result.key, result.uid) in current,
            "reads": _observed(world, ledger, result),
        }
        for result in results
    ]
    in_use = (read for result in serving for read in _observed(world, ledger, result))
    unique = {(read["kind"], read["name"]): read for read in in_use}
    return {
        "definitions": definitions,
        "related": _relatives(ledger, graph, id, own),
        "materializations": materializations,
        "reads": list(unique.values()),
    }
