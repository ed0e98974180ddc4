"""Compares what `train` gives with no flags with scikit-learn's default forest and with LightGBM.

The loss is the held-out Brier score or squared error, as the mean of several splits. Our time is
all of `train` on a data frame, and the others' is one fit on encoded columns.
"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from common import DataSet, data_sets, parser, show
from scipy.stats import gmean
from sklearn import ensemble, metrics

import rf_sql


def timed(run: Callable[[], Any]) -> tuple[Any, float]:
    started = time.perf_counter()
    return run(), time.perf_counter() - started


def loss_of(fitted: Any, data: DataSet, rows: pd.DataFrame) -> float:
    X, y = data.arrays(rows)
    if not data.is_classification:
        return metrics.mean_squared_error(y, fitted.predict(X))
    return metrics.brier_score_loss(y, fitted.predict_proba(X), labels=fitted.classes_)


def one_split(data: DataSet, seed: int) -> dict[str, Any]:
    kind, task = (
        ("Classifier", "classification") if data.is_classification else ("Regressor", "regression")
    )
    (train, test), encoded = data.split(seed), data.encoded()
    ours, seconds = timed(lambda: rf_sql.train(train, data.label, task=task))
    found = ours.evaluate(test)
    (X, y), held = encoded.arrays(encoded.split(seed)[0]), encoded.split(seed)[1]
    forest = getattr(ensemble, f"RandomForest{kind}")(n_jobs=-1, random_state=0)
    _, their_seconds = timed(lambda: forest.fit(X, y))
    boosted = getattr(lightgbm, f"LGBM{kind}")(verbose=-1).fit(X, y)
    return {
        "ours": found["brier_score" if data.is_classification else "mean_squared_error"],
        "sklearn": loss_of(forest, encoded, held),
        "lightgbm": loss_of(boosted, encoded, held),
        "auc": found.get("roc_auc") or np.nan,
        "nodes": ours.forest.n_nodes,
        "their nodes": sum(tree.tree_.node_count for tree in forest),
        "seconds": seconds,
        "their seconds": their_seconds,
        "chosen": "/".join(map(str, ours.describe()["chosen"].values())),
    }


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("more", nargs="*", type=Path, help="further folders")
    arguments.add_argument("--exclude", nargs="+", default=[], metavar="COLUMN", help="known leaks")
    arguments.add_argument("--skip", nargs="+", default=[], metavar="NAME", help="data sets")
    given, rows = arguments.parse_args(), []
    for folder in [given.folder, *given.more]:
        for data in data_sets(folder, given.only):
            if data.name in given.skip:
                continue
            data = data._replace(frame=data.frame.drop(columns=given.exclude, errors="ignore"))
            rf_sql.train(data.frame.sample(200), data.label, n_estimators=2)  # loads the kernels
            splits = pd.DataFrame([one_split(data, seed) for seed in range(given.repeats)])
            mean = splits.mean(numeric_only=True)
            rows.append(
                {
                    "data": data.name,
                    "loss / sklearn": mean["ours"] / mean["sklearn"],
                    "lightgbm / sklearn": mean["lightgbm"] / mean["sklearn"],
                    "x fewer nodes": mean["their nodes"] / mean["nodes"],
                    "x faster": splits["their seconds"].median() / splits["seconds"].median(),
                    "seconds": splits["seconds"].median(),
                    "auc": mean["auc"],
                    "features/leaf": " ".join(splits["chosen"]),
                }
            )
    table = show("train with no flags", rows)
    show("Geometric means", [table.iloc[:, 1:5].agg(gmean).to_dict()])


if __name__ == "__main__":
    main()
