"""What every `barca.protocols.Ledger` has to do."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest

from barca.errors import StorageError
from barca.kernel import Kernel
from barca.protocols import Ledger
from barca.records import Changes, Result

AWKWARD = 'it\'s "100%" of ?_\\ %s :é漢🙂; --'
MANY = 33_000  # More names than SQLite binds in one statement.


def result(node: str = "a", key: str = "", uid: int = 1, **fields: Any) -> Result:
    made = Result(
        node, key, f"hash {key} {uid}", uid, "definition", "basis", "version", "content",
        "json", "digest", 1, b"1", "", 1.5, "run",
    )  # fmt: skip
    return made._replace(**fields)


def commit(ledger: Ledger, **fields: Any) -> int | None:
    changes = Changes()
    vars(changes).update(fields)
    return ledger.commit(changes)


def record(ledger: Ledger, *results: Result, **fields: Any) -> int | None:
    return commit(ledger, results=list(results), heads=list(results), **fields)


def step(run_id: str, seq: int, node: str, status: str = "ran") -> tuple[Any, ...]:
    return run_id, seq, node, "", status, "why", "hash", 1, float(seq), 0.5, "", ""


def log(run_id: str, seq: int, text: str = "line\n") -> tuple[Any, ...]:
    return run_id, seq, "a", "", "stdout", 1.5, text


def definition(node: str, uid: int, hash: str, location: str) -> tuple[Any, ...]:
    return node, uid, hash, location, 3, "asset", "body", "helpers", AWKWARD, 1.5


def column(rows: list[dict[str, Any]], name: str) -> list[Any]:
    return [row[name] for row in rows]


class LedgerContract:
    """Supply the fixture `ledger`: an open, empty ledger."""

    def test_a_new_ledger_is_empty(self, ledger: Ledger) -> None:
        assert ledger.is_attached()
        assert isinstance(ledger.salt, str) and len(ledger.salt) >= 16
        assert ledger.revision() == ledger.count_runs() == 0
        assert ledger.heads(["a"]) == ledger.results("a", ["x"]) == []
        assert ledger.materializations("a") == []
        assert not ledger.has_results("a")
        assert ledger.notes("space") == {} == ledger.lineages()
        assert ledger.runs() == ledger.definitions("a") == ledger.logs("run") == []
        assert ledger.steps(run_id="run") == ledger.steps(node="a") == []

    def test_asking_for_nothing_gives_nothing(self, ledger: Ledger) -> None:
        record(ledger, result(), notes={("space", "name"): 1})
        assert ledger.heads([]) == ledger.heads(["a"], []) == ledger.results("a", []) == []
        assert ledger.notes("space", []) == {}
        assert ledger.claim([]) == []

    @pytest.mark.parametrize("data", [None, b"", bytes(range(256))], ids=["none", "empty", "bytes"])
    def test_a_result_comes_back_exactly(self, ledger: Ledger, data: bytes | None) -> None:
        made = result(AWKWARD, AWKWARD, 2**62 + 1, data=data, size=2**40, created=1.7e9 + 1e-6)
        record(ledger, made)
        for found in (
            ledger.heads([AWKWARD]),
            ledger.heads([AWKWARD], [AWKWARD]),
            ledger.results(AWKWARD, [made.run_hash]),
            ledger.materializations(AWKWARD, AWKWARD),
        ):
            assert found == [made]
            assert [type(found[0]), *map(type, found[0])] == [Result, *map(type, made)]

    def test_each_step_has_its_own_head(self, ledger: Ledger) -> None:
        made = [result("a", "x"), result("a", "X"), result("b", "x"), result("c")]
        record(ledger, *made)
        assert set(ledger.heads(["a", "c", "d"])) == {made[0], made[1], made[3]}
        assert set(ledger.heads(["a", "b"], ["x"])) == {made[0], made[2]}
        assert ledger.has_results("a") and not ledger.has_results("A")

    def test_a_head_moves_on_and_back_and_history_stays(self, ledger: Ledger) -> None:
        first, second = result(uid=1), result(uid=2)
        record(ledger, first, second)
        assert ledger.heads(["a"]) == [second]
        commit(ledger, heads=[first])
        assert ledger.heads(["a"]) == [first]
        assert ledger.materializations("a") == [second, first]

    def test_results_come_newest_first(self, ledger: Ledger) -> None:
        made = [result(key="xy"[uid % 2], uid=uid, run_hash="xy"[uid % 2]) for uid in range(8, 12)]
        record(ledger, *made, result("b", run_hash="x"))
        assert ledger.results("a", ["x"]) == ledger.materializations("a", "x") == made[2::-2]
        assert ledger.results("a", ["x", "y", "z"]) == made[::-1]
        assert ledger.materializations("a", limit=2) == [made[3], made[2]]
        assert ledger.materializations("a", "") == []

    def test_a_look_up_may_have_any_number_of_names(self, ledger: Ledger) -> None:
        names = [str(number) for number in range(MANY)]
        made = [result(name, name, run_hash=name) for name in (names[0], names[-1])]
        record(ledger, *made, notes={("space", names[-1]): 1})
        assert set(ledger.heads(names)) == set(made)
        assert ledger.heads(names[-1:], names) == ledger.results(names[-1], names) == made[1:]
        assert ledger.notes("space", names) == {names[-1]: 1}

    def test_only_moving_a_head_raises_the_revision(self, ledger: Ledger) -> None:
        assert record(ledger, result("a"), result("b")) == 0
        assert commit(ledger, notes={("space", "name"): 1}, logs=[log("run", 0)]) is None
        assert ledger.revision() == 1
        assert record(ledger, result("c")) == 1
        assert ledger.revision() == 2

    def test_a_commit_that_fails_changes_nothing(self, ledger: Ledger) -> None:
        with pytest.raises(StorageError):
            record(ledger, result(), logs=[log("run", 0)], notes={("space", "not JSON"): object()})
        assert ledger.revision() == 0
        assert ledger.materializations("a") == [] == ledger.logs("run")
        record(ledger, result())
        assert ledger.heads(["a"]) == [result()]

    def test_a_commit_may_be_repeated(self, ledger: Ledger) -> None:
        for _ in range(2):
            record(
                ledger,
                result(),
                steps=[step("run", 1, "a")],
                logs=[log("run", 0)],
                definitions=[definition("a", 1, "hash", "a.py:a")],
                runs=[{"run_id": "run", "started": 1.0}],
            )
        assert ledger.materializations("a") == [result()]
        tables = ledger.steps(node="a"), ledger.logs("run"), ledger.definitions("a"), ledger.runs()
        assert list(map(len, tables)) == [1, 1, 1, 1]

    def test_notes_are_set_replaced_and_deleted(self, ledger: Ledger) -> None:
        value = {"text": AWKWARD + "\0\ud800", "items": [2**62, 0.1, True, None]}
        commit(ledger, notes={("one", AWKWARD): value, ("one", "b"): 1, ("two", "b"): 2})
        assert ledger.notes("one") == {AWKWARD: value, "b": 1}
        assert ledger.notes("two", ["b", "c"]) == {"b": 2}
        commit(ledger, notes={("one", AWKWARD): None, ("one", "b"): 0, ("one", "c"): None})
        assert ledger.notes("one") == {"b": 0}

    def test_a_seal_is_written_only_at_its_revision(self, ledger: Ledger) -> None:
        record(ledger, result("a", "x"), seals={"a": "on time"}, revision=0)
        commit(ledger, seals={"b": "late"}, revision=0)
        assert ledger.notes("seal") == {"a": "on time"}

    def test_moving_a_head_drops_its_nodes_seal(self, ledger: Ledger) -> None:
        commit(ledger, seals={"a": 1, "b": 2}, revision=0)
        record(ledger, result("a", "x"))
        assert ledger.notes("seal") == {"b": 2}

    def test_definitions_pile_up(self, ledger: Ledger) -> None:
        rows = [definition("a", 10, "new", "b.py:a"), definition("a", 9, "old", "a.py:a")]
        commit(ledger, definitions=[*rows, definition("b", 1, "only", "a.py:b")])
        assert ledger.lineages() == {"a": ("new", "b.py:a"), "b": ("only", "a.py:b")}
        assert column(ledger.definitions("a"), "definition") == ["new", "old"]
        assert column(ledger.definitions("b"), "source") == [AWKWARD]

    def test_a_run_is_updated_in_the_columns_given(self, ledger: Ledger) -> None:
        commit(ledger, runs=[dict(run_id="run", job=AWKWARD, status="running", started=1.5)])
        commit(ledger, runs=[dict(run_id="run", status="success", steps_total=3)])
        commit(ledger, runs=[dict(run_id="removed", status="success")])  # This begins no run.
        (run,) = ledger.runs()
        wanted = dict(job=AWKWARD, status="success", started=1.5, steps_total=3, error=None)
        assert {name: run[name] for name in wanted} == wanted

    def test_runs_are_filtered_and_paged(self, ledger: Ledger) -> None:
        jobs = ["x", AWKWARD, "x", "y"]
        commit(ledger, runs=[dict(run_id=str(n), job=jobs[n], started=n) for n in (2, 0, 3, 1)])
        assert column(ledger.runs(), "run_id") == ["3", "2", "1", "0"]
        assert column(ledger.runs(2, 1), "run_id") == ["2", "1"]
        assert column(ledger.runs(offset=3), "run_id") == ["0"]
        assert ledger.runs(0) == []
        assert column(ledger.runs(job=["x", AWKWARD], since=1), "run_id") == ["2", "1"]
        assert (ledger.count_runs(), ledger.count_runs(job=["x"])) == (4, 2)

    def test_steps_come_by_run_or_by_node(self, ledger: Ledger) -> None:
        rows = [step("one", 2, "b"), step("one", 3, "c", "failed"), step("one", 1, "a")]
        commit(ledger, steps=[*rows, step("two", 4, "a")])
        assert column(ledger.steps(run_id="one"), "node") == ["c", "a", "b"]
        assert column(ledger.steps(run_id="one", limit=1), "status") == ["failed"]
        assert column(ledger.steps(node="a"), "run_id") == ["two", "one"]

    def test_a_log_is_read_from_any_point(self, ledger: Ledger) -> None:
        commit(ledger, logs=[log("run", 10, AWKWARD), log("run", 0), log("run", 9), log("b", 20)])
        assert column(ledger.logs("run"), "seq") == [0, 9, 10]
        assert column(ledger.logs("run", after=9), "text") == [AWKWARD]

    def test_a_claim_is_held_until_it_is_released(self, ledger: Ledger) -> None:
        assert ledger.claim(["a", AWKWARD]) == [True, True]
        assert ledger.claim(["a", "b", AWKWARD]) == [False, True, False]
        ledger.release(iter(["a", "never claimed"]))
        assert ledger.claim(["a", "b"]) == [True, False]

    def test_one_thread_wins_each_claim(self, ledger: Ledger) -> None:
        names = [str(number) for number in range(50)]
        with ThreadPoolExecutor(4) as threads:
            grants = list(threads.map(ledger.claim, [names] * 4))
        assert list(map(sum, zip(*grants, strict=True))) == [1] * len(names)

    def test_threads_commit_and_read_at_once(self, ledger: Ledger) -> None:
        def work(number: int) -> int | None:
            before = record(ledger, made := result(key=str(number)))
            assert ledger.heads(["a"], [made.key]) == [made]
            return before

        with ThreadPoolExecutor(4) as threads:
            assert set(threads.map(work, range(20))) == set(range(20))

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
            assert column(kernel.history(), "steps_executed") == [0, 4]
