"""The keys of an input's values, as the columns of a table that holds them all."""

from __future__ import annotations

from collections.abc import Sequence

from barca.jobs import Argument
from barca.keys import KeyValue, tagged
from barca.records import Blob


def blobs_and_columns(
    arguments: Sequence[Argument],
) -> tuple[list[Blob], dict[str, list[KeyValue]]]:
    """Each value once, although the windows of a call's keys overlap, and its key by dimension."""
    blobs: dict[tuple[str, ...], Blob] = {}
    columns: dict[str, list[KeyValue]] = {name: [] for name in arguments[0].dimensions}
    for argument in arguments:
        for place, blob in enumerate(argument.blobs):
            key = dict(argument.others or {})
            if argument.dimensions:
                own = argument.keys[place]
                key.update(
                    zip(argument.dimensions, own if isinstance(own, tuple) else [own], strict=True)
                )
            if (id := tuple(map(tagged, key.values()))) not in blobs:
                blobs[id] = blob
                for name, value in key.items():
                    columns.setdefault(name, []).append(value)
    return list(blobs.values()), columns
