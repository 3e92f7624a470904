"""A label in an Arrow or Parquet file that says what kind of table it was.

Both formats end in a footer, which readers find from the end and which holds absolute offsets. So
bytes placed just before it disturb no reader, and can be added whichever library wrote the file.
"""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING, Any, BinaryIO

if TYPE_CHECKING:
    from barca.values import Artifact

Label = dict[str, Any]
_MAGIC = {"arrow": b"ARROW1", "parquet": b"PAR1"}


def _to_footer(file: BinaryIO, format: str) -> int:
    end = file.seek(-4 - len(_MAGIC[format]), os.SEEK_END)
    return file.seek(end - int.from_bytes(file.read(4), "little"))


def add_label(path: str, format: str, label: Label) -> None:
    text = json.dumps(label).encode()
    text += b" " * (-len(text) % 8)  # Arrow's footer has to stay aligned.
    with open(path, "r+b") as file:
        start = _to_footer(file, format)
        footer = file.read()
        file.seek(start)
        file.write(text + len(text).to_bytes(8, "little") + footer)


def read_label(file: BinaryIO, format: str) -> Label:
    end = file.seek(_to_footer(file, format) - 8)
    size = int.from_bytes(file.read(8), "little")
    file.seek(end - size)
    return json.loads(file.read(size))  # type: ignore[no-any-return]


class LabelledFile:
    """An Arrow or Parquet artifact, with its label read."""

    def __init__(self, artifact: Artifact) -> None:
        self.path, self.format, self.size = artifact.path(), artifact.format, artifact.size
        with open(self.path, "rb") as file:
            self.label = read_label(file, self.format)
        self.kind: str = self.label["kind"]
