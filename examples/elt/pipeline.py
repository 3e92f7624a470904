"""Loads a shop's daily files into DuckDB, transforms them with dbt, and reports by day and month."""

import subprocess
from datetime import date
from statistics import mean

import duckdb

from barca import asset, collect, periods, previous, sink, window, within

WAREHOUSE = "warehouse.duckdb"
DAYS = periods("day", start="2026-01-26", end="2026-02-04")
MONTHS = periods("month", start="2026-01-01", end="2026-02-01")


@asset
def customers() -> None:
    with duckdb.connect(WAREHOUSE) as warehouse:
        warehouse.execute("create or replace table customers as from 'landing/customers.csv'")


@asset(partitions={"day": DAYS})
def orders(day: date) -> None:
    """Each day replaces its own rows, so it can run again."""
    with duckdb.connect(WAREHOUSE) as warehouse:
        warehouse.execute(
            "create table if not exists orders"
            " (day date, order_id int, customer_id int, cents int, status text)"
        )
        warehouse.execute("delete from orders where day = ?", [day])
        warehouse.execute(
            "insert into orders select ?, * from read_csv(?)", [day, f"landing/orders/{day}.csv"]
        )


@asset(inputs={"_orders": collect(orders), "_customers": customers})
def dbt_build() -> None:
    """Barca sees which models and tables dbt opens, so nothing has to be declared."""
    subprocess.run(["dbt", "build"], cwd="transform", check=True)


@asset(partitions={"day": DAYS}, inputs={"_built": dbt_build}, cutoff=True)
def daily_revenue(day: date) -> int:
    """With `cutoff`, a day whose figure stays the same reruns nothing below it."""
    with duckdb.connect(WAREHOUSE, read_only=True) as warehouse:
        found = warehouse.execute("select cents from revenue where day = ?", [day]).fetchall()
    return sum(cents for (cents,) in found)


@asset(partitions={"day": DAYS}, inputs={"week": window(daily_revenue, -6, 0)})
def weekly_average(day: date, week: dict[date, int]) -> float:
    return mean(week.values())


@asset(partitions={"day": DAYS}, inputs={"today": daily_revenue, "before": previous()})
def running_total(day: date, today: int, before: int | None) -> int:
    return (before or 0) + today


@sink("reports/monthly.json")
@asset(partitions={"month": MONTHS}, inputs={"days": within(daily_revenue)})
def monthly_report(month: date, days: dict[date, int]) -> dict[str, int]:
    return {"cents": sum(days.values()), "best_day": max(days, key=days.__getitem__).day}
