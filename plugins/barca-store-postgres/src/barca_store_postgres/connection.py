"""A psycopg connection in the shape that `SqlLedger` expects."""

from __future__ import annotations

import select
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import psycopg
from psycopg.sql import SQL, Identifier

from barca.digests import digest
from barca_store_postgres.settings import Settings
from barca_store_postgres.suitability import require_own_session
from barca_store_sqlite.rows import Row

# The keepalives make the server drop the leases of a machine that vanished.
_SESSION = SQL(
    "SET search_path = {}; SET idle_session_timeout = 0; "
    "SET default_transaction_isolation = 'read committed'; "
    "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3"
)


@lru_cache(maxsize=256)
def _numbered(sql: str) -> str:
    first, *rest = sql.split("?")
    return first + "".join(f"${number}{text}" for number, text in enumerate(rest, 1))


class Connection:
    """One session in one schema. It never reconnects, since its leases would be gone."""

    def __init__(self, settings: Settings) -> None:
        self.schema = settings.schema
        self.driver = psycopg.connect(
            **settings.parameters, autocommit=True, cursor_factory=psycopg.RawCursor
        )
        try:
            require_own_session(self.driver, settings)
            self.driver.execute(_SESSION.format(Identifier(self.schema)))
        except BaseException:
            self.close()
            raise

    def execute(self, sql: str, values: Row = ()) -> psycopg.Cursor[Any]:
        return self.driver.execute(_numbered(sql), values or None)

    def executemany(self, sql: str, rows: Iterable[Row]) -> psycopg.Cursor[Any]:
        cursor = self.driver.cursor()
        cursor.executemany(_numbered(sql), rows)
        return cursor

    def lock_key(self, name: str) -> int:
        """Advisory locks are shared by a whole database, so the schema is part of the key."""
        return int(digest(self.schema, name)[:15], 16)

    def is_sound(self) -> bool:
        """The server sends an idle session nothing but its notice of termination."""
        if self.driver.closed:
            return False
        watch = select.poll()
        watch.register(self.driver, select.POLLIN)
        return not watch.poll(0)

    def close(self) -> None:
        self.driver.close()
