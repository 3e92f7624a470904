"""`Kernel.control`. Each method imports its own part."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from barca.errors import Cancelled, unknown
from barca_builtin.control.actions import Options

if TYPE_CHECKING:
    from barca import Kernel
    from barca.keys import SelectionText
    from barca.model import Graph
    from barca.protocols import Fallback, RunContext
    from barca.records import Result
    from barca.runs import Request, RunReport
    from barca_views import Document


class Control:
    """A `barca.protocols.Control`."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel

    # Around a run

    def steer(self, graph: Graph, request: Request) -> Request:
        kernel = self._kernel
        if request.defer:
            from barca_builtin.control.deferring import open_ledger, settings_of

            open_ledger(kernel, settings_of(kernel, request.defer)).close()
        if request.params:
            from barca_builtin.control.trials import with_trials

            request = with_trials(kernel, graph, request)
        # A trial that is resumed has no current results to tell it what it has done.
        if request.retry_of or (request.first_seq and request.steering.trials):
            from barca_builtin.control.retries import with_work_done

            request = with_work_done(kernel, graph, request)
        return request

    @contextmanager
    def turn_to_retry(self, request: Request) -> Iterator[None]:
        ledger, lease = self._kernel.ledger, [f"retry {request.retry_of}"]
        while not ledger.acquire(lease)[0]:
            if request.cancelled and request.cancelled():
                raise Cancelled("the retry was cancelled", "Another retry of that run is going on.")
            time.sleep(0.05)
        try:
            yield
        finally:
            ledger.release(lease)

    def fallback(self, run: RunContext) -> Fallback:
        from barca_builtin.control.deferring import Deferral

        return Deferral(self._kernel, run)

    def retry_request(self, run_id: str | None = None, again: bool = False) -> Request:
        from barca_builtin.control.retries import retry_request

        return retry_request(self._kernel, run_id, again)

    def recall(self, request: Request) -> RunReport:
        from barca_builtin.control.past import recall

        return recall(self._kernel, request)

    def results_at(
        self, id: str, run_id: str, partition: SelectionText = None
    ) -> dict[str, Result]:
        from barca_builtin.control.past import results_at, run_named

        return results_at(self._kernel, id, run_named(self._kernel.reader, run_id), partition)

    # About a node

    def parameters(self, graph: Graph, name: str) -> list[Document]:
        from barca_builtin.control.signatures import parameters_of

        return [
            {
                "name": each.name,
                "type": each.type and str(each.type),
                "choices": (each.type and each.type.labels) or None,
                "default": each.default,
                **({"default_may_vary": True} if each.default_may_vary else {}),
            }
            for each in parameters_of(self._kernel, graph, graph.find(name))
        ]

    def compare(
        self, graph: Graph, name: str, partition: SelectionText = None, limit: int = 10
    ) -> Document:
        from barca_builtin.control.past import selected
        from barca_views.compare import comparison
        from barca_views.lineage import EVERY_RESULT, node_named

        kernel, node = self._kernel, node_named(self._kernel, graph, name)
        results = kernel.reader.history(node.id, limit=EVERY_RESULT)
        if partition and results:
            chosen = set(selected(sorted({result.key for result in results}), partition))
            results = [result for result in results if result.key in chosen]
        return comparison(kernel, graph, node, results, limit)

    def pin(self, graph: Graph, name: str, at: str | None = None, **options: Any) -> Document:
        from barca_builtin.control.pins import pin

        return pin(self._kernel, graph, name, at, _checked(options))

    def unpin(self, graph: Graph, name: str, **options: Any) -> Document:
        from barca_builtin.control.pins import unpin

        return unpin(self._kernel, graph, name, _checked(options))

    def accept(
        self, graph: Graph, name: str, from_id: str | None = None, **options: Any
    ) -> Document:
        from barca_builtin.control.accepting import accept

        return accept(self._kernel, graph, name, from_id, _checked(options))

    def forget(self, graph: Graph, name: str, **options: Any) -> Document:
        from barca_builtin.control.forgetting import forget

        return forget(self._kernel, graph, name, _checked(options))


def _checked(options: dict[str, Any]) -> Options:
    for name in sorted(options.keys() - Options._fields):
        raise unknown("option", name, Options._fields)
    return Options(**options)
