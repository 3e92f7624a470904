"""A lazy query over a 2 GB table has to stay under 500 MB of private memory.

The table is made twice: streamed from DuckDB, in many batches, and returned by pandas, as one.
Each is then filtered and aggregated through a polars LazyFrame and through a DuckDB relation, in
a new `barca get` each time, and copied lazily into a new result. A thread in the worker samples
RssAnon from /proc, which leaves out mapped files, until the result is stored. Linux only.

    python benchmarks/lazy_table.py [GIGABYTES]
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LIMIT_MB = 500
PIPELINE = """
import threading, time
import barca, duckdb, polars as pl
from barca import asset

ROWS = {rows}

def sample():
    peak = 0
    with barca.untracked():
        while True:
            now = int(open("/proc/self/status").read().split("RssAnon:")[1].split()[0])
            if now > peak:
                with open("peaks", "a") as file:
                    print(peak := now, file=file)
            time.sleep(0.005)

threading.Thread(target=sample, daemon=True).start()

@asset()
def streamed():
    return duckdb.sql(f"select id, id % 10 as g, id * 2 as x, -id as y from range({{ROWS}}) t(id)")

@asset()
def whole():
    import numpy as np, pandas as pd
    ids = np.arange(ROWS)
    return pd.DataFrame({{"id": ids, "g": ids % 10, "x": ids * 2, "y": -ids}}, copy=False)
"""
READERS = """
@asset(inputs={{"t": {table}}})
def {table}_polars(t: pl.LazyFrame):
    return t.filter(pl.col("g") == 3).select(pl.col("x").sum())

@asset(inputs={{"t": {table}}})
def {table}_duckdb(t: duckdb.DuckDBPyRelation):
    return duckdb.sql("select sum(x)::bigint as x from t where g = 3")
"""
COPY = """
@asset(inputs={"t": streamed})
def rewritten(t: pl.LazyFrame):
    return t.with_columns(y=pl.col("x") + 1)

@asset(inputs={"t": rewritten})
def rewritten_polars(t):
    return t.filter(pl.col("g") == 3).select(x=(pl.col("y") - 1).sum())
"""


def main() -> int:
    rows = int(float(sys.argv[1] if sys.argv[1:] else 2) * 2**30 / 32)
    chosen = range(3, rows, 10)
    answer = [{"x": (chosen[0] + chosen[-1]) * len(chosen)}]
    barca, over = Path(sys.executable).with_name("barca"), False
    readers = "".join(READERS.format(table=table) for table in ("streamed", "whole"))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pipeline.py").write_text(PIPELINE.format(rows=rows) + readers + COPY)
        for table in ("streamed", "whole", "rewritten"):
            for node in (table, f"{table}_polars", f"{table}_duckdb")[: 2 + (table != "rewritten")]:
                Path(folder, "peaks").write_text("")
                started = time.perf_counter()
                command = [barca, "get", node, "-o", "path" if node == table else "value"]
                done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True)
                seconds = time.perf_counter() - started
                assert node == table or json.loads(done.stdout) == answer, done.stdout
                peak = max(map(int, Path(folder, "peaks").read_text().split())) / 1024
                is_lazy = node != "whole"
                over |= is_lazy and peak > LIMIT_MB
                print(f"{node:18} {seconds:6.2f} s {peak:7.0f} MB{'' if is_lazy else '  (eager)'}")
    return int(over)


if __name__ == "__main__":
    sys.exit(main())
