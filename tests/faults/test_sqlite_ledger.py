"""What is particular to the SQLite ledger: its migrations, and how much work a look-up takes."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from barca.config import Config
from barca.errors import DamagedLedger
from barca.testing.examples import commit, result
from barca_store_sqlite.ledger import open_ledger
from barca_store_sqlite.migrations import declarations
from barca_store_sqlite.rows import COLUMNS, FORMAT


@pytest.fixture
def format_1(new_project):
    state = new_project.root / ".barca/env/default"
    return shutil.copytree(Path(__file__).with_name("store-format-1"), state) / "ledger.db"


def test_a_new_ledger_is_laid_out_as_a_migrated_one(format_1, new_project, empty_ledger):
    open_ledger(Config(new_project.root), False).close()

    def layout(path):
        with closing(sqlite3.connect(path)) as db:
            columns = 'SELECT name, "notnull", pk FROM pragma_table_info(?)'
            indexes = "SELECT name FROM pragma_index_list(?) ORDER BY name"
            return [db.execute(q, [t]).fetchall() for t in COLUMNS for q in (columns, indexes)]

    assert layout(format_1) == layout(empty_ledger)
    assert len(declarations()) == FORMAT


def test_the_parts_of_runs_that_format_1_could_leave_are_mended(format_1, new_project):
    with closing(sqlite3.connect(format_1)) as db, db:
        db.execute("INSERT INTO runs (run_id, detail) VALUES ('no status', '{}')")
        db.execute("INSERT INTO runs (run_id, status) VALUES ('no start', 'failed')")
    runs = new_project.json("history")["runs"]
    assert [run["status"] for run in runs] == ["success", "success", "failed"]


@pytest.mark.parametrize("name", [b"run_hash", b"meta"])
def test_a_damaged_ledger_is_not_migrated(format_1, new_project, name):
    format_1.write_bytes(broken := format_1.read_bytes().replace(name, name[:-1] + b"x"))
    with pytest.raises(DamagedLedger):
        open_ledger(Config(new_project.root), False)
    assert format_1.read_bytes() == broken


def test_the_newest_results_cost_the_same_however_many_there_are(kernel):
    ledger, costs, statements = kernel.ledger, [], []
    for node, count in ("few", 10), ("many", 1000):
        commit(ledger, results=[result(node, uid=n, cache_key="same") for n in range(count)])
        ledger.results(node, ["same"], most_each=10)  # It is compiled now.
        instructions = []
        ledger.connection.set_progress_handler(lambda seen=instructions: seen.append(1), 1)
        assert len(ledger.results(node, ["same"], most_each=10)) == 10
        ledger.connection.set_progress_handler(None, 1)
        costs.append(len(instructions))
    assert 0 < costs[1] <= costs[0] + 5
    ledger.connection.set_trace_callback(statements.append)
    ledger.results("many", list(map(str, range(3000))), most_each=10)
    assert 0 < len(statements) < 5
