"""Files that the libraries read natively are inputs, and those that they write are not."""

import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.orc

IMPORTS = """
import duckdb, pathlib, numpy as np, pandas as pd, polars as pl, pyarrow as pa
import pyarrow.csv, pyarrow.dataset as ds, pyarrow.feather, pyarrow.fs, pyarrow.json, pyarrow.orc
import pyarrow.parquet as pq
from duckdb import sql
def script(*statements):
    connection = duckdb.connect()
    return [connection.execute(statement).fetchall() for statement in statements][-1]
"""
# Each reads the folder @, in which every file holds the number n.
FILES = {
    "csv": [
        "pd.read_csv('@/a.csv', engine='pyarrow')",
        "np.loadtxt('@/a.csv', skiprows=1)",
        "pl.read_csv(pathlib.Path('@/a.csv'))",
        "pl.scan_csv(source=['@/a.csv'])",
        "pl.read_lines('@/a.csv')",
        """pl.sql("select * from read_csv('@/a.csv')")""",
        "pa.csv.read_csv('@/a.csv')",
        "pa.csv.open_csv(input_file='@/a.csv')",
        "pa.input_stream('@/a.csv').read()",
        "pa.OSFile('@/a.csv').read()",
        "pa.fs.LocalFileSystem().open_input_stream('@/a.csv').read()",
        "pa.fs.SubTreeFileSystem('@', pa.fs.LocalFileSystem()).open_input_file('a.csv').read()",
        "duckdb.read_csv('@/a.csv')",
        "duckdb.connect().from_csv_auto('@/a.csv')",
        "duckdb.table_function('read_csv', ['@/a.csv'])",
        """sql('select * from range(1), "@/a.csv"')""",
        "sql('from read_text($$@/a.csv$$)')",
        "sql('from read_csv(?)', params=['@/a.csv'])",
        "duckdb.cursor().execute('from read_csv($p)', {'p': ['@/a.csv']}).fetchall()",
        """sql("from read_csv('@' || '/' || lower('A.CSV'))")""",
        """sql("from query('from ''@/a.csv''')")""",
        """sql("from range(9)").filter("range in (from '@/a.csv')")""",
        """script("create table t (n int)", "copy t from '@/a.csv'", "from t")""",
        """script("set variable d = '@'", "from read_csv(getvariable('d') || '/a.c' || 'sv')")""",
        """script("prepare q as from read_csv($1)", "execute q('@/a.csv')")""",
        """script("create macro m(p) as table from read_csv('@/' || p || '.csv')", "from m('a')")""",
        """script("set file_search_path = '@'", "from 'a.csv'")""",
        "duckdb.connect('@/views.duckdb', read_only=True).sql('from outer_view')",
        """script("attach '@/views.duckdb' as v (read_only); from v.outer_view")""",
    ],
    "parquet": [
        "pd.read_parquet('@/a.parquet')",
        "pl.read_parquet('file://' + str(pathlib.Path('@/a.parquet').resolve()))",
        "pl.read_parquet_schema('@/a.parquet')",
        "pq.read_table('@/a.parquet')",
        "pq.read_table('a.parquet', filesystem=pa.fs.SubTreeFileSystem('@', pa.fs.LocalFileSystem()))",
        "pq.ParquetFile('@/a.parquet').read()",
        "pq.read_metadata('@/a.parquet')",
        "ds.ParquetFileFormat().make_fragment('@/a.parquet', pa.fs.FileSystem.from_uri('/')[0]).to_table()",
        "ds.FileSystemDataset.from_paths(['@/a.parquet'], pa.schema({'n': 'int64'}), ds.ParquetFileFormat(), pa.fs.LocalFileSystem()).to_table()",
        "duckdb.read_parquet(['@/a.parquet'])",
        """sql("from parquet_metadata('@/a.parquet')")""",
    ],
    "arrow": [
        "pd.read_feather('@/a.arrow')",
        "pl.read_ipc('@/a.arrow')",
        "pa.ipc.open_file('@/a.arrow').read_all()",
        "pa.ipc.open_file(pa.memory_map('@/a.arrow')).read_all()",
    ],
    "jsonl": [
        "pl.read_ndjson('@/a.jsonl')",
        "pa.json.read_json('@/a.jsonl')",
        "duckdb.read_json('@/a.jsonl')",
    ],
    "orc": ["pd.read_orc('@/a.orc')", "pa.orc.ORCFile('@/a.orc').read()"],
    "avro": ["pl.read_avro('@/a.avro')"],
    "npy": ["np.load('@/a.npy', mmap_mode='r')", "np.memmap('@/a.npy')", "np.fromfile('@/a.npy')"],
    "duckdb": [
        "duckdb.connect('@/a.duckdb').table('t')",
        """script("attach '@/a.duckdb' as a", "from a.t")""",
        """sql("from read_duckdb('@/a.duckdb')")""",
    ],
}
# Each is stale once the folder has another file.
LISTINGS = [
    "pd.read_parquet('@')",
    "pl.scan_parquet('@/')",
    "pl.read_parquet('@/**/*.parquet')",
    "pq.ParquetDataset('@').read()",
    "ds.dataset('@').to_table()",
    "pa.fs.LocalFileSystem().get_file_info(pa.fs.FileSelector('@'))",
    """sql("from '@/*.parquet'")""",
    """sql("from glob('@/*')")""",
    "duckdb.read_parquet('@/?.parquet')",
]


def write(path, n):
    frame = pl.DataFrame({"n": [n]})
    if path.suffix == ".duckdb":
        with duckdb.connect(path) as connection:
            connection.execute(f"create or replace table t as select {n} as n")
    elif path.suffix == ".npy":
        np.save(path, [n])
    elif path.suffix == ".orc":
        pa.orc.write_table(frame.to_arrow(), path)
    else:
        name = {".arrow": "ipc", ".jsonl": "ndjson"}.get(path.suffix, path.suffix[1:])
        getattr(frame, f"write_{name}")(path)


def assets(expressions, body):
    """An asset for each expression, with a folder of its own in place of @."""
    return IMPORTS + "".join(
        f"@asset()\ndef a{n}():\n    {body.format(expression.replace('@', f'd{n}'))}\n"
        for n, expression in enumerate(expressions)
    )


def not_in_state(project, expressions, state):
    found = project.status()
    return [
        (e, found[f"a{n}"]["detail"])
        for n, e in enumerate(expressions)
        if found[f"a{n}"]["state"] != state
    ]


def test_every_reader_is_seen(project):
    cases = [(f"a.{ending}", f"a.{ending}", e) for ending, found in FILES.items() for e in found]
    cases += [("a.parquet", "b.parquet", expression) for expression in LISTINGS]
    expressions = [expression for _, _, expression in cases]
    for n, (first, _, expression) in enumerate(cases):
        (folder := project.root / f"d{n}").mkdir()
        write(folder / first, 1)
        if "views.duckdb" in expression:
            with duckdb.connect(folder / "views.duckdb") as connection:
                connection.execute(f"create view inner_view as from '{folder}/a.csv'")
                connection.execute("create view outer_view as from inner_view")
    project.pipeline(assets(expressions, "return len(str({}))"))
    project.env["BARCA_POOL_SIZE"] = "1"
    project.barca("get")
    project.write("unrelated.csv", "n\n3\n")
    assert not_in_state(project, expressions, "cached") == []
    for n, (_, second, _) in enumerate(cases):
        write(project.root / f"d{n}" / second, 2)
    assert not_in_state(project, expressions, "stale") == []


WRITERS = [
    "pd.DataFrame({'n': [1]}).to_parquet('@/f')",
    "pd.DataFrame({'n': [1], 'k': [2]}).to_parquet('@/f', partition_cols=['k'])",
    "pl.DataFrame({'n': [1]}).write_parquet('@/f')",
    "pl.LazyFrame({'n': [1], 'k': [2]}).sink_parquet(pl.PartitionBy('@/f', key='k'), mkdir=True)",
    "pq.write_table(pa.table({'n': [1]}), '@/f')",
    "ds.write_dataset(pa.table({'n': [1]}), '@/f', format='parquet')",
    "sql('select 1 as n').write_parquet('@/f')",
    """sql("copy (select 1 as n) to '@/f' (format parquet)")""",
    """sql("copy (select 1 as n, 2 as k) to '@/f' (format parquet, partition_by k)")""",
]


def test_what_a_step_writes_and_reads_back_is_not_an_input(project):
    for n in range(len(WRITERS)):
        (project.root / f"d{n}").mkdir()
    expressions = [f"{writer}; return pl.read_parquet('@/f')['n'].item()" for writer in WRITERS]
    project.pipeline(assets(expressions, "{}"))
    project.env["BARCA_POOL_SIZE"] = "1"
    project.barca("get")
    for path in project.root.glob("d*/**/*"):
        if path.is_file():
            path.write_bytes(b"changed")
    assert not_in_state(project, expressions, "cached") == []


def test_a_missing_file_and_a_lazy_result_s_file_are_inputs(project):
    project.write("n.csv", "n\n1\n")
    project.pipeline("""
        import duckdb, polars as pl
        SHARED = pl.scan_csv("n.csv")
        @asset()
        def lazy(): return SHARED.select(pl.col("n") + 1)
        @asset()
        def optional():
            try:
                return duckdb.sql("from 'extra.csv'").fetchall()[0][0]
            except duckdb.IOException:
                return 0
        @asset(inputs={"a": lazy, "b": optional})
        def out(a, b): return [a.collect().item(), b]
    """)
    assert project.get("out") == [2, 0]
    project.write("n.csv", "n\n5\n"), project.write("extra.csv", "n\n7\n")
    assert project.get("out") == [6, 7]


def test_text_that_only_looks_like_a_path_is_not_an_input(project):
    project.write("data/a.csv", "n\n1\n")
    with closing(sqlite3.connect(project.root / "other.db")) as connection:
        connection.execute("create table t (n)")
    project.pipeline("""
        import duckdb
        @asset()
        def out():
            called("out")
            duckdb.sql("create table t (s text); insert into t values ('data/a.csv'), ('other.db')")
            return duckdb.sql("select '*', '.', '/', 'data' from t -- 'data/a.csv'").fetchall()
    """)
    project.get("out")
    project.write("data/a.csv", "n\n2\n"), project.write("other.db", "")
    project.get("out")
    assert project.calls() == ["out"]


def test_a_database_opened_at_import_settles_and_is_still_an_input(project):
    write(project.root / "shop.duckdb", 1)
    project.env["BARCA_POOL_SIZE"] = "1"
    project.pipeline("""
        import duckdb
        duckdb.sql("attach 'shop.duckdb' as shop")
        @asset()
        def copied():
            called("copied"); duckdb.sql("create or replace table shop.u as from shop.t")
        @asset(inputs={"_c": copied})
        def out(_c):
            called("out"); return duckdb.sql("from shop.u").fetchall()[0][0]
    """)
    assert (project.get("out"), project.get("out"), project.calls()) == (1, 1, ["copied", "out"])
    write(project.root / "shop.duckdb", 2)
    assert (project.get("out"), project.get("out"), project.calls()) == (2, 2, ["copied", "out"])
