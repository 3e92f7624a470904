"""Barca's scheduler, HTTP API and web UI.

Every `barca get` imports this module for `barca_run_ending`, so it loads the rest only on need.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from barca import hookimpl
from barca.model import NO_OPTIONS
from barca.plugins import LazyCommand

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from barca import Kernel
    from barca.model import Graph, NodeSpec
    from barca.protocols import State
    from barca.records import Json, StateTable
    from barca.runs import RunReport

BARCA_SETTINGS = {
    **dict.fromkeys(("host", "token", "token_file", "root_path", "timezone"), str),
    **dict.fromkeys(("read_token", "read_token_file", "webhook", "log_format"), str),
    **dict.fromkeys(("port", "max_runs", "capacity"), int),
    **dict.fromkeys(("drain_timeout", "run_timeout_seconds"), float),
    "allowed_hosts": list,
}


@hookimpl
def barca_commands() -> dict[str, LazyCommand]:
    return {"serve": LazyCommand("barca_serve.command", "Run schedules, the HTTP API and the UI")}


@hookimpl
def barca_state_tables() -> Sequence[StateTable[Any]]:
    from barca_serve.state import TABLES

    return TABLES


@hookimpl
def barca_run_ending(report: RunReport, state: State) -> None:
    if state.state("failures"):  # `barca_serve.state.FAILURES`, which is empty in most projects.
        from barca_serve.failures import reset_if_asked_for

        reset_if_asked_for(report.plan, state)


@hookimpl
def barca_node_status(
    kernel: Kernel, nodes: Sequence[NodeSpec], graph: Graph
) -> Mapping[str, Mapping[str, Json]]:
    from barca_views.nodes import next_fire

    others = [node for node in nodes if node.options.freshness != NO_OPTIONS.freshness]
    if not (with_ticks := [node for node in others if next_fire(kernel, node)]):
        return {}
    from barca_serve.schedules import status_fields

    return status_fields(kernel, graph, with_ticks)
