"""Scripts that run a plain graph under other tools, in their quickest set-ups that keep results."""

from shapes import Shape, function

# No telemetry, from any of them.
ENVIRONMENT = {
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
    "HAMILTON_TELEMETRY_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
}


def dagster(shape: Shape) -> dict[str, str]:
    """In one process, on a local instance. It has no cache, so a second run does all of the work again."""
    assets = "".join(function(node, "@dg.asset\n") for node in shape.nodes)
    return {
        "main.py": f"""import os, dagster as dg
{shape.prelude}{assets}
os.makedirs(".state", exist_ok=True)
instance = dg.DagsterInstance.local_temp(".state", overrides={{"telemetry": {{"enabled": False}}}})
quiet = {{"loggers": {{"console": {{"config": {{"log_level": "ERROR"}}}}}}}}
assets = [{", ".join(name for name, _, _ in shape.nodes)}]
print(dg.materialize(assets, instance=instance, run_config=quiet).output_for_node("out"))
"""
    }


def hamilton(shape: Shape) -> dict[str, str]:
    """In one process, with its cache on."""
    return {
        "flow.py": shape.prelude + "".join(function(node, "", "object") for node in shape.nodes),
        "main.py": """import sys, flow
from hamilton import driver
sys.setrecursionlimit(100_000)
print(driver.Builder().with_modules(flow).with_cache(path=".state").build().execute(["out"])["out"])
""",
    }


def prefect(shape: Shape) -> dict[str, str]:
    """In one process, with results kept by code and inputs, on the server at `PREFECT_API_URL`."""
    tasks = "".join(function(node, "@kept\n") for node in shape.nodes)
    calls = "".join(
        f"    of_{name} = {name}({', '.join(f'of_{given}' for given in inputs)})\n"
        for name, inputs, _ in shape.nodes
    )
    return {
        "main.py": f"""import os
os.environ["PREFECT_LOCAL_STORAGE_PATH"] = os.path.abspath(".state")
from prefect import flow, task
from prefect.cache_policies import INPUTS, TASK_SOURCE
kept = task(cache_policy=INPUTS + TASK_SOURCE, persist_result=True)
{shape.prelude}{tasks}
@flow
def pipeline():
{calls}    return of_out
print(pipeline())
"""
    }
