"""The reads that a step did not make itself, but that its code has had the use of."""

from __future__ import annotations

import sys
from collections.abc import Iterable

from barca.model import NodeSpec
from barca.records import Read
from barca_builtin.facts import Facts
from barca_builtin.isolation.plot_settings import PLOTTERS, settings_files
from barca_builtin.runtime.importer import Importer
from barca_builtin.runtime.recording import MODULE


def inherited_reads(importer: Importer, node: NodeSpec, own: Iterable[Read] = ()) -> list[Read]:
    """`own` are the step's own reads, which may name modules that it imported dynamically."""
    shared = importer.observer.shared
    at_sites = list(shared.at_sites(Facts.of(node).sites))
    if not set(PLOTTERS).isdisjoint(node.code.packages):  # No node's code holds an import's site.
        settings = set(map(importer.observer.name, settings_files(importer.layout.root)))
        at_sites += [read for read in all_import_reads(importer) if read.name in settings]
    files = [read.name for read in (*at_sites, *own) if read.kind == MODULE]
    if shared.unhashed:
        files += shared.unhashed.intersection(importer.closure([node.file]))
    for name in node.code.packages:
        if importer.file_of(name):  # Not a library after all: `sys.path` was changed to find it.
            inner = [n for n in list(sys.modules) if n.partition(".")[0] == name]
            files += filter(None, map(importer.file_of, inner))
    return [read for read in at_sites if read.kind != MODULE] + list(importer.reads_of(files))


def all_import_reads(importer: Importer) -> list[Read]:
    """All that the project's modules in this process have read."""
    shared = importer.observer.shared
    return list(importer.reads_of({*shared.reads, *shared.unhashed}))
