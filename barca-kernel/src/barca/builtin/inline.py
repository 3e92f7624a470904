"""Runs steps in the calling process: for tests, notebooks and the debugger.

Nothing can stop a step from outside here, so timeouts are not enforced.
"""

from __future__ import annotations

import importlib
import io
import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, chdir, redirect_stderr, redirect_stdout
from threading import RLock
from typing import Any, BinaryIO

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
        echo: BinaryIO | None = None,
        on_failure: Callable[[BaseException], None] | None = None,
    ) -> None:
        self.echo = echo  # Also gets what steps print, at once, as someone who is debugging needs.
        self.on_failure = on_failure

    def prepare(self, files: Sequence[str]) -> None:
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
        self.news.append(Output(ticket=self.ticket, stream=self.stream, data=bytes(data)))
        if self.echo:
            self.echo.write(data)
            self.echo.flush()
        return len(data)


class InlineSession:
    def __init__(self, executor: InlineExecutor, context: Context) -> None:
        self.executor = executor
        self.context = context
        self.news: list[Outcome | Output] = []
        self.stack = ExitStack()
        self.runtime: Runtime | None = None
        self.live = False  # The runtime is for the caller's own functions, as in a notebook.

    def has_room(self, weight: int) -> bool:
        return not self.news

    def submit(self, batch: Batch) -> None:
        live = bool(batch.node and batch.node.in_process)
        if self.runtime and (live != self.live or not self.runtime.can_run(batch)):
            self.close()
        self.live = live
        runtime = self.runtime = self.runtime or self._start()
        for job in batch.jobs:
            with ExitStack() as stack:
                for redirect, stream in (redirect_stdout, "stdout"), (redirect_stderr, "stderr"):
                    raw: Any = _Capture(self, job[0], stream)
                    text = io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True)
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
        importlib.invalidate_caches()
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
        root = os.path.join(self.context.root, "")

        def is_stale(name: str, module: Any) -> bool:
            if name == "__main__" or name.rpartition(".")[2].startswith(("conftest", "test_")):
                return False
            hashed = name.partition(".")[0] in names
            if self.live and not hashed:  # The caller's functions use the caller's classes.
                return False
            fields = getattr(module, "__dict__", {})  # Asking a lazy module would load it.
            paths = [fields["__file__"]] if fields.get("__file__") else fields.get("__path__", ())
            return any(
                (hashed or path.startswith(root)) and runtime.layout.is_project(path + os.sep)
                for path in paths
            )

        def take() -> dict[str, Any]:
            ours = {id(module) for module in runtime.importer.modules.values()}
            # All are judged before any goes: a namespace package's path needs its parent.
            found = [n for n, m in list(sys.modules.items()) if id(m) in ours or is_stale(n, m)]
            return {name: sys.modules.pop(name) for name in found}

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
