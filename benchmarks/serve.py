"""Measures `barca serve`: a served run, an idle tick over a large graph, and many idle ticks.

served  A real server on a sensor and a pandas asset. The time runs from POST /runs until
        GET /runs/{id}, polled every 3 ms on a new connection each, says that it has finished.
large   One tick of a sensor above 2,000 unchanged nodes, from when it is due until it is on
        record, with the store's growth.
idle    10,000 ticks of a small project. Memory is the process's resident size, with the HTTP
        application loaded, after each fifth of them.

The last two use the server's own scheduler in a new process, on a clock that jumps a second as
soon as each tick has ended. Every tick is checked to have polled the sensor and run nothing else.

    python benchmarks/serve.py [served|large|idle]
"""

import json
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

HEADER = "from barca import Schedule, asset, sensor, task\n"
POLLED = """
import pandas as pd
@sensor()
def version():
    return 'v1'
@asset(inputs={'v': version})
def out(v):
    return int(pd.Series([1, 2]).sum())
"""


def spread(seconds):
    cuts = statistics.quantiles(seconds, n=20)
    return f"median {statistics.median(seconds) * 1000:.1f} ms, p95 {cuts[-1] * 1000:.1f} ms"


def served(root):
    (root / "pipeline.py").write_text(HEADER + POLLED)
    command = [Path(sys.executable).with_name("barca"), "serve", "-p", "0", "--log-format", "json"]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

            def ask(path, body=None):
                with opener.open(url + path, body and json.dumps(body).encode()) as reply:
                    return json.load(reply)

            times = []
            for _ in range(101):
                start = time.perf_counter()
                id = ask("/runs", {"command": "get", "targets": ["out"]})["run_id"]
                while (run := ask(f"/runs/{id}"))["status"] in ("pending", "running"):
                    time.sleep(0.003)
                times.append(time.perf_counter() - start)
                assert run["outcome"]["final_output"] == 3
        finally:
            server.terminate()
    print(
        f"served run: {spread(times[1:])}; the first, with a new worker, {times[0] * 1000:.0f} ms"
    )


@contextmanager
def ticking(root, count):
    """Yields a function that makes one idle tick of a graph of `count` nodes."""
    from barca import Kernel
    from barca.records import RunFilter
    from barca_serve import logs, server  # noqa: F401  Its libraries count in the memory.
    from barca_serve.api import create_app
    from barca_serve.service import Service
    from barca_serve.settings import Settings

    source = [HEADER, "@sensor(freshness=Schedule('* * * * * *'))\ndef n0(): return 0"]
    for n in range(1, count):
        kind = "task" if n == count - 1 else "asset"
        source.append(f"@{kind}(inputs={{'x': n{n - 1}}})\ndef n{n}(x): return x + 1")
    (root / "pipeline.py").write_text("\n".join(source))
    now = [time.time()]
    logs.configure("console")
    with Kernel(root, clock=lambda: now[0], tolerant=True) as kernel:
        service = Service(kernel, Settings())
        create_app(service)
        service.turn()

        def tick():
            now[0] += 1
            service.turn()
            service.scheduler.join()

        tick()
        assert kernel.history(1)[0]["steps_executed"] == count
        first = now[0]
        yield tick
        idle = kernel.ledger.runs(RunFilter(status=["success"], command=["poll"]))
        assert [run.steps_executed for run in idle] == [1] * round(now[0] - first)
        service.close()
    assert not psutil.Process().children(recursive=True)


def store_size(root):
    """With the write-ahead log folded in: its size is bounded, whatever the number of ticks."""
    with closing(sqlite3.connect(next(root.glob(".barca/env/*/ledger.db")))) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return sum(file.stat().st_size for file in (root / ".barca").rglob("*") if file.is_file())


def large(root):
    with ticking(root, 2000) as tick:
        before, times = store_size(root), []
        for _ in range(200):
            start = time.perf_counter()
            tick()
            times.append(time.perf_counter() - start)
        growth = (store_size(root) - before) / len(times)
        memory = psutil.Process().memory_info().rss / 1e6
    print(f"idle tick over 2,000 nodes: {spread(times)}; {growth:.0f} B a tick; {memory:.0f} MB")


def idle(root, ticks=10_000):
    process = psutil.Process()
    with ticking(root, 4) as tick:
        before, memory, start = store_size(root), [], time.perf_counter()
        for _ in range(5):
            for _ in range(ticks // 5):
                tick()
            memory.append(f"{process.memory_info().rss / 1e6:.1f}")
        each, growth = (time.perf_counter() - start) / ticks, (store_size(root) - before) / ticks
        workers, threads = len(process.children(recursive=True)), process.num_threads()
    print(f"{ticks:,} idle ticks: {each * 1000:.1f} ms and {growth:.0f} B a tick")
    print(f"  memory {', '.join(memory)} MB; workers {workers}, threads {threads}; none left after")


if __name__ == "__main__":
    parts = {"served": served, "large": large, "idle": idle}
    if len(sys.argv) > 1:
        with tempfile.TemporaryDirectory() as folder:
            parts[sys.argv[1]](Path(folder))
    else:
        for name in parts:
            subprocess.run([sys.executable, __file__, name], check=True)
