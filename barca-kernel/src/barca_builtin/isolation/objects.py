"""Sorts objects by how their state can be compared, without running any code of the project's."""

from __future__ import annotations

import sys
from collections import deque
from types import BuiltinFunctionType, FunctionType, ModuleType, NoneType
from typing import Any

from barca.digests import digest_bytes
from barca_builtin.isolation.libraries import package_of

ATOMS = frozenset({NoneType, bool, bytes, complex, float, int, range, str, type(...)})
# Their instances cannot change, or only in ways that are put back after each step.
_CONSTANT_PACKAGES = frozenset(
    "barca dataclasses datetime dateutil fractions pathlib pytz re typing uuid zoneinfo".split()
)
_CONSTANT_CLASSES = frozenset("""
    builtins.getset_descriptor builtins.member_descriptor builtins.method_descriptor
    builtins.wrapper_descriptor collections._tuplegetter decimal.Decimal
    logging.Logger logging.RootLogger numpy.dtype numpy.generic os._Environ pandas.Timedelta
    pandas.Timestamp polars.Expr thread.RLock thread.lock types.GenericAlias types.UnionType
""".split())  # fmt: skip
# All of their state is in objects that the garbage collector is shown.
_TRANSPARENT_CLASSES = frozenset("""
    abc.ABC argparse.Namespace argparse._AttributeHolder builtins.builtin_function_or_method
    builtins.classmethod builtins.dict builtins.frozenset builtins.int builtins.list
    builtins.mappingproxy builtins.method builtins.object builtins.property builtins.set
    builtins.staticmethod builtins.str builtins.tuple collections.Counter collections.OrderedDict
    collections.defaultdict collections.deque contextvars.ContextVar
    enum.Enum enum.Flag enum.IntEnum enum.ReprEnum
    enum.StrEnum functools.cached_property functools.partial pydantic.BaseModel
    pydantic_settings.BaseSettings types.SimpleNamespace typing.Generic
""".split())  # fmt: skip
_TABLE_LIBRARIES = ("duckdb", "numpy", "pandas", "polars", "pyarrow", "scipy")
_LARGEST_TABLE = 20_000  # Cells.


def _name(cls: type) -> str:
    return f"{package_of(str(cls.__module__))}.{cls.__name__}"


def is_constant(value: object) -> bool:
    kind = type(value)
    if kind in ATOMS or package_of(str(kind.__module__)) in _CONSTANT_PACKAGES:
        return True
    return any(_name(base) in _CONSTANT_CLASSES for base in kind.__mro__)


def is_transparent(cls: type) -> bool:
    return _name(cls) in _TRANSPARENT_CLASSES


def is_bound(function: BuiltinFunctionType) -> bool:
    """Whether it is a method of an object that may have state, as `SEEN.append` is."""
    owner = type(function.__self__)
    return owner is not NoneType and not issubclass(owner, ModuleType)


def name_in_its_library(value: Any) -> str | None:
    """For a table library's function that is an instance of some class, as `numpy.sqrt` is."""
    package = package_of(str(type(value).__module__))
    if package in _TABLE_LIBRARIES and callable(value) and package in sys.modules:
        names = (name for name, member in vars(sys.modules[package]).items() if member is value)
        return next((f"{package}.{name}" for name in names), None)
    return None


def member_of(owner: Any, name: str) -> object:
    """What a module or a class holds under that name, or None."""
    kind = type(owner)
    holders = owner.__mro__ if issubclass(kind, type) else [owner] * issubclass(kind, ModuleType)
    return next((vars(holder)[name] for holder in holders if name in vars(holder)), None)


def size_of(value: Any) -> int:
    sized: tuple[Any, ...] = dict, list, tuple, set, frozenset, deque
    return next((base.__len__(value) for base in sized if issubclass(type(value), base)), 0)


_CODE = FunctionType, classmethod, staticmethod, property


def attributes_of_class(cls: type) -> list[object]:
    """Without the tables that Python and libraries keep there for their own ends."""
    return [
        value
        for name, value in vars(cls).items()
        # From Python 3.14, the function that makes its annotations holds all of those tables.
        if (type(value) in _CODE and not name.startswith("__annotate"))
        or not (name.startswith("_abc_") or name[0] == name[-1] == "_")
    ]


def is_small_table(value: Any) -> bool:
    if _name(type(value)) not in ("numpy.ndarray", "pandas.DataFrame", "pandas.Series"):
        return False
    kinds = value.dtypes if value.ndim > 1 and hasattr(value, "dtypes") else [value.dtype]
    return bool(value.size <= _LARGEST_TABLE) and all(str(kind) != "object" for kind in kinds)


def fingerprint(table: Any) -> list[object]:
    """It is the same object for as long as the table is the same."""
    from pickle import dumps

    try:
        return [sys.intern(digest_bytes(dumps(table, 5)))]
    except Exception:  # A step has put something else into it.
        return [object()]
