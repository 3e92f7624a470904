"""A ledger in SQL that SQLite and PostgreSQL both take. A store adds the connection and leases."""

from __future__ import annotations

import json
from _thread import RLock
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from barca.errors import BarcaError, StorageError
from barca.records import Changes, Definition, LogBlock, RunFilter
from barca_store_sqlite import rows
from barca_store_sqlite.rows import (
    COLUMNS,
    DROP_STATE,
    PAGE,
    RAISE_REVISION,
    Garbled,
    Row,
    insert,
    marks,
    select,
)

if TYPE_CHECKING:
    from barca.maintenance import Contents, Removal
    from barca.records import Json, Result, RunRecord, StepRecord
    from barca_store_sqlite.rows import Connection

T = TypeVar("T")
_RESULT = "r." + COLUMNS["results"].replace(", ", ", r.")  # The columns of `results r`.
_CHUNK = 900  # Well under any database's limit on bound variables.
_MOST_RESULTS_KEPT = 20_000
_EVERY_RUN = RunFilter()
# CROSS JOIN makes SQLite start from the table on its left.
_POINTED_AT = (
    f"SELECT {_RESULT} FROM {{}} p CROSS JOIN results r "
    "WHERE r.node = p.node AND r.run_hash = p.run_hash AND r.uid = p.uid"
)
_CURRENT = _POINTED_AT.format("heads")


class SqlLedger:
    begin = "BEGIN IMMEDIATE"  # Must keep other writers out until the commit.
    begin_reading = "BEGIN"  # Gives one steady view, and keeps no writer waiting.

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.lock = RLock()
        self.salt = ""
        self._is_writing = False
        self._last_current: tuple[object, list[Result]] = None, []
        self.revision()

    # Talking to the database

    def explain(self, error: Exception) -> Exception:
        """What to raise in place of a driver's error."""
        return StorageError(f"the ledger failed: {error}", "Run `barca doctor`.")

    def query(self, sql: str, values: Row = ()) -> list[Row]:
        return self._read(list, sql, values)

    def _read(self, convert: Callable[[Iterable[Row]], T], sql: str, values: Row) -> T:
        with self.lock:
            try:
                return convert(self.connection.execute(sql, values))
            except Exception as error:
                raise self.explain(error) from error

    def _among(
        self,
        convert: Callable[[Iterable[Row]], list[T]],
        sql: str,
        values: Row,
        choices: Sequence[str],
    ) -> list[T]:
        """The answer to a query that ends in `IN`."""
        found = []
        for chunk in _chunks(choices):
            found += self._read(convert, f"{sql} ({marks(len(chunk))})", [*values, *chunk])
        return found

    def pages(self, sql: str) -> Iterator[list[Row]]:
        """A query's rows, a page at a time. This is for use in a transaction."""
        cursor = self.connection.execute(sql)
        while page := cursor.fetchmany(PAGE):
            yield page

    def start(self, begin: str) -> None:
        """Begin a transaction, waiting for other writers."""
        self.connection.execute(begin)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except BarcaError:
            raise
        except Exception as error:
            raise self.explain(error) from error

    @contextmanager
    def transaction(self, reading: bool = False) -> Iterator[Connection]:
        """Inside one that writes, a second is part of the first."""
        with self.lock:
            if self._is_writing:
                yield self.connection
                return
            try:
                with self.explaining():
                    self.start(self.begin_reading if reading else self.begin)
                self._is_writing = not reading
                yield self.connection
                with self.explaining():
                    self.connection.execute("COMMIT")
            except BaseException:
                with suppress(Exception):
                    self.connection.execute("ROLLBACK")
                raise
            finally:
                self._is_writing = False

    def close(self) -> None:
        with self.lock:
            self.connection.close()

    # Committing

    def commit(self, changes: Changes) -> int:
        with self.transaction() as db, self.explaining():
            before = self.revision()
            for sql, values in _statements(changes, before):
                if values:
                    db.executemany(sql, values)
            if changes.raises_revision:
                db.execute(RAISE_REVISION)
        return before

    # Results

    def revision(self) -> int:
        # A restore changes the salt, and every run asks for the revision first.
        self.salt, revision = self._read(_only_row, select("meta"), ())
        return int(revision)

    def current(self, nodes: Sequence[str], keys: Sequence[str] | None = None) -> list[Result]:
        if keys is None:
            return self._all_current(list(nodes))
        sql = _CURRENT + " AND p.node = ? AND p.key IN"
        return [
            found for node in nodes for found in self._among(rows.as_results, sql, [node], keys)
        ]

    def _all_current(self, nodes: list[str]) -> list[Result]:
        """A server or a notebook asks the same again and again, and it seldom has changed."""
        question = self.revision(), self.salt, nodes
        asked, answer = self._last_current
        if question != asked:
            answer = self._among(rows.as_results, _CURRENT + " AND p.node IN", (), nodes)
            if len(answer) <= _MOST_RESULTS_KEPT and not self._is_writing:
                self._last_current = question, answer
        return list(answer)

    def pinned(self) -> list[Result]:
        return self._read(rows.as_results, _POINTED_AT.format("pins"), ())

    def results(
        self, node: str, cache_keys: Sequence[str], most_each: int | None = None
    ) -> list[Result]:
        wanted, found = list(dict.fromkeys(cache_keys)), []
        if most_each is None:
            sql = f"{select('results')} WHERE node = ? AND run_hash IN"
            found = self._among(rows.as_results, sql, [node], wanted)
        elif most_each > 0:
            for chunk in _chunks(wanted):
                found += rows.as_results(self.newest(node, chunk, most_each))
        return sorted(found, key=lambda result: -result.uid)

    def newest(self, node: str, cache_keys: Sequence[str], most_each: int) -> list[Row]:
        """The index leads to the oldest result that is wanted, so no older one is visited."""
        sql = f"""
            SELECT {_RESULT} FROM (VALUES {",".join(["(?)"] * len(cache_keys))}) wanted
            CROSS JOIN results r
            WHERE r.node = ? AND r.run_hash = wanted.column1 AND r.uid >= coalesce((
                SELECT uid FROM results WHERE node = ? AND run_hash = wanted.column1
                ORDER BY uid DESC LIMIT 1 OFFSET ?), 0)"""
        return self.query(sql, [*cache_keys, node, node, most_each - 1])

    def history(self, node: str, key: str | None = None, limit: int = 100) -> list[Result]:
        where, values = ("", [node]) if key is None else ("AND key = ?", [node, key])
        sql = f"{select('results')} WHERE node = ? {where} ORDER BY uid DESC LIMIT ?"
        return rows.as_results(self.query(sql, [*values, limit]))

    def has_results(self, node: str) -> bool:
        return bool(self.query("SELECT 1 FROM heads WHERE node = ? LIMIT 1", [node]))

    # State and definitions

    def state(self, table: str, keys: Sequence[str] | None = None) -> dict[str, Json]:
        sql = "SELECT name, value FROM notes WHERE space = ?"
        if keys is None:
            return dict(self._read(rows.as_entries, sql, [table]))
        return dict(self._among(rows.as_entries, f"{sql} AND name IN", [table], keys))

    def lineages(self) -> dict[str, tuple[str, str]]:
        found = self.query("SELECT node, definition, location FROM definitions ORDER BY node, uid")
        return {node: (definition, location) for node, definition, location in found}

    def definitions(self, node: str) -> list[Definition]:
        sql = f"{select('definitions')} WHERE node = ? ORDER BY uid DESC"
        return list(map(Definition._make, self.query(sql, [node])))

    # Runs

    def runs(
        self, matching: RunFilter = _EVERY_RUN, limit: int | None = None, offset: int = 0
    ) -> list[RunRecord]:
        where, values = _where(matching)
        sql = f"{select('runs')} {where} ORDER BY started DESC LIMIT ? OFFSET ?"
        return self._read(rows.as_runs, sql, [*values, _most(limit), offset])

    def count_runs(self, matching: RunFilter = _EVERY_RUN) -> int:
        where, values = _where(matching)
        return int(self.query(f"SELECT count(*) FROM runs {where}", values)[0][0])

    def steps_of_run(
        self, run_id: str, limit: int | None = None, after: int | None = None
    ) -> list[StepRecord]:
        if after is None:
            which = "ORDER BY status <> 'failed', seq"
        else:
            which = f"AND seq > {int(after)} ORDER BY seq"
        sql = f"{select('steps')} WHERE run_id = ? {which} LIMIT ?"
        return self._read(rows.as_steps, sql, [run_id, _most(limit)])

    def steps_of_node(self, node: str, limit: int | None = None) -> list[StepRecord]:
        sql = f"{select('steps')} WHERE node = ? ORDER BY started DESC LIMIT ?"
        return self._read(rows.as_steps, sql, [node, _most(limit)])

    def logs(self, run_id: str, after: int = -1, limit: int | None = None) -> list[LogBlock]:
        sql = f"{select('logs')} WHERE run_id = ? AND seq > ? ORDER BY seq LIMIT ?"
        return list(map(LogBlock._make, self.query(sql, [run_id, after, _most(limit)])))

    # Maintenance, which no run needs to import

    @contextmanager
    def contents(self, exclusive: bool = False) -> Iterator[Contents]:
        from barca_store_sqlite.sql_maintenance import read_contents

        with self.transaction(reading=not exclusive):
            yield read_contents(self.revision(), self.salt, self.pages, self.explain)

    def remove(self, removal: Removal) -> None:
        from barca_store_sqlite.sql_maintenance import remove

        with self.transaction() as db, self.explaining():
            remove(db, removal)

    def replace(self, contents: Contents) -> None:
        from barca_store_sqlite.sql_maintenance import replace

        with self.transaction() as db, self.explaining():
            replace(db, contents)
        self.salt = contents.salt


def _statements(changes: Changes, revision: int) -> Iterator[tuple[str, Sequence[Row]]]:
    """Each statement of a commit, with the rows that it is for."""
    pins = [result for result in changes.pins.values() if result]
    # An earlier result that is current again may have just been collected: put it back.
    new = set(map(id, changes.results))
    revived = [result for result in (*changes.current, *pins) if id(result) not in new]
    keep = " ON CONFLICT DO NOTHING"
    yield insert("results") + keep, rows.result_rows(changes.results + revived)
    yield insert("steps") + keep, rows.step_rows(changes.steps)
    yield insert("logs") + keep, changes.logs
    yield insert("definitions") + keep, changes.definitions
    yield _put("runs", "run_id"), rows.run_rows(changes.runs)
    for table, results in ("heads", changes.current), ("pins", pins):
        yield _put(table, "node, key"), [(r.node, r.key, r.cache_key, r.uid) for r in results]
    lifted = [step for step, result in changes.pins.items() if result is None]
    yield "DELETE FROM pins WHERE node = ? AND key = ?", lifted
    kept: list[Row] = []
    dropped: list[Row] = []
    for table, entries in changes.state_changes(revision).items():
        kept += [(table, key, json.dumps(v)) for key, v in entries.items() if v is not None]
        dropped += [(table, key) for key, value in entries.items() if value is None]
    yield _put("notes", "space, name"), kept
    yield DROP_STATE, dropped


@cache
def _put(table: str, key: str) -> str:
    """Inserts a row, or replaces the one with that key. A key's columns come first."""
    others = COLUMNS[table].removeprefix(f"{key}, ").split(", ")
    updates = ", ".join([f"{column} = excluded.{column}" for column in others])
    return f"{insert(table)} ON CONFLICT ({key}) DO UPDATE SET {updates}"


def _where(matching: RunFilter) -> tuple[str, Row]:
    tests: list[str] = []
    values: list[str | float] = []
    for column, wanted in matching._asdict().items():
        if wanted is not None and column == "since":
            tests.append("started >= ?")
            values.append(wanted)
        elif wanted is not None and column == "text":
            like = "lower({}) LIKE lower(?) ESCAPE '!'".format
            found = map(like, ("job", "error", "failed_node"))
            tests.append(f"({' OR '.join(found)} OR (error IS NOT NULL AND {like('detail')}))")
            text = wanted.replace("!", "!!").replace("%", "!%").replace("_", "!_")
            values += [f"%{text}%"] * 3 + [f'%"failed": [%{json.dumps(text)[1:-1]}%]%']
        elif wanted is not None:
            tests.append(f"{column} IN ({marks(len(wanted)) or 'NULL'})")
            values += map(str, wanted)
    return f"WHERE {' AND '.join(tests)}" if tests else "", values


def _chunks(items: Sequence[str]) -> Iterator[Sequence[str]]:
    return (items[start : start + _CHUNK] for start in range(0, len(items), _CHUNK))


def _most(limit: int | None) -> int:
    return 2**62 if limit is None else limit


def _only_row(found: Iterable[Row]) -> Row:
    for row in list(found):
        return row
    raise Garbled("its table `meta` is empty")
