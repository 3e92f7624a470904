"""The routes under /ui/api/, without a browser."""

import itertools

import pytest


def test_only_a_worker_unpickles_and_a_failure_to_is_explained(server):
    server.project.pipeline("""
        import os
        def rebuild():
            called(os.getpid())
            assert not unseen("refuse"), "not today"
            return "rebuilt"
        class Trap:
            def __reduce__(self): return rebuild, ()
        @asset
        def trap(): return Trap()
    """)
    server.run("trap")
    server.project.calls()
    assert server.data("preview", id="trap")["text"] == "rebuilt"
    [pid] = server.project.calls()
    assert int(pid) != server.process.pid
    server.project.write("refuse", "yes")
    preview = server.data("preview", id="trap")
    assert preview["shape"] == "unavailable" and "not today" in preview["error"]


def test_keys_that_cannot_be_computed_leave_the_pages_standing(server):
    server.project.pipeline("""
        @asset(partitions={"k": partitions(open("absent.txt").read().split())})
        def keyless(k): pass
    """)
    server.project.pipeline("@asset\ndef apart(): pass", "apart.py")
    states = sorted(node["state"] for node in server.data("graph")["nodes"])
    (server.project.root / "apart.py").unlink()
    assert states == ["never_run", "unknown"]
    assert "absent.txt" in server.data("node", id="keyless")["why"]


def test_the_grid_comes_in_pages(server):
    server.project.pipeline("""
        @asset(partitions={"k": partitions(list(range(1500)))})
        def paged(k): pass
    """)
    grid = server.data("partitions", id="paged", offset=1200)
    assert grid["total"] == 1500
    assert [cell["values"] for cell in grid["cells"]] == [[str(k)] for k in range(1200, 1500)]


@pytest.mark.parametrize(
    ("route", "names"),
    {
        "graph": "focus depth unfolded",
        "node": "id results",
        "changes": "id definition",
        "preview": "id run_hash content_hash",
        "timings": "id steps",
        "run": "run",
        "partitions": "id state search period offset back",
        "timeline": "run",
    }.items(),
)
def test_bad_input_is_never_a_server_error(server, route, names):
    server.project.pipeline("""
        from datetime import date
        @asset(partitions={"day": partitions([date(2026, 3, 1)])})
        def plain(day): pass
    """)
    odd = [
        "",
        "%00",
        "%ff",
        "-1",
        "9" * 30,
        "ab",
        "../../etc",
        "a:b:",
        "0..99999",
        "999999",
        "x" * 5000,
    ]
    for name, value in itertools.product(names.split(), odd):
        reply = server.http.get(f"/ui/api/{route}?id=plain&{name}={value}")
        assert reply.status_code == 200 or (reply.is_client_error and reply.json()["remediation"])


@pytest.mark.parametrize("path", ["nothing.js", "%00", "%2e%2e/routes.py", "js/", "x" * 5000])
def test_only_the_static_files_are_served(server, path):
    assert server.http.get(f"/ui/{path}").status_code == 404
