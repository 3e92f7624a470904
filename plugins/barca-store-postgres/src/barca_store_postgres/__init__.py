"""Barca's ledger in PostgreSQL, which a team or several servers can share."""

from typing import Any

from barca.hookspecs import hookimpl
from barca.plugins import lazy


@hookimpl
def barca_ledgers() -> dict[str, Any]:
    return {"postgres": lazy("barca_store_postgres.ledger:open_ledger")}
