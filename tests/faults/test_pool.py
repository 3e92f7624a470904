"""SPEC section 5: what steps may do to the workers that run them."""

import os
import signal
import subprocess
import sys

import psutil
import pytest
from harness import eventually, is_running

from barca import Kernel


@pytest.fixture
def alone(project):
    """A project whose steps all share one worker."""
    project.env["BARCA_POOL_SIZE"] = "1"
    return project


def log(project):
    return project.barca("logs", "--pretty").stdout


def test_a_step_that_waits_to_retry_holds_no_worker(alone):
    alone.pipeline("""
        import time
        @asset(retries=3, retry_backoff=0.1)
        def flaky():
            called(f"flaky {time.monotonic()}")
            assert unseen(".witness").count("flaky") == 3, "not yet"
            return 1
        @asset()
        def other(): called("other 0")
        @asset(inputs={"f": flaky, "_o": other})
        def end(f, _o): return f
    """)
    assert alone.get("end") == 1
    names, times = zip(*(call.split() for call in alone.all_calls()), strict=True)
    assert names[-2:] == ("flaky", "flaky")
    first, second, third = (float(time) for time in times if time != "0")
    assert second - first >= 0.1 and third - second >= 0.2
    assert "attempt 2 failed" in log(alone)


def test_each_attempt_has_its_own_timeout_which_ends_its_children(alone):
    alone.pipeline("""
        import ctypes, subprocess, sys
        @asset(timeout_seconds=0.5, retries=2)
        def stuck():
            called(subprocess.Popen(["sleep", "600"]).pid)
            called(subprocess.Popen(["sleep", "600"], start_new_session=sys.platform == "linux").pid)
            ctypes.PyDLL(None).sleep(600)
        @asset()
        def fine(): return 1
    """)
    assert "timeout of 0.5 seconds" in alone.error("get", code=1)
    assert (
        alone.json("history", alone.json("history")["runs"][0]["run_id"])["steps"][0]["attempts"]
        == 2
    )
    eventually(lambda: not any(map(is_running, alone.all_calls())))
    assert alone.status()["fine"]["state"] == "cached"


def test_weights_never_add_up_past_the_capacity(project):
    project.env.update(BARCA_POOL_SIZE="4", BARCA_CAPACITY="3")
    project.pipeline("""
        import time
        def busy(weight):
            called(weight); time.sleep(0.05); called(-weight)
        @asset(partitions={"k": partitions([1, 2, 3])}, weight=2)
        def heavy(k): busy(2)
        @asset(partitions={"k": partitions([1, 2, 3, 4])})
        def light(k): busy(1)
        @asset(weight=9)
        def huge(): busy(9)
    """)
    project.barca("get")
    load = 0
    for change in map(int, project.all_calls()):
        load += change
        assert load <= 3 or load == change == 9
    assert len(project.all_calls()) == 16


def test_the_log_has_all_that_a_step_and_its_children_wrote(alone):
    alone.pipeline(r"""
        import ctypes, os, subprocess, sys
        @asset()
        def noisy():
            print("python"); print("errors", file=sys.stderr)
            ctypes.CDLL(None).printf(b"from C\n")
            subprocess.run(["echo", "child"])
            os.write(1, b"raw \xff\0 bytes\n"); print("no newline", end="")
    """)
    alone.barca("get", "noisy")
    text = log(alone)
    for line in ("python", "errors", "from C", "child", "raw \ufffd\ufffd bytes", "no newline"):
        assert line in text


def test_a_flood_of_output_is_capped_and_held_nowhere(project):
    project.pipeline("""
        import os
        @asset()
        def flood():
            for _ in range(2**10): os.write(1, b"x" * 2**20)
            called("done"); wait_for("go")
            return 1
    """)
    command = project.start("get", "flood", stderr=subprocess.DEVNULL)
    eventually(project.calls, 120)
    assert psutil.Process(command.pid).memory_info().rss < 200e6
    project.write("go", "")
    assert command.wait(60) == 0
    assert len(text := log(project)) < 2**21
    assert "log truncated" in text


MISCHIEF = {
    "segfault": ("ctypes.string_at(0)", "SIGSEGV"),
    "abort": ("os.abort()", "SIGABRT"),
    "exit": ("sys.exit(0)", "exit"),
    "hard_exit": ("os._exit(0)", "exited with code 0"),
    "kills_its_group": ("os.killpg(0, 15)", "SIGTERM"),
    "interrupt": ("raise KeyboardInterrupt", "KeyboardInterrupt"),
    "stdin": ("input()", "EOFError"),
    "closes_everything": ("os.closerange(0, 1000)", "worker"),
    "execs": ("os.execvp('sleep', ['sleep', '600'])", "worker"),
    "closes_stdout": ("sys.stdout.close(); os.close(2)", None),
    "redirects_stdout": ("os.dup2(os.open(os.devnull, os.O_WRONLY), 1)", None),
    "forks": ("os.fork()", None),
    "leaves_a_child": ("subprocess.Popen(['sleep', '600'])", None),
    "leaves_a_thread": ("threading.Thread(target=time.sleep, args=[600]).start()", None),
    "leaves_a_talker": ("threading.Thread(target=chatter).start()", None),
}


def test_no_step_can_hang_or_harm_the_ones_after_it(alone, processes, kernel):
    source = """
import ctypes, os, resource, subprocess, sys, threading, time
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
def chatter():
    while True: print("chatter"), time.sleep(0.001)
"""
    for name, (code, _) in MISCHIEF.items():
        source += f"@asset()\ndef {name}(): {code}\n"
        source += f"@asset()\ndef after_{name}(): print('out'); print('err', file=sys.stderr)\n"
    alone.pipeline(source)
    order = ",".join(f"{name},after_{name}" for name in MISCHIEF)
    alone.barca("get", order, code=1, stdin=subprocess.PIPE)
    run_id = kernel.history()[0]["run_id"]
    steps = {row.node.partition(":")[2]: row for row in kernel.ledger.steps_of_run(run_id)}
    logs = kernel.ledger.logs(run_id)
    for name, (_, error) in MISCHIEF.items():
        assert steps[name].status == ("failed" if error else "ran"), name
        assert (error or "") in steps[name].error
        assert steps[f"after_{name}"].status == "ran", name
        said = [block.text for block in logs if block.node == f"pipeline.py:after_{name}"]
        assert sorted(said) == ["err", "out"], name
    eventually(lambda: not processes())


def test_parallel_nests_on_one_worker(alone):
    alone.pipeline("""
        def tree(depth):
            return sum(parallel_map(tree, [depth - 1] * 2)) if depth else 1
        @asset(weight=3)
        def leaves(): return tree(3)
    """)
    assert alone.get("leaves") == 8


def test_a_dead_branch_is_an_error_in_its_own_place(alone):
    alone.pipeline("""
        import os
        def branch(n):
            called(n); print("branch", n)
            if n == 20: os.kill(os.getpid(), 9)
            return 1 // (n - 5) * 0 + n
        @asset()
        def fan():
            return [r.error if isinstance(r, ParallelError) else r for r in parallel_map(branch, range(40))]
    """)
    found = alone.get("fan")
    assert "SIGKILL" in found.pop(20) and "ZeroDivisionError" in found.pop(5)
    assert found == [n for n in range(40) if n not in (5, 20)]
    assert sorted(map(int, alone.calls())) == list(range(40))
    assert "branch 39" in log(alone)


def test_a_timeout_ends_the_branches_too(project, processes):
    project.pipeline("""
        import time
        def branch(n): parallel_map(time.sleep, [600, 600])
        @asset(timeout_seconds=0.5)
        def fan(): parallel_map(branch, range(3))
    """)
    assert "timeout" in project.error("get", "fan", code=1)
    eventually(lambda: not processes())


@pytest.mark.parametrize(
    ("how", "code", "status"),
    [(signal.SIGINT, 130, "cancelled"), (signal.SIGTERM, 130, "cancelled"), (9, -9, "interrupted")],
)
def test_a_stopped_command_leaves_no_process(project, processes, kernel, how, code, status):
    project.pipeline("""
        import ctypes, subprocess
        @asset()
        def quick(): called("quick")
        def branch(n):
            subprocess.Popen(["sleep", "600"]); called("branch")
            ctypes.PyDLL(None).sleep(600)
        @asset(inputs={"q": quick})
        def slow(q): return unseen("go") or parallel_map(branch, [1])
    """)
    command = project.start("get", "slow")
    eventually(lambda: "branch" in project.calls())
    eventually(lambda: kernel.ledger.has_results("pipeline.py:quick"))
    command.send_signal(how)
    assert command.wait(30) == code
    eventually(lambda: not processes())
    assert kernel.history()[0]["status"] == status
    project.write("go", "done")
    assert (project.get("slow"), project.calls()) == ("done", [])


@pytest.mark.parametrize("closes_first", [False, True])
@pytest.mark.parametrize("method", ["arm", "by_watcher"])  # The second is what macOS uses.
def test_the_lifeline_ends_a_process_in_native_code(method, closes_first):
    reading, writing = os.pipe()
    code = f"""
import ctypes, barca_exec_process.lifeline as lifeline
lifeline.{method}({reading}); print(flush=True); ctypes.PyDLL(None).sleep(60)"""
    if closes_first:
        os.close(writing)
    options = dict(pass_fds=[reading], start_new_session=True, stdout=subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", code], **options) as process:
        os.close(reading)
        if not closes_first:
            assert process.stdout.readline() and process.poll() is None
            os.close(writing)
        assert process.wait(30) in (1, -signal.SIGKILL)


def test_a_kernel_that_stays_up_collects_no_zombies_or_descriptors(project):
    project.pipeline("""
        import os
        @task()
        def pid(): return os.getpid(), "version 0"
        @task()
        def dies(): os._exit(1)
    """)
    me = psutil.Process()
    others = set(me.children())
    with Kernel(project.root) as kernel:
        assert kernel.run("pid") == kernel.run("pid")
        descriptors = me.num_fds()
        for version in range(2):
            with pytest.raises(Exception, match="exited with code 1"):
                kernel.run("dies")
            kernel.run("pid")
            project.edit(f"version {version}", f"version {version + 1}")
            pid, _ = kernel.run("pid")
            assert [child.pid for child in set(me.children()) - others] == [os.getsid(pid)]
        assert me.num_fds() <= descriptors
    assert set(me.children()) <= others
