"""Time and memory at 1x and 10x: nodes (deep and wide), keys and past runs; and the refusals.

Each case writes a project to a temporary folder, runs the installed `barca` on it, and checks the
answer. Time is the wall clock; CPU and peak memory come from `wait4`. The command line does not
wait for its workers, so CPU and memory are the coordinator's. The workers' peak is reported by
the last step. Growth is the 10x figure over the 1x one: linear is 10 or less.

    python benchmarks/scale.py [deep wide keys stages runs limits]
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BARCA = Path(sys.executable).with_name("barca")
PER_MB = 1e6 if sys.platform == "darwin" else 1e6 / 1024  # The unit of `ru_maxrss`.
HEAD = "from barca import asset, collect, partitions, partitions_from\n"
LAST = """
@asset(inputs={{"x": {source}}})
def last(x):
    from resource import RUSAGE_SELF, getrusage
    return [{value}, getrusage(RUSAGE_SELF).ru_maxrss]
"""
GROWTH_LIMIT = 15  # Linear, with room for noise and for caches that a small case fits in.


def measure(root, *words, code=0, cap=None):
    """(seconds, CPU seconds, MB, stdout and stderr) of one command."""

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))

    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        start = time.perf_counter()
        process = subprocess.Popen(
            [BARCA, *words], cwd=root, stdout=out, stderr=err, preexec_fn=limit if cap else None
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0), err.seek(0)
        assert process.returncode == code, (words, process.returncode, err.read()[-500:])
        text = (err if code else out).read(1 << 20)
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / PER_MB, text


def step(number, source=None):
    if source is None:
        return f"@asset\ndef n{number}(): return 0\n"
    return f'@asset(inputs={{"x": n{source}}})\ndef n{number}(x): return x + 1\n'


def daily_use(root, source, expected):
    (root / "pipeline.py").write_text(HEAD + source)
    figures = {"first get": measure(root, "get", "-o", "value")}
    figures["second get"] = measure(root, "get", "last", "-o", "value")
    value, worker = json.loads(figures["second get"][3])
    assert value == expected, value
    figures["first get"] = (*figures["first get"][:3], worker / PER_MB)
    figures["status"] = measure(root, "status")
    figures["gc"] = measure(root, "gc")
    return figures


def deep(root, count):
    steps = step(0) + "".join(step(n, n - 1) for n in range(1, count))
    return daily_use(root, steps + LAST.format(source=f"n{count - 1}", value="x"), count - 1)


def wide(root, count):
    steps = step(0) + "".join(step(n, 0) for n in range(1, count))
    inputs = ", ".join(f'"x{n}": n{n}' for n in range(count))
    total = f"@asset(inputs={{{inputs}}})\ndef total(**xs): return sum(xs.values())\n"
    return daily_use(root, steps + total + LAST.format(source="total", value="x"), count - 1)


def keys(root, count):
    rows = f'@asset(partitions={{"k": partitions(range({count}))}})\ndef rows(k): return k\n'
    source = rows + LAST.format(source="collect(rows)", value="sum(x)")
    figures = daily_use(root, source, sum(range(count)))
    (root / "pipeline.py").write_text(HEAD + source.replace(str(count), str(count + 1)))
    figures["one more key"] = measure(root, "get", "last", "-o", "value")
    assert json.loads(figures["one more key"][3])[0] == sum(range(count + 1))
    return figures


def stages(root, count):
    """Each key goes through two nodes, which makes twice the steps. It has no goal for memory."""
    source = f'@asset(partitions={{"k": partitions(map(str, range({count})))}})\n'
    source += "def raw(k): return {'v': int(k)}\n"
    source += '@asset(partitions={"k": partitions_from(raw)})\ndef rows(k, raw): return raw["v"]\n'
    source += LAST.format(source="collect(rows)", value="sum(x)")
    return daily_use(root, source, sum(range(count)))


def runs(root, count):
    """The past is one real run, copied through the ledger's own interface."""
    (root / "pipeline.py").write_text(HEAD + step(0))
    measure(root, "get", "n0")
    subprocess.run([sys.executable, __file__, "--copy-run", root, str(count)], check=True)
    commands = ("get n0", "status", "history", "stats n0", "show n0", "doctor", "backup")
    figures = {words: measure(root, *words.split()) for words in commands}
    figures["gc"] = measure(root, "gc", "--older-than", "0s")
    assert json.loads(figures["gc"][3])["evicted_runs"] == count
    return figures


def copy_run(root, count):
    from barca import Kernel
    from barca.records import Changes

    with Kernel(root) as kernel:
        ledger, changes = kernel.ledger, Changes()
        (run,), (step,) = ledger.runs(), ledger.steps_of_node("pipeline.py:n0")
        (result,) = ledger.current(["pipeline.py:n0"])
        for n in range(1, count):
            run_id, started = f"{n:016x}", run.started - count + n
            changes.runs.append(run._replace(run_id=run_id, started=started))
            changes.steps.append(step._replace(run_id=run_id, started=started))
            changes.results.append(result._replace(uid=n, cache_key=f"{n}", run_id=run_id))
        ledger.commit(changes)


def limits():
    keyed = "@asset(partitions={{{}}})\ndef rows(**key): return 1\n".format
    loop = "for n in range(10**9):\n    asset(name=f'n{n}')(lambda: 1)\n"
    cases = {
        "100,001 written nodes": "".join(step(n, n - 1 if n else None) for n in range(100_001)),
        "endless generated nodes": loop,
        "10^12 keys": keyed('"k": partitions(range(10**12))'),
        "endless keys": "import itertools\n" + keyed('"k": partitions(itertools.count())'),
        "2,000 x 2,000 keys": keyed('"a": partitions(range(2000)), "b": partitions(range(2000))'),
    }
    for name, source in cases.items():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "pipeline.py").write_text(HEAD + source)
            seconds, _, memory, text = measure(folder, "get", code=2, cap=10**9)
        error = json.loads(text.splitlines()[-1])["error"]
        assert "more than" in error, error
        print(f"{name:28} refused in {seconds:5.2f} s, {memory:4.0f} MB", flush=True)
        yield seconds < 10


def compare(case, count):
    found = []
    for size in (count, 10 * count):
        with tempfile.TemporaryDirectory() as folder:
            found.append(case(Path(folder), size))
    print(f"{case.__name__}: {count:,} and {10 * count:,}")
    for name, small in found[0].items():
        large = found[1][name]
        columns = [
            f"{small[n]:7.{digits}f} {large[n]:7.{digits}f} {unit} ({large[n] / small[n]:4.1f}x)"
            for n, unit, digits in ((0, "s", 2), (1, "CPU s", 2), (2, "MB", 0))
        ]
        worker = large[3] if name == "first get" else 0
        print(f"  {name:13}", *columns, f" worker {worker:.0f} MB" * bool(worker), flush=True)
        yield max(large[1] / small[1], large[2] / small[2]) <= GROWTH_LIMIT
        yield case is not keys or max(large[2], worker) < 500


def main(names):
    sizes = {deep: 2_000, wide: 2_000, keys: 20_000, stages: 20_000, runs: 10_000}
    cases = {case.__name__: compare(case, count) for case, count in sizes.items()}
    cases["limits"] = limits()
    missed = [name for name in names or cases if not all([*cases[name]])]
    print(f"Below goal: {', '.join(missed)}" if missed else "All within their goals.")
    return bool(missed)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--copy-run"]:  # In a process of its own: children inherit peak memory.
        copy_run(sys.argv[2], int(sys.argv[3]))
    else:
        sys.exit(main(sys.argv[1:]))
