"""When a worker's system calls are watched. That starts late, since it cannot be stopped."""

from __future__ import annotations

import sys
from collections.abc import Mapping

from barca.jobs import Failure
from barca_builtin.watch.linux import messages

_VARIABLE = "BARCA_SYSTEM_CALLS"
SETTING = f"{_VARIABLE}=off"


def is_turned_off(environ: Mapping[str, str]) -> bool:
    return environ.get(_VARIABLE, "").lower() in ("off", "0", "false", "no")


class SystemCalls:
    def __init__(self, is_wanted: bool) -> None:
        self.is_wanted = is_wanted and sys.platform == "linux"  # And not yet refused.
        self.is_allowed = True  # By the job in hand. A task has to keep its privileges.
        self.is_installed = False  # By this process, or by one that it is a fork of.
        self.was_missed = False  # The project's import needed the filter, and had to do without.
        self.is_supervised = False  # Perhaps by the supervisor of a step that runs this Barca.
        self.setuid_program = ""  # One that the running step has started to no effect.

    def expect(self, acts: bool) -> None:
        """The next job, and the imports that it needs, are for a kind of node that acts, or not."""
        self.is_allowed = not acts

    def suits(self, acts: bool) -> bool:
        """Whether this process, or a fork of it, may run such a node."""
        return not (self.is_installed if acts else self.was_missed)

    def install(self, is_for_an_import: bool = False) -> bool:
        """Whether the process is now under a filter."""
        if self.is_wanted and not self.is_supervised and not self.is_allowed:
            self.was_missed |= is_for_an_import
        elif self.is_wanted and not self.is_supervised:
            self.is_wanted = False  # Starting the supervisor is no reason to start another.
            self.is_supervised = messages.tell(messages.PING) or self._install()
            self.is_wanted = self.is_supervised
        return self.is_supervised

    def _install(self) -> bool:
        self.is_installed = not why_refused()
        return self.is_installed

    def failure(self) -> Failure | None:
        """Why the step that has just ended cannot be trusted, whatever it returned."""
        program, self.setuid_program = self.setuid_program, ""
        if self.is_lost():
            return Failure(
                "the process that watches its system calls has died, and with it all use of files",
                f"Run it again. If something keeps ending that process, set {SETTING}.",
            )
        if program:
            return Failure(
                f"it ran {program}, which cannot gain privileges while Barca watches system calls",
                f"Do that work in a task, or set {SETTING}.",
            )
        return None

    def is_lost(self) -> bool:
        return self.is_supervised and not messages.tell(messages.PING)


def why_refused() -> str:
    """Try to put this process under the filter, for good. Returns "" if it now is."""
    if sys.platform != "linux":
        return "only Linux offers that"
    try:
        from barca_builtin.watch.linux.installing import Refused, install
    except ImportError as error:  # Python can be built without `ctypes`.
        return str(error)
    try:
        install()
    except Refused as refusal:
        return str(refusal)
    return ""
