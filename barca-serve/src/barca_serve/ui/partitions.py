"""The state of each of a node's keys, a page at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, product
from math import prod
from typing import TYPE_CHECKING

from barca import keys
from barca.axes import Places
from barca.errors import UsageError
from barca.tuples import NamedTuple
from barca_serve.ui.calendar import calendar
from barca_serve.ui.key_states import KeyStates, with_cached
from barca_views import Document
from barca_views.nodes import materialization
from barca_views.states import State, served_by_key, survey
from barca_views.steps import every_detail

if TYPE_CHECKING:
    from barca import Kernel
    from barca.model import Graph
    from barca.protocols import Ledger
    from barca.runs import NodeReport

PAGE = 400


class KeyFilter(NamedTuple):
    state: str
    search: str
    period: str  # Keys of the time dimension, as `--partition` takes them.
    offset: int


def grid(kernel: Kernel, graph: Graph, name: str, wanted: KeyFilter, years_back: int) -> Document:
    spec = graph.find(name)
    if not spec.dimensions:
        raise UsageError(f"{spec.label} has no partitions", "Choose a partitioned node.")
    node = survey(kernel, graph, [spec.id]).nodes[spec.id]
    if not node.has_keys:
        return {"known": False}
    states, lead = KeyStates(kernel.reader, node), node.axes[node.lead]
    places, others = [Places(range(len(axis))) for axis in node.axes], states.others
    if wanted.period:
        places[node.lead], _ = lead.select([wanted.period])
        others = _within(node, places[node.lead], others)
    counts = with_cached(Counter(others.values()), prod(map(len, places)))
    if wanted.search:
        spots = _matching(node, places, wanted.search)
        matching = list(_in_state(_keys_at(node, spots), states, wanted.state))
        found, total = iter(matching), len(matching)
    else:  # The cached keys, of which there may be very many, are made only as far as the page.
        pool = _keys_at(node, product(*places)) if wanted.state in ("", State.CACHED) else others
        found = _in_state(pool, states, wanted.state)
        total = counts[wanted.state] if wanted.state else counts.total()
    page = list(islice(found, wanted.offset, wanted.offset + PAGE))
    return {
        "known": True,
        "dimensions": [dimension.name for dimension in spec.dimensions],
        "counts": counts,
        "total": total,
        "page": PAGE,
        "cells": _cells(kernel.reader, node, states, page),
        "calendar": calendar(node, states, years_back)
        if lead.is_time and node.step_count
        else None,
    }


def _in_state(ids: Iterable[str], states: KeyStates, state: str) -> Iterator[str]:
    return (key for key in ids if state in ("", states.of(key)))


def _keys_at(node: NodeReport, spots: Iterable[Sequence[int]]) -> Iterator[str]:
    """Each spot has a place on each axis."""
    names = [dimension.name for dimension in node.spec.dimensions]
    for spot in spots:
        yield keys.key_id(names, [a.key_at(n) for a, n in zip(node.axes, spot, strict=True)])


def _within(node: NodeReport, period: Places, states: Mapping[str, str]) -> dict[str, str]:
    name, axis = node.spec.dimensions[node.lead].name, node.axes[node.lead]
    places = {key: axis.place(keys.values_of(key)[name]) for key in states}
    return {key: states[key] for key, at in places.items() if at is not None and at in period}


def _matching(node: NodeReport, places: Sequence[Places], text: str) -> Iterator[tuple[int, ...]]:
    """The spots of the keys whose labels have each of the terms between its commas."""
    parts = [
        [f"{dimension.name}={keys.text_of(axis.key_at(place))}".lower() for place in some]
        for dimension, axis, some in zip(node.spec.dimensions, node.axes, places, strict=True)
    ]
    labels = dict(zip(product(*places), map(",".join, product(*parts)), strict=True))
    for term in text.lower().split(","):  # So the dimensions may be named in any order.
        term = term.strip()
        labels = {spot: label for spot, label in labels.items() if term in label}
    return iter(labels)


def _cells(ledger: Ledger, node: NodeReport, states: KeyStates, page: list[str]) -> list[Document]:
    results = served_by_key(ledger, node, page)

    def cell(key: str) -> Document:
        step, failure, values = node.steps.get(key), states.failures.get(key), keys.values_of(key)
        result = results.get(key)
        return {
            "values": [keys.text_of(values[dimension.name]) for dimension in node.spec.dimensions],
            "state": states.of(key),
            "why": failure.error if failure else step and every_detail(node, step),
            "run_id": states.running.get(key) or (failure and failure.run_id),
            "result": result and materialization(result),
        }

    return list(map(cell, page))
