import json

import pytest

from barca import Kernel
from barca.runs import Request

LAKE = """
    import json
    @sensor
    def days(): return json.loads(unseen("days"))
    @asset(partitions={"day": partitions_from(days)}, inputs={"days": days})
    SINKS
    def orders(day, days):
        called(day); return [{"n": n} for n in range(days)]
"""


class Lake:
    """A node with a key for each day, and as many rows as `get` is told. It runs in this process."""

    def __init__(self, project):
        self.project, self.root = project, project.root

    def declare(self, *sinks):
        self.project.pipeline(LAKE.replace("SINKS", "\n    ".join(f"@sink({s})" for s in sinks)))

    def get(self, env=None, **rows):
        """The warnings, by kind."""
        self.project.write("days", json.dumps(rows))
        with Kernel(self.root, executor="inline", env=env) as kernel:
            report = kernel.execute(Request(targets=["orders"])).check()
            return {warning.kind: warning.message for warning in report.warnings}

    def tree(self, folder="lake"):
        """Without a dataset's own records."""
        root = self.root / folder
        names = (str(path.relative_to(root)) for path in root.rglob("*") if not path.is_dir())
        return sorted(name for name in names if "_barca_sink" not in name)


@pytest.fixture
def lake(project):
    lake = Lake(project)
    lake.declare('"lake/", serializer="csv", rows_per_file=1')
    return lake
