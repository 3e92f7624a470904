"""What installed plugins add to `barca get` on a pipeline that uses none of them. Goal: under 5%.

Two copies of one project differ only in `disable_plugins`: one has every installed plugin, the
other the core four. Their commands take turns, so that noise falls on both. The figure is the
median of each pair's ratio, in wall time and in CPU time.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

BARCA = Path(sys.executable).with_name("barca")
CORE = {"builtin", "cli", "process", "sqlite"}
PAIRS = 60
# Name: (steps in the chain, whether its first step is edited each time, further arguments).
CASES = {
    "1 step, cached": (1, False, []),
    "1 step, cached, file named": (1, False, ["pipeline.py"]),
    "1 step, edited": (1, True, []),
    "200 steps, cached": (200, False, []),
    "200 steps, edited": (200, True, []),
}


def barca(folder: Path, *words: str) -> str:
    env = {**os.environ, "XDG_CACHE_HOME": str(folder.parent / "cache")}
    return subprocess.check_output([BARCA, *words], cwd=folder, env=env, text=True)


def write_chain(folder: Path, steps: int, start: int) -> None:
    lines = [f"from barca import asset\n@asset\ndef s0(): return {start}"]
    lines += [
        f"@asset(inputs={{'x': s{n - 1}}})\ndef s{n}(x): return x + 1" for n in range(1, steps)
    ]
    (folder / "pipeline.py").write_text("\n".join(lines))


def clocks() -> tuple[float, float]:
    return time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(folders: list[Path], steps: int, edited: bool, words: list[str]) -> list[str]:
    times: dict[Path, list[list[float]]] = {folder: [] for folder in folders}
    for turn in range(PAIRS + 2):
        for folder in folders[:: -1 if turn % 2 else 1]:
            start = time.time_ns() if edited else 0
            if edited or not turn:
                write_chain(folder, steps, start)
            before = clocks()
            outcome = json.loads(barca(folder, "get", f"s{steps - 1}", *words))
            taken = [after - was for after, was in zip(clocks(), before, strict=True)]
            assert outcome["final_output"] == start + steps - 1
            if turn >= 2:  # The first turns fill the caches.
                assert outcome["steps_executed"] == steps * edited
                times[folder].append(taken)
    pairs = list(zip(*times.values(), strict=True))
    walls = [f"{median(wall for wall, _ in each) * 1000:.1f} ms" for each in times.values()]
    return walls + [f"{median(b[n] / a[n] for a, b in pairs) - 1:+.1%}" for n in (0, 1)]


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folders = core, every = [Path(temporary, name) for name in ("core", "full")]
        for folder in folders:
            folder.mkdir()
            (folder / "barca.toml").write_text("disable_plugins = []")
        others = sorted({p["name"] for p in json.loads(barca(every, "plugins"))["plugins"]} - CORE)
        (core / "barca.toml").write_text(f"disable_plugins = {others}")
        print(f"Beyond the core: {', '.join(others)}")
        row = "{:28}{:>10}{:>14}{:>8}{:>8}".format
        print(row("", "core", "every plugin", "wall", "CPU"))
        for name, case in CASES.items():
            print(row(name, *measure(folders, *case)), flush=True)


if __name__ == "__main__":
    main()
