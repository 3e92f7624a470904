"""Describes an exception with the user's frames only."""

from __future__ import annotations

import os
import traceback

from barca.errors import BarcaError, StorageError, UsageError
from barca.jobs import FAILED, Outcome
from barca.layout import Layout
from barca.runtime import step

_OURS = (os.path.dirname(os.path.dirname(__file__)) + os.sep, "<frozen importlib")


def _is_ours(path: str) -> bool:
    """Barca's own code, or an installed plugin's wrapper around a library."""
    plugins = step.active.plugins.code_paths() if step.active else []
    return path.startswith((*_OURS, *plugins))


def summary(error: BaseException) -> str:
    if isinstance(error, BarcaError):
        return error.error
    if isinstance(error, SystemExit):
        return f"SystemExit: the code called sys.exit({error.code!r})"
    try:
        return f"{type(error).__name__}: {error}".removesuffix(": ")[:10_000]
    except Exception:
        return type(error).__name__


def user_traceback(error: BaseException, layout: Layout) -> str:
    def is_users(path: str) -> bool:  # Cython's frames have relative names.
        return path.startswith((os.sep, "<")) and layout.is_project(path)

    report = traceback.TracebackException.from_exception(error)
    pending = [report]
    for part in pending:
        frames = [frame for frame in part.stack if not _is_ours(frame.filename)]
        while frames and not is_users(frames[0].filename):  # An event loop, say.
            frames.pop(0)
        part.stack[:] = frames
        pending += filter(None, [part.__cause__, part.__context__, *(part.exceptions or ())])
    return "".join(report.format())[-100_000:] if any(part.stack for part in pending) else ""


def failed(error: BaseException, layout: Layout) -> Outcome:
    outcome = Outcome(status=FAILED, error=summary(error), traceback=user_traceback(error, layout))
    if isinstance(error, BarcaError):
        outcome.remediation = error.remediation
    if isinstance(error, StorageError | UsageError):
        outcome.code = error.code
    return outcome


def import_error(error: BaseException, file: str, layout: Layout) -> UsageError:
    """Why a file could not be imported, placed at the last line of the project that ran."""
    places = [
        (layout.relative(frame.filename), frame.lineno)
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename.startswith(os.sep) and layout.is_project(frame.filename)
    ]
    if isinstance(error, UsageError):
        problem = error
    else:
        problem = UsageError(
            f"{summary(error)} (while importing {file})",
            "Correct it: this file is imported to find its nodes or their partition keys.",
        )
    placed = problem.at(*(places[-1] if places else (file, None)))
    if not isinstance(error, BarcaError):
        placed.details["traceback"] = user_traceback(error, layout)
    return placed
