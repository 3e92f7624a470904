"""Ordinary functions. Each has to give the same value and files in plain Python and as a step."""

import asyncio
import builtins
import fcntl
import glob
import importlib
import inspect
import multiprocessing
import os
import pickle
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

CASES = []


def case(function):
    CASES.append(function.__name__)
    return function


def elsewhere(code):
    """What another Python process prints, or the last line of its error."""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    return done.stdout.strip() or done.stderr.strip().splitlines()[-1][:40]


def raised(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except Exception as error:
        return f"{type(error).__name__}: {error}"


@case
def commits_beside_an_outside_reader():
    with closing(sqlite3.connect("wal.db", isolation_level=None)) as db:
        db.execute("pragma journal_mode = wal")
        db.execute("create table t (n)")
        db.execute("insert into t values (1)")
        count = (
            "import sqlite3; print(*sqlite3.connect('wal.db').execute('select count(*) from t'))"
        )
        with closing(sqlite3.connect("wal.db")) as second:
            second.execute("select * from t").fetchall()
        first = elsewhere(count)
        db.execute("insert into t values (2), (3)")
        return first, elsewhere(count)


@case
def a_transaction_keeps_others_out():
    with closing(sqlite3.connect("main.db", isolation_level=None)) as db:
        db.execute("attach ? as other", ["other.db"])
        db.execute("create table other.t (n)")
        db.execute("begin exclusive")
        return elsewhere(
            "import sqlite3; sqlite3.connect('other.db', timeout=0).execute('select * from t')"
        )


@case
def a_record_lock_is_held():
    Path("locked").write_text("x")
    with open("locked", "r+") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        if barca := sys.modules.get("barca"):
            barca.track("locked")
        return elsewhere(
            "import fcntl; fcntl.lockf(open('locked', 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
        )


@case
def a_given_file_stays_locked():
    with open(os.open("given.txt", os.O_WRONLY), "w") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        with open("given.txt") as same:
            code = (
                "import fcntl; fcntl.lockf(open('given.txt', 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
            )
            return elsewhere(code), same.read()


@case
def threads_share_a_connection():
    db = sqlite3.connect("shared.db", check_same_thread=False, cached_statements=0)
    db.execute("create table t as select 1 k")

    def count(i):
        return db.execute(f"select count(*) from t where k < {i + 2}").fetchall()[0][0]

    with closing(db), ThreadPoolExecutor(4) as pool:
        return sum(pool.map(count, range(2000)))


@case
def connections_are_what_they_seem():
    class Mine(sqlite3.Connection):
        def execute(self, sql):
            return super().execute(sql.replace("1", "2"))

    class Rows(sqlite3.Cursor):
        def first(self):
            return self.fetchone()[0]

    plain, mine = sqlite3.connect(":memory:"), sqlite3.connect(database=":memory:", factory=Mine)
    seen = []
    plain.set_trace_callback(seen.append)
    plain.set_authorizer(lambda action, *_: action == sqlite3.SQLITE_CREATE_TABLE)
    return [
        type(plain) is sqlite3.Connection,
        type(plain.execute("select 1")) is sqlite3.Cursor,
        type(mine) is Mine,
        mine.execute("select 1").fetchall(),
        plain.cursor(Rows).execute("select 3").first(),
        raised(plain.execute, "create table t (n)"),
        raised(plain.execute, 5),
        sqlite3.connect(":memory:", factory=lambda *a, **k: "made"),
        seen,
    ]


@case
def pools_of_each_kind():
    found = []
    for method in "fork", "spawn":
        with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
            found.append(pool.submit(os.stat, "given.txt").result().st_size)
            found.append(pool.submit(os.access, "given.txt", os.R_OK).result())
    return found


@case
def functions_pickle_and_keep_their_ways():
    functions = [os.stat, os.lstat, os.access, os.readlink, builtins.__import__, sqlite3.connect]
    functions += [importlib.import_module, glob.glob, glob.iglob, Path.glob, Path.rglob]

    class Holder:
        stat = os.stat

    return [
        [(pickle.loads(pickle.dumps(f)) is f, f.__name__, f.__doc__) for f in functions],
        [str(inspect.signature(f)) for f in (os.stat, os.access, glob.iglob, Path.rglob)],
        Holder().stat(path="given.txt").st_size,
        os.stat in os.supports_dir_fd,
    ]


@case
def errors_are_the_same():
    return [
        raised(os.stat, None),
        raised(os.stat, "a\0b"),
        raised(open, "missing"),
        raised(open, "tree"),
        raised(os.listdir, "given.txt"),
        raised(os.scandir, "missing"),
        raised(os.rename, "missing", "other"),
        raised(os.environ.__getitem__, 1),
        raised(os.environ.__getitem__, "NO_SUCH_VARIABLE"),
        raised(importlib.import_module, ".relative"),
        raised(__import__, 1),
        raised(sqlite3.connect, "missing/x.db"),
    ]


@case
def searches_near_links():
    return [
        sorted(map(str, Path("tree").rglob("*.sql"))),
        sorted(glob.glob("tree/*/*")),
        sorted(glob.glob("*", root_dir="tree")),
        sorted(os.path.basename(name) for name in glob.glob(os.path.abspath("tree/a*"))),
        [name.decode() for name in glob.glob(b"given.*")],
        bool(next(glob.iglob("tree/**", recursive=True))),  # The whole search would never end.
        sorted(folder for folder, _, _ in os.walk("tree")),
    ]


@case
def a_few_bytes_of_a_huge_file():
    with open("huge", "rb") as file:
        return list(file.read(2))


@case
def links_and_moves():
    os.makedirs("made/inner")
    Path("made/inner/a").write_text("a")
    os.symlink("inner", "made/link")
    os.link("made/inner/a", "made/hard")
    os.rename("made", "moved")
    shutil.copytree("moved", "copied", symlinks=True)
    folder = os.open("moved", os.O_RDONLY)
    os.rename("hard", "harder", src_dir_fd=folder, dst_dir_fd=folder)
    os.close(folder)
    with zipfile.ZipFile("z.zip", "w") as archive:
        archive.writestr(zipfile.ZipInfo("a"), Path("copied/link/a").read_text())
    return os.readlink("moved/link"), os.stat("moved/harder").st_nlink


@case
def a_pipe_is_read_once():
    os.mkfifo("pipe")
    writer = threading.Thread(target=Path("pipe").write_text, args=["through"])
    writer.start()
    text = Path("pipe").read_text()
    writer.join()
    os.remove("pipe")
    return text


@case
def in_a_folder_that_is_gone():
    home = os.getcwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
    found = glob.glob("*"), os.path.exists("x"), raised(open, "x")
    os.chdir(home)
    return found


@case
def an_alarm_interrupts():
    def ring(*_):
        raise TimeoutError("rang")

    before = signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, 0.01)
    found = raised(time.sleep, 20)
    signal.signal(signal.SIGALRM, before)
    return found, signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGPIPE)


@case
def a_fork_and_a_loop():
    if not (child := os.fork()):
        Path("forked").write_text(Path("given.txt").read_text())
        os._exit(7)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), asyncio.run(
        asyncio.sleep(0, "slept")
    )


@case
def limits_are_python_s():
    return sys.getrecursionlimit(), sys.get_int_max_str_digits(), os.umask(os.umask(0o22))


@case
def work_that_ends_at_exit():
    import atexit
    import logging.handlers

    def slowly(name):
        time.sleep(0.2)
        Path(name).write_text("done")

    atexit.register(slowly, "by-handler")
    threading.Thread(target=slowly, args=["by-thread"]).start()
    buffered = logging.handlers.MemoryHandler(99, target=logging.FileHandler("log.txt"))
    logging.getLogger("case").addHandler(buffered)
    logging.getLogger("case").warning("kept")


@case
def a_value_with_a_lambda():
    return defaultdict(lambda: 0, a=1)
