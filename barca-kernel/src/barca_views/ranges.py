"""The states of a node's keys as ranges of time, so that ten years of hours take one line."""

from __future__ import annotations

from collections.abc import Collection
from enum import StrEnum

from barca.axes import Places
from barca.keys import text_of
from barca.runs import NodeReport
from barca_views import Document

MOST_RANGES = 100  # A document has the newest so many.
_MOST_SPELLED_OUT = 2


class KeyState(StrEnum):
    """Where several keys share a period, the first of these that any has is the period's."""

    FAILED = "failed"
    STALE = "stale"  # It has a result, which is not known to be up to date.
    MISSING = "missing"
    FRESH = "fresh"


def in_time(node: NodeReport, outdated: Collection[str], failed: Collection[str]) -> Document:
    """Fields for the `partitions` of a status, of a node whose lead dimension is time."""
    axis = node.axes[node.lead]
    periods = _periods_by_state(node, outdated, failed)

    def ends(part: range) -> list[str]:
        return [text_of(axis[part[0]]), text_of(axis[part[-1]])]

    parts = [(part, state) for state, places in periods.items() for part in places.ranges]
    parts.sort(key=lambda each: each[0].start)
    phrases = []
    for state in reversed(KeyState):
        ranges = periods[state].ranges
        if state is KeyState.FAILED or len(ranges) > _MOST_SPELLED_OUT:
            count = len(failed if state is KeyState.FAILED else periods[state])
            phrases += [f"{count} {state}"] * bool(count)
        elif ranges:
            spelled = ["..".join(dict.fromkeys(ends(part))) for part in ranges]
            phrases.append(f"{' and '.join(spelled)} {state}")
    return {
        "dimension": node.spec.dimensions[node.lead].name,
        "periods": {str(state): len(places) for state, places in periods.items()},
        "ranges": [
            dict(
                zip(("first", "last"), ends(part), strict=True), periods=len(part), state=str(state)
            )
            for part, state in parts[-MOST_RANGES:]
        ],
        "summary": ", ".join(phrases),
    }


def _periods_by_state(
    node: NodeReport, outdated: Collection[str], failed: Collection[str]
) -> dict[KeyState, Places]:
    axis, found = node.axes[node.lead], {state: list[int]() for state in KeyState}
    for key in {*outdated, *failed}:
        step = node.steps[key]
        state = KeyState.STALE if step.current else KeyState.MISSING
        found[KeyState.FAILED if key in failed else state].append(
            axis.place(step.values[node.lead]) or 0
        )
    periods, left = {}, Places(range(len(axis) if node.step_count else 0))
    for state in KeyState:
        periods[state] = left if state is KeyState.FRESH else Places.of(found[state]) & left
        left -= periods[state]
    return periods
