"""Describes an exception with the user's frames only."""

from __future__ import annotations

import os
import traceback
from collections.abc import Sequence

from barca import Abort, RetryAfter, jobs
from barca.errors import BarcaError, StorageError, UsageError
from barca.jobs import Failure, Retry
from barca_builtin.layout import Layout


def _masked(text: str) -> str:
    """Before it is cut short, which could leave half of a secret."""
    if not jobs.secrets:
        return text
    from barca_builtin.control.mask import Mask

    return Mask(jobs.secrets).text(text)


def summary(error: BaseException) -> str:
    if isinstance(error, BarcaError):
        return _masked(error.error)
    if isinstance(error, SystemExit):
        return f"SystemExit: the code called sys.exit({error.code!r})"
    try:
        return _masked(f"{type(error).__name__}: {error}").removesuffix(": ")[:10_000]
    except Exception:
        return type(error).__name__


def user_traceback(error: BaseException, layout: Layout, own_code: Sequence[str] = ()) -> str:
    def is_users(path: str) -> bool:  # Cython's frames have relative names.
        return path.startswith((os.sep, "<")) and layout.is_project(path)

    hidden = (*own_code, os.path.dirname(os.path.dirname(__file__)) + os.sep, "<frozen importlib")
    report = traceback.TracebackException.from_exception(error)
    pending = [report]
    for part in pending:
        frames = [frame for frame in part.stack if not frame.filename.startswith(hidden)]
        while frames and not is_users(frames[0].filename):  # An event loop, say.
            frames.pop(0)
        part.stack[:] = frames
        pending += filter(None, [part.__cause__, part.__context__, *(part.exceptions or ())])
    return (
        _masked("".join(report.format()))[-100_000:] if any(part.stack for part in pending) else ""
    )


def failure_of(error: BaseException, layout: Layout, own_code: Sequence[str]) -> Failure:
    """`own_code` has the folders of Barca and its plugins, whose frames are left out."""
    failure = Failure(summary(error), traceback=user_traceback(error, layout, own_code))
    if isinstance(error, RetryAfter):
        remedy = f"It has asked {error.at_most} times before. Run it later, or raise `at_most`."
        return failure._replace(remediation=remedy, retry=Retry(error.seconds, error.at_most))
    if isinstance(error, Abort):
        return failure._replace(retry=Retry(at_most=0))
    if isinstance(error, BarcaError):
        failure = failure._replace(remediation=error.remediation)
    is_not_the_step_s = isinstance(error, StorageError | UsageError)
    return failure._replace(code=error.code) if is_not_the_step_s else failure  # type: ignore[attr-defined]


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
