"""`--at`, `pin`, `unpin`, `accept` and `forget`."""

import pytest

from barca import BarcaError
from barca_cli.maintenance.gc import collect

TRAINED = """
    from pathlib import Path
    @sink("model.json")
    @asset
    def model():
        called("model")
        Path("weights.txt").write_text(weights := open("data").read())
        return {"file": "weights.txt", "weights": weights, "padding": "." * 5000}
    @asset(inputs={"model": model})
    def scores(model): called("scores"); return Path(model["file"]).read_text() + "!"
    @asset
    def other(): return 0
"""
KEYED = """
    TIMEOUT = 10
    @asset
    def start(): called("start"); return 0
    @asset(inputs={"start": start}, partitions={"n": partitions([1, 2, 3])})
    def raw(start, n): called(n); return start + n * int(unseen("times", "1")) if TIMEOUT else 0
    @asset(inputs={"every": collect(raw)})
    def total(every): called("total"); return sum(every)
"""


@pytest.fixture
def train(project, kernel, last_run):
    project.pipeline(TRAINED)

    def train(data):
        project.write("data", data), kernel.get("scores"), project.calls()
        return last_run()

    return train


def test_a_run_s_values_whether_it_made_them_or_was_served_them(project, kernel, train, refused):
    made, served, latest = train("good"), train("good"), train("bad")
    project.edit("def scores", "def renamed")
    runs = kernel.history()
    assert [kernel.get("scores", at=run) for run in (made, served, latest)] == ["good!"] * 2 + [
        "bad!"
    ]
    assert kernel.get("model", at=served)["weights"] == "good"
    assert (project.calls(), kernel.history(), project.read("weights.txt")) == ([], runs, "bad")
    assert "had no result of pipeline.py:other" in refused(kernel.get, "other", at=made)
    assert "barca history" in refused(kernel.get, "model", at="0123456789abcdef")
    assert "barca history" in refused(kernel.get, "model", at="")
    assert "does not go with --refresh" in refused(kernel.get, "model", at=made, refresh=["model"])
    collect(kernel)
    assert "has been removed" in refused(kernel.get, "model", at=made)
    assert "has been removed" in refused(kernel.pin, "model", at=made)


def test_a_pin_rolls_back_values_outputs_sinks_and_consumers(
    project, kernel, train, state, refused
):
    good, _ = train("good"), train("bad")
    assert kernel.pin("model", at=good, dry_run=True)["run_id"] is None
    assert (kernel.get("scores"), kernel.reader.pinned()) == ("bad!", [])

    done = kernel.pin("model", at=good, reason="drift")
    assert project.read("weights.txt") == "good" and '"good"' in project.read("model.json")
    [record] = kernel.history(1)
    assert (record["run_id"], record["command"]) == (done["run_id"], "pin")
    assert record["action"]["reason"] == "drift" and record["started_at"]
    assert f"pinned at run {good} (drift)" in state("model")["why"]
    assert (kernel.get("scores"), project.calls()) == ("good!", [])

    project.write("data", "worse"), project.edit('called("model")', 'called("edited")')
    collect(kernel)
    (project.root / "weights.txt").unlink()
    assert kernel.get("scores", refresh=["model"]) == kernel.get("scores") == "good!"
    assert "edited" not in project.calls()

    kernel.unpin("model", dry_run=True)
    assert kernel.get("scores") == "good!"
    kernel.unpin("model")
    assert (project.read("weights.txt"), project.calls()) == ("bad", [])
    assert kernel.get("scores") == "worse!" and "pinned" not in state("model")
    assert "is not pinned" in refused(kernel.unpin, "model")
    assert "no result to pin" in refused(kernel.pin, "other")


def test_what_cannot_be_put_back_is_not_rolled_back(project, kernel, last_run, refused):
    project.pipeline("""
        import sqlite3
        from contextlib import closing
        from pathlib import Path
        def fill(name):
            with closing(sqlite3.connect(name)) as db, db:
                db.execute("create table if not exists t (a)")
                db.execute("insert into t values (?)", [data := Path("data").read_text()])
            return data
        @asset
        def tracked(): return fill("experiments.db")
        @asset
        def table(): return fill("shop.db")
        @asset(inputs={"_table": table})
        def rows(_table):
            with closing(sqlite3.connect("shop.db")) as db:
                return db.execute("select a from t").fetchall()
        @asset(outputs=False)
        def large(): Path("large.txt").write_text(Path("data").read_text()); return "large.txt"
    """)
    project.write("data", "good"), kernel.get()
    good = last_run()
    project.write("data", "bad"), kernel.get()
    assert "tables in shop.db" in refused(kernel.pin, "table", at=good)
    assert "no copy" in refused(kernel.pin, "large", at=good)
    project.write("large.txt", "good")
    kernel.pin("table"), kernel.pin("tracked", at=good), kernel.pin("large", at=good)
    assert kernel.get("tracked") == project.read(kernel.get("large")) == "good"


def test_a_trial_can_be_pinned(project, kernel, last_run):
    project.pipeline("""
        @asset(params=["rate"])
        def model(rate=1): return rate
        @asset(inputs={"model": model})
        def score(model): return -model
    """)
    kernel.get("score"), kernel.get("score", params={"rate": 5})
    kernel.pin("model", at=last_run())
    collect(kernel)
    assert kernel.get("score") == -5
    assert kernel.plan("score")["summary"]["will_run"] == 0
    kernel.unpin("model")
    assert kernel.get("score") == -1


def test_keys_are_pinned_one_by_one(project, kernel, last_run, state):
    project.pipeline(KEYED)
    kernel.get("total"), kernel.get("total")
    summarized = last_run()
    project.write("times", "10")
    assert kernel.get("total", refresh=["raw"]) == 60
    assert kernel.get("raw", at=summarized, partition="n=2..3") == {"n=2": 2, "n=3": 3}
    kernel.pin("raw", at=summarized, partition="n=1,2")
    assert (kernel.get("total"), state("raw")["pinned"]["keys"]) == (33, ["n=1", "n=2"])
    kernel.unpin("raw", partition="n=1")
    assert kernel.get("total") == 42
    kernel.unpin("raw")
    assert kernel.get("total") == 60


def test_gc_keeps_a_manual_asset_s_last_three_results(project, kernel, last_run, refused):
    project.pipeline('@asset(freshness=Manual)\ndef model(): return unseen("data") * 5000')
    runs = {}
    for data in "abcd":
        project.write("data", data), kernel.get("model", refresh=["model"])
        runs[data] = last_run()
    collect(kernel)
    assert [kernel.get("model", at=runs[data])[0] for data in "bcd"] == ["b", "c", "d"]
    assert "has been removed" in refused(kernel.get, "model", at=runs["a"])


def test_an_accepted_edit_runs_nothing(project, kernel, state, refused):
    project.pipeline(KEYED)
    assert "nothing to accept" in refused(kernel.accept, "raw")
    kernel.get("total"), project.calls()
    assert "nothing to accept" in refused(kernel.accept, "raw")
    project.edit("= 10", "= 30")
    assert kernel.accept("raw", dry_run=True)["steps"] == 3
    assert state("raw")["cache"]["state"] == "stale"
    kernel.accept("raw", partition="n=2")
    assert kernel.accept("raw", reason="a timeout")["keys"] == ["n=1", "n=3"]
    assert kernel.history(1)[0]["action"]["reason"] == "a timeout"
    collect(kernel)
    assert (kernel.get("total"), project.calls()) == (6, [])
    assert "3 keys accepted (a timeout)" in state("raw")["why"]
    project.edit("= 30", "= 0")
    assert kernel.get("total") == 0 and "accepted" not in state("raw")


def test_changed_inputs_and_reads_cannot_be_accepted(project, kernel, refused):
    project.pipeline(KEYED)
    kernel.get("total")
    project.edit("= 10", "= 30"), project.edit('"start"); return 0', '"start"); return 100')
    assert "cannot be accepted" in refused(kernel.accept, "raw")
    kernel.get("start")
    assert "an input" in refused(kernel.accept, "raw")
    assert kernel.get("total") == 306

    project.pipeline(TRAINED), project.write("data", "good"), kernel.get("scores")
    project.write("data", "bad"), project.edit('called("model")', "pass")
    assert "data" in refused(kernel.accept, "model")
    assert kernel.get("scores") == "bad!"


def test_a_move_and_a_rename_are_accepted(project, kernel, train, refused):
    train("good")
    project.write("moved.py", project.read("pipeline.py").replace("def model", "def fitted"))
    project.edit('{"model": model}', '{"model": fitted}', "moved.py")
    (project.root / "pipeline.py").unlink()
    assert "--from" in refused(kernel.accept, "fitted")
    kernel.accept("fitted", from_id="pipeline.py:model")
    kernel.accept("scores", from_id="pipeline.py:scores")
    (project.root / "weights.txt").unlink()
    assert (kernel.get("scores"), project.calls()) == ("good!", [])
    assert project.read("weights.txt") == "good"
    assert "no node" in refused(kernel.accept, "fitted", from_id="nowhere.py:model")


def test_a_renamed_asset_goes_back_to_a_run_from_before(project, kernel, train):
    good, _ = train("good"), train("bad")
    project.edit("def model", "def fitted")
    project.edit('{"model": model}', '{"model": fitted}')
    kernel.accept("fitted", from_id="model"), kernel.pin("fitted", at=good)
    assert (project.read("weights.txt"), kernel.get("scores")) == ("good", "good!")
    kernel.unpin("fitted")
    assert (project.read("weights.txt"), kernel.get("scores")) == ("bad", "bad!")
    assert project.calls() == []


def test_a_renamed_parameter_is_accepted(project, kernel):
    project.pipeline("""
        @asset
        def one(): return 1
        @asset
        def two(): return 2
        @asset(inputs={"arg_a": one, "arg_b": two})
        def both(arg_a, arg_b): called("both"); return arg_a - arg_b
    """)
    kernel.get("both"), project.edit("arg_a", "arg_c"), kernel.accept("both")
    assert (kernel.get("both"), project.calls()) == (-1, ["both"])


def test_forgetting(project, kernel, last_run, refused):
    project.pipeline(KEYED)
    kernel.get("total"), kernel.get("total", refresh=["raw"]), kernel.get("total")
    before = last_run()
    kernel.pin("raw"), project.calls(), project.write("times", "10")
    planned = kernel.forget("raw", partition="n=2", dry_run=True)
    assert (planned["results"], planned["pins"], kernel.get("total")) == (2, 1, 6)
    assert "no key" in refused(kernel.forget, "raw", partition="n=9")

    kernel.forget("raw", partition="n=2", reason="bad export")
    assert kernel.history(1)[0]["action"]["keys"] == ["n=2"]
    assert "has been removed" in refused(kernel.get, "raw", at=before)
    assert (kernel.get("total"), project.calls()) == (24, ["2", "total"])
    kernel.forget("raw")
    assert "nothing to forget" in refused(kernel.forget, "raw")
    assert (kernel.get("total"), kernel.reader.pinned()) == (60, [])


def test_only_an_asset_is_pinned(project, kernel, refused):
    project.pipeline("@task\ndef send(): assert 0")
    with pytest.raises(BarcaError):
        kernel.run("send")
    assert "cannot be pinned" in refused(kernel.pin, "send")
    assert "unknown option" in refused(kernel.forget, "send", yess=True)


def test_unpinning_does_not_say_that_a_stale_asset_needs_a_refresh(project, kernel):
    project.pipeline(KEYED)
    kernel.get("raw"), kernel.pin("raw", partition="n=2")
    project.edit("TIMEOUT = 10", "TIMEOUT = 20")
    assert kernel.unpin("raw")["warnings"] == []
