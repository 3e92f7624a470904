"""What a limit costs: 10,000 quick keys with and without one. Goal: at most 1.5 times as long.

Each command computes every key in a new store. They take turns, and a figure is the median.
"""

import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

BARCA = Path(sys.executable).with_name("barca")
KEYS, ROUNDS = 10_000, 7
PIPELINE = """
from barca import asset, collect, partitions
@asset(partitions={{"n": partitions(range({keys}))}}, limit={limit!r})
def part(n): return n
@asset(inputs={{"parts": collect(part)}})
def total(parts): return sum(parts)
"""
CASES = {"no limit": None, "a limit of 2": "two", "a limit of 1": "one"}


def clocks() -> tuple[float, float]:
    return time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(folder: Path, limit: str | None) -> list[float]:
    """Wall time and CPU time."""
    (folder / "pipeline.py").write_text(PIPELINE.format(keys=KEYS, limit=limit))
    shutil.rmtree(folder / ".barca", ignore_errors=True)
    subprocess.check_output([BARCA, "get", "part", "--partition", "n=0"], cwd=folder)
    before = clocks()
    outcome = json.loads(subprocess.check_output([BARCA, "get", "total"], cwd=folder))
    taken = [after - was for after, was in zip(clocks(), before, strict=True)]
    assert (outcome["final_output"], outcome["steps_executed"]) == (sum(range(KEYS)), KEYS)
    return taken


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "barca.toml").write_text("[limits]\none = 1\ntwo = 2\n")
        rounds = [[measure(folder, limit) for limit in CASES.values()] for _ in range(ROUNDS)]
    row = "{:16}{:>10}{:>8}{:>8}".format
    print(row("", "time", "wall", "CPU"))
    for place, name in enumerate(CASES):
        ratios = [median(each[place][n] / each[0][n] for each in rounds) for n in (0, 1)]
        wall = median(each[place][0] for each in rounds)
        print(row(name, f"{wall * 1000:.0f} ms", *[f"{ratio:.2f}x" for ratio in ratios]))


if __name__ == "__main__":
    main()
