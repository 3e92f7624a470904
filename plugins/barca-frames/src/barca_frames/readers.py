"""Gives a step an input as the kind of table that its annotation names."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Union, get_args, get_origin

from barca.errors import BarcaError, StepFailed
from barca.values import Lost, type_name
from barca_frames import KINDS, TABLE_FORMATS, kind_of, library
from barca_frames.stored import Stored, columns_of, columns_of_value, table_kind
from barca_views.previews import LOAD_LIMIT, ROWS, Head

if TYPE_CHECKING:
    from barca.values import Artifact

RELATION = "duckdb.DuckDBPyRelation"
_LAZY = (RELATION, "polars.LazyFrame")
_ALIASES = {"pd": "pandas", "pl": "polars", "pa": "pyarrow"}  # In text, with no import to go by.


def options_in(annotation: Any) -> list[Any]:
    """The members of a union."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return options_in(arguments[0])
    if origin in (Union, UnionType):
        return [option for argument in arguments for option in options_in(argument)]
    return options_in(annotation.__value__) if hasattr(annotation, "__value__") else [annotation]


def kinds_in(annotation: Any) -> list[str]:
    names = [kind_of(o).partition(".") for o in options_in(annotation) if isinstance(o, type)]
    kinds = [f"{_ALIASES.get(package, package)}.{name}" for package, _, name in names]
    return [kind for kind in kinds if kind in KINDS]


def _mentions_a_table(annotation: Any, depth: int = 0) -> bool:
    inner = [argument for option in options_in(annotation) for argument in get_args(option)]
    return bool(kinds_in(annotation)) or (
        depth < 4 and any(_mentions_a_table(argument, depth + 1) for argument in inner)
    )


@contextmanager
def _explained(given: str, wanted: str) -> Iterator[None]:
    try:
        yield
    except (Lost, BarcaError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in polars is not an `Exception`.
        raise StepFailed(
            f"a {given} cannot be read as {wanted}: {error}",
            f"Annotate the parameter as {given}, or have the upstream step return a table "
            f"that {wanted.partition('.')[0]} can hold.",
        ) from None


def _converted(columns: Callable[[], Any], given: str, wanted: str) -> Any:
    with _explained(given, wanted):
        table = columns()
        if wanted.endswith("Series") and table.num_columns != 1:
            raise ValueError(f"it has {table.num_columns} columns")
        return library(wanted).from_arrow(table, wanted)


def _scanned_parquet(stored: Stored, wanted: str) -> Any:
    """None if it has a type that only pyarrow reads back rightly."""
    from barca_frames.arrow_files import parquet_schema

    schema = parquet_schema(stored)
    if any(word in str(schema.types) for word in ("duration", "ns, tz")):
        return None
    return library(wanted).scan_parquet(
        stored, schema.names[: len(schema) - stored.label.get("hidden", 0)]
    )


def _read_table(artifact: Artifact, kinds: list[str]) -> Any:
    if artifact.format == "csv":
        return _converted(lambda: columns_of(artifact), "CSV table", kinds[0])
    stored, wanted = Stored(artifact), kinds[0]
    if stored.kind in kinds:
        with suppress(Exception):
            return stored.load()
        return artifact.load()  # This starts anew, and reports a failure as any other format's.
    if KINDS[wanted] == KINDS[stored.kind] == "polars" and wanted != "polars.Series":
        return library(wanted).load(stored, wanted)
    if stored.format == "parquet" and wanted in _LAZY:
        with _explained(stored.kind, wanted):
            if (scan := _scanned_parquet(stored, wanted)) is not None:
                return scan
    return _converted(lambda: columns_of(artifact), stored.kind, wanted)


def _read_value(value: Any, annotation: Any) -> Any:
    """Tables, and rows, wherever in lists and dicts the annotation asks for a table."""
    options, kinds, kind = options_in(annotation), kinds_in(annotation), table_kind(value)
    if kind in kinds or (value is None and NoneType in options):
        return value
    for option in options:
        origin, inner = get_origin(option) or option, get_args(option)
        if not isinstance(origin, type) or kind or kinds_in(option) or not _is_a(value, origin):
            continue
        if type(value) is dict and issubclass(origin, Mapping) and len(inner) == 2:
            return {key: _read_value(item, inner[1]) for key, item in value.items()}
        if type(value) in (list, tuple) and inner:
            each = (
                inner
                if origin is tuple and len(inner) == len(value) and ... not in inner
                else inner[:1] * len(value)
            )
            return type(value)(map(_read_value, value, each))
        return value
    if not kinds:
        return value
    return _converted(lambda: columns_of_value(value), type_name(value), kinds[0])


def _is_a(value: Any, cls: type) -> bool:
    try:
        return isinstance(value, cls)
    except TypeError:  # A `TypedDict`, a protocol or `Any`, none of which asks for a change.
        return True


def _head(artifact: Artifact) -> Head | None:
    if artifact.format in ("arrow", "parquet"):
        stored = Stored(artifact)
        return library(stored.kind).head(stored)  # type: ignore[no-any-return]
    if artifact.format == "csv" and artifact.size > LOAD_LIMIT:  # A smaller one is loaded whole.
        from pyarrow import Table, csv

        with csv.open_csv(artifact.path()) as batches:
            return Head(Table.from_batches([next(batches).slice(0, ROWS)]), None)
    return None


def read_as(artifact: Artifact, annotation: Any, parameter: str) -> Any:
    if annotation is Head:
        return _head(artifact)
    if artifact.format in TABLE_FORMATS:
        kinds = kinds_in(annotation)
        value = _read_table(artifact, kinds) if kinds else artifact.load()
    elif _mentions_a_table(annotation):
        value = _read_value(artifact.load(), annotation)
    else:
        return None
    if parameter and kind_of(type(value)) == RELATION:
        import duckdb

        duckdb.register(parameter, value)
    return value
