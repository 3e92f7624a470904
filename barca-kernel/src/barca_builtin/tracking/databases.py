"""Tracks SQLite and DuckDB files by table, at a cost that does not depend on their size.

Steps say which tables they read and write. Any other change to a file starts a new *epoch*, in
which no table is known to be as it was.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from barca.digests import digest
from barca.reads import ABSENT
from barca.records import StateTable, StepId
from barca.tuples import NamedTuple
from barca.writes import ANY_TABLE, Change, TablesWrite
from barca_builtin.tracking.marks import Marks, step_key
from barca_builtin.tracking.ordering import Ordering, Relation
from barca_builtin.tracking.stamps import LOG_ENDINGS, database_stamp

if TYPE_CHECKING:
    from barca.protocols import RunContext
    from barca_builtin.tracking.catalogs import Table

# A file up to this size is known by its content, so a copy of it elsewhere is in the same epoch.
_LARGEST_COMPARED = 32 << 20


class Database(NamedTuple):
    name: str
    stamp: str  # As Barca's steps left it.
    epoch: str
    catalog: Mapping[str, Sequence[Any]] | None = None  # The fields of a `Table`, by name.
    is_catalog_current: bool = False
    may_have_lost_tables: bool = False  # An outside change has not yet been looked into.
    may_have_new_links: bool = False  # Views, triggers or foreign keys that `catalog` lacks.

    @property
    def are_links_known(self) -> bool:
        """Otherwise a write to any table may show in any other."""
        return self.catalog is not None and not self.may_have_new_links


class TableMark(NamedTuple):
    """What the steps of one node have done to one table."""

    table: str
    node: str
    written_at: int
    replaced_at: int  # Or dropped. 0 if they never did.
    reads: Sequence[str]  # The tables of this file that the last of those steps read.
    is_asset: bool
    change: str  # What the last of those steps did.
    rewritten_at: int  # When a step that had written to the file before last had other work for it.
    is_doubtful: bool = False  # It may have been an asset beside this task that changed the file.

    @property
    def is_dropped(self) -> bool:
        return self.change == Change.DROPPED

    @property
    def is_in_place(self) -> bool:
        """Whether it updated or deleted rows that were there."""
        return self.change in (Change.PRUNED, Change.CHANGED)


DATABASES = StateTable("database", Database)
_TABLES = StateTable("tables", TableMark)  # A part for each file, by table and node.
_ATTEMPTS = StateTable("attempts", int)  # A part for each file, by step: the last that wrote to it.


def shown(table: str, file: str) -> str:
    return f"database {file}" if table == ANY_TABLE else f"table {table} of {file}"


class Databases:
    def __init__(self, run: RunContext, marks: Marks, ordering: Ordering) -> None:
        self._run, self._files, self._marks, self._ordering = run, run.world.files, marks, ordering
        self._relation = ordering.relation
        self._looked_at: set[str] = set()  # Since the world last changed.
        self.restoring: set[StepId] = set()  # They run again only to write the same rows.
        self._in_use: set[str] = set()  # Those that have been looked at in this run.
        self._with_unrecorded_tables: set[str] = set()  # No mark or catalog names one of theirs.

    def world_changed(self) -> None:
        self._looked_at.clear()

    # The file

    def known(self) -> list[Database]:
        return list(self._marks.table(DATABASES).values())

    def _put(self, database: Database) -> Database:
        self._marks.put(DATABASES, ascii(database.name), database)
        return database

    def marks(self, name: str) -> Collection[TableMark]:
        return self._marks.table(_TABLES.part(ascii(name))).values()

    def mark_of(self, name: str, table: str, node: str) -> TableMark | None:
        return self._marks.table(_TABLES.part(ascii(name))).get(f"{table!a}\n{node}")

    def marks_of(self, name: str, tables: Iterable[str]) -> list[TableMark]:
        """Those of some tables, at a cost that does not grow with the file's other tables."""
        marks = self._marks.table(_TABLES.part(ascii(name)))
        if (keys := self._marks.derived.get(("keys by table", name))) is None:
            keys = self._marks.derived["keys by table", name] = {}
            for key, mark in marks.items():
                keys.setdefault(mark.table, []).append(key)
        return [marks[key] for table in sorted(tables) for key in keys.get(table, ())]

    def attempts(self, name: str) -> Mapping[str, int]:
        return self._marks.table(_ATTEMPTS.part(ascii(name)))

    def look(self, name: str) -> Database:
        """Its state, in a new epoch if it is not as Barca's steps left it."""
        known = self._marks.table(DATABASES).get(ascii(name))
        if known and (name in self._looked_at or self._may_be_half_written(name)):
            return known
        self._looked_at.add(name)
        self._in_use.add(name)
        stamp = database_stamp(self._files, name)
        if not known or known.stamp != stamp:
            known = self._begin_epoch(known or Database(name, stamp, ""), stamp, is_unchanged=True)
        return known if known.is_catalog_current else self._read_catalog(known)

    def _may_be_half_written(self, name: str) -> bool:
        return self._run.is_busy and name in self._in_use

    def notice_outside_changes(self) -> None:
        """Steps are about to start, and what has changed by now is no work of theirs.

        To list the tables of a DuckDB file takes a process, so those that earlier steps have made
        are listed only once they are asked for. One that has no mark cannot wait: if the run were
        cancelled and the table dropped, nothing would show that it is missing.
        """
        for known in self.known():
            cannot_wait = known.may_have_lost_tables or known.name in self._with_unrecorded_tables
            if cannot_wait or known.stamp != database_stamp(self._files, known.name):
                self.look(known.name)
            self._in_use.add(known.name)

    def content(self, name: str) -> str:
        logs = [name + ending for ending in LOG_ENDINGS]
        used = [log for log in logs if (status := self._files.status(log)) and status.st_size]
        return digest(*[self._files.state(part).digest for part in (name, *used)])

    def _begin_epoch(self, database: Database, stamp: str, is_unchanged: bool) -> Database:
        """`is_unchanged` says that no step has just written to the file."""
        name, status = database.name, self._files.status(database.name)
        is_compared = is_unchanged and status and status.st_size <= _LARGEST_COMPARED
        latest = max([mark.written_at for mark in self.marks(name)], default=0)
        epoch = digest(self.content(name) if is_compared else stamp, str(latest))
        if stamp == ABSENT:
            self._forget(name, {mark.table for mark in self.marks(name)})
        doubts = {"may_have_lost_tables": bool(latest), "may_have_new_links": True}
        return self._put(Database(name, stamp, epoch, database.catalog, **doubts))

    def _forget(self, name: str, tables: Collection[str]) -> None:
        """These are gone, and with them the work of every step of their writers."""
        gone = [mark for mark in self.marks(name) if mark.table in tables]
        for mark in gone:
            self._marks.put(_TABLES.part(ascii(name)), f"{mark.table!a}\n{mark.node}", None)
        nodes = {mark.node for mark in gone}
        for key in [key for key in self.attempts(name) if key.partition("\n")[0] in nodes]:
            self._marks.put(_ATTEMPTS.part(ascii(name)), key, None)
        self._marks.derived.clear()

    def _read_catalog(self, database: Database) -> Database:
        from barca_builtin.tracking.catalogs import Table, is_duckdb, read_catalog

        name, path = database.name, self._files.path(database.name)
        if self._run.is_busy and is_duckdb(path):  # Its lock would keep a step's program out.
            return database
        if (found := read_catalog(path) if database.stamp else {}) is None:
            return database
        before = self.catalog(database)
        lost = {table for table, entry in before.items() if entry.exists} - found.keys()
        if database.may_have_lost_tables:
            marks = self.marks(name)
            marked = {mark.table for mark in marks} - {ANY_TABLE}
            # A table that is marked but was never listed may have been made since the last look.
            lost |= marked - before.keys() - found.keys()
            lost -= {table for table in lost if self._is_dropped(name, table)}
            self._forget(name, lost | {ANY_TABLE} if lost - marked else lost)
        gone = dict.fromkeys([*before, *lost], Table(exists=False))
        unreal = {mark.table for mark in self.marks(name)} - {ANY_TABLE}
        catalog = {**dict.fromkeys(unreal, Table(exists=False)), **gone, **found}
        self._marks.derived.clear()
        self._with_unrecorded_tables.discard(name)
        return self._put(Database(name, database.stamp, database.epoch, catalog, True))

    def catalog(self, database: Database) -> dict[str, Table]:
        from barca_builtin.tracking.catalogs import Table

        if (key := ("catalog", database.name)) not in self._marks.derived:
            entries = (database.catalog or {}).items()
            self._marks.derived[key] = {name: Table._make(fields) for name, fields in entries}
        return self._marks.derived[key]  # type: ignore[no-any-return]

    def _is_dropped(self, name: str, table: str) -> bool:
        """By a step, and not made again since."""
        marks = self.marks_of(name, [table])
        return bool(marks) and max(marks, key=lambda mark: mark.written_at).is_dropped

    # Writers

    def write_problem(self, step: StepId, write: TablesWrite) -> str | None:
        name, database = write.name, self.look(write.name)
        if not write.changes:
            return None
        if database.stamp == ABSENT:
            return f"database {name}, which it wrote, is missing"
        catalog = self.catalog(database)
        if not write.written:
            gone = [t for t in write.changes if t in catalog and not catalog[t].exists]
            marked = {mark.table for mark in self.marks_of(name, gone)}
            lost = [t for t in gone if t not in marked and database.is_catalog_current]
            return f"{shown(lost[0], name)} is gone" if lost else None
        # The result may have been made under another id, and accepted under this one.
        maker = self._maker(name, write.attempt, step)
        if maker is None and step_key(step) not in self.attempts(name):
            gone = [t for t in sorted(write.written) if t in catalog and not catalog[t].exists]
            if gone:
                return f"{shown(gone[0], name)}, which it wrote, is gone"
            return f"database {name} does not hold its work"
        if maker is None or max(map(self._marks.dirtied_at, {step, maker})) > write.attempt:
            return f"database {name} holds the work of another attempt at it"
        for mark in self.later_writers(step.node, write):
            relation = self._relation(step.node, mark.node)
            made_anew = Change.REPLACED, Change.DROPPED
            is_undone = mark.replaced_at > write.attempt and relation is not Relation.BELOW
            is_undone &= write.changes.get(mark.table) not in made_anew
            is_other_version = relation is Relation.GONE and mark.is_asset
            if mark.node != maker.node and (is_undone or is_other_version):
                self._ordering.found_dependency(step.node, mark.node, shown(mark.table, name))
                return f"{shown(mark.table, name)} was overwritten by {mark.node}"
        return None

    def are_all_gone(self, write: TablesWrite) -> bool:
        """Whether none of the tables that it left is there."""
        database, tables = self.look(write.name), write.kept
        if not tables or database.stamp == ABSENT:
            return bool(tables)
        catalog = self.catalog(database)
        there = {table for table, entry in catalog.items() if entry.exists}
        return database.is_catalog_current and not overlap(tables, there)

    def later_writers(self, node: str, write: TablesWrite) -> Iterator[TableMark]:
        written = write.written
        for mark in self.marks_of(write.name, {*written, ANY_TABLE}):
            is_whole_file = mark.table == ANY_TABLE and mark.replaced_at > write.attempt
            is_later = mark.written_at > write.attempt and mark.node != node
            if is_later and (mark.table in written or is_whole_file):
                yield mark

    def _maker(self, name: str, attempt: int, step: StepId) -> StepId | None:
        """The step whose last write to the file was this attempt's."""
        attempts = self.attempts(name)
        if (own := attempts.get(step_key(step))) is not None:
            return step if own == attempt else None
        if (key := ("makers", name)) not in self._marks.derived:
            self._marks.derived[key] = {number: maker for maker, number in attempts.items()}
        maker = self._marks.derived[key].get(attempt)
        return StepId(*maker.split("\n", 1)) if attempts.get(maker) == attempt else None

    # Taking in an attempt

    def asset_that_left_it(self, name: str, since: int) -> str | None:
        """The last to write to the file, if that is an asset and nothing has changed since."""
        last = max(self.marks(name), key=lambda mark: mark.written_at, default=None)
        stamp = self._marks.table(DATABASES)[ascii(name)].stamp
        is_as_left = last and last.written_at > since and stamp == database_stamp(self._files, name)
        return last.node if last and is_as_left and last.is_asset else None

    def is_written_unseen_by(self, node: str, name: str) -> bool:
        marks = self.marks_of(name, [ANY_TABLE])
        return any(mark.node == node and not mark.is_doubtful for mark in marks)

    def opened(self, name: str, has_written: bool) -> Database:
        """A step has used the file. It was looked at before that step started, if it was known."""
        known, now = (
            self._marks.table(DATABASES).get(ascii(name)),
            database_stamp(self._files, name),
        )
        self._in_use.add(name)
        if not known:
            return self._begin_epoch(Database(name, now, ""), now, is_unchanged=not has_written)
        return self._put(known._replace(stamp=now)) if has_written and known.stamp != now else known

    def redefined(self, database: Database) -> None:
        """A step has made or changed a view, a trigger or a foreign key."""
        self._put(database._replace(is_catalog_current=False, may_have_new_links=True))

    def wrote(
        self,
        step: StepId,
        write: TablesWrite,
        tables_read: Sequence[str],
        is_doubtful: bool = False,
    ) -> None:
        name, database = write.name, self._marks.table(DATABASES)[ascii(write.name)]
        catalog, table_marks = self.catalog(database), _TABLES.part(ascii(name))
        unlisted = {t for t in write.changes if not (t in catalog and catalog[t].exists)}
        if database.is_catalog_current and (unlisted or Change.DROPPED in write.changes.values()):
            self._put(database._replace(is_catalog_current=False))
        if unlisted - write.written:
            self._with_unrecorded_tables.add(name)
        is_rewrite = step_key(step) in self.attempts(name) and step not in self.restoring
        self.note_attempt(step, write)
        is_asset = self._ordering.is_asset(step.node)
        for table in write.written:
            key, change = f"{table!a}\n{step.node}", write.changes[table]
            old = self.mark_of(name, table, step.node)
            is_whole = change in (Change.REPLACED, Change.DROPPED)
            replaced_at = write.attempt if is_whole else old.replaced_at if old else 0
            rewritten_at = (
                write.attempt if is_whole or is_rewrite else old.rewritten_at if old else 0
            )
            mark = TableMark(
                table,
                step.node,
                write.attempt,
                replaced_at,
                tables_read,
                is_asset,
                str(change),
                rewritten_at,
                is_doubtful and table == ANY_TABLE,
            )
            self._marks.put(table_marks, key, mark)
            if not old:
                self._marks.derived.pop(("keys by table", name), None)

    def note_attempt(self, step: StepId, write: TablesWrite) -> None:
        if write.written:
            self._marks.put(_ATTEMPTS.part(ascii(write.name)), step_key(step), write.attempt)
            self._marks.note_place(step.node, write.name)

    def stamps(self) -> dict[str, str]:
        """Of every known file, as it is now."""
        return {known.name: database_stamp(self._files, known.name) for known in self.known()}


def overlap(written: Collection[str], read: Collection[str]) -> bool:
    is_unknown = ANY_TABLE in written or ANY_TABLE in read
    return bool(written and read) and (is_unknown or not set(written).isdisjoint(read))
