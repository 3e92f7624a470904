"""The graph being served, and what is wrong with the files that it comes from."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from threading import Lock

from barca import Kernel
from barca.errors import BarcaError, NotFound, UsageError
from barca.model import Graph
from barca.records import Json
from barca_serve.feed import Feed
from barca_serve.logs import log
from barca_serve.unloaded import Unloaded, find_unloaded


class Source:
    """`graph`, `unloaded` and `errors` are those of the last `load`, which every run starts with."""

    def __init__(self, kernel: Kernel, paths: Sequence[str], feed: Feed) -> None:
        self.kernel, self.feed = kernel, feed
        self.paths = [_lasting_name(kernel, path) for path in paths]
        self.listeners: list[Callable[[Graph], None]] = []
        self.graph = kernel.graph(self.paths)
        self.unloaded = find_unloaded(kernel, self.graph, ())
        self.errors: list[Mapping[str, Json]] = []
        self._lock = Lock()
        self._note(self.graph.origin.errors)

    def load(self) -> Graph:
        with self._lock:
            old = self.graph
            try:
                new = self.graph = self.kernel.graph(self.paths)
            except UsageError as error:
                self._note([error.envelope])
                raise
            if new is not old:
                earlier = [*old.nodes.values(), *(each.spec for each in self.unloaded.values())]
                self.unloaded = find_unloaded(self.kernel, new, earlier)
                for listener in self.listeners:
                    listener(new)
            edited = new is not old and (
                new.digest != old.digest or new.origin.sources != old.origin.sources
            )
            if edited:
                log.info("graph reloaded", nodes=len(new.nodes))
            self._note(new.origin.errors, edited)
            return new

    def unloaded_named(self, name: str) -> Unloaded | None:
        known = self.unloaded.values()
        return next((u for u in known if name in (u.spec.id, u.spec.name, u.spec.location)), None)

    def explain(self, error: BarcaError, names: Sequence[str]) -> BarcaError:
        """A request for a node in a broken file gets that file's error, and not "no such node"."""
        errors = self.graph.origin.errors
        broken = next(filter(None, map(self.unloaded_named, names)), None)
        if broken and isinstance(error, NotFound):
            cause, remedy = broken.error["error"], str(broken.error["remediation"])
            place = {name: broken.error.get(name) for name in ("file", "line")}
            error = NotFound(f"{broken.spec.label} did not load: {cause}", remedy, **place)
        if errors:
            error.details["load_errors"] = errors
        return error

    def _note(self, errors: Sequence[Mapping[str, Json]], edited: bool = False) -> None:
        if edited or list(errors) != self.errors:
            self.errors = list(errors)
            for error in errors:
                log.error("not loaded", error=error["error"], remediation=error["remediation"])
            self.feed.publish("graph_reloaded", load_errors=errors)


def _lasting_name(kernel: Kernel, path: str) -> str:
    """A path that still leads to the current files after a deploy has swapped a link on it."""
    discovered = kernel.absolute(path)
    is_resolved = discovered == os.path.realpath(discovered)
    given = os.path.abspath(path)
    return given if is_resolved and kernel.absolute(given) == discovered else discovered
