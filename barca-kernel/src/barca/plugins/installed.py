"""What is installed beside Barca: entry points, library folders and package versions.

Scanning distributions costs more than a whole cached run, so each table is cached, keyed on the
state of the `sys.path` folders that hold distributions.
"""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from typing import Any

from barca.digests import digest
from barca.plugins.cache import Cache
from barca.plugins.entries import PluginEntry

GROUP = "barca"


def modified(path: str) -> int:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return 0


# A distribution that owns a module: its version, its metadata file, and that file's time. It is a
# plain tuple because the cache holds one for each installed module, and every run loads them all.
_Owner = tuple[str, str, int]


class Installed:
    def __init__(self, may_write: bool = True) -> None:
        self.cache = Cache.of_user()
        self._held: dict[str, object] | None = None if may_write else {}  # Until `allow_writes`.
        self.folders = [folder for folder in sys.path if _holds_distributions(folder)]
        self.state = self._state()
        self._packages: dict[str, list[_Owner]] | None = None

    def _state(self) -> str:
        return digest(*[f"{folder}:{modified(folder)}" for folder in self.folders])

    def refresh(self) -> None:
        """Notice what was installed or removed since this process started."""
        if (state := self._state()) != self.state:
            self.state, self._packages = state, None

    def load(self, table: str) -> Any:
        cached = self.cache.load(f"{table} {self.folders}")
        state, value = cached or ("", None)
        return value if state == self.state else None

    def save(self, table: str, value: object) -> None:
        if self._held is None:
            self.cache.save(f"{table} {self.folders}", (self.state, value))
        else:
            self._held[table] = value

    def allow_writes(self) -> None:
        held, self._held = self._held or {}, None
        for table, value in held.items():
            self.save(table, value)

    def entry_points(self) -> list[PluginEntry]:
        """Every plugin, sorted, with only what its distribution's metadata says."""
        from importlib_metadata import distributions

        found: dict[str, list[PluginEntry]] = {}
        for each in distributions(path=self.folders):
            if points := each.entry_points.select(group=GROUP):
                # Of two copies of a distribution, Python imports the first on the path.
                found.setdefault(
                    each.name,
                    [PluginEntry(p.name, p.value, each.name, each.version) for p in points],
                )
        return sorted(point for points in found.values() for point in points)

    @property
    def packages(self) -> dict[str, list[_Owner]]:
        """The distributions that own each top-level module name."""
        if self._packages is None:
            self._packages = self.load("packages") or self._scan()
        return self._packages

    def version(self, module: str) -> str:
        """What identifies the installed code behind a top-level module name; "" if none does."""
        if any(modified(file) != time for _, file, time in self.packages.get(module, ())):
            self._packages = self._scan()
        return " ".join(version for version, _, _ in self.packages.get(module, ()))

    def _scan(self) -> dict[str, list[_Owner]]:
        from importlib_metadata import Distribution

        packages: dict[str, list[_Owner]] = {}
        for folder in self.folders:
            for name in sorted(n for n in os.listdir(folder) if n.endswith(".dist-info")):
                found = Distribution.at(os.path.join(folder, name))
                metadata = os.path.join(folder, name, "METADATA")
                if not os.path.exists(metadata):
                    continue
                record = (found.read_text("RECORD") or "").splitlines()
                code = [line for line in record if line.partition(",")[0].endswith((".py", ".so"))]
                version = f"{found.name}=={found.version}"
                if found.read_text("direct_url.json"):  # A local build keeps its version number.
                    version += "+" + digest(*sorted(code))[:8]
                modules = {line.split("/")[0].split(".")[0] for line in code}
                modules.update((found.read_text("top_level.txt") or "").split())
                for module in modules or {name.partition("-")[0]}:
                    packages.setdefault(module, []).append((version, metadata, modified(metadata)))
        self.save("packages", packages)
        return packages

    def library_paths(self) -> list[str]:
        """Prefixes of the files that belong to Python or to an installed distribution."""
        paths = [os.path.dirname(os.__file__) + os.sep]
        for folder in sys.path:
            if folder.endswith(("site-packages", "dist-packages")):
                paths.append(folder + os.sep)
            elif folder in self.folders:  # As after `pip install --target`; it may hold both.
                for module, owners in self.packages.items():
                    if any(
                        os.path.dirname(os.path.dirname(file)) == folder for _, file, _ in owners
                    ):
                        paths += [f"{folder}/{module}/", f"{folder}/{module}.py"]
        return paths


def _holds_distributions(folder: str) -> bool:
    if folder.endswith("site-packages"):
        return True
    if folder and not folder.startswith(os.path.dirname(os.__file__)):
        with suppress(OSError):
            return any(name.endswith(".dist-info") for name in os.listdir(folder))
    return False
