"""All that the ledger holds about sinks: one `Note` for each checkout, node, sink and key.

Notes save work, and let the file of a key that is gone be removed. A dataset says by itself which
files are its own (see `dataset`), and `environments` keeps its record outside any one ledger.
"""

from __future__ import annotations

from collections.abc import Mapping

from barca.digests import digest
from barca.records import OnRestore, StateTable
from barca.tuples import NamedTuple
from barca_builtin.sinks.paths import Sink


class Note(NamedTuple):
    """What was last written for one key."""

    target: str  # Its file, or its folder in a dataset, spelled as the sink's path is.
    of: str  # A digest of the result and the sink's options.
    files: dict[str, str]  # Each file's stamp, by what follows `target` in its path.
    content: str = ""  # The digest of a file sink's bytes.


SINK_NOTES = StateTable("sinks", Note, on_restore=OnRestore.KEEP)


def table_of(node: str, checkout: str) -> StateTable[Note]:
    """Local files belong to one copy of the project."""
    return SINK_NOTES.part(f"{node} {checkout}")


def name(sink: Sink, key: str) -> str:
    return f"{digest(sink.target)}\n{key}"


def by_key(sink: Sink, stored: Mapping[str, Note]) -> dict[str, Note]:
    """One sink's notes, out of its node's table."""
    prefix, notes = name(sink, ""), {}
    for full_name, note in stored.items():
        if full_name.startswith(prefix):
            if sink.is_dataset:  # Version 0.1.0 stamped its folders too.
                files = {f: stamp for f, stamp in note.files.items() if f and not f.endswith("/")}
                note = note._replace(files=files)
            notes[full_name.removeprefix(prefix)] = note
    return notes
