"""The state of each of a node's keys, a page at a time."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from barca import keys
from barca.errors import UsageError
from barca.runs import Request
from barca_views import Document
from barca_views.nodes import materialization
from barca_views.states import last_failures, standing_failures, step_state
from barca_views.steps import detail_of

if TYPE_CHECKING:
    from barca import Kernel
    from barca.model import Graph

PAGE = 1000


def grid(kernel: Kernel, graph: Graph, name: str, state: str, search: str, offset: int) -> Document:
    spec = graph.find(name)
    if not spec.dimensions:
        raise UsageError(f"{spec.label} has no partitions", "Choose a partitioned node.")
    node = kernel.execute(Request("status", [spec.id], graph=graph)).nodes[spec.id]
    failures = standing_failures(node, last_failures(kernel.reader).get(spec.id, {}))
    states = {
        key: "failed" if key in failures else step_state(node, step)
        for key, step in (node.steps.items() if node.has_keys else ())
    }
    wanted = [
        key
        for key, its_state in states.items()
        if state in ("", its_state) and search.lower() in keys.label(key).lower()
    ]

    def cell(key: str) -> Document:
        step = node.steps[key]
        result = step.result or step.current
        return {
            "values": [keys.text_of(value) for value in step.values],
            "state": states[key],
            "why": failures[key].error if key in failures else detail_of(step),
            "result": result and materialization(result),
        }

    return {
        "dimensions": [dimension.name for dimension in spec.dimensions],
        "known": node.has_keys,
        "counts": Counter(states.values()),
        "total": len(wanted),
        "page": PAGE,
        "cells": list(map(cell, wanted[offset : offset + PAGE])),
    }
