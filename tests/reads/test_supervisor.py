"""The filter and its supervisor: what they must not break, and what happens without them."""

import os
import signal
import sys

import psutil
import pytest
from harness import BARCA, eventually, is_running

from barca_builtin.watch.linux.calls import this_machine

SETUP = """
import os, subprocess, sys
def sh(line): return subprocess.getoutput(line)
def filters(): return sh("grep -E 'NoNewPrivs|Seccomp_filters' /proc/self/status")
"""
# Runs a command where `seccomp` fails, as in a sandbox that forbids it.
REFUSING = """
import ctypes, os, struct, sys
code = [(0x20, 0, 0, 0), (0x15, 0, 1, {number}), (0x06, 0, 0, 0x50001), (0x06, 0, 0, 0x7FFF0000)]
buffer = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in code))
prctl, zero = ctypes.CDLL(None).prctl, ctypes.c_ulong(0)
assert prctl(38, ctypes.c_ulong(1), zero, zero, zero) == 0
assert prctl(22, ctypes.c_ulong(2), struct.pack("HP", len(code), ctypes.addressof(buffer)), zero, zero) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


def supervisors_of(worker):
    """Each is started with its worker's process id."""
    found = psutil.process_iter(["cmdline"])
    lines = {process.pid: process.info["cmdline"] or [] for process in found}
    return [
        pid
        for pid, words in lines.items()
        if words[-2:-1] == [str(worker)] and "_barca_watch" in " ".join(words)
    ]


def test_a_task_is_never_under_the_filter(project):
    project.pipeline(SETUP + """
AT_IMPORT = sh("sh show.sh")
@asset
def first(): return filters()
@task(inputs={"watched": first})
def deploy(watched): return [watched, filters()]
@asset
def out(): return AT_IMPORT
@task
def alone(): return filters()
""")  # fmt: skip
    project.write("show.sh", "cat n"), project.write("n", "1")
    project.env["BARCA_POOL_SIZE"] = "1"
    plain = project.python(SETUP + "print(filters())")
    watched, in_task = project.run("deploy")
    assert watched != plain == in_task


def test_a_daemon_goes_on_working_and_the_supervisor_ends_with_it(project):
    project.write("daemon.sh", "until [ -e go ]; do sleep 0.05; done; cat go > answer")
    project.pipeline(SETUP + """
@asset
def out():
    quiet = dict(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return os.getpid(), subprocess.Popen(["sh", "daemon.sh"], start_new_session=True, **quiet).pid
""")  # fmt: skip
    worker, daemon = project.get("out")
    try:
        (supervisor,) = supervisors_of(worker)
    finally:
        project.write(".go", "yes").rename(project.root / "go")
    eventually(lambda: not is_running(daemon))
    assert project.read("answer") == "yes"
    eventually(lambda: not is_running(supervisor))


@pytest.mark.parametrize("waiting", ["sh('sh wait.sh')", "wait_for('go')"])
def test_a_supervisor_that_dies_fails_the_step_and_hangs_nothing(project, waiting):
    project.write("wait.sh", "until [ -e go ]; do sleep 0.05 || exit; done")
    project.pipeline(SETUP + f"""
@asset
def out():
    sh("true")
    called(os.getpid())
    try: {waiting}
    except OSError: pass
    return 1
""")  # fmt: skip
    run = project.start("get", "out")
    (worker,) = eventually(project.calls)
    (supervisor,) = supervisors_of(worker)
    os.kill(supervisor, signal.SIGKILL)
    eventually(lambda: not is_running(supervisor))
    project.write("go", "")
    assert "watches its system calls has died" in run.communicate(timeout=60)[1]
    assert run.returncode == 1
    assert project.get("out") == 1
    assert len(project.calls()) == 1


def test_where_the_filter_is_refused_barca_falls_back_and_says_so(project):
    project.pipeline(SETUP + "@asset\ndef out(): return sh('cat n')\n")
    refused = ["-c", REFUSING.format(number=this_machine().seccomp), BARCA]

    def check(*start, **options):
        checks = project.json(*start, "doctor", **options)["checks"]
        return next(check for check in checks if check["name"] == "reads")

    for text in "1", "2":
        project.write("n", text)
        got = project.barca(*refused, "get", "out", "-o", "value", program=sys.executable)
        assert got.stdout.strip() == f'"{text}"'
    assert project.json("status")["nodes"][0]["partly_observed"] == ["sh"]
    assert "the system refuses" in check(*refused, program=sys.executable)["detail"]
    assert check()["data"]["system_calls"]


def test_signals_do_not_fail_a_step_s_calls(project):
    project.write("busy.sh", "for i in $(seq 100); do true & test -f n || echo lost; done; wait")
    project.write("n", "")
    project.pipeline(SETUP + """
import signal
@asset
def out():
    lost = sh("sh busy.sh")
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
    for _ in range(200):
        os.mkdir("made"), os.listdir("made"), os.rmdir("made")
    signal.setitimer(signal.ITIMER_REAL, 0)
    return lost
""")  # fmt: skip
    assert project.get("out") == ""


def test_barca_s_own_look_at_a_file_hides_no_native_read_of_it(project):
    project.pipeline(SETUP + """
import barca, ctypes
from barca.files import content_of
@asset
def out():
    libc, path = ctypes.CDLL(None), os.path.abspath("n")
    with barca.untracked():
        content_of(path)
    return os.read(libc.open(path.encode(), os.O_RDONLY), 9).decode()
""")  # fmt: skip
    for text in "1", "2":
        project.write("n", text)
        assert project.get("out") == text


def test_a_program_that_path_finds_in_the_project_later_is_noticed(project):
    project.write("late/tool", "#!/bin/sh\necho late").chmod(0o755)
    project.pipeline(SETUP + """
@asset
def out():
    path = f"/nowhere:{os.getcwd()}/early:/nowhere/else:{os.getcwd()}/late"
    return subprocess.check_output(["tool"], env={"PATH": path}, text=True).strip()
""")  # fmt: skip
    assert project.get("out") == "late"
    project.write("early/tool", "#!/bin/sh\necho early").chmod(0o755)
    assert project.get("out") == "early"
