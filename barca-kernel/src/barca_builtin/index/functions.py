"""Digests a function object: a generated node, or one from a notebook cell.

Its own code and its closure are hashed by value. Module-level names are left to the static slice,
as `roots`, except where there is no file to slice.
"""

from __future__ import annotations

import dis
import inspect
import os
import sys
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from barca import jobs
from barca.digests import digest
from barca_builtin.canonical import Canonical, ValueHook
from barca_builtin.index.slices import EVERYTHING
from barca_builtin.index.syntax import vocabulary as words
from barca_builtin.index.syntax.forms import IMPORTED, VARIABLE
from barca_builtin.layout import Layout

if TYPE_CHECKING:
    from barca_builtin.control.mask import Mask

_PROCESS = os.urandom(8).hex()


class Describer(Canonical):
    def __init__(self, hook: ValueHook, layout: Layout, live: bool = False) -> None:
        super().__init__(hook)
        self.layout = layout
        self.live = live  # Follow module-level names to their present values.
        self.roots: dict[tuple[str, str], None] = {}
        self.packages: set[str] = set()
        self.subject: Any = None

    def describe(self, function: Any) -> tuple[str, tuple[tuple[str, str], ...], tuple[str, ...]]:
        """(digest, roots, packages)."""
        self.roots, self.packages, self.subject = {}, set(), inspect.unwrap(function)
        body = self.digest(function)
        packages = self.packages - {*sys.stdlib_module_names, "barca", "__main__"}
        return body, tuple(self.roots), tuple(sorted(packages))

    def text(self, value: Any) -> str:
        """A new value of a secret that it closes over is not new code."""
        if jobs.secrets and type(value) is str:
            if (mask := _mask_of(frozenset(jobs.secrets))).betrays(value):
                value = mask.text(value)
        return super().text(value)

    def _file(self, namespace: dict[str, Any]) -> str | None:
        """The project file behind a module's names; "" for a cell, and None for a library."""
        path = namespace.get("__file__")
        if not path:
            return "" if namespace.get("__name__") in ("__main__", None) else None
        return self.layout.relative(path) if self.layout.is_project(path) else None

    def named(self, value: Any) -> str:
        if isinstance(value, ModuleType):
            file = self._file(vars(value))
            if file is None:
                self.packages.add(value.__name__.partition(".")[0])
            elif not self.live:
                self.roots[file, EVERYTHING] = None
            return value.__name__
        module = sys.modules.get(getattr(value, "__module__", None) or "")
        is_function = isinstance(value, FunctionType)
        file = self._file(value.__globals__ if is_function else vars(module) if module else {})
        at_top = getattr(module, value.__qualname__, None) is value
        if file is None:
            self.packages.add(str(value.__module__).partition(".")[0])
            cells = self._cells(value) if is_function and value.__closure__ else []
            wrapped = getattr(value, "__wrapped__", None)
            name = value.__code__.co_qualname if is_function else super().named(value)
            overloads = dict(getattr(value, "registry", {})) if wrapped else {}  # `singledispatch`.
            return name + self.text([wrapped, overloads] if wrapped else cells)
        if at_top and not self.live and inspect.unwrap(value) is not self.subject:
            self.roots[file, value.__qualname__] = None
            return f"root {list(self.roots).index((file, value.__qualname__))}"
        if is_function:
            return self._function(value, file)
        if not isinstance(value, type):
            return self.text(getattr(value, "__wrapped__", value.__qualname__))
        skipped = (
            "__dict__",
            "__weakref__",
            "__doc__",
            "__module__",
            "__firstlineno__",
            "_abc_impl",
        )
        members = {name: item for name, item in vars(value).items() if name not in skipped}
        return self.text([value.__name__, value.__bases__, members])

    def _cells(self, function: FunctionType) -> list[Any]:
        cells = []
        for cell in function.__closure__ or ():
            try:
                cells.append(cell.cell_contents)
            except ValueError:  # Not assigned yet.
                cells.append(None)
        return cells

    def _function(self, function: FunctionType, file: str) -> str:
        code, chains = _read_code(function.__code__)
        parts = [code, self._cells(function), function.__defaults__, function.__kwdefaults__]
        parts.append({name: repr(hint) for name, hint in function.__annotations__.items()})
        for chain in chains:
            if chain in words.WILD_NAMES:
                chain = EVERYTHING
            if not self.live:
                self.roots[file, chain] = None
            elif chain.startswith(IMPORTED):
                self.packages.add(chain[1:].partition(".")[0])
            else:
                parts.append(self._live(function.__globals__, chain))
        return self.text(parts)

    def _live(self, namespace: dict[str, Any], chain: str) -> Any:
        if chain == EVERYTHING:
            return os.urandom(8)  # It could read anything, so no result is ever reused.
        root, *attributes = chain.split(".")
        value = namespace.get(root)
        if chain.endswith(VARIABLE):
            return None if callable(value) or isinstance(value, ModuleType) else value
        for attribute in attributes:
            if isinstance(value, ModuleType) and self._file(vars(value)) is not None:
                value = getattr(value, attribute, None)
        return value

    def opaque(self, value: Any, error: Exception) -> str:
        """For a lock, a connection and the like: the code that may have made it stands in."""
        if isinstance(value, property | classmethod | staticmethod):
            return self.text([getattr(value, name, None) for name in ("fget", "fset", "__func__")])
        if self.live:  # A database changes behind its connection, so that is never the same twice.
            is_database = hasattr(value, "cursor") or hasattr(value, "execute")
            return os.urandom(8).hex() if is_database else f"{_PROCESS} {id(value)}"
        namespace = getattr(self.subject, "__globals__", {})
        self.roots[self._file(namespace) or "", EVERYTHING] = None
        self.roots["", EVERYTHING] = None
        return type(value).__qualname__


@cache
def _mask_of(secrets: frozenset[str]) -> Mask:
    from barca_builtin.control.mask import Mask

    return Mask(secrets)


@cache
def _read_code(code: CodeType) -> tuple[str, tuple[str, ...]]:
    """A digest of the instructions, and the module-level names that they load."""
    out = [
        repr((code.co_argcount, code.co_kwonlyargcount, code.co_varnames, code.co_flags & 0x2AC))
    ]
    chains: list[str] = []
    operands: list[Any] = []
    in_chain = False
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            inner, inner_chains = _read_code(step.argval)
            out.append(inner)
            chains += inner_chains
        elif step.opname == "KW_NAMES":
            out.append(repr(code.co_consts[step.arg or 0]))
        elif step.opname != "NOP":
            value = (
                sorted(map(repr, step.argval)) if type(step.argval) is frozenset else step.argval
            )
            out.append(f"{step.opname} {value!r}")
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD") and in_chain:
            chains[-1] += f".{step.argval}"
        elif in_chain := step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            chains.append(step.argval)
        elif step.opname == "LOAD_CONST" and type(step.argval) is str:
            chains += words.names_in_text(step.argval)
        elif step.opname == "IMPORT_NAME":
            level, members = operands[-2:]
            base = IMPORTED + "." * level + step.argval
            chains += [base + "." * bool(step.argval) + name for name in members or ()] or [base]
        if step.opname != "EXTENDED_ARG":
            operands.append(step.argval)
    return digest(*out, code.co_exceptiontable.hex()), tuple(dict.fromkeys(chains))
