"""The process that answers a filter. It notes each call and lets it go ahead, and refuses none.

It lives for as long as any process is under the filter, since their calls would fail without it.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import os
import select
import sys
from contextlib import suppress
from fcntl import ioctl
from struct import Struct, unpack
from struct import error as _StructError

from ..journal import Journal
from . import messages
from .calls import QUESTIONS, this_machine
from .decoder import Decoder
from .messages import MESSAGES
from .processes import Process, Processes, open_memory

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from .calls import Call

_CHANNEL = 3
_RECEIVE, _SEND, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
_SYNC_WAKE_UP = 1  # From Linux 6.6: stay on the caller's core.
_CONTINUE = 1
# Both are `struct seccomp_notif`: as `_take` takes it, and with its id and only two arguments.
_NOTIFICATION, _HEAD = Struct("8xI4xiIQ6Q"), Struct("QI4xiI8xQQ")
_ANSWER = Struct("Q8xiI")  # `struct seccomp_notif_resp`: an id, an error and flags.
_GO_AHEAD, _HEARD = (0, _CONTINUE), (-messages.HEARD, 0)
_FUNCTION_BYTES = 256
_GLANCE_MS = 250


def main() -> None:
    if os.fork():
        os._exit(0)
    worker, own_open = map(int, sys.argv[2:])
    _detach()
    channel = _socket.socket(fileno=_CHANNEL)
    try:
        open_memory(worker).close()
    except OSError as error:
        channel.send(f"the supervisor may not read a worker's memory: {error.strerror}".encode())
        return
    channel.send(b"ready")
    rights = channel.recvmsg(64, _socket.CMSG_SPACE(4))[1]
    channel.close()
    if rights:
        Supervisor(unpack("i", rights[0][2])[0], own_open).run()


def _detach() -> None:
    """It holds nothing of the worker's, and what ends Barca does not end it."""
    os.setsid()
    os.chdir("/")
    for number in _signal.SIGHUP, _signal.SIGINT, _signal.SIGTERM, _signal.SIGQUIT:
        _signal.signal(number, _signal.SIG_IGN)
    null = os.open(os.devnull, os.O_RDWR)
    for fd in range(3):
        os.dup2(null, fd)
    for fd in map(int, os.listdir("/proc/self/fd")):
        if fd > _CHANNEL:
            with suppress(OSError):
                os.close(fd)


class Supervisor:
    def __init__(self, listener: int, own_open: int) -> None:
        machine = this_machine()
        assert machine
        self._listener, self._machine = listener, machine
        self._own_open = range(own_open, own_open + _FUNCTION_BYTES)
        self._processes = Processes()
        numbers = {call.name: number for number, call in machine.calls.items()}
        self._openat, self._execve = numbers["openat"], numbers["execve"]
        self._server = 0  # The thread whose turn it is.
        self._in_hand: int | None = None  # The id of the call that it is busy with.

    def run(self) -> None:
        """Until no process is left under the filter.

        A file system may keep the serving thread waiting, even on a program that is under the
        filter, as with FUSE. Another thread then takes over.
        """
        with suppress(OSError):
            ioctl(self._listener, _SET_FLAGS, _SYNC_WAKE_UP)
        ending = select.poll()
        ending.register(self._listener, 0)
        _thread.start_new_thread(self._serve, (self._server,))
        earlier = None
        while not ending.poll(_GLANCE_MS):
            if earlier is not None and earlier == self._in_hand:
                self._server, self._in_hand = self._server + 1, None
                _thread.start_new_thread(self._serve, (self._server,))
            earlier = self._in_hand
            self._processes.sweep()
        os._exit(0)

    def _serve(self, turn: int) -> None:
        # `ioctl` is much slower with a buffer that it may not change.
        empty = bytes(_NOTIFICATION.size)
        listener, notification, answer = self._listener, bytearray(empty), bytearray(_ANSWER.size)
        while turn == self._server:
            try:
                notification[:] = empty
                ioctl(listener, _RECEIVE, notification)
                id, tid, number, arch, first, second = _HEAD.unpack_from(notification)
                self._in_hand = id
                if number == self._openat:
                    is_routine = self._opens_a_system_file(tid, second)
                else:
                    is_routine = number == self._execve and self._misses_a_program(tid, first)
                if is_routine and arch == self._machine.audit_arch:
                    is_message = False
                else:
                    is_message = self._take(*_NOTIFICATION.unpack(notification))
                self._in_hand = None
                _ANSWER.pack_into(answer, 0, id, *(_HEARD if is_message else _GO_AHEAD))
                ioctl(listener, _SEND, answer)
            except FileNotFoundError:  # A signal took the call back, or ended its process.
                pass
            except BaseException:  # The steps then fail, where they would otherwise wait for ever.
                os._exit(1)

    def _opens_a_system_file(self, tid: int, address: int) -> bool:
        """A quick test for the thirty or so files that every program opens as it starts."""
        process = self._processes.by_thread.get(tid)
        if not (process and process.owner):
            return False
        return process.short_path_at(address).startswith(process.owner.routine)

    def _misses_a_program(self, tid: int, address: int) -> bool:
        """The same for the folders of `PATH` that are tried in vain, outside the project."""
        process = self._processes.by_thread.get(tid)
        if not (process and process.owner):
            return False
        path = process.short_path_at(address)
        is_outside = path.startswith(b"/") and not path.startswith(process.owner.root)
        return is_outside and not os.access(path, os.F_OK, effective_ids=True)

    def _take(self, tid: int, number: int, arch: int, caller: int, *arguments: int) -> bool:
        """Note one call. True if it was a message, and so is not to go ahead."""
        process = None
        try:
            process = self._processes.by_thread.get(tid) or self._processes.meet(tid)
            if arch != self._machine.audit_arch:
                process.report("unseen", process.pid, tid, os.readlink(f"/proc/{tid}/exe"))
                return False
            # By a rare chance its libc is just where the worker's is, so its questions pass.
            if process.has_executed and not process.is_python and caller in self._own_open:
                process.report("unseen", process.pid, tid, os.readlink(f"/proc/{tid}/exe"))
            return self._decode(process, tid, self._machine.calls[number], arguments)
        except PermissionError:
            if process:
                process.report("unseen", process.pid, tid, "")
        except (OSError, ValueError, OverflowError, IndexError, _StructError):
            pass  # The process has gone, or the call is a bad one and will fail by itself.
        return False

    def _decode(self, process: Process, tid: int, call: Call, arguments: Sequence[int]) -> bool:
        if process.is_python and call.action in QUESTIONS:
            return False
        given, owner = "", process.owner
        if call.path is not None:
            given = os.fsdecode(process.text_at(tid, arguments[call.path]))
            if given.startswith(MESSAGES):
                return self._hear(process, given.removeprefix(MESSAGES))
            is_left_out = not owner or owner.scope.is_left_out(given)
            if is_left_out and call.action not in ("execute", "rename"):
                return False
        getattr(Decoder(process, tid, call, arguments, given), call.action)()
        return False

    def _hear(self, process: Process, message: str) -> bool:
        if message == messages.PYTHON:
            process.is_python = True
        elif message.startswith(messages.JOURNAL):
            if not (journal := Journal.at(message.removeprefix(messages.JOURNAL))):
                return False
            self._processes.adopt(process, journal)
        return True
