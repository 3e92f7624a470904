"""Starts a supervisor, and puts this process under the filter. That cannot be undone."""

from __future__ import annotations

import _socket
import ctypes
import errno
import os
import sys
from contextlib import closing, suppress
from functools import partial
from struct import Struct, pack

from . import bpf
from .calls import Machine, this_machine

_SET_MODE_FILTER = 1
# All threads; no slower speculation, since this is no sandbox; a listener; errors as numbers.
_FLAGS = 1 | 4 | 8 | 16
_WAIT_KILLABLE_RECV = 32  # From Linux 5.19.
_SET_NO_NEW_PRIVS, _GET_NO_NEW_PRIVS = 38, 39
# Where libc asks about a path. Older versions have the `__` names in place of the plain ones.
_ASKING = """stat lstat fstatat __xstat __lxstat __fxstatat statx access faccessat chdir readlink
    getdents64 readdir""".split()
_PATIENCE = 60
_START = (
    "import sys; package = sys.modules['_barca_watch'] = type(sys)('_barca_watch'); "
    "package.__path__ = sys.argv[1:2]; from _barca_watch.linux.supervisor import main; main()"
)
CHANNEL = 3  # The supervisor's descriptor of the socket that it is started with.
_REASONS = {
    errno.EINVAL: "this kernel is older than Linux 5.8, or has no seccomp notifications",
    errno.EBUSY: "another supervisor already watches this process",
}


class Refused(Exception):
    """Why the system calls cannot be watched here. The process is as it was."""


def install() -> None:
    if not (machine := this_machine()) or sys.maxsize < 1 << 32:
        raise Refused("that needs a 64-bit Python on x86-64 or arm64")
    libc = ctypes.PyDLL(None, use_errno=True)  # Its calls keep the GIL.
    try:
        with closing(_start_supervisor(_address(libc, "open"))) as channel:
            if (answer := channel.recv(4096)) != b"ready":
                raise Refused(answer.decode() or "the supervisor did not start")
            _load(libc, machine, channel)
    except OSError as error:
        if not error.errno and not isinstance(error, TimeoutError):
            raise
        raise Refused(_REASONS.get(error.errno or 0, f"the system refuses: {error}")) from error


def _address(libc: ctypes.PyDLL, name: str) -> int:
    return ctypes.cast(getattr(libc, name, 0), ctypes.c_void_p).value or 0


def _start_supervisor(own_open: int) -> _socket.socket:
    """It leaves at once for a session of its own, so that no step has it for a child."""
    ours, theirs = _socket.socketpair()
    with closing(theirs):
        package = os.path.dirname(os.path.dirname(__file__))
        words = [sys.executable, "-I", "-S", "-c", _START, package, str(os.getpid()), str(own_open)]
        actions = [(os.POSIX_SPAWN_DUP2, theirs.fileno(), CHANNEL)]
        first = os.posix_spawn(sys.executable, words, os.environ, file_actions=actions)
    with suppress(ChildProcessError):  # A step may have chosen to ignore `SIGCHLD`.
        os.waitpid(first, 0)
    ours.settimeout(_PATIENCE)
    return ours


def _load(libc: ctypes.PyDLL, machine: Machine, channel: _socket.socket) -> None:
    code = bpf.program(machine, sorted({_address(libc, name) for name in _ASKING} - {0}))
    instructions = ctypes.create_string_buffer(code)
    described = pack("HP", len(code) // 8, ctypes.addressof(instructions))
    seccomp = partial(libc.syscall, ctypes.c_long(machine.seccomp), _SET_MODE_FILTER)
    # The kernel checks the flags before it finds that there is no program.
    seccomp(_FLAGS | _WAIT_KILLABLE_RECV, None)
    flags = _FLAGS | _WAIT_KILLABLE_RECV * (ctypes.get_errno() != errno.EINVAL)
    channel.settimeout(None)
    load = partial(seccomp, flags, described)
    problem = _hand_over(load, channel, b"privileged")
    if problem == errno.EACCES:  # Only root may leave setuid programs their power.
        zeros = [ctypes.c_ulong(0)] * 3
        libc.prctl(_SET_NO_NEW_PRIVS, ctypes.c_ulong(1), *zeros)
        problem = _hand_over(load, channel, b"unprivileged")
    if problem:
        raise OSError(problem, os.strerror(problem))


def _hand_over(load: partial[int], channel: _socket.socket, note: bytes) -> int:
    """Load the filter and send its listener to the supervisor. Returns the error's number, if any.

    No Python code may run between the two: a thread that took the GIL and opened a file would
    wait for the supervisor, which would wait for the listener. So they are one chain of iterators.
    """
    from itertools import starmap, tee

    sent, kept = tee(starmap(load, [()]))
    rights = zip(
        [_socket.SOL_SOCKET], [_socket.SCM_RIGHTS], map(Struct("i").pack, sent), strict=False
    )
    with suppress(OSError):  # There is no listener to send.
        next(map(channel.sendmsg, [[note]], zip(rights, strict=False)))
    if (listener := next(kept)) < 0:
        return ctypes.get_errno()
    os.close(listener)  # Or calls would wait for ever on a supervisor that has died.
    return 0
