"""What a node's steps come to in a report. Every document that speaks of a node starts here."""

from __future__ import annotations

from collections.abc import Iterable

from barca.records import StepStatus
from barca.runs import SEVERITY, Cause, NodeReport, Reason, StepReport

PREVIEW = 20  # How many keys a document lists.
_MOST_DETAILS = 5
_CACHED = StepStatus.CACHED
_RECODED = Cause(Reason.CHANGED, "its code changed")
_OF_AN_INPUT = (Reason.UPSTREAM_STALE, Reason.UPSTREAM_UNKNOWN, Reason.BLOCKED)


class Tally:
    """One pass over a node's steps, since a report makes each step's record anew when asked."""

    __slots__ = ("attempts", "by_status", "elapsed", "not_cached", "outdated", "telling")

    def __init__(self, node: NodeReport) -> None:
        self.not_cached: list[str] = []  # Their keys.
        self.outdated: list[str] = []  # The same, and the keys that were served although stale.
        self.by_status: dict[StepStatus | None, int] = {}  # Of those that are not cached.
        self.attempts = 0  # The most that any step took.
        self.elapsed = 0.0
        telling, highest = None, (-1, False)
        steps = node.steps
        for key in steps:
            status = (step := steps[key]).status
            if status is _CACHED:
                if not step.cause:
                    continue
            else:
                self.not_cached.append(key)
                self.by_status[status] = self.by_status.get(status, 0) + 1
            if status is not _CACHED or step.is_stale:
                self.outdated.append(key)
            if step.attempts:
                self.attempts = max(self.attempts, step.attempts)
                self.elapsed += step.elapsed
            if status and (rank := (SEVERITY[status], not step.held_by)) > highest:
                telling, highest = step, rank
        # The step whose cause stands for the node's. A node that is up to date has none.
        self.telling: StepReport | None = telling if node.status else None


def simply_cached(node: NodeReport) -> StepReport | None:
    """The one step of an unpartitioned node that is up to date.

    Most nodes of a large graph are such, and they need no `Tally`.
    """
    if node.status is not _CACHED or node.spec.dimensions:
        return None
    step = node.steps[""]
    return None if step.cause else step


def reason_of(node: NodeReport, step: StepReport) -> str:
    """The word for a step's cause. A node that always runs gives its kind."""
    if not step.cause:
        return ""
    return node.spec.kind if step.cause.reason is Reason.ALWAYS_RUNS else str(step.cause.reason)


def detail_of(step: StepReport) -> str:
    return step.cause.detail if step.cause else ""


def causes_of(node: NodeReport, step: StepReport) -> list[Cause]:
    """Each way in which a step differs from its last result, or else the one cause that it has."""
    last, first = step.result or step.current, step.cause
    found = list(node.causes.get(step.id.key, ()))
    if not (first and last):
        return [first] if first else []
    if last.definition != node.spec.definition:
        return [first if first.reason is Reason.CHANGED else _RECODED, *found]
    if first.reason is Reason.CHANGED:  # They name each thing that it sums up.
        return found or [first]
    above = [cause for cause in found if cause.reason is Reason.UPSTREAM_STALE]
    if len(above) == 1 and first.reason in _OF_AN_INPUT:  # It speaks of that same input.
        found.remove(above[0])
    elif above and first.reason is Reason.UPSTREAM_STALE:
        return found
    return list(dict.fromkeys([first, *found]))


def every_detail(node: NodeReport, step: StepReport) -> str:
    """All of a step's causes, as one sentence."""
    details = list(dict.fromkeys(cause.detail for cause in causes_of(node, step)))
    more = len(details) - _MOST_DETAILS
    return "; ".join(details[:_MOST_DETAILS]) + f"; and {more} more" * (more > 0)


def way_of_failing(node: str, error: str, traceback: str) -> str:
    """One node's steps fail alike if they raise one type of error at one place."""
    frames = [line for line in traceback.split("\n") if line.startswith("  File ")]
    return "\n".join([node, error.partition(":")[0] if frames else error, *frames])


def key_labels(keys: Iterable[str]) -> list[str]:
    from barca.keys import labels  # A project without partitions does not pay for that module.

    return labels(keys)
