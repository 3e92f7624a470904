"""What an indexer is given. It notes each answer, so that a cached graph can be checked."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from barca.digests import digest_bytes, settled_stamp
from barca.errors import UsageError
from barca.model import Graph, Origin
from barca.reads import Files
from barca.records import FileState
from barca.tuples import NamedTuple
from barca_builtin.loading.discovery import candidates

if TYPE_CHECKING:
    from barca import Kernel
    from barca.config import Config
    from barca.jobs import Call
    from barca.model import SourceFile
    from barca.plugins import Cache
    from barca.records import Json, Read


class Misremembered(Exception):
    """An indexer cannot trust what it has recalled. Indexing starts over, and recalls nothing."""


class Answers(NamedTuple):
    """All that indexers have learned of the disk. Paths are absolute."""

    found: dict[tuple[str, bool], list[str]]  # By suffix, and whether the whole project was meant.
    read: dict[str, tuple[str, str]]  # A `FileState`, as the cache holds it.
    existed: dict[str, bool]

    def still_hold(self, config: Config, paths: Sequence[str], files: Files) -> bool:
        for (suffix, everywhere), found in self.found.items():
            if candidates(config, () if everywhere else paths, suffix) != found:
                return False
        for path, (stamp, digest) in self.read.items():
            now = files.state(path, FileState(stamp, digest))
            if now.digest != digest:
                return False
            self.read[path] = now.stamp, digest
        return all(os.path.exists(path) == existed for path, existed in self.existed.items())


class Project:
    """A `barca.protocols.Project`."""

    def __init__(
        self,
        kernel: Kernel,
        cache: Cache,
        version: str,
        paths: Sequence[str],
        *,
        tolerant: bool,
        expects_work: bool = False,
    ) -> None:
        self.config, self.plugins, self.root = (
            kernel.config,
            kernel.plugins,
            kernel.config.root,
        )
        self.paths = paths
        self.is_narrowed = bool(paths)
        self.files: list[str] = []
        self.sources: dict[str, SourceFile] = {}
        self.reads: list[Read] = []
        self.facts: dict[str, Json] = {}
        self.memo: dict[str, object] = {}
        self.errors: list[UsageError] = []
        self.imported_at = 0.0
        self.answers = Answers({}, {}, {})
        self.unsaved: dict[str, object] = {}  # What `remember` was given.
        self.kernel, self._cache, self._version = kernel, cache, version
        self._tolerant, self._expects_work = tolerant, expects_work
        self._contents: dict[str, bytes] = {}

    @property
    def outer_path(self) -> Sequence[str]:
        return self.kernel.outer_path

    @property
    def libraries(self) -> Sequence[str]:
        return self.kernel.libraries

    @property
    def kind_decorators(self) -> Mapping[str, bool]:
        """Cached, so that no unused kind is imported."""
        plugins = self.plugins
        installed = None if plugins.extra else self.kernel.installed
        version, found = (installed and installed.load("decorators")) or ("", {})
        if version != self._version:
            kinds = map(plugins.kind, plugins.names("barca_node_kinds"))
            found = {kind.decorator: kind.gates for kind in kinds if kind.decorator}
            if installed:
                installed.save("decorators", (self._version, found))
        return dict(found)

    def find(self, suffix: str, everywhere: bool = False) -> list[str]:
        question = suffix, everywhere or not self.paths
        if question not in self.answers.found:
            paths = () if everywhere else self.paths
            self.answers.found[question] = candidates(self.config, paths, suffix)
        return list(self.answers.found[question])

    def read(self, path: str) -> bytes:
        if path not in self._contents:
            from barca.files import content_of

            try:
                stamp = settled_stamp(os.stat(path))
                self._contents[path] = content_of(path)
            except OSError as error:
                problem = UsageError(f"cannot read it: {error.strerror}", "Check its permissions.")
                raise problem.at(os.path.relpath(path, self.root), None) from None
            self.answers.read[path] = stamp, digest_bytes(self._contents[path])
        return self._contents[path]

    def exists(self, path: str) -> bool:
        if path not in self.answers.existed:
            self.answers.existed[path] = os.path.exists(path)
        return self.answers.existed[path]

    def report(self, error: UsageError) -> None:
        if not self._tolerant:
            raise error
        self.errors.append(error)

    def expect_work(self, warm_up: Call) -> None:
        if self._expects_work:
            self._expects_work = False
            self.kernel.executor.prepare(warm_up)

    def call(self, call: Call) -> Any:
        self.imported_at = self.imported_at or time.monotonic()
        origin = Origin(sources=self.sources, imported_at=self.imported_at)
        return self.kernel.call(Graph({}, origin), None, call)

    def recall(self, name: str) -> Any:
        return self._cache.load(f"{name} {self._version}")

    def remember(self, name: str, value: object) -> None:
        self.unsaved[f"{name} {self._version}"] = value
