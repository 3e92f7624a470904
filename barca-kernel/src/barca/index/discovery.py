"""Which files of a project are looked at, and which of those are pipeline files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence

from barca.config import Config
from barca.errors import UsageError, did_you_mean

_SKIPPED_FOLDERS = frozenset(
    {"__pycache__", "venv", "node_modules", "site-packages", "build", "dist", "tests", "test"}
)


def candidates(config: Config, paths: Sequence[str]) -> list[str]:
    """The Python files under `paths` (absolute; none means the root). A named file always counts."""
    found: list[str] = []
    for path in paths or [config.root]:
        if os.path.isdir(path):
            found += _in_folder(config, path)
        elif os.path.isfile(path) and path.endswith(".py"):
            found.append(path)
        else:
            folder, name = os.path.split(path)
            near = did_you_mean(name, os.listdir(folder)) if os.path.isdir(folder) else ""
            raise UsageError(
                f"{os.path.relpath(path)} is not a Python file or a folder",
                near + "Check the path.",
            )
    return list(dict.fromkeys(found))


def _in_folder(config: Config, folder: str) -> list[str]:
    if config.include:
        inside = os.path.join(folder, "")
        found = [path for path in _matches(config.root, config.include) if path.startswith(inside)]
    else:
        found = list(_walk(folder))
    excluded = set(_matches(config.root, config.exclude)) if config.exclude else set()
    return sorted(path for path in found if path not in excluded)


def _matches(root: str, patterns: list[str]) -> Iterator[str]:
    from glob import glob

    for pattern in patterns:
        for name in glob(pattern, root_dir=root, recursive=True):
            path = os.path.normpath(os.path.join(root, name))
            if path.endswith(".py") and os.path.isfile(path):
                yield path
            elif os.path.isdir(path) and "**" not in pattern:
                yield from _walk(path)


def _walk(top: str) -> Iterator[str]:
    for folder, folders, files in os.walk(top):
        if folder != top and ("pyvenv.cfg" in files or "conda-meta" in folders):
            folders.clear()
            continue
        folders[:] = [name for name in folders if name[0] != "." and name not in _SKIPPED_FOLDERS]
        for name in files:
            if name.endswith(".py") and not _is_skipped(name):
                path = os.path.join(folder, name)
                if os.path.isfile(path):
                    yield path


def _is_skipped(name: str) -> bool:
    tooling = name in ("conftest.py", "setup.py") or name.endswith("_test.py")
    return tooling or name.startswith((".", "test_"))


def imports_any(source: bytes, names: set[str]) -> bool:
    """A quick test for an import of one of these modules, which spares parsing most files."""
    present = [re.escape(name).encode() for name in names if name.encode() in source]
    pattern = rb"\b(from|import)\s[^\n#]*\b(" + b"|".join(present) + rb")\b"
    return bool(present) and (b"from barca " in source or bool(re.search(pattern, source)))
