"""`--server` prints what a local command would, and says what is wrong when it cannot."""

import re
import shutil
import signal
import subprocess
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import httpx
import pytest
from backends.services import DEAD_PORT, free_port, listens
from harness import REPOSITORY, Project, eventually

PIPELINE = """
    import barca
    @asset(params=["n"])
    def first(n=1):
        print("hello \\x1b[32mgreen\\x1b[0m")
        return {"n": n, "odd": "\\udc80"}
    @asset(inputs={"first": first})
    def rows(first): return [{"at": n, "text": "a  b"} for n in range(300)]
    @asset(inputs={"first": first}, partitions={"at": partitions(["09:00", "10:00"])})
    def keyed(first, at):
        assert unseen("mended"), "no good"
        return at
    def revive(was_upgraded):
        assert was_upgraded == upgraded(), "written by another version"
        return "revived"
    def upgraded(): return unseen("library upgraded", None) is not None
    class Fragile:
        def __reduce__(self): return revive, (upgraded(),)
    @asset
    def fragile(): return called("fragile") or Fragile()
    @task
    def slow():
        print("begun", flush=True), called("slow"), wait_for("go"), print("ended")
        return "done"
"""
NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")


@pytest.fixture
def laptop(tmp_path):
    """It has none of the project's files."""
    with closing(Project(tmp_path / "laptop")) as project:
        yield project


def url_of(server):
    return f"http://127.0.0.1:{server.port}"


def printed(project, words, root):
    process = project.start(*words)
    text = "\n".join(process.communicate(timeout=120))
    text = text.replace(f"{root}/", "").replace(str(root), "ROOT")
    for pattern in (  # Times go first, since their decimals may look like a run's id.
        r'(?<=seconds": )[\d.e-]+|(?<="started": )[\d.]+',
        r"(?<!\d\.)\b[0-9a-f]{16}\b",  # A run's id, and not a number's decimals.
        r"\d{4}-\d\d-\d\d[ T][\d:.]+",
        r"[\d.]+m?s\b *",
        r'(?<="triggered_by": )"\w+"',
    ):
        text = re.sub(pattern, "_", text)
    return process.returncode, text


def test_it_prints_what_a_local_command_would(project, spawn, laptop, tmp_path):
    with closing(Project(tmp_path / "local" / "project")) as local:
        for each in project, local:
            each.pipeline(PIPELINE)
            each.env["BARCA_POOL_SIZE"] = "1"
        laptop.env["BARCA_SERVER"] = url_of(spawn())

        def compare(*lines):
            for line in lines:
                there = printed(laptop, [*line.split(), "--server"], project.root)
                here = printed(local, line.split(), local.root)
                assert there == here, f"{line}\n{there}\n{here}"

        compare(
            "get rows --dry-run --pretty",
            "get first,rows --pretty --agent",
            "logs --step first --pretty",
            "get keyed --pretty",
            "status --problems --pretty",
        )
        project.write("mended", "1"), local.write("mended", "1")
        compare(
            "retry --fields id,status",
            "get keyed --partition at=09:00 -o value",
            "get first --param n=2 -o value --json",
            "get rows ./ -o path",
            "get frist",
            "list pipeline.py",
            "history --status failed --since 1h --target keyed",
        )
        for each in project, local:
            each.barca("get", "fragile")
            each.write("library upgraded", "")
        compare("get fragile -o value")
        assert project.calls().count("fragile") == 2
        project.pipeline("def (", "broken.py"), local.pipeline("def (", "broken.py")
        compare("get")
    assert "not loaded broken.py:4" in laptop.barca("get", "first", "--server").stderr
    assert not (laptop.root / ".barca/env").exists()


def test_a_wrong_address_or_token_is_one_clear_error(project, spawn, laptop):
    project.pipeline(PIPELINE)
    project.env.update(BARCA_SERVE_TOKEN="writes", BARCA_SERVE_READ_TOKEN="reads")
    url = url_of(spawn())
    assert "none is configured" in laptop.error("get", "--server", "first")
    assert "http://" in laptop.error("status", "--server", url.removeprefix("http://"))
    assert "cannot reach" in laptop.error(
        "list", "--server", f"http://127.0.0.1:{DEAD_PORT}", code=3
    )
    laptop.write("barca.toml", f'[server]\nurl = "{url}/ui/"')
    assert "needs a token" in laptop.error("logs", "--server")
    laptop.env["BARCA_SERVE_TOKEN"] = "wrong"
    assert "refuses the token" in laptop.error("get", "--server", "first")
    laptop.env["BARCA_SERVE_TOKEN"] = "reads"
    assert "read-only" in laptop.error("get", "--server", "first")
    assert "no run" in laptop.error("get", "first", "--at", "nope", "--server")
    assert laptop.json("history", "--server")["runs"] == []
    assert "not a Barca server" in laptop.error("list", "--server", f"{url}/other", code=3)
    assert "'default', not 'prod'" in laptop.error("list", "--server", "--env", "prod")
    assert "unknown pipeline file" in laptop.error("list", "--server", "../project/pipeline.py")


@pytest.mark.parametrize(
    ("status", "answer", "expected"),
    [
        (200, '{"status": "ok", "version": "0.33.0"}', "version 0.33.0"),
        (200, "<html>", "not a Barca server"),
        (302, "", "redirects to /elsewhere"),
    ],
)
def test_something_else_at_that_address_is_asked_no_more(laptop, status, answer, expected):
    class Other(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(status), self.send_header("Location", "/elsewhere")
            self.end_headers(), self.wfile.write(answer.encode())

    asked = []
    with HTTPServer(("127.0.0.1", 0), Other) as other:
        Thread(target=other.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{other.server_port}"
        assert expected in laptop.error("get", "--server", url, code=3)
    assert asked == ["/health"]


def test_ctrl_c_cancels_and_a_restart_is_outlasted(project, spawn, laptop):
    project.pipeline(PIPELINE)
    server = spawn()
    laptop.env["BARCA_SERVER"] = url_of(server)

    def begun():
        client = laptop.start("run", "slow", "--server", "-o", "value")
        assert client.stderr.readline() == "[slow] begun\n"
        return client

    (client := begun()).send_signal(signal.SIGINT)
    assert client.wait(60) == 130
    assert server.get("/runs")["runs"][0]["status"] == "cancelled"

    patient = begun()
    laptop.env["BARCA_SERVER_RECONNECT"] = "0"
    follower = laptop.start("logs", "-f", "--server")
    run_id = server.get("/runs")["runs"][0]["run_id"]
    assert "begun" in follower.stdout.readline()
    server.process.kill(), server.process.wait()
    assert follower.wait(60) == 3
    assert "trying again" in patient.stderr.readline()
    project.write("go", "")
    server = spawn("--port", server.port)
    assert (patient.wait(60), patient.stdout.read()) == (0, '"done"\n')
    assert re.findall(r"\[slow\] (\w+)", patient.stderr.read()) == ["begun", "ended"]
    assert "resumed" in laptop.json("history", run_id, "--server")["run"]["note"]


@pytest.fixture
def nginx(tmp_path):
    """Starts one with the manual's `location` block, in front of a port."""
    if not NGINX:
        pytest.skip("nginx is not installed")
    manual = (REPOSITORY / "docs/deployment.md").read_text()
    location, started = re.search(r"```nginx\n(.*?)```", manual, re.DOTALL)[1], []

    def start(behind):
        port, kinds = free_port(), ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        folders = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
        (tmp_path / "nginx.conf").write_text(
            f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; {folders}"
            f"server {{ listen 127.0.0.1:{port}; {location.replace('8274', str(behind))} }} }}"
        )
        started.append(
            subprocess.Popen([NGINX, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"])
        )
        eventually(lambda: listens(port))
        return f"http://127.0.0.1:{port}/barca"

    yield start
    for process in started:
        process.kill(), process.wait()


def test_behind_nginx_under_a_prefix(project, spawn, laptop, nginx):
    project.pipeline(PIPELINE)
    project.env["BARCA_SERVE_TOKEN"] = laptop.env["BARCA_SERVE_TOKEN"] = "secret"
    server = spawn("--root-path", "/barca", "--allow-host", "127.0.0.1")
    url = nginx(server.port)
    with httpx.Client(trust_env=False, timeout=60, follow_redirects=True) as http:
        page = http.get(f"{url}/")
        assert page.url == f"{url}/ui/"
        links = re.findall(r'(?:src|href)="([^"#]+\.\w+)"', page.text)
        assert links and all(http.get(page.url.join(link)).is_success for link in links)
        assert http.get(f"{url}/ui/api/graph").status_code == 401

        client = laptop.start("run", "slow", "--server", url, "-o", "value")
        assert client.stderr.readline() == "[slow] begun\n"
        http.headers.update({"Authorization": "Bearer secret"})
        [run] = http.get(f"{url}/runs").json()["runs"]
        as_a_browser = {"Origin": url.removesuffix("/barca")}
        assert http.post(f"{url}/get/first", headers=as_a_browser).is_success
        with http.stream("GET", f"{url}/runs/{run['run_id']}/events") as events:
            lines = (line for line in events.iter_lines() if '"log"' in line)
            assert "begun" in next(lines)  # It is not held back until the stream ends.
            project.write("go", "")
            assert "ended" in next(lines)
    assert (client.wait(60), client.stdout.read()) == (0, '"done"\n')
    server.process.kill(), server.process.wait()
    assert "its proxy answers HTTP 502" in laptop.error("status", "--server", url, code=3)
