"""The system calls that are watched, with their numbers on x86-64 and on arm64."""

from __future__ import annotations

import os

AT_FDCWD = -100
SIGCHLD = 17


class Call:
    """`action` is the method of `Decoder` that takes it. The rest says which argument is what."""

    def __init__(
        self,
        name: str,
        x86_64: int,
        aarch64: int | None,
        action: str,
        path: int | None = None,
        folder: int | None = None,
        flags: int | None = None,
    ) -> None:
        self.name, self.action = name, action
        self.numbers = {"x86_64": x86_64, "aarch64": aarch64}
        self.path = path
        self.folder = folder  # The descriptor that a relative path starts from.
        self.flags = flags


CALLS = (
    Call("openat", 257, 56, "open", path=1, folder=0, flags=2),
    Call("openat2", 437, 437, "open_how", path=1, folder=0, flags=2),
    Call("open", 2, None, "open", path=0, flags=1),
    Call("creat", 85, None, "create", path=0),
    Call("newfstatat", 262, 79, "stat", path=1, folder=0, flags=3),
    Call("statx", 332, 291, "stat", path=1, folder=0, flags=2),
    Call("stat", 4, None, "stat", path=0),
    Call("lstat", 6, None, "stat", path=0),
    Call("faccessat", 269, 48, "look", path=1, folder=0),
    Call("faccessat2", 439, 439, "look", path=1, folder=0),
    Call("access", 21, None, "look", path=0),
    Call("chdir", 80, 49, "look", path=0),
    Call("readlinkat", 267, 78, "read_link", path=1, folder=0),
    Call("readlink", 89, None, "read_link", path=0),
    Call("getdents64", 217, 61, "list_folder"),
    Call("getdents", 78, None, "list_folder"),
    Call("execve", 59, 221, "execute", path=0),
    Call("execveat", 322, 281, "execute", path=1, folder=0),
    Call("mkdirat", 258, 34, "make", path=1, folder=0),
    Call("mkdir", 83, None, "make", path=0),
    Call("mknodat", 259, 33, "make", path=1, folder=0),
    Call("mknod", 133, None, "make", path=0),
    Call("linkat", 265, 37, "link", path=3, folder=2),
    Call("link", 86, None, "link", path=1),
    Call("symlinkat", 266, 36, "link", path=2, folder=1),
    Call("symlink", 88, None, "link", path=1),
    Call("unlinkat", 263, 35, "change", path=1, folder=0),
    Call("unlink", 87, None, "change", path=0),
    Call("rmdir", 84, None, "change", path=0),
    Call("truncate", 76, 45, "change", path=0),
    Call("renameat", 264, 38, "rename", path=1, folder=0),
    Call("renameat2", 316, 276, "rename", path=1, folder=0),
    Call("rename", 82, None, "rename", path=0),
    Call("connect", 42, 203, "connect"),
    Call("rt_sigaction", 13, 134, "handle_signal"),
    Call("setsid", 112, 157, "start_session"),
    Call("io_uring_setup", 425, 425, "bypass"),
)
# What Python's taps see better in a Python process, where they know who is asking.
QUESTIONS = frozenset({"stat", "look", "read_link", "list_folder"})


class Machine:
    def __init__(self, name: str, audit_arch: int, seccomp: int) -> None:
        self.audit_arch = audit_arch  # How seccomp names the calling convention.
        self.seccomp = seccomp  # The number of that call.
        self.calls = {n: call for call in CALLS if (n := call.numbers[name]) is not None}


MACHINES = {
    "x86_64": Machine("x86_64", 0xC000003E, 317),
    "aarch64": Machine("aarch64", 0xC00000B7, 277),
}
BRK_IN_32_BITS = 45  # On both i386 and arm. Such a program is only noticed, by this call.


def this_machine() -> Machine | None:
    return MACHINES.get(os.uname().machine)
