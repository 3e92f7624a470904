"""Stores what a step returns, and says what that value stands for in its consumers' cache keys."""

from __future__ import annotations

import os
from typing import Any

from barca import reads
from barca.digests import digest
from barca.errors import BarcaError, StepFailed
from barca.model import NodeSpec
from barca.observe import untracked
from barca.records import Blob
from barca.tuples import NamedTuple
from barca.values import Artifact, Lost, Values
from barca_builtin.runtime.importer import Importer
from barca_builtin.runtime.inherited import inherited_reads


class Stored(NamedTuple):
    blob: Blob
    content: str = ""  # The value's own version, if that is not the blob's digest.


class Storing:
    def __init__(self, values: Values, importer: Importer) -> None:
        self._values, self._importer = values, importer
        self._root = os.fsencode(importer.layout.root)

    def dump(self, value: Any, serializer: str | None) -> Blob:
        blob = self._values.dump(value, serializer)
        if blob.format == "pickle" and blob.size < 1 << 20:  # Not all that pickles also unpickles.
            try:
                self._values.load(blob)
            except Lost as lost:
                raise StepFailed(
                    f"the returned {type(value).__qualname__} cannot be stored as pickle: it {lost.problem}",
                    "Return plain data, a table or an object that pickles.",
                ) from lost.__cause__
        return blob

    def store(self, node: NodeSpec, value: Any, by_value: bool) -> Stored:
        """Serializing stays observed, since a lazy value does its reading then."""
        blob, content = self.dump(value, node.options.serializer), ""
        if by_value:
            content = self.version_of(node, value, blob)
        elif blob.format == "pickle" and self._names_project_code(blob):
            content = digest(blob.digest, self._code_version(node))
        if blob.data and self._root in blob.data:
            self._importer.observer.read(reads.ROOT, "folder")
        return Stored(blob, content)

    def _code_version(self, node: NodeSpec) -> str:
        """Of the project's classes in a node's value: their code, and what it read at import."""
        with untracked():
            fingerprints = {read.fingerprint for read in inherited_reads(self._importer, node)}
        return digest(node.code.helpers, *sorted(fingerprints))

    def _names_project_code(self, blob: Blob) -> bool:
        """A pickle holds its classes by name, so equal bytes may not be equal behaviour."""
        if blob.size > 1 << 24:
            return True
        data = Artifact(blob, self._values).read()
        return any(module.__name__.encode() in data for module in self._importer.modules.values())

    def hash_value(self, **arguments: object) -> str | None:
        return self._values.plugins.hook("barca_hash_value")(**arguments)  # type: ignore[no-any-return]

    def version_of(self, node: NodeSpec, value: Any, blob: Blob | None = None) -> str:
        from barca_builtin.canonical import Canonical

        canonical = Canonical(self.hash_value)
        try:
            with untracked():
                version = canonical.digest(value)
        except Exception as error:
            if blob is None:
                raise BarcaError(f"a value cannot be hashed: {error}", "Use plain data.") from error
            return blob.digest  # It was storable, as a lazy table is, so its bytes stand for it.
        ours = any(self._importer.file_of(module) for module in canonical.modules)
        return digest(version, self._code_version(node)) if ours else version
