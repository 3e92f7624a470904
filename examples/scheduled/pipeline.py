"""One schedule, on the sensor. Everything below it follows."""

import csv
from pathlib import Path

from barca import Manual, Schedule, asset, sensor, task


@sensor(freshness=Schedule("*/5 * * * * *"))
def inbox() -> dict[str, str]:
    return {path.name: path.read_text() for path in sorted(Path("inbox").glob("*.csv"))}


@asset(inputs={"files": inbox})
def amounts(files: dict[str, str]) -> list[float]:
    rows = [row for text in files.values() for row in csv.DictReader(text.splitlines())]
    return [float(row["amount"]) for row in rows]


@task(inputs={"amounts": amounts})
def announce(amounts: list[float]) -> None:
    print(f"{len(amounts)} orders, {sum(amounts):.2f} in all")


@asset(inputs={"amounts": amounts}, freshness=Manual)
def usual(amounts: list[float]) -> float:
    """Stays as it is until someone refreshes it."""
    return sum(amounts) / len(amounts)


@asset(inputs={"amounts": amounts, "usual": usual})
def unusual(amounts: list[float], usual: float) -> list[float]:
    return [amount for amount in amounts if amount > 3 * usual]
