"""The errors that Barca reports. Each names a cause and a remedy."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any


class BarcaError(Exception):
    """Carries the fields of the command line's error envelope. `code` is the exit code."""

    code = 3
    kind = "infra"

    def __init__(self, error: str, remediation: str = "", **details: Any) -> None:
        super().__init__(error)
        self.error = error
        self.remediation = remediation
        self.details = details
        if traceback := details.get("traceback"):  # Python and notebooks print it under the error.
            self.add_note(f"\nIn the step:\n{traceback.rstrip()}")

    def __str__(self) -> str:
        return f"{self.error}\n{self.remediation}".strip()

    @property
    def envelope(self) -> dict[str, Any]:
        fields = {"error": self.error, "code": self.code, "kind": self.kind}
        return {**fields, "remediation": self.remediation, **self.details}


class StepFailed(BarcaError):
    code = 1
    kind = "step_failed"


class UsageError(BarcaError):
    code = 2
    kind = "usage"

    def at(self, file: str, line: int | None) -> UsageError:
        """The same error, placed in a source file."""
        if "file" in self.details:
            return self
        place = f"{file}:{line}" if line else file
        return UsageError(f"{place}: {self.error}", self.remediation, file=file, line=line)


class NotFound(UsageError):
    """No node or run has this name."""


class Unresolved(UsageError):
    """An input names a node that is not among those indexed."""


class StorageError(BarcaError):
    """The ledger or the artifact store failed."""


class DamagedLedger(StorageError):
    """`set_aside` moves the ledger away, so that the next one starts empty, and says where to."""

    def __init__(self, error: str, remediation: str, set_aside: Callable[[], str]) -> None:
        super().__init__(error, remediation)
        self.set_aside = set_aside


class Unloadable(BarcaError):
    """A stored result cannot be read. `details` has its `digest`, and the `problem`."""


class Cancelled(BarcaError):
    code = 130
    kind = "cancelled"


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the closest choice, with a trailing space, or nothing."""
    from difflib import get_close_matches

    close = get_close_matches(word, list(choices), n=1)
    return f"Did you mean '{close[0]}'? " if close else ""


def unknown(what: str, word: str, choices: Iterable[str]) -> UsageError:
    """The error for a name that is not one of a short list."""
    names = sorted(choices)
    listed = f"Choose from: {', '.join(names)}." if names else "Remove it."
    return UsageError(f"unknown {what} '{word}'", did_you_mean(word, names) + listed)
