"""Gives a step the values of several keys as one table, with their dimensions as columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from barca.errors import BarcaError, StepFailed
from barca.keys import text_of
from barca.values import Lost
from barca_frames import kind_of, library
from barca_frames.readers import RELATION, kinds_in, options_in
from barca_frames.stored import Stored, columns_of

if TYPE_CHECKING:
    from barca.keys import KeyValue
    from barca.values import Artifact

_DATASET = "pyarrow.Dataset"
Columns = Mapping[str, Sequence["KeyValue"]]  # For each dimension, the key of each part.


def _wanted(annotation: Any) -> str:
    kinds = [kind for kind in kinds_in(annotation) if not kind.endswith("Series")]
    named = [kind_of(option) for option in options_in(annotation) if isinstance(option, type)]
    return kinds[0] if kinds else _DATASET * bool({_DATASET, "ds.Dataset"} & set(named))


def read_as_table(
    artifacts: Sequence[Artifact], columns: Columns, annotation: Any, parameter: str
) -> Any:
    if not (wanted := _wanted(annotation)):
        return None
    columns = {name: _of_one_type(keys) for name, keys in columns.items()}
    try:
        table = _stacked(artifacts, columns, wanted)
    except (Lost, BarcaError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in polars is not an `Exception`.
        raise StepFailed(
            f"its keys' values cannot be read as one {wanted}: {error}",
            "Have every key return a table with the same columns, or annotate the parameter "
            "as dict[key, value].",
        ) from None
    if wanted == RELATION:
        import duckdb

        duckdb.register(parameter, table)
    return table


def _of_one_type(keys: Sequence[KeyValue]) -> Sequence[KeyValue]:
    """A column has one type, and one time zone."""
    if len(set(map(type, keys))) > 1:
        return list(map(text_of, keys))
    return [k.astimezone(UTC) if isinstance(k, datetime) and k.tzinfo else k for k in keys]


def _stacked(artifacts: Sequence[Artifact], columns: Columns, wanted: str) -> Any:
    # A library's own tables are joined by itself, and so keep the types that only it has.
    are_labelled = bool(artifacts) and all(
        each.format in ("arrow", "parquet") for each in artifacts
    )
    if are_labelled and wanted.startswith("polars"):
        if (frame := library(wanted).stack(artifacts, columns, wanted)) is not None:
            return frame
    stored = list(map(Stored, artifacts)) if are_labelled else []
    makers = {each.kind for each in stored}
    if wanted == "pandas.DataFrame" and makers == {wanted}:
        return library(wanted).stack([each.load() for each in artifacts], columns)
    if wanted == RELATION and makers == {wanted}:
        types = stored[0].label["columns"]
        if all(s.label["columns"] == types and "long_intervals" not in s.label for s in stored):
            table = _joined([each.columns() for each in stored], columns)
            return library(wanted).relation_of(table, types)
    table = _joined(list(map(columns_of, artifacts)), columns)
    if wanted != _DATASET:
        return library(wanted).from_arrow(table, wanted)
    from pyarrow.dataset import dataset

    return dataset(library("pyarrow.Table").from_arrow(table, "pyarrow.Table"))


def _joined(tables: Sequence[Any], columns: Columns) -> Any:
    """Arrow tables as one, without a copy. A column that a part has already is left as it is."""
    import pyarrow as pa

    from barca_frames.arrow_types import plain

    arrays = {name: pa.array(keys) for name, keys in columns.items()}
    parts = []
    for place, table in enumerate(tables):
        for name, keys in arrays.items() if table.num_columns else ():
            if name not in table.column_names:
                table = table.append_column(name, pa.repeat(keys[place], table.num_rows))
        parts += [table] * bool(table.num_columns)
    if not parts:
        return pa.table({name: keys[:0] for name, keys in arrays.items()})
    if any(part.schema != parts[0].schema for part in parts):
        parts = list(map(plain, parts))
    return pa.concat_tables(parts, promote_options="permissive")
