"""A Dask cluster on loopback that lives as long as the process which started it.

It is a program of its own, since Dask's workers would import the caller's script again. Its
ports take only TLS connections with a key that is made for it.
"""

from __future__ import annotations

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from typing import TYPE_CHECKING

from barca.errors import BarcaError
from barca_exec_dask.credentials import Credentials

if TYPE_CHECKING:
    from distributed import SpecCluster

_LOOPBACK = "127.0.0.1"


class LocalCluster:
    def __init__(self, workers: int) -> None:
        self.credentials = Credentials.create()
        code = f"import sys; sys.path[:] = {sys.path!r}; import {__name__} as m; m.serve({workers})"
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", code],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is the coordinator's to handle.
            text=True,
        )
        assert self.process.stdin
        # Through the pipe, since other users can read a command line.
        print(json.dumps(self.credentials), file=self.process.stdin, flush=True)

    def address(self) -> str:
        """Waits until the cluster is up."""
        assert self.process.stdout
        answer: str = self.process.stdout.readline().strip()
        if not answer.startswith("tls://"):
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

    credentials = Credentials(*json.loads(input()))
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
        cluster = _start(workers, folder, credentials)
        print(cluster.scheduler_address, file=answer)
    except Exception as error:
        print(f"{type(error).__name__}: {error}", file=answer)
    watcher.join()


def _start(workers: int, folder: str, credentials: Credentials) -> SpecCluster:
    import dask
    from distributed import Nanny, Scheduler, SpecCluster

    # Each scheduler and worker has an HTTP server that cannot be turned off and asks for no key,
    # so it is left with no pages.
    dask.config.set({"distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []})
    dask.config.set({"temporary-directory": folder})
    security = credentials.security()
    # With any address left out, Dask listens on every interface or looks up an outside address.
    listening = {
        "host": _LOOPBACK,
        "port": 0,
        "protocol": "tls",
        "security": security,
        "dashboard": False,
        "dashboard_address": f"{_LOOPBACK}:0",
    }
    worker = {"cls": Nanny, "options": {**listening, "nthreads": 1, "memory_limit": 0}}
    return SpecCluster(  # type: ignore[no-untyped-call]
        scheduler={"cls": Scheduler, "options": listening},
        workers=dict.fromkeys(range(workers), worker),
        security=security,
    )
