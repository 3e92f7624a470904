"""Which paths can be a step's reads and writes, and which are the system's, Python's or Barca's."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

_SYSTEM = ("/proc/", "/sys/", "/dev/", "/usr/lib/", "/usr/share/zoneinfo/", "/etc/ssl/")
_SYSTEM_FILES = ("/etc/localtime", "/etc/mime.types", "/etc/os-release", "/etc/timezone")
_PYTHONS = ("/site-packages/", "/dist-packages/", "/lib/python3")
# What programs and native libraries open in order to run at all. Each is the start of a path.
_PLUMBING = """
    /lib/ /lib32/ /lib64/ /bin/ /sbin/ /usr/lib /usr/bin/ /usr/sbin/ /usr/include/ /usr/share/
    /usr/local/lib /usr/local/include/ /usr/local/share/fonts /nix/store/ /snap/ /var/cache/
    /var/lib/sss/ /var/lib/libuuid/
    /run/systemd/ /run/utmp /var/run/utmp /tmp/hsperfdata_ /etc/ld.so /etc/ld-musl
    /etc/nsswitch.conf /etc/passwd /etc/group /etc/shadow /etc/host /etc/resolv.conf /etc/gai.conf
    /etc/services /etc/protocols /etc/locale /etc/pki/ /etc/crypto-policies/ /etc/fonts /etc/mtab
    /etc/selinux/ /etc/alternatives/ /etc/terminfo /etc/inputrc /etc/profile /etc/bash /etc/magic
    /etc/gitconfig /etc/gitattributes /etc/python /etc/perl /etc/java /etc/machine-id /etc/gss/
""".split()


def text_of(path: Any) -> str | None:
    """None for a file descriptor, and for what is not a path at all."""
    try:
        return path if type(path) is str else os.fsdecode(path)
    except TypeError:
        return None


def _absolute(path: Any) -> str | None:
    try:
        if (text := text_of(path)) is None:
            return None
        # `..` after a symbolic link does not undo it, so only the system can shorten that.
        head, up, tail = text.rpartition("..")
        if up and head[-1:] in ("", os.sep) and tail[:1] in ("", os.sep):
            text = os.path.realpath(head + up) + tail
        elif not text.startswith(os.sep):
            text = os.getcwd().removesuffix(os.sep) + os.sep + text
        return os.path.normpath(text)
    except (ValueError, OSError):
        return None


class Scope:
    def __init__(self, root: str, libraries: Sequence[str], own: Sequence[str] = ()) -> None:
        """`libraries` are the worker's, and `own` those that only this process has."""
        self.root = root
        prefixes = {sys.prefix, sys.base_prefix} - {"/usr", "/usr/local"}
        self.libraries = (*libraries, *own)  # Prefixes of the files that are not project code.
        self._inside = os.path.join(root, "")
        self._barca = self._inside + ".barca/"
        self._never = (self._barca, *self.libraries)
        self.hidden_at_home = os.path.expanduser("~") + "/."
        self.opened_at_home: set[str] = set()  # Hidden files that the project's own code opens.
        self._foreign = (
            self.hidden_at_home,
            *_SYSTEM,
            *_SYSTEM_FILES,
            *[p + "/" for p in prefixes],
        )
        self._plumbing = (*_PLUMBING, *self._foreign)
        starts = [s for s in (*_PLUMBING, *_SYSTEM) if not self._inside.startswith(s)]
        self._left_out = (*starts, *libraries, self._barca)

    def is_left_out(self, given: str) -> bool:
        """A quick test for most of the paths that native code never counts.

        It gives the same answer in each of a worker's processes, and in their supervisor.
        """
        is_a_library = "/site-packages/" in given.removeprefix(self.root)
        return (is_a_library or given.startswith(self._left_out)) and "/../" not in given

    def is_project_code(self, file: str) -> bool:
        return not file.startswith(self.libraries) and not file.startswith("<frozen")

    def is_inside(self, absolute: str) -> bool:
        return absolute.startswith(self._inside) or absolute == self.root

    def counted(self, path: Any) -> str | None:
        """The absolute form of a path, unless it is Barca's, Python's or a library's."""
        if (absolute := _absolute(path)) is None:
            return None
        as_folder = absolute + os.sep
        if "__pycache__" in as_folder.removeprefix(self.root) or as_folder.startswith(self._never):
            return None
        is_foreign = not as_folder.startswith(self._inside) and as_folder.startswith(self._foreign)
        return None if is_foreign and absolute not in self.opened_at_home else absolute

    def counted_for_native_code(self, path: str) -> str | None:
        """Native code cannot say what it opens for its own ends, so more is left out."""
        if not (absolute := self.counted(path)):
            return None
        below = (absolute + os.sep).removeprefix(self.root)
        if any(map(below.__contains__, _PYTHONS)):  # Those of another environment.
            return None
        if self.is_inside(absolute):
            return absolute
        name = os.path.basename(absolute)
        is_code = name.endswith(".so") or ".so." in name or name == "pyvenv.cfg"
        return None if is_code or absolute.startswith(self._plumbing) else absolute
