"""Brings a schema up to this version's format. Several machines may try at once."""

from __future__ import annotations

from psycopg.sql import SQL, Identifier

from barca.storage.schema import MIGRATIONS, new_salt, readable
from barca_store_postgres.connection import Connection

# SQLite orders text by its bytes, and so does the collation "C".
_DIALECT = {" BLOB": " BYTEA", " WITHOUT ROWID": "", " TEXT": ' TEXT COLLATE "C"'}


def stored_format(connection: Connection, place: str) -> int:
    """0 where there is no ledger yet."""
    listed = "SELECT 1 FROM pg_tables WHERE schemaname = ? AND tablename = 'barca_migrations'"
    if not connection.execute(listed, [connection.schema]).fetchall():
        return 0
    found = len(connection.execute("SELECT name FROM barca_migrations").fetchall())
    return readable(found, place)


def migrate(connection: Connection, place: str) -> None:
    """On an error, close the connection: that undoes the changes and frees the lock."""
    # Taken before the transaction, which then sees the tables that the last holder made.
    lock = [connection.lock_key("migration")]
    connection.execute("SELECT pg_advisory_lock(?)", lock)
    with connection.driver.transaction():
        done = stored_format(connection, place)
        # Even IF NOT EXISTS takes a privilege that a role with a ready schema may lack.
        if connection.execute("SELECT current_schema()").fetchall() == [(None,)]:
            connection.driver.execute(SQL("CREATE SCHEMA {}").format(Identifier(connection.schema)))
        if not done:
            connection.execute("CREATE TABLE barca_migrations (name TEXT PRIMARY KEY)")
        for name, statements in list(MIGRATIONS.items())[done:]:
            for statement in statements:
                for theirs, ours in _DIALECT.items():
                    statement = statement.replace(theirs, ours)
                connection.execute(statement)
            connection.execute("INSERT INTO barca_migrations VALUES (?)", [name])
        connection.execute(*new_salt())
    connection.execute("SELECT pg_advisory_unlock(?)", lock)
