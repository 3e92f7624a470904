"""Which state stands for several: for a folded group's nodes, or for a day's keys."""

from __future__ import annotations

from collections.abc import Iterable

from barca_views.states import Condition, State

_MOST_URGENT_FIRST = [
    *Condition,
    State.STALE,
    State.PARTIAL,
    State.NEVER_RUN,
    State.UNKNOWN,
    State.CACHED,
    State.ALWAYS_RUNS,
]
_RANKS = {str(state): rank for rank, state in enumerate(_MOST_URGENT_FIRST)}


def most_urgent(states: Iterable[str]) -> str:
    return min(states, key=_RANKS.__getitem__)
