import json

import fsspec

PIPELINE = """
import os, time
import pandas as pd
from barca import asset, collect, partitions, partitions_from, sink, untracked
from rules import price

@asset(partitions={{"region": partitions(["north", "south", "east", "west"])}})
def orders(region):
    return pd.DataFrame({{"region": region, "units": range(1000 * len(region))}})

@asset(inputs={{"orders": orders}}, partitions={{"region": partitions_from(orders)}}, retries=2)
def priced(orders: pd.DataFrame, region):
    with untracked():
        if region == "east" and not os.path.exists("{marker}"):
            os.mkdir("{marker}")
            import psutil; os.kill(psutil.Process(os.getsid(0)).ppid(), 9)  # The Dask worker.
            time.sleep(60)
    return orders.assign(amount=price(orders.units))

@asset(inputs={{"parts": collect(priced)}})
@sink("s3://{bucket}/totals.json")
def totals(parts):
    return {{name: int(n) for name, n in pd.concat(parts).groupby("region").amount.sum().items()}}
"""


def test_tables_on_dask_postgres_and_s3(
    new_project, colleague, cluster, postgres_settings, s3, s3_settings, bucket, tmp_path
):
    chosen = 'store = "postgres"\nartifacts = "fsspec"\nexecutor = "dask"\n'
    dask = f'[plugins.dask]\nscheduler = "{cluster.address}"\n'
    source = PIPELINE.format(marker=tmp_path / "killed", bucket=bucket)
    for project in (new_project, colleague):
        project.write("barca.toml", chosen + postgres_settings + s3_settings + dask)
        project.write("rules.py", "def price(units): return units * 3")
        project.write("pipeline.py", source)
    right = {name: 3 * sum(range(1000 * len(name))) for name in ("north", "south", "east", "west")}

    first = new_project.json("get", "totals")
    assert (first["final_output"], first["steps_executed"]) == (right, 9)
    assert "Dask worker" in new_project.barca("logs", first["run_id"]).stdout
    files = fsspec.filesystem("s3", endpoint_url=s3.endpoint, use_listings_cache=False)
    assert json.loads(files.cat(f"{bucket}/totals.json")) == right
    passed_through = {
        path.suffix for path in new_project.root.glob(".barca/**/artifact-cache/**/*.*")
    }
    assert passed_through == {".zip"}  # The source, and no table.

    second = colleague.json("get", "totals")
    assert (second["final_output"], second["steps_executed"]) == (right, 0)


def test_a_plain_run_imports_none_of_their_libraries(project):
    project.pipeline("@asset\ndef a(): return 1")
    loaded = project.python("""
        import sys, barca
        barca.get("a")
        print({"dask", "distributed", "fsspec", "psycopg"} & set(sys.modules))
    """)
    assert loaded == "set()"
