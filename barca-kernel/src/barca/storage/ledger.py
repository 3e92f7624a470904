"""The `Ledger` protocol in portable SQL. A store supplies the connection and the claims."""

from __future__ import annotations

import json
from _thread import RLock
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from barca.errors import StorageError
from barca.records import Changes, Result

Row = dict[str, Any]
_CHUNK = 900  # Well under any database's limit on bound variables.
_HEADS = (
    "SELECT r.* FROM heads h CROSS JOIN results r "
    "WHERE r.node = h.node AND r.run_hash = h.run_hash AND r.uid = h.uid AND "
)
_PUT_NOTE = "INSERT INTO notes VALUES (?,?,?) ON CONFLICT (space, name) DO UPDATE SET value = excluded.value"
_DROP_NOTE = "DELETE FROM notes WHERE space = ? AND name = ?"


def _marks(count: int) -> str:
    return ",".join("?" * count)


def _most(limit: int | None) -> int:
    return 2**62 if limit is None else limit


def _results(rows: list[Any]) -> list[Result]:
    return [tuple.__new__(Result, row) for row in rows]


def _put_run(db: Any, run: Row) -> None:
    """Only a row that says when its run started can begin one. A later part of a row must not bring
    back a run that `restore` or `gc` has removed meanwhile."""
    updates, values = ", ".join(f"{column} = ?" for column in run), list(run.values())
    if "started" in run:
        insert = f"INSERT INTO runs ({', '.join(run)}) VALUES ({_marks(len(run))})"
        db.execute(f"{insert} ON CONFLICT (run_id) DO UPDATE SET {updates}", values * 2)
    else:
        db.execute(f"UPDATE runs SET {updates} WHERE run_id = ?", [*values, run["run_id"]])


class DamagedLedger(StorageError):
    """`set_aside` moves the ledger away, so that the next one starts empty, and says where to."""

    set_aside: Callable[[], str]


class SqlLedger:
    """`connection` is in autocommit mode, and has `execute` and `executemany` with `?` marks."""

    begin = "BEGIN IMMEDIATE"  # Must keep other writers out until the commit.
    begin_reading: str | None = None  # Gives one steady view, and keeps no writer waiting.

    def __init__(self, connection: Any) -> None:
        self.connection = connection
        self.lock = RLock()
        self.claimed: set[str] = set()
        self.salt: str = self.query("SELECT salt FROM meta")[0][0]

    def explain(self, error: Exception) -> Exception:
        """What to raise in place of a driver's error."""
        return StorageError(f"the ledger failed: {error}", "Run `barca doctor`.")

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        with self.lock:
            try:
                return self.connection.execute(sql, values).fetchall()  # type: ignore[no-any-return]
            except Exception as error:
                raise self.explain(error) from error

    def rows(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        with self.lock:
            try:
                cursor = self.connection.execute(sql, values)
                names = [column[0] for column in cursor.description]
                return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]
            except Exception as error:
                raise self.explain(error) from error

    def among(self, sql: str, values: Sequence[Any], choices: Sequence[Any]) -> list[Any]:
        """The rows of a query that ends in `IN`."""
        chunks = (choices[start : start + _CHUNK] for start in range(0, len(choices), _CHUNK))
        return [r for c in chunks for r in self.query(f"{sql} ({_marks(len(c))})", [*values, *c])]

    def start(self, begin: str) -> None:
        """Begin a transaction, waiting for other writers."""
        self.connection.execute(begin)

    @contextmanager
    def transaction(self, reading: bool = False) -> Iterator[Any]:
        with self.lock:
            try:
                self.start((reading and self.begin_reading) or self.begin)
                yield self.connection
                self.connection.execute("COMMIT")
            except BaseException as error:
                with suppress(Exception):
                    self.connection.execute("ROLLBACK")
                if isinstance(error, Exception) and not isinstance(error, StorageError):
                    raise self.explain(error) from error
                raise

    def is_attached(self) -> bool:
        return True

    def revision(self) -> int:
        # A restore changes the salt, and every run asks for the revision first.
        revision, self.salt = self.query("SELECT revision, salt FROM meta")[0]
        return int(revision)

    def size(self) -> int:
        """The bytes that it takes up, if that is known."""
        return 0

    def check(self) -> None:
        """Read all of it, and raise `StorageError` if it is damaged."""

    def compact(self) -> None:
        """Give back the space of deleted rows."""

    def commit(self, changes: Changes) -> int | None:
        """Applying the same changes twice does no harm, so an interrupted commit can be retried."""
        with self.transaction() as db:
            before = self.revision() if changes.heads or changes.seals else None
            # An earlier result that is current again may have just been collected: put it back.
            new = set(map(id, changes.results))
            revived = [head for head in changes.heads if id(head) not in new]
            for table in ("results", "steps", "logs", "definitions"):
                if rows := getattr(changes, table) + (revived if table == "results" else []):
                    marks = _marks(len(rows[0]))
                    db.executemany(
                        f"INSERT INTO {table} VALUES ({marks}) ON CONFLICT DO NOTHING", rows
                    )
            for run in changes.runs:
                _put_run(db, run)
            notes = dict(changes.notes)
            if changes.heads:
                db.executemany(
                    "INSERT INTO heads VALUES (?,?,?,?) ON CONFLICT (node, key) "
                    "DO UPDATE SET run_hash = excluded.run_hash, uid = excluded.uid",
                    [head[:4] for head in changes.heads],
                )
                db.execute("UPDATE meta SET revision = revision + 1")
                notes.update({("seal", head.node): None for head in changes.heads if head.key})
            if before == changes.revision:
                notes.update({("seal", node): seal for node, seal in changes.seals.items()})
            if kept := [
                (*name, json.dumps(value)) for name, value in notes.items() if value is not None
            ]:
                db.executemany(_PUT_NOTE, kept)
            if dropped := [name for name, value in notes.items() if value is None]:
                db.executemany(_DROP_NOTE, dropped)
        return before if changes.heads else None

    def heads(self, nodes: Sequence[str], keys: Sequence[str] | None = None) -> list[Result]:
        if keys is None:
            return _results(self.among(_HEADS + "h.node IN", (), nodes))
        sql = _HEADS + "h.node = ? AND h.key IN"
        return _results([row for node in nodes for row in self.among(sql, [node], keys)])

    def results(self, node: str, run_hashes: Sequence[str]) -> list[Result]:
        rows = self.among(
            "SELECT * FROM results WHERE node = ? AND run_hash IN", [node], run_hashes
        )
        return sorted(_results(rows), key=lambda result: -result.uid)

    def materializations(self, node: str, key: str | None = None, limit: int = 100) -> list[Result]:
        where, values = (
            ("node = ?", [node]) if key is None else ("node = ? AND key = ?", [node, key])
        )
        sql = f"SELECT * FROM results WHERE {where} ORDER BY uid DESC LIMIT {int(limit)}"
        return _results(self.query(sql, values))

    def has_results(self, node: str) -> bool:
        return bool(self.query("SELECT 1 FROM heads WHERE node = ? LIMIT 1", [node]))

    def notes(self, space: str, names: Sequence[str] | None = None) -> dict[str, Any]:
        sql = "SELECT name, value FROM notes WHERE space = ?"
        rows = (
            self.query(sql, [space])
            if names is None
            else self.among(sql + " AND name IN", [space], names)
        )
        return {name: json.loads(value) for name, value in rows}

    def lineages(self) -> dict[str, tuple[str, str]]:
        rows = self.query("SELECT node, definition, location FROM definitions ORDER BY node, uid")
        return {node: (definition, location) for node, definition, location in rows}

    def definitions(self, node: str) -> list[Row]:
        return self.rows("SELECT * FROM definitions WHERE node = ? ORDER BY uid DESC", [node])

    def _filter(self, filters: dict[str, Any]) -> tuple[str, list[Any]]:
        tests, values = ["1 = 1"], []
        for column, wanted in filters.items():
            if column == "since":
                tests.append("started >= ?")
                values.append(wanted)
            elif column.isidentifier():
                tests.append(f"{column} IN ({_marks(len(wanted)) or 'NULL'})")
                values += wanted
        return " AND ".join(tests), values

    def runs(self, limit: int | None = None, offset: int = 0, **filters: Any) -> list[Row]:
        where, values = self._filter(filters)
        sql = f"SELECT * FROM runs WHERE {where} ORDER BY started DESC LIMIT ? OFFSET ?"
        return self.rows(sql, [*values, _most(limit), offset])

    def count_runs(self, **filters: Any) -> int:
        where, values = self._filter(filters)
        sql = f"SELECT count(*) FROM runs WHERE {where}" if filters else "SELECT count(*) FROM runs"
        return int(self.query(sql, values)[0][0])

    def steps(
        self,
        *,
        run_id: str = "",
        node: str = "",
        limit: int | None = None,
        after: int | None = None,
    ) -> list[Row]:
        if not run_id:
            where = "node = ? ORDER BY started DESC"
        elif after is None:
            where = "run_id = ? ORDER BY status <> 'failed', seq"
        else:
            where = f"run_id = ? AND seq > {int(after)} ORDER BY seq"
        sql = f"SELECT * FROM steps WHERE {where} LIMIT ?"
        return self.rows(sql, [run_id or node, _most(limit)])

    def logs(self, run_id: str, after: int = -1, limit: int | None = None) -> list[Row]:
        sql = "SELECT * FROM logs WHERE run_id = ? AND seq > ? ORDER BY seq LIMIT ?"
        return self.rows(sql, [run_id, after, _most(limit)])

    def claim(self, names: Sequence[str]) -> list[bool]:
        """Against this ledger's other threads only. A store that processes share overrides it."""
        with self.lock:
            granted = []
            for name in names:
                granted.append(name not in self.claimed)
                self.claimed.add(name)
            return granted

    def release(self, names: Iterable[str]) -> None:
        with self.lock:
            self.claimed.difference_update(names)

    def close(self) -> None:
        with self.lock:
            self.connection.close()
