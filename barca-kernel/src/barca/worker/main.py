"""The worker's side: take batches from the coordinator and run them, until it goes away."""

from __future__ import annotations

import _thread
import atexit
import gc
import io
import os
import pickle
import select
import signal
import sys
import time
from collections import deque
from collections.abc import Collection, Sequence
from contextlib import ExitStack, suppress
from importlib import import_module
from typing import Any, NoReturn

from barca.cache import Cache
from barca.jobs import FAILED, INSIDE_STEP, OK, PREVIOUS, RETURNED, Batch, Context, Job, Outcome
from barca.model import WHOLE, NodeSpec
from barca.runtime import environment
from barca.runtime.bytecode import compiled
from barca.runtime.step import Runtime
from barca.worker import channel as say
from barca.worker.channel import Channel
from barca.worker.lifeline import arm

BATCH_SECONDS = 0.05  # After this long, the rest of a batch goes back to be shared out again.
_LIKELY = ("barca.builtin.formats", "barca.runtime.branches", "barca.storage.folder")


def serve(
    orders: int, replies: int, lifeline: int, permits: int, out: int, err: int, *unread: int
) -> NoReturn:
    arm(lifeline)
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for fd in (orders, replies, lifeline, permits, out, err, *unread):
        os.set_inheritable(fd, False)
    # A child that a step forks must not keep the coordinator from seeing this process end.
    os.register_at_fork(after_in_child=lambda: os.dup2(0, replies, inheritable=False))
    # The process that this was forked from may have lifted the limit, in `sys.flags` too.
    asked = sys._xoptions.get("int_max_str_digits") or os.environ.get("PYTHONINTMAXSTRDIGITS")
    sys.set_int_max_str_digits(int(asked or sys.int_info.default_max_str_digits))
    gc.freeze()
    worker = _Worker(Channel(orders, replies), permits, (out, err), unread)
    try:
        worker.serve()
    except EOFError:
        os._exit(0)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(1)


class _Worker:
    def __init__(
        self, channel: Channel, permits: int, outputs: Sequence[int], unread: Sequence[int]
    ) -> None:
        self.channel = channel
        self.permits = permits
        self.inbox: deque[tuple[Any, ...]] = deque()
        self.pid = os.getpid()
        self.runtime: Runtime | None = None
        self.outputs = outputs
        self.unread = select.poll()
        for fd in unread:
            self.unread.register(fd, select.POLLIN)
        self.flush_c: Any = None
        self.threads: Collection[int] = ()  # Those that were there before the job began.
        self._inherited = sys.stdout, sys.stderr  # Collecting these would close the descriptors.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self._attach_output()

    def _attach_output(self) -> None:
        streams = []
        for number, fd in enumerate(self.outputs, 1):
            os.dup2(fd, number)
            raw = io.BufferedWriter(io.FileIO(number, "w", closefd=False))
            streams.append(io.TextIOWrapper(raw, "utf-8", "backslashreplace", line_buffering=True))
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__ = streams  # type: ignore[misc]

    def next_message(self) -> tuple[Any, ...]:
        while not self.inbox:
            self.inbox += self.channel.receive()
        return self.inbox.popleft()

    def serve(self) -> None:
        with ExitStack() as stack:
            while message := self.next_message():
                if message[0] == say.BATCH:
                    self._run(Batch.unflatten(message[1]))
                elif message[0] == say.CONTEXT:
                    sys.path[:] = message[1]
                    self._install(pickle.loads(message[2]), stack)
                else:
                    self._compile(message[1], Cache(message[2]))
            self._finish()

    def _compile(self, paths: Sequence[str], cache: Cache) -> None:
        """Get ahead, while the coordinator is still reading the project."""
        for module in _LIKELY:
            import_module(module)
        for path in paths:
            with suppress(Exception):
                if (
                    os.path.getsize(path) > 4096
                    and not select.select([self.channel.reading], [], [], 0)[0]
                ):
                    with open(path, "rb") as file:
                        if b"barca" in (source := file.read()):
                            compiled(path, source, (), cache)

    def _install(self, context: Context, stack: ExitStack) -> None:
        environment.replace({**context.environ, INSIDE_STEP: context.root})
        atexit._clear()  # A forked worker has the coordinator's.
        self.runtime = Runtime(context)
        self.runtime.fan_out = self._fan_out
        self.runtime.observer.owns_process = True
        self.runtime.install(stack)
        gc.freeze()
        gc.enable()

    def _run(self, batch: Batch) -> None:
        runtime, send = self.runtime, self.channel.send
        assert runtime
        if not runtime.can_run(batch):
            send(say.RETIRE)
            return
        runtime.on_start = lambda: self._starting(batch)
        deadline = time.perf_counter() + BATCH_SECONDS
        outcome = Outcome(status=RETURNED)
        for place, job in enumerate(batch.jobs, 1):
            outcome = self._run_job(runtime, batch, job, outcome)
            if os.getpid() != self.pid:  # The step forked, and its child returned too.
                os._exit(0)
            is_quiet = self._hand_over_output(runtime)
            if spent := not is_quiet or (not batch.call and self._left_a_thread(runtime)):
                send(say.SPENT)
            # Asked before the outcome goes out, after which a permit might be the next batch's.
            is_last = place == len(batch.jobs) or not self._may_go_on(batch)
            try:
                send(say.OUTCOME, vars(outcome))
            except (pickle.PicklingError, TypeError, AttributeError) as error:
                send(
                    say.OUTCOME,
                    dict(ticket=job[0], status=FAILED, error=f"cannot send its reply: {error}"),
                )
            if is_last:
                return
            if spent or runtime.observer.spoiled or time.perf_counter() > deadline:
                send(say.PAUSED)
                return

    def _run_job(self, runtime: Runtime, batch: Batch, job: Job, previous: Outcome) -> Outcome:
        if job[0] not in batch.riders:
            return runtime.run(batch, job)
        fields, follows = batch.riders[job[0]]
        own = Batch(run_id=batch.run_id, node=NodeSpec.of(fields), jobs=[job], homes=batch.homes)
        if (follows and previous.status != OK) or not runtime.can_run(own):
            return Outcome(ticket=job[0], status=RETURNED)
        given = [
            (name, WHOLE, previous.blob) if mode == PREVIOUS else (name, mode, payload)
            for name, mode, payload in job[2]
        ]
        return runtime.run(own, (job[0], job[1], given))

    def _may_go_on(self, batch: Batch) -> bool:
        """False if the coordinator has taken the rest of the batch back."""
        try:
            return not batch.needs_permits or bool(os.read(self.permits, 1))
        except BlockingIOError:
            return False

    def _starting(self, batch: Batch) -> None:
        self.threads = set(sys._current_frames()) if _thread._count() else ()
        if batch.timeout:
            self.channel.send(say.STARTED)

    def _left_a_thread(self, runtime: Runtime) -> bool:
        """One that runs project code would print, read and fail in the next step's name."""
        if not _thread._count():
            return False
        from traceback import walk_stack

        return any(
            runtime.importer.file_of(frame.f_globals.get("__name__", ""))
            for thread, top in sys._current_frames().items()
            if thread not in self.threads and thread != _thread.get_ident()
            for frame, _ in walk_stack(top)
        )

    def _hand_over_output(self, runtime: Runtime) -> bool:
        """Wait until the coordinator has taken it. False if something keeps on printing."""
        try:
            sys.stdout.flush()
            sys.stderr.flush()
        except (ValueError, OSError):  # The step closed one.
            self._attach_output()
        if not self.flush_c and (runtime.importer.uses_libraries or "ctypes" in sys.modules):
            import ctypes

            self.flush_c = ctypes.CDLL(None).fflush
        if self.flush_c:
            self.flush_c(None)
        os.dup2(self.outputs[0], 1)  # The step may have closed or redirected them.
        os.dup2(self.outputs[1], 2)
        for _ in range(5000):
            if not self.unread.poll(0):
                return True
            time.sleep(0.0001)
        return False

    def _fan_out(self, batch: Batch) -> list[Outcome]:
        self.channel.send(say.FORK, batch)
        return [Outcome.of(fields) for fields in self.next_message()[1]]

    def _finish(self) -> None:
        """Do what Python does at exit, as far as the project can tell."""
        assert self.runtime
        os.dup2(null := os.open(os.devnull, os.O_WRONLY), 1)
        os.dup2(null, 2)
        if threading := sys.modules.get("threading"):
            threading._shutdown()  # It ends pools, and waits for the threads that are not daemons.
        atexit._run_exitfuncs()
        if logging := sys.modules.get(
            "logging"
        ):  # Its own handler may have been the coordinator's.
            logging.shutdown()
        for module in self.runtime.importer.modules.values():
            for value in list(vars(module).values()):
                if type(value) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
                    with suppress(ValueError, OSError):
                        value.flush()
        os.close(self.channel.writing)
        os._exit(0)
