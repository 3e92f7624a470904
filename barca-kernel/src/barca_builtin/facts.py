"""What the Python indexers tell the step runtime about a node, in `Code.facts`,
and about a file, in `SourceFile.facts`.
"""

from __future__ import annotations

from typing import Any

from barca.model import NodeSpec, SourceFile
from barca.tuples import NamedTuple


class Site(NamedTuple):
    """A top-level statement that may read something as its module is imported."""

    file: str
    first_line: int
    last_line: int


class FileFacts(NamedTuple):
    """What importing one file does. Libraries are dotted names, and leave out Python's own."""

    files: tuple[str, ...] = ()  # Those of the project that it imports.
    libraries: tuple[str, ...] = ()
    late_libraries: tuple[str, ...] = ()  # Those that are imported in a function or a block.
    is_inert: bool = False  # Besides importing, it only defines things.
    changes_the_process: bool = False  # So a library may load otherwise after it is imported.
    steers_imports: bool = False  # One of its functions may do so.
    # The rest is for a pipeline file, with all that it imports.
    imported_first: tuple[str, ...] = ()  # The libraries that come before any such change.
    imports_after_a_change: bool = False  # Some other library may come after one.
    # Each package, with how many changes come before it. It is empty if there are none at all.
    changes_before: tuple[tuple[str, int], ...] = ()

    @classmethod
    def of(cls, source: SourceFile) -> FileFacts:
        flat: tuple[Any, ...] = source.facts
        return cls(*flat[1:]) if flat[:1] == (_OURS,) else cls()

    def flatten(self) -> tuple[object, ...]:
        return _OURS, *self


class Facts(NamedTuple):
    sites: tuple[Site, ...] = ()  # The node inherits the reads that were made at these.
    seeds: tuple[str, ...] = ()  # The modules whose random generator its imports seed.
    # The rest is for a generated node: one that is not a function at a module's top level.
    closure: str = ""  # Its digest as a function object.
    roots: tuple[tuple[str, str], ...] = ()  # The file and name of each global that it uses.
    is_generated: bool = False

    @classmethod
    def of(cls, node: NodeSpec) -> Facts:
        flat: tuple[Any, ...] = node.code.facts
        if not flat or flat[0] != _OURS:
            return _NONE
        _, sites, *others = flat
        return cls(tuple([Site(*site) for site in sites]), *others)

    def flatten(self) -> tuple[object, ...]:
        sites, *others = self
        return (_OURS, tuple(map(tuple, self.sites)), *others) if sites or any(others) else ()


_NONE = Facts()
_OURS = "barca.python"  # Another plugin's indexer may leave facts of its own.
