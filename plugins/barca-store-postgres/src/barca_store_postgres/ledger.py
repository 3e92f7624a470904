"""The SQL ledger on PostgreSQL, with leases as advisory locks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from itertools import count

import psycopg

from barca.config import Config
from barca.errors import StorageError
from barca_store_postgres.connection import Connection
from barca_store_postgres.migrations import migrate, stored_format
from barca_store_postgres.settings import MORE_LOCKS, Settings
from barca_store_postgres.suitability import require_unicode
from barca_store_sqlite.rows import COLUMNS, FORMAT, PAGE, Row, too_old
from barca_store_sqlite.sql_ledger import SqlLedger


def open_ledger(config: Config, create: bool) -> PostgresLedger | None:
    settings = Settings(config)
    try:
        with ExitStack() as unless_opened:
            connection = Connection(settings)
            unless_opened.callback(connection.close)
            found = stored_format(connection, settings.place)
            if not found and not create:
                return None
            if not found:  # A ledger that is there already has to open, if only to be moved.
                require_unicode(connection.driver, settings)
            if config.is_read_only:
                if found < FORMAT:
                    raise too_old(settings.place)
                connection.execute("SET default_transaction_read_only = on")
            elif found < FORMAT:
                migrate(connection, settings.place)
            if create:
                config.make_state()  # For the caches and the local artifacts.
            ledger = PostgresLedger(connection, settings)
            unless_opened.pop_all()
            return ledger
    except (psycopg.Error, OSError) as error:
        raise settings.explain(error) from None


class PostgresLedger(SqlLedger):
    begin = "BEGIN; LOCK TABLE meta IN EXCLUSIVE MODE"  # Readers are not held up.
    begin_reading = "BEGIN ISOLATION LEVEL REPEATABLE READ"
    connection: Connection

    def __init__(self, connection: Connection, settings: Settings) -> None:
        self.settings = settings
        self._outage: StorageError | None = None
        self._held: set[str] = set()
        self._cursors = count()
        super().__init__(connection)
        # A server that is out of locks refuses all of its clients, so Barca stops short of that.
        self._most_leases: int = self.query(
            "SELECT current_setting('max_locks_per_transaction')::int"
            " * current_setting('max_connections')::int"
        )[0][0]

    def explain(self, error: Exception) -> Exception:
        """After an outage, every call fails with its first cause."""
        problem = self._outage or self.settings.explain(error)
        if self.connection.driver.closed:
            self._outage = problem
        return problem

    def is_attached(self) -> bool:
        with self.lock:
            return self.connection.is_sound()

    def identity(self) -> str:
        return self._identity

    @cached_property
    def _identity(self) -> str:
        """Not the URL, since each machine may reach the server by another name."""
        ((database, may_ask),) = self.query(
            "SELECT current_database(), has_function_privilege('pg_control_system()', 'EXECUTE')"
        )
        sql = "SELECT system_identifier FROM pg_control_system()"
        server = self.query(sql)[0][0] if may_ask else self.salt
        return f"{server} {database} {self.settings.schema}"

    def newest(self, node: str, cache_keys: Sequence[str], most_each: int) -> list[Row]:
        """With LATERAL, the planner uses the index even for a table that it has no figures on."""
        sql = f"""
            SELECT r.* FROM unnest(?::text[]) AS wanted, LATERAL (
                SELECT {COLUMNS["results"]} FROM results WHERE node = ? AND run_hash = wanted
                ORDER BY uid DESC LIMIT ?) AS r"""
        return self.query(sql, [list(cache_keys), node, most_each])

    def pages(self, sql: str) -> Iterator[list[Row]]:
        """The driver would fetch all of the rows at once. The cursor ends with the transaction."""
        name = f"pages_{next(self._cursors)}"
        self.connection.execute(f"DECLARE {name} CURSOR FOR {sql}")
        while page := self.connection.execute(f"FETCH {PAGE} FROM {name}").fetchall():
            yield page

    def check(self) -> None:
        """The server looks after its own files."""

    def compact(self) -> None:
        """Its autovacuum does that."""

    def size(self) -> int:
        sql = "SELECT sum(pg_total_relation_size(name::regclass)) FROM unnest(?::text[]) AS name"
        return int(self.query(sql, [list(COLUMNS)])[0][0])

    def acquire(self, names: Sequence[str]) -> list[bool]:
        """A session can take its own lock again, so `_held` keeps its threads apart."""
        with self.lock:
            free = [name for name in dict.fromkeys(names) if name not in self._held]
            if len(self._held) + len(free) > self._most_leases:
                raise StorageError(
                    f"{self.settings.place} has room for only {self._most_leases:,} leases",
                    MORE_LOCKS,
                )
            try:
                answers = self._for_each("pg_try_advisory_lock", free)
            except BaseException:
                self.connection.close()  # It may hold some of them, and nobody knows which.
                raise
            taken = {name for name, got in zip(free, answers, strict=True) if got}
            self._held |= taken
            first = {name: place for place, name in reversed(list(enumerate(names)))}
            return [name in taken and first[name] == place for place, name in enumerate(names)]

    def release(self, names: Iterable[str]) -> None:
        with self.lock:
            held = self._held.intersection(names)
            self._held -= held
            with suppress(StorageError):  # A session that has ended holds nothing.
                self._for_each("pg_advisory_unlock", list(held))

    def _for_each(self, function: str, names: list[str]) -> list[bool]:
        if not names:
            return []
        keys = f"{{{','.join(str(self.connection.lock_key(name)) for name in names)}}}"
        rows = self.query(f"SELECT {function}(key) FROM unnest(?::bigint[]) AS key", [keys])
        return [row[0] for row in rows]
