"""Keeps a finalizer that opens a file from crashing Python 3.11 and older.

There, the garbage collector can start in the middle of `ContextVar.set`, which has only borrowed
the context's variables. A finalizer that sets a variable, as the taps do, frees those under it.
So each collection first takes a copy of the context, which shares the variables and keeps them alive.
"""

from __future__ import annotations

import gc
import sys
from collections import deque
from contextvars import Context, copy_context
from functools import partial

_copies: deque[Context] = deque(maxlen=8)  # One `set` may allocate, and so collect, several times.


class _Phases:
    """No Python code runs when `start` is read.

    The collector drops a callback's exception, so a Python function could lose a Ctrl-C or a timeout.
    """

    start = property(partial(next, map(_copies.append, iter(copy_context, None))))


def make_safe() -> None:
    if sys.version_info < (3, 12):  # Later ones collect only between bytecodes.
        gc.callbacks.append(partial(getattr, _Phases()))  # It is called with the phase and a dict.
