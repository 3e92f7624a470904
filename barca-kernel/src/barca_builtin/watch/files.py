"""Taps on Python's use of files: audit events, and wrappers for what has no event or an unclear one."""

from __future__ import annotations

import io
import os
import sys
from contextlib import suppress
from contextvars import ContextVar
from types import CodeType

from . import kinds
from .asking import asker, is_by_the_project, is_plumbing
from .listener import Listener, listening
from .scope import text_of
from .wrapping import wrap_function, wrap_method

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from contextlib import ExitStack
    from types import FrameType
    from typing import Any

_QUESTIONS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("exists", "lexists", "isfile", "isdir", "is_file", "is_dir"), (kinds.EXISTS,)),
    **dict.fromkeys(("access", "islink", "is_symlink", "which"), (kinds.EXISTS,)),
    **dict.fromkeys(("getmtime", "getctime", "modified"), (kinds.TIME,)),
    **dict.fromkeys(("getsize", "size"), (kinds.SIZE,)),
    "cmp": (kinds.FILE,),
}
_WRITING = os.O_WRONLY | os.O_RDWR
_opening_in: ContextVar[int | None] = ContextVar(
    "opening_in", default=None
)  # Its event omits this.
_scanned_by_descriptor: dict[str, None] = {}  # Their entries do not say which folder they are in.
_lstat, _readlink = os.lstat, os.readlink


def install(stack: ExitStack) -> None:
    for name in ("stat", "lstat", "access", "readlink"):
        wrap_function(stack, os, name, _asking)
    wrap_function(stack, os, "fstat", _asking_by_descriptor)
    wrap_function(stack, os, "open", _opening)
    wrap_method(stack, os.DirEntry, "stat", _asking_an_entry)
    wrap_method(stack, io.FileIO, "truncate", _truncating)


def _path_of(fd: int) -> str:
    try:
        if sys.platform == "linux":
            return os.path.join("/proc", _readlink(f"/proc/self/fd/{fd}"))  # A pipe has no path.
        import fcntl

        return os.fsdecode(fcntl.fcntl(fd, fcntl.F_GETPATH, bytes(1024)).partition(b"\0")[0])
    except OSError:
        return os.devnull


def _located(path: Any, folder_fd: Any = None) -> Any:
    """A path that may be given as a descriptor, or from one."""
    if isinstance(path, int):
        return _path_of(path)
    if not isinstance(folder_fd, int) or folder_fd < 0:
        return path
    try:
        return os.path.join(_path_of(folder_fd), os.fsdecode(path))
    except TypeError:  # The call itself says what is wrong.
        return os.devnull


def _fields(frame: FrameType) -> list[str]:
    """Which parts of a `stat` result a function's code mentions."""
    codes = [frame.f_code]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    names = {name for code in codes for name in code.co_names}
    times = any(name.startswith(("st_mtime", "st_ctime")) for name in names)
    return [kinds.SIZE] * ("st_size" in names) + [kinds.TIME] * times


def _asked(listener: Listener, name: str, locate: Callable[[], Any]) -> None:
    if found := asker(listener, name):
        frame, function = found
        whole = function in ("stat", "lstat") and (_fields(frame) or [kinds.SIZE, kinds.TIME])
        for kind in [kinds.LINK] if name == "readlink" else whole or _QUESTIONS.get(function, ()):
            listener.read_path(kind, locate())
    elif listener.is_program and not is_plumbing(""):  # Its libraries are part of the program.
        with listener.quiet():
            path = listener.scope.counted(locate())
            is_in_vain = path and listener.scope.is_inside(path) and not os.path.lexists(path)
        if is_in_vain:
            listener.read_path(kinds.EXISTS, path)


def _asking(original: Any) -> Any:
    name = original.__name__

    def ask(path: Any, *arguments: Any, **options: Any) -> Any:
        if listener := listening():
            _asked(listener, name, lambda: _located(path, options.get("dir_fd")))
        return original(path, *arguments, **options)

    return ask


def _asking_by_descriptor(original: Any) -> Any:
    """The file is open, so only its time is news."""

    def fstat(fd: Any) -> Any:
        if (listener := listening()) and (found := asker(listener, "fstat")):
            if found[1] == "fstat" and kinds.TIME in _fields(found[0]):
                listener.read_path(kinds.TIME, _located(fd))
        return original(fd)

    return fstat


def _asking_an_entry(original: Any) -> Any:
    def stat(entry: os.DirEntry[Any], /, **options: Any) -> Any:
        if listener := listening():
            _asked(listener, "stat", lambda: _entry_path(entry))
        return original(entry, **options)

    return stat


def _entry_path(entry: os.DirEntry[Any]) -> Any:
    for folder in reversed(list(_scanned_by_descriptor)) if entry.path == entry.name else ():
        with suppress(OSError):
            if _lstat(path := os.path.join(folder, entry.name)).st_ino == entry.inode():
                return path
    return entry.path


def _opening(original: Any) -> Any:
    def open(*arguments: Any, **options: Any) -> Any:
        token = _opening_in.set(options.get("dir_fd"))
        try:
            return original(*arguments, **options)
        finally:
            _opening_in.reset(token)

    return open


def _truncating(original: Any) -> Any:
    """A file that is open for appending is then no longer one that is only appended to."""

    def truncate(file: io.FileIO, /, *size: Any) -> Any:
        if "a" in file.mode and not file.closed and (listener := listening()):
            _change(listener, file.fileno())
        return original(file, *size)

    return truncate


def _announce(listener: Listener, path: Any) -> None:
    if listener.is_supervised and (given := text_of(path)) is not None:
        if not listener.scope.is_left_out(given):
            listener.announce(given)


def _note_if_hidden_at_home(listener: Listener, path: Any) -> None:
    """Libraries keep caches and tokens there, but what the project opens itself is its input."""
    scope, text = listener.scope, text_of(path)
    if text and text.startswith(scope.hidden_at_home) and is_by_the_project(listener):
        scope.opened_at_home.add(os.path.normpath(text))


def _open(listener: Listener, path: Any, _mode: Any, flags: int) -> None:
    if isinstance(path, int):
        return
    folder_fd = _opening_in.get()
    if (flags & _WRITING or not listener.paused.get()) and not is_plumbing(path):
        located = _located(path, folder_fd)
        _note_if_hidden_at_home(listener, located)
        listener.opened(located, flags)
    if folder_fd != kinds.OWN_READ:
        _announce(listener, path)  # Last, since reporting the read may open files too.


def _list(listener: Listener, path: Any) -> None:
    path = "." if path is None else path
    if not listener.paused.get() and not is_plumbing(path):
        listener.read_path(kinds.LISTING, folder := _located(path or "."))
        if isinstance(path, int):
            _scanned_by_descriptor.pop(folder, None)
            _scanned_by_descriptor[folder] = None
    _announce(listener, path)


def _make_folder(listener: Listener, path: Any, _mode: int, folder_fd: int) -> None:
    with listener.quiet():
        is_new = not os.path.lexists(path := _located(path, folder_fd))
    if is_new:
        listener.wrote(path)
    listener.ensured_folder(path)


def _change(listener: Listener, path: Any, folder_fd: int | None = None) -> None:
    listener.wrote(_located(path, folder_fd), replaces=False)


def _link(listener: Listener, source: Any, link: Any, source_fd: int, folder_fd: int) -> None:
    _change(listener, link, folder_fd)
    paths = _located(source, source_fd), _located(link, folder_fd)
    listener.linked(*[os.path.abspath(os.fsdecode(path)) for path in paths])


def _symlink(listener: Listener, text: Any, link: Any, folder_fd: int) -> None:
    folder = os.path.dirname(os.fsdecode(_located(link, folder_fd)))
    _link(listener, os.path.join(folder, os.fsdecode(text)), link, -1, folder_fd)


def _rename(listener: Listener, source: Any, target: Any, source_fd: int, target_fd: int) -> None:
    listener.moved(_located(source, source_fd), _located(target, target_fd))


def _set_times(listener: Listener, path: Any, _times: Any, _ns: Any, folder_fd: int) -> None:
    listener.wrote(_located(path, folder_fd), replaces=False, appends=True)


def _connect_to_sqlite(listener: Listener, name: Any) -> None:
    with suppress(TypeError):
        text = os.fsdecode(name)
        if text not in ("", ":memory:") and not text.startswith("file:"):
            listener.connecting_to_sqlite(text)
        elif text.startswith("file:") and "memory" not in text:
            from urllib.parse import unquote, urlsplit

            listener.connecting_to_sqlite(unquote(urlsplit(text).path, errors="surrogateescape"))


EVENTS: dict[str, Callable[..., None]] = {
    "open": _open,
    "os.listdir": _list,
    "os.scandir": _list,
    "tempfile.mkdtemp": lambda listener, path: listener.made_temporary(path),
    "os.symlink": _symlink,
    "os.link": _link,
    "os.mkdir": _make_folder,
    "os.remove": _change,
    "os.rmdir": _change,
    "os.truncate": lambda listener, path, _: _change(listener, path),
    "shutil.rmtree": _change,
    "os.utime": _set_times,
    "os.rename": _rename,
    "sqlite3.connect": _connect_to_sqlite,
}
