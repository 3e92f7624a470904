"""The worker's side: take batches from the coordinator and run them, until it goes away."""

from __future__ import annotations

import atexit
import gc
import os
import pickle
import select
import signal
import sys
import time
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING, NoReturn

from barca.jobs import (
    Batch,
    Call,
    Context,
    Failure,
    Host,
    Job,
    JobStatus,
    Outcome,
    Preparation,
    open_runtime,
)
from barca.plugins import resolve
from barca_exec_process.channel import Channel, Message, Say
from barca_exec_process.exiting import EXIT_SECONDS, say_cut_short
from barca_exec_process.forking import Line
from barca_exec_process.lifeline import arm
from barca_exec_process.streams import Streams
from barca_exec_process.tokens import take

if TYPE_CHECKING:
    from barca.protocols import StepRuntime
    from barca.records import Blob

BATCH_SECONDS = 0.05  # After this long, the rest of a batch goes back to be shared out again.


def serve(
    orders: int,
    replies: int,
    lifeline: int,
    tokens: int,
    deaths: int,
    *outputs: int,
    is_forked: bool = False,
) -> NoReturn:
    """`outputs` are the writing ends of stdout and stderr, and then their reading ends."""
    arm(lifeline)
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for fd in (orders, replies, lifeline, tokens, deaths, *outputs):
        os.set_inheritable(fd, False)
    # The process that this was forked from may have lifted the limit, in `sys.flags` too.
    asked = sys._xoptions.get("int_max_str_digits") or os.environ.get("PYTHONINTMAXSTRDIGITS")
    sys.set_int_max_str_digits(int(asked or sys.int_info.default_max_str_digits))
    gc.freeze()
    streams = Streams(outputs[:2], outputs[2:])
    line = Line(replies, deaths, streams.terminal)
    try:
        _Worker(Channel(orders, replies), tokens, streams, line, is_forked).serve()
    except EOFError:
        os._exit(0)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(1)


class _Worker:
    runtime: StepRuntime

    def __init__(
        self, channel: Channel, tokens: int, streams: Streams, line: Line, is_forked: bool
    ) -> None:
        self._channel, self._tokens, self._streams, self._line = channel, tokens, streams, line
        self._pid, self._is_forked = os.getpid(), is_forked
        self._orders: deque[Message] = deque()  # They come before any from the pool.
        self._adopted: list[Message] = []  # The last context, if its parent has not had that.
        self._has_runtime = False
        self._is_outdated = False  # It has been sent a context that it cannot take on.
        self._has_timeout = False  # Of the batch in hand.

    def serve(self) -> NoReturn:
        while True:
            order = self._orders.popleft() if self._orders else self._channel.receive_one()
            if order.kind is Say.STOP:
                self._leave(order)
            elif order.kind is Say.WARM_UP:
                self._warm_up(order.body)
            elif order.kind is Say.CONTEXT:
                self._take_context(order)
            else:
                self._run(order)

    def _leave(self, *undone: Message) -> NoReturn:
        """End this process. Its parent, if it has one, carries out the orders that are left."""
        self._streams.silence()
        orders = [*self._adopted, *undone, *self._orders]
        if self._line.has_parent and self.runtime.templates:
            self._line.hand_back(self.runtime.templates.lesson(), orders)
        if all(order.kind is not Say.STOP for order in orders):  # Else the pool keeps the time.
            signal.signal(signal.SIGALRM, self._cut_short)
            signal.setitimer(signal.ITIMER_REAL, EXIT_SECONDS)
        if self._has_runtime:
            self.runtime.close()
        signal.alarm(0)
        self._line.exit()

    def _cut_short(self, *_: object) -> NoReturn:
        self._streams.speak_to_the_terminal()
        say_cut_short()
        os._exit(1)

    def _warm_up(self, call: Call) -> None:
        for _ in resolve(call.function)(*call.arguments):
            if select.select([self._channel.reading], [], [], 0)[0]:
                break

    def _take_context(self, order: Message) -> None:
        path, pickled = order.body
        if not self._has_runtime:
            sys.path[:] = path
            self._open(pickle.loads(pickled))
        elif self.runtime.templates and self.runtime.templates.adopt(pickle.loads(pickled)):
            self._adopted = [order]
        elif self._line.has_parent:
            self._leave(order)
        else:
            self._is_outdated = True

    def _open(self, context: Context) -> None:
        atexit._clear()  # A forked worker has the coordinator's.
        host = Host(
            True,
            fan_out=self._fan_out,
            on_start=self._started,
            report=self._report,
            is_quick_to_replace=self._is_forked,
        )
        self.runtime, self._has_runtime = open_runtime(context, host), True
        gc.freeze()
        gc.enable()

    def _started(self) -> None:
        if self._has_timeout:
            self._channel.send(Say.STARTED)

    def _report(self, stream: str, data: bytes) -> None:
        if os.getpid() == self._pid:  # A child that a step has forked has no channel.
            self._channel.send(Say.OUTPUT, (stream, data))

    def _run(self, order: Message) -> None:
        if self._is_outdated or not self.runtime.can_run(order.body):
            if self._line.has_parent:
                self._leave(order)
            self._channel.send(Say.REFUSED)
        elif self._prepare(order):
            self._run_jobs(order)
            if self._line.has_parent and not self.runtime.is_reusable:
                self._leave()

    def _prepare(self, order: Message) -> bool:
        """False in a process whose fork has taken the batch, once that has ended."""
        # Elsewhere, the system's own libraries do not allow a fork to go on without `exec`.
        templates = self.runtime.templates if sys.platform == "linux" else None
        for preparation in templates.prepare(order.body) if templates else ():
            if preparation is Preparation.GO_BACK:
                self._leave(order)
            self._streams.hand_over()
            if templates and (handed_back := self._line.fork()):
                templates.learn(handed_back[0])
                self._orders += handed_back[1]
                return False
            self._pid, self._adopted = os.getpid(), []
        return True

    def _run_jobs(self, order: Message) -> None:
        """The rest of the batch becomes the next order, if it needs another of the processes."""
        batch: Batch = order.body
        send, left, previous = self._channel.send, len(batch.jobs), None
        self._has_timeout = bool(batch.timeout)
        deadline = time.perf_counter() + BATCH_SECONDS
        for outcome in self.runtime.run(batch):
            if os.getpid() != self._pid:  # The step forked, and its child returned too.
                os._exit(0)
            if outcome.status is JobStatus.RETURNED and previous and not batch.in_one_call:
                value = None if self.runtime.context.is_vetted else previous.blob
                can_switch = self._line.has_parent or self._is_forked
                if can_switch and (rest := _rest(batch, left, value)):
                    self._orders.append(Message(order.kind, batch._replace(jobs=rest)))
                    break
            left, previous = left - 1, outcome
            is_quiet = self._streams.hand_over(is_last=not self.runtime.is_reusable)
            can_go_on = is_quiet and (self._line.has_parent or self.runtime.is_reusable)
            if not can_go_on:
                send(Say.RETIRING)
            # Asked before the outcome goes out, after which a token might be the next batch's.
            is_last = not left or (order.kind is Say.RUN_BY_TOKEN and not take(self._tokens, 1))
            self._send_outcome(outcome)
            if is_last:
                break
            if not batch.in_one_call and (not can_go_on or time.perf_counter() > deadline):
                send(Say.PAUSED)
                break

    def _send_outcome(self, outcome: Outcome) -> None:
        try:
            self._channel.send(Say.OUTCOME, outcome)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            failure = Failure(f"cannot send its reply: {error}")
            self._channel.send(
                Say.OUTCOME, Outcome(outcome.ticket, JobStatus.FAILED, failure=failure)
            )

    def _fan_out(self, batch: Batch) -> Sequence[Outcome]:
        self._channel.send(Say.FORK, batch)
        return self._channel.receive_one().body  # type: ignore[no-any-return]


def _rest(batch: Batch, count: int, previous: Blob | None) -> list[Job]:
    """The batch's last jobs, as a batch of their own. None of them, if the first is not to run."""
    first, *others = batch.jobs[-count:]
    if not first.follows:
        return [first, *others]
    return [first.after(previous), *others] if previous else []
