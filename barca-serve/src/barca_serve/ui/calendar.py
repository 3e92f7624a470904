"""A year of a time dimension: how the keys of each day stand."""

from __future__ import annotations

from collections import Counter, defaultdict
from math import prod
from typing import TYPE_CHECKING

from barca import keys
from barca_serve.ui.key_states import with_cached
from barca_serve.ui.urgency import most_urgent
from barca_views import Document

if TYPE_CHECKING:
    from barca.axes import Axis
    from barca.runs import NodeReport
    from barca_serve.ui.key_states import KeyStates


def _day(key: keys.KeyValue) -> str:
    return keys.text_of(key)[:10]


def _month(day: str, later_by: int) -> str:
    year, month = divmod(int(day[:4]) * 12 + int(day[5:7]) - 1 + later_by, 12)
    return f"{max(1, year):04}-{month + 1:02}"


def _ends(axis: Axis) -> tuple[str, str]:
    """Its first day and its last. Dates may have been declared in any order."""
    [newest] = axis.newest(1)
    return _day(axis[max(range(len(axis)), key=axis.age)]), _day(axis[newest])


def calendar(node: NodeReport, states: KeyStates, years_back: int) -> Document:
    """The twelve months up to its newest key, or up to so many years before that."""
    axis, name = node.axes[node.lead], node.spec.dimensions[node.lead].name
    first, last = _ends(axis)
    start, end = _month(last, -12 * years_back - 11), _month(last, -12 * years_back)
    periods = Counter(_day(axis.key_at(place)) for place in axis.between(start, end))
    keys_of_a_period = prod(map(len, node.axes)) // len(axis)
    others = defaultdict[str, Counter[str]](Counter)
    for key, state in states.others.items():
        others[_day(keys.values_of(key)[name])][state] += 1
    counts = {day: with_cached(others[day], n * keys_of_a_period) for day, n in periods.items()}
    return {
        "dimension": name,
        "first": first,
        "last": last,
        "has_earlier": first[:7] < start,
        "days": {day: {"state": most_urgent(each), "counts": each} for day, each in counts.items()},
    }
