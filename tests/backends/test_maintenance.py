"""`gc`, `doctor`, `backup` and `restore` treat every ledger alike."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from barca import Kernel, hookimpl
from barca.digests import digest_bytes
from barca.records import (
    READ_SETS,
    Changes,
    OnRestore,
    RunRecord,
    RunStatus,
    StateTable,
    StepId,
    Subject,
)
from barca_cli.maintenance.backup import backup
from barca_cli.maintenance.doctor import diagnose
from barca_cli.maintenance.gc import collect
from barca_cli.maintenance.restore import restore

BIG = "pipeline.py:big"
TABLES = [
    *[StateTable(f"by_{subject}", int, subject) for subject in Subject],
    *[StateTable(str(how), int, on_restore=how) for how in OnRestore],
    StateTable("waiting", int, Subject.RUN, OnRestore.KEEP),
]
PLUGIN = SimpleNamespace(barca_state_tables=hookimpl(lambda: TABLES))


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def kernel(request, project):
    """It has computed `big` as "one", "two" and "six" in turn."""
    if request.param == "postgres":
        project.write("barca.toml", request.getfixturevalue("postgres_settings"))
    with Kernel(project.root, plugins=[PLUGIN], store=request.param, executor="inline") as kernel:
        for word in "one", "two", "six":
            project.pipeline(f"@asset\ndef big(): return {word!r} * 5000")
            kernel.get("big")
        yield kernel


def commit(kernel, **fields):
    vars(changes := Changes()).update(fields)
    kernel.ledger.commit(changes)


def words(kernel):
    names = [name for name, _, _ in kernel.artifacts.entries()]
    return sorted(Path(kernel.artifacts.fetch(name)).read_text()[1:4] for name in names)


def failed_checks(kernel):
    return {
        check["name"]: check["detail"] for check in diagnose(kernel)["checks"] if not check["ok"]
    }


def test_gc_keeps_the_current_result_and_a_pin_and_takes_a_trial(kernel):
    six, _, one = kernel.ledger.history(BIG)
    trial = six._replace(cache_key="trial", uid=six.uid + 1, params_json='{"rate":1}')
    commit(kernel, pins={StepId(BIG): one}, results=[trial])
    assert collect(kernel, older_than=0)["evicted_results"] == 2
    assert (kernel.ledger.history(BIG), words(kernel)) == ([six, one], ["one", "six"])
    assert failed_checks(kernel) == {}


def test_the_copy_of_a_written_file_lives_and_dies_with_its_result(kernel, tmp_path):
    name = f"{digest_bytes(b'<new>')}.csv"
    Path(staged := kernel.artifacts.stage()).write_bytes(b"<new>")
    kernel.artifacts.put(staged, name)
    writes = json.dumps([["wrote", "a.csv", "", False, name]])
    writer = kernel.ledger.history(BIG)[0]._replace(uid=1, cache_key="x", writes_json=writes)
    commit(kernel, pins={StepId(BIG): writer})
    collect(kernel)
    assert words(kernel) == ["new", "six"]
    backup(kernel, tmp_path / "copy")
    kernel.artifacts.delete(name)
    assert (words(kernel), failed_checks(kernel)) == (["six"], {})  # Its step can make it again.
    assert restore(kernel, tmp_path / "copy")["missing"] == []
    assert (kernel.ledger.pinned(), words(kernel)) == ([writer], ["new", "six"])
    commit(kernel, pins={StepId(BIG): None})
    collect(kernel)
    assert words(kernel) == ["six"]


def test_a_read_set_goes_with_its_last_result_unless_a_run_may_want_it(kernel):
    reads = '[["shared","used","",null]]'
    reader = kernel.ledger.history(BIG)[0]._replace(uid=1, cache_key="x", reads_json=reads)
    going = RunRecord("going", "get", None, "all", RunStatus.RUNNING, "manual", 1.0)
    sets = {READ_SETS.name: {"used": [], "unused": []}}
    commit(kernel, pins={StepId(BIG): reader}, state=sets, runs=[going])
    assert kernel.ledger.acquire([going.lease]) == [True]
    collect(kernel, older_than=1e6)
    assert READ_SETS.read(kernel.ledger).keys() == {"used", "unused"}
    kernel.ledger.release([going.lease])
    collect(kernel)
    assert READ_SETS.read(kernel.ledger).keys() == {"used"}


def test_state_goes_when_its_subject_has(kernel, project):
    last, _, first = [run.run_id for run in kernel.ledger.runs()]
    project.pipeline(project.read("pipeline.py").replace("big", "other"), "other.py")
    kernel.get("other")
    project.write("other.py", "")
    gone = "other.py:other"
    stays = {"by_node": BIG, "by_node part": BIG, "by_run": last, "by_file": "'pipeline.py'"}
    goes = {"by_node": gone, "by_node part": f"{gone}\nkey", "by_run": first, "by_file": "'no.txt'"}
    stays.update(by_other=gone, unlisted=gone)
    commit(kernel, state={table: {key: 1} for table, key in stays.items()})
    commit(kernel, state={table: {key: 1} for table, key in goes.items()})
    collect(kernel, older_than=0, inactive=True)
    assert {t: list(kernel.ledger.state(t)) for t in stays} == {t: [k] for t, k in stays.items()}


def test_a_run_that_someone_has_yet_to_finish_survives_gc_and_restore(kernel, tmp_path):
    backup(kernel, tmp_path / "copy")
    died = RunRecord("died", "run", "t", "t", RunStatus.RUNNING, "api", 1.0)
    commit(kernel, runs=[died], state={"waiting": {"died": 1}, "by_run": {"died": 1}})
    collect(kernel, older_than=0), restore(kernel, tmp_path / "copy")
    assert kernel.ledger.runs()[-1] == died
    assert kernel.ledger.state("waiting") == kernel.ledger.state("by_run") == {"died": 1}


def test_a_restore_treats_each_state_table_as_it_asks(kernel, tmp_path):
    names = ["replace", "unlisted", "keep", "keep part", "merge"]
    commit(kernel, state={name: {"both": 1, "old": 1} for name in names})
    history = kernel.ledger.history(BIG), kernel.ledger.runs()
    backup(kernel, tmp_path / "copy")
    commit(kernel, state={name: {"both": 2, "old": None, "new": 2} for name in names})
    collect(kernel, older_than=0), restore(kernel, tmp_path / "copy")
    old, new = {"both": 1, "old": 1}, {"both": 2, "new": 2}
    assert list(map(kernel.ledger.state, names)) == [old, old, new, new, {**old, **new}]
    assert (kernel.ledger.history(BIG), kernel.ledger.runs()) == history
    assert (words(kernel), failed_checks(kernel)) == (["one", "six", "two"], {})


def test_doctor_refuses_sinks_that_overlap(kernel, project):
    for name in "ab":
        project.pipeline(
            f"@sink('o.json')\n@asset(freshness=Manual)\ndef {name}(): pass", f"{name}.py"
        )
    assert "o.json" in failed_checks(kernel)["discovery"]
