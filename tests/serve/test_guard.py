"""Host, Origin, the token, the user who connects, and options that no route knows."""

import os
import re
import socket
import sys
from http.client import HTTPConnection

import pytest

from barca.errors import UsageError
from barca_serve.peers import Address, user_of
from barca_serve.settings import Settings


@pytest.fixture(autouse=True)
def pipeline(project):
    project.pipeline("@asset\ndef out(): return 1")


def test_only_this_site_is_answered(serve):
    http = serve(allowed_hosts=["barca.example"]).http
    for headers, status in [
        ({"Host": "localhost:8274", "Origin": "http://localhost:8274"}, 200),
        ({"Host": "[::1]:8274"}, 200),
        ({"Host": "Barca.Example", "Origin": "https://barca.example"}, 200),
        ({"Origin": "https://barca.example"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "127.0.0.1.other.example"}, 403),
        ({"Host": "other.example@localhost"}, 403),
        ({"Host": "["}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:3000"}, 403),
        ({"Origin": "null"}, 403),
    ]:
        assert http.get("/runs", headers=headers).status_code == status, headers


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "barca.example"])
def test_any_other_address_needs_a_token(host):
    with pytest.raises(UsageError, match="needs a token"):
        Settings(host=host)
    assert Settings(host=host, token="secret").host == host


def test_the_token_guards_all_data(serve):
    http = serve(host="0.0.0.0", token="secret").http
    for path in ("/runs", "/state", "/metrics", "/events", "/openapi.json", "/ui/api/graph"):
        assert http.get(path).status_code == 401
    for wrong in ("Bearer wrong", "secret", "Basic secret", "Bearer "):
        assert http.post("/run", headers={"Authorization": wrong}).status_code == 401
    assert http.get("/health").json() == {"status": "ok"}
    assert http.get("/", follow_redirects=False).headers["location"] == "ui/"
    http.headers.update({"Authorization": "Bearer secret", "Host": "any.example"})
    assert "load_errors" in http.get("/health").json()
    assert http.get("/runs", headers={"Origin": "http://other.example"}).status_code == 403


def test_a_prefix_may_or_may_not_be_stripped(serve):
    server = serve(root_path="/barca/")
    assert server.get("/barca/runs") == server.get("/runs")
    assert server.get("/barca/openapi.json")["servers"] == [{"url": "/barca"}]


@pytest.mark.parametrize(
    ("method", "path", "body", "named"),
    [
        ("POST", "/runs", {"dryrun": True}, "dryrun"),
        ("POST", "/runs?dry_run=true", {}, "dry_run"),
        ("POST", "/get/out?refresh=out", None, "refresh"),
        ("POST", "/get/out", {"dry_run": True}, "dry_run"),
        ("POST", "/run", {"targets": ["out"]}, "targets"),
        ("POST", "/schedule/out/pause", {"until": "2030-01-01T00:00:00Z"}, "until"),
        ("POST", "/schedule/out/pause?untill=2030-01-01T00:00:00Z", None, "'until'"),
        ("GET", "/runs?limt=1", None, "'limit'"),
        ("GET", "/events?after=1", None, "after"),
        ("GET", "/ui/api/graph?fokus=out", None, "'focus'"),
    ],
)
def test_an_unknown_option_is_refused(serve, method, path, body, named):
    server = serve()
    reply = server.http.request(method, path, json=body)
    assert reply.status_code == 400
    assert named in reply.json()["error"] + reply.json()["remediation"]
    assert server.get("/runs")["total"] == 0


def test_an_empty_body_and_a_link_s_parameters_are_no_options(serve):
    http = serve().http
    assert http.post("/get/out", content="{ }").status_code == 200
    assert http.get("/ui/?from=chat").status_code == 200


on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who connects")
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


def status_for_another_user(server, method, path, **headers):
    os.seteuid(12345)  # A socket belongs to the user who made it.
    try:
        theirs = socket.socket()
    finally:
        os.seteuid(0)
    with theirs:
        theirs.connect(("127.0.0.1", server.port))
        connection = HTTPConnection("127.0.0.1", server.port)
        connection.sock = theirs
        connection.request(method, path, headers=headers)
        return connection.getresponse().status


@on_linux
@as_root
def test_with_no_token_another_user_gets_only_health_and_metrics(spawn):
    server = spawn()
    for method, path in ("POST", "/run"), ("GET", "/runs"), ("GET", "/ui/api/graph"):
        assert status_for_another_user(server, method, path) == 403
    with socket.create_connection(("127.0.0.1", server.port)) as owners:
        forwarded = {"X-Forwarded-For": f"127.0.0.1:{owners.getsockname()[1]}"}
        assert status_for_another_user(server, "POST", "/run", **forwarded) == 403
    for path in "/health", "/metrics":
        assert status_for_another_user(server, "GET", path) == 200
    assert server.get("/runs")["total"] == 0


@as_root
def test_a_token_or_a_proxy_s_name_lets_other_users_in(project, spawn):
    assert status_for_another_user(spawn("--allow-host", "barca.example"), "GET", "/runs") == 200
    project.env["BARCA_SERVE_TOKEN"] = "secret"
    assert status_for_another_user(spawn(), "GET", "/runs", Authorization="Bearer secret") == 200


@on_linux
def test_a_connection_that_its_client_has_closed_is_nobody_s():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client = socket.create_connection(listener.getsockname())
        ends = Address(*client.getsockname()), Address(*listener.getsockname())
        with listener.accept()[0]:
            assert user_of(*ends) == os.geteuid()
            client.close()
            assert user_of(*ends) is None


def test_the_read_only_token_can_start_and_change_nothing(serve):
    server = serve(token="secret", read_token="guest")
    server.http.headers["Authorization"] = "Bearer guest"
    for path, methods in server.get("/openapi.json")["paths"].items():
        for method in methods.keys() - {"get"}:
            reply = server.http.request(method, re.sub(r"{\w+}", "out", path))
            assert (reply.status_code, reply.json()["error"]) == (403, "this token is read-only")
    assert server.get("/runs")["total"] == 0
    assert server.get("/state")[0]["name"] == "out"
    for token in "", "guest":
        with pytest.raises(UsageError, match="needs another token"):
            Settings(token=token, read_token="guest")
