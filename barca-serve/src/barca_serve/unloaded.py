"""The nodes that are out of the graph only because a file does not load."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from barca import Kernel
from barca.model import Choice, Graph, NodeSpec, Options
from barca.tuples import NamedTuple
from barca_serve.state import SCHEDULES
from barca_views import Document
from barca_views.nodes import describe
from barca_views.states import Condition, State
from barca_views.unloaded import Envelope, LoadErrors


class Unloaded(NamedTuple):
    spec: NodeSpec  # As it was last known. After a restart, that is without its inputs.
    error: Envelope

    @property
    def status(self) -> Document:
        """Its entry among those of `barca status`."""
        why = self.error["error"]
        return {
            **describe(self.spec),
            "state": str(Condition.BROKEN),
            "why": why,
            "cache": {"state": str(State.UNKNOWN), "reason": "not_loaded", "detail": why},
            "shape": None,
            "last_materialization": None,
            "load_error": self.error,
        }


def find_unloaded(kernel: Kernel, graph: Graph, earlier: Iterable[NodeSpec]) -> dict[str, Unloaded]:
    """By id. `earlier` are the nodes that this server knew before it loaded the graph."""
    if not graph.origin.errors:
        return {}
    errors = LoadErrors(kernel.config.root, graph)
    known = {spec.id: spec for spec in [*_on_record(kernel, graph, errors), *earlier]}
    return {
        id: Unloaded(spec, error)
        for id, spec in known.items()
        if id not in graph.nodes and (error := errors.of(spec.file, spec.name))
    }


def _on_record(kernel: Kernel, graph: Graph, errors: LoadErrors) -> Iterator[NodeSpec]:
    """The ledger also has nodes that were deleted long ago, which their files no longer mention."""
    ledger, words = kernel.reader, dict[str, set[str]]()

    def is_missing(id: str, file: str, name: str) -> bool:
        if id in graph.nodes or not errors.of(file, name):
            return False
        if file not in words:
            words[file] = set(re.findall(r"\w+", errors.text_of(file)))
        return name in words[file]

    for id, (_, location) in ledger.lineages().items():
        file, _, name = location.rpartition(":")
        if is_missing(id, file, name):
            last = ledger.definitions(id)[0]
            yield NodeSpec(id, name, last.kind, file, last.line)
    for id, known in SCHEDULES.read(ledger).items():
        if is_missing(id, known.file, known.name):
            options = Options(freshness=Choice(known.policy, known.settings))
            yield NodeSpec(id, known.name, known.kind, known.file, 0, options=options)
