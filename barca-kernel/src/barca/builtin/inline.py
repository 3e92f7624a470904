"""Runs steps in the calling process: for tests, notebooks and the debugger.

Nothing can stop a step from outside here, so timeouts are not enforced.
"""

from __future__ import annotations

import io
import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, chdir, redirect_stderr, redirect_stdout
from threading import RLock
from typing import Any

from barca.config import Config
from barca.jobs import Batch, Context, Outcome, Output
from barca.nodes import DECLARED
from barca.runtime import environment
from barca.runtime.step import Runtime

_process = RLock()  # The working folder, the environment and `sys.modules` are the process's.


class InlineExecutor:
    size = 1
    in_process = True

    def __init__(
        self,
        _config: Config | None = None,
        capture: bool = True,
        on_failure: Callable[[BaseException], None] | None = None,
    ) -> None:
        self.capture = capture  # Without it, steps keep the caller's stdout, as a debugger needs.
        self.on_failure = on_failure

    def prepare(self, files: Sequence[str]) -> None:
        """There is nothing to start."""

    def open(self, context: Context) -> InlineSession:
        return InlineSession(self, context)

    def close(self) -> None:
        """There is nothing to stop."""


class _Capture(io.RawIOBase):
    def __init__(self, news: list[Outcome | Output], ticket: int, stream: str) -> None:
        self.news, self.ticket, self.stream = news, ticket, stream

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.news.append(Output(ticket=self.ticket, stream=self.stream, data=bytes(data)))
        return len(data)


class InlineSession:
    def __init__(self, executor: InlineExecutor, context: Context) -> None:
        self.executor = executor
        self.context = context
        self.news: list[Outcome | Output] = []
        self.stack = ExitStack()
        self.runtime: Runtime | None = None

    def has_room(self, weight: int) -> bool:
        return not self.news

    def submit(self, batch: Batch) -> None:
        if self.runtime and not self.runtime.can_run(batch):
            self.close()
        runtime = self.runtime = self.runtime or self._start()
        for job in batch.jobs:
            with ExitStack() as stack:
                for redirect, stream in (redirect_stdout, "stdout"), (redirect_stderr, "stderr"):
                    if self.executor.capture:
                        raw: Any = _Capture(self.news, job[0], stream)
                        text = io.TextIOWrapper(
                            raw, "utf-8", "backslashreplace", write_through=True
                        )
                        stack.enter_context(redirect(text))
                outcome = runtime.run(batch, job)
            self.news.append(outcome)

    def _start(self) -> Runtime:
        self.stack.enter_context(_process)
        self.stack.enter_context(chdir(self.context.root))
        self.stack.callback(environment.replace, dict(os.environ))
        runtime = Runtime(self.context)
        runtime.on_failure = self._failed
        self._hide_project_modules(runtime)
        runtime.install(self.stack)
        return runtime

    def _failed(self, error: BaseException) -> None:
        if isinstance(error, KeyboardInterrupt):
            raise error
        if self.executor.on_failure:
            self.executor.on_failure(error)

    def _hide_project_modules(self, runtime: Runtime) -> None:
        """The caller's copies may be older than the source that was hashed, or patched."""
        names = {
            part for file in self.context.sources for part in file.removesuffix(".py").split("/")
        }

        def take() -> dict[str, Any]:
            ours = {id(module) for module in runtime.importer.modules.values()}
            taken = {}
            for name, module in list(sys.modules.items()):
                if id(module) in ours or (name.partition(".")[0] in names and name != "__main__"):
                    paths = [getattr(module, "__file__", None), *getattr(module, "__path__", ())]
                    if any(path and runtime.layout.is_project(path + os.sep) for path in paths):
                        taken[name] = sys.modules.pop(name)
            return taken

        def put_back() -> None:
            take()
            sys.modules.update(hidden)
            DECLARED.update(declared)

        hidden, declared = take(), dict(DECLARED)
        self.stack.callback(put_back)

    def poll(self, timeout: float) -> list[Outcome | Output]:
        news, self.news = self.news, []
        if not news:
            time.sleep(timeout)
        return news

    def close(self) -> None:
        self.runtime = None
        self.stack.close()
