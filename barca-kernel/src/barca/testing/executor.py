"""What every `barca.protocols.Executor` has to do, seen through a kernel that uses it."""

from __future__ import annotations

import os
import subprocess
import textwrap
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from barca import Kernel, hookimpl
from barca.errors import StepFailed
from barca.jobs import Batch, Call, Context, Job, JobStatus, Outcome, Output
from barca.protocols import Executor
from barca.runs import Event, Request

_IMPORTS = """\
import os, subprocess, sys, time
from barca import asset, collect, parallel_map, partitions, task, untracked
"""
# A step that starts a child process, logs its id, and never ends.
_STUCK = """
    @asset(timeout_seconds={timeout})
    def stuck():
        child = subprocess.Popen(["sleep", "600"])
        print(child.pid, flush=True)
        child.wait()
    @asset
    def healthy(): return 1
"""


def write(kernel: Kernel, body: str) -> None:
    Path(kernel.config.root, "contract_pipeline.py").write_text(_IMPORTS + textwrap.dedent(body))


def listen(kernel: Kernel) -> list[Event]:
    events: list[Event] = []
    kernel.subscribe(events.append)
    return events


def lines(events: list[Event], **wanted: str) -> list[str]:
    logged = [event.data for event in events if event.type == "log"]
    return [data["line"] for data in logged if wanted.items() <= data.items()]


def executed(kernel: Kernel) -> int:
    return int(kernel.history(1)[0]["steps_executed"])


def assert_ends(pid: str) -> None:
    deadline = time.monotonic() + 60
    state = ["ps", "-o", "stat=", "-p", pid]
    while subprocess.run(state, capture_output=True).stdout.strip()[:1] not in (b"", b"Z"):
        assert time.monotonic() < deadline, "the step's child process is still running"
        time.sleep(0.05)


def echo(_runtime: object, _node: None, number: int) -> int:
    """A call for a worker to make."""
    print(number)
    return 12 // number


class BatchSizes:
    """A plugin, and its step runtime, which answers each job with the size of its batch."""

    is_reusable = True
    templates = None

    @hookimpl
    def barca_step_runtime(self) -> BatchSizes:
        return self

    def can_run(self, batch: Batch) -> bool:
        return True

    def run(self, batch: Batch) -> Iterator[Outcome]:
        return (Outcome(job.ticket, value=len(batch.jobs)) for job in batch.jobs)

    def close(self) -> None:
        """It holds nothing."""


def news_of(executor: Executor, context: Context, batch: Batch) -> list[Outcome | Output]:
    """All that a session says of a batch. As the engine does, this sends returned jobs again."""
    session, deadline = executor.open(context), time.monotonic() + 120
    unfinished, waiting = {job.ticket: job for job in batch.jobs}, list(batch.jobs)
    news: list[Outcome | Output] = []
    try:
        while unfinished:
            assert time.monotonic() < deadline, "some jobs got no outcome"
            if waiting and session.has_room(batch.weight):
                session.submit(batch._replace(jobs=waiting))
                waiting = []
            for item in session.poll(0.05):
                assert item.ticket in unfinished, "there is news of a job after its outcome"
                if isinstance(item, Outcome) and item.status is JobStatus.RETURNED:
                    waiting.append(unfinished[item.ticket])
                    continue
                news.append(item)
                if isinstance(item, Outcome):
                    del unfinished[item.ticket]
        assert session.poll(0) == []
    finally:
        session.close()
    return news


class ExecutorContract:
    """Supply the fixture `executor`: an installed executor's name, or an object.

    Each test makes a kernel, and closing that closes the executor. To give the project a
    barca.toml, override the fixture `settings`.
    """

    @pytest.fixture
    def settings(self) -> str:
        return ""

    @pytest.fixture
    def kernel(self, executor: Executor | str, settings: str, tmp_path: Path) -> Iterator[Kernel]:
        (root := tmp_path / "contract").mkdir()
        (root / "barca.toml").write_text(settings)
        with Kernel(root, store="memory", executor=executor) as kernel:
            yield kernel

    def test_every_job_gets_one_outcome_after_its_output(self, kernel: Kernel) -> None:
        write(kernel, "@asset\ndef a(): return 1")
        assert kernel.executor.size >= 1
        context = kernel.context(kernel.graph().origin.sources)
        jobs = [Job(number, None, call=Call(f"{__name__}:echo", [number])) for number in range(4)]
        output, ended = dict.fromkeys(range(4), b""), {}
        for item in news_of(kernel.executor, context, Batch("a", jobs)):
            if isinstance(item, Outcome):
                ended[item.ticket] = item.status, item.value
            elif item.stream == "stdout":
                output[item.ticket] += item.data
        ok, failed = JobStatus.OK, JobStatus.FAILED
        assert ended == {0: (failed, None), 1: (ok, 12), 2: (ok, 6), 3: (ok, 4)}
        assert output == {number: b"%d\n" % number for number in range(4)}

    def test_a_batch_for_one_call_reaches_the_runtime_whole(self, kernel: Kernel) -> None:
        write(kernel, "@task(partitions={'n': partitions(range(3))})\ndef act(n): pass")
        graph = kernel.graph()
        context = kernel.context(graph.origin.sources)._replace(extra_plugins=[BatchSizes()])
        batch = Batch("a", [Job(n, graph.find("act"), (n,)) for n in range(3)], in_one_call=True)
        news = news_of(kernel.executor, context, batch)
        assert [item.value for item in news if isinstance(item, Outcome)] == [3, 3, 3]

    def test_values_pass_between_steps_and_are_kept(self, kernel: Kernel) -> None:
        write(kernel, """
            @asset
            def large(): return tuple(range(5000))
            @asset(inputs={"large": large}, partitions={"n": partitions(range(40))}, weight=99)
            async def pick(large, n): return large[n]
            @asset(inputs={"picks": collect(pick)})
            def together(picks): return picks
        """)  # fmt: skip
        assert kernel.get("together") == list(range(40))
        assert kernel.get("large") == tuple(range(5000))
        assert executed(kernel) == 0

    def test_generated_nodes_run(self, kernel: Kernel) -> None:
        write(kernel, """
            for n in range(2):
                asset(name=f"made_{n}")(lambda n=n: n + 1)
        """)  # fmt: skip
        assert kernel.get(["made_0", "made_1"]) == {"made_0": 1, "made_1": 2}

    def test_a_failure_is_retried_and_spares_other_keys(self, kernel: Kernel) -> None:
        write(kernel, """
            @asset(partitions={"n": partitions([1, 0, 2])}, retries=2)
            def share(n):
                print("trying", n)
                return 1 / n
        """)  # fmt: skip
        events = listen(kernel)
        with pytest.raises(StepFailed, match="ZeroDivisionError") as failure:
            kernel.get("share")
        assert "return 1 / n" in failure.value.details["traceback"]
        assert [lines(events).count(f"trying {n}") for n in range(3)] == [2, 1, 1]
        assert len(kernel.ledger.current(["contract_pipeline.py:share"])) == 2

    def test_output_goes_to_the_steps_own_log(self, kernel: Kernel) -> None:
        write(kernel, """
            @asset(partitions={"n": partitions([1, 2, 3])})
            def talk(n):
                print("é", n)
                sys.stderr.write(f"no newline {n}")
        """)  # fmt: skip
        events = listen(kernel)
        kernel.get("talk")
        for n in (1, 2, 3):
            assert lines(events, key=f"n={n}", stream="stdout") == [f"é {n}"]
            assert lines(events, key=f"n={n}", stream="stderr") == [f"no newline {n}"]

    def test_an_edit_is_what_runs_next(self, kernel: Kernel) -> None:
        write(kernel, "import contract_helper\n@asset\ndef a(): return contract_helper.VALUE")
        for value in (1, 2):
            Path(kernel.config.root, "contract_helper.py").write_text(f"VALUE = {value}\n")
            assert kernel.get("a") == value

    def test_reads_are_observed(
        self, kernel: Kernel, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        data = tmp_path / "data.txt"
        write(kernel, f"""
            @asset
            def a():
                with open({str(data)!r}) as file:
                    return file.read() + os.environ["CONTRACT"]
        """)  # fmt: skip
        for text, variable in ("a", "x"), ("b", "x"), ("b", "y"):
            data.write_text(text)
            monkeypatch.setenv("CONTRACT", variable)
            assert kernel.get("a") == text + variable

    def test_a_step_leaves_nothing_for_the_next(self, kernel: Kernel) -> None:
        write(kernel, """
            @task(partitions={"n": partitions(range(6))})
            def untidy(n):
                found = os.getcwd() == "/" or "CONTRACT" in os.environ
                os.chdir("/")
                os.environ["CONTRACT"] = "left"
                return found
        """)  # fmt: skip
        here = os.getcwd()
        assert not any(kernel.run("untidy").values())
        assert os.getcwd() == here and "CONTRACT" not in os.environ

    def test_parallel_nests_and_keeps_order(self, kernel: Kernel) -> None:
        write(kernel, """
            def inner(n): return 6 // n
            def outer(n): return [x if type(x) is int else type(x).__name__
                                  for x in parallel_map(inner, [n, n + 1])]
            @asset
            def fan(): return parallel_map(outer, [2, 0])
        """)  # fmt: skip
        assert kernel.get("fan") == [[3, 2], ["ParallelError", 6]]

    def test_runs_share_it(self, kernel: Kernel) -> None:
        write(kernel, "".join(f"@asset\ndef a{n}(): return {n}\n" for n in range(4)))
        with ThreadPoolExecutor(4) as threads:
            assert list(threads.map(kernel.get, [f"a{n}" for n in range(4)])) == [0, 1, 2, 3]


class IsolatedExecutorContract(ExecutorContract):
    """All of `ExecutorContract`, and more for one whose workers are processes on this machine."""

    def test_a_dead_worker_fails_only_its_step(self, kernel: Kernel) -> None:
        write(kernel, """
            @asset(partitions={"n": partitions(range(12))})
            def fragile(n):
                print("running", n, flush=True)
                return os._exit(7) if n == 8 else n
        """)  # fmt: skip
        events = listen(kernel)
        report = kernel.execute(Request(targets=["fragile"]))
        assert [step.values for step in report.failures] == [(8,)]
        assert len(report.results("contract_pipeline.py:fragile")) == 11
        assert len(lines(events, stream="stdout")) == len(set(lines(events, stream="stdout")))

    def test_output_below_python_is_logged(self, kernel: Kernel) -> None:
        write(kernel, """
            @asset
            def talk():
                os.write(2, b"descriptor\\n")
                subprocess.run(["echo", "child"])
        """)  # fmt: skip
        events = listen(kernel)
        kernel.get("talk")
        assert sorted(lines(events)) == ["child", "descriptor"]

    def test_a_timeout_ends_the_step_and_its_children(self, kernel: Kernel) -> None:
        write(kernel, _STUCK.format(timeout=1))
        events = listen(kernel)
        with pytest.raises(StepFailed, match=r"(?i)timeout|timed out"):
            kernel.get("stuck")
        assert_ends(lines(events)[0])
        assert kernel.get("healthy") == 1

    def test_cancelling_ends_the_step_and_its_children(self, kernel: Kernel) -> None:
        write(kernel, _STUCK.format(timeout=30))
        events = listen(kernel)
        report = kernel.execute(Request(targets=["stuck"], cancelled=lambda: bool(lines(events))))
        assert report.status == "cancelled", "a job's output has to arrive while the job runs"
        assert_ends(lines(events)[0])
        assert kernel.get("healthy") == 1
