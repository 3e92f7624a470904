"""`[plugins.dask]`."""

from __future__ import annotations

import os

from barca.config import Config
from barca.errors import UsageError
from barca_exec_dask import BARCA_SETTINGS


class Settings:
    def __init__(self, config: Config) -> None:
        section = config.section("dask", BARCA_SETTINGS)
        for name in ("slots", "wait_seconds"):
            if not section.get(name, 1) > 0:
                raise UsageError(f"plugins.dask.{name} is {section[name]}", "Make it above 0.")
        self.scheduler: str = section.get("scheduler", "")  # Without one, a local cluster starts.
        self.slots: int = section.get("slots", 0 if self.scheduler else config.pool_size)
        self.wait_seconds: float = section.get("wait_seconds", 30)
        self.include: list[str] = section.get("include", [])
        self.env: list[str] = section.get("env", [])
        self.home = config.home
        self._shared = tuple(
            os.path.join(os.path.normpath(os.path.join(config.root, folder)), "")
            for folder in section.get("shared_folders", ())
        )

    def is_shared(self, path: str) -> bool:
        """Whether every machine sees the same file at this absolute path."""
        return os.path.join(path, "").startswith(self._shared)
