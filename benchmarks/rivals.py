"""Scripts that run a plain graph under Dagster and Hamilton, in their quickest set-ups that keep results."""

from shapes import Shape, function

# No telemetry, from any of them.
ENVIRONMENT = {"HAMILTON_TELEMETRY_ENABLED": "false", "DAGSTER_DISABLE_TELEMETRY": "1"}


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
