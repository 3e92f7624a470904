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

from barca.jobs import Batch, Call, Context, Failure, Host, JobStatus, Outcome, open_runtime
from barca.plugins import resolve
from barca_exec_process.channel import Channel, Message, Say
from barca_exec_process.lifeline import arm
from barca_exec_process.streams import Streams
from barca_exec_process.tokens import take

if TYPE_CHECKING:
    from barca.protocols import StepRuntime

BATCH_SECONDS = 0.05  # After this long, the rest of a batch goes back to be shared out again.


def serve(
    orders: int, replies: int, lifeline: int, tokens: int, out: int, err: int, *unread: int
) -> NoReturn:
    arm(lifeline)
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for fd in (orders, replies, lifeline, tokens, out, err, *unread):
        os.set_inheritable(fd, False)
    # A child that a step forks must not keep the coordinator from seeing this process end.
    os.register_at_fork(after_in_child=lambda: os.dup2(0, replies, inheritable=False))
    # The process that this was forked from may have lifted the limit, in `sys.flags` too.
    asked = sys._xoptions.get("int_max_str_digits") or os.environ.get("PYTHONINTMAXSTRDIGITS")
    sys.set_int_max_str_digits(int(asked or sys.int_info.default_max_str_digits))
    gc.freeze()
    worker = _Worker(Channel(orders, replies), tokens, Streams((out, err), unread))
    try:
        worker.serve()
    except EOFError:
        os._exit(0)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(1)


class _Worker:
    runtime: StepRuntime

    def __init__(self, channel: Channel, tokens: int, streams: Streams) -> None:
        self._channel, self._tokens, self._streams = channel, tokens, streams
        self._inbox: deque[Message] = deque()
        self._pid = os.getpid()
        self._has_timeout = False  # Of the batch in hand.

    def _next_message(self) -> Message:
        while not self._inbox:
            self._inbox += self._channel.receive()
        return self._inbox.popleft()

    def serve(self) -> None:
        has_runtime = False
        while (message := self._next_message()).kind is not Say.STOP:
            if message.kind is Say.WARM_UP:
                self._warm_up(message.body)
            elif message.kind is Say.CONTEXT:
                sys.path[:], pickled = message.body
                self._open(pickle.loads(pickled))
                has_runtime = True
            else:
                self._run(message.body, by_token=message.kind is Say.RUN_BY_TOKEN)
        self._streams.silence()
        if has_runtime:
            self.runtime.close()
        os.close(self._channel.writing)
        os._exit(0)

    def _warm_up(self, call: Call) -> None:
        for _ in resolve(call.function)(*call.arguments):
            if self._inbox or select.select([self._channel.reading], [], [], 0)[0]:
                return

    def _open(self, context: Context) -> None:
        atexit._clear()  # A forked worker has the coordinator's.
        host = Host(True, fan_out=self._fan_out, on_start=self._started, report=self._report)
        self.runtime = open_runtime(context, host)
        gc.freeze()
        gc.enable()

    def _started(self) -> None:
        if self._has_timeout:
            self._channel.send(Say.STARTED)

    def _report(self, stream: str, data: bytes) -> None:
        if os.getpid() == self._pid:  # A child that a step has forked has no channel.
            self._channel.send(Say.OUTPUT, (stream, data))

    def _run(self, batch: Batch, by_token: bool) -> None:
        send, left = self._channel.send, len(batch.jobs)
        if not self.runtime.can_run(batch):
            return send(Say.REFUSED)
        self._has_timeout = bool(batch.timeout)
        deadline = time.perf_counter() + BATCH_SECONDS
        for outcome in self.runtime.run(batch):
            if os.getpid() != self._pid:  # The step forked, and its child returned too.
                os._exit(0)
            left -= 1
            if is_retiring := not (self._streams.hand_over() and self.runtime.is_reusable):
                send(Say.RETIRING)
            # Asked before the outcome goes out, after which a token might be the next batch's.
            is_last = not left or (by_token and not take(self._tokens, 1))
            self._send_outcome(outcome)
            if is_last:
                return None
            if not batch.in_one_call and (is_retiring or time.perf_counter() > deadline):
                return send(Say.PAUSED)
        return None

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
        return self._next_message().body  # type: ignore[no-any-return]
