"""Where system calls are not watched, finds the files that a value names and native code has written."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from typing import Any

from barca import reads
from barca.digests import stamp
from barca.files import is_database
from barca.jobs import Outcome
from barca.reads import Files
from barca.records import Write
from barca.writes import FileWrite, Role
from barca_builtin.runtime.written import is_in_plain_sight
from barca_builtin.watch import taps

_MOST_ITEMS = 64  # A larger container is taken for data, since each text costs a `stat`.
_DEEPEST = 2
_CLOCK_LAG = 0.02  # Seconds by which file times may be behind the clock.


def unseen_writes(outcome: Outcome, value: Any, started: float, root: str) -> list[Write]:
    """A step that read such a file, or listed a folder, may only be naming someone else's."""
    if any(read.kind in (reads.LISTING, reads.GLOB) for read in outcome.reads):
        return []
    known = {read.name for read in outcome.reads if read.kind == reads.FILE}
    known.update(write.name for write in outcome.writes)
    files, found = Files(root), list[Write]()
    for name in {files.name(os.path.normpath(files.path(text))) for text in _texts_in(value)}:
        status = files.status(name) if is_in_plain_sight(name) and name not in known else None
        if status and stat.S_ISREG(status.st_mode) and status.st_ctime > started - _CLOCK_LAG:
            if not is_database(files.path(name)):
                mode = stat.S_IMODE(status.st_mode)
                left = FileWrite(name, stamp(status), Role.UNNAMED, "", status.st_size, mode)
                found.append(left.as_write())
    ran_a_program = any(read.kind == reads.UNSEEN for read in outcome.reads)
    return found if found and (ran_a_program or taps.has_native_code()) else []


def _texts_in(value: Any, depth: int = 0) -> Iterator[str]:
    if isinstance(value, str | os.PathLike):
        yield os.fsdecode(value)
    elif isinstance(value, dict | list | tuple) and len(value) <= _MOST_ITEMS and depth < _DEEPEST:
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item, depth + 1)
