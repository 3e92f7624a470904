"""A graph is loaded again while a run of the old one is under way, as under `serve --watch`."""

from concurrent.futures import ThreadPoolExecutor

from harness import eventually

from barca import Kernel
from barca.runs import Request

SLOW_IMPORT = """
import os, time
called("importing")
while not os.path.exists({gate!r}):
    time.sleep(0.01)
for name in ["made"]:
    globals()[name] = asset(name=name)(lambda: 1)
"""


def test_a_run_does_not_wait_for_a_load_that_needs_a_worker(project, tmp_path, monkeypatch):
    monkeypatch.setenv("BARCA_POOL_SIZE", "2")
    project.pipeline("@asset\ndef one(): return 1")
    with Kernel(project.root) as kernel, ThreadPoolExecutor() as threads:
        request = Request(targets=["one"], graph=kernel.graph())
        project.pipeline(SLOW_IMPORT.format(gate=str(gate := tmp_path / "gate")), "slow.py")
        loading = threads.submit(kernel.graph)
        try:
            eventually(project.calls)
            threads.submit(kernel.execute, request).result(timeout=20).check()
            assert not loading.done()
        finally:
            gate.touch()
        assert len(loading.result().nodes) == 2
