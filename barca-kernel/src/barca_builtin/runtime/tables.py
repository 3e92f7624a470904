"""What one step has done to the tables of database files."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING

from barca.writes import ANY_TABLE, Change, TablesWrite

if TYPE_CHECKING:
    from barca_builtin.sql.tables import Name, Usage


def _combined(earlier: Change | None, later: Change) -> Change:
    """What two changes by one step come to."""
    if earlier in (None, Change.ENSURED) or later in (Change.REPLACED, Change.DROPPED):
        return later
    if earlier in (Change.REPLACED, Change.DROPPED):
        return Change.REPLACED
    if earlier and (earlier is Change.ADDED or later in (Change.ENSURED, earlier)):
        return earlier
    return Change.PRUNED if later is Change.PRUNED else Change.CHANGED


class Tables:
    """Of one file. A table outside the schema `main` has its schema in front."""

    def __init__(self, may_write: bool) -> None:
        self.may_write = may_write  # Merely opening a file can create it, or fold its log into it.
        self._read: set[str] = set()
        self._changes: dict[str, Change] = {}
        self._temporary: set[str] = set()
        self._redefines = self._lists_tables = self._looks_a_table_up = False

    def add(self, table: str, change: Change | None) -> None:
        earlier = self._changes.get(table)
        if table in self._temporary:
            return
        if change:
            self._changes[table] = _combined(earlier, change)
            self.may_write = True
        elif earlier is not Change.REPLACED:  # Otherwise all that it can read there is its own.
            self._read.add(table)

    def add_any(self, writes: bool) -> None:
        self.add(ANY_TABLE, None)
        if writes:
            self.add(ANY_TABLE, Change.CHANGED)

    def note(self, usage: Usage) -> None:
        self._temporary.update(name[-1] for name in usage.temporary if name)
        self.may_write |= usage.may_write
        self._redefines |= usage.redefines
        self._lists_tables |= usage.lists_tables
        self._looks_a_table_up |= usage.looks_a_table_up

    @property
    def read(self) -> list[str]:
        """Libraries look through the catalog before they write, which is not what they are after."""
        is_writer = set(self._changes.values()) - {Change.ENSURED}
        if not is_writer and (self._lists_tables or (self._looks_a_table_up and not self._read)):
            return [ANY_TABLE]
        return [ANY_TABLE] if ANY_TABLE in self._read else sorted(self._read)

    def as_write(self, name: str) -> TablesWrite:
        return TablesWrite(name, self._changes, self._redefines)


@cache
def _sql_reader() -> Callable[[str], Usage]:
    """Most steps run no SQL, and an `import` statement costs too much to run for each that does."""
    from barca_builtin.sql.tables import usage_of

    return usage_of


def add_statements(text: str, databases: Mapping[str, Tables], searches_all: bool) -> None:
    """The arguments are those of `barca.observe.sql`."""
    usage = _sql_reader()(text)
    for tables in databases.values():
        tables.note(usage)
    for name, change in usage.steps:
        for tables, table in _places(name, databases, searches_all):
            tables.add(table, change)


def _places(
    name: Name, databases: Mapping[str, Tables], searches_all: bool
) -> Iterator[tuple[Tables, str]]:
    """Each database that a name in a statement may be in, with the name of the table there."""
    table = ".".join(name[-2:]).removeprefix("main.")
    if name[1:] and name[0] in databases:
        yield databases[name[0]], ".".join(name[1:]).removeprefix("main.")
    elif name[1:] and name[0] in ("temp", "memory", "system"):
        return
    elif name == (ANY_TABLE,) or searches_all or name[2:]:
        # An alias that is not known may be any one's.
        yield from ((tables, name[-1] if searches_all else table) for tables in databases.values())
    elif "" in databases:
        yield databases[""], table
