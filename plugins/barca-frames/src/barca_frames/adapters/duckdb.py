"""Reports the files that DuckDB is asked to use, on any connection, from the SQL that it is given."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial, wraps
from typing import Any

import duckdb

from barca import observe
from barca.plugins import lazy
from barca.values import reducers
from barca_frames import sql_text
from barca_frames.adapters import connection as default
from barca_frames.adapters.watch import Watcher, argument, local_paths, read, reads, watch, writing

_CALL = compile("__call__()", "<frozen importlib: duckdb>", "eval")
_DATABASE_FILE = re.compile(r".*\.(db|ddb|duckdb|sqlite3?)", re.IGNORECASE)
_QUERIES = {
    "select",
    "from",
    "values",
    "describe",
    "show",
    "summarize",
    "table",
    "pivot",
    "unpivot",
    "with",
    "(",
}
_EFFECTS = {"insert", "update", "delete", "merge", "nextval", "setseed"}
# The views and macros that database files hold, by name. Any of them may read other files.
_definitions: dict[str, set[str]] = {}


def _in_callers_scope(function: Any, watcher: Watcher) -> Any:
    """DuckDB finds a table such as `df` among its caller's variables, so the call has to see those."""

    @wraps(function)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        caller = sys._getframe(1)
        while caller.f_back and str(caller.f_globals.get("__name__")).startswith("duckdb."):
            caller = caller.f_back
        scope = {**caller.f_locals, "__call__": partial(function, *arguments, **options)}
        is_watched = observe.observer and not default.busy.get()
        around = watcher(arguments, options) if is_watched else None
        if around is None:
            return eval(_CALL, caller.f_globals, scope)
        with around:
            return eval(_CALL, caller.f_globals, scope)

    return wrapper


def _evaluate(connection: Any, expression: str) -> Any:
    """On a cursor, where an error ends no transaction, unless it needs the session's variables."""
    with suppress(duckdb.Error), default.quietly(), connection.cursor() as cursor:
        session = connection if "getvariable" in expression.lower() else cursor
        return default.ask(session, f"select {expression}")[0][0]


def _open(name: Any, read_only: bool) -> bool:
    """Report a database that is about to be opened. False if it is not a file."""
    text = re.sub("^(duckdb|sqlite):", "", os.fsdecode(name))
    if re.match(r":|\w{2,}:(?!/)", text) or not (
        paths := local_paths(text)
    ):  # Memory, or a server.
        return False
    path = os.path.abspath(paths[0])
    with observe.untracked():  # Merely opening it creates it, or folds its log into it.
        is_rewritten = not os.path.exists(path) or os.path.exists(path + ".wal")
    observe.database(path, writes=not read_only and (is_rewritten or observe.is_lasting()))
    if not read_only:
        default.writable_files.add(path)
    return True


def _learn_definitions(connection: Any) -> None:
    listing = """select view_name, sql from duckdb_views() where not internal union all
        select function_name, macro_definition from duckdb_functions() where not internal"""
    with suppress(duckdb.Error):
        for name, sql in default.ask(connection, listing):
            _definitions.setdefault(name.lower(), set()).add(sql or "")


def _report(
    connection: Any, tokens: list[sql_text.Token], seen: set[str]
) -> tuple[list[str], bool]:
    """Report what a statement reads. Returns what it writes, and whether it attaches a file."""
    written, attaches, words = [], False, sql_text.names(tokens)
    for use, path in sql_text.files(tokens, partial(_evaluate, connection)):
        if use == sql_text.WRITE:
            written.append(path)
        elif use == sql_text.ATTACH:
            attaches |= _open(path, "read_only" in words)
        elif use == sql_text.LIST and observe.observer:
            for pattern in local_paths(path):
                observe.match(pattern)
        elif _DATABASE_FILE.fullmatch(path) and "*" not in path:
            _open(path, read_only=True)
        else:
            read(path)
    words |= {token.value.lower() for token in tokens if token.kind == "text"}
    for name in words.intersection(_definitions) - seen:
        seen.add(name)
        for sql in _definitions[name]:
            for inner in sql_text.statements(sql):
                _report(connection, inner, seen)
    return written, attaches


def _changing(connection: Any, words: set[str]) -> None:
    for path in default.writable_files:
        observe.database(path, writes=True)
    default.before_change(connection, words)


@contextmanager
def _running(connection: Any, sql: str, parameters: Any = ()) -> Iterator[None]:
    statements, attaches = sql_text.statements(sql, parameters), False
    written: list[str] = []
    for tokens in statements:
        files, attached = _report(connection, tokens, set())
        for path in local_paths(files):  # At once, since the next statement may read it.
            observe.wrote(path)
        written, attaches = written + files, attaches or attached
        words = sql_text.names(tokens)
        if tokens[0].word not in _QUERIES or words & _EFFECTS:
            _changing(connection, words)
    with writing(written):
        yield
    if attaches:
        # On a cursor, so that the script's own result is still there to fetch.
        with default.quietly(), connection.cursor() as cursor:
            _learn_definitions(cursor)
            for tokens in statements:
                _report(cursor, tokens, set())


def _on_connection(
    connection: Any, name: str, arguments: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    first = argument(
        arguments, options, 0, "query name table_name view_name path_or_buffer file_glob file_globs"
    )
    if name in ("execute", "executemany", "sql", "query", "from_query"):
        given = argument(arguments, options, 1, "params parameters")
        sql = first if isinstance(first, str) else getattr(first, "query", "")
        if (
            name == "executemany"
            and isinstance(given, list | tuple)
            and re.search(r"(?i)\bfrom\b", sql)
        ):
            for each in given:
                for tokens in sql_text.statements(sql, each):
                    _report(connection, tokens, set())
        return _running(connection, sql, () if name == "executemany" else given)
    if name in ("table", "view"):
        return _running(connection, f"from {sql_text.literal(first)}, {first}")
    if name == "table_function":
        return _running(
            connection, f"from {first}(?)", argument(arguments, options, 1, "parameters")
        )
    if name.startswith(("read_", "from_")):
        return read(first)
    if name in ("append", "appender", "query_appender", "checkpoint"):
        return _changing(connection, {"insert", *re.findall(r"\w+", str(first).lower())})
    return default.before_call(connection, name, first)


_CONNECTION_METHODS = """execute executemany sql query from_query table view table_function read_csv
    from_csv_auto read_json read_parquet from_parquet append appender query_appender checkpoint
    register unregister create_function remove_function register_filesystem begin close __exit__"""


def _connect(original: Any, _watcher: Watcher) -> Any:
    @wraps(original)
    def connect(*arguments: Any, **options: Any) -> Any:
        if not observe.observer:
            return original(*arguments, **options)
        name = argument(arguments, options, 0, "database") or ":memory:"
        config = argument(arguments, options, 2, "config") or {}
        read_only = str(config.get("access_mode")).lower() == "read_only"
        is_file = _open(name, read_only or bool(argument(arguments, options, 1, "read_only")))
        read(str(config.get("file_search_path", "")).split(","))
        connection = original(*arguments, **options)
        if name != ":default:":
            default.separate.add(connection)
        if is_file:
            _learn_definitions(connection)
        return connection

    return connect


def _fragments(arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
    """A relation's methods take pieces of SQL, which may hold subqueries."""
    for text in (*arguments[1:], *options.values()):
        if isinstance(text, str) and re.search(r"(?i)\bfrom\b", text):
            for tokens in sql_text.statements(text):
                _report(duckdb.default_connection(), tokens, set())


def _query(arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    return _running(duckdb.default_connection(), str(argument(arguments, options, 2, "sql_query")))


def _creates(words: str) -> Watcher:
    """A relation does not say which connection it is on, so it may be the default one."""

    def watcher(arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        given = [arguments[0].alias, *arguments[1:], *options.values()]
        names = [
            word
            for text in given
            if isinstance(text, str)
            for word in re.findall(r"\w+", text.lower())
        ]
        _changing(duckdb.default_connection(), {*words.split(), *names})

    return watcher


def _exports(arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    return writing(argument(arguments, options, 1, "file_name filename"))


def adapt(module: Any) -> None:
    scoped = partial(watch, wrap=_in_callers_scope)
    for name in _CONNECTION_METHODS.split():

        def method(arguments: tuple[Any, ...], options: dict[str, Any], name: str = name) -> Any:
            return _on_connection(arguments[0], name, arguments[1:], options)

        def function(arguments: tuple[Any, ...], options: dict[str, Any], name: str = name) -> Any:
            connection = options.get("connection") or duckdb.default_connection()
            return _on_connection(connection, name, arguments, options)

        scoped(module.DuckDBPyConnection, method, name)
        scoped(module, function, name)
    watch(module, reads(0, ""), "connect", wrap=_connect)
    watch(module, lambda *_: default.look_afterwards(), "set_default_connection")
    scoped(module, _query, "query_df")
    scoped(module, _exports, "write_csv")
    relation = module.DuckDBPyRelation
    scoped(relation, _fragments, "filter project select aggregate join order with_columns")
    scoped(relation, _query, "query")
    scoped(relation, _exports, "write_csv to_csv write_parquet to_parquet")
    scoped(relation, _creates("view"), "create_view to_view")
    scoped(relation, _creates("table"), "create to_table")
    scoped(relation, _creates("insert"), "insert insert_into update")
    # A stream that is not read to its end keeps the connection from running anything else.
    streams = "to_arrow_reader fetch_record_batch __arrow_c_stream__"
    scoped(relation, lambda *_: default.look_afterwards(), streams)
    reducers[relation] = lazy("barca_frames.libraries.duckdb:reduce")
