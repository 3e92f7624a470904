"""Removing old runs with their logs, old definitions, and the state that nothing uses."""

from __future__ import annotations

import json
import os
from ast import literal_eval
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from barca.maintenance import Contents, Removal, StateEntry
from barca.records import (
    HELPER_PARTS,
    HELPER_SOURCES,
    READ_SETS,
    RECORDED_GRAPH,
    SERVED,
    SHARED,
    SUMMARIES,
    Read,
    Subject,
)
from barca.tuples import NamedTuple
from barca_cli.maintenance.access import StateTables, batches, live_runs
from barca_views import served

if TYPE_CHECKING:
    from barca.protocols import Ledger
    from barca.records import Definition

# About what each takes in the ledger, without its text.
_ROW_BYTES = 250  # A run or a step.
_LOG_BLOCK_BYTES = 100


class EndedRun(NamedTuple):
    started: float
    id: str
    size: int


def ended_runs(ledger: Ledger, tables: StateTables) -> list[EndedRun]:
    """Each run that is over or has died, oldest first."""
    sizes = Counter[str]()
    with ledger.contents() as contents:
        started = {run.run_id: run.started for run in contents.runs}
        for block in contents.logs:
            sizes[block.run_id] += _LOG_BLOCK_BYTES + len(block.text)
        for step in contents.steps:
            sizes[step.run_id] += _ROW_BYTES + len(step.traceback)
    # In this order, since a run that is awaited may start meanwhile.
    going = tables.awaited_runs(ledger) | live_runs(ledger).keys()
    return sorted(
        EndedRun(when, id, _ROW_BYTES + sizes[id])
        for id, when in started.items()
        if id not in going
    )


def drop_runs(ledger: Ledger, ids: Sequence[str]) -> None:
    for batch in batches(ids):
        ledger.remove(Removal(runs=batch))


class Leftovers(NamedTuple):
    """Finds the definitions and the state that nothing needs, once results and runs have gone."""

    tables: StateTables
    root: str
    before: float  # Newer definitions stay.
    inactive: Collection[str]  # The nodes that the project no longer has.
    forgotten: Collection[str]  # Those of them that may lose their last definition.

    def drop(self, ledger: Ledger) -> None:
        """In one transaction, or a run could come to rely on something that is about to go."""
        with ledger.contents(exclusive=True) as contents:
            used, read_sets = set(), set()
            for result in contents.results:
                used.add((result.node, result.definition))
                if f'"{SHARED}"' in result.reads_json:
                    read_sets.update(_read_sets(result.reads_json))
            kept, old = self._sort_definitions(contents.definitions, used)
            # A run in progress may have seen a read set or a listing, and be about to name it.
            state = self._unused_state(contents, kept, None if live_runs(ledger) else read_sets)
            if old:  # If a forgotten node comes back, its definition has to be recorded again.
                state += [entry for entry in contents.state if entry.table == RECORDED_GRAPH.name]
            ledger.remove(Removal(definitions=old, state=state))

    def _sort_definitions(
        self, definitions: Iterable[Definition], used: set[tuple[str, str]]
    ) -> tuple[list[Definition], list[Definition]]:
        """Those to keep, and old ones that no result came from. A node keeps its latest."""
        ordered = sorted(each._replace(source="") for each in definitions)
        latest = {each.node: each.uid for each in ordered}
        kept: list[Definition] = []
        old: list[Definition] = []
        for each in ordered:
            is_past = each.created < self.before and each.uid != latest[each.node]
            may_go = is_past or each.node in self.forgotten
            (old if may_go and (each.node, each.definition) not in used else kept).append(each)
        return kept, old

    def _unused_state(
        self, contents: Contents, definitions: list[Definition], read_sets: set[str] | None
    ) -> list[StateEntry]:
        helpers, sources = {each.helpers for each in definitions}, set[str]()
        # For the tables that are there only to be referred to: the keys that something names.
        named = {HELPER_PARTS.name: helpers, HELPER_SOURCES.name: sources}
        if read_sets is not None:
            named[READ_SETS.name] = read_sets
            named[SERVED.name] = _listings_in_use(contents)
        for entry in contents.state:
            with suppress(ValueError, TypeError, AttributeError):  # A garbled one names nothing.
                if entry.table == HELPER_PARTS.name and entry.key in helpers:
                    sources.update(json.loads(entry.json).values())
                elif entry.table == SUMMARIES.name and read_sets is not None:
                    reads = SUMMARIES.decode(json.loads(entry.json)).reads
                    read_sets.update(_read_sets(json.dumps(reads)))
        gone_nodes = set(self.inactive).difference(each.node for each in definitions)
        runs = {run.run_id for run in contents.runs}

        def is_unused(entry: StateEntry) -> bool:
            if entry.table in named:
                return entry.key not in named[entry.table]
            subject = self.tables[entry.table].subject
            if subject == Subject.NODE:
                return entry.key.partition("\n")[0] in gone_nodes
            if subject == Subject.FILE:
                with suppress(ValueError, SyntaxError, TypeError):  # Then it names no file.
                    return not os.path.exists(os.path.join(self.root, literal_eval(entry.key)))
            return subject == Subject.RUN and entry.key not in runs

        return list(filter(is_unused, contents.state))


def _listings_in_use(contents: Contents) -> set[str]:
    listings, of_summaries = {}, []
    for entry in contents.state:
        with suppress(ValueError, TypeError):  # A garbled one names nothing.
            if entry.table == SERVED.name:
                listings[entry.key] = SERVED.decode(json.loads(entry.json))
            elif entry.table == SUMMARIES.name:
                of_summaries.append(SUMMARIES.decode(json.loads(entry.json)).listing)
    return served.in_use(listings, contents.runs, of_summaries)


def _read_sets(reads_json: str) -> list[str]:
    with suppress(ValueError, TypeError):  # Garbled reads never hold.
        reads = [Read(*fields) for fields in json.loads(reads_json)]
        return [read.name for read in reads if read.kind == SHARED]
    return []
