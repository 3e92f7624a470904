"""Writes small polars frames as Arrow files at a tenth of the usual cost.

polars starts its query engine for each file, but not for a stream. A file is a stream between a
header and a footer, and the footers of two one-batch files of a schema differ only in where that
batch is. So the first file of each schema is written the usual way, and lends its footer.

These are compressed, which makes many of them small enough for the ledger, and spares them a file.
"""

from __future__ import annotations

import io
import struct

import polars as pl

from barca.digests import digest_bytes
from barca.tuples import NamedTuple
from barca_frames.labels import Label

SMALL = 1 << 16  # Bytes.
_MOST_ROWS = 1 << 13  # Far too few for polars to make two batches of them.
_HEADER = b"ARROW1\0\0"
_PREFIX = 8  # Each message starts with a marker and its length. A stream ends with an empty one.
_OFFSET = struct.Struct("<q")
_LENGTHS = struct.Struct("<i4xq")  # Of a batch's metadata and its body. They follow its offset.


class _Footer(NamedTuple):
    before: bytes  # What is on either side of its one batch's offset and lengths.
    after: bytes


_footers: dict[bytes, _Footer | None] = {}  # By a stream's first message, which is its schema.


def _message_length(stream: bytes, start: int) -> int:
    return _PREFIX + int.from_bytes(stream[start + 4 : start + _PREFIX], "little")


def _lengths(stream: bytes) -> bytes:
    schema = _message_length(stream, 0)
    metadata = _message_length(stream, schema)
    return _LENGTHS.pack(metadata, len(stream) - schema - metadata - _PREFIX)


def _file(stream: bytes, footer: _Footer) -> bytes:
    offset = _OFFSET.pack(len(_HEADER) + _message_length(stream, 0))
    return _HEADER + stream + footer.before + offset + _lengths(stream) + footer.after


def _footer_of(frame: pl.DataFrame, stream: bytes) -> _Footer | None:
    """None unless the file that it makes reads back the same. One with dictionaries does not."""
    frame.write_ipc(out := io.BytesIO(), compression="lz4")
    file = out.getvalue()
    end = len(file) - len(b"ARROW1") - 4
    own = file[end - int.from_bytes(file[end : end + 4], "little") :]
    if own.count(_lengths(stream)) != 1:
        return None
    before, _, after = own.partition(_lengths(stream))
    footer = _Footer(before[: -_OFFSET.size], after)
    back = pl.read_ipc(_file(stream, footer))
    return footer if back.schema == frame.schema and back.equals(frame) else None


def small_file(frame: pl.DataFrame) -> tuple[bytes, Label] | None:
    """None if it has to be written the usual way. The label lets many be read in one scan."""
    if not 0 < frame.height <= _MOST_ROWS or frame.estimated_size() > SMALL:
        return None
    if pl.Object in frame.dtypes:
        return None
    frame.rechunk().write_ipc_stream(out := io.BytesIO(), compression="lz4")
    stream = out.getvalue()
    if (schema := stream[: _message_length(stream, 0)]) not in _footers:
        _footers[schema] = _footer_of(frame, stream)
    if (footer := _footers[schema]) is None:
        return None
    return _file(stream, footer), {"rows": frame.height, "schema": digest_bytes(schema)[:16]}
