"""`barca restore` beside a server leaves whole runs."""

import pytest

from barca_serve.archive import Archive


@pytest.mark.parametrize("is_tick", [False, True], ids=["request", "tick"])
def test_a_restore_just_as_a_run_ends(project, serve, monkeypatch, is_tick):
    project.pipeline('@asset(freshness=Schedule("* * * * *"))\ndef a(): return 1')
    project.barca("get"), project.barca("backup", "copy")
    server, keep = serve(), Archive.keep

    def restore_first(*arguments):
        project.barca("restore", "copy")
        keep(*arguments)

    monkeypatch.setattr(Archive, "keep", restore_first)
    if is_tick:
        server.advance(), server.service.scheduler.join()
    else:
        assert server.run("a")["status"] == "success"
    runs = server.kernel.ledger.runs()
    expected = [("get", "success"), ("poll" if is_tick else "get", "success")]
    assert sorted((run.command, run.status) for run in runs) == expected
    assert len(list(project.root.glob(".barca/backups/*before-restore*"))) == 1
