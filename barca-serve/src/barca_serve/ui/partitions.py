"""The state of each of a node's keys, a page at a time."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

from barca import keys
from barca.engine.request import Request
from barca.engine.walk import Restart
from barca.errors import UsageError
from barca.views.nodes import materialization, step_failure, step_state

if TYPE_CHECKING:
    from barca.kernel import Kernel
    from barca.model import Graph

PAGE = 1000


def grid(
    kernel: Kernel, graph: Graph, name: str, state: str, search: str, offset: int
) -> dict[str, Any]:
    spec = graph.find(name)
    if not spec.dimensions:
        raise UsageError(f"{spec.label} has no partitions", "Choose a partitioned node.")
    while True:
        report = kernel.execute(Request(command="status", targets=[spec.id], graph=graph))
        node = report.nodes[spec.id]
        try:
            steps = list(report.run.walk.steps_of(node).values()) if node.has_keys else []
            break
        except Restart:  # A run moved a result while we looked.
            continue
    states = ["failed" if step_failure(report, step) else step_state(step) for step in steps]
    wanted = [
        (step, its_state)
        for step, its_state in zip(steps, states, strict=True)
        if state in ("", its_state) and search.lower() in keys.label(step.key).lower()
    ]
    return {
        "dimensions": [name for name, _, _ in spec.dimensions],
        "known": node.has_keys,
        "counts": Counter(states),
        "total": len(wanted),
        "page": PAGE,
        "cells": [
            {
                "values": [keys.text_of(value) for value in step.values],
                "state": its_state,
                "why": (step_failure(report, step) or {}).get("error") or report.run.why(step),
                "result": (result := step.result or step.head) and materialization(result),
            }
            for step, its_state in wanted[offset : offset + PAGE]
        ],
    }
