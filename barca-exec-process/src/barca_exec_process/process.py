"""The coordinator's side of a worker: starting it, reading its output, and ending it."""

from __future__ import annotations

import os
import select
import signal
import sys
import time
from _pickle import dumps as plain_dumps
from contextlib import suppress

from barca.jobs import SECRET, SECRETS_PIPE, Context
from barca_exec_process.channel import Channel, Message, Say
from barca_exec_process.tokens import StartTokens

_ours: set[int] = set()  # The coordinator's ends of all pipes. No child may keep them open.
_HASH_SEED = "PYTHONHASHSEED"
_SIGNALS = {-number: number.name for number in signal.Signals}


def _close_ours() -> None:
    while _ours:
        with suppress(OSError):
            os.close(_ours.pop())


os.register_at_fork(after_in_child=_close_ours)


def can_fork() -> bool:
    """A fork is safe only in a process with one thread, and only Linux can tell.

    Workers that were forked with numpy loaded would all draw the same random numbers.
    """
    if sys.platform != "linux" or "numpy" in sys.modules:
        return False
    return len(os.listdir("/proc/self/task")) == 1


class ProcessWorker:
    """A process that leads its own session, so that it can be ended with all of its children."""

    def __init__(self, fork: bool = False, fixed_hashes: bool = False) -> None:
        # A seed that the user has set is the coordinator's too, and so a fork's.
        seed = {_HASH_SEED: "0"} if fixed_hashes and not os.environ.get(_HASH_SEED) else {}
        self._has_fixed_hashes = fixed_hashes or bool(os.environ.get(_HASH_SEED))
        self._born = 0.0  # When it was given its project.
        self._setup = ""
        self.token: str | None = None
        tokens = StartTokens()
        self.start_tokens: StartTokens | None = tokens
        orders, replies, lifeline, deaths, out, err = (os.pipe() for _ in range(6))
        # The worker holds the reading ends of its own output, to see when that has been taken.
        theirs = [
            orders[0],
            replies[1],
            lifeline[0],
            os.dup(tokens.reading),
            deaths[1],
            out[1],
            err[1],
            os.dup(out[0]),
            os.dup(err[0]),
        ]
        secrets = os.pipe()  # A step's children open it by its name, which it has on Linux.
        self._fds = [
            *secrets,
            orders[1],
            replies[0],
            lifeline[1],
            deaths[0],
            out[0],
            err[0],
            tokens.reading,
            tokens.writing,
        ]
        _ours.update(self._fds)
        self.channel = Channel(replies[0], orders[1])
        self.streams = {out[0]: "stdout", err[0]: "stderr"}
        self._secrets = secrets[0]
        self.watched = [replies[0], *self.streams, self._secrets]
        self._deaths = deaths[0]  # It has the exit status of a fork that died, if one did.
        for fd in *self.watched, self._deaths:
            os.set_blocking(fd, False)
        try:
            self.pid = (
                _fork(theirs) if fork and not seed else _spawn(theirs, {**os.environ, **seed})
            )
        except BaseException:
            self._release()
            raise
        finally:
            for fd in theirs:
                os.close(fd)

    def send(self, kind: Say, body: object = None) -> None:
        with suppress(BrokenPipeError):  # `read` reports the death.
            self.channel.send(kind, body)

    def can_use(self, context: Context) -> bool:
        """After an edit it still can, since it keeps a process that has only the libraries."""
        if context.wants_fixed_hashes and not self._has_fixed_hashes:
            return False
        return self.token is None or self._has(context) or "" != context.setup == self._setup

    def _has(self, context: Context) -> bool:
        return self.token == context.token and self._born >= context.born_after

    def use(self, context: Context) -> None:
        """Give the worker its project, unless it has that."""
        if not self._has(context):
            self.token, self._setup, self._born = context.token, context.setup, time.monotonic()
            dumps = plain_dumps
            if context.extra_plugins:  # These may be instances of local classes.
                from cloudpickle import dumps  # type: ignore[no-redef]
            pipe = f"{os.fstat(self._secrets).st_ino} /proc/{os.getpid()}/fd/{self._secrets}"
            context = context._replace(environ={**context.environ, SECRETS_PIPE: pipe})
            self.send(Say.CONTEXT, (context.path, dumps(context)))

    def read(self, readable: set[int]) -> list[Message]:
        """Its messages and its output, in the order that they happened.

        A worker ends no job while its output is unread. So with all replies taken first, the
        output belongs to the job that is then current.
        """
        streams = [fd for fd in self.streams if fd in readable]
        try:
            messages: list[Message] = []
            with suppress(BlockingIOError):
                messages += self.channel.receive()
                while streams:
                    messages += self.channel.receive()
        except EOFError:
            return self._after_secrets(messages) + self.last_words()
        return self._after_secrets(messages + self._output(streams) if streams else messages)

    def _after_secrets(self, messages: list[Message]) -> list[Message]:
        """Secrets are read last and given first, so that none comes after a text that holds it."""
        try:
            return [Message(Say.OUTPUT, (SECRET, os.read(self._secrets, 65536))), *messages]
        except BlockingIOError:
            return messages

    def _output(self, streams: list[int]) -> list[Message]:
        found: list[Message] = []
        for fd in streams:
            with suppress(BlockingIOError):
                if data := os.read(fd, 65536):
                    found.append(Message(Say.OUTPUT, (self.streams[fd], data)))
                elif fd in self.watched:  # The step closed it.
                    self.watched.remove(fd)
        return found

    def last_words(self) -> list[Message]:
        """Kill it, and return its unread output and how it ended."""
        self._signal()
        status = 0
        with suppress(ChildProcessError):
            status = os.waitpid(self.pid, 0)[1]
        with suppress(BlockingIOError, IndexError):
            status = int(os.read(self._deaths, 64).split()[0])
        output = self._after_secrets(self._output(list(self.streams)))
        self._release()
        code = os.waitstatus_to_exitcode(status)
        why = f"exited with code {code}"
        if code < 0:
            why = f"was killed by {_SIGNALS.get(code, f'signal {-code}')}"
        return [*output, Message(Say.DIED, f"its worker {why}")]

    def _signal(self) -> None:
        for pid in _descendants(self.pid):
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        for send in (os.killpg, os.kill):  # It may not have made its group yet.
            with suppress(OSError):
                send(self.pid, signal.SIGKILL)

    def _release(self) -> None:
        while self._fds:  # Interrupted and called again, it closes none twice.
            _ours.discard(fd := self._fds.pop())
            os.close(fd)

    @property
    def is_open(self) -> bool:
        return bool(self._fds)

    def is_alive(self) -> bool:
        poll = select.poll()
        poll.register(self.channel.reading, select.POLLIN)
        return self.is_open and not poll.poll(0)  # An idle worker has nothing to say.

    def stop(self, patience: float = 0, wait: bool = True) -> bool:
        """Kill it and its children, after `patience` seconds. True if it has ended by itself.

        A caller that is about to exit need not `wait` for its memory to be freed.
        """
        if not self._fds:
            return True
        ending = select.poll()
        ending.register(self.channel.reading, select.POLLIN)
        if has_ended := bool(patience and ending.poll(patience * 1000)):
            if wait:  # It is waiting for its forks, which would otherwise be left as zombies.
                self._wait()
            with suppress(OSError):
                os.killpg(self.pid, signal.SIGKILL)
        else:
            self._signal()
        self._release()
        if wait and not has_ended:
            self._wait()
        return has_ended

    def _wait(self) -> None:
        with suppress(ChildProcessError):
            os.waitpid(self.pid, 0)


def _descendants(pid: int) -> list[int]:
    """On Linux, also the children that have left the worker's process group."""
    found = [pid]
    for parent in found:
        with suppress(OSError):
            for thread in os.listdir(f"/proc/{parent}/task"):
                with open(f"/proc/{parent}/task/{thread}/children") as children:
                    found += map(int, children.read().split())
    return found[1:]


def _fork(fds: list[int]) -> int:
    sys.stdout.flush()
    sys.stderr.flush()
    if pid := os.fork():
        return pid
    try:
        os.setsid()
        from barca_exec_process.worker import serve

        serve(*fds, is_forked=True)
    finally:
        os._exit(1)


def _spawn(fds: list[int], environ: dict[str, str]) -> int:
    numbers = [max(fds) + 1 + place for place in range(len(fds))]
    # Some builds of Python lack posix_spawn's own `setsid`.
    code = (
        f"import os, sys; os.setsid(); sys.path[:] = {list(map(str, sys.path))!a}; "
        f"from barca_exec_process.worker import serve; serve(*{numbers})"
    )
    return os.posix_spawn(
        sys.executable,
        [sys.executable, "-P", "-c", code],
        environ,
        file_actions=[(os.POSIX_SPAWN_DUP2, *pair) for pair in zip(fds, numbers, strict=True)],
        setsigmask=(),
    )
