"""What `barca.protocols.Maintenance` has to do. This is part of `LedgerContract`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from barca.errors import StorageError
from barca.maintenance import Contents, Removal, ResultId, StateEntry, Stream
from barca.protocols import Ledger
from barca.records import SUMMARIES, LogBlock, StepId
from barca.testing.examples import (
    AWKWARD,
    SUMMARY,
    commit,
    definition,
    log,
    record,
    result,
    run,
    step,
)

EMPTY = Contents("salt", 0, (), (), (), (), (), (), (), ())
OLD, NEW, OTHER = result("a", "x", 1), result("a", "x", 2), result(AWKWARD, AWKWARD, 3)
FULL = Contents(
    salt="0123456789abcdef",
    revision=1,
    results=[OLD, NEW, OTHER],
    current=[ResultId.of(NEW), ResultId.of(OTHER)],
    pins=[ResultId.of(OLD)],
    runs=[run("one", 1.0)._replace(detail={"files": [AWKWARD]}), run("two", 2.0)],
    steps=[step("one", 1, "a"), step("two", 1, "a")],
    logs=[log("one", 0, AWKWARD), log("two", 0)],
    definitions=[definition("a", 1), definition("a", 2)],
    state=[StateEntry("table part", AWKWARD, '{"a": [1]}'), StateEntry("table", "key", "2")],
)


def fill(ledger: Ledger) -> Contents:
    """Commit all that `FULL` has, and return what the ledger should then hold."""
    commit(
        ledger, results=list(FULL.results), current=[NEW, OTHER], pins={StepId("a", "x"): OLD},
        runs=FULL.runs, steps=FULL.steps, logs=FULL.logs, definitions=FULL.definitions,
        state={entry.table: {entry.key: json.loads(entry.json)} for entry in FULL.state},
    )  # fmt: skip
    return FULL._replace(salt=ledger.salt)


def assert_holds(ledger: Ledger, wanted: Contents) -> None:
    with ledger.contents() as contents:
        assert _in_order(contents) == _in_order(wanted)
        assert _in_order(contents) == _in_order(wanted), "it can be gone through only once"


def _in_order(contents: Contents) -> Contents:
    state = [entry._replace(json=json.dumps(json.loads(entry.json))) for entry in contents.state]
    return Contents(
        contents.salt, contents.revision, sorted(contents.results), sorted(contents.current),
        sorted(contents.pins), sorted(contents.runs), sorted(contents.steps),
        sorted(contents.logs), sorted(contents.definitions), sorted(state),
    )  # fmt: skip


def assert_commit_waits(ledger: Ledger, writer: Ledger) -> None:
    """A commit that is begun inside the exclusive block lands after it, and so survives it."""
    with ThreadPoolExecutor(1) as thread:
        with ledger.contents(exclusive=True):
            committing = thread.submit(record, writer, NEW)
            wait([committing], timeout=0.2)
            ledger.replace(EMPTY._replace(revision=5))
        assert committing.result() == 5
    assert ledger.current(["a"]) == [NEW]


class MaintenanceContract:
    def test_contents_have_all_that_was_committed(self, ledger: Ledger) -> None:
        assert_holds(ledger, EMPTY._replace(salt=ledger.salt))
        assert_holds(ledger, fill(ledger))

    def test_contents_of_any_length_can_be_read_side_by_side(self, ledger: Ledger) -> None:
        record(ledger, *[result(key=str(number)) for number in range(1200)])
        with ledger.contents() as contents:
            pairs = list(zip(contents.results, contents.current, strict=True))
        assert {ResultId.of(each) for each, _ in pairs} == {id for _, id in pairs}
        assert len(set(pairs)) == 1200

    def test_a_replacement_takes_the_place_of_everything(self, ledger: Ledger) -> None:
        gone = result("gone")
        record(
            ledger, gone, pins={StepId("gone"): gone}, runs=[run("gone")], logs=[log("gone", 0)],
            steps=[step("gone", 1, "gone")], definitions=[definition("gone", 1)],
            state={"gone": {"key": 1}},
        )  # fmt: skip
        assert ledger.acquire(["lease"]) == [True]
        ledger.replace(wanted := FULL._replace(revision=9))
        assert_holds(ledger, wanted)
        assert (ledger.revision(), ledger.salt) == (9, FULL.salt)
        assert (ledger.current(["a", "gone"]), ledger.pinned()) == ([NEW], [OLD])
        assert ledger.results("a", [OLD.cache_key]) == [OLD]
        assert ledger.state("table part") == {AWKWARD: {"a": [1]}}
        assert ledger.acquire(["lease"]) == [False]

    def test_a_replacement_that_fails_changes_nothing(self, ledger: Ledger) -> None:
        def unreadable() -> Iterator[LogBlock]:
            yield log("one", 0)
            raise StorageError("the backup cannot be read")

        before = fill(ledger)
        with pytest.raises(StorageError, match="the backup cannot be read"):
            ledger.replace(EMPTY._replace(logs=Stream(unreadable)))
        assert_holds(ledger, before)

    def test_removing_takes_only_what_is_named(self, ledger: Ledger) -> None:
        before = fill(ledger)
        commit(ledger, results=[spare := result("a", "x", 4, NEW.cache_key)])
        removal = Removal(
            results=[ResultId.of(spare), ResultId.of(result("never stored"))],
            runs=["one", "never run"],
            definitions=[definition("a", 1)._replace(source="only the first four fields count")],
            state=[StateEntry("table part", AWKWARD, ""), StateEntry("table", "never set", "")],
        )
        for each in Removal(), removal, removal:
            ledger.remove(each)
        left = before._replace(
            runs=[run("two", 2.0)],
            steps=[step("two", 1, "a")],
            logs=[log("two", 0)],
            definitions=[definition("a", 2)],
            state=[StateEntry("table", "key", "2")],
        )
        assert_holds(ledger, left)

    @pytest.mark.parametrize("which", ["current", "pinned"])
    def test_a_result_that_is_being_served_can_be_removed(self, ledger: Ledger, which: str) -> None:
        fill(ledger)
        commit(ledger, summaries={"a": SUMMARY, AWKWARD: SUMMARY}, summaries_revision=1)
        ledger.remove(Removal(results=[ResultId.of(NEW if which == "current" else OLD)]))
        left = ([], [OLD]) if which == "current" else ([NEW], [])
        assert (ledger.current(["a"]), ledger.pinned()) == left
        assert ledger.has_results("a") == (which != "current")
        assert (ledger.revision(), list(SUMMARIES.read(ledger))) == (2, [AWKWARD])
        with ledger.contents() as contents:
            assert len([*contents.current, *contents.pins]) == len(list(contents.results)) == 2

    def test_an_exclusive_block_can_ask_and_then_remove(self, ledger: Ledger) -> None:
        fill(ledger)
        with ledger.contents(exclusive=True) as contents:
            assert (ledger.current(["a"]), ledger.count_runs()) == ([NEW], 2)
            assert ledger.acquire(["lease"]) == [True]
            ledger.release(["lease"])
            ledger.remove(Removal(runs=[each.run_id for each in contents.runs]))
        assert ledger.runs() == []

    def test_an_exclusive_block_can_commit_and_then_remove(self, ledger: Ledger) -> None:
        fill(ledger)
        with ledger.contents(exclusive=True):
            record(ledger, OLD)
            ledger.remove(Removal(results=[ResultId.of(NEW)]))
        assert ledger.current(["a"]) == ledger.history("a") == [OLD]

    def test_other_threads_wait_for_exclusive_contents(self, ledger: Ledger) -> None:
        assert_commit_waits(ledger, ledger)

    def test_an_error_in_the_block_is_the_callers_own(self, ledger: Ledger) -> None:
        with pytest.raises(OSError, match="no room"), ledger.contents(exclusive=True):
            raise OSError("no room for the backup")
        with ThreadPoolExecutor(1) as thread:
            assert thread.submit(record, ledger, NEW).result() == 0

    def test_checking_and_compacting_change_nothing(self, ledger: Ledger) -> None:
        before = fill(ledger)
        ledger.check()
        ledger.compact()
        assert ledger.size() >= 0
        assert_holds(ledger, before)
