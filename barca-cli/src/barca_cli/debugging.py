"""`--pdb`: steps run in this process, and stop in the debugger at a failure or a `breakpoint()`."""

from __future__ import annotations

import pdb
import sys
from bdb import BdbQuit
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from traceback import format_exception_only, walk_stack, walk_tb
from types import FrameType, TracebackType
from typing import Any, BinaryIO, Protocol, runtime_checkable

from barca import Kernel, console, observe
from barca.errors import UsageError
from barca.records import RunStatus
from barca.runs import Request, RunReport, step_error


@runtime_checkable
class Debuggable(Protocol):
    """What an executor that runs steps in this process has to offer a debugger."""

    echo: BinaryIO | None  # It gets what steps print, at once.
    on_failure: Callable[[BaseException], None] | None


def debuggable_executor(kernel: Kernel) -> Debuggable:
    executor = kernel.executor
    if not (executor.in_process and isinstance(executor, Debuggable)):
        raise UsageError("--pdb runs the steps in this process", "Leave out --executor.")
    return executor


class Session:
    """One run under the debugger."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.libraries = tuple(kernel.libraries)
        self.streams = sys.stdout, sys.stderr  # A step's own go to its log.
        self.has_quit = False

    def execute(self, request: Request) -> RunReport:
        executor = debuggable_executor(self.kernel)
        executor.echo, executor.on_failure = sys.stderr.buffer, self.post_mortem
        plain, pdb.set_trace = pdb.set_trace, self.set_trace  # `breakpoint()` looks it up there.
        try:
            report = self.kernel.execute(request._replace(cancelled=lambda: self.has_quit))
        finally:
            pdb.set_trace = plain
        if self.has_quit and report.failures:  # The failure is the news, not the leaving.
            record = report.record._replace(status=RunStatus.FAILED)
            return report._replace(
                record=record, error=step_error(report.failures[0], record.run_id)
            )
        return report

    def is_users(self, frame: FrameType) -> bool:
        file = frame.f_code.co_filename
        is_launcher = frame.f_globals.get("__name__") in ("__main__", "barca_start")
        return file.startswith("/") and not file.startswith(self.libraries) and not is_launcher

    def set_trace(self, *, header: str | None = None, **_: object) -> None:
        if self.has_quit:
            raise BdbQuit
        debugger = _Debugger(self)
        if header:
            debugger.message(header)
        debugger.set_trace(sys._getframe(1))

    def post_mortem(self, error: BaseException) -> None:
        traceback = error.__traceback__
        while traceback and not self.is_users(traceback.tb_frame):
            traceback = traceback.tb_next
        if traceback is None or self.has_quit:
            return
        debugger = _Debugger(self)
        debugger.message(console.safe("".join(format_exception_only(error)).strip(), lines=True))
        debugger.message("`continue` goes on with the run, and `quit` ends it.")
        debugger.start = [f for f, _ in walk_tb(traceback) if self.is_users(f)][-1]
        debugger.reset()
        debugger.interaction(None, traceback)


class _Debugger(pdb.Pdb):
    start: FrameType | None = None  # Where to open, if the error was raised in a library.

    def __init__(self, session: Session) -> None:
        with observe.untracked():
            super().__init__(nosigint=True)
        # Given to the constructor, a stream would turn off line editing.
        self.session, self.stdout = session, session.streams[0]

    def get_stack(
        self, f: FrameType | None, t: TracebackType | None
    ) -> tuple[list[tuple[FrameType, int]], int]:
        stack, place = super().get_stack(f, t)
        frames = [frame for frame, _ in stack]
        if self.start in frames:
            place = frames.index(self.start)
        ours = next((n for n in range(place + 1) if self.session.is_users(frames[n])), 0)
        return stack[ours:], place - ours

    def interaction(self, frame: FrameType | None, traceback: Any) -> None:
        if frame and not any(self.session.is_users(caller) for caller, _ in walk_stack(frame)):
            self.set_continue()  # Stepping has left the step.
            return
        observe.single_use("it was stopped in the debugger")  # Its values can be changed there.
        out, err = self.session.streams
        with observe.untracked(), redirect_stdout(out), redirect_stderr(err):
            super().interaction(frame, traceback)

    def set_quit(self) -> None:
        self.session.has_quit = True
        super().set_quit()
