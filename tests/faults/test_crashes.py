"""Kills the coordinator, a worker or the server, and checks all that has to survive it.

`CRASH_ROUNDS=1000 pytest tests/faults/test_crashes.py` runs more rounds; `CRASH_SEED` runs others.
"""

import os
import random
import signal
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from harness import eventually

from barca import Kernel
from barca_cli.maintenance.doctor import diagnose
from barca_cli.maintenance.gc import collect
from barca_views.limits import limits

LEDGER = ("leased", "begun", "mid-transaction", "before-commit", "after-commit", "released")
FILES = ("staging", "staged", "put", "sink-staged")
CRASHES = [
    *[(point, "self") for point in (*LEDGER, *FILES)],
    *[(point, "parent") for point in FILES],
    *[("any moment", victim) for victim in ("coordinator", "worker", "server")],
]
ROUNDS, SEED = int(os.environ.get("CRASH_ROUNDS", 17)), os.environ.get("CRASH_SEED", "0")
PIPELINE = """
    @sensor(freshness=Schedule("* * * * * *"))
    def number(): return int(unseen("number"))
    @asset(inputs={"n": number})
    def big(n): return [n] * 5000
    @asset(inputs={"b": big}, partitions={"k": partitions([1, 2, 3, 4])}, limit="api")
    def rows(b, k): return [b[0] * k] * 2 * 10**k
    @sink("total.json")
    @asset(inputs={"r": collect(rows)})
    def total(r): return sum(map(sum, r))
    @task(inputs={"t": total}, limit=["api", "mail"])
    def first(t):
        called(f"first {t}")
        return t
    @task(inputs={"t": first})
    def second(t):
        called(f"second {t}")
        return t
"""


def head(kernel, name):
    found = kernel.reader.current([f"pipeline.py:{name}"])
    return kernel.values.load(found[0].blob) if found else None


@pytest.mark.parametrize("start", range(0, ROUNDS, len(CRASHES)))
def test_nothing_is_lost_or_wrong_after_a_kill(new_project, install, processes, serve, start):
    project, chance = new_project, random.Random(f"{SEED} {start}")
    install("saboteur", Path(__file__).with_name("saboteur.py").read_text())
    project.env.update(BARCA_STORE="sabotaged", BARCA_POOL_SIZE="2")
    project.pipeline(PIPELINE), project.write("barca.toml", "[limits]\napi = 2\nmail = 1")
    duration, kills = 0.5, 0

    def crash(point, victim):
        """Whether it came to a kill before the run was over."""
        if point != "any moment":
            count = chance.randint(1, 1 if point == "sink-staged" else 2 if point in FILES else 6)
            project.env["CRASH_AT"] = f"{point} {count} {victim}"
        if victim == "server":
            command = serve()
            eventually(lambda: psutil.Process(command.pid).children() or command.poll(), 120)
        else:
            command = project.start("tick", "number")
        project.env.pop("CRASH_AT", None)
        if point == "any moment":
            time.sleep(chance.uniform(0, duration * (2 if victim == "server" else 1)))
            with suppress(psutil.Error, IndexError):
                coordinator = psutil.Process(command.pid)
                (chance.choice(coordinator.children()) if victim == "worker" else command).kill()
        errors = command.communicate(timeout=120)[1]
        # A first command's child may be the process that sets up the store.
        told = {0: "", -signal.SIGKILL: "", 1: "SIGKILL", 3: "its set-up was killed"}
        assert told[command.returncode] in (errors or ""), errors
        return command.returncode != 0

    crashes = chance.sample(CRASHES, len(CRASHES))[: ROUNDS - start]
    for number, (point, victim) in enumerate(crashes, 1):
        print("round", start + number, point, victim)
        project.write("number", str(number))
        total = number * 86420
        kills += crash(point, victim)
        eventually(lambda: not processes())
        with Kernel(project.root) as kernel:
            assert [check for check in diagnose(kernel)["checks"] if not check["ok"]] == []
            assert "running" not in [run["status"] for run in kernel.history()]
            assert not any(limit["holders"] or limit["waiting"] for limit in limits(kernel))
            leases = [run.lease for run in kernel.reader.runs()]
            assert all(kernel.reader.acquire(leases))
            kernel.reader.release(leases)
            recorded = {name for name in ("first", "second") if head(kernel, name) == total}
            if f"second {total}" in project.calls():
                assert "first" in recorded  # A task is on record before the next one starts.

            began = time.monotonic()
            project.barca("tick", "number")  # It would hang on a lease or a place that was left.
            duration = time.monotonic() - began
            unrecorded = [name for name in ("first", "second") if name not in recorded]
            assert project.calls() == [f"{name} {total}" for name in unrecorded]
            assert head(kernel, "second") == int(project.read("total.json")) == total

            collect(kernel)
            files = [path.name for path in project.root.glob(".barca/env/*/artifacts/*/*")]
            assert len(files) == 3  # Those of `big` and of two keys; nothing half written.
        assert list(project.root.rglob("*.tmp")) == []
    print("kills", kills, "of", len(crashes))
    assert kills >= len(crashes) // 3


KEYED = """
    from pathlib import Path
    TIMEOUT = 0
    @asset(partitions={"k": partitions([1, 2, 3])})
    def rows(k):
        called(k)
        Path(f"{k}.txt").write_text(data := unseen("data") * 5000)
        return {"file": f"{k}.txt", "data": data, "waits": TIMEOUT >= 0}
"""


@pytest.mark.parametrize("command", ["pin", "accept", "forget"])
def test_a_change_to_what_is_served_is_whole_or_not_at_all(project, install, command):
    """It is killed in its transaction, and just after. The record in history goes with it."""
    install("saboteur", Path(__file__).with_name("saboteur.py").read_text())
    project.env["BARCA_STORE"] = "sabotaged"
    project.pipeline(KEYED)
    chance, outcomes = random.Random(SEED), []
    with Kernel(project.root, executor="inline") as kernel:
        project.write("data", "a"), kernel.get("rows")
        options = {"pin": ["--at", kernel.history()[0]["run_id"]], "forget": ["--yes"]}
        project.write("data", "b"), kernel.get("rows", refresh=["rows"])
        for point in (
            f"mid-transaction {chance.randint(1, 2)}",
            "before-commit 1",
            "after-commit 1",
        ):
            if command == "accept":
                project.edit("TIMEOUT = ", "TIMEOUT = 1 + ")
            project.env["CRASH_AT"] = f"{point} self"
            project.barca(command, "rows", *options.get(command, []), code=-signal.SIGKILL)
            outcomes.append(is_done := kernel.history()[0]["command"] == command)
            assert [check for check in diagnose(kernel)["checks"] if not check["ok"]] == []
            project.calls()
            served = {value["data"][0] for value in kernel.get("rows").values()}
            on_disk = {project.read(f"{k}.txt")[0] for k in (1, 2, 3)}
            assert served == on_disk == {"a" if is_done and command == "pin" else "b"}
            runs_again = command == ("forget" if is_done else "accept")
            assert project.calls() == ["1", "2", "3"] * runs_again
    assert outcomes == [False, False, True]
