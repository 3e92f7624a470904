"""Finding a project's nodes: what loads a graph, and what an indexer is given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from barca.config import Config
    from barca.errors import UsageError
    from barca.jobs import Call
    from barca.model import Graph, NodeSource, NodeSpec, SourceFile
    from barca.plugins import Plugins
    from barca.records import (
        Json,
        Read,
    )


class GraphLoader(Protocol):
    """It may be called from several threads. `paths` are absolute; none means the whole project."""

    def load(self, paths: Sequence[str], expects_work: bool) -> Graph: ...
    def files(self, paths: Sequence[str], suffix: str) -> list[str]:
        """The files with this ending that are looked at for nodes."""

    def canonical(self, path: str) -> str:
        """The one path by which it knows a file or a folder."""

    def sources(self, graph: Graph, nodes: Sequence[NodeSpec]) -> Mapping[str, NodeSource]: ...
    def save(self) -> None:
        """Write its caches. That is a step of its own, so that a refused command writes nothing."""


class Project(Protocol):
    """What an indexer is given. The graph is cached until an answer from here would differ."""

    @property
    def config(self) -> Config: ...
    @property
    def plugins(self) -> Plugins: ...
    @property
    def root(self) -> str: ...
    @property
    def is_narrowed(self) -> bool:
        """Whether a command has named only some files and folders."""

    @property
    def outer_path(self) -> Sequence[str]:
        """`sys.path`, beyond the project's own folders."""

    @property
    def libraries(self) -> Sequence[str]:
        """Prefixes of the files that are not project code."""

    @property
    def kind_decorators(self) -> Mapping[str, bool]:
        """The decorator of each installed node kind, and whether the kind gates."""

    files: list[str]  # The pipeline files, from the root. An indexer adds its own.
    sources: dict[str, SourceFile]  # The code that workers are to run. The same goes for these.
    reads: list[Read]  # What importing the project has read.
    facts: dict[str, Json]  # They go to `Origin.facts`.
    memo: dict[str, object]  # For an indexer to keep what `barca_sources` will need.

    def find(self, suffix: str, everywhere: bool = False) -> list[str]:
        """The absolute paths of the files with this ending that discovery gives."""

    def read(self, path: str) -> bytes:
        """The content of a file, by its absolute path."""

    def exists(self, path: str) -> bool: ...

    def report(self, error: UsageError) -> None:
        """Raise the error, or under `barca serve` note it, so that the other nodes can go on."""

    def expect_work(self, warm_up: Call) -> None:
        """If steps are likely to run after this, have the executor get ready meanwhile."""

    def call(self, call: Call) -> Any:
        """Make a call in a new worker, which may import `sources`. The graph is then not cached."""

    def recall(self, name: str) -> Any:
        """Plain data that `remember` was given under this name, or None."""

    def remember(self, name: str, value: object) -> None: ...
