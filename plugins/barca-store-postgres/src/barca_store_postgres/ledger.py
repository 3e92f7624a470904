"""The kernel's SQL ledger on PostgreSQL, with claims as advisory locks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress

import psycopg

from barca.config import Config
from barca.errors import StorageError
from barca.storage.ledger import SqlLedger
from barca.storage.schema import FORMAT, TABLES
from barca_store_postgres.connection import Connection
from barca_store_postgres.migrations import migrate, stored_format
from barca_store_postgres.settings import MORE_LOCKS, Settings
from barca_store_postgres.suitability import require_unicode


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
            if found < FORMAT:
                migrate(connection, settings.place)
            if create:
                config.make_state()  # For the caches and the local artifacts.
            ledger = PostgresLedger(connection, settings)
            unless_opened.pop_all()
            return ledger
    except psycopg.Error as error:
        raise settings.explain(error) from None


class PostgresLedger(SqlLedger):
    begin = "BEGIN; LOCK TABLE meta IN EXCLUSIVE MODE"  # Readers are not held up.
    begin_reading = "BEGIN ISOLATION LEVEL REPEATABLE READ"
    connection: Connection

    def __init__(self, connection: Connection, settings: Settings) -> None:
        self.settings = settings
        self._outage: StorageError | None = None
        super().__init__(connection)
        # A server that is out of locks refuses all of its clients, so Barca stops short of that.
        self._most_claims: int = self.query(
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

    def size(self) -> int:
        sql = "SELECT sum(pg_total_relation_size(name::regclass)) FROM unnest(?::text[]) AS name"
        return int(self.query(sql, [list(TABLES)])[0][0])

    def claim(self, names: Sequence[str]) -> list[bool]:
        """A session can take its own lock again, so `claimed` keeps its threads apart."""
        with self.lock:
            free = [name for name in dict.fromkeys(names) if name not in self.claimed]
            if len(self.claimed) + len(free) > self._most_claims:
                raise StorageError(
                    f"{self.settings.place} has room for only {self._most_claims:,} claims",
                    MORE_LOCKS,
                )
            try:
                answers = self._for_each("pg_try_advisory_lock", free)
            except BaseException:
                self.connection.close()  # It may hold some of them, and nobody knows which.
                raise
            taken = {name for name, got in zip(free, answers, strict=True) if got}
            self.claimed |= taken
            first = {name: place for place, name in reversed(list(enumerate(names)))}
            return [name in taken and first[name] == place for place, name in enumerate(names)]

    def release(self, names: Iterable[str]) -> None:
        with self.lock:
            held = self.claimed.intersection(names)
            self.claimed -= held
            with suppress(StorageError):  # A session that has ended holds nothing.
                self._for_each("pg_advisory_unlock", list(held))

    def _for_each(self, function: str, names: list[str]) -> list[bool]:
        if not names:
            return []
        keys = f"{{{','.join(str(self.connection.lock_key(name)) for name in names)}}}"
        rows = self.query(f"SELECT {function}(key) FROM unnest(?::bigint[]) AS key", [keys])
        return [row[0] for row in rows]
