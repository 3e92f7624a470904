"""Everything that a server does, apart from HTTP and waiting."""

from __future__ import annotations

from collections.abc import Sequence

import barca
from barca import Kernel
from barca.errors import BarcaError
from barca.model import Graph
from barca.records import RunFilter, RunRecord, RunStatus
from barca_serve.accepted import Stop
from barca_serve.alerts import Alerts
from barca_serve.errors import as_barca_error
from barca_serve.feed import Feed
from barca_serve.logs import log
from barca_serve.metrics import Metrics
from barca_serve.overdue import Overdue
from barca_serve.release import Release
from barca_serve.runner import Runner
from barca_serve.scheduler import Scheduler
from barca_serve.settings import Settings
from barca_serve.source import Source
from barca_serve.state import BY_API, BY_SCHEDULE
from barca_views import CLI_VERSION, Document, history
from barca_views.nodes import node_statuses, status
from barca_views.states import survey
from barca_views.times import precise


class Service:
    """The kernel should be tolerant, so that a broken file leaves the other nodes running."""

    def __init__(self, kernel: Kernel, settings: Settings) -> None:
        self.kernel, self.settings = kernel, settings
        self.started_at = kernel.clock()
        self.release = Release(kernel.config)
        self.feed, self.metrics = Feed(), Metrics()
        self.alerts = Alerts(settings.webhook, kernel.config.env)
        self.source = Source(kernel, settings.paths, self.feed)
        self.runner = Runner(kernel, settings, self.source, self.feed, self.metrics)
        self.scheduler = Scheduler(self.runner, self.alerts)
        self._overdue = Overdue(self.source, self.alerts)
        self.schedules = not (settings.read_only or settings.no_schedule)
        self.store_error: str | None = None
        self.is_closing = False  # Ends the event streams.
        self._others: dict[str, RunRecord] | None = None  # By run id.
        if not settings.read_only:
            self.runner.recover()

    def turn(self) -> float:
        """Do what is due. Returns how long to wait: never long, since the clock may jump."""
        wait = 1.0
        try:
            if self.schedules:
                wait = min(wait, self.scheduler.step())
            self._notice_other_runs()
            self.store_error = None
        except Exception as error:
            if (problem := as_barca_error(error).error) != self.store_error:
                log.error(
                    "cannot schedule", error=problem, exc_info=not isinstance(error, BarcaError)
                )
            self.store_error = problem
        return max(wait, 0.001)

    def alert_turn(self) -> float:
        """Apart from `turn`, since it may take long and no tick is to wait for it."""
        try:
            if self.scheduler.is_leader:
                self._overdue.look_if_due()
        except BarcaError:
            pass  # The project's errors and the store's are logged where they are found.
        except Exception:
            log.exception("cannot look for overdue nodes")
            return 60.0
        return 0.5

    @property
    def is_busy(self) -> bool:
        return bool(self.runner.running or self.scheduler.busy)

    def close(self) -> None:
        """Cancel what is still running, and wait for it."""
        self.runner.drain()
        self.runner.stop_all(Stop.CANCEL)
        for run in list(self.runner.running):
            run.done.wait()
        self.scheduler.close()
        self.alerts.close()

    def health(self) -> Document:
        runner = self.runner
        return {
            "status": "draining" if runner.draining else "ok",
            "version": barca.__version__,
            "api_version": 1,
            "cli_version": CLI_VERSION,
            "env": self.kernel.config.env,
            "started_at": precise(self.started_at),
            "read_only": self.settings.read_only,
            "timezone": self.settings.timezone,
            "scheduler": self.schedules,
            "scheduler_enabled": self.schedules
            and self.scheduler.is_leader
            and not runner.draining,
            "load_errors": [*self.source.errors, *self.release.errors],
            "metadata_error": self.store_error,
            "queue": {
                "queued": len(runner.queue),
                "running": len(runner.running),
                "max_runs": runner.max_runs,
            },
        }

    def status(self, graph: Graph, targets: Sequence[str] = ()) -> Document:
        """As `barca status` has it, with the nodes that a broken file has taken out."""
        source, running = self.source, self.runner.running_nodes()
        try:
            report = survey(self.kernel, graph, targets)
        except BarcaError as error:
            raise source.explain(error, targets) from None
        nodes = node_statuses(self.kernel, report, report.nodes, running)
        if graph is source.graph and not targets:
            nodes += [each.status for each in source.unloaded.values()]
        errors = {"load_errors": graph.origin.errors} if graph.origin.errors else {}
        return {**status(self.kernel, report, nodes), **errors}

    def state(self) -> list[Document]:
        nodes = self.status(self.source.load())["nodes"]
        due = {job["id"]: job["next_fire"] for job in self.scheduler.entries()}
        return [{"running": None, **entry, "next_run": due.get(entry["id"])} for entry in nodes]

    def _notice_other_runs(self) -> None:
        """Put the runs of the command line and of `barca.get` on the feed."""
        ledger, known = self.kernel.reader, self._others
        going = [id for id, run in (known or {}).items() if run.status == RunStatus.RUNNING]
        records = [*(ledger.runs(RunFilter(run_id=going)) if going else ()), *ledger.runs(limit=50)]
        self._others = {
            record.run_id: history.settled(ledger, record)
            for record in records
            if record.triggered_by not in (BY_API, BY_SCHEDULE)
        }
        for id, run in self._others.items():
            if known is None or known.get(id) == run:
                continue
            if id not in known:
                self.feed.publish("run_started", run_id=id)
            if run.status == RunStatus.RUNNING:
                self.feed.publish("run_progress", run_id=id)
            else:
                self.feed.publish("run_finished", run_id=id, status=run.status, idle=False)
