"""Who is behind a call: the project, or a library or the import system for its own ends."""

from __future__ import annotations

import sys

from .listener import Listener, caller, package_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

# Modules that ask about a path or a variable on their caller's behalf.
GO_BETWEENS = frozenset({
    "collections", "filecmp", "fsspec", "genericpath", "os", "pathlib", "posixpath", "shutil", "string",
})  # fmt: skip
# Libraries whose questions are the project's own.
_SETTINGS_LIBRARIES = frozenset({
    "configparser", "decouple", "dotenv", "dynaconf", "environ", "environs", "envparse", "omegaconf",
    "pydantic_settings", "starlette", "typed_settings", "jinja2",
})  # fmt: skip
# They call what the project hands them, which may be a bare `date.today` or `os.path.getsize`.
_POOLS = frozenset({
    "concurrent.futures.process", "concurrent.futures.thread", "multiprocessing.pool",
    "joblib.parallel", "barca_builtin.runtime.calling",
})  # fmt: skip
# They search every folder of `sys.path`, and so the project's, for what is installed.
_FINDERS = ("importlib.metadata", "importlib_metadata", "pkg_resources", "site.")


def asker(listener: Listener, function: str) -> tuple[FrameType, str] | None:
    """The project or settings code that is asking, and the function that it called."""
    if (frame := caller()) is None:
        return None
    while package_of(frame) in GO_BETWEENS and frame.f_back:
        frame, function = frame.f_back, frame.f_code.co_name
    if package_of(frame) == "jinja2" and function == "getmtime":  # It reads the file too.
        return None
    is_ours = acts_for_the_project(listener, frame)
    return (frame, function) if is_ours or package_of(frame) in _SETTINGS_LIBRARIES else None


def acts_for_the_project(listener: Listener, frame: FrameType) -> bool:
    is_project_code = listener.scope.is_project_code(frame.f_code.co_filename)
    return is_project_code or str(frame.f_globals.get("__name__")) in _POOLS


def is_by_the_project(listener: Listener) -> bool:
    """Whether project code makes the call, with nothing but the standard library in between."""
    frame = caller()
    while frame and package_of(frame) in sys.stdlib_module_names:
        frame = frame.f_back
    return bool(frame and listener.scope.is_project_code(frame.f_code.co_filename))


def is_plumbing(path: Any) -> bool:
    """Whether the standard library is using a path for an import, a traceback or a clean-up."""
    frame = caller()
    while frame:
        name = str(frame.f_globals.get("__name__"))
        if (name + ".").startswith(_FINDERS):
            return True
        if name.partition(".")[0] not in sys.stdlib_module_names:
            return False
        function = frame.f_code.co_name
        if "rmtree" in function or (name == "linecache" and str(path).endswith(".py")):
            return True
        if name.startswith(("importlib._bootstrap", "_frozen_importlib")):
            return function != "get_data"  # That alone is how data files are read.
        if name == "zipimport":
            return False
        frame = frame.f_back
    return False


def is_importing_a_library(listener: Listener) -> bool:
    frame = caller()
    while frame and not listener.scope.is_project_code(frame.f_code.co_filename):
        if frame.f_code.co_name == "<module>":
            return True
        frame = frame.f_back
    return False
