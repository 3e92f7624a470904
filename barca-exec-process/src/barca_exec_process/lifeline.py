"""Ends a worker's whole process group when the coordinator dies, however that happens.

The coordinator holds the only writing end of a pipe. Neither method needs the worker to run
Python code, so they work while a step is stuck in a native call.
"""

import fcntl
import os
import select
import signal
import sys


def arm(lifeline: int) -> None:
    (by_signal if sys.platform == "linux" else by_watcher)(lifeline)


def by_signal(lifeline: int) -> None:
    """Linux sends a signal of our choice when the pipe closes."""
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    closed = select.poll()
    closed.register(lifeline, select.POLLIN)
    if closed.poll(0):  # Already, and perhaps with orders sent that nobody holds a claim for.
        os._exit(1)


def by_watcher(lifeline: int) -> None:
    """A shell in the group waits on the pipe. It is not our child, so no step waits for it."""
    import subprocess

    script = f"exec 3<&0; (read _ <&3; kill -s KILL -- -{os.getpid()}) &"
    null = subprocess.DEVNULL
    subprocess.run(["/bin/sh", "-c", script], stdin=lifeline, stdout=null, stderr=null, check=True)
