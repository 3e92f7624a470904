"""An annotation picks the reader, and a conversion that would lose something fails."""

import json

import pyarrow as pa
import pytest

SOURCES = """
import datetime, duckdb, pandas as pd, polars as pl, pyarrow as pa
ROWS = [{"n": 2**53 + 1, "s": "a", "l": [1, None]}, {"n": None, "s": None, "l": []}]
def rows(table):
    if isinstance(table, pd.DataFrame):
        return table.astype(object).where(table.notna(), None).to_dict("records")
    return pa.table(table.collect() if isinstance(table, pl.LazyFrame) else table).to_pylist()
MADE = {
    "pandas": lambda: pd.DataFrame(ROWS, [7, 3], dtype=object).astype({"n": "Int64"}).infer_objects(),
    "polars": lambda: pl.DataFrame(ROWS).cast({"s": pl.Categorical}),
    "lazy": lambda: pl.LazyFrame(ROWS),
    "arrow": lambda: pa.Table.from_pylist(ROWS),
    "duckdb": lambda: duckdb.from_arrow(pa.Table.from_pylist(ROWS)).project("n::hugeint as n, s, l"),
    "json": lambda: ROWS,
    "columns": lambda: pa.Table.from_pylist(ROWS).to_pydict(),
    "pickle": lambda: tuple(ROWS),
}
"""


@pytest.fixture
def project(project):
    project.env["BARCA_POOL_SIZE"] = "1"
    return project


def test_any_table_can_be_read_as_any_other(project):
    project.pipeline(
        SOURCES
        + """
@asset(partitions={"k": partitions(list(MADE))})
def made(k): return MADE[k]()
@asset(partitions={"k": partitions(list(MADE)[:5])}, serializer="parquet")
def forced(k): return MADE[k]()

def check(a: pd.DataFrame, b: pl.DataFrame, c: pl.LazyFrame, d: pa.Table, e: duckdb.DuckDBPyRelation):
    given = dict(a=a, b=b, c=c, d=d, e=e)
    assert {name: type(table) for name, table in given.items()} == check.__annotations__
    return all(rows(table) == ROWS for table in (*given.values(), duckdb.sql("from e")))

@asset(inputs={n: made for n in "abcde"}, partitions={"k": partitions(list(MADE))})
def one(k, a: pd.DataFrame, b: pl.DataFrame, c: pl.LazyFrame, d: pa.Table, e: duckdb.DuckDBPyRelation):
    return check(a, b, c, d, e)
@asset(inputs={n: forced for n in "abcde"}, partitions={"k": partitions(list(MADE)[:5])})
def two(k, a: pd.DataFrame, b: pl.DataFrame, c: pl.LazyFrame, d: pa.Table, e: duckdb.DuckDBPyRelation):
    return check(a, b, c, d, e)
@asset(inputs={"a": collect(one), "b": collect(two)})
def out(a, b): return a + b
"""
    )
    assert project.get("out") == [True] * 13


def test_the_forms_that_an_annotation_can_take(project):
    project.write(
        "pipeline.py",
        """
        from __future__ import annotations
        from typing import TYPE_CHECKING, Annotated, Optional
        from barca import asset, collect, partitions, partitions_from
        import pandas as pd
        if TYPE_CHECKING:
            from collections.abc import Sequence
            import polars as bear
            from pyarrow import Table

        @asset(partitions={"k": partitions([1, 2])})
        def parts(k): return pd.DataFrame({"n": [k]})
        @asset()
        def one(): return pd.DataFrame({"n": [1]})
        @asset()
        def nothing(): return None
        @asset()
        def nested(): return {"x": pd.DataFrame({"n": [1]})}
        @asset(partitions={"k": partitions_from(nested)})
        def entry(k, nested: bear.DataFrame): return nested

        @asset(inputs=dict(a=one, b=one, c=one, d=one, e=nothing, f=collect(parts), g=nested, h=one,
                           i=collect(entry), j=one))
        def out(a: bear.LazyFrame, b: Optional["Table"], c: Annotated[bear.DataFrame, "x"] | None,
                d: bear.DataFrame | pd.DataFrame, e: Table | None, f: Sequence[Table] | None,
                g: dict[str, Table], h: Unknown[int], i, j: bear.Series):
            values = a, b, c, d, e, f[1], g["x"], h, i[0], j
            return [f"{type(v).__module__.split('.')[0]}.{type(v).__name__}" for v in values]
        """,
    )
    assert project.get("out") == [
        *["polars.LazyFrame", "pyarrow.Table", "polars.DataFrame", "pandas.DataFrame"],
        *["builtins.NoneType", "pyarrow.Table", "pyarrow.Table", "pandas.DataFrame"],
        *["polars.DataFrame", "polars.Series"],
    ]


def test_a_conversion_that_would_lose_something_fails(project):
    cases = {
        "mixed": ("pd.DataFrame({'v': [1, 'a']})", "pl.DataFrame", "pandas.DataFrame"),
        "huge": ("[{'v': 2**53 + 1}, {'v': 0.5}]", "pd.DataFrame", "list"),
        "times": ("[{'v': dt.date.min}, {'v': dt.datetime.max}]", "pa.Table", "list"),
        "nanos": (
            "pd.DataFrame({'v': pd.to_datetime([1], utc=True)})",
            "duckdb.DuckDBPyRelation",
            "pandas.DataFrame",
        ),
        "cased": (
            "pl.DataFrame({'v': [1], 'V': [2]})",
            "duckdb.DuckDBPyRelation",
            "polars.DataFrame",
        ),
        "months": (
            "duckdb.sql('select interval 1 month as v')",
            "pl.LazyFrame",
            "duckdb.DuckDBPyRelation",
        ),
        "number": ("5", "pd.DataFrame", "int"),
        "absent": ("None", "pd.DataFrame", "NoneType"),
    }
    project.pipeline(
        "import datetime as dt, duckdb, pandas as pd, polars as pl, pyarrow as pa\n"
        + "".join(
            f"@asset()\ndef {name}(): return {value}\n"
            f"@asset(inputs={{'x': {name}}})\ndef read_{name}(x: {wanted}): pass\n"
            for name, (value, wanted, _) in cases.items()
        )
    )
    done = project.barca("get", "--json", code=1)
    errors = {step["id"]: step.get("error") for step in json.loads(done.stdout)["steps"]}
    for name, (_, _, given) in cases.items():
        assert (
            f"'x' of read_{name}: a {given} cannot be read as" in errors[f"pipeline.py:read_{name}"]
        )
    assert "Annotate the parameter" in json.loads(done.stderr.splitlines()[-1])["remediation"]


def test_a_lazy_result_is_executed_once_even_inside_a_dict(project):
    project.pipeline("""
        import duckdb, polars as pl
        def noted(name):
            return lambda value: called(name) or value
        def lazy(name):
            return pl.LazyFrame({"n": [1]}).select(pl.col("n").map_batches(noted(name), pl.Int64))
        def relation(name):
            duckdb.create_function("noted", noted(name), ["int"], "int", side_effects=True)
            return duckdb.sql("select noted(2) as n, uuid() as id")
        @asset()
        def a(): return lazy("a")
        @asset()
        def b(): return relation("b")
        @asset()
        def c(): return {"tables": [lazy("c"), relation("d"), duckdb.connect().sql("select 3").arrow()]}
        @asset(inputs={"a": a, "b": b, "c": c})
        def out(a, b, c):
            lazy, relation, reader = c["tables"]
            return [a.collect().item(), b.fetchall()[0][0], lazy.collect().item(),
                    str(relation.types[1]), reader.read_all().num_rows]
    """)
    assert project.get("out") == project.get("out", "--refresh", "out") == [1, 2, 1, "UUID", 1]
    assert project.calls() == ["a", "b", "c", "d"]
    assert project.get("a") == [{"n": 1}]


def test_duckdb_s_sums_and_intervals_arrive_as_ordinary_types(project):
    project.pipeline("""
        import duckdb, pandas as pd
        @asset()
        @sink("t.parquet")
        def t(): return duckdb.sql("select sum(2) s, unnest([interval '1 day 2 hours', null]) i, 0.1 d")
        @asset(inputs={"t": t})
        def out(t: pd.DataFrame): return [str(t.s.dtype), t.i.dt.total_seconds()]
    """)
    assert project.get("out") == ["int64", [93600, None]]
    assert project.get("t")[0] == {"s": 2, "i": "P0M1DT7200S", "d": 0.1}


def test_a_large_frame_is_scanned_in_slices(project):
    project.pipeline("""
        import numpy as np, pandas as pd, polars as pl
        @asset()
        def big(): return pd.DataFrame({"n": np.arange(2_200_000), "odd": np.arange(2_200_000) % 2})
        @asset(inputs={"big": big})
        def out(big: pl.LazyFrame):
            odd = big.filter(pl.col("odd") == 1)
            queries = big.select(pl.len()), odd.select(pl.col("n").max()), odd.head(2).select("n"), big.head(1).select("n")
            return [query.collect().to_series() for query in queries]
    """)
    assert project.get("out") == [[2_200_000], [2_199_999], [1, 3], [0]]


def test_equal_tables_from_a_sensor_are_no_change(project):
    project.pipeline("""
        import numpy as np, pandas as pd, polars as pl, pyarrow as pa
        @sensor()
        def seen():
            n, layout = int(unseen("n")), int(unseen("layout"))
            words = ["x" * 20] * layout + ["a", "b" * 20 * n]
            grid = np.array([[1, 2], [3, n]], order="CF"[layout])
            frame = pd.DataFrame(grid) if layout else pd.DataFrame({0: grid[:, 0]}).reindex(columns=range(2), fill_value=0) * 0 + grid
            return [grid, frame, pl.Series(words)[layout:].to_frame(), pa.table({"w": words})[layout:]]
        @asset(inputs={"seen": seen})
        def out(seen): called("out")
    """)
    for n, layout, calls in ("1", "0", ["out"]), ("1", "1", []), ("2", "1", ["out"]):
        project.write("n", n), project.write("layout", layout), project.get("out")
        assert project.calls() == calls


def test_only_the_libraries_that_a_pipeline_uses_are_imported(project):
    project.pipeline("""
        import sys
        def loaded(): return sorted({"duckdb", "numpy", "pandas", "polars", "pyarrow"} & {*sys.modules})
        @asset()
        def plain(): return [{"n": (1, 2)}]
        @asset(inputs={"x": plain})
        def frame(x: list[dict]):
            before = {*loaded()} - {"polars"}  # Its own may be imported ahead.
            import polars
            return polars.DataFrame({"before": [len(before)]})
        @asset(inputs={"x": frame})
        def out(x: "polars.LazyFrame"): return [x.collect().item(), loaded()]
    """)
    assert project.get("out") == [0, ["polars"]]


def test_the_ledger_keeps_less_of_a_key_s_table_than_of_a_node_s(project):
    project.pipeline("""
        import pyarrow as pa
        @asset(partitions={"rows": partitions([10, 1000])})
        def keyed(rows): return pa.table({"n": range(rows)})
        @asset(inputs={"parts": collect(keyed)})
        def whole(parts): return pa.concat_tables(parts)
    """)
    assert len(project.get("whole")) == 1010
    [file] = project.root.glob(".barca/env/default/artifacts/*/*.arrow")
    assert len(pa.ipc.open_file(file).read_all()) == 1000
