"""Arrays in numpy's own format."""

from __future__ import annotations

import io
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
    np.lib.format.write_array(out, value, version=(1, 0))


def load(artifact: Artifact) -> Any:
    if artifact.size < WORTH_MAPPING:
        return np.load(io.BytesIO(artifact.read()))
    with open(path := artifact.path(), "rb") as file:
        np.lib.format.read_magic(file)
        shape, fortran, dtype = np.lib.format.read_array_header_1_0(file)
        return np.ndarray(
            shape, dtype, private_copy(path), file.tell(), None, "F" if fortran else "C"
        )
