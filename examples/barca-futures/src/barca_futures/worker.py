"""One worker process, as the coordinator sees it."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from math import inf
from multiprocessing import Pipe
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic

from barca.jobs import Batch, Context, Failure, JobStatus, Outcome, Output
from barca_futures.child import STREAMS, Notice, log_file

SECONDS_BETWEEN_LOOKS = 0.05  # At a running job's output and its deadline.
SECONDS_TO_EXIT = 5  # For the project's exit handlers.


class Worker:
    def __init__(self, context: Context, report: Callable[[Outcome | Output], None]) -> None:
        self.report = report
        self.unfinished: list[int] = []
        self.logs = TemporaryDirectory()
        self.bytes_reported: dict[Path, int] = {}
        self.pipe, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [
                    sys.executable,
                    "-Pum",
                    "barca_futures.child",
                    str(theirs.fileno()),
                    self.logs.name,
                ],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # So that `kill` reaches a step's children.
            )
        self.pipe.send(context)

    @property
    def is_alive(self) -> bool:
        return not self.pipe.closed

    def run(self, batch: Batch) -> None:
        """Report each job's output and then its outcome, whatever becomes of the process."""
        try:
            self.follow(batch)
        except TimeoutError:
            self.fail(batch, f"timed out after {batch.timeout:g} s")
        except (EOFError, ConnectionError):
            self.fail(batch, "its worker died")

    def follow(self, batch: Batch) -> None:
        self.pipe.send(batch)
        deadline = inf
        while True:
            if not self.pipe.poll(SECONDS_BETWEEN_LOOKS):
                for ticket in self.unfinished[:1]:
                    self.report_output(ticket)
                if monotonic() > deadline:
                    raise TimeoutError
                continue
            match self.pipe.recv():
                case Notice.STEP_STARTED:
                    deadline = monotonic() + (batch.timeout or inf)
                case Notice.READY:
                    return
                case Notice.RETIRING:
                    for ticket in list(self.unfinished):
                        self.finish(Outcome(ticket, JobStatus.RETURNED))
                    return self.close()
                case outcome:
                    self.finish(outcome)
                    deadline = inf

    def fail(self, batch: Batch, error: str) -> None:
        self.kill()
        for place, ticket in enumerate(list(self.unfinished)):
            if place == 0 or batch.in_one_call:
                self.finish(Outcome(ticket, JobStatus.FAILED, failure=Failure(error)))
            else:
                self.finish(Outcome(ticket, JobStatus.RETURNED))
        self.close()

    def finish(self, outcome: Outcome) -> None:
        self.report_output(outcome.ticket)
        self.unfinished.remove(outcome.ticket)
        self.report(outcome)

    def report_output(self, ticket: int) -> None:
        for stream in STREAMS:
            path = log_file(self.logs.name, ticket, stream)
            with suppress(FileNotFoundError), path.open("rb") as log:
                log.seek(self.bytes_reported.get(path, 0))
                if data := log.read():
                    self.report(Output(ticket, stream, data))
                self.bytes_reported[path] = log.tell()

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.pipe.close()
        try:
            self.process.wait(SECONDS_TO_EXIT)
        except subprocess.TimeoutExpired:
            self.kill()
            self.process.wait()
        self.logs.cleanup()
