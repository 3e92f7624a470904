"""A plugin whose store kills a process at a chosen point of the write path.

`CRASH_AT="POINT COUNT VICTIM"` fires the COUNTth time that a process passes POINT. The victim is
that process ("self") or its worker's "parent". It also adds `barca tick NODE`.
"""

import os
import signal
import sys
from collections import Counter
from types import SimpleNamespace

from barca import hookimpl
from barca_store_sqlite.folder import FolderArtifacts
from barca_store_sqlite.ledger import SqliteLedger

passed = Counter()


def reach(point):
    passed[point] += 1
    wanted, count, victim = os.environ.get("CRASH_AT", "nowhere 0 nobody").split()
    if (wanted, int(count)) == (point, passed[point]):
        os.kill(coordinator() if victim == "parent" else os.getpid(), signal.SIGKILL)
        signal.pause()


def coordinator():
    """A worker leads its session, and steps run in its forks. Only a worker may ask: in a
    container, the leader of any other process's session can be out of sight."""
    import psutil

    return psutil.Process(os.getsid(0)).ppid()


def watch_sinks(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith("total.json"):
        reach("sink-staged")


sys.addaudithook(watch_sinks)


class Connection:
    def __init__(self, real):
        self.real, self.close = real, real.close

    def execute(self, sql, *values):
        if sql == "COMMIT":
            reach("before-commit")
        cursor = self.real.execute(sql, *values)
        if sql.startswith(("BEGIN", "COMMIT")):
            reach("after-commit" if sql == "COMMIT" else "begun")
        return cursor

    def executemany(self, sql, rows):
        cursor = self.real.executemany(sql, rows)
        reach("mid-transaction")
        return cursor


class Ledger(SqliteLedger):
    def acquire(self, names):
        granted = super().acquire(names)
        reach("leased")
        return granted

    def release(self, names):
        super().release(names)
        reach("released")


class Artifacts(FolderArtifacts):
    def stage(self):
        reach("staging")
        return super().stage()

    def put(self, staged, name):
        reach("staged")
        super().put(staged, name)
        reach("put")


def open_ledger(config, _create):
    ledger = Ledger(os.path.join(config.make_state(), "ledger.db"), keep_log=True)
    ledger.connection = Connection(ledger.connection)
    return ledger


def tick(kernel, arguments):
    kernel.tick(arguments.node).check()
    return 0


@hookimpl
def barca_ledgers():
    return {"sabotaged": open_ledger}


@hookimpl
def barca_artifact_stores():
    return {"sabotaged": lambda config: Artifacts(os.path.join(config.state, "artifacts"))}


@hookimpl
def barca_commands():
    return {"tick": SimpleNamespace(help="", configure=lambda p: p.add_argument("node"), run=tick)}
