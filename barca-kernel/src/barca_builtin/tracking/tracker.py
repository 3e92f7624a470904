"""The tracker of one run: what the engine asks about reads and writes comes through here."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from barca import reads
from barca.records import Read, Result, StepId
from barca.runs import Cause, Reason
from barca_builtin.tracking.judging import Judge
from barca_builtin.tracking.overtaking import Overtaking, Vouched
from barca_builtin.tracking.parts import Parts

if TYPE_CHECKING:
    from barca.jobs import Outcome
    from barca.model import NodeSpec
    from barca.protocols import Effects, RunContext
    from barca_builtin.tracking.attempts import Attempts
    from barca_builtin.tracking.turns import Turns


class Tracker:
    """A `barca.protocols.Tracker`."""

    def __init__(self, run: RunContext) -> None:
        self._run, self._world = run, run.world
        run.world.now = run.now
        run.world.warn = lambda subject, message: run.warn("unchecked_read", subject, message)
        self._parts = Parts(run)
        self._judge = Judge(self._parts)
        self._overtaking = Overtaking(self._parts, self._judge)
        self._last_call: object = None
        self._last_kept: list[Read] = []
        self._turns: Turns | None = None
        self._would_serve: list[Result] = []  # In this pass of a dry run.

    @cached_property
    def _attempts(self) -> Attempts:
        from barca_builtin.tracking.attempts import Attempts

        return Attempts(self._parts, self._judge, self._overtaking)

    def world_changed(self) -> None:
        self._world.epoch += 1
        self._judge.world_changed()
        if self._parts.has("marks"):
            self._parts.marks.world_changed()
        if self._parts.has("databases"):
            self._parts.databases.world_changed()

    def commit(self) -> None:
        if self._parts.has("marks"):
            self._parts.marks.commit()

    def close(self) -> None:
        if self._parts.has("marks"):
            self._parts.marks.close()
        if self._turns:
            self._turns.close()

    def waits_for(self) -> str:
        from barca_builtin.tracking.turns import Turns

        self._turns = self._turns or Turns(self._parts)
        return self._turns.waits_for()

    # Stored results

    def problems(self, node: NodeSpec, result: Result) -> Iterator[Cause]:
        step, text, holds = StepId(node.id, result.key), result.reads_json, True
        if result.writes_json or not self._judge.all_hold(text):
            for detail in self._judge.problems(step, result.reads, result.writes, result, text):
                holds = False
                yield Cause(Reason.READ_CHANGED, detail)
        if holds:
            overtaking = self._overtaking
            overtaking.vouched[step] = Vouched(text, result.writes_json, overtaking.serial, result)

    def summarize(
        self, node: NodeSpec, results: Sequence[Result], earlier: Sequence[Read]
    ) -> Sequence[Read] | None:
        return self._parts.summarizer.summarize(node.id, results, earlier)

    def summary_holds(self, node: NodeSpec, reads: Sequence[Read]) -> bool:
        if any(self._judge.problems(StepId(node.id), reads, (), None)):
            return False
        if not self._run.plan.request.is_dry:
            step = StepId(node.id, str(len(self._overtaking.vouched)))  # It is no key of the node.
            self._overtaking.vouched[step] = Vouched(json.dumps(reads), "", self._overtaking.serial)
        return True

    def has_to_put_back(self, result: Result) -> bool:
        if self._run.plan.request.is_dry:
            self._parts.foresight.would_serve(result)
            self._would_serve.append(result)
            return False
        return self._parts.serving.differs(result)

    def can_put_back(self, result: Result) -> bool:
        from barca_builtin.tracking.putting_back import lacks_copies

        return not lacks_copies(result)

    def put_back(self, result: Result) -> str:
        from barca_builtin.tracking.putting_back import NotPutBack

        self.world_changed()
        try:
            self._overtaking.wrote(result.node, self._parts.serving.put_back(result))
        except NotPutBack as why:
            return str(why)
        finally:
            self.world_changed()
        return ""

    # Attempts

    def go_on_from(self, last: Result) -> str:
        return self._attempts.increments.go_on_from(last)

    def before_attempts(self, steps: Mapping[StepId, Result | None]) -> bool:
        if not self._run.plan.request.is_dry:
            return self._attempts.prepare(steps)
        served, self._would_serve = self._would_serve, []
        to_remake = self._parts.serving.to_remake(served, steps) if served else set()
        is_foreseen = to_remake <= self._judge.remade
        self._judge.remade |= to_remake
        return is_foreseen

    def record(self, step: StepId, outcome: Outcome, overlapped: bool) -> Effects:
        if outcome.reads:
            # The keys of a batched call all have its reads, and get one list of them.
            if (call := (step.node, outcome.started, outcome.reads)) != self._last_call:
                self._last_call, self._last_kept = call, self._kept(step, outcome.reads)
            outcome = outcome._replace(reads=self._last_kept)
        return self._attempts.record(step, outcome, overlapped)

    def _kept(self, step: StepId, found: Sequence[Read]) -> list[Read]:
        world, node = self._world, self._run.plan.graph.nodes[step.node]
        kept = (world.kind(read.kind).kept(world, read, node, found) for read in found)
        return [read for read in kept if read]

    def overtaken(self) -> set[StepId]:
        parts = self._parts
        if not (parts.has("marks") and (self._overtaking.serial or "_attempts" in vars(self))):
            return set()
        self.world_changed()
        found = {*self._overtaking.overtaken(), *self._attempts.to_repeat()}
        self._attempts.keep_late_copies()
        if found:
            self._overtaking.vouched = {
                step: vouched
                for step, vouched in self._overtaking.vouched.items()
                if step not in found and not vouched.result
            }
            parts.serving.start_over()
        return found

    def advice(self, current: Result) -> str:
        """If it failed for want of a file that it read last time, say that its result is safe."""
        for kind, name, fingerprint, _ in self._parts.read_sets.expanded(current.reads):
            if kind == reads.FILE and fingerprint and not self._world.files.status(name):
                label = self._run.plan.graph.nodes[current.node].label
                return (
                    f"{name}, which it read, is gone. Its result from run {current.run_id} is kept "
                    f"(`barca show {label}`) and is served again "
                    "once the file is back. If the file should not count, read it under "
                    "`with barca.untracked():`."
                )
        return ""
