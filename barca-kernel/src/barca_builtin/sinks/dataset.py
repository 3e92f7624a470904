"""A dataset's folder, which says by itself who wrote it and which files are Barca's.

    _barca_sink.json                                 the marker
    _barca_sink.prod.env                             the environment that writes it
    _barca_sink/day@mon/_part-0.parquet.SIZE-DIGEST  a receipt for day=mon/part-0.parquet

All of these are empty, and say what they have to in their names: polars refuses a folder that holds
any other kind of file with bytes in it. A receipt is one level deeper than its file, so that no
pattern such as `*/*` matches both. It is made before its file and removed after it, so a killed
writer leaves no file without one.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Mapping

from barca.digests import digest_file
from barca.errors import StepFailed, UsageError
from barca.tuples import NamedTuple
from barca_builtin.sinks.disk import Disk, files_in
from barca_builtin.sinks.places import Place, folders_above, is_temporary

MARKER = "_barca_sink.json"
RECEIPTS = "_barca_sink"
_ENV_FILE = r"_barca_sink\.(.+)\.env"
_RECEIPT = r"(?s)(?P<folder>(?:.*/)?)_(?P<name>[^/]+)\.(?P<size>\d+)-(?P<digest>[0-9a-f]*)"
_PART = r"(?:[^/=]+=[^/]+/)*part-\d+\.(?:parquet|csv|arrow|jsonl)"
# Without its `=`, no program takes a folder of receipts for a partition. This is its own inverse.
_DISGUISE = str.maketrans("=@", "@=")


class OtherEnvironment(UsageError):
    """A sink is not this environment's to write."""


def another_environment(sink: str, env: str, file: str) -> OtherEnvironment:
    return OtherEnvironment(
        f"the sink {sink} was written by the environment '{env}'",
        f"Put {{env}} in its path to give each environment its own, or delete {file} to hand it over.",
    )


class Receipt(NamedTuple):
    name: str  # The file's path from the dataset's folder.
    size: int
    digest: str  # Empty for a file that was adopted, which spares reading all of a large dataset.

    @property
    def path(self) -> str:
        """From the folder of receipts."""
        folder, name = os.path.split(self.name.translate(_DISGUISE))
        return os.path.join(folder, f"_{name}.{self.size}-{self.digest}")


class Earlier(NamedTuple):
    """What is known of a dataset that has no receipts yet. Paths are from its folder."""

    stamps: Mapping[str, str]  # Of the files that this ledger has notes of.
    key_folders: Collection[str]  # Of the keys that the node has now.


class Dataset:
    def __init__(self, place: Place, root: str) -> None:
        self.place = place
        self.root = root
        self.set_aside: list[str] = []  # Copies of the edited files that it has replaced.
        self.left: list[str] = []  # Edited files that it would otherwise have removed.

    def is_marked(self) -> bool:
        return bool(self.place.stamp(self.root + MARKER))

    def belongs_to(self, env: str) -> bool:
        return self.is_marked() and bool(self.place.stamp(self.root + _env_file(env)))

    def environments(self) -> list[str]:
        return _environments_among(self.place.names(self.root))

    def claim(self, env: str, earlier: Earlier) -> None:
        """Mark the folder as this environment's dataset, or refuse to."""
        with self.place.locked():
            if self.belongs_to(env):
                return
            names = [name for name in self.place.names(self.root) if not is_temporary(name)]
            writers = _environments_among(names)
            others = [writer for writer in writers if writer != env]
            if MARKER in names and others:
                raise another_environment(self.root, others[0], self.root + MARKER)
            if MARKER in names:
                self._add_receipts(self._written_without_receipts(earlier))
            elif names and not writers:
                raise StepFailed(
                    f"its folder holds files that Barca did not write, such as {min(names)}",
                    "Point the sink at a new folder, or empty this one.",
                )
            self.place.touch(self.root + _env_file(env))
            self.place.remove(self.root, [_env_file(other) for other in others])
            self.place.touch(self.root + MARKER)

    def _written_without_receipts(self, earlier: Earlier) -> list[str]:
        """Notes tell, where the files are still as noted. Elsewhere a part's name has to do."""
        stamps = earlier.stamps
        intact = [name for name in stamps if self.place.stamp(self.root + name) == stamps[name]]
        noted_folders = {folder for name in intact for folder in ("", *folders_above(name))}
        unnoted = set(earlier.key_folders) - noted_folders if intact else {""}
        return [
            name
            for name in {*stamps, *self.place.files(self.root)}
            if name in stamps or (re.fullmatch(_PART, name) and _is_in(name, unnoted))
        ]

    def adopt(self, names: Collection[str], folder: str) -> None:
        """Count as its own the files that a plugin has put in a key's `folder`."""
        with self.place.locked():
            replaced = {receipt for receipt in self._receipts(folder) if receipt.name in names}
            self._remove_receipts(replaced - self._add_receipts(names))

    def write(self, folder: str, staged: str) -> None:
        """Put the files of a local folder in place of those that it wrote in a key's `folder`."""
        new = set()
        for name in files_in(staged):
            path = os.path.join(staged, name)
            new.add(Receipt(folder + name, os.path.getsize(path), digest_file(path)))
        names = {receipt.name for receipt in new}
        with self.place.locked():
            old = self._receipts(folder)
            by_name = _by_name(old)
            for name in sorted(names):
                self._make_way(name, by_name.get(name, []))
            for receipt in new - old:
                self._add_receipt(receipt)
            unwanted = {receipt for receipt in old if receipt.name not in names}
            obsolete, left = self._removable(unwanted, folder)
            own = [MARKER, RECEIPTS, *map(_env_file, self.environments())] if not folder else []
            self.place.put_all(
                staged, self.root + folder, [name.removeprefix(folder) for name in obsolete], own
            )
            if not new:
                self.place.remove(self.root, obsolete)  # For the key's own folder, now empty.
            self._remove_receipts(old - new - left)

    def prune(self, key_folders: Collection[str]) -> None:
        """Remove the files that it wrote, except in these folders."""
        with self.place.locked():
            kept = set(key_folders)
            unwanted = {receipt for receipt in self._receipts("") if not _is_in(receipt.name, kept)}
            obsolete, left = self._removable(unwanted, "")
            self.place.remove(self.root, obsolete)
            self._remove_receipts(unwanted - left)

    def _make_way(self, name: str, receipts: list[Receipt]) -> None:
        """An edited file of its own is copied aside. Anything else at that path is refused."""
        path = self.root + name
        folder, slash, file = path.rpartition("/")
        is_link = self.place.is_linked(folder + slash, file)
        if not (is_link or self.place.stamp(path)):
            return
        if is_link or not receipts or self.place.size(path) is None:
            raise StepFailed(
                f"{path} is in the way, and Barca did not write it", "Move or rename that file."
            )
        if isinstance(self.place, Disk) and not self._matches(name, receipts):
            self.set_aside.append(self.place.set_aside(path))

    def _removable(self, receipts: set[Receipt], folder: str) -> tuple[list[str], set[Receipt]]:
        """The files that are as it wrote them, and the receipts of those that are not."""
        removable, left = [], set()
        for name, of_name in _by_name(receipts).items():
            is_linked = self.place.is_linked(self.root + folder, name.removeprefix(folder))
            if not is_linked and self._matches(name, of_name):
                removable.append(name)
            elif self.place.stamp(self.root + name):
                self.left.append(self.root + name)
                left.update(of_name)
        return removable, left

    def _matches(self, name: str, receipts: list[Receipt]) -> bool:
        size = self.place.size(self.root + name)
        digests = {receipt.digest for receipt in receipts if receipt.size == size}
        return bool(digests) and ("" in digests or self.place.digest(self.root + name) in digests)

    def _receipts(self, folder: str) -> set[Receipt]:
        receipts = set()
        for path in self.place.files(f"{self.root}{RECEIPTS}/{folder.translate(_DISGUISE)}"):
            if found := re.fullmatch(_RECEIPT, path):
                name = folder + (found["folder"] + found["name"]).translate(_DISGUISE)
                if ".." not in name.split("/"):  # An object's key may hold anything.
                    receipts.add(Receipt(name, int(found["size"]), found["digest"]))
        return receipts

    def _add_receipts(self, names: Iterable[str]) -> set[Receipt]:
        sizes = {name: self.place.size(self.root + name) for name in names}
        receipts = {Receipt(name, size, "") for name, size in sizes.items() if size is not None}
        for receipt in receipts:
            self._add_receipt(receipt)
        return receipts

    def _add_receipt(self, receipt: Receipt) -> None:
        self.place.touch(f"{self.root}{RECEIPTS}/{receipt.path}")

    def _remove_receipts(self, receipts: Iterable[Receipt]) -> None:
        self.place.remove(f"{self.root}{RECEIPTS}/", [receipt.path for receipt in receipts])


def _env_file(env: str) -> str:
    return f"{RECEIPTS}.{env}.env"


def _environments_among(names: Iterable[str]) -> list[str]:
    return sorted(found[1] for name in names if (found := re.fullmatch(_ENV_FILE, name)))


def _is_in(name: str, folders: set[str]) -> bool:
    return not folders.isdisjoint(("", *folders_above(name)))


def _by_name(receipts: Iterable[Receipt]) -> dict[str, list[Receipt]]:
    """A file has several if its writer was killed before it removed the earlier ones."""
    grouped: dict[str, list[Receipt]] = {}
    for receipt in receipts:
        grouped.setdefault(receipt.name, []).append(receipt)
    return grouped
