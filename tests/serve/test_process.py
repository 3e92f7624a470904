"""`barca serve` as a process: starting, watching and stopping."""

import shutil
import socket
import sys
import textwrap
from contextlib import closing
from http.client import HTTPConnection

import pytest
from harness import Project, eventually, is_running

PIPELINE = """
    import os
    @task
    def first(): called("first")
    @task(inputs={"_f": first})
    def slow(_f):
        print("working", flush=True); called(os.getpid()); wait_for("go")
    @asset
    def out(): called("out"); return 1
"""


@pytest.fixture(autouse=True)
def pipeline(project):
    project.pipeline(PIPELINE)


def start_slow(project, server):
    run = server.post("/run/slow")
    eventually(
        lambda: len(project.all_calls()) == 2 and server.get(f"/runs/{run['run_id']}")["logs"]
    )
    return run, project.calls()[0]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("--timezone America/Chicgo", "America/Chicago"),
        ("--port 70000", "not a port"),
        ("--drain-timeout nan", "drain_timeout"),
        ("--token-file missing", "token file"),
        ("missing.py --port 0", "missing.py"),
    ],
)
def test_a_bad_start_is_a_clear_exit(project, words, expected):
    assert expected in project.error("serve", *words.split())


def test_a_busy_port_is_a_clear_exit(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}" in project.error("serve", "--port", port)


def test_sigterm_drains_and_the_queue_waits_for_the_next_server(project, spawn):
    server = spawn()
    run, worker = start_slow(project, server)
    events = server.events(f"/runs/{run['run_id']}/events")
    assert next(events)[1]["type"] == "run_started"
    server.process.terminate()
    eventually(lambda: server.get("/health")["status"] == "draining")
    queued = server.post("/get/out")
    assert queued["status"] == "pending"
    project.write("go", "")
    assert list(events)[-1][1]["status"] == "success"
    assert server.process.wait(30) == 0
    assert not is_running(worker)
    assert project.calls() == []
    assert spawn().finished(queued)["outcome"]["final_output"] == 1


@pytest.mark.parametrize(("how", "code"), [("terminate", 0), ("kill", -9)])
def test_a_run_that_is_cut_short_resumes_without_its_finished_tasks(project, spawn, how, code):
    server = spawn("--drain-timeout", 0)
    run, worker = start_slow(project, server)
    getattr(server.process, how)()
    assert server.process.wait(30) == code
    eventually(lambda: not is_running(worker))
    project.write("go", "")
    done = spawn().finished(run)
    assert done["status"] == "success"
    assert [line["line"] for line in done["logs"]] == ["working", "working"]
    assert project.all_calls().count("first") == 1
    assert (done["steps_executed"], done["outcome"]["steps_executed"], done["steps_cached"]) == (
        2,
        2,
        0,
    )
    assert len(done["interruptions"]) == 1 and done["note"].endswith("), and resumed")


def test_a_run_that_outlived_two_servers_is_given_up(project, spawn):
    server = spawn()
    run, _ = start_slow(project, server)
    server.process.kill(), server.process.wait()
    server = spawn()
    eventually(lambda: len(server.get(f"/runs/{run['run_id']}")["logs"]) == 2)
    server.process.kill(), server.process.wait()
    assert spawn().finished(run)["status"] == "interrupted"


def test_a_second_signal_cancels(project, spawn):
    server = spawn()
    start_slow(project, server)
    server.process.terminate(), server.logged("draining"), server.process.terminate()
    assert server.process.wait(30) == 1
    assert [run["status"] for run in project.json("history")["runs"]] == ["cancelled"]


def test_watch_sees_new_broken_and_removed_files(project, spawn):
    server = spawn("--watch")
    events = server.events("/events", 0)
    assert next(events)[1]["type"] == "reset"
    project.pipeline('@task(freshness=Schedule("* * * * * *"))\ndef job(): pass', "more/jobs.py")
    wanted = ["graph_reloaded", "run_started", "step_started", "step_finished", "run_finished"]
    for type in wanted:
        assert any(event["type"] == type for _, event in events)
    project.edit("def out():", "def out(:")
    assert eventually(lambda: server.get("/health")["load_errors"])[0]["file"] == "pipeline.py"
    project.edit("def out(:", "def out():")
    (project.root / "more/jobs.py").unlink()
    eventually(lambda: not server.get("/schedule") and not server.get("/health")["load_errors"])


def served_nodes(server):
    """Only `--watch` or a run changes this: asking loads nothing."""
    return [job["name"] for job in server.get("/schedule")]


YEARLY = '@asset(freshness=Schedule("0 0 1 1 *"))\ndef {}(): return {}\n'


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS refuses such names")
def test_watch_goes_on_among_names_that_are_not_utf_8(project, spawn):
    project.write("d\udce9j\udce0/caf\udce9.csv", "")
    server = spawn("--watch")
    project.write("caf\udce9.csv", ""), project.write("caf\udce9.py", "")
    project.pipeline(YEARLY.format("job", 1), "jobs.py")
    eventually(lambda: served_nodes(server) == ["job"])
    assert server.run("job")["outcome"]["final_output"] == 1


@pytest.mark.parametrize("words", ["", "--watch", "--watch repo", "--watch ../linked/flow.py"])
def test_a_deploy_that_swaps_a_linked_folder_is_picked_up(project, spawn, words):
    link, releases = ("../linked", "../releases") if ".." in words else ("repo", ".releases")

    def deploy(n):
        project.write(f"{releases}/{n}/helper.py", f"N = {n}")
        flow = "import helper\n" + YEARLY.format("job", "helper.N") + YEARLY.format(f"only{n}", 0)
        project.pipeline(flow, f"{releases}/{n}/flow.py")
        project.link(link, project.root / releases / str(n))

    deploy(1)
    server = spawn(*words.split())
    assert server.run("job")["outcome"]["final_output"] == 1
    deploy(2)
    shutil.rmtree(project.root / releases / "1")
    if words:
        eventually(lambda: "only2" in served_nodes(server))
    assert server.run("job")["outcome"]["final_output"] == 2
    assert sorted(served_nodes(server)) == ["job", "only2"]


@pytest.fixture
def deploy(project):
    """Releases of the whole project, with commands starting in the link `current`."""
    top = Project(project.root)

    def deploy(n, shares_store=True):
        top.write(f"{n}/barca.toml", "")
        top.write(f"{n}/witness.py", top.read("witness.py"))
        top.pipeline(textwrap.dedent(PIPELINE) + YEARLY.format("job", n), f"{n}/pipeline.py")
        if shares_store:
            top.link(f"{n}/.barca", "../.barca")
        top.link("current", str(n))

    deploy(1)
    project.root = top.root / "current"
    project.env["PWD"] = str(project.root)
    return deploy


def test_the_server_moves_to_a_new_release_of_the_whole_project(deploy, spawn):
    server = spawn()
    server.post("/schedule/job/pause")
    assert server.run("job")["outcome"]["final_output"] == 1
    deploy(2, shares_store=False)
    assert "another .barca" in eventually(lambda: server.get("/health")["load_errors"])[0]["error"]
    deploy(3)
    server.http.base_url = server.logged("serving")["url"]
    assert server.run("job")["outcome"]["final_output"] == 3
    assert server.job()["paused"]


def test_a_stop_just_after_a_deploy_still_lets_runs_finish(project, deploy, spawn, tmp_path):
    server = spawn()
    server.post("/run/slow")
    eventually(lambda: (tmp_path / "project/.witness").read_text().count("\n") == 2)
    deploy(2)
    server.logged("draining"), server.process.terminate()
    (tmp_path / "project/go").touch()
    assert server.process.wait(30) == 0
    assert [run["status"] for run in project.json("history")["runs"]] == ["success"]


def test_a_read_only_server_creates_no_store(new_project, spawn):
    shutil.rmtree(new_project.root / ".barca")
    server = spawn("--read-only")
    assert (len(server.get("/state")), server.get("/runs")["total"]) == (3, 0)
    server.process.terminate()
    assert server.process.wait(30) == 0
    assert not (new_project.root / ".barca").exists()


def test_a_client_that_sends_too_much_hears_why(spawn):
    server = spawn()
    assert server.http.post("/runs", content=iter([b" " * 600_000] * 2)).status_code == 413
    with closing(HTTPConnection("127.0.0.1", server.port)) as connection:
        connection.request("POST", "/runs", b" " * 20_000_000, {"Connection": "close"})
        assert connection.getresponse().status == 413
