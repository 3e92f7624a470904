"""A run's report says what that run found, whatever happens afterwards."""

import json

import pytest

from barca import Kernel
from barca.errors import UsageError
from barca.keys import label
from barca.runs import Request

ID = "pipeline.py:scaled"
PIPELINE = """
    @asset(partitions={"n": partitions([1, 2])})
    def scaled(n): return n * 10
"""


def values(report):
    return {label(key): json.loads(result.blob.data) for key, result in report.results(ID).items()}


def test_its_results_outlast_later_runs_and_the_kernel(project):
    project.pipeline(PIPELINE)
    with Kernel(project.root, executor="inline") as kernel:
        ran, cached = kernel.execute(Request()), kernel.execute(Request())
        project.edit("10", "20")
        later, unread = kernel.execute(Request()), kernel.execute(Request())
        assert values(ran) == values(cached) == {"n=1": 10, "n=2": 20}
    assert (ran.steps_executed, cached.steps_executed) == (2, 0)
    assert ran.results(ID) == cached.results(ID)
    assert values(later) == values(unread) == {"n=1": 20, "n=2": 40}


def test_one_that_was_asked_to_leave_keys_out_says_so(new_project, barca_kernel):
    new_project.pipeline(PIPELINE)
    kernel = barca_kernel(new_project.root)
    kernel.get("scaled")
    report = kernel.execute(Request(every_key=False, verify=False))
    with pytest.raises(UsageError, match="every_key"):
        report.results(ID)
