"""What every `barca.protocols.Ledger` has to do."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from barca import Kernel
from barca.errors import StorageError
from barca.protocols import Ledger
from barca.records import SUMMARIES, Blob, Result, RunFilter, RunStatus, StepId, StepStatus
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
from barca.testing.maintenance import MaintenanceContract

MANY = 33_000  # More names than SQLite binds in one statement.


class LedgerContract(MaintenanceContract):
    """Supply the fixture `ledger`: an open, empty ledger."""

    def test_a_new_ledger_is_empty(self, ledger: Ledger) -> None:
        assert ledger.is_attached()
        assert isinstance(ledger.salt, str) and len(ledger.salt) >= 16
        assert ledger.revision() == ledger.count_runs() == 0
        assert ledger.current(["a"]) == ledger.results("a", ["x"]) == []
        assert ledger.history("a") == ledger.pinned() == []
        assert not ledger.has_results("a")
        assert (ledger.state("table"), ledger.lineages()) == ({}, {})
        assert (ledger.runs(), ledger.definitions("a"), ledger.logs("run")) == ([], [], [])
        assert ledger.steps_of_run("run") == ledger.steps_of_node("a") == []

    def test_asking_for_nothing_gives_nothing(self, ledger: Ledger) -> None:
        record(ledger, result(), state={"table": {"key": 1}}, runs=[run()])
        assert ledger.current([]) == ledger.current(["a"], []) == ledger.results("a", []) == []
        assert ledger.results("a", [], 1) == ledger.results("a", [result().cache_key], 0) == []
        assert ledger.state("table", []) == {}
        assert ledger.runs(RunFilter(status=[])) == []
        assert ledger.acquire([]) == []

    # Results

    @pytest.mark.parametrize("data", [None, b"", bytes(range(256))], ids=["none", "empty", "bytes"])
    def test_a_result_comes_back_exactly(self, ledger: Ledger, data: bytes | None) -> None:
        made = result(AWKWARD, AWKWARD, 2**62 + 1, AWKWARD)._replace(
            blob=Blob("json", "digest", 2**40, data),
            created=1.7e9 + 1e-6,
            reads_json='[["file","a","b",null]]',
            writes_json='[["wrote","c","",true]]',
        )
        record(ledger, made, pins={StepId(AWKWARD, AWKWARD): made})
        for found in (
            ledger.current([AWKWARD]),
            ledger.current([AWKWARD], [AWKWARD]),
            ledger.results(AWKWARD, [made.cache_key]),
            ledger.results(AWKWARD, [made.cache_key], most_each=1),
            ledger.history(AWKWARD, AWKWARD),
            ledger.pinned(),
        ):
            assert found == [made]
            assert [type(found[0]), *map(type, found[0])] == [Result, *map(type, made)]
            assert type(found[0].blob.data) is type(data)

    def test_each_step_has_its_own_current_result(self, ledger: Ledger) -> None:
        made = [result("a", "x"), result("a", "X"), result("b", "x"), result("c")]
        record(ledger, *made)
        assert set(ledger.current(["a", "c", "d"])) == {made[0], made[1], made[3]}
        assert set(ledger.current(["a", "b"], ["x"])) == {made[0], made[2]}
        assert ledger.has_results("a") and not ledger.has_results("A")

    def test_the_current_result_moves_on_and_back_and_history_stays(self, ledger: Ledger) -> None:
        first, second = result(uid=1), result(uid=2)
        record(ledger, first, second)
        assert ledger.current(["a"]) == [second]
        commit(ledger, current=[first])
        assert ledger.current(["a"]) == [first]
        assert ledger.history("a") == [second, first]

    def test_a_result_that_is_served_again_is_stored_again(self, ledger: Ledger) -> None:
        commit(ledger, current=[result(uid=1)], pins={StepId("a"): result(uid=2)})
        assert ledger.history("a") == [result(uid=2), result(uid=1)]

    def test_a_trial_is_kept_and_is_not_current(self, ledger: Ledger) -> None:
        commit(ledger, results=[trial := result()._replace(params_json='{"rate":0.1}')])
        assert ledger.history("a") == ledger.results("a", [trial.cache_key]) == [trial]
        assert (ledger.current(["a"]), ledger.has_results("a"), ledger.revision()) == ([], False, 0)

    def test_a_pin_is_set_moved_and_lifted_apart_from_the_current_result(
        self, ledger: Ledger
    ) -> None:
        made, other = [result("a", "x", uid) for uid in (1, 2, 3)], result("a", "y")
        record(ledger, *made, other)
        for pin in made[:2]:
            commit(ledger, pins={StepId("a", "x"): pin, StepId("a", "y"): other})
            assert set(ledger.pinned()) == {pin, other}
        commit(ledger, pins={StepId("a", "x"): None, StepId("never pinned"): None})
        assert (ledger.pinned(), ledger.current(["a"], ["x"])) == ([other], made[2:])
        assert ledger.revision() == 4

    def test_results_come_newest_first(self, ledger: Ledger) -> None:
        made = [result("a", "xy"[uid % 2], uid, "xy"[uid % 2]) for uid in range(8, 12)]
        record(ledger, *made, result("b", cache_key="x"))
        assert ledger.results("a", ["x"]) == ledger.history("a", "x") == made[2::-2]
        assert ledger.results("a", ["x", "y", "z"]) == made[::-1]
        assert ledger.history("a", limit=2) == [made[3], made[2]]
        assert ledger.history("a", "") == []

    def test_each_cache_key_gives_only_its_newest_results(self, ledger: Ledger) -> None:
        many = [result("a", "x", uid, "many") for uid in range(10, 15)]
        few = result("a", "y", 1, "few")
        record(ledger, *reversed(many), few, result("b", "x", 99, "many"))
        found = ledger.results("a", ["few", "many", "none", "many"], most_each=2)
        assert found == [many[4], many[3], few]

    def test_a_look_up_may_have_any_number_of_names(self, ledger: Ledger) -> None:
        names = [str(number) for number in range(MANY)]
        made = [result(name, name, cache_key=name) for name in (names[0], names[-1])]
        record(ledger, *made, state={"table": {names[-1]: 1}})
        assert set(ledger.current(names)) == set(made)
        assert ledger.current(names[-1:], names) == ledger.results(names[-1], names) == made[1:]
        assert ledger.results(names[-1], names, most_each=2) == made[1:]
        assert ledger.state("table", names) == {names[-1]: 1}

    # Commits

    def test_only_a_current_result_or_a_pin_raises_the_revision(self, ledger: Ledger) -> None:
        assert record(ledger, result("a"), result("b")) == 0
        assert commit(ledger, state={"table": {"key": 1}}, logs=[log("run", 0)]) == 1
        assert ledger.revision() == 1
        assert record(ledger, result("c"), pins={StepId("c"): result("c")}) == 1
        assert ledger.revision() == 2

    def test_a_commit_that_fails_changes_nothing(self, ledger: Ledger) -> None:
        with pytest.raises(StorageError):
            record(ledger, result(), logs=[log("run", 0)], state={"table": {"not JSON": object()}})
        assert (ledger.revision(), ledger.history("a"), ledger.logs("run")) == (0, [], [])
        record(ledger, result())
        assert ledger.current(["a"]) == [result()]

    def test_a_commit_may_be_repeated(self, ledger: Ledger) -> None:
        steps, logs, definitions = [step("run", 1, "a")], [log("run", 0)], [definition("a", 1)]
        for _ in range(2):
            record(ledger, result(), steps=steps, logs=logs, definitions=definitions, runs=[run()])
        assert (ledger.history("a"), ledger.definitions("a")) == ([result()], definitions)
        assert (ledger.runs(), ledger.steps_of_node("a"), ledger.logs("run")) == (
            [run()],
            steps,
            logs,
        )

    def test_threads_commit_and_read_at_once(self, ledger: Ledger) -> None:
        def work(number: int) -> int:
            before = record(ledger, made := result(key=str(number)))
            assert ledger.current(["a"], [made.key]) == [made]
            return before

        with ThreadPoolExecutor(4) as threads:
            assert set(threads.map(work, range(20))) == set(range(20))

    # State and definitions

    def test_state_is_set_replaced_and_deleted(self, ledger: Ledger) -> None:
        value = {"text": AWKWARD + "\0\ud800", "items": [2**62, 0.1, True, None]}
        commit(ledger, state={"one": {AWKWARD: value, "b": 1}, "one part": {"b": 2}})
        assert ledger.state("one") == {AWKWARD: value, "b": 1}
        assert ledger.state("one part", ["b", "c"]) == {"b": 2}
        commit(ledger, state={"one": {AWKWARD: None, "b": 0, "c": None}})
        assert ledger.state("one") == {"b": 0}

    def test_state_comes_back_as_json_that_the_caller_owns(self, ledger: Ledger) -> None:
        commit(ledger, state={"table": {"key": (items := [("a", 1)])}})
        items.clear()
        found = ledger.state("table")["key"]
        assert isinstance(found, list) and found == [["a", 1]]
        found.clear()
        assert ledger.state("table") == {"key": [["a", 1]]}

    def test_a_summary_is_written_only_at_its_revision(self, ledger: Ledger) -> None:
        record(ledger, result("a", "x"), summaries={"a": SUMMARY}, summaries_revision=0)
        commit(ledger, summaries={"late": SUMMARY}, summaries_revision=0)
        assert SUMMARIES.read(ledger) == {"a": SUMMARY}

    def test_a_new_current_result_drops_its_nodes_summary(self, ledger: Ledger) -> None:
        commit(ledger, summaries={"a": SUMMARY, "b": SUMMARY}, summaries_revision=0)
        record(ledger, result("a", "x"))
        assert SUMMARIES.read(ledger) == {"b": SUMMARY}

    def test_definitions_pile_up(self, ledger: Ledger) -> None:
        new, old = definition("a", 10, "new", "b.py:a"), definition("a", 9, "old", "a.py:a")
        commit(ledger, definitions=[new, old, definition("b", 1, "only", "a.py:b")])
        assert ledger.lineages() == {"a": ("new", "b.py:a"), "b": ("only", "a.py:b")}
        assert [each.definition for each in ledger.definitions("a")] == ["new", "old"]
        assert ledger.definitions("a") == [new, old]

    # Runs

    def test_a_runs_later_record_replaces_its_earlier_one(self, ledger: Ledger) -> None:
        commit(ledger, runs=[run()._replace(error="of an earlier try", detail={"old": 1})])
        ended = run(job=AWKWARD)._replace(
            status=RunStatus.SUCCESS, target="a,b", elapsed=0.25, steps_total=3, steps_executed=2,
            steps_cached=1, attempts=4, failed_node="b", detail={"files": [AWKWARD]},
        )  # fmt: skip
        commit(ledger, runs=[run(), ended])
        assert ledger.runs() == ledger.runs(RunFilter(status=[RunStatus.SUCCESS])) == [ended]
        assert ledger.runs()[0].status is RunStatus.SUCCESS

    def test_runs_are_found_by_text(self, ledger: Ledger) -> None:
        failed = run("0", 0, "z")._replace(error="100% Wrong", detail={"failed": ["a", "é_b"]})
        commit(ledger, runs=[failed])
        for text, count in {"Z": 1, "0% w": 1, "é_b": 1, "1%g": 0, "1_0": 0, "failed": 0}.items():
            assert ledger.count_runs(RunFilter(text=text)) == count, text

    def test_runs_are_filtered_and_paged(self, ledger: Ledger) -> None:
        made = [run(str(n), n, job) for n, job in enumerate(["x", AWKWARD, "x", "y"])]
        made[3] = made[3]._replace(command="tick", triggered_by="schedule")
        commit(ledger, runs=[made[n] for n in (2, 0, 3, 1)])
        assert ledger.runs() == made[::-1]
        assert ledger.runs(limit=2, offset=1) == [made[2], made[1]]
        assert (ledger.runs(offset=3), ledger.runs(limit=0)) == ([made[0]], [])
        assert ledger.runs(RunFilter(job=["x", AWKWARD], since=1)) == [made[2], made[1]]
        for last in (
            RunFilter(["3"]),
            RunFilter(command=["tick"]),
            RunFilter(triggered_by=["schedule"]),
        ):
            assert ledger.runs(last) == [made[3]]
        assert (ledger.count_runs(), ledger.count_runs(RunFilter(job=["x"]))) == (4, 2)

    def test_steps_come_by_run_or_by_node(self, ledger: Ledger) -> None:
        a, b, c = step("one", 1, "a"), step("one", 2, "b"), step("one", 3, "c", StepStatus.FAILED)
        commit(ledger, steps=[b, c, a, later := step("two", 4, "a")])
        assert (ledger.steps_of_run("one"), ledger.steps_of_run("one", limit=1)) == ([c, a, b], [c])
        assert ledger.steps_of_run("one", after=1) == [b, c]
        assert ledger.steps_of_run("one", limit=1, after=0) == [a]
        assert (ledger.steps_of_node("a"), ledger.steps_of_node("a", 1)) == ([later, a], [later])
        assert ledger.steps_of_node("c")[0].status is StepStatus.FAILED

    def test_a_log_is_read_from_any_point(self, ledger: Ledger) -> None:
        commit(ledger, logs=[log("run", 10, AWKWARD), log("run", 0), log("run", 9), log("b", 20)])
        assert [block.seq for block in ledger.logs("run")] == [0, 9, 10]
        assert ledger.logs("run", after=9) == [log("run", 10, AWKWARD)]
        assert ledger.logs("run", after=0, limit=1) == [log("run", 9)]

    # Leases

    def test_a_lease_is_held_until_it_is_released(self, ledger: Ledger) -> None:
        assert ledger.acquire(["a", AWKWARD]) == [True, True]
        assert ledger.acquire(["a", "b", AWKWARD]) == [False, True, False]
        ledger.release(iter(["a", "never held"]))
        assert ledger.acquire(["a", "b"]) == [True, False]

    def test_one_thread_wins_each_lease(self, ledger: Ledger) -> None:
        names = [str(number) for number in range(50)]
        with ThreadPoolExecutor(4) as threads:
            grants = list(threads.map(ledger.acquire, [names] * 4))
        assert list(map(sum, zip(*grants, strict=True))) == [1] * len(names)

    def test_a_pipeline_settles_on_it(self, ledger: Ledger, tmp_path: Path) -> None:
        (tmp_path / "contract_pipeline.py").write_text(
            "from barca import asset, collect, partitions\n"
            "@asset(partitions={'n': partitions([1, 2, 3])})\n"
            "def square(n): return n * n\n"
            "@asset(inputs={'squares': collect(square)})\n"
            "def total(squares): return sum(squares)\n"
        )
        with Kernel(tmp_path, store=ledger, artifacts="memory", executor="inline") as kernel:
            assert kernel.get("total") == kernel.get("total") == 14
            assert [each["steps_executed"] for each in kernel.history()] == [0, 4]
