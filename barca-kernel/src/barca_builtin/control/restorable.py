"""Refuses a rollback that would give consumers an old value beside newer files or tables."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from math import inf
from typing import TYPE_CHECKING

from barca import keys, reads
from barca.errors import UsageError
from barca.writes import Role, TablesWrite, file_writes

if TYPE_CHECKING:
    from barca import Kernel
    from barca.model import Graph, NodeSpec
    from barca.records import Result


def require_restorable(
    kernel: Kernel, graph: Graph, node: NodeSpec, results: Mapping[str, Result]
) -> None:
    """What it only wrote on the side, such as a log or an experiment tracker, may stay as it is."""

    @cache
    def read_below() -> set[str]:
        below = list(graph.made_from([node.id]) - {node.id})
        return {read.name for result in kernel.reader.current(below) for read in result.reads}

    for key, result in results.items():
        if not result.writes_json:
            continue
        problem = f"{keys.step_name(node.label, key)} cannot be rolled back"
        for name in _lost_files(kernel, result, read_below):
            raise UsageError(
                f"{problem}: {name} has changed since, and no copy of it was kept",
                "Put the file back by hand first. Copies are kept unless the asset has "
                "outputs=False or passes outputs.max_size.",
            )
        for name in _rewritten_databases(kernel, result, read_below):
            raise UsageError(
                f"{problem}: its tables in {name} have been written again, and have no copies",
                "Pin the assets that those are made from, and get this one again.",
            )


def _lost_files(
    kernel: Kernel, result: Result, read_below: Callable[[], set[str]]
) -> Iterator[str]:
    for write in file_writes(result.writes):
        if not write.is_plain_file or write.role not in (Role.OUTPUT, Role.UNNAMED):
            continue
        has_copy = write.artifact and kernel.artifacts.has(write.artifact, write.size)
        if not has_copy and (write.role is Role.OUTPUT or write.name in read_below()):
            largest = inf if write.artifact else reads.LARGEST_DIGESTED
            if kernel.world().files.state(write.name, largest=largest).digest != write.fingerprint:
                yield write.name


def _rewritten_databases(
    kernel: Kernel, result: Result, read_below: Callable[[], set[str]]
) -> Iterator[str]:
    is_all_it_gives = result.blob.data == b"null"
    for write in result.writes:
        if write.kind == reads.TABLES and TablesWrite.of(write).written:
            [newest] = kernel.reader.history(result.node, result.key, limit=1)
            if write not in newest.writes and (is_all_it_gives or write.name in read_below()):
                yield write.name
