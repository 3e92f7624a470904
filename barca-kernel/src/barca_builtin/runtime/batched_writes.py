"""Says which key of a batched call each file that it wrote belongs to.

A later call may have only some of these keys. If every key had all files as its own, those that
were left out would have theirs put back over the new ones.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import combinations
from typing import Any

from barca import keys, reads
from barca.jobs import Context, Job
from barca.reads import Files
from barca.records import Write
from barca.writes import FileWrite, Role
from barca_builtin.runtime.naming import texts_in
from barca_builtin.runtime.outputs import declared_outputs

# A year, a month, and perhaps a day and an hour, as in `2026/03/01` or `year=2026/month=3`.
_TIME = re.compile(r"(?<!\d)(\d{4})\D{0,8}(\d\d?)(?:\D{0,8}(\d\d?)(?:\D{0,8}(\d\d?))?)?")


def share_out(
    writes: Sequence[Write], jobs: Mapping[int, Job], values: Mapping[int, Any], context: Context
) -> dict[int, list[Write]]:
    """A file goes to the keys that name it, else to the one in its path, else to the first."""
    files = Files(context.root)
    left = [write for write in writes if write.kind == reads.LEFT]
    tables = [write for write in writes if write.kind != reads.LEFT]
    shares = {position: list(tables) for position in jobs}
    last_parts = {os.path.basename(path) for write in left for path in _up_from(write.name)}
    named: dict[str, list[int]] = {}
    by_text: dict[str, list[int]] = {}
    for position, job in jobs.items():
        paths = set(declared_outputs(job, context.env, files))
        for text in texts_in(values.get(position)):
            if os.path.basename(text.rstrip(os.sep)) in last_parts:
                paths.add(files.name(os.path.normpath(files.path(text))))
        for path in paths:
            named.setdefault(path, []).append(position)
        by_text.setdefault(_text_of(job.key[0]), []).append(position)
    unowned: list[str] = []
    for write in left if jobs else ():
        pieces = _pieces(write.name)
        in_path = [
            position
            for text in sorted(pieces & by_text.keys(), key=lambda text: (-len(text), text))
            for position in by_text[text]
            if pieces.issuperset(map(_text_of, jobs[position].key))
        ]
        in_folder = next(filter(None, map(named.get, _up_from(write.name))), [])
        by_name = named.get(write.name) or (in_folder if len(in_folder) == 1 else None)
        for position in (owners := by_name or in_path[:1] or in_folder[:1]) or [min(jobs)]:
            shares[position].append(write)
        if not owners and (file := FileWrite.of(write)).is_plain_file and file.role is Role.UNNAMED:
            unowned.append(write.name)
    if unowned and len(jobs) > 1:
        problem = f"Barca cannot tell which key wrote {unowned[0]}, so it counts for the first"
        print(f"{problem}; return each key's path in its value", file=sys.stderr)
    return shares


def _text_of(key: object) -> str:
    return f"{key:%Y-%m-%dT%H}" if isinstance(key, datetime) else keys.text_of(key)


def _up_from(path: str) -> Iterator[str]:
    while path not in ("", os.sep):
        yield path
        path = os.path.dirname(path)


def _pieces(path: str) -> set[str]:
    """Each run of whole words in a name along the path, such as `2026-03-01` in `day=2026-03-01.csv`."""
    found = set()
    for name in path.split(os.sep):
        edges = {edge for word in re.finditer(r"[^\W_]+", name) for edge in word.span()}
        found |= {name[start:stop] for start, stop in combinations(sorted(edges), 2)}
    for year, month, day, hour in _TIME.findall(path):
        found.add(date := f"{year}-{month:0>2}-{day or 1:0>2}")
        found.update([f"{date}T{hour:0>2}"] if hour else ())
    return found
