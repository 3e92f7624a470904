"""PostgreSQL, S3 and Dask for the tests and the benchmark. Each listens on loopback only."""

import atexit
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import suppress
from glob import glob
from pathlib import Path

from harness import eventually

PASSWORD = "dummy-p4ssword"
SECRET_KEY = "dummy-s3cret-key"
# Bound but not listening. A client that was given no endpoint is refused here, and never tries AWS.
_DEAD_END = socket.socket()
_DEAD_END.bind(("127.0.0.1", 0))
atexit.register(_DEAD_END.close)
DEAD_PORT = _DEAD_END.getsockname()[1]
AWS = {
    "AWS_ENDPOINT_URL": f"http://127.0.0.1:{DEAD_PORT}",
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "NO_PROXY": "127.0.0.1",
    "no_proxy": "127.0.0.1",
}
POSTGRES = max(glob("/usr/lib/postgresql/*/bin"), default=None)
PGBOUNCER = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
QUIET = dict(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Postgres:
    def __init__(self, durable=False):
        self.folder = Path(tempfile.mkdtemp(prefix="barca-postgres-"))
        self.port = free_port()
        self.url = f"postgresql://barca:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        self.options = (
            f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' "
            f"-c fsync={'on' if durable else 'off'}"
        )
        self.user = "nobody" if os.getuid() == 0 else None  # It refuses to run as root.
        (self.folder / "password").write_text(PASSWORD)
        if self.user:
            shutil.chown(self.folder, self.user)
            shutil.chown(self.folder / "password", self.user)
        login = "-U", "barca", "--pwfile=password", "-A", "scram-sha-256"
        self._run("initdb", *login, "-E", "UTF8", "--no-locale", "--no-sync")
        self.start()

    def _run(self, program, *words):
        command = [f"{POSTGRES}/{program}", "-D", "data", *words]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, **QUIET)

    def start(self):
        self._run("pg_ctl", "start", "-o", self.options, "-l", "log")

    def crash(self):
        self._run("pg_ctl", "stop", "-m", "immediate")

    def close(self):
        self.crash()
        shutil.rmtree(self.folder)


class Pgbouncer:
    """Each database name is a way to pool the same database."""

    POOLS = {
        "session": "pool_mode=session",
        "full_session": "pool_mode=session pool_size=1",
        "transaction": "pool_mode=transaction",
        "full_transaction": "pool_mode=transaction pool_size=1",
        "statement": "pool_mode=statement",
    }

    def __init__(self, postgres):
        self.port = free_port()
        target = f"host=127.0.0.1 port={postgres.port} dbname=postgres"
        (postgres.folder / "users").write_text(f'"barca" "{PASSWORD}"\n')
        (postgres.folder / "pgbouncer.ini").write_text(
            "[databases]\n"
            + "".join(f"{name} = {target} {pool}\n" for name, pool in self.POOLS.items())
            + f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\n"
            + "unix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\n"
        )
        self.process = subprocess.Popen(
            [PGBOUNCER, "pgbouncer.ini"], cwd=postgres.folder, user=postgres.user, **QUIET
        )
        eventually(lambda: listens(self.port))

    def url(self, pool):
        return f"postgresql://barca:{PASSWORD}@127.0.0.1:{self.port}/{pool}"

    def close(self):
        self.process.kill()
        self.process.wait()


class S3:
    def __init__(self):
        self.port = free_port()
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.process = subprocess.Popen(
            [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(self.port)],
            env={**os.environ, **AWS},
            **QUIET,
        )
        eventually(lambda: listens(self.port), 120)

    def new_bucket(self):
        name = f"bucket-{os.urandom(4).hex()}"
        request = urllib.request.Request(f"{self.endpoint}/{name}", method="PUT")
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()
        return name

    def close(self):
        self.process.kill()
        self.process.wait()


# Stands in for another machine: no process of the cluster can open a folder named `project`.
_BLINDFOLD = """
import os, sys

def hide(event, arguments):
    if event in ("open", "os.listdir", "os.scandir", "os.chdir", "os.mkdir"):
        path = os.path.abspath(str(arguments[0])) + "/"
        if path.startswith({hidden!r}) and "/project/" in path:
            raise FileNotFoundError(2, "No such file or directory", path)

sys.addaudithook(hide)
"""
_CLUSTER = """
import sys, distributed
cluster = distributed.LocalCluster(
    n_workers={workers}, threads_per_worker=1, processes=True, host="127.0.0.1",
    dashboard_address=None, scheduler_kwargs={{"dashboard_address": "127.0.0.1:0"}},
)
print(cluster.scheduler_address, flush=True)
sys.stdin.read()
cluster.close()
"""


class Dask:
    """A cluster that cannot see the projects under `hidden`."""

    def __init__(self, workers=2, hidden=None, **environ):
        self.folder = Path(tempfile.mkdtemp(prefix="barca-cluster-"))
        if hidden:
            (self.folder / "sitecustomize.py").write_text(_BLINDFOLD.format(hidden=str(hidden)))
        own = {"PYTHONPATH": str(self.folder), "DASK_TEMPORARY_DIRECTORY": str(self.folder)}
        self.process = subprocess.Popen(
            [sys.executable, "-c", _CLUSTER.format(workers=workers)],
            cwd=self.folder,
            env={**os.environ, **AWS, **own, **environ},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            text=True,
        )
        self.address = self.process.stdout.readline().strip()
        assert self.address.startswith("tcp://127.0.0.1:")

    def close(self):
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.communicate()
        shutil.rmtree(self.folder, ignore_errors=True)
