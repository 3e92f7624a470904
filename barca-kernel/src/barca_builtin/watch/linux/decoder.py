"""Turns one system call, while its caller waits, into entries of that caller's journal."""

from __future__ import annotations

import _socket
import os
import stat
from struct import pack, unpack

from .. import kinds
from ..folders import names_in
from ..journal import moves, status_of
from .calls import AT_FDCWD, Call
from .processes import Process

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

_SA_RESTART = 0x10000000
_SIG_IGN = 1


class Decoder:
    """Each action of `calls.CALLS` is a method."""

    def __init__(
        self, process: Process, tid: int, call: Call, arguments: Sequence[int], given: str
    ) -> None:
        self.process, self.tid, self.call, self.arguments = process, tid, call, arguments
        self.given = given  # The path, as the caller wrote it.

    def _absolute(self, given: str, folder_argument: int | None) -> str:
        if given.startswith("/"):
            return given
        folder = AT_FDCWD if folder_argument is None else _signed(self.arguments[folder_argument])
        start = os.readlink(f"/proc/{self.tid}/{'cwd' if folder == AT_FDCWD else f'fd/{folder}'}")
        return os.path.join(start, given) if given else start

    def _counted(self, absolute: str) -> str | None:
        owner = self.process.owner
        is_wanted = owner and owner.is_alive and absolute.startswith("/")  # Not a pipe.
        return owner.scope.counted_for_native_code(absolute) if owner and is_wanted else None

    def _path(self) -> str | None:
        return self._counted(self._absolute(self.given, self.call.folder))

    def _is_inside(self, path: str) -> bool:
        return bool(self.process.owner and self.process.owner.scope.is_inside(path))

    def _report(self, name: str, *details: object) -> None:
        self.process.report(name, self.process.pid, self.tid, *details)

    # Reading

    def open(self) -> None:
        assert self.call.flags is not None
        self._opened(_signed(self.arguments[self.call.flags]))

    def open_how(self) -> None:
        assert self.call.flags is not None
        self._opened(*unpack("Q", self.process.read(self.tid, self.arguments[self.call.flags], 8)))

    def create(self) -> None:
        self._opened(os.O_CREAT | os.O_WRONLY | os.O_TRUNC)

    def _opened(self, flags: int) -> None:
        if flags & os.O_TMPFILE == os.O_TMPFILE or not (path := self._path()):
            return
        status = status_of(path)
        is_folder = bool(status and stat.S_ISDIR(status[0]))
        if flags & os.O_DIRECTORY and not flags & os.O_PATH and self.process.is_python:
            # This is `opendir`. The calls that then list the folder are not sent here.
            self._report("listed", self.given, path, names_in(path))
        elif is_folder or flags & (os.O_PATH | os.O_DIRECTORY):
            if not self.process.is_python:
                self._looked(path, kinds.EXISTS)
        elif status or flags & os.O_CREAT or self._is_inside(path):
            self._report("opened", self.given, path, flags, status)

    def _looked(self, path: str | None, kind: str) -> None:
        if path and self._is_inside(path):
            self._report("looked", kind, path, status_of(path))

    def stat(self) -> None:
        self._looked(self._path(), kinds.TIME)

    def look(self) -> None:
        self._looked(self._path(), kinds.EXISTS)

    def read_link(self) -> None:
        path = self._path()
        self._looked(path, kinds.LINK if path and os.path.islink(path) else kinds.EXISTS)

    def list_folder(self) -> None:
        with open(f"/proc/{self.tid}/fdinfo/{_signed(self.arguments[0])}", "rb") as info:
            is_first_call = info.readline().split()[1] == b"0"  # The line is `pos: N`.
        if is_first_call and (path := self._counted(self._absolute("", 0))):
            self._report("listed", None, path, names_in(path))

    # Writing

    def make(self) -> None:
        if (path := self._path()) and not os.path.lexists(path):
            self._report("wrote", path, True, False, None)
        elif not self.process.is_python:
            self._looked(path, kinds.EXISTS)

    def link(self) -> None:
        """The source comes first, or in `linkat`, after the folder that it starts from."""
        if not (path := self._path()) or os.path.lexists(path):
            return
        self._report("wrote", path, False, False, None)
        has_folder = self.call.name == "linkat"
        given = os.fsdecode(self.process.text_at(self.tid, self.arguments[int(has_folder)]))
        if self.call.name.startswith("symlink"):
            given = os.path.join(os.path.dirname(path), given)
        source = self._absolute(given, 0 if has_folder else None)
        self._report("linked", os.path.normpath(source), path)

    def change(self) -> None:
        if (path := self._path()) and os.path.lexists(path):
            self._report("wrote", path, False, False, status_of(path))

    def rename(self) -> None:
        """The target's arguments follow the source's."""
        has_folders = self.call.folder is not None
        given = self.process.text_at(self.tid, self.arguments[3 if has_folders else 1])
        target = self._absolute(os.fsdecode(given), 2 if has_folders else None)
        source = self._absolute(self.given, self.call.folder)
        if not os.path.lexists(source):
            self.look()
        elif self._counted(source) or self._counted(target):
            for old, new in moves(source, target):
                self._report("moved", old, new, status_of(old), status_of(new))

    # Programs and the network

    def execute(self) -> None:
        path = self._absolute(self.given, self.call.folder)
        status = status_of(path)
        if not (status and stat.S_ISREG(status[0]) and status[0] & 0o111):
            return (
                self._looked(self._counted(path), kinds.EXISTS) if self._is_inside(path) else None
            )
        process = self.process
        process.is_python, process.has_executed, process.memory = False, True, None
        is_setuid = bool(status[0] & stat.S_ISUID) and os.stat(path).st_uid != process.uid
        if path.startswith("/proc/"):
            path = os.path.realpath(path.replace("/self/", f"/{self.tid}/", 1))
        return self._report("executed", path, status, is_setuid and _has_lost_privileges(self.tid))

    def connect(self) -> None:
        fd, address, size = self.arguments[:3]
        data = self.process.read(self.tid, address, min(_signed(size), 128))
        family, port = unpack("H", data[:2])[0], int.from_bytes(data[2:4], "big")
        if family == _socket.AF_UNIX:
            host, port = os.fsdecode(data[2:].partition(b"\0")[0]), 0
        elif family not in (_socket.AF_INET, _socket.AF_INET6):
            return
        # libc connects datagram sockets to look a name up, and to choose among its addresses.
        elif b"TCP" in os.getxattr(f"/proc/{self.tid}/fd/{_signed(fd)}", "system.sockprotoname"):
            host = _socket.inet_ntop(family, data[4:8] if family == _socket.AF_INET else data[8:24])
        else:
            return
        self._report("connected", kinds.CONNECTION, host, port)

    def bypass(self) -> None:
        self._report("unseen", os.readlink(f"/proc/{self.tid}/exe"))

    def start_session(self) -> None:
        """To have met the process is enough: the daemon that it forks will be known by it."""

    def handle_signal(self) -> None:
        """Have the calls that `SIGCHLD` interrupts start again.

        A signal interrupts a call that waits for the supervisor. A program does not expect that of
        `stat`: in `work & test -f x`, a shell would find no file. Python has its own remedy.
        """
        if (address := self.arguments[1]) and not self.process.is_python:
            handler, flags = unpack("QQ", self.process.read(self.tid, address, 16))
            if handler > _SIG_IGN and not flags & _SA_RESTART:
                self.process.write(address + 8, pack("Q", flags | _SA_RESTART))


def _signed(argument: int) -> int:
    """An `int` of C. The upper half of its register may hold anything."""
    return (argument + 0x80000000 & 0xFFFFFFFF) - 0x80000000


def _has_lost_privileges(tid: int) -> bool:
    """The supervisor was started before the filter, so it shows how the worker was then."""
    flags = []
    for process in tid, "self":
        with open(f"/proc/{process}/status", "rb") as status:
            flags.append(b"\nNoNewPrivs:\t1" in status.read())
    return flags == [True, False]
