"""Variables that no result depends on and no record shows."""

from __future__ import annotations

import os
from contextlib import suppress
from stat import S_ISFIFO

from barca import jobs, observe, reads
from barca.errors import StepFailed


def secret(name: str) -> str:
    """The value of an environment variable. It is not a read, so a new one reruns nothing."""
    with observe.untracked():
        value = os.environ.get(name)
    if value is None:
        raise StepFailed(
            f"the secret {name} is not set",
            f"Set the variable {name} where the step runs: here, or on each Dask worker.",
        )
    observe.read(reads.SECRET, name)
    if value and value not in jobs.secrets:
        jobs.secrets.add(value)
        if jobs.attempt and jobs.attempt.host.report:
            jobs.attempt.host.report(jobs.SECRET, os.fsencode(value))
        with observe.untracked():
            if address := os.environ.get(jobs.SECRETS_PIPE):
                _write_to_pipe(address, os.fsencode(value) + b"\0")
    return value


def _write_to_pipe(address: str, data: bytes) -> None:
    """This may be a step's child, which has no other way to tell of a secret before it prints."""
    inode, _, path = address.partition(" ")
    with suppress(OSError):
        status = os.stat(path)  # After its run has ended, the path may be that of any other file.
        if S_ISFIFO(status.st_mode) and str(status.st_ino) == inode:
            with open(path, "wb") as pipe:
                pipe.write(data)
