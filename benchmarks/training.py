"""Times training and native prediction beside scikit-learn, intelex, YDF and XGBoost's forest mode.

Every library gets the same arrays, 100 full trees, the same features per split and every core.
"""

import multiprocessing
import pickle
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from common import DataSet, added_megabytes, data_sets, parser, race, show
from scipy.stats import gmean

PREDICTED_ROWS = 100_000


def estimator(module: Any, data: DataSet, family: str = "RandomForest", **settings: Any) -> Any:
    kind = getattr(module, family + ("Classifier" if data.is_classification else "Regressor"))
    return kind(**{"n_jobs": -1, "random_state": 0} | settings)


def per_split(data: DataSet) -> int:
    n_features = data.frame.shape[1] - 1
    return int(n_features**0.5) if data.is_classification else n_features


def ours(data: DataSet, trees: int, X: np.ndarray, y: np.ndarray) -> Any:
    import rf_sql

    return estimator(rf_sql, data, n_estimators=trees).fit(X, y)


def scikit_learn(data: DataSet, trees: int, X: np.ndarray, y: np.ndarray) -> Any:
    from sklearn import ensemble

    return estimator(ensemble, data, n_estimators=trees).fit(X, y)


def intelex(data: DataSet, trees: int, X: np.ndarray, y: np.ndarray) -> Any:
    from sklearnex import ensemble

    return estimator(ensemble, data, n_estimators=trees).fit(X, y)


class Ydf:
    def __init__(self, data: DataSet, trees: int, X: np.ndarray, y: np.ndarray) -> None:
        import ydf

        ydf.verbose(0)
        self.model = ydf.RandomForestLearner(
            label="y",
            task=ydf.Task.CLASSIFICATION if data.is_classification else ydf.Task.REGRESSION,
            num_trees=trees,
            max_depth=-1,
            min_examples=1,
            num_candidate_attributes=per_split(data),
            compute_oob_performances=False,
        ).train({"x": X, "y": y})
        self._predict = self.model.predict_class if data.is_classification else self.model.predict
        self._kind = int if data.is_classification else float

    def predict(self, rows: np.ndarray) -> np.ndarray:
        try:
            return self._predict({"x": rows}).astype(self._kind)
        except ValueError:  # its fast engine refuses large trees
            return self._predict({"x": rows}, use_slow_engine=True).astype(self._kind)


class Xgboost:
    """Forest mode, with the options that rf_sql gives BigQuery."""

    def __init__(
        self, data: DataSet, trees: int, X: np.ndarray, y: np.ndarray, depth: int = 30
    ) -> None:
        import xgboost

        from rf_sql.bigquery.mapping import Shape, to_options
        from rf_sql.parameters import Parameters

        n_classes = int(y.max()) + 1 if data.is_classification else 0
        task = "classification" if n_classes else "regression"
        shape = Shape(task, X.shape[1], n_classes, depth=depth)
        options, _ = to_options(Parameters(trees), shape)
        settings = {
            "num_parallel_tree": options["NUM_PARALLEL_TREE"],
            "colsample_bynode": options["COLSAMPLE_BYNODE"],
            "subsample": options["SUBSAMPLE"],
            "min_child_weight": options["MIN_TREE_CHILD_WEIGHT"],
            "lambda": options["L2_REG"],
            "max_depth": depth,
            "eta": 1,
            "tree_method": "hist",
            "base_score": 0.5,
        }
        settings |= {"objective": "multi:softmax", "num_class": n_classes} if n_classes else {}
        self.predict = xgboost.train(settings, xgboost.DMatrix(X, y), 1).inplace_predict


LIBRARIES: dict[str, Callable[..., Any]] = {
    "rf_sql": ours,
    "sklearn": scikit_learn,
    "intelex": intelex,
    "ydf": Ydf,
    "xgboost": Xgboost,
}


def split_arrays(data: DataSet, seed: int = 0) -> list[tuple[np.ndarray, np.ndarray]]:
    """Missing values are filled in, since intelex would hand them over to scikit-learn."""
    y = data.frame[data.label]
    if data.is_classification:
        y = np.unique(y, return_inverse=True)[1]
    filled = data._replace(frame=data.frame.fillna(-1).assign(**{data.label: y}))
    return [filled.arrays(rows) for rows in filled.split(seed)]


def peak_memory(library: str, data: DataSet, trees: int) -> float:
    (X, y), _ = split_arrays(data)
    LIBRARIES[library](data, 2, X[:3000], y[:3000])
    return added_megabytes(partial(LIBRARIES[library], data, trees, X, y))


def compare(data: DataSet, libraries: list[str], trees: int, repeats: int) -> list[dict[str, Any]]:
    (X, y), (unseen, truth) = split_arrays(data)
    n_predicted = min(PREDICTED_ROWS, 10**8 // X.shape[1])
    many = unseen[np.random.default_rng(0).integers(0, len(unseen), n_predicted)]
    fitted: dict[str, Any] = {}

    def fit(library: str) -> None:
        fitted.pop(library, None)
        fitted[library] = LIBRARIES[library](data, trees, X, y)

    training = race({library: partial(fit, library) for library in libraries}, repeats)
    predicting = race(
        {library: partial(fitted[library].predict, many) for library in libraries}, repeats
    )
    rows = []
    for library in libraries:
        row = {
            "data": data.name,
            "library": library,
            "train s": training[library],
            "predict s": predicting[library],
        }
        row["quality"] = data.quality(truth, fitted[library].predict(unseen))
        if training[library] < 15 or library in ("rf_sql", "sklearn"):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                row["peak MB"] = fresh.submit(peak_memory, library, data, trees).result()
        rows.append(row | {"file MB": file_megabytes(library, fitted.pop(library))})
    return rows


def file_megabytes(library: str, fitted: Any) -> float | None:
    if library != "rf_sql":
        return len(pickle.dumps(fitted)) / 1e6 if library == "sklearn" else None
    with tempfile.TemporaryDirectory() as folder:
        fitted.model_.save(path := Path(folder, "model.forest"))
        return path.stat().st_size / 1e6


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument(
        "--peers", nargs="+", choices=list(LIBRARIES)[1:], default=list(LIBRARIES)[1:]
    )
    arguments.add_argument("--trees", type=int, default=100)
    given = arguments.parse_args()
    ratios = []
    for data in data_sets(given.folder, given.only):
        table = show(
            data.name, compare(data.encoded(), ["rf_sql", *given.peers], given.trees, given.repeats)
        )
        table, row = table.set_index("library"), {"data": data.name}
        for measure in ("train", "predict"):
            against = table[f"{measure} s"][1:] / table[f"{measure} s"]["rf_sql"]
            row |= {
                f"{measure} x fastest": against.min(),
                f"{measure} x sklearn": against.get("sklearn"),
            }
        ratios.append(row)
    means = {name: gmean([row[name] or np.nan for row in ratios]) for name in list(ratios[0])[1:]}
    show("How many times faster rf_sql is", [*ratios, {"data": "geometric mean"} | means])


if __name__ == "__main__":
    main()
