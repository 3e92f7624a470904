"""A project in a temporary folder, driven through the installed `barca` command."""

import json
import os
import subprocess
import sys
import textwrap
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

REPOSITORY = Path(__file__).parent.parent
BARCA = Path(sys.executable).with_name("barca")
IMPORTS = (
    "from barca import Always, Manual, ParallelError, Schedule, asset, asset_ref, collect\n"
    "from barca import parallel, parallel_map, partitions, partitions_from, sensor, sink, task\n"
    "from witness import called, unseen, wait_for\n"
)
# What pipelines in tests use to prove that they ran, and to depend on things that Barca cannot see.
WITNESS = """\
import os, time, barca

def called(name):
    with barca.untracked(), open({root!r} + "/.witness", "a") as file:
        file.write(f"{{name}}\\n")

def unseen(name, default=""):
    path = os.path.join({root!r}, name)
    with barca.untracked():
        return open(path).read() if os.path.exists(path) else default

def wait_for(name):
    for _ in range(3000):
        if unseen(name, None) is not None:
            return
        time.sleep(0.01)
    raise TimeoutError(name)
"""


def eventually(condition, seconds=30):
    """The first true value of `condition()`. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


class Project:
    def __init__(self, root):
        self.root = root
        self.processes = []
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("BARCA", "PYTHON"))}
        self._seen = 0
        self.write("barca.toml", "")
        self.write("witness.py", WITNESS.format(root=str(root)))
        self.write(".witness", "")

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            content if isinstance(content, bytes) else textwrap.dedent(content).encode()
        )
        return path

    def pipeline(self, body, name="pipeline.py"):
        """A file with Barca's names and the witness's already imported."""
        return self.write(name, IMPORTS + textwrap.dedent(body))

    def link(self, name, target):
        """Make or swap a link in one step, as a deploy does."""
        draft = self.root / ".link"
        draft.symlink_to(target)
        draft.replace(self.root / name)

    def read(self, name):
        return (self.root / name).read_text()

    def edit(self, old, new, name="pipeline.py"):
        text = self.read(name)
        assert old in text
        (self.root / name).write_text(text.replace(old, new))

    def all_calls(self):
        return self.read(".witness").splitlines()

    def calls(self):
        """What was `called` since this was last asked, sorted."""
        every = self.all_calls()
        new, self._seen = every[self._seen :], len(every)
        return sorted(new)

    def start(self, *words, cwd=".", program=BARCA, **options):
        """Start a command. It is ended with the test."""
        pipes = dict(stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        process = subprocess.Popen(
            [program, *map(str, words)],
            cwd=self.root / cwd,
            env=self.env,
            text=True,
            errors="replace",
            **{**pipes, **options},
        )
        self.processes.append(process)
        return process

    def barca(self, *words, code=0, **options):
        process = self.start(*words, **options)
        out, err = process.communicate(timeout=120)
        assert process.returncode == code, f"exit {process.returncode}\n{err}"
        return subprocess.CompletedProcess(words, code, out, err)

    def json(self, *words, **options):
        return json.loads(self.barca(*words, "--json", **options).stdout)

    def get(self, *words, **options):
        return json.loads(self.barca("get", *words, "-o", "value", **options).stdout)

    def run(self, *words, **options):
        return json.loads(self.barca("run", *words, "-o", "value", **options).stdout)

    def error(self, *words, code=2, **options):
        """The cause and the remedy of a command that fails."""
        envelope = json.loads(
            self.barca(*words, "--json", code=code, **options).stderr.splitlines()[-1]
        )
        assert envelope["code"] == code
        assert envelope["remediation"]
        return f"{envelope['error']}\n{envelope['remediation']}"

    def status(self, *words):
        """Each node's `cache` entry, by name."""
        return {node["name"]: node["cache"] for node in self.json("status", *words)["nodes"]}

    def python(self, code):
        return self.barca("-c", textwrap.dedent(code), program=sys.executable).stdout.strip()

    def close(self):
        for process in self.processes:
            if process.poll() is None:
                process.terminate()
                try:
                    process.wait(10)
                except subprocess.TimeoutExpired:
                    process.kill()
                    process.wait()
            for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
                pipe.close()


class Receiver(HTTPServer):
    """Takes POSTs on loopback. It answers with the statuses in `answers`, and then with 200."""

    def __init__(self, *answers):
        self.answers, self.asked, self.bodies = list(answers), [], []
        super().__init__(("127.0.0.1", 0), _Receiving)
        self.url = f"http://127.0.0.1:{self.server_port}"
        Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown(), self.server_close()


class _Receiving(BaseHTTPRequestHandler):
    def do_POST(self):
        body, server = self.rfile.read(int(self.headers["Content-Length"] or 0)), self.server
        server.asked.append((self.command, self.path, self.headers))
        if (status := server.answers.pop(0) if server.answers else 200) == 200:
            server.bodies.append(body)
        self.send_response(status), self.send_header("Location", "/moved"), self.end_headers()

    do_GET = do_POST

    def log_message(self, *_):
        pass
