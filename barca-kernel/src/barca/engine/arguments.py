"""A step's arguments, as `barca.jobs.Job` describes them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from barca.engine.decide import entry_key
from barca.engine.state import Step
from barca.jobs import PREVIOUS
from barca.model import ALIGNED, COLLECT, ENTRY

if TYPE_CHECKING:
    from barca.engine.run import Run


def arguments_of(run: Run, step: Step, shared: dict[int, Any]) -> list[Any]:
    """`shared` holds each collected list, so that the keys of one batch send it once."""
    arguments = []
    sources = iter(step.sources)
    for place, (parameter, upstream, mode) in enumerate(step.node.edges):
        source = next(sources) if mode == ALIGNED else None
        if not parameter:
            continue
        payload: Any = None
        if parameter[0] == "_":
            pass
        elif not upstream.status and not source:  # It rides just behind this input.
            mode, payload = PREVIOUS, ()
        elif mode == COLLECT:
            if place not in shared:
                steps = run.walk.steps_of(upstream).values()
                shared[place] = [s.result.blob for s in steps if s.result]
            payload = shared[place]
        elif result := (source or upstream.only).result:
            payload = result.blob
            if mode == ENTRY and upstream.entries and upstream.entries[1] is not None:
                payload = payload, entry_key(step, upstream)
            else:
                mode = ALIGNED
        arguments.append((parameter, mode, payload))
    return arguments
