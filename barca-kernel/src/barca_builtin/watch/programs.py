"""Taps on the starting of programs. A Python child is made to report what it reads."""

from __future__ import annotations

import os
import sys
from contextlib import contextmanager, suppress

from . import kinds
from .asking import is_importing_a_library
from .listener import Listener, active, caller, package_of
from .wrapping import wrap_function

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Mapping, Sequence
    from contextlib import ExitStack
    from typing import Any

    Environment = Mapping[bytes, bytes]

_STARTUP = os.fsencode(os.path.join(os.path.dirname(__file__), "startup"))
_JOURNAL, _PYTHONPATH = b"BARCA_JOURNAL", b"PYTHONPATH"


def install(stack: ExitStack) -> None:
    wrap_function(stack, os, "system", _system)
    for name in "posix_spawn", "posix_spawnp":
        wrap_function(stack, os, name, _posix_spawn)
    stack.callback(_export, {})


def adapt(subprocess: Any) -> None:
    """The pools of `multiprocessing` and loky go round `Popen`, and raise no audit event."""
    native = sys.modules["_posixsubprocess"]
    wrap_function(None, native, "fork_exec", _fork_exec)
    subprocess._fork_exec = native.fork_exec


def _own() -> dict[bytes, bytes]:
    return os.environ._data  # type: ignore[attr-defined, no-any-return]


class _Start:
    """One program that is about to start."""

    def __init__(self, words: Sequence[Any], folder: Any, environment: Environment | None) -> None:
        self.words = [os.fsdecode(word) for word in words]
        self.folder = os.fsdecode(folder or "")
        self.environment = environment  # None if it inherits this process's.
        self.is_changed = False  # The program is to get `environment`, whatever was asked for.
        self.pid = 0

    @property
    def program(self) -> str:
        """A bare name is for `PATH` to find."""
        first = self.words[0]
        return os.path.abspath(os.path.join(self.folder, first)) if os.sep in first else first

    def is_python(self) -> bool:
        """One that will run `sitecustomize`."""
        first = self.words[1] if self.words[1:] else ""
        is_isolated = first[:1] == "-" and first[1:].isalpha() and bool({*first} & {*"ISE"})
        path = os.fsdecode((self.environment or _own()).get(b"PATH", b""))
        folders = [""] if os.sep in self.program else path.split(os.pathsep)
        candidates = (os.path.join(folder, self.program) for folder in folders)
        return not is_isolated and is_python(next(filter(os.path.isfile, candidates), ""))

    def inject(self, address: str) -> None:
        given = self.environment
        # A program that was given an environment of its own gets just that, unless it is Python.
        if given is None or given.keys() >= _own().keys() or self.is_python():
            path = (_own() if given is None else given).get(_PYTHONPATH)
            added = {
                _PYTHONPATH: _STARTUP + (os.pathsep.encode() + path if path else b""),
                _JOURNAL: os.fsencode(address),
            }
            if given is None:
                _export(added)
            else:
                self.environment, self.is_changed = {**given, **added}, True

    def withhold(self) -> None:
        if self.environment is None and _Exported.names:
            self.environment, self.is_changed = dict(_own()), True


class _Exported:
    names: tuple[bytes, ...] = ()


def _export(variables: Environment) -> None:
    """Set these for programs to inherit, in place of the last ones. `os.environ` stays as it is."""
    for name in _Exported.names:
        if name not in variables:
            os.putenv(name, _own()[name]) if name in _own() else os.unsetenv(name)
    for name, value in variables.items():
        os.putenv(name, value)
    _Exported.names = tuple(variables)


def is_python(path: str) -> bool:
    if os.path.basename(path).startswith(("python", "pypy")):
        return True
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        line = file.read(256).partition(b"\n")[0]
        return line.startswith(b"#!") and b"python" in line
    return False


@contextmanager
def _starting(listener: Listener, start: _Start, is_pool: bool = False) -> Iterator[None]:
    """A pool may outlive `untracked`, so what it reads always counts."""
    counts = is_pool or not listener.paused.get()
    if not counts and is_importing_a_library(listener):
        is_watched = False
    else:
        name = kinds.THIS_PYTHON if is_pool else start.program
        is_watched = listener.before_program(name if counts else kinds.UNTRACKED_PROGRAM)
    with listener.quiet():
        if not (is_watched and counts and listener.journal):
            start.withhold()
        else:
            start.inject(listener.journal.address)
            _look_at_the_command(listener, start, is_pool)
    listener.note("starting", counts)
    try:
        yield
    finally:
        listener.note("started", counts, start.pid)


def _look_at_the_command(listener: Listener, start: _Start, is_pool: bool) -> None:
    if is_pool:
        return
    listener.note("read", kinds.LOOKUP, kinds.ANY_VARIABLE)
    if listener.is_supervised and "$" not in "".join(start.words):
        return
    from .commands import report_paths, variables_in

    for name in variables_in(start.words):
        listener.note("read", kinds.VARIABLE, name)
    if not listener.is_supervised:
        will_report = start.is_python()
        listener.note("unsupervised", os.path.basename(start.program), will_report)
        if not will_report:
            report_paths(listener, start.words, start.folder)


def _fork_exec(original: Any) -> Any:
    def fork_exec(*arguments: Any) -> Any:
        if not (listener := active()):
            return original(*arguments)
        words, executables, _, _, folder, pairs = arguments[:6]
        given = None if pairs is None else dict(pair.split(b"=", 1) for pair in pairs)
        first = executables[0] if len(executables) == 1 else os.path.basename(executables[0])
        start = _Start([first, *words[1:]], folder, given)
        frame = caller()
        with _starting(listener, start, is_pool=bool(frame and package_of(frame) != "subprocess")):
            if start.is_changed and start.environment is not None:
                pairs = [b"=".join(pair) for pair in start.environment.items()]
            start.pid = original(*arguments[:5], pairs, *arguments[6:])
        return start.pid

    return fork_exec


def _posix_spawn(original: Any) -> Any:
    def posix_spawn(path: Any, argv: Any, env: Any, /, **options: Any) -> Any:
        if not (listener := active()):
            return original(path, argv, env, **options)
        with listener.quiet():
            given = env and {os.fsencode(name): os.fsencode(text) for name, text in env.items()}
        start = _Start([path, *argv[1:]], None, given)
        with _starting(listener, start):
            start.pid = original(
                path, argv, start.environment if start.is_changed else env, **options
            )
        return start.pid

    return posix_spawn


def _system(original: Any) -> Any:
    def system(command: Any) -> Any:
        if not (listener := active()):
            return original(command)
        start = _Start(["/bin/sh", "-c", command], None, None)
        with _starting(listener, start):
            if start.is_changed:  # It can only inherit.
                with listener.quiet():
                    _export({})
            return original(command)

    return system


def _exec(listener: Listener, path: Any, words: Any, environment: Any) -> None:
    """This process, most likely a fork, is to become a program. It may try each folder of `PATH`."""
    with listener.quiet():
        exists = not isinstance(path, int) and os.path.isfile(path)
    if exists:
        with _starting(listener, _Start([path, *words[1:]], None, None)):
            pass


EVENTS: dict[str, Callable[..., None]] = {
    "os.exec": _exec,
    "os.fork": lambda listener: listener.forking(),
    "os.forkpty": lambda listener: listener.forking(),
}
