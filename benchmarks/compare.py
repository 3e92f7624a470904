"""Times Barca beside the Rust Barca, Dagster, Hamilton and Prefect.

    python3.12 benchmarks/compare.py [--only chain,fan] [--modes cold,warm] [--scale 0.5]

Each tool is installed by uv into an environment of its own, on this interpreter, with the same data
libraries. They take turns, every answer is checked, and a figure is the median of the rounds after
the first. A tool that needs more than ten seconds for the first has only that one. The modes:

    cold     the command, with a store that has none of the results (process start to exit)
    warm     the same command again
    python   one `barca.get` with all results cached, in a process that has made one before
    http     `POST /runs` to the end of that run, all results cached, on a server that is up
    store    `list`, `status`, `history` and `stats` (and our `show`) after 2,000 nodes and 300 runs

Prefect needs a server. One is started on loopback, and its start is in no figure.
"""

import argparse
import contextlib
import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import rivals
from shapes import IMPORTS, Shape, graph, sequence, shapes

HOME = Path(tempfile.gettempdir()) / "barca-benchmarks"
LIBRARIES = ["numpy", "pandas", "polars", "pyarrow", "duckdb", "orjson"]
REQUIREMENTS = {
    "barca": f"{Path(__file__).resolve().parent.parent}[all]",
    "rust": "barca==0.33.0",
    "dagster": "dagster",
    "hamilton": "apache-hamilton",
    "prefect": "prefect",
}
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("BARCA", "PREFECT", "PYTHON"))
} | rivals.ENVIRONMENT
TIMED_CALL = """
import barca, time
barca.{command}("out")
start = time.perf_counter()
print(barca.{command}("out"), time.perf_counter() - start)
"""
# Made once: a new opener loads the certificate store, which takes longer than a request.
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))
Timer = Callable[[], float]
SLOW_SECONDS, MOST_SECONDS = 10, 90


def call(
    *command: object, cwd: Path | None = None, timeout: float | None = MOST_SECONDS
) -> tuple[float, str]:
    start = time.perf_counter()
    options = dict(cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True, timeout=timeout)
    done = subprocess.run([*map(str, command)], **options)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr[-2000:]}")
    return time.perf_counter() - start, done.stdout


def install(tool: str) -> None:
    uv = shutil.which("uv", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    call(uv or "uv", "venv", "--allow-existing", "--python", sys.executable, HOME / tool, cwd=HOME)
    options = ["--compile-bytecode", "--reinstall-package", "barca-bundle", "--python", HOME / tool]
    wanted = REQUIREMENTS[tool], *LIBRARIES
    call(uv or "uv", "pip", "install", *options, *wanted, cwd=HOME, timeout=None)


def start_server(stack: contextlib.ExitStack, folder: Path, command: list, health: str) -> str:
    """Run a command that takes `--port` until the stack is closed, and return its address."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    quiet = dict(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    server = subprocess.Popen([*command, "--port", str(port)], cwd=folder, env=ENVIRONMENT, **quiet)
    stack.enter_context(server)
    stack.callback(server.terminate)
    address, deadline = f"http://127.0.0.1:{port}", time.monotonic() + 180
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError), OPENER.open(address + health, timeout=60):
            return address
        time.sleep(0.05)
    sys.exit(f"{command} did not start")


def start_prefect(stack: contextlib.ExitStack) -> None:
    """With a home of its own, no profile of the user's can point it at another server."""
    home = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=HOME)))
    ENVIRONMENT.update(PREFECT_HOME=str(home), PREFECT_LOGGING_LEVEL="ERROR", no_proxy="127.0.0.1")
    command = [HOME / "prefect/bin/prefect", "server", "start", "--no-ui", "--host", "127.0.0.1"]
    ENVIRONMENT["PREFECT_API_URL"] = start_server(stack, home, command, "/api/health") + "/api"


class Contender:
    """One tool, with one shape written out for it."""

    def __init__(self, tool: str, shape: Shape, stack: contextlib.ExitStack) -> None:
        self.shape, self.stack, self.bin = shape, stack, HOME / tool / "bin"
        self.address = ""  # Of its server, once that is up.
        self.is_barca = tool in ("barca", "rust")
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=HOME)))
        for name, text in (shape.files if self.is_barca else getattr(rivals, tool)(shape)).items():
            (self.folder / name).parent.mkdir(exist_ok=True)
            (self.folder / name).write_text(text)

    def barca(self, *words: object) -> tuple[float, str]:
        return call(self.bin / "barca", *words, cwd=self.folder)

    def check(self, text: str) -> None:
        if int(text) != self.shape.answer:
            sys.exit(f"{self.bin} gave {text.strip()}, not {self.shape.answer}")

    def warm(self) -> float:
        if self.is_barca:
            seconds, text = self.barca(self.shape.command, "out", "-o", "value")
        else:
            seconds, text = call(self.bin / "python", "main.py", cwd=self.folder)
        self.check(text)
        return seconds

    def cold(self) -> float:
        for made in [
            *self.folder.rglob("__pycache__"),
            self.folder / ".barca",
            self.folder / ".state",
        ]:
            shutil.rmtree(made, ignore_errors=True)
        for made in self.folder.glob("made/[!.]*"):
            made.unlink()
        if self.is_barca:  # Creating a store happens once in a project's life.
            (first := self.folder / "first.py").write_text(
                IMPORTS + "@asset()\ndef first():\n    pass\n"
            )
            self.barca("get", "first.py")
            first.unlink()
        return self.warm()

    def python(self) -> float:
        script = TIMED_CALL.format(command=self.shape.command)
        answer, seconds = call(self.bin / "python", "-c", script, cwd=self.folder)[1].split()
        self.check(answer)
        return float(seconds)

    def ask(self, path: str, body: object = None) -> object:
        data, headers = body and json.dumps(body).encode(), {"Content-Type": "application/json"}
        request = urllib.request.Request(self.address + path, data, headers)
        with OPENER.open(request, timeout=60) as reply:
            return json.load(reply)

    def http(self) -> float:
        if not self.address:
            command = [self.bin / "barca", "serve"]
            self.address = start_server(self.stack, self.folder, command, "/health")
        start = time.perf_counter()
        run = (
            "/runs/"
            + self.ask("/runs", {"command": self.shape.command, "targets": ["out"]})["run_id"]
        )
        while (
            self.ask(run)["status"] in ("pending", "running") and time.perf_counter() - start < 120
        ):
            time.sleep(0.002)
        seconds = time.perf_counter() - start
        self.check(json.dumps(self.ask(run + "/output")))
        return seconds


def print_row(name: str, timers: dict[str, Timer], tools: list[str], rounds: int) -> None:
    medians, cells = {}, dict.fromkeys(tools, "")
    for tool, timer in timers.items():
        try:
            medians[tool] = timer()
        except subprocess.TimeoutExpired:
            cells[tool] = f"over {MOST_SECONDS * 1000:,}"
    quick = [tool for tool, first in medians.items() if first < SLOW_SECONDS]
    times = [{tool: timers[tool]() for tool in quick} for _ in range(rounds)]
    medians |= {tool: statistics.median(each[tool] for each in times) for tool in quick}
    cells |= {tool: f"{median * 1000:,.0f}" for tool, median in medians.items()}
    ratio = f"{medians['rust'] / medians['barca']:.1f}x" if "rust" in medians else ""
    print(f"| {name} | {' | '.join(cells.values())} | {ratio} |", flush=True)


def store_rows(tools: list[str], scale: float) -> Iterator[tuple[str, dict[str, Timer]]]:
    size = int(2000 * scale)
    shape = graph(sequence("0", "{x} + 1", "{x}", size), size - 2)
    with contextlib.ExitStack() as stack:
        both = {tool: Contender(tool, shape, stack) for tool in tools if tool in ("barca", "rust")}
        for contender in both.values():
            contender.warm()
            (small := contender.folder / "small.py").write_text(
                IMPORTS + "@asset()\ndef small():\n    pass\n"
            )
            for _ in range(int(300 * scale)):
                contender.barca("get", small)
        for words in "list --all", "status --all", "history --all", "stats n3", "show n3":
            able = {tool: c for tool, c in both.items() if tool == "barca" or words != "show n3"}
            yield (
                words,
                {
                    t: partial(lambda c, w: c.barca(*w.split())[0], c, words)
                    for t, c in able.items()
                },
            )


def main(servers: contextlib.ExitStack) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", type=lambda text: text.split(","))
    parser.add_argument("--modes", default="cold,warm,python,http,store")
    parser.add_argument("--tools", default=",".join(REQUIREMENTS))
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    HOME.mkdir(exist_ok=True)
    for tool in options.tools.split(","):
        install(tool)
        if tool == "prefect":
            start_prefect(servers)
    for mode in options.modes.split(","):
        tools = [
            t
            for t in options.tools.split(",")
            if mode in ("cold", "warm") or t in ("barca", "rust")
        ]
        print(
            f"\n| {mode}, in ms | {' | '.join(tools)} | against Rust |\n|---|{'--:|' * (len(tools) + 1)}"
        )
        if mode == "store":
            for name, timers in store_rows(tools, options.scale):
                print_row(f"`{name}`", timers, tools, options.rounds)
            continue
        for name, shape in shapes(options.scale).items():
            if name in (options.only or [name]):
                # Dagster has no cache, so its warm run is its cold one.
                able = [
                    t
                    for t in tools
                    if t in ("barca", "rust") or (shape.nodes and (t, mode) != ("dagster", "warm"))
                ]
                with contextlib.ExitStack() as stack:
                    timers = {tool: getattr(Contender(tool, shape, stack), mode) for tool in able}
                    print_row(name, timers, tools, options.rounds)


if __name__ == "__main__":
    with contextlib.ExitStack() as servers:
        main(servers)
