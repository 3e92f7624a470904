"""The store `jsonl`: a ledger in a file of JSON lines, one for each commit.

Any number of processes on one machine may share it. Each reads the whole file when it opens it, so
it suits small projects. Large values go to the `local` artifact store.
"""

from collections.abc import Callable

from barca import hookimpl
from barca.config import Config
from barca.plugins import lazy
from barca.protocols import Ledger

BARCA_API = 2


@hookimpl
def barca_ledgers() -> dict[str, Callable[[Config, bool], Ledger | None]]:
    return {"jsonl": lazy("barca_jsonl.ledger:open_ledger")}
