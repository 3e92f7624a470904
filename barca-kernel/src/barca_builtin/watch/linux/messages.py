"""What a process under the filter says to its supervisor: by opening a path, so it needs no channel."""

from __future__ import annotations

import errno
import os

# A path that no file has. A process opens one below it to say something to its supervisor.
MESSAGES = "/proc/self/barca/"
HEARD = errno.EISCONN  # The supervisor's answer. Without one, the path is simply not found.
# The events of the sender and of all that it starts go to the journal whose address follows.
JOURNAL = "journal/"
PYTHON = "python"  # Python's taps are at work in the sender.
PING = "ping"
_open = os.open


def tell(message: str) -> bool:
    """Whether a supervisor has heard it."""
    try:
        os.close(_open(MESSAGES + message, os.O_RDONLY))
    except OSError as error:
        if not error.errno:  # A signal's handler raised it.
            raise
        return error.errno == HEARD
    return False
