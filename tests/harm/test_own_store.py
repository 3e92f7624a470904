"""Barca keeps its own store whole, and uses the one that it is told to."""

import pytest

from barca import Kernel


@pytest.mark.parametrize("path", [".barca/backups/last/ledger.db", "state/prod/", "ledger.json"])
def test_a_sink_is_refused_inside_the_store(project, path):
    project.link("state", ".barca/env")
    project.link("ledger.json", ".barca/env/default/ledger.db")
    project.pipeline(f"@asset\n@sink({path!r}, serializer='json')\ndef one(): called('one')")
    assert "inside Barca's own store" in project.error("get")
    assert project.calls() == []


def test_two_releases_that_link_to_one_store_share_its_leases(project, tmp_path):
    (release := tmp_path / "release").mkdir()
    (release / ".barca").symlink_to(project.root / ".barca")
    probe = "import barca; print(barca.Kernel().ledger.acquire(['step']))"
    with Kernel(project.root) as old:
        assert old.ledger.acquire(["step"]) == [True]
        with Kernel(release) as new:
            assert new.ledger.acquire(["step"]) == [False]
        assert project.python(probe) == "[False]"


def test_barca_get_follows_a_change_of_a_plugin_s_variable(project):
    project.pipeline("@asset\ndef large(): return list(range(5000))")
    project.python("""
        import os, barca
        os.environ["BARCA_ARTIFACTS"] = "fsspec"
        for bucket in "first", "second":
            os.environ["BARCA_FSSPEC_URL"] = f"file://{os.getcwd()}/{bucket}"
            barca.get("large")
    """)
    assert [len(list(project.root.glob(f"{b}/default/*.json"))) for b in ("first", "second")] == [
        1,
        1,
    ]
