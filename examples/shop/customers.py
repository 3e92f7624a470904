"""Scores customers with a model that is retrained only on request."""

from collections import Counter
from statistics import mean, stdev

from ingest import orders

from barca import Manual, asset, task


@asset(inputs={"rows": orders}, description="What each customer has spent.")
def customer_spend(rows):
    spend = Counter()
    for row in rows:
        spend[row["customer"]] += row["amount"]
    return dict(spend)


@asset(
    inputs={"spend": customer_spend},
    freshness=Manual,
    description="What a typical customer spends. Refresh it to retrain.",
    tags={"team": "growth"},
)
def churn_model(spend):
    print(f"trained on {len(spend)} customers")
    return {"mean": mean(spend.values()), "deviation": stdev(spend.values())}


@asset(
    inputs={"spend": customer_spend, "model": churn_model},
    description="How far below typical each customer's spending is.",
)
def churn_scores(spend, model):
    return [
        {"customer": customer, "risk": round((model["mean"] - total) / model["deviation"], 2)}
        for customer, total in sorted(spend.items())
    ]


@task(inputs={"scores": churn_scores}, description="Offers a voucher to those at risk.")
def send_vouchers(scores):
    for score in scores:
        if score["risk"] > 0.8:
            print(f"voucher for {score['customer']}")
