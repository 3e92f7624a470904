"""Ways into the data libraries that no adapter wraps."""

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq

READERS = {
    "duckdb_array": "duckdb.execute('from read_parquet(?)', [np.array(['n.parquet'])]).fetchall()[0][0]",
    "sql_expression": "duckdb.sql('select 1').select(duckdb.SQLExpression(\"(from 'n.parquet')\")).fetchall()[0][0]",
    "computed_name": "duckdb.sql(\"from query('from ''n.' || 'parquet''')\").fetchall()[0][0]",
    "low_level": "low_level_read()",
    "fragment": "ds.OrcFileFormat().make_fragment('n.orc', fs.LocalFileSystem()).to_table()[0][0].as_py()",
}


def test_each_is_seen_at_the_system_call(project):
    project.pipeline(
        "import duckdb, numpy as np, pyarrow.dataset as ds, pyarrow.parquet as pq\n"
        "from pyarrow import fs\n"
        "def low_level_read():\n"
        "    (reader := pq.ParquetReader()).open('n.parquet')\n"
        "    return reader.read_all()[0][0].as_py()\n"
        + "".join(f"@asset\ndef {name}(): return {code}\n" for name, code in READERS.items())
    )
    project.env["BARCA_POOL_SIZE"] = "1"
    for number in 1, 2:
        pq.write_table(table := pa.table({"n": [number]}), project.root / "n.parquet")
        pyarrow.orc.write_table(table, project.root / "n.orc")
        assert project.get(",".join(READERS)) == dict.fromkeys(READERS, number)
    project.write("unrelated.txt", "")
    assert project.json("get")["steps_executed"] == 0
