"""Puts DuckDB's default connection back after a step, as the imports left it.

Before a step's first statement that may make some kind of object, those of that kind are listed;
afterwards the new ones are dropped. What cannot be undone so costs the worker its life.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

import duckdb

from barca import observe
from barca.tuples import NamedTuple
from barca_frames import step
from barca_frames.adapters import turns
from barca_frames.sql_text import identifier, literal


class _Objects(NamedTuple):
    words: str  # A statement that makes or changes one has one of these.
    listing: str  # Selects the parts of each one's name, and then what tells a change in it.
    undo: str


# What a step puts in a database file is its work, and stays.
_IN_MEMORY = "database_name in (select database_name from duckdb_databases() where path is null)"


def _in_memory(kind: str, words: str, state: str = "", column: str = "") -> _Objects:
    column = column or kind
    listing = f"""select database_name, schema_name, {column}_name, {state or f"{column}_oid"}
        from duckdb_{column}s() where {"true" if kind == "sequence" else "not internal"}
        and {_IN_MEMORY} order by {column}_oid desc"""
    return _Objects(f"{words} import database", listing, f"drop {kind} if exists {{}} cascade")


_WRITES = "insert update delete merge truncate copy index trigger alter"
# In the order in which they are dropped.
_KINDS = {
    "prepared": _Objects(
        "prepare deallocate",
        "select name, statement from duckdb_prepared_statements()",
        "deallocate {}",
    ),
    "variable": _Objects(
        "variable", "select name, value from duckdb_variables()", "reset variable {}"
    ),
    "secret": _Objects(
        "secret",
        "select name, type from duckdb_secrets() where not persistent",
        "drop temporary secret {}",
    ),
    "macro": _in_memory("macro", "macro function", column="function"),
    "view": _in_memory("view", "view"),
    "table": _in_memory("table", f"table {_WRITES}"),
    "sequence": _in_memory("sequence", "sequence nextval", "[sequence_oid, last_value]"),
    "type": _in_memory("type", "type"),
    "schema": _Objects(
        "schema import database",
        f"""select database_name, schema_name, oid from duckdb_schemas()
        where schema_name != 'main' and not internal and {_IN_MEMORY}""",
        "drop schema if exists {} cascade",
    ),
    "database": _Objects(
        "attach detach", "select database_name, database_oid from duckdb_databases()", "detach {}"
    ),
}
_SETTINGS = "select name, value from duckdb_settings()"

busy: ContextVar[bool] = ContextVar("busy", default=False)  # The SQL is Barca's own.
separate: WeakSet[Any] = WeakSet()  # Connections that the project opened itself.
_lasting: set[str] = set()  # Names that imports may have given to temporary views or functions.


class _Changes:
    """What the running step has done to the default connection."""

    def __init__(self) -> None:
        self.connection = duckdb.default_connection()
        self.before: dict[str, list[Any]] = {}
        self.settings: dict[str, Any] = {}
        self.made: dict[tuple[str, str], None] = {}  # (the method that undoes it, name).
        self.began = False


_changes: _Changes | None = None


@contextmanager
def quietly() -> Iterator[None]:
    token = busy.set(True)
    try:
        yield
    finally:
        busy.reset(token)


def ask(connection: Any, sql: str) -> list[Any]:
    with quietly():
        return connection.execute(sql).fetchall()  # type: ignore[no-any-return]


def _in_a_step() -> bool:
    """And not in an import that the step set off."""
    return bool(step.depth) and not (observe.observer and observe.observer.is_importing)


def _to_undo(connection: Any, names: set[str]) -> _Changes | None:
    """Where to note a change, unless it is to stay."""
    global _changes
    if connection in separate and connection is not duckdb.default_connection():
        return None
    if not _in_a_step():
        _lasting.update(names)
        if _changes and (_changes.before or _changes.settings):  # It will be taken for the step's.
            observe.retire_worker()
        return None
    if observe.is_lasting():  # A memoised helper would not make it again for the next step.
        observe.retire_worker()
    _changes = _changes or _Changes()
    return _changes


def before_change(connection: Any, words: set[str]) -> None:
    """A statement with these words is about to run."""
    is_temporary_view = "view" in words and words & {"temp", "temporary"}
    if not (changes := _to_undo(connection, words if is_temporary_view else set())):
        return
    changes.began |= bool(words & {"begin", "start"})
    try:
        if words & {"set", "reset", "pragma", "use", "call"} and "update" not in words:
            changes.settings = changes.settings or dict(ask(changes.connection, _SETTINGS))
        for kind, objects in _KINDS.items():
            if kind not in changes.before and words.intersection(objects.words.split()):
                changes.before[kind] = ask(changes.connection, objects.listing)
    except duckdb.Error:  # A failed transaction answers nothing.
        observe.retire_worker()
    old_tables = {row[2].lower() for row in changes.before.get("table", ())}
    if "setseed" in words or (words.intersection(_WRITES.split()) and words & old_tables):
        observe.retire_worker()


def before_call(connection: Any, method: str, name: Any) -> None:
    """One of a connection's other methods is about to be called, perhaps with a name."""
    if connection is not duckdb.default_connection() and method != "create_function":
        return  # The rest are for one connection alone, even if it is the default one's cursor.
    if not (changes := _to_undo(connection, {str(name).lower()})):
        return
    undo = {"register": "unregister", "create_function": "remove_function"}.get(method)
    changes.began |= method == "begin"
    if undo:
        changes.made[undo, name] = None
    if method in ("close", "__exit__", "register_filesystem") or str(name).lower() in _lasting - {
        "none"
    }:
        observe.retire_worker()


def look_afterwards() -> None:
    """The step may leave the default connection replaced, or busy."""
    global _changes
    if _in_a_step():
        _changes = _changes or _Changes()


def _restore_settings(connection: Any, before: dict[str, Any]) -> None:
    for statement in ("reset {}", "set {} = {}", ""):
        changed = [
            name for name, value in ask(connection, _SETTINGS) if before.get(name, value) != value
        ]
        if changed and not statement:
            observe.retire_worker()
        for name in changed if statement else ():
            with suppress(duckdb.Error):
                ask(connection, statement.format(identifier(name), literal(before[name])))
        if not changed:
            return


def _undo(changes: _Changes) -> None:
    connection = changes.connection
    duckdb.set_default_connection(connection)
    if changes.began:
        with suppress(duckdb.TransactionException):
            connection.rollback()
    ask(connection, "select 1")
    if changes.settings:
        _restore_settings(connection, changes.settings)
    for kind, objects in _KINDS.items():
        if (before := changes.before.get(kind)) is not None:
            now = ask(connection, objects.listing)
            if any(row not in now for row in before):
                observe.retire_worker()
            for *name, _ in [row for row in now if row[:-1] not in [old[:-1] for old in before]]:
                ask(connection, objects.undo.format(".".join(map(identifier, name))))
                if kind == "macro":
                    ask(connection, f"drop macro table if exists {'.'.join(map(identifier, name))}")
    for method, name in changes.made:
        with suppress(duckdb.InvalidInputException):  # The step has removed it itself.
            getattr(connection, method)(name)


def clean_up() -> None:
    global _changes
    changes, _changes = _changes, None
    if changes:
        try:
            with quietly():
                _undo(changes)
        except duckdb.Error:
            observe.retire_worker()
    if turns.holds_a_file():  # Its lock would keep other steps out for as long as this is idle.
        observe.retire_worker()
