"""Turns what a worker reports into a result on record."""

from __future__ import annotations

import json
import time
from typing import TYPE_CHECKING

from barca.digests import digest
from barca.engine import make
from barca.records import LAST_FAILURES, LastFailure, Result
from barca.runs import Reason

if TYPE_CHECKING:
    from barca.engine.deciding.evidence import StoredEvidence
    from barca.engine.progress import Step
    from barca.engine.recording.journal import Journal
    from barca.jobs import Outcome
    from barca.protocols import RunContext
    from barca.rules import Rules


class Recorder:
    def __init__(
        self, run: RunContext, rules: Rules, journal: Journal, evidence: StoredEvidence
    ) -> None:
        self._run, self._rules, self._journal, self._evidence = run, rules, journal, evidence
        self._failed = set(journal.state(LAST_FAILURES.name))
        self._epoch = journal.epoch

    def record(self, step: Step, outcome: Outcome, overlapped: bool) -> None:
        spec, kind, current, blob = step.node.spec, step.node.kind, step.current, outcome.blob
        trial = step.node.trial
        uid = max(time.time_ns(), current.uid + 1 if current else 0)
        tracker = self._evidence.tracker
        tracker.world_changed()
        effects = tracker.record(step.id, outcome, overlapped)
        if blob is None or outcome.failure:
            return None if trial else self._record_failure(step, outcome)
        if not trial:
            self._clear_failure(step)
        self._evidence.distrusted.pop(blob.digest, None)
        cache_key = step.decision.cache_key
        version = content = outcome.content or blob.digest
        if effects.content:
            content = digest(content, *effects.content)
        if not kind.polled:
            version = digest(cache_key, effects.version, content, str(uid) if kind.acts else "")
        elif (
            current
            and current.cache_key == cache_key
            and (current.version, current.blob) == (version, blob)
        ):
            step.result = current  # An idle poll adds nothing to the store.
            return None
        step.result = result = make(Result, (
            spec.id, step.key, cache_key, uid, spec.definition, step.decision.basis, version, content,
            blob, self._run.now(), self._run.run_id, effects.reads_json, effects.writes_json,
            trial.params_json if trial else "", json.dumps(outcome.notes) if outcome.notes else "",
        ))  # fmt: skip
        if current and current.blob.digest != blob.digest:
            self._warn_if_unrepeatable(step, current, result)
        self._journal.changes.results.append(result)
        if step.node.may_become_current(step):
            self._journal.changes.current.append(result)
        return None

    def _record_failure(self, step: Step, outcome: Outcome) -> None:
        failure, name = outcome.failure, f"{step.node.spec.id}\n{step.key}"
        assert failure
        cache_key, cause = step.decision.cache_key, step.decision.cause
        was_refresh = cause is not None and cause.reason is Reason.REFRESH
        last = LastFailure(
            failure.error[:1000], self._run.run_id, cache_key, self._run.now(), was_refresh
        )
        self._journal.put(LAST_FAILURES, name, last)
        self._failed.add(name)
        if step.current and step.current.reads_json:
            if advice := self._evidence.tracker.advice(step.current):
                step.outcome = outcome._replace(failure=failure._replace(remediation=advice))

    def _clear_failure(self, step: Step) -> None:
        if self._epoch != self._journal.epoch:
            self._failed = set(self._journal.state(LAST_FAILURES.name))
            self._epoch = self._journal.epoch
        if self._failed and (name := f"{step.node.spec.id}\n{step.key}") in self._failed:
            self._journal.put(LAST_FAILURES, name, None)

    def _warn_if_unrepeatable(self, step: Step, old: Result, new: Result) -> None:
        spec, cause = step.node.spec, step.decision.cause
        is_repeat = (old.cache_key, old.reads_json) == (new.cache_key, new.reads_json)
        is_repeat &= not step.node.last_results  # A refresh starts it from nothing.
        if is_repeat and cause and cause.reason == Reason.REFRESH and spec.options.deterministic:
            if not self._rules.policy(spec.options.freshness.name).pinned:
                self._run.warn(
                    "not_deterministic",
                    spec.id,
                    f"{spec.label} gave other bytes for the same code and inputs; "
                    "set deterministic=False on it if that is expected",
                )
