"""Which nodes have ticks, and when each is due. Time comes from the kernel's clock alone."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from math import inf
from threading import RLock, Thread

from barca.errors import NotFound, StorageError, did_you_mean
from barca.model import Graph, NodeSpec
from barca.protocols import Ledger
from barca.records import Changes, RunStatus
from barca_serve.alerts import Alerts
from barca_serve.logs import log
from barca_serve.runner import Runner
from barca_serve.schedules import Standing, standings, timing
from barca_serve.state import LAST_TICKS, PAUSES, SCHEDULES, KnownSchedule, LastTick, Pause
from barca_serve.ticks import Ticks
from barca_views import Document
from barca_views.zones import zone_named

LEASE = "scheduler"  # Its holder fires the ticks.


@dataclass
class Job:
    node: NodeSpec
    since: float  # When this server first saw it with its present timing.
    due: float | None = None  # Until the ledger has said whether a tick was missed.
    is_edited: bool = False  # This server has seen it with another timing.
    is_gone: bool = False  # Its ticks only look whether the node is back.


class Scheduler:
    def __init__(self, runner: Runner, alerts: Alerts) -> None:
        self.kernel, self.runner = runner.kernel, runner
        self.zone = zone_named(runner.settings.timezone)
        self.jobs: dict[str, Job] = {}
        self.ticks = Ticks(runner, alerts, self._is_still_due)
        self._threads: dict[str, Thread] = {}
        self._leads_in: Ledger | None = None
        self._last_step = -inf
        self._is_on_record = False  # Whether `SCHEDULES` has the jobs as they are.
        self._lock = RLock()
        self._adopt(runner.source.graph)
        runner.source.listeners.append(self._adopt)

    def close(self) -> None:
        self.join()
        if self._leads_in:
            with suppress(StorageError):  # Then the lease is gone already.
                self._leads_in.release([LEASE])

    @property
    def is_leader(self) -> bool:
        """Of several servers on one store, one fires the ticks. Another takes over at its end."""
        return self._leads_in is not None

    def _is_scheduled(self, id: str) -> bool:
        return (job := self.jobs.get(id)) is not None and not job.is_gone

    def _next(self, node: NodeSpec, after: float) -> float:
        moment = datetime.fromtimestamp(after, self.zone)
        policy, settings = node.options.freshness
        fire = self.kernel.plugins.policy(policy).next_fire(settings, moment)
        return fire.timestamp() if fire else inf

    def _is_still_due(self, id: str, due: float) -> bool:
        """A tick loads the project, and may be the first to see that its own schedule was edited."""
        if (job := self.jobs.get(id)) is None or job.is_gone:
            return False
        return not job.is_edited or job.since < due or self._next(job.node, due - 1) == due

    def _timing(self, node: NodeSpec) -> str:
        return timing(*node.options.freshness, self.runner.settings.timezone)

    def _adopt(self, graph: Graph) -> None:
        now = self.kernel.clock()
        # A broken file's jobs stay, so that their ticks notice when it has been mended.
        unloaded = [each.spec for each in self.runner.source.unloaded.values()]
        with self._lock:
            jobs = {}
            for node in [*graph.nodes.values(), *unloaded]:
                old = self.jobs.get(node.id)
                if old and self._timing(old.node) == self._timing(node):
                    jobs[node.id] = replace(old, node=node, is_gone=False)
                elif self._next(node, now) < inf:
                    jobs[node.id] = Job(node, now, is_edited=old is not None)
            if not self.runner.settings.watch:
                # A deploy may take files away for a moment, and then only a tick will look again.
                for id in self.jobs.keys() - jobs.keys():
                    jobs[id] = replace(self.jobs[id], is_gone=True)
            self.jobs, self._is_on_record = jobs, False

    def _record_jobs(self) -> None:
        """Note each schedule's timing. One that was edited owes no tick from before the edit."""
        ledger, nodes, changes = self.kernel.ledger, self.runner.source.graph.nodes, Changes()
        known, zone = SCHEDULES.read(ledger), self.runner.settings.timezone
        for id in (self.jobs.keys() | known.keys()) & nodes.keys():
            job, old = self.jobs.get(id), known.get(id)
            node = job.node if job and not job.is_gone else nodes[id]
            new = KnownSchedule(node.name, node.kind, node.file, *node.options.freshness, zone)
            if new != old:
                changes.put(SCHEDULES, id, new)
            if job and old and timing(old.policy, old.settings, old.zone) != self._timing(node):
                self.ticks.update(id, checked=job.since)
                job.due = None
        if changes:
            ledger.commit(changes)
        self._is_on_record = True

    def step(self) -> float:
        """Start the ticks that are due. Returns the seconds until the next one."""
        ledger = self.kernel.ledger
        if self._leads_in is not ledger:
            self._leads_in = ledger if ledger.acquire([LEASE])[0] else None
            if not self.is_leader:
                return inf
            self.runner.recover()
            for job in self.jobs.values():  # Another server may have fired ticks meanwhile.
                job.due = None
            self._is_on_record = False
        with self._lock:
            if not self._is_on_record:
                self._record_jobs()
            now = self.kernel.clock()
            set_back, self._last_step = now < self._last_step - 1, now
            self._place([job for job in self.jobs.values() if job.due is None or set_back], now)
            for id, job in self.jobs.items():
                if job.due is not None and job.due <= now and not self.runner.draining:
                    # However many were missed, this one tick makes up for them.
                    due, job.due = job.due, self._next(job.node, now)
                    self._start(id, due)
            return min((job.due or inf for job in self.jobs.values()), default=inf) - now

    def _place(self, jobs: list[Job], now: float) -> None:
        """Work out when these are due, from what the ledger knows of them."""
        if not jobs:
            return
        known, changes = LAST_TICKS.read(self.kernel.ledger, [j.node.id for j in jobs]), Changes()
        for job in jobs:
            if (last := known.get(job.node.id)) is None:
                changes.put(LAST_TICKS, job.node.id, last := LastTick(checked=now))
            job.due = self._next(job.node, min(last.checked, now))
            if now < job.due == last.last_fired:  # The clock was set back over it.
                job.due = self._next(job.node, job.due)
        if changes:
            self.kernel.ledger.commit(changes)

    def _start(self, id: str, due: float) -> None:
        if id in self._threads:
            self.ticks.skip(id, "in_flight", self.ticks.last(id).last_run)
            return
        self._threads[id] = thread = Thread(target=self._fire, args=(id, due), daemon=True)
        thread.start()

    def _fire(self, id: str, due: float) -> None:
        try:
            self.ticks.fire(id, due)
        except Exception:
            log.exception("a tick broke off", node=id)
        finally:
            with self._lock:
                del self._threads[id]

    @property
    def busy(self) -> list[str]:
        """The nodes whose ticks are going on."""
        return list(self._threads)

    def join(self) -> None:
        """Wait for the ticks that have started."""
        for thread in list(self._threads.values()):
            thread.join()

    def find(self, name: str) -> str:
        if self._is_scheduled(name):
            return name
        if not self._is_scheduled(id := self.runner.source.graph.find(name).id):
            hint = did_you_mean(name, [job.node.label for job in self.jobs.values()])
            raise NotFound(f"'{name}' has no schedule", hint + "GET /schedule lists them.")
        return id

    def pause(self, name: str, until: float | None = None) -> Document:
        return self._set_pause(self.find(name), Pause(until))

    def resume(self, name: str) -> Document:
        return self._set_pause(self.find(name), None)

    def _set_pause(self, id: str, pause: Pause | None) -> Document:
        self.ticks.put(PAUSES, id, pause)
        log.info("schedule paused" if pause else "schedule resumed", node=id)
        self.runner.feed.publish("schedule_changed", node_id=id)
        return next(entry for entry in self.entries() if entry["id"] == id)

    def entries(self) -> list[Document]:
        jobs = [job for job in self.jobs.values() if not job.is_gone]
        source = self.runner.source
        errors = {id: str(each.error["error"]) for id, each in source.unloaded.items()}
        found = standings(self.kernel, source.graph, [job.node for job in jobs], errors)
        return [self._entry(job, standing) for job, standing in zip(jobs, found, strict=True)]

    def _entry(self, job: Job, standing: Standing) -> Document:
        node, tick = job.node, standing.tick
        status, due = standing.last_status, job.due or self._next(node, self.kernel.clock())
        if status == RunStatus.RUNNING and tick.last_run:  # Unless its server died.
            status = self.runner.status(tick.last_run)
        return {
            "id": node.id,
            "name": node.label,
            "kind": node.kind,
            **standing.fields,
            "next_fire": int(due) if due < inf else None,
            "paused_until": _whole(standing.paused_until),
            "last_fired": _whole(tick.last_fired),
            "last_run": tick.last_run,
            # "complete" is the word that clients of the Rust implementation expect here.
            "last_status": "complete" if status == RunStatus.SUCCESS else status,
            "last_skipped": _whole(tick.last_skipped),
            "skip_reason": tick.skip_reason,
            "skipped_for": tick.skipped_for,
        }


def _whole(seconds: float | None) -> int | None:
    return None if seconds is None else int(seconds)
