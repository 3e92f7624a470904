"""Sums the orders for each region, in parallel, and then across regions."""

from collections import Counter

from orders import orders

from barca import asset, collect, partitions, task


@asset(inputs={"rows": orders}, partitions={"region": partitions(["amer", "emea", "apac"])})
def regional(region: str, rows: list[dict]) -> dict:
    by_product = Counter()
    for row in rows:
        if row["region"] == region:
            by_product[row["product"]] += row["amount"]
    best = max(by_product, key=by_product.get, default=None)
    return {"region": region, "revenue": round(by_product.total(), 2), "best_product": best}


@asset(inputs={"regions": collect(regional)})
def summary(regions: list[dict]) -> dict:
    return {"revenue": round(sum(r["revenue"] for r in regions), 2), "regions": regions}


@task(inputs={"summary": summary})
def announce(summary: dict) -> None:
    print(f"Revenue so far: {summary['revenue']:,.2f}")
