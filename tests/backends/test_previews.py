from fastapi.testclient import TestClient

from barca import Kernel
from barca_serve.api import create_app
from barca_serve.service import Service
from barca_serve.settings import Settings

PIPELINE = """
import dataclasses, pandas
from barca import asset

@dataclasses.dataclass
class Model:
    weights: list

@asset
def table(): return pandas.DataFrame({"n": range(5000)}, range(1900, 6900))

@asset
def model(): return Model([0.5] * 5000)
"""


def test_a_server_previews_what_another_machine_left_in_s3(
    new_project, colleague, cluster, postgres_settings, s3_settings
):
    """The colleague has no copy of either result, and has a Dask worker open them."""
    shared = 'store = "postgres"\nartifacts = "fsspec"\n' + postgres_settings + s3_settings
    dask = f'[plugins.dask]\nscheduler = "{cluster.address}"\n'
    new_project.write("barca.toml", shared)
    colleague.write("barca.toml", 'executor = "dask"\n' + shared + dask)
    new_project.write("pipeline.py", PIPELINE), colleague.write("pipeline.py", PIPELINE)
    assert "1900  0" in new_project.barca("get", "model,table", "--pretty").stdout
    with Kernel(colleague.root, tolerant=True) as kernel:
        service = Service(kernel, Settings(no_schedule=True))
        http = TestClient(create_app(service), "http://127.0.0.1")
        table, model = [http.get(f"/ui/api/preview?id={id}").json() for id in ("table", "model")]
        service.close()
    assert (table["rows"][1], table["total_rows"]) == (["1901", "1"], 5000)
    assert model["text"].startswith("Model(weights=[0.5")
