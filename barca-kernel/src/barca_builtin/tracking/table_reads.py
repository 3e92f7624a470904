"""Which writes to a database count against a step that has read some of its tables."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from barca.writes import ANY_TABLE, Change, TablesRead
from barca_builtin.tracking.databases import Database, Databases, TableMark, overlap, shown
from barca_builtin.tracking.marks import Marks
from barca_builtin.tracking.ordering import Ordering, Relation
from barca_builtin.tracking.state import READERS

if TYPE_CHECKING:
    from barca.protocols import RunContext


class TableReads:
    def __init__(
        self, run: RunContext, marks: Marks, ordering: Ordering, databases: Databases
    ) -> None:
        self._run, self._marks, self._databases = run, marks, databases
        self._ordering, self._relation = ordering, ordering.relation
        # Each is a node, a file, the tables that it has read, and those that it has written.
        self._readers: set[tuple[str, str, tuple[str, ...], frozenset[str]]] = set()

    @cached_property
    def _checkout(self) -> str:
        return "" if self._run.config.is_scratch else self._run.config.checkout()

    def read_problem(self, node: str, read: TablesRead, written: Collection[str]) -> str | None:
        """`written` are the tables of the same file that the step wrote itself."""
        database = self._databases.look(read.name)
        if read.fingerprint != database.epoch and self._reads_others(database, read, written):
            return f"database {read.name} changed"
        is_from_here = not read.position or read.checkout == self._checkout
        if not is_from_here and self._reads_others(database, read, written):
            return f"it read database {read.name} in another copy of the project"
        for mark in self.writers(node, database, read.tables, written):
            if mark.written_at > read.position:
                writer = self._run.plan.graph.nodes.get(mark.node)
                what = shown(mark.table, read.name)
                if database.are_links_known:
                    self._ordering.found_dependency(node, mark.node, what)
                if writer:
                    self._warn_if_they_feed_each_other(node, mark, read.name)
                return f"{what} was written by {writer.label if writer else mark.node}"
        return None

    def _reads_others(self, database: Database, read: TablesRead, written: Collection[str]) -> bool:
        if ANY_TABLE in read.tables or not written or not database.are_links_known:
            return bool(set(read.tables) - (set(written) - {ANY_TABLE}))
        # Any name that it lacks is that of a variable or a function.
        catalog = self._databases.catalog(database)
        tables = self._behind_views(database, read.tables)
        return any(table in catalog and table not in written for table in tables)

    def writers(
        self, node: str, database: Database, tables: Sequence[str], written: Collection[str]
    ) -> Iterator[TableMark]:
        """The marks of the nodes whose writes count against a reader of these tables."""
        if not tables:
            return
        if ANY_TABLE in tables or not database.are_links_known:
            marks = self._databases.marks(database.name)
        else:
            counted = self._cascading_to(database, self._behind_views(database, tables))
            marks = self._databases.marks_of(database.name, {*counted, ANY_TABLE})
        for mark in marks:
            relation = self._relation(node, mark.node)
            if relation in (Relation.SAME, Relation.BELOW):
                continue
            if mark.table in written and relation is Relation.ABOVE:
                mark = self._as_it_counts_in_place(node, mark, database.name)
            if mark.is_doubtful and self._ordering.leads_to_a_task(node):
                continue  # That is not reason enough to make a task act twice.
            # Two steps that each read what the other writes would never settle. One that names its
            # tables is taken to come before one that does not.
            is_mutual = (
                relation is Relation.UNORDERED and mark.is_asset and (overlap(written, mark.reads))
            )
            if not is_mutual or (ANY_TABLE in tables and ANY_TABLE not in mark.reads):
                yield mark

    def _as_it_counts_in_place(self, node: str, maker: TableMark, name: str) -> TableMark:
        """Keys that change the rows of the same keys above them are not made stale by a new key.

        Nor by any other key's write, if they take their rows away or could not have them made again.
        """
        own = self._databases.mark_of(name, maker.table, node)
        if not (own and own.is_in_place and self._ordering.go_key_by_key(node, maker.node)):
            return maker
        nodes, policy = self._run.plan.graph.nodes, self._run.world.plugins.policy
        is_manual = policy(nodes[maker.node].options.freshness.name).pinned
        keeps_to_its_rows = own.change == Change.PRUNED or maker.change == Change.ADDED or is_manual
        is_by_itself = keeps_to_its_rows and maker.node in nodes[node].upstreams
        return maker._replace(written_at=maker.replaced_at if is_by_itself else maker.rewritten_at)

    def _warn_if_they_feed_each_other(self, node: str, task: TableMark, name: str) -> None:
        """Two tasks' programs write unknown tables, and each follows an asset that reads the file."""
        if task.is_asset or task.table != ANY_TABLE:
            return
        tasks = [
            mark.node for mark in self._databases.marks_of(name, [ANY_TABLE]) if not mark.is_asset
        ]
        own = [other for other in tasks if self._relation(node, other) is Relation.BELOW]
        readers = READERS.part(ascii(name)).read(self._run.state) if own else ()
        if any(self._relation(task.node, reader) is Relation.ABOVE for reader in readers):
            nodes = self._run.plan.graph.nodes
            self._run.warn(
                "unsettled",
                node,
                f"the programs of {nodes[own[0]].label} and {nodes[task.node].label} both write to "
                f"{name}, so each makes the other's input stale; write to it from Python, "
                "where Barca sees the tables, or to another file",
            )

    def _behind_views(self, database: Database, tables: Iterable[str]) -> set[str]:
        """These tables, with those that they are views of."""
        catalog = self._databases.catalog(database)
        return _reached(tables, lambda table: catalog[table].sources if table in catalog else ())

    def _cascading_to(self, database: Database, tables: Iterable[str]) -> set[str]:
        """These tables, with those whose writes cascade to them."""
        if (origins := self._marks.derived.get(("cascade origins", database.name))) is None:
            origins = self._marks.derived["cascade origins", database.name] = {}
            for origin, entry in self._databases.catalog(database).items():
                for table in entry.cascades:
                    origins.setdefault(table, []).append(origin)
        return _reached(tables, lambda table: origins.get(table, ()))

    # Taking in an attempt

    def as_kept(self, node: str, read: TablesRead, found: Database, position: int) -> TablesRead:
        """`found` is the file's state when the step opened it, and `position` the time then."""
        seen = [mark.written_at for mark in self._databases.marks(read.name) if mark.node != node]
        if not seen:  # Then the result holds in any copy of the project that has the same file.
            return TablesRead(read.name, found.epoch, read.tables)
        position = min(position, max(seen))
        return TablesRead(read.name, found.epoch, read.tables, position, self._checkout)

    def note_reader(self, node: str, read: TablesRead, written: Collection[str]) -> None:
        self._readers.add((node, read.name, tuple(read.tables), frozenset(written)))
        if self._marks.has_writers():
            self._run.state.put(READERS.part(ascii(read.name)), node, 1)

    def come_to_rest(self) -> None:
        """No step is running, so every file's tables can be listed, and readers matched to writers."""
        databases = {
            known.name: self._databases.look(known.name) for known in self._databases.known()
        }
        while self._readers:
            node, name, tables, written = self._readers.pop()
            if databases[name].are_links_known:
                for mark in self.writers(node, databases[name], tables, written):
                    self._ordering.found_dependency(node, mark.node, shown(mark.table, name))


def _reached(tables: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    pending = list(tables)
    found = set(pending)
    for table in pending:
        fresh = set(neighbours(table)) - found
        found |= fresh
        pending += fresh
    return found
