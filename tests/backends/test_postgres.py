import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import psycopg
import pytest
from backends.services import DEAD_PORT, PASSWORD, free_port, listens
from harness import eventually, is_running

from barca import Kernel, testing
from barca.config import Config
from barca.errors import StorageError, UsageError
from barca_store_postgres.ledger import open_ledger

# `witness` names its own folder, so it would differ between two checkouts.
SHARED = """
from barca import asset

@asset
def small(): return 2

@asset(inputs={"small": small})
def large(small): return list(range(5000 * small))
"""


@pytest.fixture
def team(new_project, postgres_settings):
    new_project.write("barca.toml", f'store = "postgres"\n{postgres_settings}')
    return new_project


class TestLedger(testing.SharedLedgerContract):
    @pytest.fixture
    def open_ledger(self, team):
        return partial(open_ledger, Config(team.root), True)


def test_looking_creates_nothing_and_many_may_create_at_once(team):
    config = Config(team.root)
    assert open_ledger(config, create=False) is None
    with ThreadPoolExecutor(8) as threads:
        ledgers = list(threads.map(open_ledger, [config] * 8, [True] * 8))
    assert len({ledger.salt for ledger in ledgers}) == 1
    for ledger in ledgers:
        ledger.close()


def test_environments_share_neither_results_nor_leases(team):
    names = ["default", "prod", "Prod", "x" * 80 + "a", "x" * 80 + "b"]
    ledgers = [open_ledger(Config(team.root, name), True) for name in names]
    assert len({ledger.salt for ledger in ledgers}) == len(names)
    assert [ledger.acquire(["name"]) for ledger in ledgers] == [[True]] * len(names)
    for ledger in ledgers:
        ledger.close()


def test_a_newer_format_is_refused(team):
    with closing(open_ledger(Config(team.root), True)) as ledger:
        ledger.connection.execute("INSERT INTO barca_migrations VALUES ('9999_future')")
    with pytest.raises(StorageError, match="Upgrade Barca"):
        open_ledger(Config(team.root), True)


def test_with_local_artifacts_a_colleague_recomputes_only_large_values(team, colleague):
    colleague.write("barca.toml", team.read("barca.toml"))
    executed = []
    for project in (team, colleague, team, colleague):
        project.write("pipeline.py", SHARED)
        executed.append(project.json("get", "large")["steps_executed"])
    assert executed == [2, 1, 0, 0]


def test_it_is_chosen_by_flag_or_variable(new_project, postgres):
    new_project.write("pipeline.py", SHARED)
    new_project.env.update(BARCA_POSTGRES_URL=postgres.url, BARCA_POSTGRES_SCHEMA="by_variable")
    assert new_project.json("get", "small", "--store", "postgres")["steps_executed"] == 1
    new_project.env["BARCA_STORE"] = "postgres"
    assert new_project.json("get", "small")["steps_executed"] == 0
    assert not list(new_project.root.rglob("ledger.db"))


def test_maintenance_works_on_it(team, tmp_path):
    team.write("pipeline.py", SHARED)
    team.get("large")
    team.edit("return 2", "return 3")
    team.get("large")
    team.barca("backup", tmp_path / "backup")
    team.barca("gc")
    team.barca("doctor")
    team.barca("restore", tmp_path / "backup", "--env", "copy")
    assert team.json("get", "large", "--env", "copy")["steps_executed"] == 0


def test_an_outage_gives_one_error_and_loses_no_result(team, postgres):
    team.pipeline("""
        @asset
        def first(): called("first"); return 1
        @asset(inputs={"first": first})
        def second(first): wait_for("go"); return first + 1
    """)
    with Kernel(team.root) as kernel:
        running = team.start("get", "second", "--json")
        eventually(lambda: kernel.ledger.has_results("pipeline.py:first"))
        postgres.crash()
        try:
            team.write("go", "")
            (line,) = running.communicate(timeout=60)[1].splitlines()
        finally:
            postgres.start()
        assert running.returncode == 3
        assert f"at 127.0.0.1:{postgres.port}" in json.loads(line)["error"]
        assert kernel.get("second") == 2  # A kernel that stayed up connects again.
    assert team.calls() == ["first"]


@pytest.mark.parametrize("meanwhile", ["time.sleep(60)", "print(end='.', flush=True)"])
def test_a_task_is_stopped_when_its_lease_is_lost(team, postgres, meanwhile):
    team.pipeline(f"""
        import os, time
        @task
        def send():
            called(os.getpid())
            while True:
                {meanwhile}
                time.sleep(0.001)
    """)
    running = team.start("run", "send", "--json")
    (worker,) = eventually(team.calls)
    with psycopg.connect(postgres.url) as admin:
        admin.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'barca'"
        )
    error = running.communicate(timeout=30)[1].splitlines()[-1]
    assert running.returncode == 3
    assert "PostgreSQL" in json.loads(error)["error"]
    assert not is_running(worker)


@pytest.mark.parametrize("pool", ["transaction", "full_transaction", "statement"])
def test_a_pooler_that_shares_sessions_is_named_and_left_as_it_was(
    team, pgbouncer, monkeypatch, pool
):
    monkeypatch.setenv("BARCA_POSTGRES_URL", pgbouncer.url(pool))
    with pytest.raises(StorageError, match="pooler in transaction") as failure:
        open_ledger(Config(team.root), True)
    assert "pool_mode" in failure.value.remediation
    with psycopg.connect(pgbouncer.url(pool), autocommit=True) as neighbour:
        assert "public" in neighbour.execute("SHOW search_path").fetchone()[0]


@pytest.mark.parametrize("pool", ["session", "full_session"])
def test_a_pooler_in_session_mode_works(team, pgbouncer, monkeypatch, pool):
    monkeypatch.setenv("BARCA_POSTGRES_URL", pgbouncer.url(pool))
    with closing(open_ledger(Config(team.root), True)) as ledger:
        assert ledger.acquire(["name"]) == [True]
        assert ledger.is_attached()


def database_in(encoding, postgres):
    with psycopg.connect(postgres.url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {encoding} ENCODING '{encoding}' TEMPLATE template0")
    return f"{postgres.url.rpartition('/')[0]}/{encoding}"


def test_a_database_that_cannot_hold_all_text_is_refused_before_anything_runs(team, postgres):
    team.pipeline("@task\ndef send(): called('send'); print('5 €')")
    team.env["BARCA_POSTGRES_URL"] = database_in("latin1", postgres)
    error = team.error("run", "send", code=3)
    assert "LATIN1" in error and "UTF8" in error
    assert team.calls() == []
    team.env["BARCA_POSTGRES_URL"] = database_in("sql_ascii", postgres)
    team.run("send")
    assert "5 €" in team.barca("logs", "--pretty").stdout


def test_it_does_not_use_up_the_servers_locks(team):
    with closing(open_ledger(Config(team.root), True)) as ledger:
        with pytest.raises(StorageError, match="max_locks_per_transaction"):
            ledger.acquire(list(map(str, range(100_000))))
        assert ledger.acquire(["0"]) == [True]


def test_a_run_whose_session_was_ended_records_nothing_without_its_leases(team, postgres):
    with closing(open_ledger(Config(team.root), True)) as ledger:
        assert ledger.acquire(["name"]) == [True]
        ((session,),) = ledger.query("SELECT pg_backend_pid()")
        with psycopg.connect(postgres.url) as admin:
            admin.execute("SELECT pg_terminate_backend(%s)", [session])
        eventually(lambda: not ledger.is_attached())
        with pytest.raises(StorageError, match="administrator command"):
            ledger.revision()
        with pytest.raises(StorageError, match="administrator command"):
            ledger.acquire(["other"])
        ledger.release(["name"])


@pytest.mark.parametrize(
    ("url", "kind", "says"),
    [
        ("", UsageError, "has no url"),
        ("postgresql://barca:{password}@127.0.0.1:{closed}/x", StorageError, "127.0.0.1"),
        ("postgresql://barca:{password}x@127.0.0.1:{port}/postgres", StorageError, "authentic"),
        ("postgresql://barca:{password}@127.0.0.1:{port}/absent", StorageError, "absent"),
        ("postgresql://barca:{password}%zz@127.0.0.1:{port}/x", UsageError, "connection string"),
        ("postgresql://barca:a@{password}@127.0.0.1:{port}/x", UsageError, "connection string"),
    ],
)
def test_errors_name_the_cause_but_not_the_password(
    tmp_path, postgres, monkeypatch, url, kind, says
):
    url = url.format(password=PASSWORD, port=postgres.port, closed=DEAD_PORT)
    monkeypatch.setenv("BARCA_POSTGRES_URL", url)
    with pytest.raises(kind, match=says) as failure:
        open_ledger(Config(tmp_path), True)
    assert PASSWORD not in str(failure.getrepr(style="native"))


def test_two_servers_never_fire_one_tick_twice(team, colleague, tmp_path):
    fired = tmp_path / "fired"
    colleague.write("barca.toml", team.read("barca.toml"))
    servers = []
    for project in (team, colleague):
        project.write("pipeline.py", f"""
            from barca import Schedule, task

            @task(freshness=Schedule("* * * * * *"))
            def beat():
                with open({str(fired)!r}, "a") as file:
                    file.write(".")
        """)  # fmt: skip
        servers.append(project.start("serve", "--port", port := free_port()))
        eventually(partial(listens, port))
    with Kernel(team.root) as kernel:
        before = kernel.ledger.count_runs()
        eventually(lambda: kernel.ledger.count_runs() >= before + 4)
        for server in servers:
            server.terminate()
            server.wait(30)
        runs = kernel.ledger.runs()
    ticks = [run.detail["scheduled_at"] for run in runs]
    assert len(ticks) == len(set(ticks)) >= len(fired.read_text()) > 0
