"""Each UI page's data should arrive within the time of `barca status`.

The project has 2,000 nodes in 40 layers, each with two inputs, below a scheduled sensor, and one
node with 87,600 keys: two years of days, for 120 shops. All are computed, and 100,000 past runs are
then written to the ledger: most of them idle ticks, each with its step. `barca status --json --all`
is timed as a whole process. A page is timed as all the requests that it makes, one after another,
to a running `barca serve`. "first" is the first time that page is asked for, which includes laying
out the graph or starting a worker. "again" is the median of the next five. It exits 1 if either
takes longer.

    python benchmarks/ui.py [--keep FOLDER]
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from urllib.parse import quote
from urllib.request import urlopen

from barca import Kernel
from barca.records import Changes, RunRecord, RunStatus, StepRecord, StepStatus

BARCA = str(Path(sys.executable).with_name("barca"))
NODES, WIDTH, DAYS, SHOPS, RUNS = 2000, 50, 730, 120, 100_000
KEYS = DAYS * SHOPS


def write_project(root):
    chance = random.Random(0)
    lines = [
        "from barca import Schedule, asset, partitions, periods, sensor",
        "@sensor(freshness=Schedule('0 0 29 2 *'))\ndef feed(): return 1",
        "@asset(partitions={'day': periods('day', '2022-01-01', '2023-12-31'),",
        f"'shop': partitions({list(range(SHOPS))})}})\ndef keyed(day, shop): return shop",
    ]
    for n in range(NODES - 2):
        above = range(n // WIDTH * WIDTH - WIDTH, n // WIDTH * WIDTH)
        a, b = [f"n{i}" for i in chance.sample(above, 2)] if n >= WIDTH else ["feed"] * 2
        lines.append(f"@asset(inputs={{'a': {a}, 'b': {b}}})\ndef n{n}(a, b): print(a); return {n}")
    (root / "barca.toml").write_text("")
    (root / "pipeline.py").write_text("\n".join(lines))


def write_history(root):
    changes, feed = Changes(), "pipeline.py:feed"
    for n in range(RUNS):
        id, started = f"{n:016x}", time.time() - 60 * (RUNS - n + 1)
        command = "poll" if n % 20 else "tick"
        run = RunRecord(id, command, feed, feed, RunStatus.SUCCESS, "schedule", started, 0.01)
        changes.runs.append(run._replace(steps_executed=1, steps_cached=NODES - 2))
        changes.steps.append(StepRecord(id, 1, feed, "", StepStatus.RAN, "", "", 1, started, 0.01))
    with Kernel(root) as kernel:
        kernel.ledger.commit(changes)


def pages(run, results):
    """The requests of each page, and a check of the last answer."""
    last = f"n{NODES - 3}"
    return {
        "graph": (["ui/api/graph"], lambda a: len(a["nodes"]) == NODES < len(a["edges"])),
        "graph, one cone": (["ui/api/graph?focus=n1000"], lambda a: 1 < len(a["nodes"]) < NODES),
        "nodes": (["ui/api/nodes"], lambda a: len(a["nodes"]) == NODES),
        "node and value": (
            [f"ui/api/node?id={last}", f"ui/api/preview?id={last}"],
            lambda a: a["text"] == last[1:],
        ),
        "timings of 100,000 steps": (
            ["ui/api/node?id=feed", "ui/api/timings?id=feed"],
            lambda a: len(a["runs"]) > 1,
        ),
        "node with keys, and value": (
            ["ui/api/node?id=keyed", "ui/api/preview?id=keyed"],
            lambda a: a["text"].isdecimal(),
        ),
        "two keys side by side": (
            [f"ui/api/comparison?id=keyed&results={quote(results)}"],
            lambda a: len(a["results"]) == 2,
        ),
        "notes over keys": (["ui/api/notes?id=keyed"], lambda a: a["truncated"]),
        "timings of keys": (["ui/api/timings?id=keyed"], lambda a: len(a["runs"]) == 1),
        "partitions": (["ui/api/partitions?id=keyed"], lambda a: a["counts"] == {"cached": KEYS}),
        "runs": (["runs?limit=50&idle=false"], lambda a: a["total"] + a["idle"] == RUNS + 1),
        "runs, filtered": (["runs?limit=50&idle=false&status=failed"], lambda a: not a["runs"]),
        "runs, searched": (["runs?limit=50&idle=false&search=keye"], lambda a: len(a["runs"]) < 2),
        "run of every step": (
            [f"ui/api/timeline?run={run}", f"runs/{run}/logs"],
            lambda a: len(a["logs"]) == NODES - 2,
        ),
        "schedules": (["ui/api/project", "schedule"], lambda a: len(a) == 1),
    }


def two_results(root):
    with Kernel(root) as kernel:
        results = kernel.reader.history("pipeline.py:keyed", limit=2)
    return "\n".join(f"{each.cache_key} {each.blob.digest} {each.run_id}" for each in results)


def timed(action):
    start = time.perf_counter()
    answer = action()
    return time.perf_counter() - start, answer


def measure(root):
    def barca(*words):
        return subprocess.run([BARCA, *words], cwd=root, check=True, capture_output=True).stdout

    def took(*words):
        seconds = median(timed(lambda: barca(*words))[0] for _ in range(5))
        print(f"barca {' '.join(words):40}{seconds * 1000:7.0f} ms")
        return seconds

    if not (root / "barca.toml").exists():
        write_project(root), barca("get"), write_history(root)
    run = json.loads(barca("history", "--triggered-by", "manual"))["runs"][0]["run_id"]
    status = took("status", "--json", "--all")
    for words in (
        "--pretty",
        "--pretty --status failed",
        "--pretty --target keyed",
        f"{run}",
        "--json",
    ):
        took("history", *words.split())
    print(f"{'page':26}{'first':>16}{'again':>16}")
    command = [BARCA, "serve", "--port", "0", "--no-schedule"]
    worst = 0.0
    pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    with subprocess.Popen(command, cwd=root, **pipes) as server:
        try:
            url = next(m[0] for line in server.stdout if (m := re.search(r"http://[\d.:]+", line)))
            urlopen(f"{url}/ui/").read()
            for name, (paths, is_right) in pages(run, two_results(root)).items():
                tries = [
                    timed(lambda paths=paths: [urlopen(f"{url}/{p}").read() for p in paths])
                    for _ in range(6)
                ]
                assert all(is_right(json.loads(answers[-1])) for _, answers in tries), name
                times = tries[0][0], median(seconds for seconds, _ in tries[1:])
                worst = max(worst, *times)
                print(
                    f"{name:26}" + "".join(f"{t * 1000:7.0f} ms{t / status:5.1f}x" for t in times)
                )
        finally:
            server.terminate()
    print(f"slowest: {worst / status:.1f}x of `barca status`")
    return worst <= status


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument(
        "--keep", type=Path, help="keep the project in this folder, or use it again"
    )
    keep = parser.parse_args().keep
    with tempfile.TemporaryDirectory() as folder:
        if keep:
            keep.mkdir(exist_ok=True)
        sys.exit(not measure(keep or Path(folder)))
