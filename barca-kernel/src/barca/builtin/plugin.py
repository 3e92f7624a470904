"""Registers the indexers, the definition hash, the node kinds, the policies and the test doubles."""

from __future__ import annotations

from typing import Any

from barca.builtin.freshness import Manual, Schedule
from barca.builtin.kinds import Sensor, Task
from barca.digests import digest
from barca.hookspecs import hookimpl
from barca.model import NodeSpec
from barca.plugins import lazy, resolve
from barca.rules import FreshnessPolicy, NodeKind


@hookimpl(specname="barca_index")
def barca_index_statically(project: Any) -> Any:
    return resolve("barca.index.static:index")(project)


@hookimpl(specname="barca_index", trylast=True)
def barca_index_by_import(project: Any) -> Any:
    return resolve("barca.index.imported:index")(project)


@hookimpl(trylast=True)
def barca_hash_definition(node: NodeSpec) -> str:
    # Which node an input is does not count here: its version is in the run hash.
    inputs = sorted([f"{name}:{mode}" for name, _, mode in node.inputs if name is not None])
    dimensions = sorted([name for name, _, _ in node.dimensions])
    extra = repr(node.extra) if node.extra else ""
    return digest(
        node.kind, node.body, node.helpers, node.serializer or "", extra, *inputs, *dimensions
    )


@hookimpl
def barca_node_kinds() -> dict[str, NodeKind]:
    return {"asset": NodeKind(), "sensor": Sensor(), "task": Task()}


@hookimpl
def barca_freshness_policies() -> dict[str, FreshnessPolicy]:
    return {"always": FreshnessPolicy(), "manual": Manual(), "schedule": Schedule()}


@hookimpl
def barca_serializers() -> dict[str, Any]:
    from barca.builtin.formats import Json, Pickle

    return {"json": Json(), "pickle": Pickle()}


@hookimpl
def barca_ledgers() -> dict[str, Any]:
    return {"memory": lazy("barca.builtin.memory:open_ledger")}


@hookimpl
def barca_artifact_stores() -> dict[str, Any]:
    return {"memory": lazy("barca.builtin.memory:open_artifacts")}


@hookimpl
def barca_executors() -> dict[str, Any]:
    return {"inline": lazy("barca.builtin.inline:InlineExecutor")}


@hookimpl
def barca_library_adapters() -> dict[str, Any]:
    return {
        "dotenv": lazy("barca.builtin.adapters:dotenv"),
        "glob": lazy("barca.runtime.searching:adapt_glob"),
        "pathlib": lazy("barca.runtime.searching:adapt_pathlib"),
        "pydantic_settings": lazy("barca.builtin.adapters:pydantic_settings"),
        "sqlite3": lazy("barca.builtin.sqlite_adapter:adapt"),
    }


@hookimpl(trylast=True)
def barca_write_sink(export: Any) -> Any:
    return resolve("barca.runtime.sinks:write_value")(export)
