"""A stored value comes back equal, of the same type, and as a copy that its reader may change."""

import datetime as dt
import decimal
import enum
import io
import random
import uuid
from contextlib import suppress

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import polars.testing
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from polars.testing.parametric import dataframes

from barca import BarcaError, testing
from barca.values import Artifact
from barca_builtin.canonical import Canonical
from barca_frames.libraries.duckdb import reduce
from barca_frames.readers import read_as
from barca_views.jsonable import jsonable


def assert_same(back, value):
    assert type(back) is type(value)
    strictly = dict(check_exact=True, check_index_type=True)
    if isinstance(value, pd.DataFrame):
        pd.testing.assert_frame_equal(back, value, check_column_type=True, **strictly)
        assert back.attrs == value.attrs
        for (_, got), (_, wanted) in zip(back.items(), value.items(), strict=True):
            assert repr(got.tolist()) == repr(wanted.tolist())
    elif isinstance(value, pd.Series):
        pd.testing.assert_series_equal(back, value, **strictly)
    elif isinstance(value, pl.DataFrame | pl.LazyFrame):
        polars.testing.assert_frame_equal(back, value, check_exact=True)
    elif isinstance(value, pl.Series):
        polars.testing.assert_series_equal(back, value, check_exact=True)
    elif isinstance(value, pa.Table):
        assert back.equals(value, check_metadata=True)
    elif isinstance(value, np.ndarray):
        assert (back.dtype, back.shape, back.tobytes()) == (
            value.dtype,
            value.shape,
            value.tobytes(),
        )
    elif isinstance(value, duckdb.DuckDBPyRelation):
        assert (back.columns, list(map(str, back.types))) == (
            value.columns,
            list(map(str, value.types)),
        )
        as_text = ", ".join(f"#{place + 1}::varchar" for place in range(len(value.columns)))
        assert back.project(as_text).fetchall() == value.project(as_text).fetchall()
    else:
        assert repr(back) == repr(value)


def round_trip(values, value, format=None):
    blob = values.dump(value, format)
    assert_same(values.load(blob), value)
    return blob[0]


class Colour(enum.Enum):
    RED = 1


DAYS = pd.date_range("2026-03-28", periods=3, tz="Europe/Berlin")
NAN_AND_NA = pd.arrays.FloatingArray(np.array([np.nan, 1, 2]), np.array([False, False, True]))
EXACT_COLUMNS = [
    *[
        pd.Series([0, 1, 1], dtype=kind)
        for kind in ("bool", "int8", "uint64", "float16", "float32")
    ],
    pd.Series([np.nan, -0.0, np.inf]),
    pd.Series([2**53 + 1, None, 0], dtype="Int64"),
    pd.Series([True, None, False], dtype="boolean"),
    pd.Series([1.5, None, 0], dtype="Float32"),
    pd.Series(NAN_AND_NA),
    *[
        pd.Series(["é", None, ""], dtype=k)
        for k in ("str", "string[python]", "string[pyarrow]", object)
    ],
    pd.Series(["a", np.nan, "b"], dtype=object),
    pd.Series([1, None, 2**53 + 1], dtype=object),
    pd.Series([b"\0", None, b""]),
    pd.Series([dt.date(1, 1, 1), None, dt.date(2026, 1, 1)]),
    pd.Series([decimal.Decimal("1.50"), None, decimal.Decimal("0.25")]),
    pd.Series([[1, 2], [], None]),
    pd.Series([np.array([1, 2]), np.array([3]), None]),
    pd.Series([{"a": 1}, {"a": None}, None]),
    pd.Series([None, None, None]),
    *[
        pd.Series([1, None, 10**9], dtype=f"{k}64[{u}]")
        for k in ("datetime", "timedelta")
        for u in ("s", "ns")
    ],
    pd.Series(DAYS),
    pd.Series(pd.period_range("2026-01", periods=3, freq="M")),
    pd.Series(pd.interval_range(0, 3)),
    pd.Series(pd.cut([1, 5, 9], 2)),
    pd.Series(pd.Categorical(["b", None, "a"], ["z", "b", "a"], ordered=True)),
    pd.Series(pd.Categorical([3, 1, 3])),
    pd.Series([[1], None, [None]], dtype=pd.ArrowDtype(pa.list_(pa.int8()))),
]
ODD_COLUMNS = [
    pd.Series([1, "a", None]),
    pd.Series([1, 2.0, 3], dtype=object),
    pd.Series([(1, 2), (3,), ()]),
    pd.Series([{"a": 1}, {"b": 2}, {}]),
    pd.Series([1j, 2, 3]),
    pd.Series([2**70, 1, 2]),
    pd.Series(["\ud800", "", "a"], dtype=object),
    pd.Series([None, np.nan, "a"], dtype=object),
    pd.Series([Colour.RED] * 3),
    pd.Series([0, 0, 1], dtype="Sparse[int]"),
]
ARROW_HAS_UUIDS = int(pa.__version__.split(".")[0]) >= 24  # Before that, they are pickled.
INDEXES = [
    pd.RangeIndex(3),
    pd.RangeIndex(10, 4, -2, name="r"),
    pd.Index([5, 3, 3]),
    pd.Index([1.5, np.nan, 2], name=7),
    pd.Index(["x", "y", None], name="c0"),
    DAYS,
    pd.CategoricalIndex(["b", "a", "b"], ["b", "a", "c"]),
    pd.period_range("2026", periods=3, freq="Y"),
    pd.MultiIndex([["z", "a", "unused"], [2, 1]], [[0, 1, -1], [0, 1, 1]], names=["k", None]),
    pd.MultiIndex.from_arrays(
        [
            pd.IntervalIndex.from_tuples([(0, 2), (1, 3), None]),
            [uuid.UUID(int=n) if ARROW_HAS_UUIDS else n for n in (2, 1, 2)],
        ]
    ),
]
LABELS = [
    lambda count: [f"c{n}" for n in range(count)],
    lambda count: pd.RangeIndex(count),
    lambda count: pd.Index([1, "1", None, 1, 2.5][:count], name="odd"),
    lambda count: pd.MultiIndex.from_arrays([["a"] * count, range(count)]),
]


@pytest.mark.parametrize("format", ["arrow", "parquet"])
def test_pandas_dtypes_and_indexes_need_no_pickle(values, format):
    for column in EXACT_COLUMNS:
        round_trip(values, column.to_frame("x"), format)
    for index in INDEXES:
        round_trip(values, pd.Series([1, 2, 3], index, name=("a", 1)), format)


def test_what_arrow_would_change_is_pickled_or_refused(values):
    for column in ODD_COLUMNS:
        assert round_trip(values, column.to_frame("odd")) == "pickle"
        with pytest.raises(BarcaError, match=r"pandas.DataFrame cannot be stored as parquet"):
            values.dump(column.to_frame("odd"), "parquet")


@pytest.mark.parametrize("seed", range(4))
def test_random_pandas_frames(values, seed):
    chance = random.Random(seed)
    choices = [*EXACT_COLUMNS, *ODD_COLUMNS[:2]]
    for _ in range(30):
        columns = chance.choices(choices, k=chance.randrange(6))
        frame = pd.concat(columns, axis=1) if columns else pd.DataFrame(index=range(3))
        frame.index, frame.columns = chance.choice(INDEXES), chance.choice(LABELS)(len(columns))
        frame.attrs = chance.choice([{}, {"unit": ("m", 2)}])
        frame = frame.iloc[chance.choice([slice(None), slice(0), slice(1, 3), [2, 0, 0]])]
        round_trip(values, frame)
        canonical = Canonical(values.plugins.hook("barca_hash_value"))
        assert canonical.digest(values.load(values.dump(frame))) == canonical.digest(frame)


@settings(max_examples=40)
@given(frame=dataframes(max_cols=3, max_size=4, excluded_dtypes=[pl.Object]), lazy=st.booleans())
def test_random_polars_frames(values, frame, lazy):
    round_trip(values, frame.lazy() if lazy else frame)


@settings(max_examples=60)
@given(
    array=arrays.arrays(
        arrays.scalar_dtypes() | arrays.unicode_string_dtypes(),
        arrays.array_shapes(min_dims=0, min_side=0),
    )
)
def test_random_arrays(values, array):
    for value in array, array.T, array[::2] if array.ndim else array:
        assert round_trip(values, value) == "npy"
        np.save(usual := io.BytesIO(), value)
        assert Artifact(values.dump(value), values).read() == usual.getvalue()


LEAVES = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary() | st.dates()
)


@given(
    value=st.recursive(
        LEAVES,
        lambda inner: (
            st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text() | st.integers(), inner)
        ),
        max_leaves=8,
    )
)
def test_random_plain_values(values, value):
    round_trip(values, value)


def test_every_duckdb_type_keeps_its_type_and_its_extremes(values):
    # DuckDB itself cannot turn the least HUGEINT back from Arrow.
    relation = duckdb.sql("select * replace (hugeint // 2 as hugeint) from test_all_types()")
    assert round_trip(values, relation) == "arrow"
    assert (
        round_trip(values, duckdb.sql('select 1 as a, 2 as a, \'[1]\'::json as "x""y"')) == "arrow"
    )
    assert round_trip(
        values,
        duckdb.sql("select uuid '00000000-0000-0000-0000-000000000001' u, sum(1) s"),
        "parquet",
    )


def test_intervals_too_long_for_arrow_s_nanoseconds(values):
    relation = duckdb.sql("""
        select x, 1 as n, -x as x, [x] as listed, {INTERVAL: x, "a INTERVAL": map {1: x}} as nested
        from (values (interval 25 hours), (interval 3000000 hours), (null), (interval 2562047 hours),
            (to_microseconds(9223372036854775807) - interval '1 month 2 days')) as rows(x)
    """)
    assert round_trip(values, relation) == "arrow"
    rebuild, arguments = reduce(relation)  # As in a list, which is pickled.
    assert_same(rebuild(*arguments), relation)
    far = duckdb.sql("select to_hours(if(range = 140000, 3000000, 1)) as x from range(140001)")
    blob = values.dump(far)
    assert values.load(blob).limit(2, 139999).project("x::varchar").fetchall() == [
        ("01:00:00",),
        ("3000000:00:00",),
    ]
    assert read_as(Artifact(blob, values), pl.DataFrame, "")["x"][-1] == dt.timedelta(hours=3e6)
    assert jsonable(values.load(blob).limit(1, 140000)) == [{"x": "P0M125000DT0S"}]


def test_parquet_keeps_a_variant_and_refuses_a_dictionary_that_it_would_change(values):
    round_trip(values, duckdb.sql("select {a: 1}::variant as x"), "parquet")
    numbers = pa.DictionaryArray.from_arrays([1, 2, 0], [9, 3, 5], ordered=True)
    for column in numbers, pa.ListArray.from_arrays([0, 3], numbers):
        with pytest.raises(BarcaError, match="cannot be stored as parquet"):
            values.dump(pa.table({"x": column}), "parquet")


@pytest.mark.parametrize("format", [None, "parquet"])
def test_arrow_tables_and_polars_values(values, format):
    table = pa.table(
        {
            "when": pa.array([1, None], pa.timestamp("s", "UTC")),
            "label": pa.array([7, 7]).dictionary_encode(),
            "list": [[1], None],
        },
        metadata={"source": "till"},
    )
    frame = pl.DataFrame(
        {"e": pl.Series(["b", None], dtype=pl.Enum(["z", "b"])), "n": [2**53 + 1, None]}
    )
    for value in (table, table.slice(0, 0), frame, frame.lazy(), frame["n"]):
        assert round_trip(values, value, format) == (format or "arrow")
    assert values.load(values.dump(table.to_reader(), format)).read_all() == table


def test_chunks_with_different_dictionaries(values):
    chunks = [pa.array([letter]).dictionary_encode() for letter in "ab"]
    round_trip(values, pa.table({"x": pa.chunked_array(chunks)}))


@pytest.mark.parametrize("rows", [3, 300_000], ids=["read", "mapped"])
def test_a_change_to_a_loaded_value_reaches_nothing_else(values, rows):
    numbers = np.arange(rows)
    frame = pd.DataFrame(
        {
            "i": numbers,
            "f": numbers / 2,
            "m": pd.array(numbers, "Int64"),
            "t": numbers.astype("M8[s]"),
        }
    )
    frame["c"], frame["b"], frame["z"] = (
        pd.Categorical(numbers % 2),
        numbers > 0,
        frame.t.dt.tz_localize("UTC"),
    )
    blob = values.dump(frame)
    changed, other = values.load(blob), values.load(blob)
    for place in range(frame.shape[1]):
        changed.iloc[0, place] = changed.iloc[1, place]
    assert changed.iloc[0].tolist() == frame.iloc[1].tolist()
    assert other.equals(frame) and values.load(blob).equals(frame)
    blob = values.dump(numbers)
    values.load(blob)[:] = 0
    assert values.load(blob)[-1] == rows - 1


@pytest.mark.parametrize("kind", [None, object, "string[python]", "string[pyarrow]"])
def test_frames_that_are_loaded_with_the_same_labels_do_not_share_them(values, kind):
    frame = pd.DataFrame([[1, "x"]], pd.RangeIndex(4, 2, -2), pd.Index(["a", "é\n"], kind))
    changed = values.load(blob := values.dump(frame))
    with suppress(ValueError):  # Recent versions of pandas refuse.
        changed.columns.array[0] = "other"
    changed.columns.name = changed.index.name = changed.attrs["unit"] = "other"
    assert_same(values.load(blob), frame)


def test_a_label_that_is_not_unicode(values):
    round_trip(values, pd.DataFrame([[1]], columns=pd.Index(["\ud83d\ude00"], object)))


def test_many_large_values_do_not_use_up_the_file_descriptors(values):
    blob = values.dump(np.ones(140_000))
    held = [values.load(blob) for _ in range(100)]
    assert sum(type(array.base).__name__ == "mmap" for array in held) <= 64


def test_the_files_are_ordinary_ones(values):
    frame = pd.DataFrame({"n": [1, 2]})
    assert pl.read_ipc(values.path(values.dump(frame))).to_dicts() == frame.to_dict("records")
    path = values.path(values.dump(pl.from_pandas(frame), "parquet"))
    assert pq.read_table(path)["n"].to_pylist() == [1, 2]
    assert duckdb.read_parquet(path).fetchall() == [(1,), (2,)]


@pytest.mark.parametrize(
    "make",
    [pd.DataFrame, pl.DataFrame, pa.table, pd.Series],
    ids=["pandas", "polars", "arrow", "series"],
)
def test_a_small_table_has_no_file_until_one_is_asked_for(values, make):
    numbers = np.random.default_rng(0).random(5000)
    small, large = [
        make(cells if make is pd.Series else {"0": cells}) for cells in (numbers[:1000], numbers)
    ]
    assert values.dump(large).data is None
    blob = values.dump(small)
    expected = numbers[:1000].tolist()
    lazy, relation = [
        read_as(Artifact(blob, values), kind, "")
        for kind in (pl.LazyFrame, duckdb.DuckDBPyRelation)
    ]
    assert lazy.collect()["0"].to_list() == [row[0] for row in relation.fetchall()] == expected
    assert not values.store.has(blob.artifact, blob.size)
    assert pl.read_ipc(values.path(blob))["0"].to_list() == expected
    assert_same(values.load(blob._replace(data=None)), small)


TEXT = ["007", "", None, "true", "2026-01-01", 'a,"b"\nc', " x", "NA", "=1+1"]


def test_csv_gives_back_what_it_accepts(values):
    columns = {
        "text": TEXT,
        "zip": ["01"] * 9,
        "n": range(9),
        "whole": [1.0] * 9,
        "flag": [True] * 9,
        "1": [0.1] * 9,
    }
    for value in (
        pd.DataFrame(columns),
        pl.DataFrame(columns),
        pl.LazyFrame(columns),
        pl.DataFrame({"": [1], "a": [2]}),
        pa.table(columns),
    ):
        round_trip(values, value, "csv")
    round_trip(
        values,
        pd.DataFrame({"at": pd.to_datetime(["2026-01-01 10:00", None]), "n": [np.nan, 1]}),
        "csv",
    )
    back = values.load(values.dump(duckdb.sql("select 1 as n, 'a' as s"), "csv"))
    assert back.fetchall() == [(1, "a")]


@pytest.mark.parametrize(
    "value",
    [
        pd.DataFrame({"n": [1]}, dtype="int8"),
        pd.DataFrame({"n": [1]}, index=[5]),
        pd.DataFrame({"n": pd.Categorical(["a"])}),
        pl.DataFrame({"n": [[1]]}),
        [{"n": 1}],
        duckdb.sql("select uuid() as n"),
    ],
    ids=["width", "index", "category", "nested", "rows", "uuid"],
)
def test_csv_refuses_what_it_would_change(values, value):
    with pytest.raises(BarcaError, match="cannot be stored as csv"):
        values.dump(value, "csv")


class TestFormats(testing.SerializerContract):
    assert_same = staticmethod(assert_same)

    @pytest.fixture(params=["arrow", "parquet", "csv", "npy"])
    def serializer(self, request):
        return request.param

    @pytest.fixture
    def examples(self, serializer):
        columns = {"n": range(2000), "s": ["a", "b"] * 1000}
        return (
            [np.arange(2000)]
            if serializer == "npy"
            else [pd.DataFrame(columns), pl.DataFrame(columns)]
        )
