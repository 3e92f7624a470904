"""The coordinator's side of giving a project to workers that may be on other machines.

Of a `Context`, only the sources, the salt, the formats and the plugin objects are true anywhere.
The files go through the artifact store, and of the environment only what was asked for goes at all.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from glob import escape, glob
from threading import Lock
from zipfile import ZipFile, ZipInfo

from barca.config import ENV_VARIABLE
from barca.digests import digest, digest_file, stamp
from barca.files import blocks_of
from barca.jobs import Context
from barca.model import SourceFile
from barca.plugins import Installed
from barca.protocols import ArtifactStore
from barca.tuples import NamedTuple
from barca_exec_dask.settings import Settings

_UPLOAD_LASTS = 600  # Seconds. No result refers to the archive, so `barca gc` may delete it.


class PackedFile(NamedTuple):
    path: str
    mode: int
    modified_ns: int


class Parcel(NamedTuple):
    """What a slot is sent. Paths are the coordinator's."""

    token: str
    root: str
    home: str  # The project's `.barca`.
    path: Sequence[str]  # The folders of `sys.path` that hold project code.
    sources: Mapping[str, SourceFile]
    archive: str  # Its name in the artifact store; "" where the project's folder is shared.
    files: Sequence[PackedFile]  # In the archive, each is named by its place here.
    variables: frozenset[str]  # Names and patterns. They replace the worker's own, set or not.
    environ: Mapping[str, str]
    salt: str
    artifacts: ArtifactStore
    formats: Sequence[str]
    plugins: Mapping[str, bool]  # By name: whether a worker has to have it.
    extra_plugins: Sequence[object]
    env: str
    largest_outputs: int


def matches(name: str, patterns: Iterable[str]) -> bool:
    """In any case, as settings libraries match variables."""
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)


class Shipment:
    """A context, and the files that go with it."""

    def __init__(self, context: Context, settings: Settings) -> None:
        self.settings = settings
        self.installed = Installed()
        self.files: dict[str, os.stat_result] = {}  # By absolute path.
        if not settings.is_shared(context.root):
            for name in sorted({*context.sources, *_included(context.root, settings.include)}):
                with suppress(FileNotFoundError):
                    path = os.path.normpath(os.path.join(context.root, name))
                    self.files[path] = os.stat(path)
        # A worker has copies of the files, so it is no good once one of them has changed.
        stamps = [path + stamp(status) for path, status in self.files.items()]
        self.context = context._replace(token=digest(context.token, *stamps))
        self.has_returned_jobs = False  # A worker has sent back some that were to follow another.
        self._lock = Lock()
        self._declared: frozenset[str] = frozenset()  # The `env=` of the nodes that have run.
        self._archive = ""
        self._uploaded_at = 0.0

    def parcel(self, declared: Iterable[str]) -> Parcel:
        context = self.context
        with self._lock:
            self._declared = self._declared.union(declared)
            if self.files and time.time() - self._uploaded_at > _UPLOAD_LASTS:
                self._archive, self._uploaded_at = self._upload(), time.time()
            variables = self._declared.union(self.settings.env, [ENV_VARIABLE])
        return Parcel(
            token=context.token,
            root=context.root,
            home=self.settings.home,
            path=_project_path(context),
            sources=context.sources,
            archive=self._archive,
            files=[PackedFile(path, s.st_mode, s.st_mtime_ns) for path, s in self.files.items()],
            variables=variables,
            environ={n: v for n, v in context.environ.items() if matches(n, variables)},
            salt=context.salt,
            artifacts=context.artifacts,
            formats=context.formats,
            plugins={entry.name: entry.is_for_workers for entry in context.plugins},
            extra_plugins=context.extra_plugins,
            env=context.env,
            largest_outputs=context.largest_outputs,
        )

    def _upload(self) -> str:
        artifacts = self.context.artifacts
        with ZipFile(staged := artifacts.stage(), "w") as archive:
            for place, path in enumerate(self.files):
                with archive.open(ZipInfo(str(place)), "w", force_zip64=True) as copy:
                    copy.writelines(blocks_of(path))
        artifacts.put(staged, name := f"{digest_file(staged)}.zip")
        return name


def _project_path(context: Context) -> list[str]:
    folders, libraries = map(os.path.abspath, context.path), tuple(context.libraries)
    path = [folder for folder in folders if not (folder + os.sep).startswith(libraries)]
    reached = tuple(os.path.join(folder, "") for folder in (context.root, *path))
    sources = [os.path.normpath(os.path.join(context.root, name)) for name in context.sources]
    # An editable install may have found these without an entry in `sys.path`.
    outside = [_imported_from(file) for file in sources if not file.startswith(reached)]
    return list(dict.fromkeys(path + outside))


def _imported_from(file: str) -> str:
    """The folder above a file's outermost package, or the file's own folder."""
    folder = os.path.dirname(file)
    while os.path.exists(folder + "/__init__.py") and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
    return folder


def _included(root: str, patterns: list[str]) -> Iterable[str]:
    for pattern in patterns:
        for name in glob(pattern, root_dir=root, recursive=True):
            if os.path.isfile(os.path.join(root, name)):
                yield name
            elif "**" not in pattern:
                yield from _included(root, [os.path.join(escape(name), "**")])
