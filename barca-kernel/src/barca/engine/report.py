"""What came of a run, or what a dry run expects."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from barca import keys
from barca.engine.plan import refresh_command, refresh_needed
from barca.engine.state import BLOCKED, CACHED, FAILED, USABLE, NodeRun, Step
from barca.errors import BarcaError, Cancelled, StepFailed, StorageError, UsageError
from barca.records import Result

if TYPE_CHECKING:
    from barca.engine.run import Run


class Report:
    """`status` is success, failed, cancelled or error. `error` says why, unless it is success."""

    def __init__(self, run: Run, elapsed: float, problem: BaseException | None) -> None:
        self.run = run
        self.run_id = run.id
        self.elapsed = elapsed
        self.nodes: dict[str, NodeRun] = run.walk.nodes
        self.targets = run.plan.targets
        self.steps_executed = run.executed
        self.steps_cached = 0
        self.failures: list[Step] = list(run.late_failures)
        self.blocked: list[Step] = []
        self.stale: list[Step] = []  # The first stale step of each pinned node.
        for node in self.nodes.values():
            self._tally(node)
        self.error = self._error(problem)
        self.status = "success"
        if self.error:
            failed = self.error.code == 1 or (not problem and self.error.code == 2)
            self.status = "cancelled" if self.error.code == 130 else "failed" if failed else "error"

    def _tally(self, node: NodeRun) -> None:
        if node.forecast and not self.run.is_dry:
            return
        if node.sealed:
            self.steps_cached += node.count
            return
        stale = False
        for step in node.steps.values():
            if step.status == CACHED:
                self.steps_cached += 1
                if step.stale and not stale:
                    stale = True
                    self.stale.append(step)
            elif step.status == FAILED and node.spec.id not in self.run.plan.optional:
                self.failures.append(step)
            elif (
                step.status == BLOCKED
                and not step.cause
                and node.spec.id not in self.run.plan.forecast
            ):
                self.blocked.append(step)

    def _error(self, problem: BaseException | None) -> BarcaError | None:
        if isinstance(problem, BarcaError):
            return problem
        if isinstance(problem, KeyboardInterrupt):
            return Cancelled(
                "the run was cancelled", "Run it again; the steps that finished are kept."
            )
        if problem:
            return BarcaError(f"{type(problem).__name__}: {problem}")
        if self.failures:
            return self.failure(self.failures[0])
        if self.blocked and self.run.request.command in ("get", "run"):
            step = self.blocked[0]
            only = step.key if sum(other.node is step.node for other in self.blocked) == 1 else ""
            return refresh_needed(self.run.graph, step.node.spec, step.detail, only)
        return None

    def failure(self, step: Step) -> BarcaError:
        outcome, spec = step.outcome, step.node.spec
        assert outcome
        kind = {2: UsageError, 3: StorageError}.get(outcome.code, StepFailed)
        return kind(
            f"step '{keys.step_name(spec.id, step.key)}' failed: {outcome.error}",
            outcome.remediation
            or "Fix it and run the command again; the steps that finished are kept.",
            node=spec.id,
            traceback=outcome.traceback,
            run_id=self.run_id,
        )

    def check(self) -> Report:
        if self.error:
            raise self.error
        return self

    @property
    def warnings(self) -> list[dict[str, str]]:
        found = dict(self.run.warnings)
        for step in self.stale:
            spec = step.node.spec
            found["stale_manual", spec.id] = (
                f"{spec.label} is {spec.freshness.title()} and stale ({self.run.why(step)}); "
                f"`{refresh_command(self.run.graph, spec)}` recomputes it"
            )
        return [dict(kind=kind, node=node, message=text) for (kind, node), text in found.items()]

    def target_status(self, id: str) -> str:
        """success, failed, skipped, blocked, or cancelled if the run ended before it did."""
        node = self.nodes[id]
        status = FAILED if node.late_failure else node.status
        return "success" if status in USABLE else status or "cancelled"

    def results(self, id: str) -> dict[str, Result]:
        """A node's results, by key id."""
        steps = self.run.walk.steps_of(self.nodes[id])
        return {key: step.result for key, step in steps.items() if step.result}

    def row(self) -> dict[str, Any]:
        """The run's closing row in the ledger."""
        error = self.error and self.error.error.replace("\0", "").encode(errors="replace").decode()
        return {
            "run_id": self.run_id,
            "status": self.status,
            "elapsed": self.elapsed,
            "steps_total": self.run.walk.known_steps,
            "steps_executed": self.steps_executed,
            "steps_cached": self.steps_cached,
            "attempts": self.run.attempts,
            "error": error,
            "failed_node": self.failures[0].node.spec.id if self.failures else None,
        }
