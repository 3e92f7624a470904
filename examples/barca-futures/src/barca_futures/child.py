"""Inside a worker process: it gives batches to a step runtime, and sends the outcomes back."""

import os
import sys
from contextlib import closing, suppress
from enum import StrEnum, auto
from multiprocessing.connection import Connection
from pathlib import Path

from barca.jobs import Batch, Host, StepRuntime, open_runtime

STREAMS = {"stdout": 1, "stderr": 2}


class Notice(StrEnum):
    STEP_STARTED = auto()
    READY = auto()  # For another batch.
    RETIRING = auto()  # It takes no more jobs, not even the rest of this batch.


def log_file(logs: str, ticket: int, stream: str) -> Path:
    return Path(logs, f"{ticket}.{stream}")


def work(pipe: Connection, logs: str) -> None:
    host = Host(owns_process=True, on_start=lambda: pipe.send(Notice.STEP_STARTED.value))
    with suppress(EOFError, ConnectionError), closing(open_runtime(pipe.recv(), host)) as runtime:
        while run(pipe.recv(), runtime, pipe, logs):
            pipe.send(Notice.READY.value)
        pipe.send(Notice.RETIRING.value)


def run(batch: Batch, runtime: StepRuntime, pipe: Connection, logs: str) -> bool:
    """Returns whether this process may take another batch."""
    if not runtime.can_run(batch):
        return False
    outcomes = runtime.run(batch)
    for job in batch.jobs:
        # Redirecting the descriptors catches C code and child processes too.
        for stream, descriptor in STREAMS.items():
            with log_file(logs, job.ticket, stream).open("ab") as log:
                os.dup2(log.fileno(), descriptor)
        pipe.send(next(outcomes))
        if not runtime.is_reusable and not batch.in_one_call:
            break
    return runtime.is_reusable


if __name__ == "__main__":
    _, socket, folder = sys.argv
    os.set_inheritable(
        int(socket), False
    )  # Else a step's child keeps it open if this process dies.
    work(Connection(int(socket)), folder)
