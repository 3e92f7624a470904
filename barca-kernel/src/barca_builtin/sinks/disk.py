"""Sinks on a local disk. What is replaced keeps its permissions."""

from __future__ import annotations

import fcntl
import os
import re
import stat
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cache

from barca.digests import digest_file, stamp
from barca.errors import StepFailed
from barca.files import is_alive
from barca_builtin.sinks.places import MACHINE, TEMPORARY, folders_above, temporary_beside


def entries_in(folder: str) -> list[str]:
    """All that is below a folder, by its path from there. A link is a file, and is not followed."""
    found = []
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                found += [f"{entry.name}/{name}" for name in ("", *entries_in(entry.path))]
            else:
                found.append(entry.name)
    return found


def files_in(folder: str) -> list[str]:
    return sorted(name for name in entries_in(folder) if not name.endswith("/"))


@contextmanager
def private_folder(path: str) -> Iterator[str]:
    """Nobody reads a file in here before it has the permissions of the one that it replaces."""
    import shutil

    os.mkdir(path, 0o700)
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


@contextmanager
def _free_path_beside(path: str, private: bool = True) -> Iterator[str]:
    """A rename from it reaches `path`. Unless it is `private`, it is for a file, and costs less."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    _clear_abandoned(os.path.dirname(path))
    if private:
        with private_folder(temporary_beside(path)) as workspace:
            yield os.path.join(workspace, "new")
        return
    try:
        yield (free := temporary_beside(path))
    finally:
        with suppress(FileNotFoundError):
            os.unlink(free)


@cache  # A folder may have a file for each of a million keys, so a process lists it once.
def _clear_abandoned(folder: str) -> None:
    """Remove what a process of this machine was writing when it was killed."""
    import shutil

    with suppress(OSError):
        for name in os.listdir(folder):
            found, path = re.fullmatch(TEMPORARY, name), os.path.join(folder, name)
            if found and found["machine"] == MACHINE and not is_alive(found["pid"]):
                shutil.rmtree(path) if os.path.isdir(path) else os.unlink(path)


class Disk:
    """A `barca_builtin.sinks.places.Place`."""

    def __init__(self, home: str) -> None:
        self.home = home

    def stamp(self, path: str) -> str:
        with suppress(OSError):
            return stamp(os.stat(path))
        return ""

    def size(self, path: str) -> int | None:
        return os.path.getsize(path) if os.path.isfile(path) else None

    def digest(self, path: str) -> str:
        return digest_file(path)

    def is_linked(self, folder: str, name: str) -> bool:
        steps = (*folders_above(name), name)
        return any(os.path.islink(folder + step.rstrip("/")) for step in steps)

    def names(self, folder: str) -> list[str]:
        return os.listdir(folder) if os.path.exists(folder) else []

    def files(self, folder: str) -> list[str]:
        return files_in(folder)

    @contextmanager
    def locked(self) -> Iterator[None]:
        os.makedirs(os.path.join(self.home, "sinks"), exist_ok=True)
        with open(os.path.join(self.home, "sinks", "lock"), "ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def touch(self, path: str) -> None:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with suppress(FileExistsError):
            open(path, "xb").close()

    def remove(self, folder: str, names: Collection[str]) -> None:
        for name in names:
            with suppress(FileNotFoundError):
                os.unlink(os.path.join(folder, name))
        for inner in sorted({f for name in names for f in folders_above(name)}, reverse=True):
            with suppress(OSError):  # It holds something else.
                os.rmdir(os.path.join(folder, inner).rstrip("/"))

    def set_aside(self, path: str) -> str:
        """Copy a file that is about to be replaced. Returns where to."""
        import shutil

        os.makedirs(displaced := os.path.join(self.home, "displaced"), 0o700, exist_ok=True)
        os.makedirs(folder := os.path.join(displaced, digest_file(path)[:16]), exist_ok=True)
        with private_folder(temporary_beside(folder)) as workspace:
            name = os.path.basename(path)
            os.replace(shutil.copy2(path, workspace), copy := os.path.join(folder, name))
        return copy

    @contextmanager
    def staged_file(self, target: str) -> Iterator[str]:
        is_private = False
        with suppress(FileNotFoundError):
            mode = os.stat(target).st_mode
            is_private = not mode & stat.S_IROTH
            if not stat.S_ISREG(mode):
                raise StepFailed(
                    "a folder, a pipe or a device is at its path",
                    "Give the sink the path of a file, or end it with '/' for a dataset.",
                )
        with _free_path_beside(os.path.realpath(target), is_private) as staged:
            yield staged

    def put(self, staged: str, target: str) -> None:
        final = os.path.realpath(target)  # A link stays, and what it leads to is replaced.
        os.makedirs(os.path.dirname(final), exist_ok=True)
        if _is_same_device(staged, os.path.dirname(final)):
            _copy_permissions(final, staged)
            os.replace(staged, final)
        else:
            import shutil

            with _free_path_beside(final) as near:
                _copy_permissions(final, shutil.copyfile(staged, near))
                os.replace(near, final)

    @contextmanager
    def staged_folder(self, dataset: str, folder: str) -> Iterator[str]:
        """It is staged outside the dataset, where no reader's pattern matches it."""
        with _free_path_beside(os.path.realpath(dataset)) as staged:
            os.mkdir(staged)
            # New files then inherit the group and the ACL that they would get in place.
            _copy_permissions(folder if os.path.isdir(folder) else dataset, staged)
            yield staged

    def put_all(
        self, staged: str, folder: str, obsolete: Collection[str], carried: Collection[str]
    ) -> None:
        new, final = files_in(staged), os.path.realpath(folder)
        own = {*new, *obsolete}
        if new and len(own) > 1:
            os.makedirs(final, exist_ok=True)
            own |= {above for name in own for above in folders_above(name)}
            present = [name for name in entries_in(final) if name.partition("/")[0] not in carried]
            if own.issuperset(present) and _can_swap(staged, final, present):
                _swap(staged, final, present, carried)
                return
        for name in new:
            self.put(os.path.join(staged, name), os.path.join(final, name))
        self.remove(final, obsolete)


def _is_same_device(path: str, other: str) -> bool:
    return os.stat(path).st_dev == os.stat(other).st_dev


def _can_swap(staged: str, final: str, present: list[str]) -> bool:
    """Whether `final` can be renamed, and its folders be made again just as they are."""
    folders = [final, *(os.path.join(final, name) for name in present if name.endswith("/"))]
    return _is_same_device(staged, final) and all(
        os.access(folder, os.W_OK) and os.geteuid() in (0, os.stat(folder).st_uid)
        for folder in folders
    )


def _swap(staged: str, final: str, present: list[str], carried: Collection[str]) -> None:
    """Between two renames the folder is missing. It never holds a mixture of old and new files."""
    for name in (*present, ""):
        if os.path.exists(new := os.path.join(staged, name)):
            _copy_permissions(os.path.join(final, name), new)
    os.rename(final, old := os.path.join(os.path.dirname(staged), "old"))
    try:
        for name in carried:
            with suppress(FileNotFoundError):
                os.rename(os.path.join(old, name), os.path.join(staged, name))
        os.rename(staged, final)
    finally:
        # Another program may have added a file since `present` was listed.
        for name in set(files_in(old)).difference(present):
            os.renames(os.path.join(old, name), os.path.join(final, name))


def _copy_permissions(source: str, copy: str) -> None:
    """Give a file or folder the owner, group, mode and ACL of the one that it replaces, if any."""
    import shutil

    try:
        status = os.stat(source)
    except FileNotFoundError:
        return
    # Only root may give a file away, and others may choose only a group of their own.
    for owner, group in (status.st_uid, -1), (-1, status.st_gid):
        with suppress(OSError):
            os.chown(copy, owner, group)
    shutil.copystat(source, copy)
    os.utime(copy)  # It is new all the same.
