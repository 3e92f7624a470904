"""What a ledger has to do if several processes use it at once."""

from __future__ import annotations

import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import pytest

from barca.protocols import Ledger
from barca.testing.examples import record, result
from barca.testing.ledger import LedgerContract
from barca.testing.maintenance import EMPTY, assert_commit_waits

Opener = Callable[[], Ledger]
_HOLDER = """
import pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)
ledger = pickle.load(sys.stdin.buffer)()
print(ledger.acquire(["theirs", "ours"]), flush=True)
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
            assert second.current(["a"]) == [result()]

    def test_connections_see_each_other(self, ledger: Ledger, open_ledger: Opener) -> None:
        with closing(open_ledger()) as other, ThreadPoolExecutor(2) as threads:
            assert ledger.acquire(["name"]) + other.acquire(["name"]) == [True, False]
            ledger.release(["name"])
            assert other.acquire(["name"]) == [True]
            before = threads.map(record, [ledger, other] * 10, map(result, map(str, range(20))))
            assert set(before) == set(range(20))
            assert ledger.revision() == other.revision() == 20

    def test_other_connections_wait_for_exclusive_contents(
        self, ledger: Ledger, open_ledger: Opener
    ) -> None:
        with closing(open_ledger()) as other:
            assert_commit_waits(ledger, other)

    def test_contents_stay_as_they_were_while_others_commit(
        self, ledger: Ledger, open_ledger: Opener
    ) -> None:
        record(ledger, first := result("a"))
        with (
            closing(open_ledger()) as other,
            ThreadPoolExecutor(1) as thread,
            ledger.contents() as contents,
        ):
            # A ledger may make the writer wait, but it had better not.
            wait([thread.submit(record, other, result("b"))], timeout=1)
            assert (contents.revision, list(contents.results)) == (1, [first])
            assert len(list(contents.current)) == 1

    def test_others_see_a_replacement_and_its_salt(
        self, ledger: Ledger, open_ledger: Opener
    ) -> None:
        record(ledger, result())
        with closing(open_ledger()) as other:
            other.replace(EMPTY._replace(salt="new salt", revision=7))
        assert (ledger.revision(), ledger.salt, ledger.current(["a"])) == (7, "new salt", [])

    def test_a_lease_dies_with_its_process(self, ledger: Ledger, open_ledger: Opener) -> None:
        assert ledger.acquire(["ours"]) == [True]
        pipe = subprocess.PIPE
        with subprocess.Popen([sys.executable, "-c", _HOLDER], stdin=pipe, stdout=pipe) as holder:
            assert holder.stdin and holder.stdout
            holder.stdin.write(pickle.dumps(sys.path) + pickle.dumps(open_ledger))
            holder.stdin.flush()
            assert holder.stdout.readline() == b"[True, False]\n"
            assert ledger.acquire(["theirs"]) == [False]
            holder.kill()
        deadline = time.monotonic() + 60
        while ledger.acquire(["theirs"]) != [True]:
            assert time.monotonic() < deadline, "the dead process still holds its lease"
            time.sleep(0.02)
