"""Reports the files that DuckDB is asked to use, on any connection, from the SQL that it is given."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial, wraps
from itertools import pairwise
from typing import Any

import duckdb

from barca import observe
from barca import reads as kinds
from barca.plugins import lazy
from barca.values import reducers
from barca_frames import sql_text
from barca_frames.adapters import connection as default
from barca_frames.adapters import databases, turns
from barca_frames.adapters.watch import Watcher, argument, local_paths, read, reads, watch, writing

_CALL = compile("__call__()", "<frozen importlib: duckdb>", "eval")
_DATABASE_FILE = re.compile(r".*\.(db|ddb|duckdb|sqlite3?)", re.IGNORECASE)
_ASKS_THE_DATE = re.compile(r"(?i)(?<!default )\b(current_(date|timestamp)\b|(today|now)\(\))")
_COMPARING = {"=", "==", "<>", "!=", "like", "LIKE"}
_HAS_OWN_STORE = """exists(from duckdb_secrets()) or exists(from duckdb_settings()
    where name = 's3_endpoint' and value not in ('', 's3.amazonaws.com'))"""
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
_plain_connect: list[Any] = []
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
        with around as opens_a_file:
            call = partial(eval, _CALL, caller.f_globals, scope)
            return turns.in_turn(call) if opens_a_file else call()

    return wrapper


def _evaluate(connection: Any, expression: str) -> Any:
    """On a cursor, where an error ends no transaction, unless it needs the session's variables."""
    with suppress(duckdb.Error), default.quietly(), connection.cursor() as cursor:
        session = connection if "getvariable" in expression.lower() else cursor
        return default.ask(session, f"select {expression}")[0][0]


def _learn_definitions(connection: Any) -> None:
    listing = """select view_name, sql from duckdb_views() where not internal union all
        select function_name, macro_definition from duckdb_functions() where not internal"""
    with suppress(duckdb.Error):
        for name, sql in default.ask(connection, listing):
            _definitions.setdefault(name.lower(), set()).add(sql or "")


def _report_url(connection: Any, url: str, tokens: list[sql_text.Token]) -> None:
    """Text that is compared with a column is no file. With a store of its own, DuckDB makes a snapshot."""
    if any(after.value == url and before.value in _COMPARING for before, after in pairwise(tokens)):
        return
    if _evaluate(connection, _HAS_OWN_STORE):
        observe.read(kinds.HOST, "/".join(url.split("/")[:3]).rpartition("@")[2])
    else:
        read(url)


def _report(
    connection: Any, tokens: list[sql_text.Token], seen: set[str]
) -> tuple[list[str], bool]:
    """Report what a statement reads. Returns what it writes, and whether it attaches a file."""
    written, attaches, words = [], False, sql_text.names(tokens)
    for use, path in sql_text.files(tokens, partial(_evaluate, connection)):
        if use == sql_text.WRITE:
            written.append(path)
        elif use == sql_text.ATTACH:
            alias = next((b.value.lower() for a, b in pairwise(tokens) if a.word == "as"), None)
            attaches |= bool(databases.of(connection).open(path, alias, "read_only" in words))
        elif use == sql_text.LIST and observe.observer:
            for pattern in local_paths(path):
                observe.match(pattern)
        elif _DATABASE_FILE.fullmatch(path) and "*" not in path:
            if file := databases.database_file(path):
                observe.database(file)
        elif "://" in path and not local_paths(path):
            _report_url(connection, path, tokens)
        else:
            read(path)
    words |= {token.value.lower() for token in tokens if token.kind == "text"}
    for name in words.intersection(_definitions) - seen:
        seen.add(name)
        for sql in _definitions[name]:
            for inner in sql_text.statements(sql):
                _report(connection, inner, seen)
    return written, attaches


def _on_any_connection(sql: str) -> None:
    for found in databases.with_files():
        for tokens in sql_text.statements(sql):
            found.report(tokens, writes=tokens[0].word not in _QUERIES)


def _wait_for_attached(statements: list[list[sql_text.Token]]) -> None:
    """A script cannot be tried again once its first statements have run."""
    for tokens in statements[1:]:
        uses = sql_text.files(tokens, lambda _: None) if tokens[0].word == "attach" else ()
        for path in filter(None, [databases.database_file(path) for _, path in uses]):
            read_only = "read_only" in sql_text.names(tokens)
            with suppress(duckdb.Error), observe.untracked():  # The script says what is wrong.
                if os.path.exists(path):
                    turns.in_turn(partial(_plain_connect[0], path, read_only)).close()


@contextmanager
def _running(connection: Any, sql: str, parameters: Any = ()) -> Iterator[bool]:
    """It gives True if the SQL starts by opening a database file."""
    statements, attaches = sql_text.statements(sql, parameters), False
    written: list[str] = []
    if _ASKS_THE_DATE.search(sql):
        observe.read(kinds.DATE, "local")
    for tokens in statements:
        files, attached = _report(connection, tokens, set())
        for path in local_paths(files):  # At once, since the next statement may read it.
            observe.wrote(path)
        written, attaches = written + files, attaches or attached
        words = sql_text.names(tokens)
        if writes := tokens[0].word not in _QUERIES or bool(words & _EFFECTS):
            default.before_change(connection, words)
        if (in_use := databases.of(connection)).files:
            in_use.report(tokens, writes)
    if attaches:
        _wait_for_attached(statements)
    with writing(written):
        yield attaches and statements[0][0].word == "attach"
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
        is_query = name in ("query_appender", "checkpoint")
        for tokens in sql_text.statements(
            str(first or name) if is_query else f"insert into {first}"
        ):
            databases.of(connection).report(tokens, writes=True)
        words = {"insert", *re.findall(r"\w+", str(first).lower())}
        return default.before_change(connection, words)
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
        found = databases.Databases()
        path = found.open(
            name, None, read_only or bool(argument(arguments, options, 1, "read_only"))
        )
        read(str(config.get("file_search_path", "")).split(","))
        open_it = partial(original, *arguments, **options)
        connection = turns.in_turn(open_it) if path else open_it()
        if name != ":default:":
            default.separate.add(connection)
            databases.share(connection, found)
        if path:
            found.files[""] = path
            _learn_definitions(connection)
        return connection

    return connect


def _cursor(original: Any, _watcher: Watcher) -> Any:
    @wraps(original)
    def cursor(*arguments: Any, **options: Any) -> Any:
        made = original(*arguments, **options)
        parent = arguments[0] if arguments else options.get("connection")
        databases.share(made, databases.of(parent or duckdb.default_connection()))
        return made

    return cursor


def _fragments(arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
    """A relation's methods take pieces of SQL, which may hold subqueries."""
    for text in (*arguments[1:], *options.values()):
        text = str(text) if isinstance(text, duckdb.Expression) else text
        if isinstance(text, str) and re.search(r"(?i)\bfrom\b", text):
            _on_any_connection(f"select {text}")
            for tokens in sql_text.statements(text):
                _report(duckdb.default_connection(), tokens, set())


def _query(arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    _on_any_connection(sql := str(argument(arguments, options, 2, "sql_query")))
    return _running(duckdb.default_connection(), sql)


def _creates(words: str, statement: str) -> Watcher:
    """A relation does not say which connection it is on, so it may be the default one."""

    def watcher(arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        given = [arguments[0].alias, *arguments[1:], *options.values()]
        names = [
            word
            for text in given
            if isinstance(text, str)
            for word in re.findall(r"\w+", text.lower())
        ]
        target = next((text for text in given[1:2] if isinstance(text, str)), given[0])
        _on_any_connection(f"{statement} {target}")
        default.before_change(duckdb.default_connection(), {*words.split(), *names})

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
    _plain_connect.append(module.connect)
    watch(module, reads(0, ""), "connect", wrap=_connect)
    for owner in module, module.DuckDBPyConnection:
        watch(owner, reads(0, ""), "cursor duplicate", wrap=_cursor)
    watch(module, lambda *_: default.look_afterwards(), "set_default_connection")
    scoped(module, _query, "query_df")
    scoped(module, _exports, "write_csv")
    relation = module.DuckDBPyRelation
    scoped(relation, _fragments, "filter project select aggregate join order with_columns")
    scoped(relation, _query, "query")
    scoped(relation, _exports, "write_csv to_csv write_parquet to_parquet")
    scoped(relation, _creates("view", "create view"), "create_view to_view")
    scoped(relation, _creates("table", "create table"), "create to_table")
    scoped(relation, _creates("insert", "insert into"), "insert insert_into update")
    # A stream that is not read to its end keeps the connection from running anything else.
    streams = "to_arrow_reader fetch_record_batch __arrow_c_stream__"
    scoped(relation, lambda *_: default.look_afterwards(), streams)
    reducers[relation] = lazy("barca_frames.libraries.duckdb:reduce")
