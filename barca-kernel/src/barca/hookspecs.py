"""Every way into Barca. The built-in plugins use these hooks and no others."""

# mypy: disable-error-code="empty-body"

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pluggy

from barca.plugins.manager import hookimpl as hookimpl

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from contextlib import AbstractContextManager
    from types import ModuleType

    from barca import protocols
    from barca.config import Config
    from barca.jobs import Context, Host
    from barca.kernel import Kernel
    from barca.model import Graph, NodeSpec
    from barca.plugins import Plugins
    from barca.protocols import Export, NodeSource, Project
    from barca.reads import ReadKind, WriteKind
    from barca.records import Json, StateTable
    from barca.rules import FreshnessPolicy, KeyMapping, KeySpace, NodeKind
    from barca.runs import Event, Plan, RunReport
    from barca.values import Artifact

hookspec = pluggy.HookspecMarker("barca")


# Setting up


@hookspec
def barca_configure(config: Config) -> None:
    """Adjust a kernel's own copy of the settings, before any part is opened."""


@hookspec(firstresult=True)
def barca_python_interface(kernel: Kernel) -> protocols.PythonInterface | None:
    """Return what is behind `Kernel.get` and its kin."""


@hookspec(firstresult=True)
def barca_control(kernel: Kernel) -> protocols.Control | None:
    """Return `kernel.control`, which is behind parameters, retries, pins and their kin."""


@hookspec
def barca_state_tables() -> Sequence[StateTable[Any]]:
    """The plugin's state tables, so that `gc` and `restore` treat each as it asks."""


# Indexing and hashing


@hookspec(firstresult=True)
def barca_graph_loader(kernel: Kernel) -> protocols.GraphLoader | None:
    """Return what gives a kernel its graphs. The built-in one asks `barca_index`, and caches."""


@hookspec(firstresult=True)
def barca_index(project: Project) -> list[NodeSpec] | None:
    """Return the project's nodes, or None to leave them to the next indexer."""


@hookspec
def barca_link(nodes: dict[str, NodeSpec]) -> None:
    """Replace nodes once their inputs are resolved to ids, before the graph is checked."""


@hookspec(firstresult=True)
def barca_hash_definition(node: NodeSpec) -> str | None:
    """Return a node's definition hash. `node.code` has the digests of its code."""


@hookspec(firstresult=True)
def barca_hash_value(value: object, digest: Callable[[object], str]) -> str | None:
    """Return a digest that is equal for equal values. `digest` gives that of any inner value."""


@hookspec
def barca_sources(project: Project, nodes: Sequence[NodeSpec]) -> Mapping[str, NodeSource]:
    """By id, the source text of those of these nodes that the plugin has indexed."""


# Registration by name


@hookspec
def barca_ledgers() -> Mapping[str, Callable[[Config, bool], protocols.Ledger | None]]:
    """Ledgers. A factory whose second argument is false returns None rather than create one."""


@hookspec
def barca_artifact_stores() -> Mapping[str, Callable[[Config], protocols.ArtifactStore]]:
    """Artifact stores. By default, the one with the ledger's name is used, else `local`."""


@hookspec
def barca_executors() -> Mapping[str, Callable[[Config], protocols.Executor]]:
    """Executors."""


@hookspec
def barca_node_kinds() -> Mapping[str, NodeKind]:
    """Node kinds."""


@hookspec
def barca_freshness_policies() -> Mapping[str, FreshnessPolicy]:
    """Freshness policies."""


@hookspec
def barca_key_spaces() -> Mapping[str, KeySpace]:
    """Makers of a dimension's keys."""


@hookspec
def barca_key_mappings() -> Mapping[str, KeyMapping]:
    """Ways in which a key depends on an input's keys."""


@hookspec
def barca_read_kinds() -> Mapping[str, ReadKind]:
    """Kinds of read."""


@hookspec
def barca_write_kinds() -> Mapping[str, WriteKind]:
    """Kinds of write."""


@hookspec
def barca_serializers() -> Mapping[str, protocols.Serializer]:
    """Formats for values. The name is what `serializer=` takes, and the files' extension."""


@hookspec
def barca_commands() -> Mapping[str, protocols.Command[Kernel]]:
    """Subcommands of `barca`."""


@hookspec
def barca_library_adapters() -> Mapping[str, Callable[[ModuleType], None]]:
    """By module name: a function that makes the module report its reads to `barca.observe`."""


# Around a run, in the process that coordinates it


@hookspec
def barca_check_plan(kernel: Kernel, plan: Plan) -> None:
    """Raise `UsageError` to refuse a request before anything runs."""


@hookspec(firstresult=True)
def barca_tracker(run: protocols.RunContext) -> protocols.Tracker | None:
    """Return what judges this run's reads and writes. It is asked once there are any."""


@hookspec
def barca_followup(kernel: Kernel, run: protocols.RunContext) -> protocols.Followup | None:
    """Return work that is to follow some of this run's nodes."""


@hookspec
def barca_admission(run: protocols.RunContext) -> protocols.Admission | None:
    """Return what some of this run's batches have to wait for."""


@hookspec
def barca_filter(run: protocols.RunContext) -> protocols.Filter | None:
    """Return what changes this run's outcomes and output before they are recorded or shown."""


@hookspec
def barca_run_ending(report: RunReport, state: protocols.State) -> None:
    """Add state to the commit that ends a run."""


@hookspec
def barca_event(event: Event) -> None:
    """Hear that a run or a step started or finished, or that a step logged a line."""


@hookspec
def barca_node_status(
    kernel: Kernel, nodes: Sequence[NodeSpec], graph: Graph
) -> Mapping[str, Mapping[str, Json]]:
    """By id, more fields for these nodes' entries in `barca status`."""


@hookspec
def barca_diagnose(kernel: Kernel) -> Sequence[Mapping[str, Json]]:
    """More checks for `barca doctor`, each with a `name`, `ok`, a `detail` and a dict of `data`."""


# Around a step, in the worker


@hookspec(firstresult=True)
def barca_step_runtime(
    context: Context, host: Host, plugins: Plugins
) -> protocols.StepRuntime | None:
    """Return what runs jobs in this process."""


@hookspec
def barca_wrap_step(node: NodeSpec) -> AbstractContextManager[object] | None:
    """Return a context manager that surrounds loading the inputs, the call and storing."""


@hookspec(firstresult=True)
def barca_read_as(artifact: Artifact, annotation: object, parameter: str) -> Any:
    """Return an input in the form that its annotation asks for, or None to load it as it is."""


@hookspec(firstresult=True)
def barca_read_table(
    artifacts: Sequence[Artifact],
    columns: Mapping[str, Sequence[object]],
    annotation: object,
    parameter: str,
) -> Any:
    """Return several keys' values as one table, if the annotation asks for one, or else None."""


@hookspec(firstresult=True)
def barca_split_table(value: object, columns: Sequence[str]) -> Any:
    """Return a table's parts by the keys in these columns, or None if the value is no table."""


@hookspec(firstresult=True)
def barca_write_sink(export: Export) -> list[str] | None:
    """Write one result to one sink and return the files written, or None to pass."""
