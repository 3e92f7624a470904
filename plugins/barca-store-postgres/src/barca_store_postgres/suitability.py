"""Refuses the servers on which a ledger would seem to work at first, and fail later."""

from __future__ import annotations

import select
from typing import Any

import psycopg

from barca.errors import StorageError
from barca_store_postgres.settings import OWN_SESSION, USE_UTF8, Settings

_POOLER_PATIENCE_MS = 1000


def require_own_session(driver: psycopg.Connection[Any], settings: Settings) -> None:
    """Leases and settings belong to a session, so nothing may be set before this has passed.

    A pooler in transaction mode either moves a client between sessions, or lends the session that
    a client has just used to the next one.
    """
    first = _session_of(driver)
    if first == driver.info.backend_pid:  # A pooler would have made up the number it announced.
        return
    with psycopg.connect(**settings.parameters, autocommit=True) as other:
        is_own = (
            _session_of(driver) == first
            and _session_of(other, _POOLER_PATIENCE_MS) != first
            and _session_of(driver) == first
        )
        other.close()  # Without waiting for an answer that has not come.
    if not is_own:
        raise StorageError(
            f"cannot use {settings.place}: a pooler in transaction or statement mode shares its "
            "sessions between clients",
            OWN_SESSION,
        )


def _session_of(driver: psycopg.Connection[Any], patience_ms: int | None = None) -> int | None:
    """The server's process id. None if it is not told in time, as when a pool has none to spare."""
    driver.pgconn.send_query(b"SELECT pg_backend_pid()")
    answer = select.poll()
    answer.register(driver, select.POLLIN)
    if not answer.poll(patience_ms):
        return None
    result, *_ = iter(driver.pgconn.get_result, None)
    if result.error_message:
        raise psycopg.OperationalError(result.error_message.decode(errors="replace"))
    return int(result.get_value(0, 0) or 0)


def require_unicode(driver: psycopg.Connection[Any], settings: Settings) -> None:
    encoding = driver.execute("SHOW server_encoding").fetchall()[0][0]
    if encoding not in ("UTF8", "SQL_ASCII"):  # The second stores any bytes as they are.
        raise StorageError(
            f"cannot use {settings.place}: the database's encoding is {encoding}, "
            "which cannot hold every name and log line",
            USE_UTF8,
        )
