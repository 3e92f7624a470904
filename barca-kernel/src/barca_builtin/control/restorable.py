"""Refuses a rollback or a trial that would leave a value beside files or tables of another."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from math import inf
from typing import TYPE_CHECKING

from barca import keys, reads
from barca.errors import UsageError
from barca.runs import Treatment
from barca.writes import FileWrite, Role, TablesWrite, file_writes, tables_writes

if TYPE_CHECKING:
    from barca import Kernel
    from barca.model import Graph, NodeSpec
    from barca.records import Result, Write
    from barca.runs import Plan

ReadBelow = Callable[[], set[str]]  # Gives the names of all that the nodes below one have read.
_MAY_RUN = Treatment.RUN, Treatment.SERVE_OR_RUN


def require_restorable(
    kernel: Kernel, graph: Graph, node: NodeSpec, results: Mapping[str, Result]
) -> None:
    """What it only wrote on the side, such as a log or an experiment tracker, may stay as it is."""
    read_below = _read_below(kernel, graph, node)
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


def require_harmless_trial(kernel: Kernel, plan: Plan) -> None:
    """A pinned or Manual asset does not run again, so its consumers would read the trial's work."""
    pins = kernel.reader.pinned()
    for id, trial in plan.request.steering.trials.items():
        if id in plan.forecast or plan.treatments.get(id) not in _MAY_RUN:
            continue
        node = plan.graph.nodes[id]
        read_below = _read_below(kernel, plan.graph, node)
        held = [("pinned", pin) for pin in pins if pin.node == id and trial.version]
        if kernel.plugins.policy(node.options.freshness.name).pinned:
            freshness = node.options.freshness.name.title()
            held += [(freshness, result) for result in kernel.reader.current([id])]
        if node.takes_its_last_result:
            _require_nothing_added_to(kernel, node, read_below)
        for how, result in held:
            files = _uncopied_files(kernel, result, read_below)
            tables = _needed_tables(result, read_below)
            for name in [write.name for write in files] + [write.name for write in tables]:
                raise UsageError(
                    f"{node.label} is {how}, and a trial would overwrite what it wrote to "
                    f"{name}, of which there is no copy",
                    "Try it under an --env in which it writes to another path, "
                    "or make the value the default and refresh it.",
                )


def _require_nothing_added_to(kernel: Kernel, node: NodeSpec, read_below: ReadBelow) -> None:
    """In a trial it starts from nothing, and what it has gathered may not be had again."""
    for result in kernel.reader.current([node.id]):
        gathered = [write.name for write in tables_writes(result.writes) if write.written]
        for write in file_writes(result.writes):
            is_on_the_side = write.role in (Role.APPENDED, Role.ASIDE, Role.REMOVED)
            if not is_on_the_side or write.name in read_below():
                gathered.append(write.name)
        for name in gathered:
            raise UsageError(
                f"{node.label} may add to {name}, and a trial would start that from nothing",
                "Try it under an --env in which it writes to another path.",
            )


def _read_below(kernel: Kernel, graph: Graph, node: NodeSpec) -> ReadBelow:
    @cache
    def names() -> set[str]:
        below = list(graph.made_from([node.id]) - {node.id})
        return {read.name for result in kernel.reader.current(below) for read in result.reads}

    return names


def _uncopied_files(kernel: Kernel, result: Result, read_below: ReadBelow) -> Iterator[FileWrite]:
    for write in file_writes(result.writes):
        if not write.is_plain_file or write.role not in (Role.OUTPUT, Role.UNNAMED):
            continue
        has_copy = write.artifact and kernel.artifacts.has(write.artifact, write.size)
        if not has_copy and (write.role is Role.OUTPUT or write.name in read_below()):
            yield write


def _needed_tables(result: Result, read_below: ReadBelow) -> Iterator[Write]:
    is_all_it_gives = result.blob.data == b"null"
    for write in result.writes:
        if write.kind == reads.TABLES and TablesWrite.of(write).written:
            if is_all_it_gives or write.name in read_below():
                yield write


def _lost_files(kernel: Kernel, result: Result, read_below: ReadBelow) -> Iterator[str]:
    for write in _uncopied_files(kernel, result, read_below):
        largest = inf if write.artifact else reads.LARGEST_DIGESTED
        if kernel.world().files.state(write.name, largest=largest).digest != write.fingerprint:
            yield write.name


def _rewritten_databases(kernel: Kernel, result: Result, read_below: ReadBelow) -> Iterator[str]:
    for write in _needed_tables(result, read_below):
        [newest] = kernel.reader.history(result.node, result.key, limit=1)
        if write not in newest.writes:
            yield write.name
