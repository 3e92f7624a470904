"""Compares what is in the warehouse with what sells."""

from collections import Counter

from ingest import orders, read_csv

from barca import Manual, Schedule, asset, task


@asset(freshness=Schedule("0 * * * *"), description="Units in the warehouse, by SKU.")
def stock_levels():
    return {row["sku"]: int(row["units"]) for row in read_csv("stock")}


@asset(inputs={"rows": orders}, description="Units sold this week, by SKU.")
def units_sold(rows):
    sold = Counter()
    for row in rows:
        sold[row["sku"]] += row["quantity"]
    return dict(sold)


@asset(
    inputs={"stock": stock_levels, "sold": units_sold},
    description="Products that will not last another week.",
)
def low_stock(stock, sold):
    return [
        {"sku": sku, "in_stock": units, "sold": sold[sku]}
        for sku, units in stock.items()
        if units < sold.get(sku, 0)
    ]


@task(inputs={"low": low_stock}, freshness=Manual, description="Orders more from the supplier.")
def reorder(low):
    for product in low:
        print(f"ordering {2 * product['sold']} of {product['sku']}")
