"""Decides which of the files that an asset wrote are its outputs, and keeps copies of those."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from barca import jobs, keys, reads
from barca.digests import settled_stamp, stamp
from barca.files import blocks_of, is_database
from barca.jobs import Context, Job
from barca.reads import Files
from barca.records import Write
from barca.writes import FOLDER, FileWrite, Role
from barca_builtin.runtime.naming import paths_named
from barca_builtin.runtime.written import is_in_plain_sight
from barca_builtin.tracking.stamps import copy_name, keep_copy

_MAY_BE_OUTPUTS = Role.UNNAMED, Role.ASIDE


def with_outputs(
    writes: Sequence[Write], job: Job, value: Any, started: float, context: Context
) -> list[Write]:
    """A successful step's writes as they are kept with its result. Call it untracked."""
    assert job.node
    files, options = Files(context.root), job.node.options
    left = {write.name: FileWrite.of(write) for write in writes if write.kind == reads.LEFT}
    others = [write for write in writes if write.kind != reads.LEFT]
    declared = declared_outputs(job, context.env, files)
    for name in declared if options.outputs else ():
        if not any(_is_covered(written, [name]) for written in left):
            left |= _unseen(name, files, started)
    in_sight = [name for name, write in left.items() if write.role is Role.UNNAMED]
    named = paths_named(value, in_sight, files) if in_sight and value is not None else set()
    for link in [name for name in named if os.path.islink(files.path(name))]:
        target = os.path.join(os.path.dirname(link), os.readlink(files.path(link)))
        named |= paths_named(target, in_sight, files)
    for name, write in left.items():
        is_named = write.role is Role.UNNAMED and (value is None or _is_covered(name, named))
        if is_named or (write.role in _MAY_BE_OUTPUTS and _is_covered(name, declared)):
            left[name] = write._replace(role=Role.OUTPUT)
    for name in {*declared, *named}:
        if name != "." and os.path.isdir(files.path(name)) and not os.path.islink(files.path(name)):
            left[name] = _named_folder(name, left, files)
    size = sum(write.size for write in left.values() if write.role is Role.OUTPUT)
    room = context.largest_outputs if options.keeps_outputs else -1
    kept = (_digested(write, files, context, size <= room, room) for write in left.values())
    return [write.as_write() for write in kept] + others


def declared_outputs(job: Job, env: str, files: Files) -> list[str]:
    assert job.node
    fields = {"env": env}
    fields |= {
        d.name: keys.text_of(key) for d, key in zip(job.node.dimensions, job.key, strict=True)
    }
    paths = (os.path.expanduser(path.format_map(fields)) for path in job.node.options.outputs)
    return [files.name(os.path.normpath(files.path(path))) for path in paths]


def _is_covered(name: str, patterns: Collection[str]) -> bool:
    """Whether a path is one of these, matches one, or is in one."""
    while patterns and name not in ("", os.sep):
        if name in patterns or any(fnmatchcase(name, p) for p in patterns if "*" in p):
            return True
        name = os.path.dirname(name)
    return False


def _unseen(declared: str, files: Files, started: float) -> dict[str, FileWrite]:
    """A declared output that the step was not seen to write, as when a program did."""
    from glob import glob

    path = files.path(declared)
    tops = glob(path) if "*" in declared else [path] * os.path.exists(path)
    if not tops:
        print(f"outputs= names {declared}, which the step did not write", file=sys.stderr)
    found = {}
    for file in _files_in(tops):
        with suppress(OSError):
            status, name = os.stat(file), files.name(file)
            # File times lag a little behind the clock.
            if (file == path or status.st_ctime > started - 0.02) and not is_database(file):
                mode = stat.S_IMODE(status.st_mode)
                found[name] = FileWrite(name, stamp(status), Role.ASIDE, "", status.st_size, mode)
    return found


def _files_in(tops: Iterable[str]) -> Iterator[str]:
    for top in tops:
        if os.path.isfile(top):
            yield top
        for inside, _, names in os.walk(top):
            yield from (os.path.join(inside, name) for name in names)


def _named_folder(name: str, left: Mapping[str, FileWrite], files: Files) -> FileWrite:
    inside = map(files.name, _files_in([files.path(name)]))
    is_whole = all(file in left or not is_in_plain_sight(os.path.basename(file)) for file in inside)
    made = left.get(name) or FileWrite(name, FOLDER, Role.OUTPUT)
    return made._replace(fingerprint=FOLDER, role=Role.OUTPUT, is_whole=is_whole)


def _holds_a_secret(path: str) -> bool:
    from barca_builtin.control.mask import Mask

    with suppress(OSError):
        return Mask(jobs.secrets).is_in(blocks_of(path))
    return False


def _digested(write: FileWrite, files: Files, context: Context, fits: bool, room: int) -> FileWrite:
    """With its content for a fingerprint, if a later run will compare the file with that."""
    if not write.is_plain_file or write.role not in (Role.OUTPUT, *_MAY_BE_OUTPUTS):
        return write
    before, content = files.status(write.name), ""
    if jobs.secrets and write.size <= room and _holds_a_secret(files.path(write.name)):
        fits, room = False, -1
    if write.role is Role.OUTPUT and fits:
        with suppress(OSError):  # With no copy, the step runs again when its output is needed.
            content = keep_copy(context.artifacts, files.path(write.name))
    may_be_kept = bool(content) or (write.role is Role.UNNAMED and write.size <= room)
    if not content:
        largest = room if may_be_kept else reads.LARGEST_DIGESTED
        content = files.state(write.name, largest=largest).digest
    after = files.status(write.name)
    is_steady = before and after and stamp(before) == stamp(after)
    return write._replace(
        fingerprint=content,
        stamp=settled_stamp(after) if is_steady and after else "",
        artifact=copy_name(content) if may_be_kept else "",
    )
