"""What the tracker does just before an attempt starts, and when it has ended."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from barca import reads
from barca.records import FOUND_DEPENDENCIES, Effects, Result, StepId
from barca_builtin.tracking.judging import Judge
from barca_builtin.tracking.overtaking import Overtaking, Start, Vouched
from barca_builtin.tracking.state import LOCAL_FILE, RELEASED_DATABASES

if TYPE_CHECKING:
    from barca.jobs import Outcome
    from barca_builtin.tracking.increments import Increments
    from barca_builtin.tracking.intake import Intake
    from barca_builtin.tracking.parts import Parts
    from barca_builtin.tracking.serving import Absent
    from barca_builtin.tracking.trials import Trial

_NO_EFFECTS = Effects()
_IN_A_NEW_PROJECT = Start()
_ONLY_INSERTS = "only inserts, and so cannot run again; have it delete its rows first"


class Attempts:
    def __init__(self, parts: Parts, judge: Judge, overtaking: Overtaking) -> None:
        self._parts, self._run, self._judge, self._overtaking = parts, parts.run, judge, overtaking
        self._local_file = os.path.join(parts.run.config.home, LOCAL_FILE)
        self._in_trial = parts.run.plan.request.steering.trials
        self._starts: dict[StepId, Start] = {}
        self._asked: set[Absent] = set()  # Each is made good at most once in a run.
        self._have_waited: set[str] = set()
        self._to_repeat: set[StepId] = set()
        self._increments: Increments | None = None
        self._intake: Intake | None = None  # Of the last attempt.
        self._database_users: dict[str, set[StepId]] = {}
        # With the databases that each opened.
        self._maybe_locked_out: dict[StepId, Collection[str]] = {}
        if RELEASED_DATABASES.read(parts.run.state):
            parts.released.take_over_databases()

    @cached_property
    def _trial(self) -> Trial:
        from barca_builtin.tracking.trials import Trial

        return Trial(self._parts)

    @property
    def increments(self) -> Increments:
        from barca_builtin.tracking.increments import Increments

        self._increments = self._increments or Increments(self._parts)
        return self._increments

    # Before

    def prepare(self, steps: Mapping[StepId, Result | None]) -> bool:
        parts, config = self._parts, self._run.config
        if not (parts.has("marks") or config.is_scratch or os.path.exists(self._local_file)):
            if not any(current and current.writes_json for current in steps.values()):
                return True
        for step, current in steps.items() if self._in_trial else ():
            if step.node in self._in_trial and step.key and not current:
                self._trial.refuse_a_key_of_its_own(step)
        if parts.has("serving") and not self._bring_back_what_they_need(steps):
            parts.serving.start_over()
            return False
        if self._run.is_busy and self._hold_until_tables_are_written(steps):
            return False
        marks, databases = parts.marks, parts.databases
        databases.notice_outside_changes()
        start = Start(marks.latest(), databases.stamps(), self._overtaking.serial)
        self._starts.update(dict.fromkeys(steps, start))
        writers = {
            step: current
            for step, current in steps.items()
            if marks.writes(step.node) or (current and current.writes_json)
        }
        for step, current in writers.items():
            if current and current.writes_json:
                self._save_edits(step, current)
            marks.mark_dirty(step)
        if writers:
            marks.commit(durably=any(writers.values()))
        return True

    def _bring_back_what_they_need(self, steps: Mapping[StepId, Result | None]) -> bool:
        """False if a step above them has to run again for that."""
        serving, needed = self._parts.serving, list[tuple[StepId, "Absent"]]()
        for step, current in steps.items():
            for entry in serving.needed_by(step, current):
                if entry.can_be_made_again:
                    needed.append((step, entry))
                else:
                    self._warn_of_own_changes(step, entry.maker, _ONLY_INSERTS)
        for step in {step.node: step for step, entry in needed if entry.rows}.values():
            others = serving.rows_changed_by(step.node, but=self._overtaking.vouched)
            needed += [(step, entry) for entry in others if entry.can_be_made_again]
        for step, entry in needed:
            if entry in self._asked and entry.maker in self._judge.remade:
                self._do_without(step, entry.maker)
        unmade = [entry for _, entry in needed if not self._make_good(entry)]
        return not unmade

    def _hold_until_tables_are_written(self, steps: Mapping[StepId, Result | None]) -> bool:
        """A key that read a table while its input's other keys were writing it would run twice.

        So from now on the node waits for all of that input. Returns whether that is new.
        """
        step, current = next(iter(steps.items()))
        if current or not step.key or step.node in self._have_waited:
            return False
        parts, graph = self._parts, self._run.plan.graph
        databases = {database.name for database in parts.databases.known()}
        writers = [
            id
            for id in graph.nodes[step.node].upstreams
            if graph.nodes[id].dimensions
            and not databases.isdisjoint(parts.marks.places(id, self._run.config.env))
            and not FOUND_DEPENDENCIES.get(self._run.state, f"{step.node}\n{id}")
        ]
        self._have_waited.add(step.node)
        for id in writers:
            parts.ordering.found_dependency(step.node, id, "its tables")
        return bool(writers)

    def _make_good(self, entry: Absent) -> bool:
        """Bring back what a served step wrote. False if that step has to run again for it."""
        from barca_builtin.tracking.putting_back import NotPutBack

        parts, maker, file = self._parts, entry.maker, entry.file
        if entry in self._asked:
            return True
        self._asked.add(entry)
        if file and parts.outputs.has_copy(maker, file):
            try:
                parts.restorer.put_back(maker, file)
                self._overtaking.wrote(maker.node, [file.name])
                self._judge.world_changed()
                return True
            except NotPutBack:
                pass
        self._judge.remade.add(maker)
        parts.databases.restoring.add(maker)
        return False

    def _do_without(self, step: StepId, maker: StepId) -> None:
        """The maker is pinned, and so has not run again. It has to, as soon as it can."""
        if step.node in self._in_trial:
            self._trial.refuse_to_change(step, maker)
        self._parts.marks.spoil(maker)
        self._warn_of_own_changes(step, maker, "is pinned or Manual; unpin or refresh it")

    def _warn_of_own_changes(self, step: StepId, maker: StepId, why: str) -> None:
        reader, writer = (self._run.plan.graph.nodes[each.node].label for each in (step, maker))
        message = f"{reader} found its own earlier changes in what {writer} wrote, since that {why}"
        self._run.warn("not_remade", step.node, message)

    def _save_edits(self, step: StepId, current: Result) -> None:
        from barca.writes import Role, file_writes

        outputs = self._parts.outputs
        for write in file_writes(current.writes):
            is_output = write.role is Role.OUTPUT or outputs.is_read(step.node, write)
            if is_output and write.is_plain_file and not outputs.is_as_written(write):
                self._parts.restorer.copy_aside(step, write.name)

    # After

    def record(self, step: StepId, outcome: Outcome, overlapped: bool) -> Effects:
        parts, node = self._parts, self._run.plan.graph.nodes[step.node]
        if start := self._starts.pop(step, None):
            # An outcome with no start time comes from a worker that died, or was killed.
            parts.marks.attempt_ended(step, are_writes_known=bool(outcome.started))
            self._judge.remade.discard(step)
        may_carry_writes = self._increments is not None
        if not (outcome.reads or outcome.writes or node.code.packages or may_carry_writes):
            self._overtaking.vouched.pop(step, None)
            return _NO_EFFECTS
        start = start or _IN_A_NEW_PROJECT
        # The keys of a batched call come one after another, with one list of reads.
        if not (node.options.batch and self._intake and self._intake.found is outcome.reads):
            from barca_builtin.tracking.intake import Intake

            self._intake = Intake(parts, outcome.reads, running=self._starts)
        effects, written = self._intake.take(node, step, outcome, start)
        if (written or may_carry_writes) and node.takes_its_last_result:
            effects = self.increments.ended(step, effects, has_failed=bool(outcome.failure))
        if step.node in self._in_trial:
            self._trial.refuse_reads_of_sinks(step, outcome.reads)
        if written:
            self._overtaking.wrote(node.id, written)
        if effects != _NO_EFFECTS:
            writes = "" if outcome.failure else effects.writes_json
            self._overtaking.vouched[step] = Vouched(effects.reads_json, writes, start.serial)
        if parts.has("marks"):
            self._note_what_it_lacked(step, outcome, overlapped, self._intake.databases)
            self._note_late_outputs(step, outcome)
            self.keep_late_copies()
        return effects

    def _note_what_it_lacked(
        self, step: StepId, outcome: Outcome, overlapped: bool, opened: Collection[str]
    ) -> None:
        parts = self._parts
        for read in outcome.reads if parts.has("serving") and parts.serving.lacks_files else ():
            for entry in parts.serving.missed(step.node, read):
                if entry not in self._asked:
                    self._make_good(entry)
                    self._to_repeat.add(step)
        for name in opened:
            self._database_users.setdefault(name, set()).add(step)
        if opened and outcome.failure and overlapped and parts.ordering.is_asset(step.node):
            if any(read.kind == reads.PROGRAM for read in outcome.reads):
                self._maybe_locked_out[step] = opened

    def _note_late_outputs(self, step: StepId, outcome: Outcome) -> None:
        """A file that is known to have readers is an output, although the step did not name it."""
        from barca.writes import file_writes

        for write in () if outcome.failure else file_writes(outcome.writes):
            if write.artifact and self._parts.outputs.is_read(step.node, write):
                self._parts.serving.keep_late_copy(step.node, write.name, write.fingerprint)

    def keep_late_copies(self) -> None:
        if self._parts.has("file_reads"):
            while newly_read := self._parts.file_reads.newly_read:
                mark, name = newly_read.pop()
                self._parts.serving.keep_late_copy(mark.node, name, mark.fingerprint)

    def to_repeat(self) -> Iterator[StepId]:
        """The steps that lacked a file, and those whose program may have met another's lock."""
        from barca_builtin.tracking.catalogs import is_duckdb

        while self._to_repeat:
            yield self._to_repeat.pop()
        while self._maybe_locked_out:
            step, names = self._maybe_locked_out.popitem()
            shared = [name for name in names if self._database_users[name] - {step}]
            if any(is_duckdb(self._run.world.files.path(name)) for name in shared):
                self._parts.ordering.run_alone(step.node)
                yield step
