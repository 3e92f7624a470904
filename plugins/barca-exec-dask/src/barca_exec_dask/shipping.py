"""The coordinator's side of giving a project to workers that may be on other machines.

Of a `Context`, only the sources, the salt and the plugin objects are true anywhere. The files go
through the artifact store, and of the environment only what was asked for goes at all.
"""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from glob import escape, glob
from threading import Lock
from typing import Any
from zipfile import ZipFile, ZipInfo

from barca.cache import user_cache
from barca.digests import digest, digest_file, stamp
from barca.installed import Installed
from barca.jobs import Context
from barca.layout import Layout
from barca.model import Record, Sources
from barca_exec_dask.settings import Settings

_UPLOAD_LASTS = 600  # Seconds. No result refers to the archive, so `barca gc` may delete it.
# A plugin with only these hooks changes nothing about a step, and workers need not have it.
_COORDINATORS_HOOKS = frozenset({
    "barca_artifact_stores", "barca_commands", "barca_event", "barca_executors",
    "barca_freshness_policies", "barca_hash_definition", "barca_index", "barca_ledgers",
    "barca_link",
})  # fmt: skip


class Parcel(Record):
    """What a slot is sent. Paths are the coordinator's."""

    token: str
    root: str
    path: list[str]  # The folders of `sys.path` that hold project code.
    sources: Sources
    archive: str  # Its name in the artifact store; "" where the project's folder is shared.
    files: dict[str, tuple[int, int]]  # The mode and time of each file in the archive.
    variables: frozenset[str]  # Names and patterns. They replace the worker's own, set or not.
    environ: dict[str, str]
    salt: str
    artifacts: Any
    plugins: dict[str, bool]  # By name: whether a worker has to have it.
    extra_plugins: list[Any]


def matches(name: str, patterns: Iterable[str]) -> bool:
    """In any case, as settings libraries match variables."""
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)


class Shipment(Context):
    """A context whose token also covers the data files that go with it."""

    settings: Settings
    files: dict[str, os.stat_result]  # By absolute path.
    installed: Installed
    lock: Lock
    declared: frozenset[str] = frozenset()  # The `env=` of the nodes that have run so far.
    archive = ""
    uploaded_at = 0.0

    @classmethod
    def pack(cls, context: Context, settings: Settings) -> Shipment:
        files = {}
        if not settings.is_shared(context.root):
            for name in sorted({*context.sources, *_included(context.root, settings.include)}):
                with suppress(FileNotFoundError):
                    path = os.path.normpath(os.path.join(context.root, name))
                    files[path] = os.stat(path)
        token = digest(context.token, *[path + stamp(status) for path, status in files.items()])
        own = dict(settings=settings, files=files, installed=Installed(user_cache(True)))
        return cls(**{**vars(context), **own, "token": token, "lock": Lock()})

    def parcel(self, declared: Iterable[str]) -> Parcel:
        with self.lock:
            self.declared = self.declared.union(declared)
            if self.files and time.time() - self.uploaded_at > _UPLOAD_LASTS:
                self.archive, self.uploaded_at = self._upload(), time.time()
            variables = self.declared.union(self.settings.env)
        return Parcel(
            token=self.token,
            root=self.root,
            path=self._project_path(),
            sources=self.sources,
            archive=self.archive,
            files={path: (s.st_mode, s.st_mtime_ns) for path, s in self.files.items()},
            variables=variables,
            environ={n: v for n, v in self.environ.items() if matches(n, variables)},
            salt=self.salt,
            artifacts=self.artifacts,
            plugins={
                p["name"]: not _COORDINATORS_HOOKS.issuperset(p["hooks"]) for p in self.plugins
            },
            extra_plugins=self.extra_plugins,
        )

    def _project_path(self) -> list[str]:
        layout = Layout(self.root, self.path, self.libraries)
        path = [folder for folder in layout.outer if layout.is_project(folder + os.sep)]
        reached = tuple(os.path.join(folder, "") for folder in (self.root, *path))
        outside = [f for f in map(layout.absolute, self.sources) if not f.startswith(reached)]
        # An editable install may have found these without an entry in `sys.path`.
        return list(dict.fromkeys(path + [layout.search_path(file)[0] for file in outside]))

    def _upload(self) -> str:
        staged = self.artifacts.stage()
        with ZipFile(staged, "w") as archive:
            for place, path in enumerate(self.files):
                with (
                    open(path, "rb") as source,
                    archive.open(ZipInfo(str(place)), "w", force_zip64=True) as copy,
                ):
                    shutil.copyfileobj(source, copy)
        self.artifacts.put(staged, name := f"{digest_file(staged)}.zip")
        return name


def _included(root: str, patterns: list[str]) -> Iterable[str]:
    for pattern in patterns:
        for name in glob(pattern, root_dir=root, recursive=True):
            if os.path.isfile(os.path.join(root, name)):
                yield name
            elif "**" not in pattern:
                yield from _included(root, [os.path.join(escape(name), "**")])
