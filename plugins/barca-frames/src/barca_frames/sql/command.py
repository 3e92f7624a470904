"""One query, in a DuckDB that can reach no file."""

from __future__ import annotations

import re
from argparse import ArgumentParser, Namespace
from importlib.util import find_spec
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from barca import console
from barca.errors import UsageError, did_you_mean
from barca.runs import Request
from barca_views.jsonable import distinct, jsonable

if TYPE_CHECKING:
    from barca import Kernel
    from barca_frames.sql.views import Catalog

_READING = ("SELECT", "EXPLAIN", "PRAGMA", "MULTI")  # A PIVOT is several statements to DuckDB.
_DEFAULT_LIMIT = 100


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("query", help="one DuckDB query; each node with a result is a view")
    console.add_paths(parser)
    console.add_limit(parser)
    examples = {
        '"select * from orders"': "the first 100 rows of the result of orders",
        '"show tables"': "the views that there are",
    }
    console.add_examples(parser, examples)


def _answer(connection: Any, query: str, limit: int | None) -> dict[str, Any]:
    relation = connection.sql(query)
    if relation is None:
        return {"columns": [], "rows": [], "total": 0, "truncated": False}
    from barca_frames.libraries.duckdb import batches_of

    columns = distinct(relation.columns, "_1")
    rows: list[Any] = []
    total = 0
    for batch in batches_of(relation)[0]:
        total += batch.num_rows
        wanted = batch.slice(0, None if limit is None else limit - len(rows))
        cells = [jsonable(column.to_pylist(), str) for column in wanted.columns]
        rows += [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]
    answer = {"columns": columns, "rows": rows, "total": total, "truncated": len(rows) < total}
    return {**answer, "hint": "pass --limit N or --all for more"} if len(rows) < total else answer


def _refusal(error: Exception, catalog: Catalog | None) -> UsageError:
    text, names = str(error).strip(), sorted(catalog.nodes) if catalog else []
    missing = re.search(r'Table with name "?(.*?)"? does not exist', text)
    if catalog and missing and (problem := catalog.problems.get(missing[1].lower())):
        return problem
    if "Permission Error" in text:
        return UsageError(text, "`barca sql` reads results only. To export one, give it a @sink.")
    views = f"The views are: {', '.join(names[:50]) or '(none)'}." if catalog else ""
    if missing:
        return UsageError(
            f"no view is named '{missing[1]}'", did_you_mean(missing[1], names) + views
        )
    return UsageError(text, f"Correct the query. {views}".strip())


def _query(kernel: Kernel, arguments: Namespace, scratch: str) -> dict[str, Any]:
    import duckdb
    import pyarrow as pa

    from barca_frames.sql.views import Catalog

    settings = (
        "python_enable_replacements",
        "autoinstall_known_extensions",
        "autoload_known_extensions",
    )
    catalog = None
    with duckdb.connect(
        config={**dict.fromkeys(settings, False), "temp_directory": scratch}
    ) as connection:
        try:
            with duckdb.connect(config={"enable_external_access": False}) as parser:
                kinds = [s.type.name for s in parser.extract_statements(arguments.query)]
            if len(kinds) != 1 or kinds[0] not in _READING:
                raise UsageError(
                    f"`barca sql` runs one query, and this is: {', '.join(kinds) or 'empty'}",
                    "Write one SELECT. To change a result, change its step; to export it, use @sink.",
                )
            report = kernel.execute(Request(command="status", paths=arguments.paths))
            catalog = Catalog(kernel, report, connection, scratch)
            catalog.create_views(arguments.query)
            connection.execute("set enable_external_access = false; set lock_configuration = true")
            limit = _DEFAULT_LIMIT if arguments.limit is None else arguments.limit
            answer = _answer(connection, arguments.query, None if arguments.all else limit)
        except (duckdb.Error, pa.ArrowException, OSError, OverflowError, UnicodeError) as error:
            raise _refusal(error, catalog) from None
    return {**answer, "warnings": catalog.warnings}


def run(kernel: Kernel, arguments: Namespace) -> int:
    if not find_spec("duckdb"):
        raise UsageError("`barca sql` needs DuckDB", "Install the package duckdb.")
    with TemporaryDirectory(prefix="barca-sql-") as scratch:
        answer = _query(kernel, arguments, scratch)
    for warning in answer["warnings"]:
        console.note(warning["message"])
    if arguments.json:
        console.print_json(answer)
        return 0
    rows = [
        ["NULL" if cell is None else str(cell) or " " for cell in row.values()]
        for row in answer["rows"]
    ]
    console.print_table(answer["columns"], rows)
    if answer["truncated"]:
        print(f"\n{len(rows)} of {answer['total']} rows; {answer['hint']}")
    return 0
