"""Sales by day and region, and the report that goes out each morning."""

import json
from collections import Counter
from datetime import date
from pathlib import Path

from ingest import orders

from barca import Schedule, asset, collect, partitions, task


@asset(
    inputs={"rows": orders},
    partitions={
        "region": partitions(["north", "south", "west"]),
        "day": partitions([date(2026, 3, day) for day in range(1, 8)]),
    },
    description="Revenue of one region on one day.",
)
def daily_sales(rows, region, day):
    amounts = [row["amount"] for row in rows if (row["region"], row["day"]) == (region, str(day))]
    return {"region": region, "day": str(day), "orders": len(amounts), "revenue": sum(amounts)}


@asset(inputs={"days": collect(daily_sales)}, description="The week's revenue by region.")
def weekly_revenue(days):
    totals = Counter()
    for day in days:
        totals[day["region"]] += day["revenue"]
    return [{"region": region, "revenue": total} for region, total in totals.most_common()]


@task(
    inputs={"revenue": weekly_revenue},
    freshness=Schedule("0 7 * * *"),
    description="Writes the morning report.",
)
def send_report(revenue):
    Path("out").mkdir(exist_ok=True)
    Path("out/report.json").write_text(json.dumps(revenue, indent=2))
    print(f"the best region is {revenue[0]['region']}")
