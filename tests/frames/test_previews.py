"""A preview shows the value as its own library does, or says why it cannot."""

import datetime
from types import SimpleNamespace

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from barca import Kernel
from barca_views.previews import LOAD_LIMIT, preview
from barca_views.previews.worker import describe

FORMATS = ["arrow", "parquet", "pickle"]
ENDLESS = """
    select 'infinity'::date as day, '-infinity'::timestamp as moment, interval '1 month 2 days' as span,
           'nan'::double as x, null::double as y, 'a  b' as text, ['infinity'::date] as days
"""


@pytest.fixture
def shown(values):
    def show(value, format=None, limit=LOAD_LIMIT):
        runtime = SimpleNamespace(
            values=values, plugins=values.plugins, load=lambda _, blob: values.load(blob)
        )
        return describe(runtime, None, values.dump(value, format), limit, False)

    return show


def names(table):
    return [column["name"] + "*" * column["index"] for column in table["columns"]]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    ("frame", "columns", "first"),
    [
        (pd.DataFrame({"n": range(99)}), ["n"], ["0"]),
        (pd.DataFrame({"n": range(99)}, pd.RangeIndex(1900, 1999)), ["*", "n"], ["1900", "0"]),
        (pd.DataFrame({"n": [5, 6]}, [2020, 2024]), ["*", "n"], ["2020", "5"]),
        (pd.DataFrame({"n": [5, 6]}).describe(), ["*", "n"], ["count", "2.0"]),
        (pd.DataFrame({"a": ["x"] * 99, "b": range(99), "n": 1}).set_index(["a", "b"]),
         ["a*", "b*", "n"], ["x", "0", "1"]),
        (pd.Series([0.5] * 99, pd.date_range("2026-01-01", periods=99), name="rate"),
         ["*", "rate"], ["2026-01-01 00:00:00", "0.5"]),
        (pd.DataFrame({"x": [np.nan], "n": pd.array([None], "Int64"), "bin": pd.cut([1], [0, 2])}),
         ["x", "n", "bin"], ["nan", "<NA>", "(0, 2]"]),
    ],
    ids=["plain", "range", "years", "describe", "levels", "series", "gaps"],
)  # fmt: skip
def test_pandas_keeps_its_index_and_its_gaps(shown, format, frame, columns, first):
    table = shown(frame, format)
    assert (names(table), table["rows"][0]) == (columns, first)
    assert (len(table["rows"]), table["total_rows"]) == (min(50, len(frame)), len(frame))
    assert table["total_columns"] == sum("*" not in name for name in columns)


@pytest.mark.parametrize("format", ["arrow", "pickle"])
def test_values_that_python_has_no_type_for(shown, format):
    relation = duckdb.sql(ENDLESS)
    assert shown(relation.to_arrow_table(), format)["rows"] == [
        ["infinity", "-infinity", "1 months 2 days 0 seconds", "nan", None, "a  b", "['infinity']"]
    ]
    far = pa.table({"day": pa.array([3_000_000], pa.date32())})
    assert shown(far, format)["rows"] == [["10183-09-21"]]
    frame = pl.DataFrame({
        "big": pl.Series([2**100], dtype=pl.Int128),
        "day": pl.Series([2**31 - 1], dtype=pl.Int32).cast(pl.Date),
        "far": pl.Series([3_000_000], dtype=pl.Int32).cast(pl.Date),
        "span": [datetime.timedelta(days=2)],
        "x": [float("nan")],
    })  # fmt: skip
    assert shown(frame, format)["rows"] == [
        [str(2**100), "infinity", "+10183-09-21", "2 days, 0:00:00", "nan"]
    ]


def test_a_relation_is_written_as_duckdb_writes_it(shown):
    table = shown(duckdb.sql(f"select *, {2**100}::hugeint from ({ENDLESS}), range(99)"))
    assert table["rows"][1] == [
        *("infinity", "-infinity", "1 month 2 days", "nan", None, "a  b", "[infinity]"),
        *("1", str(2**100)),
    ]
    assert (table["columns"][2]["type"], table["total_rows"]) == ("INTERVAL", 99)


@pytest.mark.parametrize("format", ["arrow", "parquet"])
@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table])
def test_a_table_file_of_any_size_is_shown(shown, make, format):
    table = shown(make({"n": list(range(1000))}), format, limit=0)
    assert (table["rows"][-1], table["total_rows"]) == (["49"], 1000)
    assert shown(make({"n": np.arange(0)}), format)["rows"] == []


def test_other_values(shown):
    assert shown([{"a": 1}, {"b": "x"}])["rows"] == [["1", None], [None, "x"]]
    assert shown(pd.DataFrame({"n": [1]}), "csv")["rows"] == [["1"]]
    text = shown({"pair": (1, float("nan")), "long": list(range(9999))})["text"]
    assert "(1, nan)" in text and text.endswith("…]}")
    assert shown(bytes(9999), limit=5000) == {"shape": "too_large"}


def test_an_object_whose_class_has_changed_shows_what_it_had(project):
    project.pipeline("""
        import dataclasses, decimal
        @dataclasses.dataclass
        class Model:
            rate: float
        @asset
        def model(): return [Model(decimal.Decimal("0.5"))]
    """)
    project.get("model")

    def shown():
        graph = kernel.graph()
        [result] = kernel.reader.current(["pipeline.py:model"])
        return preview(kernel, graph, graph.find("model"), result)

    with Kernel(project.root) as kernel:
        project.edit("rate: float", "speed: float\n    depth: int = 3")
        assert shown()["text"] == "[Model(rate=Decimal('0.5'))]"
        project.edit("Model", "Estimator")
        gone = shown()
    assert gone["shape"] == "unavailable" and "earlier code made this" in gone["error"]
    assert "'Model'" in gone["error"]
