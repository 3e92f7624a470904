"""Which database files each DuckDB connection has open, so that its SQL can be reported on those."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import duckdb

from barca import observe
from barca_frames import sql_text
from barca_frames.adapters import turns
from barca_frames.adapters.watch import local_paths


class Databases:
    """Those of one connection, and of its cursors."""

    def __init__(self) -> None:
        self.files: dict[str, str] = {}  # By alias, and under "" the one that bare names are in.
        self.writable: set[str] = set()
        self.has_other_schema = False  # A bare name may be in any.

    def open(self, name: Any, alias: str | None, read_only: bool) -> str | None:
        """Report one that is about to be opened, and return its path if it is a file."""
        if not (path := database_file(name)):
            return None
        self.files[alias or os.path.basename(path).partition(".")[0].lower()] = path
        self.writable.update([path] * (not read_only))
        turns.opened.add(path)
        observe.sql("", {"": path})
        return path

    def report(self, tokens: Sequence[sql_text.Token], writes: bool) -> None:
        """Report a statement that is about to run."""
        words = [token.word for token in tokens]
        name = str(tokens[-1].value).lower()
        if words[0] == "use" and name.removesuffix(".main") in {*self.files, "memory"}:
            self.files.pop("", None)
            if path := self.files.get(name.removesuffix(".main")):
                self.files[""] = path
        elif words[0] == "use" or (words[0] == "set" and {"schema", "search_path"} & {*words[:3]}):
            self.has_other_schema = True
        elif words[0] == "detach":
            self.files.pop(name, None)
        elif self.has_other_schema or words[0] in ("call", "prepare", "execute"):
            for path in set(self.files.values()):
                observe.database(path, writes and path in self.writable)
        else:
            observe.sql(" ".join([token.source or "?" for token in tokens]), self.files)


_of_connection: WeakKeyDictionary[Any, Databases] = WeakKeyDictionary()
_default: list[Any] = []  # Unless its Python object is held, DuckDB makes a new one each time.


def of(connection: Any) -> Databases:
    if connection not in _of_connection:
        _of_connection[connection] = Databases()
        if connection is duckdb.default_connection():
            _default[:] = [connection]
    return _of_connection[connection]


def share(connection: Any, databases: Databases) -> None:
    _of_connection[connection] = databases


def with_files() -> list[Databases]:
    """A relation does not say which connection it is on, so it may be any of these."""
    return [databases for databases in set(_of_connection.values()) if databases.files]


def database_file(name: Any) -> str | None:
    """None for a database in memory, or on a server."""
    text = re.sub("^(duckdb|sqlite):", "", os.fsdecode(name))
    paths = [] if re.match(r":|\w{2,}:(?!/)", text) else local_paths(text)
    return os.path.abspath(paths[0]) if paths else None
