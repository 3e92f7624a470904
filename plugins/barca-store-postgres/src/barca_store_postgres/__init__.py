"""Barca's ledger in PostgreSQL, which a team or several servers can share."""

from __future__ import annotations

from typing import TYPE_CHECKING

from barca import hookimpl
from barca.plugins import lazy

if TYPE_CHECKING:
    from collections.abc import Callable

    from barca.config import Config
    from barca.protocols import Ledger

BARCA_SETTINGS = {"url": str, "schema": str}


@hookimpl
def barca_ledgers() -> dict[str, Callable[[Config, bool], Ledger | None]]:
    return {"postgres": lazy("barca_store_postgres.ledger:open_ledger")}
