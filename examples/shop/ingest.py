"""Reads the shop's exports."""

import csv
from pathlib import Path

from barca import Schedule, asset, sensor

MIN_QUANTITY = 1


def read_csv(name):
    with open(f"data/{name}.csv", newline="") as file:
        return list(csv.DictReader(file))


@sensor(freshness=Schedule("*/5 * * * *"), description="Notices a new export of orders.")
def order_feed():
    # A real shop would ask its database for the newest order.
    return Path("data/orders.csv").stat().st_size


@asset(inputs={"_feed": order_feed}, description="Orders as the shop exported them.")
def raw_orders(_feed):
    rows = read_csv("orders")
    print(f"read {len(rows)} orders")
    return rows


@asset(description="The catalogue, by SKU.")
def products():
    return {row["sku"]: row for row in read_csv("products")}


@asset(
    name="orders",
    inputs={"rows": raw_orders, "catalogue": products},
    description="Valid orders, with their category and amount.",
    tags={"team": "data"},
)
def orders(rows, catalogue):
    valid = [row for row in rows if int(row["quantity"]) >= MIN_QUANTITY]
    print(f"dropped {len(rows) - len(valid)} empty orders")
    return [
        {
            **row,
            "quantity": int(row["quantity"]),
            "category": catalogue[row["sku"]]["category"],
            "amount": int(row["quantity"]) * float(catalogue[row["sku"]]["price"]),
        }
        for row in valid
    ]
