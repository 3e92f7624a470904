"""examples/elt and examples/training do what their READMEs say, and settle after each change."""

import json
import os
import shutil
import sys
from pathlib import Path

import duckdb
from harness import REPOSITORY


def copy_example(project, name):
    made = shutil.ignore_patterns(".barca", "warehouse.duckdb*", "target", "reports", "out")
    shutil.copytree(REPOSITORY / "examples" / name, project.root, dirs_exist_ok=True, ignore=made)


def ran(project):
    """How many steps of each node a `get` runs. The next one has to run none."""
    steps = project.json("get")["steps"]
    assert project.json("get")["steps_executed"] == 0
    return {
        step["id"].partition(":")[2]: step.get("partitions", {}).get("will_run", 1)
        for step in steps
        if step["status"] in ("ran", "partial")
    }


def test_loading_duckdb_and_running_dbt(project):
    copy_example(project, "elt")
    project.env["PATH"] = f"{Path(sys.prefix, 'dbt/bin')}{os.pathsep}{os.environ['PATH']}"
    project.env["DO_NOT_TRACK"] = "1"
    model = "transform/models/paid_orders.sql"

    def cents(status):
        lines = [
            line.split(",")
            for file in project.root.glob("landing/orders/*.csv")
            for line in file.read_text().splitlines()
        ]
        return sum(int(fields[2]) for fields in lines if fields[3] == status)

    def totals():
        """As the warehouse, the exported reports and the last running total have it."""
        with duckdb.connect(project.root / "warehouse.duckdb", read_only=True) as warehouse:
            (in_table,) = warehouse.execute("select sum(cents) from revenue").fetchone()
        reports = [json.loads(file.read_text()) for file in project.root.glob("reports/*.json")]
        running = project.get("running_total")
        return {in_table, sum(report["cents"] for report in reports), running[max(running)]}

    assert ran(project)["orders"] == 10
    assert totals() == {cents("paid")}

    project.edit("'paid'", "'returned'", model)
    assert "orders" not in ran(project)
    assert totals() == {cents("returned")}

    project.edit("'returned'", "'paid'", model)
    ran(project)
    assert totals() == {cents("paid")}

    late = "landing/orders/2026-02-03.csv"
    project.write(late, project.read(late) + "900,1,500,paid\n")
    assert ran(project) == dict(
        orders=1, dbt_build=1, daily_revenue=10, weekly_average=2, running_total=2, monthly_report=1
    )
    assert totals() == {cents("paid")}


def test_training_sweeping_and_rolling_back(project):
    copy_example(project, "training")

    def files():
        return {file.name: file.read_bytes() for file in project.root.glob("out/*")}

    assert ran(project) == dict(wines=1, model=1, accuracy=1, confusion=1, histogram=3)
    first_run, first = project.json("compare", "model")["results"][0]["run_id"], files()
    assert len(set(first.values())) == 5

    project.env["JOBLIB_MULTIPROCESSING"] = "0"  # Each child would import scikit-learn again.
    project.get("accuracy", "--param", "depth=1")
    trial, served = project.json("compare", "model")["results"]
    assert trial["params"] == {"depth": 1}
    assert trial["notes"]["cross_validated"] < served["notes"]["cross_validated"]
    assert ran(project) == {} and files() == first

    project.edit("depth: int = 4", "depth: int = 1")
    assert ran(project) == dict(model=1, accuracy=1, confusion=1)
    assert files() != first

    project.json("pin", "model", "--at", first_run)
    assert ran(project) == {} and files() == first
    project.run("deploy")
    assert (project.root / "served/model.joblib").read_bytes() == first["model.joblib"]

    project.json("unpin", "model"), project.edit("depth: int = 1", "depth: int = 4")
    assert ran(project) == {} and files() == first
