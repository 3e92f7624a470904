import json
import os
import signal
import socket
import ssl
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException

import psutil
import pytest
from backends import services
from harness import eventually, is_running

from barca import Kernel, testing
from barca.errors import BarcaError, StepFailed, UsageError
from barca.plugins import Installed
from barca.runs import Request
from barca.testing.executor import executed, lines, listen, write


class TestOnACluster(testing.IsolatedExecutorContract):
    @pytest.fixture
    def executor(self):
        return "dask"

    @pytest.fixture
    def settings(self, cluster):
        return f'[plugins.dask]\nscheduler = "{cluster.address}"\nenv = ["CONTRACT"]'


@pytest.fixture
def configure(new_project, cluster, tmp_path):
    """Points the project at workers that cannot see its folder."""

    def configure(more="", address=cluster.address):
        new_project.write("barca.toml", f"""
            executor = "dask"
            artifacts = "fsspec"
            [plugins.fsspec]
            url = "file://{tmp_path}/artifacts"
            [plugins.dask]
            scheduler = "{address}"
            {more}
        """)  # fmt: skip
        return new_project.root

    return configure


def welcome_at(port):
    """What a client with no key gets from one of the cluster's ports."""
    with suppress(OSError, HTTPException):
        statuses = set()
        for page in "/", "/health", "/metrics", "/info/main/logs.html", "/json/identity.json":
            with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
                connection.request("GET", page)
                statuses.add(connection.getresponse().status)
        return "has no pages" if statuses == {404} else "has pages"
    trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trusting.check_hostname, trusting.verify_mode = False, ssl.CERT_NONE
    with trusting.wrap_socket(socket.create_connection(("127.0.0.1", port), 30)) as connection:
        with suppress(ssl.SSLError, ConnectionError):
            if connection.recv(1):  # Dask greets those whom it admits.
                return "admits anyone"
    return "asks for a key"


def test_the_local_cluster_is_private_and_dies_with_its_coordinator(project):
    project.pipeline("""
        import os
        @asset
        def held():
            called(os.getpid())
            wait_for("never")
    """)
    project.env["BARCA_POOL_SIZE"] = "1"
    running = project.start("get", "held", "--executor", "dask")
    (step,) = eventually(project.calls, 60)
    family = psutil.Process(running.pid).children(recursive=True)
    sockets = [found for process in family for found in process.net_connections()]
    assert {end.ip for found in sockets for end in (found.laddr, found.raddr) if end} == {
        "127.0.0.1"
    }
    assert int(step) in [process.pid for process in family]
    ports = {found.laddr.port for found in sockets if found.status == psutil.CONN_LISTEN}
    # The scheduler, the worker and its nanny, and the HTTP servers of the first two.
    assert sorted(map(welcome_at, ports)) == ["asks for a key"] * 3 + ["has no pages"] * 2
    running.kill()
    eventually(lambda: not any(is_running(process.pid) for process in family))


def test_a_script_without_a_guard_uses_the_local_cluster(project):
    project.write("data.txt", "7")
    project.pipeline("""
        def times(n): return n * int(open("data.txt").read())
        @asset
        def fan(): called("fan"); return parallel_map(times, [1, 2])
    """)
    project.write("script.py", "import barca\nprint(barca.get('fan'), barca.get('fan'))")
    project.env.update(BARCA_EXECUTOR="dask", BARCA_POOL_SIZE="1")
    assert project.python("import runpy; runpy.run_path('script.py')") == "[7, 14] [7, 14]"
    assert project.calls() == ["fan"]


def test_source_and_included_files_are_shipped(new_project, configure, tmp_path, monkeypatch):
    new_project.write("../library/outside.py", "FACTOR = 2")
    monkeypatch.syspath_prepend(tmp_path / "library")
    new_project.write("data/a.txt", "3")
    with Kernel(configure('include = ["data"]')) as kernel:
        write(kernel, """
            import outside
            from barca import sink
            @asset(partitions={"name": partitions(sorted(os.listdir("data")))})
            def scaled(name): return int(open(f"data/{name}").read()) * outside.FACTOR
            @asset(inputs={"values": collect(scaled)})
            @sink("out.json")
            def total(values): return sum(values)
        """)  # fmt: skip
        assert (kernel.get("total"), kernel.get("total"), executed(kernel)) == (6, 6, 0)
        new_project.write("data/a.txt", "4")
        assert kernel.get("total") == json.loads(new_project.read("out.json")) == 8


def test_a_step_that_missed_an_unsent_file_or_variable_fails(new_project, configure, monkeypatch):
    new_project.write("data/a.txt", "")
    monkeypatch.setenv("ONLY_HERE", "1")
    with Kernel(configure()) as kernel:
        write(kernel, f"""
            import glob
            from barca import sensor
            @asset
            def opens(): return open("data/a.txt").read()
            @asset
            def asks(): return os.path.exists("data/a.txt")
            @sensor
            def lists(): return glob.glob("data/*")
            @asset
            def variable(): return os.environ.get("ONLY_HERE")
            @asset
            def reaches_back(): return open({str(new_project.root / "data/a.txt")!r}).read()
        """)  # fmt: skip
        for name in ("opens", "asks", "lists", "variable", "reaches_back"):
            with pytest.raises(StepFailed, match=r"under \[plugins.dask\]"):
                kernel.get(name)


def test_a_chain_stops_at_the_step_that_missed_a_file(new_project, configure, tmp_path):
    """Quick steps go out together, and the one that missed it fails only once it is back."""
    new_project.write("data/a.txt", "")
    links = [f"@asset(inputs={{'x': n{n}}})\ndef n{n + 1}(x): return x + 1\n" for n in range(30)]
    with Kernel(configure()) as kernel:
        write(kernel, "@asset\ndef n0(): return 0\n" + "".join(links) + f"""
@asset(inputs={{'x': n30}})
def asks(x): return os.path.exists("data/a.txt")
@asset(inputs={{'x': asks}})
def below(x): os.mkdir({str(tmp_path / "ran")!r})
""")  # fmt: skip
        with pytest.raises(StepFailed, match="which was not sent"):
            kernel.get("below")
        assert (kernel.get("n30"), (tmp_path / "ran").exists()) == (30, False)


def test_a_file_that_changes_after_it_was_sent_is_not_read_as_it_was(new_project, configure):
    new_project.write("out.json", "0")
    with Kernel(configure('include = ["out.json"]')) as kernel:
        write(kernel, "@asset\ndef a(): return 1\n@asset(inputs={'_a': a})\n"
                      "def b(_a): return open('out.json').read()")  # fmt: skip
        stop = kernel.subscribe(
            lambda event: event.type == "step_finished" and new_project.write("out.json", "11")
        )
        with pytest.raises(StepFailed, match="changed after it was sent"):
            kernel.get("b")
        stop()
        assert kernel.get("b") == "11"


def test_only_the_variables_that_were_asked_for_are_sent(configure, monkeypatch):
    for name in ("SENT_DECLARED", "SENT_BY_PATTERN", "SENT_NEVER"):
        monkeypatch.setenv(name, "1")
    with Kernel(configure('env = ["SENT_BY_*"]')) as kernel:
        write(kernel, """
            @asset
            def first(): return os.environ["SENT_BY_PATTERN"]
            @asset(inputs={"first": first}, env=["SENT_DECLARED", "ONLY_THERE"])
            def seen(first): return sorted(n for n in os.environ if n[:5] in ("SENT_", "ONLY_"))
        """)  # fmt: skip
        assert kernel.get("seen") == kernel.get("seen") == ["SENT_BY_PATTERN", "SENT_DECLARED"]
        assert executed(kernel) == 0


def test_what_cannot_be_verified_is_never_served_again(configure, tmp_path, monkeypatch):
    for name in ("shared", "private"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_text(name)
    version = Installed.version
    monkeypatch.setattr(Installed, "version", lambda i, m: version(i, m) + "!" * (m == "orjson"))
    with Kernel(configure('shared_folders = ["../shared"]')) as kernel:
        write(kernel, f"""
            @asset
            def shared(): return open("{tmp_path}/shared/file").read()
            @asset
            def same_package(): import xxhash; return xxhash.VERSION
            @asset
            def private(): return open("{tmp_path}/private/file").read()
            @asset
            def absent(): return os.path.exists("{tmp_path}/private/absent")
            @asset
            def variable(): return os.environ["ONLY_THERE"]
            @asset
            def other_package(): import orjson; return orjson.__version__
        """)  # fmt: skip
        doubted = ["private", "absent", "variable", "other_package"]
        assert kernel.get([*doubted, "shared", "same_package"])["variable"] == "the worker's"
        nodes = {node["name"]: json.dumps(node["cache"]) for node in kernel.status()["nodes"]}
        assert {name for name in nodes if "Dask worker" in nodes[name]} == set(doubted)
        kernel.get([*doubted, "shared", "same_package"])
        assert executed(kernel) == len(doubted)


def test_what_a_program_reads_on_a_worker_is_a_read(new_project, configure):
    new_project.write("show.sh", "cat n")
    new_project.pipeline("""
        import subprocess
        @asset
        def out(): return subprocess.getoutput("sh show.sh")
    """)
    with Kernel(configure('include = ["show.sh", "n"]')) as kernel:
        for text in "1", "2":
            new_project.write("n", text)
            assert kernel.get("out") == text
        assert kernel.status()["nodes"][0]["state"] == "cached"


def test_a_shared_project_folder_is_used_in_place(cluster, tmp_path):
    settings = f'[plugins.dask]\nscheduler = "{cluster.address}"\nshared_folders = ["."]'
    (tmp_path / "barca.toml").write_text(settings)
    (tmp_path / "in.txt").write_text("text")
    with Kernel(tmp_path, executor="dask") as kernel:
        write(kernel, "@asset\ndef a(): return open('in.txt').read() * 1000")
        assert kernel.get("a") == kernel.get("a") == "text" * 1000
        assert executed(kernel) == 0


def test_branches_run_on_several_machines_at_once(configure, tmp_path):
    with Kernel(configure()) as kernel:
        write(kernel, f"""
            def meet(n):
                with untracked():
                    os.mkdir(f"{tmp_path}/met{{n}}")
                    while not os.path.exists(f"{tmp_path}/met{{1 - n}}"):
                        time.sleep(0.01)
                import psutil; return psutil.Process(os.getsid(0)).ppid()
            @asset(timeout_seconds=60)
            def fan(): return parallel_map(meet, [0, 1])
        """)  # fmt: skip
        assert len(set(kernel.get("fan"))) == 2


def test_a_dead_dask_worker_fails_its_own_task_which_is_not_run_again(configure, tmp_path):
    with Kernel(configure()) as kernel:
        write(kernel, f"""
            @task(partitions={{"n": partitions(range(40))}})
            def act(n):
                with open("{tmp_path}/acts", "a") as file:
                    print(n, file=file)
                if n == 25:
                    import psutil; os.kill(psutil.Process(os.getsid(0)).ppid(), 9)
                    time.sleep(60)
        """)  # fmt: skip
        (failure,) = kernel.execute(Request(command="run", targets=["act"])).failures
    assert failure.values == (25,)
    assert "Dask worker" in failure.failure.error
    assert sorted(map(int, (tmp_path / "acts").read_text().split())) == list(range(40))


def test_a_file_left_on_a_worker_is_pointed_out(configure):
    with Kernel(configure()) as kernel:
        write(kernel, "@task\ndef t(): open('report.txt', 'w').close()")
        events = listen(kernel)
        kernel.run("t")
    assert lines(events) == [
        "report.txt is in a Dask worker's copy of the project, and is not kept"
    ]


def test_outputs_come_back_from_a_worker_and_go_to_the_steps_below(configure):
    source = """
@asset
def model(): os.makedirs('m'); open('m/a', 'w').write('two'); return 'm'
@asset(inputs={'folder': model})
def score(folder): return [open(f'{folder}/{name}').read() * 1 for name in os.listdir(folder)]
"""
    root = configure()
    with Kernel(configure()) as kernel:
        write(kernel, "import os" + source)
        assert (kernel.get("score"), (root / "m/a").read_text()) == (["two"], "two")
        assert kernel.execute(Request()).record.steps_executed == 0
    (root / "m/a").unlink()
    with Kernel(configure()) as kernel:
        write(kernel, "import os" + source.replace("* 1", "* 2"))
        assert kernel.execute(Request()).record.steps_executed == 1
        assert (kernel.get("score"), (root / "m/a").read_text()) == (["twotwo"], "two")


def test_artifacts_that_workers_cannot_see_are_one_error(configure):
    with Kernel(configure(), artifacts="local") as kernel:
        write(kernel, "@asset\ndef a(): return 1")
        with pytest.raises(BarcaError, match="artifact store"):
            kernel.get("a")


def test_an_unreachable_scheduler_is_one_error(new_project, configure):
    address = f"tcp://127.0.0.1:{services.DEAD_PORT}"
    configure("wait_seconds = 0.5", address)
    new_project.write("pipeline.py", "from barca import asset\n@asset\ndef a(): return 1")
    (line,) = new_project.barca("get", "a", "--json", code=3).stderr.splitlines()
    assert address in json.loads(line)["error"]


def test_a_scheduler_that_dies_is_one_error_and_finished_steps_are_kept(new_project, configure):
    new_project.write("pipeline.py", """
        import time
        from barca import asset
        @asset
        def first(): return 1
        @asset(inputs={"first": first})
        def second(first): time.sleep(60)
    """)  # fmt: skip
    with closing(services.Dask(workers=1)) as doomed, Kernel(new_project.root) as kernel:
        configure(address=doomed.address)
        running = new_project.start("get", "second", "--json")
        eventually(lambda: kernel.reader.has_results("pipeline.py:first"), 60)
        os.killpg(doomed.process.pid, signal.SIGKILL)
        (line,) = running.communicate(timeout=60)[1].splitlines()
    assert running.returncode == 3
    assert doomed.address in json.loads(line)["error"]
    assert new_project.json("get", "first")["steps_executed"] == 0


@pytest.mark.parametrize("setting", ["slots = 0", "wait_seconds = -1", "includes = []"])
def test_a_bad_setting_is_refused(tmp_path, setting):
    (tmp_path / "barca.toml").write_text(f"[plugins.dask]\n{setting}")
    with pytest.raises(UsageError, match=setting.split()[0]):
        assert Kernel(tmp_path, executor="dask").executor


def test_windows_and_batched_calls_run_on_a_cluster(new_project, configure):
    root = configure('include = ["rates/sent"]')
    new_project.write("rates/sent", "2"), new_project.write("rates/unsent", "3")
    new_project.pipeline("""
        import os
        from barca import periods, previous, window
        DAYS = periods("day", "2020-01-01", "2020-01-03")
        @asset(partitions={"day": DAYS}, batch="all")
        def sales(day):
            rate = int(open("rates/sent").read()) if os.path.exists("rates/sent") else 0
            return {each: each.day * rate for each in day}
        @asset(partitions={"day": DAYS}, inputs={"near": window(sales, -1, 0), "before": previous()})
        def out(day, near, before): return sum(near.values()) + (before or 0)
    """)
    with Kernel(root) as kernel:
        assert list(kernel.get("out").values()) == [2, 8, 18]
        new_project.write("rates/sent", "10")
        assert list(kernel.get("out").values()) == [10, 40, 90]
        new_project.edit("rates/sent", "rates/unsent")
        assert len(kernel.execute(Request(targets=["sales"])).failures) == 3
