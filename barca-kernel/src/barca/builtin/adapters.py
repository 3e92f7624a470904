"""Makes libraries report the reads that no audit event shows."""

from __future__ import annotations

import os
import re
from functools import wraps
from typing import Any

from barca import observe


def _database_file(name: Any, uri: bool) -> str | None:
    text = os.fsdecode(name)
    if uri and text.startswith("file:"):
        from urllib.parse import unquote, urlsplit

        text = "" if "mode=memory" in text else unquote(urlsplit(text).path)
    return os.path.abspath(text) if text not in ("", ":memory:") else None


def sqlite3(module: Any) -> None:
    """SQLite asks an authorizer about each statement, which shows whether the step writes."""
    original = module.connect
    reading = {
        getattr(module, f"SQLITE_{name}") for name in ("READ", "SELECT", "FUNCTION", "RECURSIVE")
    }

    @wraps(original)
    def connect(database: Any, *arguments: Any, **options: Any) -> Any:
        if not observe.observer or observe.paused.get():
            return original(database, *arguments, **options)
        files = list(filter(None, [_database_file(database, options.get("uri", False))]))
        for file in files:
            observe.database(file, writes=not os.path.exists(file))

        def attach(name: Any) -> None:
            if attached := _database_file(name, uri=True):
                files.append(attached)
                observe.database(attached)

        def trace(statement: str) -> None:
            connection.set_trace_callback(None)
            if quoted := re.search(r"'((?:[^']|'')*)'", statement):
                attach(quoted[1].replace("''", "'"))

        def authorize(action: int, first: str | None, *_: Any) -> int:
            if action == module.SQLITE_ATTACH and first is None:  # The name is a bound value.
                connection.set_trace_callback(trace)
            elif action == module.SQLITE_ATTACH:
                attach(first)
            elif action not in reading:
                for file in files:
                    observe.database(file, writes=True)
            return int(module.SQLITE_OK)

        connection = original(database, *arguments, **options)
        connection.set_authorizer(authorize)
        return connection

    module.connect = module.dbapi2.connect = connect


def dotenv(module: Any) -> None:
    """It looks `${NAME}` up in a copy of the environment."""
    variable = module.variables.Variable
    original = variable.resolve

    @wraps(original)
    def resolve(self: Any, environment: Any) -> Any:
        observe.variable(self.name)
        return original(self, environment)

    variable.resolve = resolve


def pydantic_settings(module: Any) -> None:
    """It copies the whole environment, and then looks in the copy for each field."""
    source = module.EnvSettingsSource
    original = source.get_field_value

    @wraps(original)
    def get_field_value(self: Any, field: Any, name: str) -> Any:
        for _, variable, _ in self._extract_field_info(field, name):
            observe.variable(f"~{variable}")
            if self.env_nested_delimiter:
                observe.variable(f"~{variable}{self.env_nested_delimiter}*")
        return original(self, field, name)

    source.get_field_value = get_field_value
