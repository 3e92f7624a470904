"""Runs the migrations of `schema.py`, in a process of their own.

sqlite-utils imports pandas and numpy wherever it finds them, which would cost the caller 100 MB,
and leave it unable to fork its workers.
"""

from __future__ import annotations

import fcntl
import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import cache

from barca_store_sqlite.rows import FORMAT, Garbled


def migrate(path: str) -> None:
    """Bring a ledger up to this version's format. Several processes may try at once."""
    # Switching to WAL fails at once, without waiting, if another process is switching too.
    with open(os.path.join(os.path.dirname(path), "migration.lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with closing(sqlite3.connect(path, timeout=120)) as connection:
            found = connection.execute("PRAGMA user_version").fetchone()[0]
            if found >= FORMAT:
                return
            # A damaged ledger is to stay as it is.
            (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
            if verdict != "ok":
                raise Garbled(verdict.splitlines()[-1])
        # It shares the lock, which so lasts until it is done, even if this process dies.
        _call(f"apply({path!a}, 'WAL')", stdin=lock.fileno())


def migrate_copy(path: str) -> None:
    """The same for a file that nobody else is using. It stays one file, with no log beside it."""
    _call(f"apply({path!a}, 'DELETE')")


@cache
def declarations() -> dict[str, list[str]]:
    """For another database to follow: each migration's name and statements, in SQLite's dialect."""
    return dict(json.loads(_call("print_declarations()").splitlines()[-1]))


def _call(call: str, stdin: int = subprocess.DEVNULL) -> bytes:
    code = (
        f"import sys; sys.path[:] = {list(map(str, sys.path))!a}; "
        "sys.modules.update(pandas=None, numpy=None); "
        f"from barca_store_sqlite import schema; schema.{call}"
    )
    done = subprocess.run([sys.executable, "-P", "-c", code], stdin=stdin, capture_output=True)
    if done.returncode:
        lines = done.stderr.decode(errors="replace").splitlines() or ["its set-up was killed"]
        raise OSError(lines[-1].split(": ", 1)[-1])  # Without the name of the exception.
    return done.stdout
