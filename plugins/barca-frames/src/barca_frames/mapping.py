"""A file's bytes as writable memory of one's own, with no copy made until a page is changed."""

from __future__ import annotations

import mmap
import os
from weakref import WeakSet

WORTH_MAPPING = 1 << 20
_MOST_MAPS = 64  # Each keeps a file descriptor open, and one step may collect thousands of tables.
_maps: WeakSet[mmap.mmap] = WeakSet()


def private_copy(path: str) -> mmap.mmap | bytearray:
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size < WORTH_MAPPING or len(_maps) >= _MOST_MAPS:
            file.readinto(copy := bytearray(size))
            return copy
        _maps.add(mapped := mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        return mapped
