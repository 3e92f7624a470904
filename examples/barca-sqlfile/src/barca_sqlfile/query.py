"""Running a `.sql` file in a worker, on a database in memory."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from barca.errors import StepFailed
from barca_sqlfile.script import Table, tables_of

Rows = list[dict[str, Any]]
COMMENTS = re.compile(r"(?:\s|--.*|/\*(?s:.*?)\*/)*")


class Statement(NamedTuple):
    sql: str
    line: int


def run(file: str, text: str, /, **inputs: Rows) -> Rows:
    rows: Rows = []
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
        for table in tables_of(file, text):
            with failing_at(file, table.line):
                load(database, table, inputs[table.name])
        for statement in statements_of(text):
            with failing_at(file, statement.line):
                rows = fetch(database.execute(statement.sql))
    return rows


def load(database: sqlite3.Connection, table: Table, rows: Rows) -> None:
    try:
        values = [[row[column] for column in table.columns] for row in rows]
    except (KeyError, TypeError):
        raise ValueError(f"{table.name} is not a list of dicts with {table.columns}") from None
    columns = ", ".join(f'"{column}"' for column in table.columns)
    marks = ", ".join("?" for _ in table.columns)
    database.execute(f'create table "{table.name}" ({columns})')
    database.executemany(f'insert into "{table.name}" values ({marks})', values)


def fetch(cursor: sqlite3.Cursor) -> Rows:
    names = [name for name, *_ in cursor.description or ()]
    if len(set(names)) < len(names):
        raise ValueError(f"two of the columns {names} have one name")
    return [dict(zip(names, row, strict=True)) for row in cursor]


def statements_of(text: str) -> Iterator[Statement]:
    """SQLite does not tell Python where an error is, so each statement is run alone."""
    start = 0
    for end in (*(found.end() for found in re.finditer(";", text)), len(text)):
        if end == len(text) or sqlite3.complete_statement(text[start:end]):
            comments = COMMENTS.match(text, start, end)
            assert comments  # The pattern matches an empty text too.
            if (sql := text[comments.end() : end]).strip(";"):
                yield Statement(sql, text.count("\n", 0, comments.end()) + 1)
            start = end


@contextmanager
def failing_at(file: str, line: int) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, ValueError, OverflowError) as error:
        raise StepFailed(f"{file}:{line}: {error}", f"Correct {file}, or its inputs.") from None
