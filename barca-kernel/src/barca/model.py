"""The graph: what indexing produces and everything after it reads."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any

from barca.digests import digest
from barca.errors import NotFound, UsageError, did_you_mean
from barca.tuples import NamedTuple

if TYPE_CHECKING:
    from barca.keys import KeyValue
    from barca.records import Json, Read


class Choice(NamedTuple):
    """A part that a plugin registers by name, and the settings that a node gives it."""

    name: str
    settings: Mapping[str, Json] = {}


class Role(StrEnum):
    """What an input is for."""

    PASSED = "passed"  # The step gets its value.
    ORDERS = (
        "orders"  # Its parameter starts with `_`. It counts in the cache key, but is not loaded.
    )
    GIVES_KEYS = "gives_keys"  # The same, for a `partitions_from` source that has no parameter.
    GATES = "gates"  # It has to succeed first, and counts in no hash.


class Take(StrEnum):
    """How much of its upstream node an input takes."""

    WHOLE = "whole"  # An unpartitioned node's value. Linking refines it if keys are involved.
    COLLECT = "collect"  # The values of all keys.
    ENTRY = "entry"  # The list that gives the step its key, or that key's item in a dict.
    MAPPED = "mapped"  # The keys that the edge's key mapping chooses.
    LAST = "last"  # The step's own last value. It counts in no hash.


SAME_KEY = Choice("aligned")  # The key mapping of a partitioned input that names none.


class Edge(NamedTuple):
    """One input. With a key mapping, `upstream` may be the node itself."""

    role: Role
    parameter: str  # "" for the roles that have none.
    upstream: str
    take: Take = Take.WHOLE
    mapping: Choice | None = None

    @classmethod
    def to(
        cls, parameter: str, upstream: str, take: Take = Take.WHOLE, mapping: Choice | None = None
    ) -> Edge:
        """An input with the role that its parameter's name implies."""
        role = Role.ORDERS if parameter.startswith("_") else Role.PASSED
        return cls(role, parameter, upstream, take, mapping)


class Dimension(NamedTuple):
    """Its keys come from one of three places. With none of them, a worker computes the keys."""

    name: str
    keys: tuple[KeyValue, ...] | None = None
    source: str | None = None  # A node's id.
    space: Choice | None = None


class SinkSpec(NamedTuple):
    path: str
    options: Mapping[str, Json]


class Grouping(NamedTuple):
    """`batch=`: which of the keys that have to run share a call of the node's function."""

    most: int | None = None  # How many keys a call may have.
    groups: Sequence[Sequence[Sequence[str]]] | None = None  # Each key as text, by dimension.
    is_strict: bool = False  # Each key has to be in a group.
    is_labelled: bool = False  # A function of the project's says which keys belong together.


class Options(NamedTuple):
    """What a node's decorator declares, beside its name, its inputs and its dimensions."""

    freshness: Choice = Choice("always")
    serializer: str | None = None
    timeout_seconds: float | None = None
    retries: int = 1
    retry_backoff: float = 0.0
    env: tuple[str, ...] = ()
    weight: int = 1
    description: str | None = None
    tags: Json = None
    cutoff: bool = False
    deterministic: bool = True
    max_age: float | None = None
    alert_after: float | None = None
    outputs: tuple[str, ...] = ()  # Paths or patterns, with `{env}` and `{DIMENSION}` to fill in.
    keeps_outputs: bool = True
    sinks: tuple[SinkSpec, ...] = ()
    extra: Mapping[str, Json] = {}  # The options that belong to a plugin's kind.
    lookback: int | None = None  # `max_age` applies to so many of the newest keys only.
    batch: Grouping | None = None
    params: tuple[str, ...] = ()  # The parameters that a run may set.
    limits: tuple[str, ...] = ()
    is_advisory: bool = False  # Its failure is only a warning, and as a gate it holds up nothing.


class Signature(NamedTuple):
    """`required` is empty and `takes_any` is true where a wrapper hides the parameters."""

    parameters: tuple[str, ...] = ()
    required: tuple[str, ...] = ()
    takes_any: bool = False


class Code(NamedTuple):
    """What an indexer has found out about a node's code."""

    body: str = ""  # A digest of the node's own code.
    helpers: str = ""  # A digest of the project code that it reaches.
    packages: tuple[str, ...] = ()  # The top-level names of the libraries that it uses.
    source: str = ""  # Its text, unless `barca_sources` gives that.
    in_process: bool = False  # It exists only in the calling process, as in a notebook.
    # For computed keys: a digest of the code that gives them, or "" if they could differ each time.
    steady_keys: str | None = None
    facts: tuple[object, ...] = ()  # Plain data that the indexer leaves for the step runtime.


NO_OPTIONS = Options()
NO_SIGNATURE = Signature()
NO_CODE = Code()


class NodeSpec(NamedTuple):
    """One node. It is all plain data, so it can be cached and sent to workers."""

    id: str
    name: str  # The function's name.
    kind: str
    file: str  # From the project's root; "" for a node defined in a notebook cell.
    line: int
    inputs: tuple[Edge, ...] = ()
    dimensions: tuple[Dimension, ...] = ()
    options: Options = NO_OPTIONS
    signature: Signature = NO_SIGNATURE
    code: Code = NO_CODE
    definition: str = ""  # The definition hash, which the kernel fills in.

    @property
    def location(self) -> str:
        return f"{self.file or '<cell>'}:{self.name}"

    @property
    def label(self) -> str:
        """The short name: `name=` if there is one, else the function's."""
        return self.name if self.id == self.location else self.id

    @property
    def upstreams(self) -> list[str]:
        """The other nodes that it needs."""
        return list(dict.fromkeys([e.upstream for e in self.inputs if e.upstream != self.id]))

    @property
    def takes_its_last_result(self) -> bool:
        return any(edge.take is Take.LAST for edge in self.inputs)

    def with_code(self, code: Code, definition: str = "") -> NodeSpec:
        """As `_replace`, in a third of the time. Indexing does this twice to every node."""
        return _new(NodeSpec, (*self[:-2], code, definition))

    def __repr__(self) -> str:
        return f"<{self.kind} {self.id}>"


class SourceFile(NamedTuple):
    """A file of code that definition hashes cover. Workers run it only if it is still the same."""

    digest: str
    is_pipeline: bool = False
    # Where the top-level statements end that drive Barca, such as `barca.get(...)`.
    skipped_lines: Sequence[int] = ()
    facts: tuple[object, ...] = ()  # Plain data from its indexer, for the step runtime.
    makes_sets: bool = False  # It may take strings from a set, in the order of their hashes.


class NodeSource(NamedTuple):
    text: str
    helpers: Callable[[], Mapping[str, tuple[str, str]]] = dict  # By label: a digest, and text.


class Origin(NamedTuple):
    """What a graph was read from. Files are named from the project's root."""

    paths: Sequence[str] = ()  # The absolute files and folders that narrowed the project.
    files: Sequence[str] = ()  # The pipeline files among those.
    sources: Mapping[str, SourceFile] = {}
    errors: Sequence[Mapping[str, Json]] = ()  # Envelopes, if it was loaded tolerantly.
    reads: Sequence[Read] = ()  # What importing the project read.
    imported_at: float = 0.0  # The `time.monotonic()` of that import; 0 if there was none.
    facts: Mapping[str, Json] = {}  # What indexers have noted. "secret" lists secrets' names.
    suffixes: Sequence[str] = ()  # The endings of the files that indexers looked for.
    other_files: Mapping[str, str] = {}  # The digest of each file that they read, beside `sources`.


class Graph:
    """Nodes by id, each after its inputs."""

    def __init__(self, nodes: Mapping[str, NodeSpec], origin: Origin, digest: str = "") -> None:
        self.nodes = nodes
        self.origin = origin
        self._digest = digest

    @property
    def digest(self) -> str:
        """Of every id, location and definition hash."""
        if not self._digest:
            lines = [f"{n.id} {n.file} {n.name} {n.definition}" for n in self.nodes.values()]
            self._digest = digest(*lines)
        return self._digest

    @cached_property
    def consumers(self) -> dict[str, list[str]]:
        consumers: dict[str, list[str]] = {id: [] for id in self.nodes}
        for id, node in self.nodes.items():
            for upstream in node.upstreams:
                consumers[upstream].append(id)
        return consumers

    @cached_property
    def position(self) -> dict[str, int]:
        return {id: place for place, id in enumerate(self.nodes)}

    @cached_property
    def _names(self) -> Names:
        return Names(self.nodes)

    def find(self, name: str) -> NodeSpec:
        """The node with this id, location, or function name if that is unique."""
        return self.nodes.get(name) or self._names.find(name)

    def short_name(self, node: NodeSpec) -> str:
        """The shortest name that finds the node."""
        try:
            return node.label if self.find(node.label).id == node.id else node.id
        except UsageError:
            return node.id

    def above(self, ids: Iterable[str]) -> set[str]:
        """These nodes and all that they need."""
        found = set(ids)
        pending = list(found)
        for id in pending:
            for edge in self.nodes[id].inputs:
                if edge.upstream not in found:
                    found.add(edge.upstream)
                    pending.append(edge.upstream)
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

    def made_from(self, ids: Iterable[str]) -> set[str]:
        """As `below`, but not past a gate, which is no part of what it lets by."""
        found = set(ids)
        for id, node in self.nodes.items():
            if any(edge.role != Role.GATES and edge.upstream in found for edge in node.inputs):
                found.add(id)
        return found


class Names:
    """Finds the one node that a function name or a `file.py:function` stands for."""

    def __init__(self, nodes: Mapping[str, NodeSpec]) -> None:
        self._ids = list(nodes)
        self._by_function: dict[str, list[NodeSpec]] = {}
        for node in nodes.values():
            self._by_function.setdefault(node.name, []).append(node)

    def find(self, name: str) -> NodeSpec:
        file, _, function = name.rpartition(":")
        file = file.removeprefix("./")
        found = [node for node in self._by_function.get(function, ()) if file in ("", node.file)]
        if len(found) == 1:
            return found[0]
        if found:
            listed = ", ".join(node.id for node in found[:10])
            raise UsageError(f"'{name}' names several nodes: {listed}", "Use one of these ids.")
        if not self._ids:
            remedy = (
                "No pipeline was found. Run this in the project's folder, where a file has to "
                "import `asset` from `barca` and decorate a function with it."
            )
            raise NotFound(f"no node is named '{name}'", remedy)
        hint = did_you_mean(name, {*self._by_function, *self._ids})
        raise NotFound(f"no node is named '{name}'", f"{hint}Run `barca list` to see the nodes.")


def key_positions(node: NodeSpec, upstream: NodeSpec) -> list[int] | None:
    """For each dimension of `upstream`, the place of the node's dimension that gives its key."""
    names = [dimension.name for dimension in node.dimensions]
    derived = [place for place, own in enumerate(node.dimensions) if own.source == upstream.id]
    if len(upstream.dimensions) == len(derived) == 1:
        return derived
    if all(theirs.name in names for theirs in upstream.dimensions):
        return [names.index(theirs.name) for theirs in upstream.dimensions]
    # Under another name, both may take their keys from the same node.
    source = upstream.dimensions[0].source if len(upstream.dimensions) == 1 else None
    alike = [place for place, own in enumerate(node.dimensions) if source and own.source == source]
    return alike if len(alike) == 1 else None


# Node specs as built-in types alone, for a cache file or a pipe. Those load several times faster
# than objects do, and every command loads the whole graph.
_FlatNode = tuple[Any, ...]
_new = tuple.__new__  # It spares a call of the class's own constructor, which is in Python.
_ROLES = {role.value: role for role in Role}
_TAKES = {take.value: take for take in Take}


def flatten_node(node: NodeSpec) -> _FlatNode:
    inputs = [
        (str(role), parameter, upstream, str(take), mapping and tuple(mapping))
        for role, parameter, upstream, take, mapping in node.inputs
    ]
    dimensions = [
        (name, keys, source, space and tuple(space))
        for name, keys, source, space in node.dimensions
    ]
    options = None
    if node.options is not NO_OPTIONS:
        sinks = [tuple(sink) for sink in node.options.sinks]
        options = {**node.options._asdict(), "freshness": tuple(node.options.freshness)}
        options["sinks"], options["batch"] = sinks, node.options.batch and tuple(node.options.batch)
    parts = inputs, dimensions, options, tuple(node.signature), tuple(node.code)
    return node.id, node.name, node.kind, node.file, node.line, *parts, node.definition


def unflatten_node(flat: _FlatNode) -> NodeSpec:
    id, name, kind, file, line, inputs, dimensions, options, signature, code, definition = flat
    edges = [
        _new(Edge, (_ROLES[role], parameter, upstream, _TAKES[take], mapping and Choice(*mapping)))
        for role, parameter, upstream, take, mapping in inputs
    ]
    return _new(
        NodeSpec,
        (
            id,
            name,
            kind,
            file,
            line,
            tuple(edges),
            tuple([_dimension(*fields) for fields in dimensions]) if dimensions else (),
            _options(**options) if options else NO_OPTIONS,
            _new(Signature, signature),
            _new(Code, code),
            definition,
        ),
    )


def _dimension(name: str, keys: Any, source: str | None, space: Any) -> Dimension:
    return Dimension(name, keys, source, space and Choice(*space))


def _options(freshness: Any, sinks: Any, batch: Any, **others: Any) -> Options:
    specs = tuple(SinkSpec(*sink) for sink in sinks)
    return Options(Choice(*freshness), sinks=specs, batch=batch and Grouping(*batch), **others)
