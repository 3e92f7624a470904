"""Host, Origin and the token. No test here opens a socket."""

import pytest

from barca.errors import UsageError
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
