"""Runs steps in the calling process: for tests, notebooks and the debugger.

Nothing can stop a step from outside here, so timeouts are not enforced.
"""

from __future__ import annotations

import io
import time
from collections.abc import Callable
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from typing import TYPE_CHECKING, Any, BinaryIO

from barca.config import Config
from barca.jobs import Batch, Call, Context, Host, Outcome, Output, open_runtime

if TYPE_CHECKING:
    from barca.protocols import StepRuntime


class InlineExecutor:
    size = 1
    in_process = True
    mixes_nodes = False

    def __init__(
        self,
        _config: Config | None = None,
        echo: BinaryIO | None = None,
        on_failure: Callable[[BaseException], None] | None = None,
    ) -> None:
        self.echo = echo  # Also gets what steps print, at once, as someone who is debugging needs.
        self.on_failure = on_failure

    def prepare(self, warm_up: Call) -> None:
        """There is nothing to start."""

    def open(self, context: Context) -> InlineSession:
        return InlineSession(self, context)

    def close(self) -> None:
        """There is nothing to stop."""


class _Capture(io.RawIOBase):
    def __init__(self, session: InlineSession, ticket: int, stream: str) -> None:
        self.news, self.echo = session.news, session.executor.echo
        self.ticket, self.stream = ticket, stream

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.news.append(Output(self.ticket, self.stream, bytes(data)))
        if self.echo:
            self.echo.write(data)
            self.echo.flush()
        return len(data)


class InlineSession:
    def __init__(self, executor: InlineExecutor, context: Context) -> None:
        self.executor = executor
        self.context = context
        self.news: list[Outcome | Output] = []
        self.runtime: StepRuntime | None = None
        self.ticket = 0  # Of the job that is running.
        self.live = False  # The runtime is for the caller's own functions, as in a notebook.

    def has_room(self, weight: int) -> bool:
        return not self.news

    def submit(self, batch: Batch) -> None:
        live = any(job.node and job.node.code.in_process for job in batch.jobs)
        if self.runtime and (live != self.live or not self.runtime.can_run(batch)):
            self.close()
        self.live = live
        host = Host(runs_live_nodes=live, on_failure=self._failed, report=self._report)
        self.runtime = self.runtime or open_runtime(self.context, host)
        outcomes = self.runtime.run(batch)
        for job in batch.jobs:
            self.ticket = job.ticket
            with ExitStack() as stack:
                for redirect, stream in (redirect_stdout, "stdout"), (redirect_stderr, "stderr"):
                    raw: Any = _Capture(self, job[0], stream)
                    text = io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True)
                    stack.enter_context(redirect(text))
                outcome = next(outcomes)
            self.news.append(outcome)

    def _report(self, stream: str, data: bytes) -> None:
        self.news.append(Output(self.ticket, stream, data))

    def _failed(self, error: BaseException) -> None:
        if isinstance(error, KeyboardInterrupt):
            raise error
        if self.executor.on_failure:
            self.executor.on_failure(error)

    def poll(self, timeout: float) -> list[Outcome | Output]:
        news, self.news = self.news, []
        if not news:
            time.sleep(timeout)
        return news

    def close(self) -> None:
        runtime, self.runtime = self.runtime, None
        if runtime:
            runtime.close()
