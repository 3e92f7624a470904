"""The data of a node's page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from barca import keys
from barca.errors import NotFound
from barca.records import Result, StepStatus
from barca.tuples import NamedTuple
from barca_serve.ui.cards import cards_of
from barca_views import Document, previews
from barca_views.compare import side_by_side
from barca_views.jsonable import jsonable
from barca_views.lineage import (
    EVERY_RESULT,
    find_lineage,
    node_named,
    past,
    snapshots,
    source_changes,
)
from barca_views.nodes import materialization

if TYPE_CHECKING:
    from barca import Kernel
    from barca.model import Graph, NodeSpec
    from barca.protocols import Ledger
    from barca_serve.service import Service

_STEPS_SEARCHED = 20  # For the last one that succeeded.


class ResultName(NamedTuple):
    """How a page names one of a node's results: by these fields of its `materialization`."""

    run_hash: str
    content_hash: str
    run_id: str

    @classmethod
    def of(cls, result: Result) -> ResultName:
        return cls(result.cache_key, result.blob.digest, result.run_id)

    @classmethod
    def parse(cls, line: str) -> ResultName:
        if len(fields := line.split(" ")) != len(cls._fields):
            raise NotFound(f"'{line[:200]}' names no result", "Choose one from the node's list.")
        return cls._make(fields)

    @classmethod
    def of_entry(cls, entry: Document) -> ResultName:
        return cls._make(entry[field] for field in cls._fields)


def find(service: Service, graph: Graph, name: str) -> tuple[str, NodeSpec | None]:
    """The id that a name stands for, and the node if it loads."""
    if name not in graph.nodes and (unloaded := service.source.unloaded_named(name)):
        return unloaded.spec.id, None
    return find_lineage(service.kernel.reader, graph, name)


def detail(service: Service, graph: Graph, name: str, results: int) -> Document:
    kernel, (id, node), report = service.kernel, find(service, graph, name), None
    if node:
        cards, _, report = cards_of(service, graph, [node])
        about = {
            **cards[id],
            "consumers": graph.consumers[id],
            "tags": jsonable(node.options.tags),
            "has_parameters": bool(_with_parameters(graph, id)),
        }
    elif unloaded := service.source.unloaded.get(id):
        about = unloaded.status
    else:
        why = "no file that loads defines it any more"
        about = {"id": id, "name": id.rpartition(":")[2], "state": "inactive", "why": why}
    found = past(kernel, graph, id, results + 1, report.nodes[id] if report else None)
    made, steps = found["materializations"], kernel.reader.steps_of_node(id, _STEPS_SEARCHED)
    if not node:  # Nothing serves it, so it shows what it last had.
        about["last_materialization"] = next((each for each in made if each["current"]), None)
    return {
        **about,
        **found,
        "active": node is not None,
        "materializations": _for_pinning(kernel.reader, id, made[:results]),
        "more_materializations": len(made) > results,
        "last_took": next((step.elapsed for step in steps if step.status is StepStatus.RAN), None),
    }


def _for_pinning(ledger: Ledger, id: str, made: Sequence[Document]) -> list[Document]:
    """Each with whether it is `pinned`, and the `selection` of its key."""
    pinned = {ResultName.of(result) for result in ledger.pinned() if result.node == id}
    keyed = [each["run_hash"] for each in made if "partition" in each]
    values = {
        result.cache_key: keys.values_of(result.key) for result in ledger.results(id, keyed, 1)
    }

    def selection(entry: Document) -> dict[str, str]:
        return {name: keys.text_of(key) for name, key in values.get(entry["run_hash"], {}).items()}

    return [
        {**each, "pinned": ResultName.of_entry(each) in pinned, "selection": selection(each)}
        for each in made
    ]


def _with_parameters(graph: Graph, id: str) -> list[NodeSpec]:
    """Of the node and those above it, itself first."""
    ids = sorted(graph.above([id]), key=graph.position.__getitem__, reverse=True)
    return [graph.nodes[each] for each in ids if graph.nodes[each].options.params]


def parameters(kernel: Kernel, graph: Graph, name: str) -> Document:
    """All that a run of the node can set."""
    found = [
        {**parameter, "node_id": node.id, "node_name": graph.short_name(node)}
        for node in _with_parameters(graph, graph.find(name).id)
        for parameter in kernel.control.parameters(graph, node.id)
    ]
    return {"parameters": found}


def changes(service: Service, graph: Graph, name: str, position: int) -> Document:
    """How one of the node's definitions, counted from the newest, differs from the one before."""
    id, _ = find(service, graph, name)
    pair = snapshots(service.kernel, graph, id)[position : position + 2]
    if len(pair) < 2:
        return {"changes": []}
    new, old = pair
    return {"changes": source_changes(service.kernel, graph, old, new)}


def result_named(service: Service, graph: Graph, name: str, which: ResultName) -> Result:
    id, _ = find(service, graph, name)
    for result in service.kernel.reader.results(id, [which.run_hash]):
        if ResultName.of(result) == which:
            return result
    raise NotFound(f"{id} has no such result", "It may have been removed by `barca gc`.")


def comparison(service: Service, graph: Graph, name: str, names: Sequence[ResultName]) -> Document:
    """Results say how they differ from earlier ones only if two have the same key.

    To find a key's earlier results is slow in a node that has very many keys.
    """
    kernel, node = service.kernel, node_named(service.kernel, graph, name)
    shown = [result_named(service, graph, name, which) for which in names]
    results = [
        result
        for key, count in Counter(result.key for result in shown).items()
        if count > 1
        for result in kernel.reader.history(node.id, key, limit=EVERY_RESULT)
    ]
    return side_by_side(kernel, graph, node, shown, results)


def preview(service: Service, graph: Graph, name: str, which: ResultName) -> Document:
    """Of that result, or else of the one that `get` would serve."""
    if not which.run_hash:
        if not (served := detail(service, graph, name, 1).get("last_materialization")):
            return {"shape": "none"}
        which = ResultName.of_entry(served)
    result = result_named(service, graph, name, which)
    found = previews.preview(service.kernel, graph, graph.nodes.get(result.node), result)
    return {**found, "result": materialization(result)}
