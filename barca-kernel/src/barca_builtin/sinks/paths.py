"""Where each sink is, once its path is resolved, and the name of each key's file or folder."""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import quote

from barca import keys
from barca.digests import digest
from barca.errors import UsageError
from barca.model import NodeSpec
from barca.tuples import NamedTuple

ENV = "{env}"
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_LOCAL_SCHEMES = ("file://", "local://")
_LONGEST_KEY = 150  # A file name has at most 255 bytes.


def is_url(location: str) -> bool:
    return "://" in location


class Sink(NamedTuple):
    """One `@sink` of a node, in one project and environment."""

    node: NodeSpec
    path: str  # As it was declared.
    options: Mapping[str, Any]
    root: str
    env: str

    @property
    def is_dataset(self) -> bool:
        return self.path.endswith("/")

    @property
    def dimensions(self) -> list[str]:
        return [dimension.name for dimension in self.node.dimensions]

    @property
    def extension(self) -> str:
        """Without its dot."""
        return os.path.splitext(self.path)[1][1:].replace(ENV, self.env).lower()

    @property
    def target(self) -> str:
        """Its path in this environment."""
        return self.path.replace(ENV, self.env)

    @property
    def location(self) -> str:
        return self.locate(self.target)

    def locate(self, target: str) -> str:
        """A URL, or an absolute path whose folders are real ones. The file itself may be a link."""
        if target.startswith(_LOCAL_SCHEMES):
            target = target.partition("://")[2]
        if is_url(target):
            return target
        folder, name = os.path.split(os.path.join(self.root, os.path.expanduser(target)))
        return os.path.join(os.path.realpath(folder), name)

    @property
    def identity(self) -> Identity:
        location = self.location
        # A key's file has its dimensions in its name.
        suffixes = () if self.is_dataset else tuple(sorted(self.dimensions))
        if is_url(location):
            scheme, _, path = location.partition("://")
            return Identity(f"{scheme}://{os.path.normpath(path)}", suffixes)
        return Identity(location if suffixes else os.path.realpath(location), suffixes)

    def is_key_file(self, name: str) -> bool:
        """Whether a file in a partitioned file sink's folder is named as its keys' files are."""
        stem, extension = self._stem_and_extension()
        start = f"{os.path.basename(stem)}_{min(quote(d, safe='') for d in self.dimensions)}_"
        return name.startswith(start) and name.endswith(extension)

    def key_targets(
        self, values: Mapping[str, Sequence[keys.KeyValue]], kept: Mapping[str, str]
    ) -> dict[str, str]:
        """Each key's own file or folder, given its `values`. One that is in `kept` stays there."""
        if not self.dimensions:
            return {"": self.target}
        # Files differ even where case does not count. A dataset's folders are named by its keys, so
        # those are marked only where they have to be.
        fold = str if self.is_dataset and sys.platform != "darwin" else str.casefold
        plain = {key: kept.get(key) or self._key_target(key, values[key]) for key in values}
        uses = Counter(map(fold, {**kept, **plain}.values()))
        for key, target in plain.items():
            if key not in kept and uses[fold(target)] > 1:
                plain[key] = self._key_target(key, values[key], marked=True)
        return plain

    def _key_target(self, key: str, values: Sequence[keys.KeyValue], marked: bool = False) -> str:
        texts = [keys.text_of(value) for value in values]
        texts = [quote(t, safe="", errors="backslashreplace").replace("~", "%7E") for t in texts]
        if sum(map(len, texts)) > _LONGEST_KEY:
            texts, marked = [text[: _LONGEST_KEY // len(texts)] for text in texts], True
        mark = f"~{digest(key)[:12]}" if marked else ""
        pairs = [(quote(name, safe=""), t) for name, t in zip(self.dimensions, texts, strict=True)]
        if self.is_dataset:
            levels = "/".join(f"{name}={text or HIVE_NULL}" for name, text in pairs)
            return f"{self.target}{levels}{mark}/"
        stem, extension = self._stem_and_extension()
        suffix = "_".join(f"{name}_{text}" for name, text in sorted(pairs))
        return f"{stem}_{suffix}{mark}{extension}"

    def _stem_and_extension(self) -> tuple[str, str]:
        """It is split as it was declared, since an environment's name may have a dot."""
        stem, extension = os.path.splitext(self.path)
        return stem.replace(ENV, self.env), extension.replace(ENV, self.env)


class Identity(NamedTuple):
    """Equal for two sinks that write the same files, however their paths are spelled."""

    path: str
    suffixes: tuple[str, ...]


def sinks_of(node: NodeSpec, root: str, env: str) -> list[Sink]:
    return [Sink(node, path, options, root, env) for path, options in node.options.sinks]


def refuse_own_folders(sink: Sink, folders: Iterable[str]) -> None:
    """Refuse a sink among Barca's ledgers, artifacts and backups."""
    real = tuple(os.path.join(os.path.realpath(folder), "") for folder in folders)
    if os.path.join(sink.identity.path, "").startswith(real):
        raise UsageError(
            f"the sink {sink.path} of {sink.node.label} is inside Barca's own store",
            "Give it a path outside .barca/.",
        ).at(sink.node.file, sink.node.line)


def refuse_overlaps(sinks: Iterable[Sink], among: Collection[str]) -> None:
    """Refuse two sinks that share files, if one of them belongs to a node in `among`."""
    located = [(sink, sink.identity) for sink in sinks]
    by_identity: dict[Identity, list[Sink]] = {}
    for sink, identity in located:
        by_identity.setdefault(identity, []).append(sink)
    for sink, identity in located:
        folders = [identity.path[:at] for at, letter in enumerate(identity.path) if letter == "/"]
        around = [other for f in folders for other in by_identity.get(Identity(f, ()), ())]
        for other in (*by_identity[identity], *around):
            if other is not sink and (sink.node.id in among or other.node.id in among):
                raise _overlap(sink, other, "files")


class FileOwners:
    """The sink that each file belongs to. Keys' files have names only once a run has the keys."""

    def __init__(self, sinks: Iterable[Sink]) -> None:
        single = (sink for sink in sinks if not (sink.is_dataset or sink.dimensions))
        self._owners = {sink.identity.path: sink for sink in single}

    def take(self, sink: Sink, files: Iterable[str]) -> None:
        """Give these files to a sink, unless one of them is another's."""
        for file in files:
            owner = self._owners.setdefault(file, sink)
            if (owner.node.id, owner.path) != (sink.node.id, sink.path):
                raise _overlap(sink, owner, file)


def _overlap(sink: Sink, other: Sink, shared: str) -> UsageError:
    return UsageError(
        f"the sink {sink.path} of {sink.node.label} would share {shared} with the sink "
        f"{other.path} of {other.node.label}",
        "Give each sink a path of its own, outside any dataset's folder.",
    ).at(sink.node.file, sink.node.line)
