"""Parameters' annotations as objects, even where they are text and name what is not imported."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from functools import lru_cache
from types import NoneType, SimpleNamespace, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints


class _Unimported(type):
    """A class that stands for a name imported only for type checkers. It has that name and module."""

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _stand_in(f"{cls.__module__}.{cls.__name__}.{name}".lstrip("."))

    def __getitem__(cls, arguments: Any) -> Any:
        is_abstract = cls.__module__ in ("typing", "collections.abc")
        return getattr(__import__("typing"), cls.__name__)[arguments] if is_abstract else cls


def _stand_in(dotted: str) -> type:
    module, _, name = dotted.rpartition(".")
    return _Unimported(name, (), {"__module__": module})


def _imported_as(function: Any, name: str) -> str:
    """The full name of what an import statement anywhere in the function's file calls `name`."""
    import ast

    for node in ast.walk(ast.parse("".join(inspect.findsource(function)[0]))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                if (alias.asname or alias.name) == name:
                    return f"{getattr(node, 'module', None) or ''}.{alias.name}".lstrip(".")
    return name


@lru_cache(maxsize=256)
def resolved(function: Any, parameter: str) -> Any:
    """An annotation that makes no sense stays as it was written."""
    written = function.__annotations__[parameter]
    holder = SimpleNamespace(__annotations__={parameter: written})
    missing: dict[str, Any] = {}
    try:
        while True:
            try:
                hints = get_type_hints(holder, function.__globals__, missing, include_extras=True)
                return hints[parameter]
            except NameError as error:
                if not error.name or error.name in missing:
                    raise
                missing[error.name] = _stand_in(_imported_as(function, error.name))
    except Exception:
        return written


def item_of(annotation: Any) -> Any:
    """`X`, from `list[X]`, `dict[key, X]` or `list[X] | None`."""
    inner = [argument for argument in get_args(annotation) if argument is not NoneType]
    if inner and get_origin(annotation) in (Union, UnionType, Annotated):
        return item_of(inner[0])
    is_mapping = isinstance(origin := get_origin(annotation), type) and issubclass(origin, Mapping)
    return inner[-1 if is_mapping else 0] if inner else None
