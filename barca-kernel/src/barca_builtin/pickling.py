"""Pickles values so that each of the project's classes comes back as itself.

Pickle names a class by its module, and two folders may each have a `common.py`. So a value is
loaded with imports resolved as its producer's are, and a class that the producer's imports would
not find is named by its file instead.
"""

from __future__ import annotations

import copyreg
import pickle
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import reduce
from types import FunctionType, ModuleType
from typing import Any

from barca.tuples import NamedTuple
from barca.values import reducers


class ProjectModules(NamedTuple):
    """The project's modules in this process. Files are named from the project's root."""

    load: Callable[[str, str], ModuleType]  # Given a file, and the name that it was imported by.
    out_of_reach: Callable[[], Mapping[str, ModuleType]]  # By file: those that no name finds now.


project_modules: ContextVar[ProjectModules | None] = ContextVar("project_modules", default=None)


def from_file(file: str, module: str, name: str) -> Any:
    """Stored pickles name this function."""
    if not (modules := project_modules.get()):
        raise ImportError(f"{name} is defined in {file}, which only Barca can find")
    return _member(modules.load(file, module), name)


def _member(module: ModuleType, name: str) -> Any:
    return reduce(lambda owner, part: getattr(owner, part, None), name.split("."), module)  # type: ignore[arg-type, return-value]


def pickle_into(value: Any, out: Any, by_value: bool = False) -> None:
    """With `by_value`, lambdas and local classes are stored with their code."""
    base: Any = pickle.Pickler
    if by_value:
        from cloudpickle import Pickler as base  # type: ignore[no-redef]

    modules = project_modules.get()
    if distant := modules and modules.out_of_reach():
        base = _naming_files(base, distant)
    if reducers:  # cloudpickle has a table of its own, which it wants on the class.
        table = {**(base.dispatch_table if by_value else copyreg.dispatch_table), **reducers}
        base = type("Pickler", (base,), {"dispatch_table": table})
    pickler = base(out, protocol=5)
    pickler.dump(value)


def _naming_files(base: Any, distant: Mapping[str, ModuleType]) -> Any:
    class Pickler(base):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, type | FunctionType):
                for file, module in distant.items():
                    name = value.__qualname__
                    if module.__name__ == value.__module__ and _member(module, name) is value:
                        return from_file, (file, module.__name__, name)
            inherited = getattr(super(), "reducer_override", None)
            return inherited(value) if inherited else NotImplemented

    return Pickler
