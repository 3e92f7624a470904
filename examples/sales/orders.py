"""Reads the orders. Barca sees the file being read, so editing it is enough to rerun this."""

import csv

from barca import asset

MIN_QUANTITY = 1


@asset
def orders() -> list[dict]:
    with open("orders.csv", newline="", encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if int(row["quantity"]) >= MIN_QUANTITY]
    return [{**row, "amount": int(row["quantity"]) * float(row["unit_price"])} for row in rows]
