"""Repeats the published results on the alerts data, and prints ours beside them."""

from functools import cache
from typing import Any

import alerts
import numpy as np
import pyarrow as pa
from sklearn.model_selection import GridSearchCV

import rf_sql

LABEL = "incident"
TRAIN, TEST = alerts.split()
Rows = list[dict[str, Any]]

PUBLISHED = {
    "models": {"accuracy": [0.781, 0.844, 0.854], "roc_auc": [0.735, 0.889, 0.902]},
    "one_alert": {"share": [0.632, 0.57]},
    "number_of_trees": {
        "out of bag": [0.737, 0.786, 0.814, 0.841, 0.856, 0.855, 0.858, 0.857],
        "test": [0.778, 0.826, 0.842, 0.848, 0.849, 0.854, 0.854, 0.853],
    },
    "features_per_split": {
        "tree AUC": [0.689, 0.726, 0.742, 0.745],
        "correlation": [0.31, 0.43, 0.50, 0.52],
        "forest AUC": [0.904, 0.902, 0.897, 0.893],
    },
    "leaf_sizes": {
        "training": [1.000, 0.929, 0.902, 0.881, 0.853],
        "test": [0.854, 0.855, 0.854, 0.850, 0.838],
        "AUC": [0.902, 0.906, 0.908, 0.908, 0.908],
        "Brier": [0.108, 0.107, 0.107, 0.108, 0.114],
    },
    "importances": {
        "impurity": [0.285, 0.091, 0.097, 0.109, 0.057, 0.061, 0.059, 0.241],
        "permutation": [0.170, 0.006, 0.011, 0.014, 0.002, -0.001, 0.017, 0.174],
    },
}


@cache
def forest(n_estimators: int = 300, **settings: Any) -> rf_sql.Model:
    return rf_sql.train(TRAIN, LABEL, n_estimators=n_estimators, classic=True, **settings)


def models() -> Rows:
    one_tree: dict[str, Any] = {"n_estimators": 1, "bootstrap": False, "max_features": "all"}
    search = GridSearchCV(
        rf_sql.RandomForestClassifier(**one_tree, random_state=0),
        {"ccp_alpha": np.geomspace(2e-4, 1e-2, 15)},
    ).fit(np.column_stack(TRAIN.drop([LABEL]).columns), TRAIN[LABEL].to_numpy())
    named = {
        "one unpruned tree": forest(**one_tree),
        "one pruned tree": forest(**one_tree, **search.best_params_),
        "random forest": forest(),
    }
    measured = {name: model.evaluate(TEST) for name, model in named.items()}
    return [
        {"model": name} | {key: own[key] for key in ("accuracy", "roc_auc")}
        for name, own in measured.items()
    ]


def one_alert() -> Rows:
    alert = dict(zip(TRAIN.column_names, [1.5, 780, 12, 55, 18, 14, 2, 4], strict=False))
    return [
        {
            "of": "rows in one bootstrap",
            "share": 1 - forest(1).describe()["oob"]["rows"] / len(TRAIN),
        },
        {
            "of": "trees that vote incident",
            "share": forest().votes(pa.Table.from_pylist([alert])).mean(),
        },
    ]


def number_of_trees(counts: tuple[int, ...] = (1, 5, 10, 25, 50, 100, 300, 1000)) -> Rows:
    """Rows that no tree left out are not scored here. The published figures count them as 0."""
    return [
        {
            "trees": n,
            "out of bag": forest(n).describe()["oob"]["accuracy"],
            "test": forest(n).evaluate(TEST)["accuracy"],
        }
        for n in counts
    ]


def features_per_split(n_estimators: int = 300) -> Rows:
    rows = []
    for rule in (1, "sqrt", 4, "all"):
        model = forest(n_estimators, max_features=rule)
        trees = model.diversity(TEST)
        rows.append(
            {
                "max_features": rule,
                "tree AUC": trees["strength"],
                "correlation": trees["correlation"],
                "forest AUC": model.evaluate(TEST)["roc_auc"],
                "variance floor": trees["variance_floor"],
            }
        )
    return rows


def leaf_sizes() -> Rows:
    rows = []
    for size in (1, 5, 10, 20, 50):
        seen, unseen = (forest(min_samples_leaf=size).evaluate(data) for data in (TRAIN, TEST))
        scores = {
            "test": unseen["accuracy"],
            "AUC": unseen["roc_auc"],
            "Brier": unseen["brier_score"],
        }
        rows.append({"min_samples_leaf": size, "training": seen["accuracy"]} | scores)
    return rows


def importances() -> Rows:
    shuffled = forest().permutation_importance(TEST, repeats=10)["features"]
    lost = {own["name"]: own["importance"] for own in shuffled}
    return [
        {
            "feature": own["name"],
            "impurity": own["impurity_importance"],
            "permutation": lost[own["name"]],
        }
        for own in forest().describe()["features"]
    ]


def main() -> None:
    print("Each figure is this library's, with the published one in brackets.")
    for table in (models, one_alert, number_of_trees, features_per_split, leaf_sizes, importances):
        rows, published = table(), PUBLISHED[table.__name__]
        print("\n" + "".join(f"{name:<26}" for name in rows[0]).rstrip())
        for i, row in enumerate(rows):
            cells = (
                (f"{value:.3f}" if isinstance(value, float) else str(value))
                + (f" ({published[name][i]:.3f})" if name in published else "")
                for name, value in row.items()
            )
            print("".join(f"{cell:<26}" for cell in cells).rstrip())


if __name__ == "__main__":
    main()
