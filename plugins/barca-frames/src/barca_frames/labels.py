"""A label in an Arrow or Parquet file that says what kind of table it was.

Both formats end in a footer, which readers find from the end and which holds absolute offsets. So
bytes placed just before it disturb no reader, and can be added whichever library wrote the file.
"""

from __future__ import annotations

import io
import json
import os
from functools import cached_property
from typing import TYPE_CHECKING, Any, BinaryIO

if TYPE_CHECKING:
    from barca.values import Artifact, Writer

Label = dict[str, Any]
_SMALL = 1 << 17
# To make a file for a small table takes as long as all the rest of its step, so the ledger keeps
# larger tables than other values. But a run holds those in memory, and keys may be very many.
_INLINE_LIMIT = 1 << 14
_INLINE_LIMIT_AMONG_MANY = 1 << 12
_MAGIC = {"arrow": b"ARROW1", "parquet": b"PAR1"}


def _to_footer(file: BinaryIO, format: str) -> int:
    end = file.seek(-4 - len(_MAGIC[format]), os.SEEK_END)
    return file.seek(end - int.from_bytes(file.read(4), "little"))


def _add_label(file: BinaryIO, format: str, label: Label) -> None:
    text = json.dumps(label).encode()
    text += b" " * (-len(text) % 8)  # Arrow's footer has to stay aligned.
    start = _to_footer(file, format)
    footer = file.read()
    file.seek(start)
    file.write(text + len(text).to_bytes(8, "little") + footer)


class NewFile:
    """Where a library writes a table: at `path()`, through `write` and `hold_back`, or whole."""

    closed = False

    def __init__(self, out: Writer) -> None:
        out.inline_limit = _INLINE_LIMIT_AMONG_MANY if out.is_one_of_many else _INLINE_LIMIT
        self._out, self.path = out, out.path
        self._end: io.BytesIO | None = None

    def write(self, data: Any) -> int:
        return (self._end or self._out).write(data)

    def hold_back(self) -> None:
        """The footer is still to come. It waits for the label."""
        self._end = io.BytesIO()

    def write_small(self, whole: bytes) -> None:
        """All of a file that its library reads from memory."""
        self.hold_back()
        self.write(whole)

    def finish(self, format: str, label: Label) -> None:
        if self._end:
            _add_label(self._end, format, label)
            self._out.write(self._end.getvalue())
        else:
            with open(self.path(), "r+b") as file:
                _add_label(file, format, label)


def read_label(file: BinaryIO, format: str) -> Label:
    end = file.seek(_to_footer(file, format) - 8)
    size = int.from_bytes(file.read(8), "little")
    file.seek(end - size)
    return json.loads(file.read(size))  # type: ignore[no-any-return]


class LabelledFile:
    """An Arrow or Parquet artifact, with its label read."""

    def __init__(self, artifact: Artifact) -> None:
        self._artifact, self.format, self.size = artifact, artifact.format, artifact.size
        # Opening a small file costs more than all else, so that is done only once.
        self.data = artifact.read() if self.size < _SMALL else None
        with io.BytesIO(self.data) if self.data else open(self.path, "rb") as file:
            self.label = read_label(file, self.format)
        self.kind: str = self.label["kind"]

    @cached_property
    def path(self) -> str:
        return self._artifact.path()
