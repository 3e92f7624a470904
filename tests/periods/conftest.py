from contextlib import ExitStack
from datetime import UTC, datetime
from textwrap import dedent

import pytest

from barca import Kernel

HELPERS = """
    from datetime import date, datetime
    from barca import Failed, batches, batches_by, last_result, periods, previous, select
    from barca import window, within
"""


class Clock:
    def __init__(self):
        self.set("2026-01-11T12:00")

    def set(self, utc):
        self.now = datetime.fromisoformat(utc).replace(tzinfo=UTC).timestamp()

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def start(project, clock):
    """Writes a pipeline, and gives a kernel on the real store that runs steps in this process."""
    with ExitStack() as stack:

        def start(*sources, **options):
            project.pipeline("".join(map(dedent, (HELPERS, *sources))))
            options = {"executor": "inline", "clock": clock, **options}
            return stack.enter_context(Kernel(project.root, **options))

        yield start
