"""What a ledger has to do if several processes use it at once."""

from __future__ import annotations

import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from barca.protocols import Ledger
from barca.testing.ledger import LedgerContract, record, result

Opener = Callable[[], Ledger]
_HOLDER = """
import pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)
ledger = pickle.load(sys.stdin.buffer)()
print(ledger.claim(["theirs", "ours"]), flush=True)
sys.stdin.read()
"""


class SharedLedgerContract(LedgerContract):
    """All of `LedgerContract`, and more. Supply the fixture `open_ledger`.

    That is a function which pickles, such as a `functools.partial`. Each call opens the same
    store, which is empty when the test starts.
    """

    @pytest.fixture
    def ledger(self, open_ledger: Opener) -> Iterator[Ledger]:
        with closing(open_ledger()) as ledger:
            yield ledger

    def test_what_was_committed_outlasts_closing(self, open_ledger: Opener) -> None:
        with closing(open_ledger()) as first:
            record(first, result())
        with closing(open_ledger()) as second:
            assert (second.salt, second.revision()) == (first.salt, 1)
            assert second.heads(["a"]) == [result()]

    def test_connections_see_each_other(self, ledger: Ledger, open_ledger: Opener) -> None:
        with closing(open_ledger()) as other, ThreadPoolExecutor(2) as threads:
            assert ledger.claim(["name"]) + other.claim(["name"]) == [True, False]
            ledger.release(["name"])
            assert other.claim(["name"]) == [True]
            before = threads.map(record, [ledger, other] * 10, map(result, map(str, range(20))))
            assert set(before) == set(range(20))
            assert ledger.revision() == other.revision() == 20

    def test_a_claim_dies_with_its_process(self, ledger: Ledger, open_ledger: Opener) -> None:
        assert ledger.claim(["ours"]) == [True]
        pipe = subprocess.PIPE
        with subprocess.Popen([sys.executable, "-c", _HOLDER], stdin=pipe, stdout=pipe) as holder:
            assert holder.stdin and holder.stdout
            holder.stdin.write(pickle.dumps(sys.path) + pickle.dumps(open_ledger))
            holder.stdin.flush()
            assert holder.stdout.readline() == b"[True, False]\n"
            assert ledger.claim(["theirs"]) == [False]
            holder.kill()
        deadline = time.monotonic() + 60
        while ledger.claim(["theirs"]) != [True]:
            assert time.monotonic() < deadline, "the dead process still holds its claim"
            time.sleep(0.02)
