"""Which files of a project indexers look at."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence

from barca.config import Config
from barca.errors import UsageError, did_you_mean

_SKIPPED_FOLDERS = frozenset(
    {"__pycache__", "venv", "node_modules", "site-packages", "build", "dist", "tests", "test"}
)


def candidates(config: Config, paths: Sequence[str], suffix: str) -> list[str]:
    """The files with this ending under `paths`, which are absolute. A named file always counts."""
    found: list[str] = []
    for path in paths or [config.root]:
        if os.path.isdir(path):
            found += _in_folder(config, path, suffix)
        elif os.path.isfile(path):
            found += [path] if path.endswith(suffix) else []
        else:
            folder, name = os.path.split(path)
            near = did_you_mean(name, os.listdir(folder)) if os.path.isdir(folder) else ""
            raise UsageError(
                f"{os.path.relpath(path)} is not a pipeline file or a folder",
                near + "Check the path.",
            )
    return list(dict.fromkeys(found))


def discovered_name(config: Config, path: str) -> str:
    """The path by which discovery knows a file or a folder, however the caller reached it.

    A node's id comes from its file's path, so a file in a linked folder must have only one.
    """
    folder, name = os.path.split(path) if not os.path.isdir(path) else (path, "")
    real = folder if folder == config.root else os.path.realpath(folder)
    parts = os.path.relpath(real, config.root).split(os.sep)
    if real != config.root and any(map(_is_skipped_folder, parts)):  # `..` is one of those.
        reached = (found for found, _ in _folders(config.root) if os.path.realpath(found) == real)
        real = next(reached, real)
    return os.path.join(real, name) if name else real


def _in_folder(config: Config, folder: str, suffix: str) -> list[str]:
    # An excluded folder is not even listed: it may be a link to a disk full of data.
    whole_folders = [pattern.removesuffix("/**") for pattern in config.exclude]
    excluded = set(_matches(config.root, whole_folders))
    if config.include:
        found = [
            path for path in _included(config, suffix) if path.startswith(os.path.join(folder, ""))
        ]
    else:
        found = list(_files(folder, suffix, excluded))
    inside_excluded = tuple(os.path.join(path, "") for path in excluded)
    return sorted(p for p in found if p not in excluded and not p.startswith(inside_excluded))


def _matches(root: str, patterns: list[str]) -> Iterator[str]:
    for pattern in patterns:
        from glob import glob

        for name in glob(pattern, root_dir=root, recursive=True):
            yield os.path.normpath(os.path.join(root, name))


def _included(config: Config, suffix: str) -> Iterator[str]:
    for pattern in config.include:
        for path in _matches(config.root, [pattern]):
            if path.endswith(suffix) and os.path.isfile(path):
                yield path
            elif os.path.isdir(path) and "**" not in pattern:
                yield from _files(path, suffix)


def _files(top: str, suffix: str, excluded: Collection[str] = ()) -> Iterator[str]:
    for folder, files in _folders(top, excluded):
        for name in files:
            if name.endswith(suffix) and not _is_skipped(name):
                path = os.path.join(folder, name)
                if os.path.isfile(path):
                    yield path


def _folders(top: str, excluded: Collection[str] = ()) -> Iterator[tuple[str, list[str]]]:
    """Each folder once, with the names of its files. A link counts only if no plain path does."""
    starts, walked = [top], set[str]()
    real_top = os.path.join(os.path.realpath(top), "")
    for start in starts:
        real_start = os.path.realpath(start)
        if start != top and real_top.startswith(os.path.join(real_start, "")):
            continue  # It leads back up, to whatever lies around the project.
        for folder, folders, files in os.walk(start):
            real = real_start + folder.removeprefix(start)
            is_environment = folder != top and ("pyvenv.cfg" in files or "conda-meta" in folders)
            if is_environment or real in walked or folder in excluded:
                folders.clear()
                continue
            walked.add(real)
            folders[:] = sorted(name for name in folders if not _is_skipped_folder(name))
            starts += filter(os.path.islink, [os.path.join(folder, name) for name in folders])
            yield folder, files


def _is_skipped_folder(name: str) -> bool:
    return name.startswith(".") or name in _SKIPPED_FOLDERS


def _is_skipped(name: str) -> bool:
    tooling = name in ("conftest.py", "setup.py") or name.endswith("_test.py")
    return tooling or name.startswith((".", "test_"))
