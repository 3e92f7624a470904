"""Brings a schema up to this version's format. Several machines may try at once."""

from __future__ import annotations

from psycopg.sql import SQL, Identifier

from barca_store_postgres.connection import Connection
from barca_store_sqlite.rows import readable

# The migrations are declared once, for SQLite. That orders text by its bytes, as "C" does.
_DIALECT = {
    '" TEXT': '" TEXT COLLATE "C"',
    '" INTEGER': '" BIGINT',
    '" REAL': '" DOUBLE PRECISION',
    '" BLOB': '" BYTEA',
    " WITHOUT ROWID": "",
}


def stored_format(connection: Connection, place: str) -> int:
    """0 where there is no ledger yet."""
    listed = "SELECT 1 FROM pg_tables WHERE schemaname = ? AND tablename = 'barca_migrations'"
    if not connection.execute(listed, [connection.schema]).fetchall():
        return 0
    found = len(connection.execute("SELECT name FROM barca_migrations").fetchall())
    return readable(found, place)


def migrate(connection: Connection, place: str) -> None:
    """On an error, close the connection: that undoes the changes and frees the lock."""
    from barca_store_sqlite import conversions
    from barca_store_sqlite.migrations import declarations

    declared = list(enumerate(declarations().items(), 1))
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
        for format, (name, statements) in declared[done:]:
            for statement in statements:
                for theirs, ours in _DIALECT.items():
                    statement = statement.replace(theirs, ours)
                connection.execute(statement)
            if convert := conversions.BY_FORMAT.get(format):
                convert(connection)
            connection.execute("INSERT INTO barca_migrations VALUES (?)", [name])
        conversions.add_salt(connection)
    connection.execute("SELECT pg_advisory_unlock(?)", lock)
