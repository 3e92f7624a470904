"""Makes `sqlite3` report the database files that a step opens, and the SQL that it runs on them.

It goes by the text of each statement. An authorizer would know more, but SQLite calls one while
it holds the connection's mutex, which deadlocks threads that share the connection.
"""

from __future__ import annotations

import os
import re
import sqlite3
from functools import cache, lru_cache
from typing import Any

from barca import observe, reads
from barca.observe import stand_in
from barca_builtin.isolation import connections

_ATTACH = re.compile(
    r"""\battach\b(?:\s+database\b)?\s*(?:(['"])((?:(?!\1).|\1\1)*)\1\s*as\s*["`[]?(\w*))?""",
    re.IGNORECASE,
)
_ASKS_THE_DATE = re.compile(
    r"""\(\s*['"]now['"]|,\s*'now'\s*[,)]|(?<!default )\bcurrent_(date|timestamp)\b"""
    r"|\b(date|datetime|julianday)\(\)"
)
_HINTS_OF_THE_DATE = ("now", "current_", "()")  # Searching for these first is quicker.
_LONGEST_KEPT = 10_000  # A script may be megabytes long.

_STATEMENT_METHODS = ("execute", "executemany", "executescript")
_DISGUISE = {"__module__": "sqlite3", "_barca_watched": True}
_NATIVE_CONNECTION, _NATIVE_CURSOR = sqlite3.Connection, sqlite3.Cursor


def adapt(module: Any) -> None:
    native_connect = module.connect

    def connect(*arguments: Any, **options: Any) -> Any:
        if observe.observer and not observe.paused.get():
            if not isinstance(
                arguments[5] if arguments[5:] else options.get("factory", type), type
            ):
                # What a function makes cannot be watched, so anything may happen to the file.
                name = arguments[0] if arguments else options["database"]
                if file := _database_file(name, options.get("uri", False)):
                    observe.database(file, writes=True)
            elif len(arguments) > 5:
                arguments = (*arguments[:5], _watched_connection(arguments[5]), *arguments[6:])
            else:
                options["factory"] = _watched_connection(options.get("factory", _NATIVE_CONNECTION))
        return native_connect(*arguments, **options)

    module.connect = module.dbapi2.connect = stand_in(module, "connect", connect)
    # In a notebook, connections from before would no longer be instances of these.
    if observe.observer and observe.observer.owns_process:
        module.Connection = module.dbapi2.Connection = _watched_connection(_NATIVE_CONNECTION)
        module.Cursor = module.dbapi2.Cursor = _watched_cursor(_NATIVE_CURSOR)


def _database_file(name: Any, uri: bool) -> str | None:
    text = os.fsdecode(name)
    if uri and text.startswith("file:"):
        from urllib.parse import unquote, urlsplit

        is_memory = "mode=memory" in text
        text = "" if is_memory else unquote(urlsplit(text).path, errors="surrogateescape")
    return os.path.abspath(text) if text not in ("", ":memory:") else None


def _use(files: dict[str, str], alias: str, name: Any, uri: bool) -> None:
    if (file := _database_file(name, uri)) and files.get(alias) != file:
        files[alias] = file
        observe.sql("", {alias: file})


def _whole(connection: Any, writes: bool) -> None:
    for file in getattr(connection, "_barca_files", {}).values():
        observe.database(file, writes)


@lru_cache(maxsize=256)
def _scan(sql: str) -> tuple[str | None, list[tuple[str, str, str]]]:
    """The zone in which it asks the date, if it does, and what `_ATTACH` finds in it."""
    lowered, zone = sql.lower(), None
    if any(hint in lowered for hint in _HINTS_OF_THE_DATE) and _ASKS_THE_DATE.search(lowered):
        zone = "local" if "'localtime'" in lowered else "0"
    return zone, _ATTACH.findall(sql) if "attach" in lowered else []


def _running(method: Any) -> Any:
    def run(self: Any, sql: Any, /, *parameters: Any) -> Any:
        if not isinstance(sql, str):
            return method(self, sql, *parameters)
        connection = self.connection
        files: dict[str, str] = getattr(connection, "_barca_files", {})
        zone, attached = _scan(sql) if len(sql) < _LONGEST_KEPT else _scan.__wrapped__(sql)
        if zone:
            observe.read(reads.DATE, zone)
        for quote, name, alias in attached:
            _use(files, alias.lower() or name, name.replace(quote * 2, quote), uri=True)
        if files:
            observe.sql(sql, files, searches_all=True)
        returned = method(self, sql, *parameters)
        if attached:  # Its name may have been a parameter, or an expression.
            listing = "select name, cast(file as blob) from pragma_database_list where seq"
            for alias, name in _NATIVE_CURSOR(connection).execute(listing).fetchall():
                _use(files, alias.lower(), name or "", uri=False)
            observe.sql(sql, files, searches_all=True)
        return returned

    run.__name__, run.__doc__ = method.__name__, method.__doc__
    return run


def _watched(factory: Any, native: type, watched_native: Any) -> Any:
    """A user's subclass gets the watching class as a further base, below its own methods."""
    if not isinstance(factory, type) or hasattr(factory, "_barca_watched"):
        return factory
    members = {"__module__": factory.__module__, "__qualname__": factory.__qualname__}
    bases = (factory, watched_native(native))
    return type(factory)(factory.__name__, bases, members)


@cache
def _watched_cursor(factory: Any) -> Any:
    if factory is _NATIVE_CURSOR:
        members = {name: _running(getattr(factory, name)) for name in _STATEMENT_METHODS}
        return type("Cursor", (factory,), {**members, **_DISGUISE})
    return _watched(factory, _NATIVE_CURSOR, _watched_cursor)


@cache
def _watched_connection(factory: Any) -> Any:
    if factory is not _NATIVE_CONNECTION:
        return _watched(factory, _NATIVE_CONNECTION, _watched_connection)

    def __init__(self: Any, database: Any, *arguments: Any, **options: Any) -> None:
        self._barca_files = {}  # By alias.
        if isinstance(database, str | bytes | os.PathLike):
            uri = arguments[6] if len(arguments) > 6 else options.get("uri", False)
            _use(self._barca_files, "main", database, uri)
        _NATIVE_CONNECTION.__init__(self, database, *arguments, **options)
        connections.opened[id(self)] = self

    def cursor(self: Any, factory: Any = _NATIVE_CURSOR) -> Any:
        return _NATIVE_CONNECTION.cursor(self, _watched_cursor(factory))

    def backup(self: Any, target: Any, **options: Any) -> None:
        _whole(self, writes=False)
        _whole(target, writes=True)
        _NATIVE_CONNECTION.backup(self, target, **options)

    def serialize(self: Any, **options: Any) -> bytes:
        _whole(self, writes=False)
        return _NATIVE_CONNECTION.serialize(self, **options)

    def blobopen(self: Any, *arguments: Any, **options: Any) -> Any:
        _whole(self, writes=not options.get("readonly"))
        return _NATIVE_CONNECTION.blobopen(self, *arguments, **options)

    def through_cursor(name: str) -> Any:
        def method(self: Any, /, *arguments: Any) -> Any:
            return getattr(cursor(self), name)(*arguments)

        method.__name__ = name
        return method

    members = {name: through_cursor(name) for name in _STATEMENT_METHODS}
    members.update(__init__=__init__, cursor=cursor, backup=backup)
    members.update(serialize=serialize, blobopen=blobopen)
    return type("Connection", (factory,), {**members, **_DISGUISE})
