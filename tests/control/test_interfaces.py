"""The same handles on the command line and over HTTP."""

import json
import os
import pty

PIPELINE = """
    import barca
    @asset(params=["rate"])
    def model(rate=1): barca.context().note(rows=12); return rate * int(unseen("data", "1")) + 0
    @task(inputs={"model": model})
    def charge(model): called("charge"); return model
    @task(inputs={"amount": charge})
    def report(amount): assert not unseen("down"), barca.secret("API_KEY"); return amount
"""


def test_on_the_command_line(project, kernel):
    project.pipeline(PIPELINE)
    kernel.get("model")
    trial = project.json("get", "model", "--param", "rate=5")["run_id"]
    header, newest, _ = project.barca("compare", "model", "--pretty").stdout.splitlines()
    assert header.split()[-5:] == ["rate", "rows", "VALUE", "DIFFERS", "IN"]
    assert newest.split()[-7:] == ["trial", "5", "12", "5", "parameter", "rate,", "value"]
    assert project.get("model", "--at", trial) == 5
    pinned = project.barca("pin", "model", "--at", trial, "--reason", "better", "--pretty")
    assert pinned.stdout == f"Pinned pipeline.py:model at run {trial}.\n"
    assert project.json("unpin", "model")["steps"] == 1
    project.edit("+ 0", "- 0")
    assert "Would accept" in project.barca("accept", "model", "--dry-run", "--pretty").stdout

    assert "--yes" in project.error("forget", "model")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"y\n")
    asked = project.barca("forget", "model", stdin=terminal)
    os.close(keyboard), os.close(terminal)
    assert "Drop 2 results" in asked.stderr and not kernel.compare("model")["results"]


def test_over_http(project, serve, monkeypatch):
    monkeypatch.setenv("API_KEY", "s3cr3t-value")
    project.pipeline(PIPELINE), project.write("down", "1")
    api = serve()
    failed = api.run("report", command="run")
    assert failed["status"] == "failed" and "s3cr3t" not in json.dumps(failed)
    project.write("down", "")
    assert api.finished(api.post(f"/runs/{failed['run_id']}/retry"))["status"] == "success"
    assert project.calls() == ["charge"]

    assert [each["name"] for each in api.get("/nodes/model/parameters")] == ["rate"]
    trial = api.run("model", params={"rate": 5})["run_id"]
    assert [each["value"] for each in api.get("/nodes/model/compare")["results"]] == [5, 1]
    api.post("/nodes/model/pin", at=trial, reason="better")
    assert api.get(f"/runs/{api.run('model')['run_id']}/output") == 5
    assert api.get(f"/runs/{failed['run_id']}/output", target="model") == 1
    api.post("/nodes/model/unpin")
    project.edit("+ 0", "- 0")
    api.post("/nodes/model/accept")
    assert api.run("model")["steps_executed"] == 0
    for path, body in {
        "/runs": {"targets": ["model"], "params": {"rate": "fast"}},
        "/nodes/model/forget": {},
        "/nodes/model/accept": {},
        "/nodes/charge/pin": {},
    }.items():
        assert api.http.post(path, json=body).status_code == 400
    assert api.post("/nodes/model/forget", yes=True)["results"] == 3
    assert api.get("/limits") == []
