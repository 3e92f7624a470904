"""Which nodes have ticks, and when each is due. Time comes from the kernel's clock alone."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from math import inf
from threading import RLock, Thread
from typing import Any

from barca.engine.plan import reach
from barca.errors import NotFound, StorageError, did_you_mean
from barca.model import Graph, NodeSpec
from barca.protocols import Ledger
from barca.records import Changes
from barca_serve.logs import log
from barca_serve.runner import Runner
from barca_serve.settings import zone_named
from barca_serve.ticks import Ticks, failure_cap, is_paused
from barca_serve.webhook import Webhook

Json = dict[str, Any]
CLAIM = "scheduler"
_OF_THE_LAST_TICK = "last_fired last_run last_status last_skipped skip_reason skipped_for".split()


@dataclass
class Job:
    node: NodeSpec
    due: float | None = None  # Until the ledger has said whether a tick was missed.
    is_gone: bool = False  # Its ticks only look whether the node is back.


class Scheduler:
    def __init__(self, runner: Runner, webhook: Webhook) -> None:
        self.kernel, self.runner = runner.kernel, runner
        self.zone = zone_named(runner.settings.timezone)
        self.jobs: dict[str, Job] = {}
        self.ticks = Ticks(runner, webhook, self._is_scheduled)
        self._threads: dict[str, Thread] = {}
        self._claimed_in: Ledger | None = None
        self._last_step = -inf
        self._lock = RLock()
        self._adopt(runner.source.graph)
        runner.source.listeners.append(self._adopt)

    def close(self) -> None:
        self.join()
        if self._claimed_in:
            with suppress(StorageError):  # Then the claim is gone already.
                self._claimed_in.release([CLAIM])

    @property
    def is_leader(self) -> bool:
        """Of several servers on one store, one fires the ticks. Another takes over at its end."""
        return self._claimed_in is not None

    def _is_scheduled(self, id: str) -> bool:
        return (job := self.jobs.get(id)) is not None and not job.is_gone

    def _next(self, node: NodeSpec, after: float) -> float:
        moment = datetime.fromtimestamp(after, self.zone)
        fire = self.kernel.policy(node.freshness).next_fire(node.freshness_settings, moment)
        return fire.timestamp() if fire else inf

    def _adopt(self, graph: Graph) -> None:
        now = self.kernel.clock()
        with self._lock:
            # A broken file's jobs stay, so that their ticks notice when it has been mended.
            jobs = {id: j for id, j in self.jobs.items() if graph.errors and id not in graph.nodes}
            for id, node in graph.nodes.items():
                old = self.jobs.get(id)
                if old and _timing(old.node) == _timing(node):
                    jobs[id] = Job(node, old.due)
                elif (due := self._next(node, now)) < inf:
                    jobs[id] = Job(node, due if old else None)
                if id in jobs:
                    reach(self.kernel, graph, id)
            if not self.runner.settings.watch:
                # A deploy may take files away for a moment, and then only a tick will look again.
                for id in self.jobs.keys() - jobs.keys():
                    jobs[id] = Job(self.jobs[id].node, self.jobs[id].due, is_gone=True)
            self.jobs = jobs

    def step(self) -> float:
        """Start the ticks that are due. Returns the seconds until the next one."""
        ledger = self.kernel.ledger
        if self._claimed_in is not ledger:
            self._claimed_in = ledger if ledger.claim([CLAIM])[0] else None
            if not self.is_leader:
                return inf
            self.runner.recover()
            for job in self.jobs.values():  # Another server may have fired ticks meanwhile.
                job.due = None
        with self._lock:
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
        notes, changes = self.kernel.ledger.notes("schedule", [j.node.id for j in jobs]), Changes()
        for job in jobs:
            if (note := notes.get(job.node.id)) is None:
                note = changes.notes["schedule", job.node.id] = {"checked": now}
            job.due = self._next(job.node, min(note["checked"], now))
            if now < job.due == note.get("last_fired"):  # The clock was set back over it.
                job.due = self._next(job.node, job.due)
        if changes:
            self.kernel.ledger.commit(changes)

    def _start(self, id: str, due: float) -> None:
        if id in self._threads:
            self.ticks.skip(id, "in_flight", self.ticks.note("schedule", id).get("last_run"))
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

    def pause(self, name: str, until: float | None = None) -> Json:
        return self._set_pause(self.find(name), {"until": until})

    def resume(self, name: str) -> Json:
        return self._set_pause(self.find(name), None)

    def _set_pause(self, id: str, pause: Json | None) -> Json:
        self.ticks.put("paused", id, pause)
        log.info("schedule paused" if pause else "schedule resumed", node=id)
        self.runner.feed.publish("schedule_changed", node_id=id)
        return next(entry for entry in self.entries() if entry["id"] == id)

    def entries(self) -> list[Json]:
        ledger, now, found = self.kernel.reader, self.kernel.clock(), []
        ticks, failures, pauses = map(ledger.notes, ("schedule", "failures", "paused"))
        for id, job in self.jobs.items():
            if job.is_gone:
                continue
            node, count = job.node, failures.get(id, {}).get("count", 0)
            last = {name: ticks.get(id, {}).get(name) for name in _OF_THE_LAST_TICK}
            if last["last_status"] == "running":  # Unless its server died.
                last["last_status"] = self.runner.status(last["last_run"])
            if last["last_status"] == "success":  # As the Rust Barca words it here.
                last["last_status"] = "complete"
            paused, due = is_paused(pauses.get(id, {}), now), job.due or self._next(node, now)
            found.append(
                {
                    "id": id,
                    "name": node.label,
                    "kind": node.kind,
                    "cron": node.freshness_settings.get("cron"),
                    "next_fire": due if due < inf else None,
                    "failures": count,
                    "max_failures": failure_cap(node),
                    "failing": count >= failure_cap(node),
                    "paused": paused,
                    "paused_until": pauses[id]["until"] if paused else None,
                    **last,
                }
            )
        return [{name: _whole(value) for name, value in entry.items()} for entry in found]


def _timing(node: NodeSpec) -> tuple[str, Any]:
    return node.freshness, node.freshness_settings


def _whole(value: Any) -> Any:
    """Times are given in whole seconds."""
    return int(value) if isinstance(value, float) else value
