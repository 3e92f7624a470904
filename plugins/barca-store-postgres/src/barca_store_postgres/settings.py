"""`[plugins.postgres]`: where the ledger is. No message from here shows the password."""

from __future__ import annotations

import re
from typing import Any

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict

from barca.config import Config
from barca.digests import digest
from barca.errors import StorageError, UsageError
from barca_store_postgres import BARCA_SETTINGS

MORE_LOCKS = "Raise the server's max_locks_per_transaction, or run fewer steps at once."
OWN_SESSION = (
    "Connect to PostgreSQL directly, or set pgbouncer's pool_mode to session: "
    "Barca's leases are session locks."
)
USE_UTF8 = (
    "Use a database made with `CREATE DATABASE name ENCODING 'UTF8' TEMPLATE template0`. "
    "`barca backup` and `barca restore` move a ledger there."
)
# What a client sees when its statements reach another session than the one that it set up.
_POOLER_SYMPTOMS = (errors.DuplicatePreparedStatement, errors.InvalidSqlStatementName)
_LONGEST_NAME = 63  # PostgreSQL cuts longer names short, which could merge two environments.
# A network that goes silent is noticed within a minute. The URL may override any of these.
_DEFAULTS = {
    "application_name": "barca",
    "connect_timeout": 10,
    "keepalives_idle": 20,
    "keepalives_interval": 5,
    "keepalives_count": 4,
    "tcp_user_timeout": 40_000,
}


class Settings:
    def __init__(self, config: Config) -> None:
        section = config.section("postgres", BARCA_SETTINGS)
        self.parameters = {**_DEFAULTS, **_parse(section.get("url")), "client_encoding": "UTF8"}
        self.schema = _schema(section.get("schema", "barca"), config.env)

    @property
    def place(self) -> str:
        host, port, database = map(self.parameters.get, ("host", "port", "dbname"))
        server = f"{host or 'the default host'}{f':{port}' if port else ''}"
        return f"the PostgreSQL ledger {self.schema} at {server}/{database or ''}".rstrip("/")

    def explain(self, error: Exception) -> StorageError:
        if isinstance(error, errors.OutOfMemory):
            remedy = MORE_LOCKS
        elif isinstance(error, errors.InsufficientPrivilege):
            remedy = "Let the role create schemas in this database, and write to Barca's."
        elif isinstance(error, errors.ProgramLimitExceeded):
            remedy = "Shorten the partition key or the name: PostgreSQL indexes about 2,000 bytes."
        elif isinstance(error, errors.UntranslatableCharacter):
            remedy = USE_UTF8
        elif isinstance(error, _POOLER_SYMPTOMS):
            remedy = OWN_SESSION
        elif isinstance(error, psycopg.OperationalError):
            remedy = (
                "Check that the server is up and that `url` under [plugins.postgres] is right, "
                "then run it again. Results that were recorded are kept."
            )
        else:
            remedy = "Check that only Barca uses this schema, and run `barca doctor`."
        cause = " ".join(str(error).partition("\n")[0].split())
        return StorageError(f"cannot use {self.place}: {cause}", remedy)


def _parse(url: str | None) -> dict[str, Any]:
    remedy = (
        'Set url = "postgresql://USER@HOST/DATABASE" under [plugins.postgres] in barca.toml, or '
        "BARCA_POSTGRES_URL. Percent-encode any special characters in a password."
    )
    if not url:
        raise UsageError("the postgres store has no url", remedy)
    invalid = UsageError("the postgres store's url is not a PostgreSQL connection string", remedy)
    try:
        parameters = conninfo_to_dict(url)
    except psycopg.Error:
        raise invalid from None  # The driver's message quotes the text.
    # An unescaped "@" or "/" in a password puts the rest of it in parts that messages name.
    if any("@" in str(parameters.get(part, "")) for part in ("host", "port", "dbname")):
        raise invalid
    return parameters


def _schema(name: str, env: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name) or name.startswith("pg_"):
        raise UsageError(
            f"'{name}' cannot be the postgres store's schema",
            "Use lower-case words joined by single underscores, and do not start with pg_.",
        )
    whole = name if env == "default" else f"{name}__{env}"
    if len(whole.encode()) <= _LONGEST_NAME:
        return whole
    return f"{whole.encode()[:40].decode(errors='ignore')}__{digest(whole)[:16]}"
