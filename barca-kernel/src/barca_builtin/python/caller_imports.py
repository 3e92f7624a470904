"""Lets the process that called `barca.get` unpickle the project's classes."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from types import ModuleType

from barca_builtin.layout import Layout
from barca_builtin.pickling import ProjectModules, project_modules

# By absolute path: the modules whose name the caller already has for another file.
_set_aside: dict[str, ModuleType] = {}


@contextmanager
def importing_as(layout: Layout, file: str, files: Collection[str]) -> Iterator[None]:
    """Resolve imports as one pipeline file does. `files` are all that the graph was read from."""
    main = sys.modules["__main__"]
    script = os.path.realpath(getattr(main, "__file__", None) or "")
    alias = layout.module_name(script)[0] if layout.relative(script) in files else ""
    borrowed = bool(alias) and sys.modules.setdefault(alias, main) is main
    token = project_modules.set(ProjectModules(lambda f, name: _load(layout, f, name), dict))
    others = [folder for f in files for folder in layout.search_path(layout.absolute(f))]
    try:
        with _searching(layout, layout.search_path(layout.absolute(file or "cell.py")) + others):
            yield
    finally:
        project_modules.reset(token)
        if borrowed:
            del sys.modules[alias]


def _path_of(module: ModuleType | None) -> str:
    path = getattr(module, "__dict__", {}).get("__file__")
    return os.path.abspath(path) if isinstance(path, str) else ""


@contextmanager
def _searching(layout: Layout, search: list[str]) -> Iterator[None]:
    """The caller's modules stay, but for those whose name stands for another file in `search`."""
    search = list(dict.fromkeys(search))
    wanted: dict[str, str] = {}
    for name, module in list(sys.modules.items()):
        path = _path_of(module)
        if path and "." not in name and name != "__main__" and layout.is_project(path):
            found = layout.find(name, search)
            if found and os.path.realpath(found) != os.path.realpath(path):
                wanted[name] = found

    def take() -> dict[str, ModuleType]:
        names = [name for name in sys.modules if name.partition(".")[0] in wanted]
        return {name: sys.modules.pop(name) for name in names}

    hidden, own_path = take(), sys.path[:]
    folders = tuple(
        os.path.dirname(p) + os.sep for p in wanted.values() if p.endswith("__init__.py")
    )
    for path, module in _set_aside.items():
        if path in wanted.values() or path.startswith(folders):
            sys.modules[module.__name__] = module
    sys.path[:0] = search
    try:
        yield
    finally:
        sys.path[:] = own_path
        _set_aside.update({_path_of(module): module for module in take().values()})
        sys.modules.update(hidden)


def _load(layout: Layout, file: str, name: str) -> ModuleType:
    with _searching(layout, layout.search_path(layout.absolute(file))):
        return importlib.import_module(name)
