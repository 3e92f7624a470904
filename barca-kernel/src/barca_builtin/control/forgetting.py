"""`forget`: every result of a node, or of some of its keys, leaves the ledger."""

from __future__ import annotations

from typing import TYPE_CHECKING

from barca.errors import UsageError
from barca.maintenance import Removal, ResultId, turn
from barca.records import LAST_FAILURES
from barca_builtin.control.actions import Act, Options
from barca_builtin.control.past import selected
from barca_builtin.control.pins import in_declared_order
from barca_views import Document
from barca_views.control import PINS
from barca_views.lineage import EVERY_RESULT, node_named

if TYPE_CHECKING:
    from barca import Kernel
    from barca.model import Graph


def forget(kernel: Kernel, graph: Graph, name: str, options: Options) -> Document:
    """Earlier results go too, or the next run would serve one of those. `gc` frees the files."""
    node, ledger = node_named(kernel, graph, name), kernel.reader
    with turn(ledger):
        if not (stored := ledger.history(node.id, limit=EVERY_RESULT)):
            problem = f"there is nothing to forget: {node.label} has no result"
            raise UsageError(problem, "See `barca status`.")
        known = in_declared_order(kernel, graph, node, list({r.key for r in stored}), options)
        chosen = dict.fromkeys(selected(known, options.partition))
        results = [ResultId.of(result) for result in stored if result.key in chosen]
        pinned = {result.key for result in ledger.pinned() if result.node == node.id}
        counts = dict(results=len(results), pins=len(pinned & chosen.keys()))
        act = Act(kernel, "forget", node, chosen, options, **counts)
        if options.dry_run:
            return act.document()
        for failure in LAST_FAILURES.read(ledger, [f"{node.id}\n{key}" for key in chosen]):
            act.changes.put(LAST_FAILURES, failure, None)
        if pinned <= chosen.keys():
            act.changes.put(PINS, node.id, None)
        with ledger.contents(exclusive=True):  # One transaction for the removal and its record.
            ledger.commit(act.changes)
            ledger.remove(Removal(results=results))
    return act.document()
