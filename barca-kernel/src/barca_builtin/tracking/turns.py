"""Makes runs take turns if they want different work in the same files or tables.

Leases keep apart the attempts at one step. But a result's files have to stay as they are for as
long as its run goes on, and a trial or another environment would put its own there. So a run that
has work leaves a notice in `.barca/turns/`, which it keeps locked, and waits for the earlier ones
that it is at odds with.
"""

from __future__ import annotations

import fcntl
import json
import os
from _thread import get_ident
from contextlib import suppress
from typing import TYPE_CHECKING

from barca import jobs
from barca.tuples import NamedTuple
from barca_builtin.runtime.environment import DEPTH

if TYPE_CHECKING:
    from barca_builtin.tracking.parts import Parts

_GUARD = "guard"  # Whoever has this file locked may read and leave notices.


class Notice(NamedTuple):
    run_id: str
    thread: str
    depth: str  # How many steps have started one another's commands on the way to it.
    env: str
    is_first: bool  # In its environment.
    nodes: list[str]
    trials: dict[str, str]  # The parameter values that reach each node.


class Turns:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._run = parts, parts.run
        config, plan = self._run.config, self._run.plan
        trials = {id: trial.params_json for id, trial in plan.request.steering.trials.items()}
        thread = f"{os.getpid()} {get_ident()}"
        depth, is_first = os.environ.get(DEPTH, ""), not self._run.ledger.revision()
        self._own = Notice(
            self._run.run_id, thread, depth, config.env, is_first, list(plan.treatments), trials
        )
        self._folder = os.path.join(config.home, "turns")
        self._path = os.path.join(self._folder, os.urandom(8).hex())
        self._earlier: dict[str, Notice] = {}  # By path.
        self._lock: int | None = None
        # A step that runs in its caller's process has no depth.
        if not config.is_scratch and (depth or not jobs.attempt):
            self._join()

    def _join(self) -> None:
        if not os.path.isdir(self._folder):
            self._run.config.make_state()
            os.makedirs(self._folder, exist_ok=True)
        with open(os.path.join(self._folder, _GUARD), "a") as guard:
            fcntl.flock(guard, fcntl.LOCK_EX)
            for name in os.listdir(self._folder):
                path = os.path.join(self._folder, name)
                if name != _GUARD and (text := _read_if_locked(path)):
                    self._earlier[path] = Notice(*json.loads(text))
            self._lock = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o666)
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            with open(self._lock, "w", closefd=False) as file:
                file.write(json.dumps(self._own))
            fcntl.flock(guard, fcntl.LOCK_UN)  # A fork may have a copy of its descriptor.

    def waits_for(self) -> str:
        for path, notice in list(self._earlier.items()):
            if (node := self._contested(notice)) and _read_if_locked(path):
                label = self._run.plan.graph.nodes[node].label
                return f"run {notice.run_id}, which may have other files or tables from {label}"
            del self._earlier[path]
        return ""

    def _contested(self, other: Notice) -> str | None:
        own = self._own
        if other.thread == own.thread or other.depth != own.depth:
            return None  # That run may be waiting for this one.
        if (other.env, other.trials) == (own.env, own.trials):
            return None
        for node in sorted(set(own.nodes).intersection(other.nodes)):
            is_the_same = other.env == own.env and other.trials.get(node) == own.trials.get(node)
            if not is_the_same and self._may_collide(node, other):
                return node
        return None

    def _may_collide(self, node: str, other: Notice) -> bool:
        """Until a node has run in an environment, nobody knows where it writes there."""
        if not self._parts.ordering.is_asset(node):
            return False
        has_run = self._run.ledger.has_results(node)  # Its marks are committed before its result.
        marks = self._parts.marks
        marks.world_changed()
        ours, theirs = marks.places(node, self._own.env), marks.places(node, other.env)
        if ours and theirs:
            return not set(ours).isdisjoint(theirs)
        is_unknown = not has_run and (other.env == self._own.env or other.is_first)
        return bool(ours or theirs) or is_unknown

    def close(self) -> None:
        if self._lock is not None:
            with suppress(FileNotFoundError):
                os.unlink(self._path)
            os.close(self._lock)


def _read_if_locked(path: str) -> str:
    """A notice that is not locked is that of a run that has died, and is removed."""
    with suppress(FileNotFoundError), open(path) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return file.read()
        os.unlink(path)
    return ""
