"""`--watch`: loads the project whenever its source files are not what they were.

It looks, and does not wait for the system's events. Those follow a folder and not its path, so they
miss a link that a deploy swaps, and network and container mounts often raise none.
"""

from __future__ import annotations

import os
import time
from contextlib import suppress

from barca.digests import stamp
from barca.errors import UsageError
from barca_serve.logs import log
from barca_serve.source import Source

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.25, 5.0
_PAUSE_PER_SECOND_OF_LOOKING = 20  # A large project is looked at less often.


class Watcher:
    def __init__(self, source: Source) -> None:
        self.source = source
        self._loaded: dict[str, str] | None = None

    def turn(self) -> float:
        """Load the project if it has changed. Returns how long to wait."""
        started = time.thread_time()
        stamps = self._stamps()
        pause = _PAUSE_PER_SECOND_OF_LOOKING * (time.thread_time() - started)
        if stamps != self._loaded:
            self._loaded = stamps
            try:
                self.source.load()
            except UsageError:
                pass  # It is in /health.
            except Exception:
                log.exception("cannot load the project")
        return min(max(pause, _SHORTEST_PAUSE), _LONGEST_PAUSE)

    def _stamps(self) -> dict[str, str]:
        """Of the files that may hold nodes, those that indexers read, and those that are broken."""
        source, kernel = self.source, self.source.kernel
        origin = source.graph.origin
        broken = [str(error["file"]) for error in source.errors if error.get("file")]
        files = [*origin.files, *origin.sources, *origin.other_files, *broken]
        with suppress(UsageError, OSError):  # A path that was named is gone, as during a deploy.
            for suffix in origin.suffixes:
                files += kernel.source_files(source.paths, suffix)
        stamps = {}
        for path in {os.path.join(kernel.config.root, file) for file in files}:
            with suppress(OSError):
                stamps[path] = stamp(os.stat(path))
        return stamps
