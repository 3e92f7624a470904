"""Follows a deploy that swaps a link to the whole project, such as `current -> releases/2`."""

from __future__ import annotations

import os
import sys
from typing import NoReturn

from barca.config import Config, find_root, shell_folder
from barca.errors import UsageError
from barca_serve.logs import log
from barca_views import Document


class Release:
    """A kernel keeps to one root, so the server moves to another by starting again."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.folder = shell_folder()
        self.errors: list[Document] = []  # Why it cannot move to the release that is there.
        self._started_in = os.path.realpath(self.folder)

    def is_replaced(self) -> bool:
        """Whether there is a new release that it is safe to move to."""
        if not os.path.isdir(self.folder):  # Some deploys remove the link before they make it.
            return False
        moved = os.path.realpath(self.folder) != self._started_in
        if not moved or (root := find_root(self.folder)) == self.config.root:
            self.errors = []
            return False
        try:
            self._check(root)
        except UsageError as error:
            if self.errors != [error.envelope]:
                log.error("not loaded", error=error.error, remediation=error.remediation)
            self.errors = [error.envelope]
            return False
        return True

    def _check(self, root: str) -> None:
        if os.path.realpath(Config(root).home) != os.path.realpath(self.config.home):
            # With another store, paused schedules would fire and waiting runs would be lost.
            raise UsageError(
                f"{self.folder} now leads to {root}, which has another .barca, "
                f"so this server still serves {self.config.root}",
                "Restart it. To have it follow by itself, link each release's .barca to one folder.",
            )

    def start_again(self) -> NoReturn:
        os.chdir(self.folder)
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
