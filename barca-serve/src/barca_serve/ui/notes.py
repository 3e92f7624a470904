"""What the steps of a partitioned node have noted, to be plotted over its newest keys."""

from __future__ import annotations

from itertools import islice, product
from math import prod
from typing import TYPE_CHECKING

from barca import keys
from barca_views import Document
from barca_views.states import served_by_key, survey

if TYPE_CHECKING:
    from barca import Kernel
    from barca.model import Graph

MOST_POINTS = 1000
MOST_SERIES = 10


def over_keys(kernel: Kernel, graph: Graph, name: str) -> Document:
    """A point's `place` is along the time dimension, or else the first. The others give `series`."""
    spec = graph.find(name)
    node = survey(kernel, graph, [spec.id]).nodes[spec.id]
    if not (spec.dimensions and node.has_keys and node.step_count):
        return {"points": [], "truncated": False}
    names, lead = [dimension.name for dimension in spec.dimensions], node.lead
    axis, others = node.axes[lead], [*node.axes[:lead], *node.axes[lead + 1 :]]
    series = list(islice(product(*others), MOST_SERIES))
    oldest_first = sorted(axis.newest(MOST_POINTS // len(series)), key=axis.age, reverse=True)
    spots = {
        keys.key_id(names, [*rest[:lead], axis[along], *rest[lead:]]): (place, number)
        for place, along in enumerate(oldest_first)
        for number, rest in enumerate(series)
    }
    results = served_by_key(kernel.reader, node, list(spots))
    points = [
        {
            "place": place,
            "series": number,
            "tick": keys.text_of(axis[oldest_first[place]]),
            "label": keys.label(key),
            "run_id": results[key].run_id,
            "notes": results[key].notes,
        }
        for key, (place, number) in spots.items()
        if key in results and results[key].notes_json
    ]
    return {"points": points, "truncated": len(spots) < prod(map(len, node.axes))}
