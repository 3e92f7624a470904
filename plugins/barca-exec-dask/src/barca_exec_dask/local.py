"""A Dask cluster on loopback that lives as long as the process which started it.

It is a program of its own, since Dask's workers would import the caller's script again.
"""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
import tempfile

from barca.errors import BarcaError


class LocalCluster:
    def __init__(self, workers: int) -> None:
        code = f"import sys; sys.path[:] = {sys.path!r}; import {__name__} as m; m.serve({workers})"
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", code],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is the coordinator's to handle.
            text=True,
        )

    def address(self) -> str:
        """Waits until the cluster is up."""
        assert self.process.stdout
        answer: str = self.process.stdout.readline().strip()
        if not answer.startswith("tcp://"):
            raise BarcaError(
                f"the local Dask cluster did not start: {answer or 'its process ended'}",
                "Check Dask's own configuration, or choose another executor.",
            )
        return answer

    def close(self) -> None:
        assert self.process.stdin
        assert self.process.stdout
        self.process.stdin.close()
        self.process.wait()
        self.process.stdout.close()


def serve(workers: int) -> None:
    """Print the scheduler's address, and end the whole process group when stdin closes."""
    from threading import Thread

    folder = tempfile.mkdtemp(prefix="barca-dask-")
    answer = open(os.dup(1), "w", buffering=1)  # noqa: SIM115 (open for the life of the process)
    os.dup2(2, 1)

    def wait_for_the_end() -> None:
        try:
            os.read(0, 1)
            shutil.rmtree(folder, ignore_errors=True)
        finally:
            os.killpg(0, signal.SIGKILL)

    (watcher := Thread(target=wait_for_the_end)).start()
    try:
        import dask
        import distributed

        dask.config.set({"temporary-directory": folder})
        # With other settings, Dask listens on every interface or looks up an outside address.
        cluster = distributed.LocalCluster(  # type: ignore[no-untyped-call]
            n_workers=workers,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            memory_limit=0,
        )
        print(cluster.scheduler_address, file=answer)
    except Exception as error:
        print(f"{type(error).__name__}: {error}", file=answer)
    watcher.join()
