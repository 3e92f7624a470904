"""Where a project's modules are. Hashing and workers both ask here, so they find the same files."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from functools import cache
from importlib.machinery import PathFinder


class Layout:
    def __init__(
        self,
        root: str,
        path: Sequence[str],
        libraries: Sequence[str],
        exists: Callable[[str], bool] | None = None,
    ) -> None:
        self.root = root
        self.libraries = tuple(libraries)
        self.outer = [os.path.abspath(folder) for folder in path]
        self.exists = exists or cache(os.path.exists)
        self._prefix = os.path.join(root, "")

    def forget_the_files(self) -> None:
        """They may have come or gone."""
        self.exists = cache(os.path.exists)

    def is_project(self, path: str) -> bool:
        return not path.startswith(self.libraries)

    def relative(self, path: str) -> str:
        if path.startswith(self._prefix):
            return path[len(self._prefix) :]
        return os.path.relpath(path, self.root)

    def absolute(self, file: str) -> str:
        return os.path.normpath(os.path.join(self.root, file))

    def _base(self, path: str) -> str:
        """The folder above a file's outermost package, or the file's own folder."""
        folder = os.path.dirname(path)
        while self.exists(folder + "/__init__.py") and folder != os.path.dirname(folder):
            folder = os.path.dirname(folder)
        return folder

    def search_path(self, path: str) -> list[str]:
        """`sys.path` for a pipeline file."""
        folders = [self._base(path), self.root, self.root + "/src", *self.outer]
        return list(dict.fromkeys([*folders, os.path.dirname(path)]))

    def module_name(self, path: str) -> tuple[str, bool]:
        """A pipeline file's module name, and whether importing that name finds the file."""
        search = self.search_path(path)
        for folder in (self.root + "/src", self.root, self._base(path)):
            if path.startswith(folder + os.sep):
                parts = path[len(folder) + 1 : -3].removesuffix("/__init__").split(os.sep)
                found = self.find(parts[0], search)
                start = os.path.join(folder, parts[0])
                fits = found in (start, start + ".py", start + "/__init__.py")
                if fits and "." not in "".join(parts) and parts[0] not in sys.stdlib_module_names:
                    return ".".join(parts), True
        flat = "".join(c if c.isalnum() else f"_{ord(c):x}_" for c in self.relative(path)[:-3])
        return f"_barca_{flat}", False

    def inside(self, folder: str, name: str) -> str | None:
        """The file of a module or package in a folder, or the folder of a namespace package."""
        start = os.path.join(folder, name)
        if (is_folder := self.exists(start)) and self.exists(start + "/__init__.py"):
            return start + "/__init__.py"
        if self.exists(start + ".py"):
            return start + ".py"
        return start if is_folder and os.path.isdir(start) else None

    def find(self, name: str, search: Sequence[str]) -> str | None:
        """Where a top-level module is, if it is project code."""
        if name in sys.builtin_module_names:
            return None
        namespace = None
        for folder in search:
            if (found := self.inside(folder, name)) and found.endswith(".py"):
                return found if self.is_project(found) else None
            if found and self.is_project(found + os.sep):
                namespace = namespace or found
        if namespace or name in sys.stdlib_module_names:
            return namespace
        for finder in sys.meta_path:  # Some editable installs add a finder instead of a path.
            spec = None if finder is PathFinder else finder.find_spec(name, None)
            if spec and spec.origin and spec.origin.endswith(".py"):
                return spec.origin if self.is_project(spec.origin) else None
        return None
