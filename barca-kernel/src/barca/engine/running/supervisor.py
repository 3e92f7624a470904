"""Takes in what a dispatcher reports. Only a run that has something to execute makes one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from barca.engine.deciding.rivals import Rivals
from barca.engine.progress import Restart
from barca.jobs import PROGRESS, SECRET, Failure, Outcome, Output
from barca.runs import Treatment

if TYPE_CHECKING:
    from barca.engine.deciding.evidence import StoredEvidence
    from barca.engine.deciding.walk import Walk
    from barca.engine.progress import Node, Step
    from barca.engine.recording.history import History
    from barca.engine.recording.logs import Logs
    from barca.engine.recording.recorder import Recorder
    from barca.protocols import Filter
    from barca.records import Blob, StepId, StepStatus


class RunSupervisor:
    """The `Supervisor` of one run. `walk` is the pass that is going on."""

    def __init__(
        self,
        walk: Walk,
        evidence: StoredEvidence,
        recorder: Recorder,
        history: History,
        logs: Logs,
        start_over: Callable[[], None],
        warn: Callable[[str, str, str], None],
        filters: Sequence[Filter],
    ) -> None:
        self.walk, self.logs = walk, logs
        self.executed = self.polls = self.attempts = 0
        self.started, self.job_ended, self._history = history.started, logs.end, history
        self._filters = filters
        self._evidence, self._recorder, self._start_over = evidence, recorder, start_over
        self._warn = warn
        self._rivals = Rivals(walk.journal, evidence)

    def steps_of(self, node: Node) -> Mapping[str, Step]:
        return self.walk.steps_of(node)

    def last_value(self, step: Step) -> Blob | None:
        node, last = step.node, step.current
        is_refreshed = step.key in node.forced or (
            node.treatment is Treatment.RUN and node.kind.cached
        )
        if last is None or last.definition != node.spec.definition or is_refreshed or node.trial:
            return None
        problem = self._evidence.lost(last)
        if problem := problem or (last.writes_json and self._evidence.tracker.go_on_from(last)):
            message = f"the last result of {node.spec.label} {problem}, so it started from nothing"
            return self._warn("last_result_lost", node.spec.id, message)
        return last.blob

    def will_have_to_run(self, step: Step) -> bool:
        return self.walk.will_have_to_run(step)

    def advance(self) -> None:
        self.walk.advance()

    def still_to_run(self, node: Node, steps: list[Step]) -> list[Step]:
        if self._rivals.catch_up(self.walk, node):
            self._start_over()
            return []
        self._rivals.redecide(self.walk, node, steps)
        for step in steps:
            if status := step.decision.status:
                self.walk.serve(step, status)
        return [step for step in steps if not step.status]

    def starting(self, steps: Sequence[Step]) -> None:
        if not self._evidence.tracker.before_attempts({step.id: step.current for step in steps}):
            raise Restart

    def filtered(self, news: list[Outcome | Output]) -> list[Outcome | Output]:
        for change in self._filters:
            news = change(news)
        return news

    def printed(self, step: StepId, output: Output) -> None:
        if output.stream == PROGRESS:
            self._history.progressed(step, output.data)
        elif output.stream != SECRET:
            self.logs.add(step, output)

    def attempted(self, step: Step, outcome: Outcome, overlapped: bool) -> None:
        self.attempts += 1
        self._recorder.record(step, outcome, overlapped)

    def will_retry(self, step: Step) -> None:
        assert step.outcome
        assert step.outcome.failure
        self.logs.line(step.id, f"attempt {step.attempts} failed: {step.outcome.failure.error}")

    def finished(self, step: Step, status: StepStatus) -> None:
        self.executed += 1
        self.polls += step.node.kind.polled
        self.walk.settle(step, status)

    def recover(self, outcome: Outcome, inputs: Sequence[Step]) -> Outcome | None:
        lost = outcome.failure
        assert lost
        makers = [step for step in inputs if step.result and step.result.blob.digest == lost.digest]
        if makers and self._evidence.distrust(makers[0], lost.error):
            return self._start_over()
        source = makers[0].node.spec.label if makers else "a parallel() branch"
        failure = Failure(
            f"the result of {source} {lost.error}",
            "Return a value that can be read back, or choose another serializer=.",
        )
        return outcome._replace(failure=failure)
