"""Barca's default plugins. They are found by entry point, and have no way in that others lack.

Every command imports this module, so each hook imports its own part.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from barca import hookimpl
from barca.digests import digest
from barca.errors import UsageError
from barca.model import Role
from barca.plugins import lazy

if TYPE_CHECKING:
    from types import ModuleType

    from barca import Kernel, protocols
    from barca.config import Config
    from barca.jobs import Call, Context, Host
    from barca.model import Edge, NodeSpec
    from barca.plugins import Plugins
    from barca.reads import ReadKind
    from barca.records import Json, StateTable
    from barca.rules import FreshnessPolicy, KeyMapping, KeySpace, NodeKind
    from barca.runs import Plan, RunReport

BARCA_SETTINGS: dict[str, type] = {}
BARCA_DEFAULTS = True


@hookimpl
def barca_configure(config: Config) -> None:
    config.scratch_store, config.in_process_executor = "memory", "inline"
    config.first_formats = ["json"]  # That spares plain values the import of any other serializer.
    config.last_formats = ["pickle"]
    if "overrides" in config.given:
        if "store" in config.given and config.store != "memory":
            raise UsageError("overrides would end up in a real store", 'Use store="memory".')
        config.store = "memory"
    if config.store == "memory":
        config.is_scratch = True
        config.artifacts = config.artifacts if "artifacts" in config.given else ""
        config.executor = config.executor if "executor" in config.given else "inline"


@hookimpl
def barca_python_interface(kernel: Kernel) -> protocols.PythonInterface:
    from barca_builtin.python.interface import Interface

    return Interface(kernel)


@hookimpl
def barca_control(kernel: Kernel) -> protocols.Control:
    from barca_builtin.control.facade import Control

    return Control(kernel)


@hookimpl
def barca_state_tables() -> Sequence[StateTable[Any]]:
    from barca.records import ENGINE_TABLES
    from barca_builtin.loading.gates import GATES
    from barca_builtin.sinks.notes import SINK_NOTES
    from barca_builtin.tracking.state import TABLES
    from barca_views.control import ACCEPTED, PINS
    from barca_views.limits import LIMIT_USE

    return [*ENGINE_TABLES, GATES, SINK_NOTES, PINS, ACCEPTED, LIMIT_USE, *TABLES]


# Indexing and hashing


@hookimpl
def barca_graph_loader(kernel: Kernel) -> protocols.GraphLoader:
    from barca_builtin.loading.loader import Loader

    return Loader(kernel)


@hookimpl(specname="barca_index", wrapper=True, tryfirst=True)
def barca_index_python_code(
    project: protocols.Project,
) -> Generator[None, list[NodeSpec] | None, list[NodeSpec] | None]:
    """Whichever indexer names a Python function, the digests of its code come from here."""
    from barca.jobs import SECRET

    project.expect_work(_warm_up(project.find(".py")[:200], project.config))
    from barca_builtin.index.pipelines import Pipelines

    pipelines = Pipelines.of(project)
    nodes = yield
    if names := _secrets_named(project):
        project.facts[SECRET] = names
    return nodes and pipelines.with_code(nodes)


def _warm_up(files: Sequence[str], config: Config) -> Call:
    from barca.jobs import Call

    return Call("barca_builtin.runtime.bytecode:warm_up", (files, config.cache))


def _secrets_named(project: protocols.Project) -> list[str]:
    """The variables that the source asks `secret` for by name."""
    paths = (os.path.normpath(os.path.join(project.root, file)) for file in project.sources)
    sources = list(map(project.read, paths))
    if not any(b"secret" in source and b"barca" in source for source in sources):
        return []
    from barca_builtin.control.secret_names import secret_names

    return secret_names(sources)


@hookimpl(specname="barca_index")
def barca_index_statically(project: protocols.Project) -> list[NodeSpec] | None:
    from barca_builtin.index.static import index

    return index(project)


@hookimpl(specname="barca_index", trylast=True)
def barca_index_by_import(project: protocols.Project) -> list[NodeSpec]:
    from barca_builtin.index.imported import index

    return index(project)


@hookimpl
def barca_sources(
    project: protocols.Project, nodes: Sequence[NodeSpec]
) -> Mapping[str, protocols.NodeSource]:
    from barca_builtin.index.pipelines import Pipelines

    return Pipelines.of(project).sources_of(nodes)


@hookimpl(trylast=True)
def barca_hash_definition(node: NodeSpec) -> str:
    # Which node an input is does not count here: its version is in the cache key.
    inputs = sorted([_how_taken(edge) for edge in node.inputs if edge.role is not Role.GATES])
    dimensions = sorted([dimension.name for dimension in node.dimensions])
    code, options = node.code, node.options
    extra = (repr(options.extra) if options.extra else "") + "\n".join(options.outputs)
    extra += "\nbatched" if options.batch else ""  # How its keys are grouped changes no result.
    return digest(
        node.kind, code.body, code.helpers, options.serializer or "", extra, *inputs, *dimensions
    )


def _how_taken(edge: Edge) -> str:
    if not edge.mapping:
        return f"{edge.parameter}:{edge.take}"
    name, settings = edge.mapping
    return f"{edge.parameter}:{name}{dict(settings) or ''}"


# Registration by name


@hookimpl
def barca_node_kinds() -> dict[str, NodeKind]:
    from barca.rules import NodeKind
    from barca_builtin.kinds import Sensor, Task, Unloaded

    return {"asset": NodeKind(), "sensor": Sensor(), "task": Task(), "unloaded": Unloaded()}


@hookimpl
def barca_freshness_policies() -> dict[str, FreshnessPolicy]:
    from barca.rules import FreshnessPolicy
    from barca_builtin.freshness import Manual, Schedule

    return {"always": FreshnessPolicy(), "manual": Manual(), "schedule": Schedule()}


@hookimpl
def barca_key_spaces() -> dict[str, KeySpace]:
    from barca_builtin.keys.periods import Periods

    return {"periods": Periods()}


@hookimpl
def barca_key_mappings() -> Mapping[str, KeyMapping]:
    from barca_builtin.key_mappings import KeyMappings

    return KeyMappings()


@hookimpl
def barca_read_kinds() -> Mapping[str, ReadKind]:
    from barca_builtin.tracking.kinds import READ_KINDS

    return READ_KINDS


@hookimpl
def barca_serializers() -> dict[str, protocols.Serializer]:
    from barca_builtin import formats

    return {"json": formats.Json(), "pickle": formats.Pickle()}


@hookimpl
def barca_ledgers() -> dict[str, Callable[..., protocols.Ledger]]:
    return {"memory": lazy("barca_builtin.memory:open_ledger")}


@hookimpl
def barca_artifact_stores() -> dict[str, Callable[..., protocols.ArtifactStore]]:
    return {"memory": lazy("barca_builtin.memory:open_artifacts")}


@hookimpl
def barca_executors() -> dict[str, Callable[..., protocols.Executor]]:
    return {"inline": lazy("barca_builtin.inline:InlineExecutor")}


@hookimpl
def barca_library_adapters() -> dict[str, Callable[[ModuleType], None]]:
    return {
        "dotenv": lazy("barca_builtin.adapters.settings:dotenv"),
        "glob": lazy("barca_builtin.adapters.globs:adapt_glob"),
        "matplotlib.figure": lazy("barca_builtin.adapters.plots:adapt"),
        "pathlib": lazy("barca_builtin.adapters.globs:adapt_pathlib"),
        "psycopg": lazy("barca_builtin.adapters.postgres:psycopg"),
        "psycopg2": lazy("barca_builtin.adapters.postgres:psycopg2"),
        "pydantic_settings": lazy("barca_builtin.adapters.settings:pydantic_settings"),
        "socket": lazy("barca_builtin.watch.network:adapt"),
        "sqlite3": lazy("barca_builtin.adapters.sqlite:adapt"),
        "subprocess": lazy("barca_builtin.watch.programs:adapt"),
        **dict.fromkeys(("s3fs", "gcsfs", "adlfs"), lazy("barca_builtin.objects.seeing:adapt")),
    }


# Around a run


@hookimpl
def barca_tracker(run: protocols.RunContext) -> protocols.Tracker:
    from barca_builtin.tracking.tracker import Tracker

    return Tracker(run)


def _nodes_with_sinks(plan: Plan) -> set[str]:
    """A trial touches none."""
    nodes, ids = plan.graph.nodes, () if plan.request.steering.trials else plan.treatments
    return {id for id in ids if nodes[id].options.sinks and id not in plan.forecast}


def _nodes_with_limits(plan: Plan) -> list[NodeSpec]:
    nodes = plan.graph.nodes
    return [nodes[id] for id in plan.treatments if nodes[id].options.limits]


@hookimpl
def barca_check_plan(kernel: Kernel, plan: Plan) -> None:
    if plan.request.command != "status" and (exporting := _nodes_with_sinks(plan)):
        from barca_builtin.sinks.followup import check

        check(kernel, plan, exporting)


@hookimpl(specname="barca_check_plan")
def barca_check_limits(kernel: Kernel, plan: Plan) -> None:
    if plan.request.command in ("get", "run", "tick") and (limited := _nodes_with_limits(plan)):
        from barca_builtin.control.limits import check

        check(kernel.config, limited)


@hookimpl(specname="barca_check_plan")
def barca_check_trials(kernel: Kernel, plan: Plan) -> None:
    if plan.request.steering.trials:
        from barca_builtin.control.restorable import require_harmless_trial

        require_harmless_trial(kernel, plan)


@hookimpl(specname="barca_check_plan", trylast=True)
def barca_expect_work(kernel: Kernel, plan: Plan) -> None:
    """A sensor or a task is sure to run, so a worker can get ready while the engine does."""
    from barca.runs import Treatment

    is_sure = not plan.request.is_dry and Treatment.RUN in plan.treatments.values()
    if is_sure and kernel.config.may_fork:
        kernel.executor.prepare(_warm_up((), kernel.config))


@hookimpl
def barca_admission(run: protocols.RunContext) -> protocols.Admission | None:
    if not (run.config.limits and _nodes_with_limits(run.plan)):
        return None
    from barca_builtin.control.limits import Limits

    return Limits(run)


@hookimpl(tryfirst=True)
def barca_filter(run: protocols.RunContext) -> protocols.Filter:
    from barca_builtin.control.screening import SecretFilter

    return SecretFilter(run.plan.graph)


@hookimpl
def barca_followup(kernel: Kernel, run: protocols.RunContext) -> protocols.Followup | None:
    if kernel.config.is_scratch or not _nodes_with_sinks(run.plan):
        return None
    from barca_builtin.sinks.followup import Sinks

    return Sinks(kernel, run)


@hookimpl
def barca_run_ending(report: RunReport, state: protocols.State) -> None:
    graph = report.plan.graph
    is_gated = any(n.inputs and n.inputs[-1].role is Role.GATES for n in graph.nodes.values())
    if is_gated or state.state("gates"):  # `GATES`, which is empty in most projects.
        from barca_builtin.loading.gates import remember_gates

        remember_gates(graph, state)


@hookimpl
def barca_diagnose() -> Sequence[Mapping[str, Json]]:
    from barca_builtin.diagnosis import check_reads

    return [check_reads()]


# Around a step


@hookimpl
def barca_step_runtime(context: Context, host: Host, plugins: Plugins) -> protocols.StepRuntime:
    from barca_builtin.runtime.runtime import Runtime

    return Runtime(context, host, plugins)


@hookimpl(trylast=True)
def barca_write_sink(export: protocols.Export) -> list[str]:
    from barca_builtin.sinks.export import write_value

    return write_value(export)
