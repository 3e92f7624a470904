"""Where Python's own reads are seen: an audit hook, and wrappers for what has no audit event."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cache
from types import CodeType, FrameType
from typing import Any

from barca import observe, reads
from barca.observe import paused, stand_in, untracked
from barca_builtin.runtime.observer import Observer, watching
from barca_builtin.runtime.patching import patch
from barca_builtin.runtime.recording import MODULE

# Modules that ask about a path or a variable on their caller's behalf.
_GO_BETWEENS = frozenset({
    "collections", "filecmp", "fsspec", "genericpath", "os", "pathlib", "posixpath", "shutil", "string",
})  # fmt: skip
# Libraries whose questions are the project's own. A thread pool runs what the project hands it.
_SETTINGS_LIBRARIES = frozenset({
    "configparser", "decouple", "dotenv", "dynaconf", "environ", "environs", "envparse", "omegaconf",
    "pydantic_settings", "starlette", "typed_settings", "concurrent", "jinja2",
})  # fmt: skip
_QUESTIONS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("exists", "lexists", "isfile", "isdir", "is_file", "is_dir"), (reads.EXISTS,)),
    **dict.fromkeys(("access", "islink", "is_symlink", "which"), (reads.EXISTS,)),
    **dict.fromkeys(("getmtime", "getctime", "modified"), (reads.TIME,)),
    **dict.fromkeys(("getsize", "size"), (reads.SIZE,)),
    "cmp": (reads.FILE,),
}


def install(stack: ExitStack, observer: Observer) -> None:
    _add_audit_hook()
    patch(stack, observe, "observer", observer)
    patch(stack, os.environ, "__class__", _Environment)
    for name in ("stat", "lstat", "access", "readlink"):
        patch(stack, os, name, _asking(name, getattr(os, name)))


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _asker(observer: Observer, function: str) -> tuple[FrameType, str] | None:
    """The project or settings code that is asking, and the function that it called."""
    if (frame := sys._getframe(1).f_back) is None:  # A native library's own thread.
        return None
    while _package(frame) in _GO_BETWEENS and frame.f_back:
        frame, function = frame.f_back, frame.f_code.co_name
    if _package(frame) == "jinja2" and function == "getmtime":  # It reads the file too.
        return None
    path = frame.f_code.co_filename
    ours = observer.layout.is_project(path) and not path.startswith("<frozen")
    return (frame, function) if ours or _package(frame) in _SETTINGS_LIBRARIES else None


def _fields(frame: FrameType) -> list[str]:
    """Which parts of a `stat` result a function's code mentions."""
    codes = [frame.f_code]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    names = {name for code in codes for name in code.co_names}
    times = any(name.startswith(("st_mtime", "st_ctime")) for name in names)
    return [reads.SIZE] * ("st_size" in names) + [reads.TIME] * times


@cache
def _asking(name: str, original: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(path: Any, *arguments: Any, **options: Any) -> Any:
        observer = watching()
        if observer and observer.recording and not paused.get() and options.get("dir_fd") is None:
            if asker := _asker(observer, name):
                frame, function = asker
                whole = function in ("stat", "lstat") and (
                    _fields(frame) or [reads.SIZE, reads.TIME]
                )
                for kind in (
                    [reads.LINK] if name == "readlink" else whole or _QUESTIONS.get(function, ())
                ):
                    observer.read_path(kind, path)
        return original(path, *arguments, **options)

    replacement: Callable[..., Any] = stand_in(os, name, wrapper)
    for able in (
        os.supports_dir_fd,
        os.supports_fd,
        os.supports_follow_symlinks,
        os.supports_effective_ids,
    ):
        if original in able:
            able.add(replacement)
    return replacement


class _Environment(os._Environ):  # type: ignore[type-arg]
    """`os.environ`, with reads by name reported."""

    _data: dict[bytes, bytes]
    copying: tuple[int, int] = (0, 0)  # The instruction that last listed the variables.

    def __iter__(self) -> Iterator[str]:
        frame = sys._getframe().f_back or sys._getframe()
        while _package(frame) in _GO_BETWEENS and frame.f_back:
            frame = frame.f_back
        _Environment.copying = id(frame), frame.f_lasti
        return iter([self.decodekey(key) for key in self._data])

    def __getitem__(self, name: str) -> str:
        observer = watching()
        if observer and observer.recording and not paused.get() and type(name) is str:
            if asker := _asker(observer, "get"):
                frame, function = asker
                # `dict(os.environ)` lists and reads all variables within one instruction.
                copies = function in ("copy", "__iter__", "__or__", "__ror__", "update", "clear")
                if not copies and _Environment.copying != (id(frame), frame.f_lasti):
                    observer.read(reads.VARIABLE, name)
        return super().__getitem__(name)  # type: ignore[no-any-return]


@cache
def _add_audit_hook() -> None:
    """An audit hook cannot be removed, so there is one, and it is idle without an observer."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS and (observer := watching()) and observer.recording:
            _EVENTS[event](observer, *arguments)

    sys.addaudithook(hook)


def _callers() -> Iterator[FrameType]:
    """The standard-library frames that lead to the audited call, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_globals is globals():
        frame = frame.f_back
    while frame and _package(frame) in sys.stdlib_module_names:
        yield frame
        frame = frame.f_back


def _is_plumbing(path: Any) -> bool:
    for frame in _callers():
        name = frame.f_globals["__name__"]
        is_source = name == "linecache" and str(path).endswith(".py")
        if is_source or name == "zipimport" or "rmtree" in frame.f_code.co_name:
            return True
        if name.startswith("importlib._bootstrap"):  # `get_data` alone is how data files are read.
            return frame.f_code.co_name != "get_data"
    return False


def _open(observer: Observer, path: Any, _mode: Any, flags: int) -> None:
    if isinstance(path, int) or (paused.get() and not flags & (os.O_WRONLY | os.O_RDWR)):
        return
    if _is_plumbing(path):
        return
    if flags & os.O_EXCL:
        with untracked():
            taken = os.path.lexists(path)
        observer.read_path(reads.EXISTS, path) if taken else observer.wrote(path)
    elif flags & os.O_TRUNC:
        observer.wrote(path)
    else:
        if not flags & os.O_WRONLY:
            observer.read_path(reads.FILE, path)
        if flags & (os.O_WRONLY | os.O_RDWR):
            observer.wrote(path, replaces=False, appends=bool(flags & os.O_APPEND))


def _list(observer: Observer, path: Any) -> None:
    if paused.get() or isinstance(path, int) or _is_plumbing(path):
        return
    observer.read_path(reads.LISTING, path or ".")


def _scan(observer: Observer, path: Any) -> None:
    _list(observer, path)
    # `DirEntry.stat` cannot be wrapped, so go by whether the caller's code asks for such fields.
    caller = sys._getframe(1).f_back
    if caller and not paused.get() and not isinstance(path, int) and (kinds := _fields(caller)):
        names = []
        with untracked(), suppress(OSError, ValueError):  # The call itself says what is wrong.
            names = os.listdir(path or ".")
        for name in names:
            for kind in kinds:
                observer.read_path(kind, os.path.join(path or ".", name))


def _make_folder(observer: Observer, path: Any, _mode: int, folder_fd: int) -> None:
    with untracked():
        is_new = folder_fd == -1 and not os.path.lexists(path)
    if is_new:
        observer.wrote(path)


def _remove(observer: Observer, path: Any, folder_fd: int = -1) -> None:
    observer.wrote(_from_folder(path, folder_fd), replaces=False)


def _rename(observer: Observer, source: Any, target: Any, source_fd: int, target_fd: int) -> None:
    observer.moved(_from_folder(source, source_fd), _from_folder(target, target_fd))


def _from_folder(path: Any, folder_fd: int | None) -> Any:
    """A path that was given with a `dir_fd`. Where the system cannot say, it is one of no account."""
    if folder_fd in (-1, None):
        return path
    with untracked():
        return os.path.join(os.path.realpath(f"/dev/fd/{folder_fd}"), os.fsdecode(path))


def _unpickle(observer: Observer, module: str, _name: str) -> None:
    """A pickle that the step has read names a class, whose code is then an input too."""
    caller = sys._getframe(1).f_back
    if caller and _package(caller) not in ("barca", "multiprocessing", "copy"):
        for file, loaded in list(observer.shared.modules.items()):
            if loaded.__name__ == module:
                observer.read(MODULE, file)


def _set_variable(observer: Observer, name: Any, value: Any = None) -> None:
    if not paused.get():
        observer.shared.set_variable(
            os.fsdecode(name), None if value is None else os.fsdecode(value)
        )


_EVENTS: dict[str, Callable[..., None]] = {
    "open": _open,
    "os.listdir": _list,
    "os.scandir": _scan,
    "pickle.find_class": _unpickle,
    "os.putenv": _set_variable,
    "os.unsetenv": _set_variable,
    "os.fork": Observer.forking,
    "tempfile.mkdtemp": Observer.made_temporary,
    "os.symlink": lambda observer, _, path, *__: observer.wrote(path, replaces=False),
    "os.link": lambda observer, _, path, *__: observer.wrote(path, replaces=False),
    "os.mkdir": _make_folder,
    "os.remove": _remove,
    "os.rmdir": _remove,
    "shutil.rmtree": _remove,
    "os.utime": lambda observer, path, *_: observer.wrote(path, replaces=False, appends=True),
    "os.rename": _rename,
}
