"""Trains a classifier of wines, draws how well it does, and deploys its model file."""

import shutil
from pathlib import Path

import joblib
import matplotlib.pyplot as plt
import pandas as pd
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import ConfusionMatrixDisplay
from sklearn.model_selection import cross_val_score, train_test_split

import barca
from barca import asset, partitions, task

OUT = Path("out")
TEST_SHARE = 0.4


@asset
def wines() -> pd.DataFrame:
    table = load_wine(as_frame=True).frame
    _, test = train_test_split(table.index, test_size=TEST_SHARE, random_state=0)
    return table.assign(is_test=table.index.isin(test))


def features_and_labels(wines: pd.DataFrame, is_test: bool) -> tuple[pd.DataFrame, pd.Series]:
    rows = wines[wines.is_test == is_test]
    return rows.drop(columns=["target", "is_test"]), rows.target


@asset(inputs={"wines": wines}, params=["depth"])
def model(wines: pd.DataFrame, depth: int = 4) -> Path:
    """The value names the file, which makes the file a part of the result."""
    features, labels = features_and_labels(wines, is_test=False)
    forest = RandomForestClassifier(n_estimators=20, max_depth=depth, random_state=0)
    scores = cross_val_score(forest, features, labels, cv=3, n_jobs=2)
    barca.context().note(cross_validated=round(float(scores.mean()), 3))
    OUT.mkdir(exist_ok=True)
    joblib.dump(forest.fit(features, labels), OUT / "model.joblib")
    return OUT / "model.joblib"


@asset(inputs={"model": model, "wines": wines})
def accuracy(model: Path, wines: pd.DataFrame) -> float:
    return round(float(joblib.load(model).score(*features_and_labels(wines, is_test=True))), 3)


@asset(inputs={"model": model, "wines": wines})
def confusion(model: Path, wines: pd.DataFrame) -> Path:
    features, labels = features_and_labels(wines, is_test=True)
    ConfusionMatrixDisplay.from_estimator(joblib.load(model), features, labels)
    plt.savefig(OUT / "confusion.png")
    return OUT / "confusion.png"


@asset(inputs={"wines": wines}, partitions={"feature": partitions(["alcohol", "hue", "proline"])})
def histogram(feature: str, wines: pd.DataFrame) -> Path:
    """No figure is closed here, and yet each key draws on an empty one."""
    plt.hist([group[feature] for _, group in wines.groupby("target")], stacked=True)
    plt.title(feature)
    OUT.mkdir(exist_ok=True)
    plt.savefig(OUT / f"{feature}.png")
    return OUT / f"{feature}.png"


@task(inputs={"model": model})
def deploy(model: Path) -> None:
    Path("served").mkdir(exist_ok=True)
    shutil.copy(model, "served/model.joblib")
