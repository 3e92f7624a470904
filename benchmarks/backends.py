"""What a step costs on each back end, and the Dask executor beside bare `client.map`.

Starts PostgreSQL (with fsync on), moto's S3 and a Dask cluster on loopback, so no figure includes a
network. Each workload runs from nothing in a new project, through `barca.Kernel`. A first small run
pays for connections and imports, and is not timed. Every answer is checked.

- chain: each step waits for the one before, which shows a back end's round trip.
- keys: one node with many keys, which shows its throughput.
- large: keys with 100 kB values, which go to the artifact store and are read back.

The comparison times whole runs of 10,000 keys on one cluster. Barca's time includes
planning, shipping the source, starting worker processes and recording every result.

    python benchmarks/backends.py
"""

import os
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path

from distributed import Client

from barca import Kernel

sys.path[:0] = [str(Path(__file__).parent.parent / name) for name in ("tests", "tests/backends")]
import services  # noqa: E402

CHAIN, KEYS, LARGE, WORKERS, GOAL = 300, 10_000, 100, 2, 2.0
PIPELINE = f"""
from barca import asset, collect, partitions

@asset(partitions={{"n": partitions(range({WORKERS}))}})
def warm(n): return bytes(10_000)

@asset(partitions={{"n": partitions(range({KEYS}))}})
def double(n): return 2 * n
@asset(inputs={{"values": collect(double)}})
def keys(values): return sum(values)

@asset(partitions={{"n": partitions(range({LARGE}))}})
def block(n): return bytes([n]) * 100_000
@asset(inputs={{"values": collect(block)}})
def large(values): return sum(map(len, values))

@asset
def link0(): return 1
""" + "".join(
    f'@asset(inputs={{"x": link{n - 1}}})\ndef link{n}(x): return x + 1\n' for n in range(1, CHAIN)
)
# By name: the target, its steps and its value.
WORKLOADS = {
    "chain": (f"link{CHAIN - 1}", CHAIN, CHAIN),
    "keys": ("keys", KEYS + 1, KEYS * (KEYS - 1)),
    "large": ("large", LARGE + 1, LARGE * 100_000),
}
BACK_ENDS = {
    "default": {},
    "postgres": {"store": "postgres"},
    "s3": {"artifacts": "fsspec"},
    "dask": {"executor": "dask"},
    "all three": {"store": "postgres", "artifacts": "fsspec", "executor": "dask"},
}


def timed(kernel, workload):
    target, steps, right = WORKLOADS[workload]
    start = time.perf_counter()
    answer = kernel.get(target)
    seconds = time.perf_counter() - start
    assert (answer, kernel.history(1)[0]["steps_executed"]) == (right, steps)
    return seconds


def bare_map(client):
    start = time.perf_counter()
    answer = sum(client.gather(client.map(lambda n: 2 * n, range(KEYS), pure=False)))
    seconds = time.perf_counter() - start
    assert answer == WORKLOADS["keys"][2]
    return seconds


def main(stack):
    os.environ.update(services.AWS, BARCA_POOL_SIZE=str(WORKERS))
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    postgres = stack.enter_context(closing(services.Postgres(durable=True)))
    s3 = stack.enter_context(closing(services.S3()))
    dask = stack.enter_context(closing(services.Dask(WORKERS)))
    numbers = count()

    def new_kernel(**parts):
        (root := folder / f"p{next(numbers)}").mkdir()
        (root / "pipeline.py").write_text(PIPELINE)
        (root / "barca.toml").write_text(f"""
            [plugins]
            postgres = {{ url = "{postgres.url}", schema = "{root.name}" }}
            fsspec = {{ url = "s3://{s3.new_bucket()}", options.endpoint_url = "{s3.endpoint}" }}
            dask = {{ scheduler = "{dask.address}" }}
        """)
        return Kernel(root, **parts)

    print(f"{'ms a step':<12}" + "".join(f"{name:>10}" for name in WORKLOADS))
    for name, parts in BACK_ENDS.items():
        with new_kernel(**parts) as kernel:
            kernel.get("warm")
            costs = [1000 * timed(kernel, w) / steps for w, (_, steps, _) in WORKLOADS.items()]
        print(f"{name:<12}" + "".join(f"{cost:>10.3f}" for cost in costs), flush=True)

    with new_kernel(executor="dask") as kernel:
        ours = timed(kernel, "keys")
    with Client(dask.address) as client:
        bare = bare_map(client)
    ratio = ours / bare
    print(f"\n{KEYS:,} keys: Barca on Dask {ours:.2f} s, bare client.map {bare:.2f} s")
    print(f"ratio {ratio:.2f}, goal under {GOAL}: {'met' if ratio < GOAL else 'MISSED'}")
    return ratio >= GOAL


if __name__ == "__main__":
    with ExitStack() as stack:
        sys.exit(main(stack))
