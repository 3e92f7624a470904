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
from barca_builtin.canonical import SCALARS, Canonical
from barca_builtin.runtime.importer import Importer
from barca_builtin.runtime.inherited import inherited_reads

_LARGEST_SEARCHED = 1 << 24  # A larger pickle is taken to hold any class.


class Stored(NamedTuple):
    blob: Blob
    content: str = ""  # The value's own version, if that is not the blob's digest.


class Storing:
    def __init__(self, values: Values, importer: Importer) -> None:
        self._values, self._importer = values, importer
        self._carried: dict[
            tuple[str, str], str
        ] = {}  # The versions of classes, by module and name.
        self._for_scalars = Canonical(self.hash_value)
        self._root = os.fsencode(importer.layout.root)

    def dump(self, value: Any, serializer: str | None, is_one_of_many: bool = True) -> Blob:
        blob = self._values.dump(value, serializer, is_one_of_many)
        if blob.format == "pickle" and blob.size < 1 << 20:  # Not all that pickles also unpickles.
            taken_in = len(classes := self._importer.observer.tenancy.classes)
            try:
                self._values.load(blob)
                del classes[taken_in:]
            except Lost as lost:
                raise StepFailed(
                    f"the returned {type(value).__qualname__} cannot be stored as pickle: it {lost.problem}",
                    "Return plain data, a table or an object that pickles.",
                ) from lost.__cause__
        return blob

    def store(self, node: NodeSpec, value: Any, by_value: bool) -> Stored:
        """Serializing stays observed, since a lazy value does its reading then."""
        blob, content = self.dump(value, node.options.serializer, bool(node.dimensions)), ""
        if by_value:
            content = self.version_of(node, value, blob)
        elif blob.format == "pickle" and self._names_project_code(blob):
            content = digest(blob.digest, self._code_version(node, blob))
        if blob.data and self._root in blob.data:
            self._importer.observer.read(reads.ROOT, "folder")
        return Stored(blob, content)

    def _code_version(self, node: NodeSpec, blob: Blob | None) -> str:
        """Of the project's classes in a node's value: their code, and what it read at import."""
        with untracked():
            fingerprints = {read.fingerprint for read in inherited_reads(self._importer, node)}
            return digest(node.code.helpers, *sorted(fingerprints), *self._handed_on(blob))

    def _handed_on(self, blob: Blob | None) -> list[str]:
        """The versions of the project's classes that came with the step's inputs, and are in this."""
        importer = self._importer
        classes = sorted(c for c in importer.observer.tenancy.classes if importer.file_of(c[0]))
        if classes and blob and blob.size <= _LARGEST_SEARCHED:
            data = Artifact(blob, self._values).read()
            classes = [(module, name) for module, name in classes if name.encode() in data]
        for each in set(classes).difference(self._carried):
            from barca_builtin.runtime.carried import version_of_class

            self._carried[each] = version_of_class(*each, importer, self.hash_value)
        return [self._carried[each] for each in classes]

    def _names_project_code(self, blob: Blob) -> bool:
        """A pickle holds its classes by name, so equal bytes may not be equal behaviour."""
        if blob.size > _LARGEST_SEARCHED:
            return True
        data = Artifact(blob, self._values).read()
        return any(module.__name__.encode() in data for module in self._importer.modules.values())

    def hash_value(self, **arguments: object) -> str | None:
        return self._values.plugins.hook("barca_hash_value")(**arguments)  # type: ignore[no-any-return]

    def version_of(self, node: NodeSpec, value: Any, blob: Blob | None = None) -> str:
        if type(value) in SCALARS:  # A sensor may have a million, one for each key.
            return self._for_scalars.digest(value)
        canonical = Canonical(self.hash_value)
        try:
            with untracked():
                version = canonical.digest(value)
        except Exception as error:
            if blob is None:
                raise BarcaError(f"a value cannot be hashed: {error}", "Use plain data.") from error
            return blob.digest  # It was storable, as a lazy table is, so its bytes stand for it.
        ours = any(self._importer.file_of(module) for module in canonical.modules)
        return digest(version, self._code_version(node, blob)) if ours else version
