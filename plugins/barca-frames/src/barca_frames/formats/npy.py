"""Arrays in numpy's own format."""

from __future__ import annotations

import io
from functools import lru_cache
from typing import Any

import numpy as np

from barca.values import Artifact, Unsuited, Writer
from barca_frames.mapping import WORTH_MAPPING, private_copy


def dump(value: Any, out: Writer) -> None:
    if type(value) is not np.ndarray:
        raise Unsuited("that format holds only a numpy array")
    dtype = value.dtype
    if dtype.kind not in "biufcmMSU" or dtype.metadata or not dtype.itemsize:
        raise Unsuited(f"its dtype is {dtype}")
    if value.flags.forc:  # numpy would copy it on the way to anything but a real file.
        np.lib.format.write_array_header_1_0(out, np.lib.format.header_data_from_array_1_0(value))
        out.write(value.ravel("A").view(np.uint8).data)
    else:
        np.lib.format.write_array(out, value, version=(1, 0))


@lru_cache(64)
def _parsed(header: bytes) -> tuple[tuple[int, ...], bool, Any]:
    """numpy compiles it as Python, which takes as long as to read a megabyte."""
    return np.lib.format.read_array_header_1_0(io.BytesIO(header))


def _array_in(file: Any) -> Any:
    """A view of a file's bytes. After the magic come the header's length, and the header."""
    magic = np.lib.format.MAGIC_LEN
    start = magic + 2 + int.from_bytes(file[magic : magic + 2], "little")
    shape, fortran, dtype = _parsed(bytes(file[magic:start]))
    return np.ndarray(shape, dtype, file, start, None, "F" if fortran else "C")


def load(artifact: Artifact) -> Any:
    if artifact.size < WORTH_MAPPING:
        return _array_in(artifact.read()).copy("K")
    return _array_in(private_copy(artifact.path()))
