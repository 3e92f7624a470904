"""Digests the project's classes that a step has only handed on, and that its own hash leaves out."""

from __future__ import annotations

import sys
from functools import reduce
from types import ModuleType
from typing import Any

from barca.digests import digest
from barca_builtin.canonical import ValueHook
from barca_builtin.index.functions import Describer
from barca_builtin.index.slices import EVERYTHING
from barca_builtin.runtime.importer import Importer
from barca_builtin.runtime.inherited import all_import_reads


class _ClassDescriber(Describer):
    is_whole = True  # Otherwise there is a part that it could not follow.

    def opaque(self, value: Any, error: Exception) -> str:
        if isinstance(value, property | classmethod | staticmethod):
            return super().opaque(value, error)
        self.is_whole = False
        return ""

    def named(self, value: Any) -> str:
        if isinstance(value, ModuleType) and self._file(vars(value)) is not None:
            self.is_whole = False
        return super().named(value)

    def _live(self, namespace: dict[str, Any], chain: str) -> Any:
        self.is_whole &= chain != EVERYTHING
        return None if chain == EVERYTHING else super()._live(namespace, chain)


def version_of_class(module: str, name: str, importer: Importer, hook: ValueHook) -> str:
    """Of its code, and all the code and values that this uses. It may be a function, too."""
    describer = _ClassDescriber(hook, importer.layout, live=True)
    try:
        version = describer.digest(reduce(getattr, name.split("."), sys.modules[module]))
    except Exception:
        version, describer.is_whole = "", False
    folders = {part for file in importer.sources for part in file[:-3].split("/")}
    # A method may import more of the project when it is called.
    if describer.is_whole and describer.packages.isdisjoint({"", *folders}):
        return version
    fingerprints = sorted(read.fingerprint for read in all_import_reads(importer))
    return digest(version, *[source.digest for source in importer.sources.values()], *fingerprints)
