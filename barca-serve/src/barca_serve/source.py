"""The graph being served, and what is wrong with the files that it comes from."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from threading import Lock

from barca import Kernel
from barca.errors import UsageError
from barca.model import Graph
from barca.records import Json
from barca_serve.feed import Feed
from barca_serve.logs import log


class Source:
    """`graph` and `errors` are those of the last `load`, which every run starts with."""

    def __init__(self, kernel: Kernel, paths: Sequence[str], feed: Feed) -> None:
        self.kernel, self.feed = kernel, feed
        self.paths = [_lasting_name(kernel, path) for path in paths]
        self.listeners: list[Callable[[Graph], None]] = []
        self.graph = kernel.graph(self.paths)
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
                for listener in self.listeners:
                    listener(new)
            edited = new is not old and (
                new.digest != old.digest or new.origin.sources != old.origin.sources
            )
            if edited:
                log.info("graph reloaded", nodes=len(new.nodes))
            self._note(new.origin.errors, edited)
            return new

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
