"""PostgreSQL's drivers connect natively, where at best the server's address is seen."""

from __future__ import annotations

import os
from functools import wraps
from typing import Any

from barca import observe, reads
from barca.records import Read


def _connected(host: str | bytes, port: int) -> None:
    observe.read(reads.HOST, os.fsdecode(host))
    observe.saw(Read(reads.ENDPOINT, str(port), "", port))


def psycopg(module: Any) -> None:
    base = module.BaseConnection  # Of the asynchronous class too.
    original = base.__init__

    @wraps(original)
    def __init__(self: Any, pgconn: Any, *arguments: Any, **options: Any) -> None:
        original(self, pgconn, *arguments, **options)
        _connected(pgconn.host, int(pgconn.port or 5432))

    base.__init__ = __init__


def psycopg2(module: Any) -> None:
    original = module.connect

    def connect(*arguments: Any, **options: Any) -> Any:
        connection = original(*arguments, **options)
        _connected(connection.info.host, connection.info.port)
        return connection

    module.connect = observe.stand_in(module, "connect", connect)
