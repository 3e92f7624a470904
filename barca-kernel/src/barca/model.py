"""The graph: what indexing produces and everything after it reads."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Self

from barca.errors import NotFound, UsageError, did_you_mean

# (parameter, upstream id, mode). The parameter is "" for an input that counts in the run hash
# but is not passed, and None for a gate, which has to succeed first and counts for nothing.
Input = tuple[str | None, str, str]
WHOLE = "whole"  # The value of an unpartitioned node.
COLLECT = "collect"  # The values of all keys.
ALIGNED = "aligned"  # The value of the matching key.
ENTRY = "entry"  # The list or dict that a dimension takes its keys from.

# (name, keys, source id). With neither keys nor a source, a worker computes the keys.
Dimension = tuple[str, tuple[Any, ...] | None, str | None]
# (path, options).
SinkSpec = tuple[str, dict[str, Any]]
# (file, first line, last line, may keep what it reads for later calls, the objects it names).
Site = tuple[str, int, int, bool, tuple[str, ...]]
# Every hashed file, by its path from the root: (digest, is a pipeline file, skipped lines). The
# lines end the top-level statements that drive Barca, such as `barca.get(...)`; no worker runs them.
Sources = dict[str, tuple[str, bool, list[int]]]


class Record:
    """Plain data that stores only what differs from the class's defaults.

    Large graphs are loaded from the cache on every command, and this loads without a call
    per field.
    """

    def __init__(self, **fields: Any) -> None:
        self.__dict__ = fields

    @classmethod
    def of(cls, fields: dict[str, Any]) -> Self:
        record = cls.__new__(cls)
        record.__dict__ = fields
        return record


class NodeSpec(Record):
    """One node. All fields are plain data, so a spec can be cached and sent to workers."""

    id: str
    name: str  # The function's name.
    kind: str
    file: str  # From the project's root; "" for a node defined in a notebook cell.
    line: int
    inputs: tuple[Input, ...] = ()
    dimensions: tuple[Dimension, ...] = ()
    freshness: str = "always"
    freshness_settings: Mapping[str, Any] = {}
    serializer: str | None = None
    timeout_seconds: float | None = None
    retries: int = 1
    retry_backoff: float = 0.0
    env: tuple[str, ...] = ()
    weight: int = 1
    description: str | None = None
    tags: Any = None
    cutoff: bool = False
    deterministic: bool = True
    max_age: float | None = None
    sinks: tuple[SinkSpec, ...] = ()
    extra: Mapping[str, Any] = {}  # Options that belong to a plugin's kind.

    # The signature. `required` is empty and `takes_any` true where a wrapper hides it.
    parameters: tuple[str, ...] = ()
    required: tuple[str, ...] = ()
    takes_any: bool = False

    # The code.
    definition: str = ""  # The definition hash.
    body: str = ""  # Digest of the function alone, with closure values if it is generated.
    helpers: str = ""  # Digest of the project code that it reaches.
    roots: tuple[tuple[str, str], ...] = ()  # For a generated node: the (file, name)s it uses.
    places: tuple[tuple[str, int], ...] = ()  # And the (file, line) of each function in it.
    closure: str = ""  # For a generated node: its digest as a function object.
    generated: bool = False  # Found by importing; not a function at a module's top level.
    in_process: bool = False  # Exists only in the calling process, as in a notebook.
    source: str = ""  # Held here only where no file holds it.
    packages: tuple[str, ...] = ()  # Top-level names of the libraries that it uses.
    sites: tuple[Site, ...] = ()  # Statements whose reads it is charged with.
    seeds: tuple[str, ...] = ()  # The modules whose random generator its imports seed.
    conflicts: tuple[str, ...] = ()  # Files that it does not import, but that would change it.
    # For computed keys: a digest of the code that gives them, or "" if they could differ each time.
    steady_keys: str | None = None

    @property
    def location(self) -> str:
        return f"{self.file or '<cell>'}:{self.name}"

    @property
    def label(self) -> str:
        """The short name: `name=` if there is one, else the function's."""
        return self.name if self.id == self.location else self.id

    def for_worker(self) -> NodeSpec:
        """Without what only the coordinator needs, which can be large, and goes with every batch."""
        fields = {**vars(self), "inputs": (), "source": ""}
        if self.dimensions:
            fields["dimensions"] = [(n, keys and (), source) for n, keys, source in self.dimensions]
        return NodeSpec.of(fields)

    def __repr__(self) -> str:
        return f"<{self.kind} {self.id}>"


class Graph:
    """Nodes in dependency order, and the source that they were read from."""

    def __init__(self, nodes: dict[str, NodeSpec], facts: dict[str, Any]) -> None:
        self.nodes = nodes
        self.facts = facts
        self.digest: str = facts["digest"]  # Of every id, location and definition hash.
        self.files: list[str] = facts["files"]  # The pipeline files that were asked for.
        self.sources: Sources = facts["sources"]
        self.errors: list[dict[str, Any]] = facts["errors"]  # Envelopes, if loaded tolerantly.
        self.imported_at: float = facts["imported_at"]  # When the import indexer ran, or 0.
        self.reaches: dict[
            str, list[str]
        ] = {}  # What each scheduled node's ticks bring up to date.
        self._consumers: dict[str, list[str]] | None = None
        self._by_name: dict[str, list[NodeSpec]] | None = None

    @property
    def consumers(self) -> dict[str, list[str]]:
        if self._consumers is None:
            consumers: dict[str, list[str]] = {id: [] for id in self.nodes}
            for id, node in self.nodes.items():
                for upstream in {upstream for _, upstream, _ in node.inputs}:
                    consumers[upstream].append(id)
            self._consumers = consumers
        return self._consumers

    def find(self, name: str) -> NodeSpec:
        """The node with this id, location, or function name if that is unique."""
        if self._by_name is None:
            self._by_name = names_of(self.nodes.values())
        return self.nodes.get(name) or pick(name, self._by_name, self.nodes)

    def above(self, ids: Iterable[str]) -> set[str]:
        """These nodes and all that they need."""
        return ancestors(self.nodes, ids)

    def made_from(self, ids: Iterable[str]) -> set[str]:
        """As `below`, but not past a gate, which is no part of what it lets by."""
        found = set(ids)
        for id, node in self.nodes.items():
            if any(name is not None and upstream in found for name, upstream, _ in node.inputs):
                found.add(id)
        return found

    def below(self, ids: Iterable[str]) -> set[str]:
        """These nodes and all that need them."""
        found = set(ids)
        pending = list(found)
        for id in pending:
            fresh = [consumer for consumer in self.consumers[id] if consumer not in found]
            found.update(fresh)
            pending += fresh
        return found


def ancestors(nodes: Mapping[str, NodeSpec], ids: Iterable[str]) -> set[str]:
    found = set(ids)
    pending = list(found)
    for id in pending:
        for _, upstream, _ in nodes[id].inputs:
            if upstream not in found:
                found.add(upstream)
                pending.append(upstream)
    return found


def key_positions(node: NodeSpec, upstream: NodeSpec) -> list[int] | None:
    """For each dimension of `upstream`, the place of the node's dimension that gives its key."""
    names = [name for name, _, _ in node.dimensions]
    derived = [place for place, (_, _, s) in enumerate(node.dimensions) if s == upstream.id]
    if len(upstream.dimensions) == len(derived) == 1:
        return derived
    if all(name in names for name, _, _ in upstream.dimensions):
        return [names.index(name) for name, _, _ in upstream.dimensions]
    # Under another name, both may take their keys from the same node.
    source = upstream.dimensions[0][2] if len(upstream.dimensions) == 1 else None
    alike = [place for place, (_, _, s) in enumerate(node.dimensions) if s and s == source]
    return alike if len(alike) == 1 else None


def names_of(nodes: Iterable[NodeSpec]) -> dict[str, list[NodeSpec]]:
    names: dict[str, list[NodeSpec]] = {}
    for node in nodes:
        names.setdefault(node.name, []).append(node)
    return names


def pick(name: str, names: dict[str, list[NodeSpec]], ids: Iterable[str]) -> NodeSpec:
    """The one node that a function name or a `file.py:function` stands for."""
    file, _, function = name.rpartition(":")
    file = file.removeprefix("./")
    found = [node for node in names.get(function, ()) if file in ("", node.file)]
    if len(found) == 1:
        return found[0]
    if found:
        listed = ", ".join(node.id for node in found[:10])
        raise UsageError(f"'{name}' names several nodes: {listed}", "Use one of these ids.")
    raise NotFound(
        f"no node is named '{name}'",
        did_you_mean(name, {*names, *ids}) + "Run `barca list` to see the nodes.",
    )
