"""Objects and listings in a store are reads."""

import fsspec
import pytest
from backends.services import AWS, SECRET_KEY

SETUP = """
import os, barca, fsspec, pandas as pd, polars as pl, pyarrow.fs, pyarrow.parquet as pq
B, ENDPOINT = "{bucket}", "{endpoint}"
def s3(): return fsspec.filesystem("s3")
def arrow():
    return pyarrow.fs.S3FileSystem(
        endpoint_override=ENDPOINT, region="us-east-1", access_key="dummy",
        secret_key=os.environ["AWS_SECRET_ACCESS_KEY"],
    )
"""
# By the change that makes each stale.
READERS = {
    "content": {
        "cat": "s3().cat(f'{B}/in/a.csv').decode()",
        "opened": "fsspec.open(f's3://{B}/in/a.csv', 'r').open().read()",
        "pandas_csv": "int(pd.read_csv(f's3://{B}/in/a.csv').n.sum())",
        "polars_lazy": "pl.scan_parquet(f's3://{B}/t/a.parquet').sum().collect().item()",
        "pyarrow_file": "pq.read_table(f'{B}/t/a.parquet', filesystem=arrow()).to_pylist()",
        "tracked": "barca.track(f's3://{B}/in/a.csv')",
    },
    "both": {
        "polars_glob": "pl.read_parquet(f's3://{B}/t/*.parquet').sum().item()",
        "pyarrow_folder": "pq.read_table(f'{B}/t', filesystem=arrow()).to_pylist()",
    },
    "new object": {
        "listed": "s3().ls(f'{B}/in')",
        "matched": "s3().glob(f'{B}/in/*.csv')",
        "probed": "s3().exists(f'{B}/in/b.csv')",
    },
    "nothing": {
        "writes": "s3().pipe(f'{B}/out/x', b'1') and None",
        "rewrites": "[s3().exists(f'{B}/own/x'), s3().pipe(f'{B}/own/x', b'1'), s3().ls(f'{B}/own')][2]",
    },
}


@pytest.fixture
def files(s3, dummy_credentials, project):
    project.env["AWS_ENDPOINT_URL"] = s3.endpoint
    project.env["AWS_ALLOW_HTTP"] = "true"
    return fsspec.filesystem("s3", endpoint_url=s3.endpoint, use_listings_cache=False)


def upload(files, bucket, name, number):
    import pyarrow as pa
    import pyarrow.parquet as pq

    files.pipe(f"{bucket}/in/{name}.csv", f"n\n{number}\n".encode())
    with files.open(f"{bucket}/t/{name}.parquet", "wb") as file:
        pq.write_table(pa.table({"n": [number]}), file)


def test_each_change_runs_just_the_assets_that_read_it(project, s3, files, bucket):
    readers = {name: code for some in READERS.values() for name, code in some.items()}
    assets = [
        f"@asset\ndef {n}():\n    called('{n}')\n    return {c}\n" for n, c in readers.items()
    ]
    project.pipeline(SETUP.format(bucket=bucket, endpoint=s3.endpoint) + "".join(assets))
    upload(files, bucket, "a", 1)
    project.barca("get"), project.calls()
    for change, name in ("content", "a"), ("new object", "b"):
        upload(files, bucket, name, 2)
        project.barca("get")
        assert project.calls() == sorted([*READERS[change], *READERS["both"]])
    upload(files, bucket, "a", 2)  # The same bytes again.
    nodes = project.json("status")["nodes"]
    assert [n["name"] for n in nodes if n["state"] != "cached" or n["snapshot_of"]] == []
    stored = b"".join(f.read_bytes() for f in (project.root / ".barca").rglob("*") if f.is_file())
    assert SECRET_KEY.encode() not in stored


def test_many_objects_are_checked_in_bulk_and_served_when_out_of_reach(project, s3, files, bucket):
    files.pipe({f"{bucket}/days/{day}": b"1" for day in range(20)})
    project.pipeline(f"""
        import fsspec
        @asset(partitions={{"day": partitions(range(20))}})
        def load(day):
            called(day)
            return fsspec.filesystem("s3").cat(f"{bucket}/days/{{day}}").decode()
    """)
    project.barca("get"), project.calls()
    files.pipe(f"{bucket}/days/13", b"2")
    requests = project.python("""
        import barca, s3fs
        calls, call = [], s3fs.S3FileSystem._call_s3
        async def counted(self, method, *arguments, **options):
            calls.append(method)
            return await call(self, method, *arguments, **options)
        s3fs.S3FileSystem._call_s3 = counted
        with barca.Kernel() as kernel:
            assert kernel.status()["nodes"][0]["partitions"]["missing_keys"] == ["day=13"]
        print(len(calls))
    """)
    assert 0 < int(requests) < 6

    project.env["AWS_ENDPOINT_URL"] = AWS["AWS_ENDPOINT_URL"]  # Nothing listens there.
    report = project.json("get")
    assert report["steps_executed"] == 0
    assert f"s3://{bucket} cannot be reached" in str(report["warnings"])


def test_duckdb_with_a_store_of_its_own_makes_a_snapshot(project, files, bucket):
    project.pipeline(f"""
        import contextlib, duckdb
        def query(sql, secret=False):
            connection = duckdb.connect(config={{"autoload_known_extensions": False, "autoinstall_known_extensions": False}})
            if secret: connection.execute("create secret (type http)")
            with contextlib.suppress(duckdb.Error):  # It lacks the extension for S3.
                connection.execute(sql)
        @asset
        def plain(): query("from 's3://{bucket}/a.csv'")
        @asset
        def own(): query("from 's3://{bucket}/a.csv'", secret=True)
        @asset
        def compared(): query("select 1 where 'x' = 's3://{bucket}/a.csv'")
    """)
    project.barca("get")
    files.pipe(f"{bucket}/a.csv", b"n")
    assert {n["name"]: (n["state"], n["snapshot_of"]) for n in project.json("status")["nodes"]} == {
        "plain": ("stale", []),
        "own": ("cached", [f"s3://{bucket}"]),
        "compared": ("cached", []),
    }


def test_barca_s_own_store_is_no_read(project, s3_settings):
    project.write("barca.toml", 'artifacts = "fsspec"\n' + s3_settings)
    project.pipeline("""
        @asset
        def large(): return list(range(5000))
        @asset(inputs={"large": large})
        def total(large): return sum(large)
    """)
    project.barca("get")
    assert [project.json("show", name)["reads"] for name in ("large", "total")] == [[], []]


def test_a_sensor_sees_a_new_object_although_its_worker_has_listed_before(project, files, bucket):
    project.pipeline(f"""
        import fsspec
        @sensor
        def count(): return True, len(fsspec.filesystem("s3").ls("{bucket}"))
    """)
    counts = project.python(f"""
        import barca, fsspec
        with barca.Kernel() as kernel:
            for name in "ab":
                fsspec.filesystem("s3").pipe("{bucket}/" + name, b"")
                print(kernel.get("count"))
    """)
    assert counts.split() == ["1", "2"]
