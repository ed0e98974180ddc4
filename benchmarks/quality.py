"""Held-out quality: beside scikit-learn, under BigQuery's mapping, and within its size limit."""

from typing import Any

import numpy as np
from common import DataSet, data_sets, parser, show
from scoring import alerts
from training import Xgboost, estimator, split_arrays

import rf_sql

BIGQUERY_BYTES = 1_048_576


def held_out(data: DataSet, seed: int, **settings: Any) -> tuple[rf_sql.Model, float, float]:
    """A model from `train` on the table as it is, with its held-out and out-of-bag quality."""
    train, test = data.split(seed)
    task = "classification" if data.is_classification else "regression"
    metric = "accuracy" if data.is_classification else "r2_score"
    model = rf_sql.train(train, data.label, task=task, random_state=seed, classic=True, **settings)
    return model, model.evaluate(test)[metric], model.describe()["oob"][metric]


def beside_sklearn(data: DataSet, repeats: int) -> dict[str, Any]:
    from sklearn import ensemble

    found, numeric = [], data.encoded()
    for seed in range(repeats):
        (X, y), (unseen, truth) = map(numeric.arrays, numeric.split(seed))
        theirs = estimator(ensemble, data, random_state=seed).fit(X, y).predict(unseen)
        found.append((*held_out(data, seed)[1:], data.quality(truth, theirs)))
    test, oob, sklearn = np.mean(found, axis=0)
    return {
        "data": data.name,
        "rf_sql": test,
        "out of bag": oob,
        "sklearn": sklearn,
        "gap": test - sklearn,
    }


def beside_xgboost(data: DataSet, trees: int) -> dict[str, Any]:
    model, local, _ = held_out(data, 0, n_estimators=trees)
    (X, y), (unseen, truth) = split_arrays(data.encoded())
    mapped = data.quality(truth, Xgboost(data, trees, X, y, model.forest.depth).predict(unseen))
    return {"data": data.name, "rf_sql": local, "xgboost": mapped, "gap": mapped - local}


def within_limit(data: DataSet, repeats: int) -> dict[str, Any]:
    whole = np.mean([held_out(data, seed)[1] for seed in range(repeats)])
    fitting = [held_out(data, seed, max_sql_bytes=BIGQUERY_BYTES) for seed in range(repeats)]
    size = max(len(model.to_sql("d.t", "bigquery").encode()) for model, _, _ in fitting)
    return {
        "data": data.name,
        "unrestricted": whole,
        "fitting": np.mean([own[1] for own in fitting]),
        "bytes": size,
    }


def main() -> None:
    arguments, parts = parser(__doc__), ["sklearn", "xgboost", "limit"]
    arguments.add_argument("--parts", nargs="+", choices=parts, default=parts)
    arguments.add_argument("--xgboost-trees", type=int, default=30)
    given = arguments.parse_args()
    sets = [alerts(), *(data_sets(given.folder, given.only) if given.folder else ())]
    if "sklearn" in given.parts:
        found = [beside_sklearn(data, given.repeats) for data in sets]
        show("Default settings, mean over splits", found)
    if "xgboost" in given.parts:
        found = [beside_xgboost(data, given.xgboost_trees) for data in sets]
        show("XGBoost with the mapped options", found)
    if "limit" in given.parts:
        chosen = [data for data in sets if data.name in ("alerts", "adult")]
        found = [within_limit(data, given.repeats) for data in chosen]
        show("Trained to fit a BigQuery query", found)


if __name__ == "__main__":
    main()
