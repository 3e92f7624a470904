"""A database server makes a snapshot, with or without a watch on system calls."""

import pytest


@pytest.mark.parametrize("system_calls", ["on", "off"])
def test_a_query_to_postgres_makes_a_snapshot(project, postgres, system_calls):
    project.pipeline(f"""
        import psycopg
        @asset
        def out():
            with psycopg.connect("{postgres.url.replace("127.0.0.1", "localhost")}") as connection:
                return connection.execute("select 1").fetchone()[0]
    """)
    project.env["BARCA_SYSTEM_CALLS"] = system_calls
    assert project.get("out") == 1
    assert project.json("status")["nodes"][0]["snapshot_of"] == ["localhost"]
