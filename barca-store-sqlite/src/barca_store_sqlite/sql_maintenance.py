"""`barca.protocols.Maintenance` in SQL. Each function here runs inside a transaction."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

from barca.maintenance import Contents, Removal, ResultId, StateEntry, Stream
from barca.records import SUMMARIES, Definition, LogBlock
from barca_store_sqlite import rows
from barca_store_sqlite.rows import DROP_STATE, PAGE, RAISE_REVISION, Row, insert, select

if TYPE_CHECKING:
    from barca_store_sqlite.rows import Connection

T = TypeVar("T")
Convert = Callable[[list[Row]], Iterable[T]]


def read_contents(
    revision: int,
    salt: str,
    pages: Callable[[str], Iterator[list[Row]]],
    explain: Callable[[Exception], Exception],
) -> Contents:
    def read(table: str, convert: Convert[T]) -> Iterator[T]:
        try:
            for page in pages(select(table)):
                yield from convert(page)
        except Exception as error:  # Here, or a ledger that they are copied to would be blamed.
            raise explain(error) from error

    def records(table: str, convert: Convert[T]) -> Iterable[T]:
        return Stream(partial(read, table, convert))

    return Contents(
        salt,
        revision,
        results=records("results", rows.as_results),
        current=records("heads", lambda page: map(ResultId._make, page)),
        pins=records("pins", lambda page: map(ResultId._make, page)),
        runs=records("runs", rows.as_runs),
        steps=records("steps", rows.as_steps),
        logs=records("logs", lambda page: map(LogBlock._make, page)),
        definitions=records("definitions", lambda page: map(Definition._make, page)),
        state=records("notes", lambda page: map(StateEntry._make, page)),
    )


def replace(db: Connection, contents: Contents) -> None:
    def fill(table: str, records: Iterable[T], convert: Callable[[list[T]], Iterable[Row]]) -> None:
        db.execute(f"DELETE FROM {table}")
        remaining = iter(records)
        while page := list(islice(remaining, PAGE)):
            db.executemany(insert(table), convert(page))

    db.execute("UPDATE meta SET salt = ?, revision = ?", (contents.salt, contents.revision))
    fill("results", contents.results, rows.result_rows)
    fill("heads", contents.current, iter)
    fill("pins", contents.pins, iter)
    fill("runs", contents.runs, rows.run_rows)
    fill("steps", contents.steps, rows.step_rows)
    fill("logs", contents.logs, iter)
    fill("definitions", contents.definitions, iter)
    fill("notes", contents.state, iter)


def remove(db: Connection, removal: Removal) -> None:
    _remove_results(db, removal.results)
    for table in ("logs", "steps", "runs"):
        db.executemany(f"DELETE FROM {table} WHERE run_id = ?", [(id,) for id in removal.runs])
    db.executemany(
        "DELETE FROM definitions WHERE node = ? AND uid = ? AND definition = ? AND location = ?",
        [(old.node, old.uid, old.definition, old.location) for old in removal.definitions],
    )
    db.executemany(DROP_STATE, [(entry.table, entry.key) for entry in removal.state])


def _remove_results(db: Connection, ids: Iterable[ResultId]) -> None:
    by_node: dict[str, list[ResultId]] = {}
    for id in ids:
        by_node.setdefault(id.node, []).append(id)
    where = "WHERE node = ? AND key = ? AND run_hash = ? AND uid = ?"
    changed = []  # The nodes that have lost a current result or a pin.
    for node, of_node in by_node.items():
        db.executemany(f"DELETE FROM results {where}", of_node)
        current = db.executemany(f"DELETE FROM heads {where}", of_node).rowcount
        pinned = db.executemany(f"DELETE FROM pins {where}", of_node).rowcount
        if current or pinned:
            changed.append((SUMMARIES.name, node))
    if changed:
        db.executemany(DROP_STATE, changed)
        db.execute(RAISE_REVISION)
