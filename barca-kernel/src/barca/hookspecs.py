"""Every way into Barca. The built-in plugins use these hooks and no others."""

# mypy: disable-error-code="empty-body"
from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from contextlib import AbstractContextManager
    from types import ModuleType

    from barca.config import Config
    from barca.index.project import Project
    from barca.model import NodeSpec
    from barca.protocols import ArtifactStore, Command, Executor, Ledger, Serializer
    from barca.records import Event
    from barca.rules import FreshnessPolicy, NodeKind
    from barca.runtime.sinks import Export
    from barca.runtime.values import Artifact

hookimpl = pluggy.HookimplMarker("barca")
hookspec = pluggy.HookspecMarker("barca")
IMPORTED_AT = time.time()  # Every plugin imports this module, so none was loaded before then.

# Indexing and hashing


@hookspec(firstresult=True)
def barca_index(project: Project) -> list[NodeSpec] | None:
    """Return the nodes of `project.files`, or None to leave them to the next indexer."""


@hookspec
def barca_link(nodes: dict[str, NodeSpec]) -> None:
    """Adjust nodes once their inputs are resolved to ids, before the graph is checked."""


@hookspec(firstresult=True)
def barca_hash_definition(node: NodeSpec) -> str | None:
    """Return a node's definition hash. `node.body` and `node.helpers` digest its code."""


@hookspec(firstresult=True)
def barca_hash_value(value: Any) -> str | None:
    """Return a digest that is equal for equal values, for a type that is not built in."""


# Registration by name


@hookspec
def barca_ledgers() -> Mapping[str, Callable[[Config, bool], Ledger | None]]:
    """Ledgers. A factory whose second argument is false returns None rather than create one."""


@hookspec
def barca_artifact_stores() -> Mapping[str, Callable[[Config], ArtifactStore]]:
    """Artifact stores. By default, the one with the ledger's name is used, else `local`."""


@hookspec
def barca_executors() -> Mapping[str, Callable[[Config], Executor]]:
    """Executors."""


@hookspec
def barca_node_kinds() -> Mapping[str, NodeKind]:
    """Node kinds."""


@hookspec
def barca_freshness_policies() -> Mapping[str, FreshnessPolicy]:
    """Freshness policies."""


@hookspec
def barca_serializers() -> Mapping[str, Serializer]:
    """Formats for values. The name is what `serializer=` takes, and the files' extension."""


@hookspec
def barca_commands() -> Mapping[str, Command]:
    """Subcommands of `barca`."""


@hookspec
def barca_library_adapters() -> Mapping[str, Callable[[ModuleType], None]]:
    """By module name: a function that makes the module report its reads to `barca.observe`."""


# Around a step, in the worker


@hookspec
def barca_wrap_step(node: NodeSpec) -> AbstractContextManager[Any] | None:
    """Return a context manager that surrounds loading the inputs, the call and storing."""


@hookspec(firstresult=True)
def barca_read_as(artifact: Artifact, annotation: Any, parameter: str) -> Any:
    """Return an input in the form that its annotation asks for, or None to load it as it is."""


@hookspec(firstresult=True)
def barca_write_sink(export: Export) -> list[str] | None:
    """Write one result to one sink and return the files written, or None to pass."""


# Events


@hookspec
def barca_event(event: Event) -> None:
    """Hear that a run or a step started or finished, or that a step logged a line."""
