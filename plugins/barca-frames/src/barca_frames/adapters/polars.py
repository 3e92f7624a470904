"""polars does all of its reading and writing natively."""

from typing import Any

from barca import observe
from barca.values import reducers
from barca_frames.adapters.watch import argument, read, reads, watch, writing

_NO_PATH = ("clipboard", "database", "database_uri", "batches")


def _names(owner: Any, *prefixes: str) -> str:
    return " ".join(n for n in vars(owner) if n.startswith(prefixes) and not n.endswith(_NO_PATH))


def _write(arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    target = argument(arguments, options, 1, "file path target workbook")
    return writing(getattr(getattr(target, "_pl_partition_by", None), "base_path", target))


def _database(arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
    for given in (*arguments, *options.values()):
        if isinstance(given, str) and given.startswith("sqlite://"):
            path = given.removeprefix("sqlite://").partition("?")[0]
            # Drivers differ on whether a third slash starts an absolute path.
            for candidate in {path, path.removeprefix("/")} - {"", ":memory:", "/:memory:"}:
                observe.database(candidate)


def _sql(arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
    from barca_frames.sql_text import files, statements

    query = argument(arguments, options, 1, "query")
    for tokens in statements(query) if isinstance(query, str) else ():
        read([path for _, path in files(tokens, lambda _: None)])


def adapt(polars: Any) -> None:
    reducers[polars.LazyFrame] = lambda frame: (polars.DataFrame.lazy, (frame.collect(),))
    watch(polars, reads(0, "source"), _names(polars, "read_", "scan_"))
    watch(polars, _database, "read_database_uri scan_database")
    watch(polars.SQLContext, _sql, "execute")
    for frame in (polars.DataFrame, polars.LazyFrame):
        watch(frame, _write, _names(frame, "write_", "sink_"))
        watch(frame, reads(1, "source"), "deserialize")
