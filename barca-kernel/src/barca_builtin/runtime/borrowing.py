"""Lends the caller's own process to a runtime, and takes it back as it was."""

from __future__ import annotations

import importlib
import os
import sys
from contextlib import ExitStack, chdir
from threading import RLock
from typing import Any

from barca.config import ENV_VARIABLE
from barca.jobs import Context
from barca.nodes import DECLARED
from barca_builtin.runtime import environment
from barca_builtin.runtime.importer import Importer

_process = RLock()  # The working folder, the environment and `sys.modules` are the process's.


def borrow_process(stack: ExitStack, context: Context, importer: Importer, is_live: bool) -> None:
    stack.enter_context(_process)
    stack.enter_context(chdir(context.root))
    stack.callback(environment.replace, dict(os.environ))
    if env := context.environ.get(ENV_VARIABLE):
        os.environ[ENV_VARIABLE] = env
    _hide_project_modules(stack, context, importer, is_live)
    importlib.invalidate_caches()


def _hide_project_modules(
    stack: ExitStack, context: Context, importer: Importer, is_live: bool
) -> None:
    """The caller's copies may be older than the source that was hashed, or patched."""
    names = {part for file in context.sources for part in file.removesuffix(".py").split("/")}
    root = os.path.join(context.root, "")

    def is_stale(name: str, module: Any) -> bool:
        hashed = name.partition(".")[0] in names
        if is_live and not hashed:  # The caller's functions use the caller's classes.
            return False
        fields = getattr(module, "__dict__", {})  # Asking a lazy module would load it.
        file = fields.get("__file__")
        for path in [file] if file else fields.get("__path__", ()):
            if (hashed or path.startswith(root)) and importer.layout.is_project(path + os.sep):
                is_test = name.rpartition(".")[2].startswith(("conftest", "test_"))
                return name != "__main__" and not is_test
        return False

    def take(modules: dict[str, Any]) -> dict[str, Any]:
        ours = {id(module) for module in importer.modules.values()}
        # All are judged before any goes: a namespace package's path needs its parent.
        found = [n for n, m in modules.items() if id(m) in ours or is_stale(n, m)]
        return {name: sys.modules.pop(name) for name in found}

    def put_back() -> None:
        take({n: m for n, m in sys.modules.copy().items() if kept.get(n) is not m})
        sys.modules.update(hidden)
        DECLARED.update(declared)

    hidden, declared = take(sys.modules.copy()), dict(DECLARED)
    kept = sys.modules.copy()
    stack.callback(put_back)
