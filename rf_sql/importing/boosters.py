"""Reads XGBoost and LightGBM models: estimators, boosters and saved files."""

import json
import re
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax
from treelite import frontend

from rf_sql.errors import RfSqlError, log
from rf_sql.forest.arrays import Array
from rf_sql.importing.foreign import Foreign, float32_cuts
from rf_sql.importing.treelite_models import classes_of, read_treelite

_NEAR_ZERO = float(np.float32(1e-35))  # LightGBM reads anything smaller as 0


def load_booster(path: Path) -> Any:
    """The model in a file that either library saved."""
    with path.open("rb") as file:
        start = file.read(5)
    name = "lightgbm" if start.rstrip() == b"tree" else "xgboost"
    if name == "xgboost" and not start.lstrip().startswith(b"{"):
        raise RfSqlError(
            f"{str(path)!r} is no model that rf_sql can import. Give a file from XGBoost's "
            "save_model (.json or .ubj) or LightGBM's, a pickle, or a BigQuery export's folder."
        )
    try:
        library = import_module(name)
    except ImportError as error:
        raise RfSqlError(f"Reading this file needs {name}: pip install {name}") from error
    try:
        if name == "lightgbm":
            return library.Booster(model_str=path.read_text(encoding="utf-8"))
        booster = library.Booster(model_file=bytearray(path.read_bytes()))
    except Exception as error:  # each library has errors of its own
        reason = str(error).partition("\n")[0]
        raise RfSqlError(f"{name} cannot read {str(path)!r}: {reason}") from error
    return _up_to_best(booster) if booster.attr("scikit_learn") else booster


def _up_to_best(booster: Any) -> Any:
    """XGBoost's estimators stop at the best round, and its bare boosters do not."""
    best = booster.attr("best_iteration")
    return booster if best is None else booster[: int(best) + 1]


def read_xgboost(fitted: Any) -> Foreign:
    import xgboost

    estimator = None if isinstance(fitted, xgboost.Booster) else fitted
    if callable(getattr(estimator, "objective", None)):
        raise RfSqlError("Cannot import a model with a custom objective.")
    whole = estimator.get_booster() if estimator else fitted
    learner = json.loads(whole.save_config())["learner"]
    if learner["gradient_booster"]["name"] == "gblinear":
        raise RfSqlError("Cannot import the booster gblinear, which has no trees.")
    booster, objective = _up_to_best(whole) if estimator else whole, learner["objective"]["name"]
    document = json.loads(booster.save_raw("json"))
    trees_part = document["learner"]["gradient_booster"]
    trees_part.get("gbtree", trees_part)["model"].pop("cats", None)  # treelite refuses their names
    parse = partial(frontend.from_xgboost_json, json.dumps(document))
    trees, head = read_treelite(parse, objective, partial(float32_cuts, strict=True))
    missing, n_columns = getattr(estimator, "missing", np.nan), booster.num_features()
    blanks = {}
    if not np.isnan(missing):
        below, high = (
            float32_cuts(np.array([missing], np.float32), strict=own)[0] for own in (True, False)
        )
        blanks = dict.fromkeys(range(n_columns), (float(np.nextafter(below, np.inf)), float(high)))

    def predict(X: Any) -> Array:
        rows = xgboost.DMatrix(X, missing=missing, enable_categorical=True)
        is_bare = objective == "multi:softmax"  # it would give only the class
        found: Array = booster.predict(rows, output_margin=is_bare, validate_features=False)
        return softmax(found, axis=1) if is_bare else found

    return Foreign(
        trees,
        head,
        classes_of(estimator, head, objective),
        whole.feature_names,
        n_columns,
        predict,
        tolerance=2e-5,  # it sums in float32
        categories=_xgboost_categories(whole),
        blanks=blanks,
        sparse_zero_is_missing=True,
    )


def _xgboost_categories(booster: Any) -> dict[int, list[Any]]:
    if "c" not in (booster.feature_types or ()):
        return {}
    if not hasattr(booster, "get_categories"):
        raise RfSqlError("Importing XGBoost's native categories needs XGBoost 3.1 or later.")
    stored = booster.get_categories(export_to_arrow=True)
    pairs = [] if stored.empty() else stored.to_arrow()
    if not pairs:
        log.warning("This model stores no names for its categories, so it reads their codes.")
    return {i: own.to_pylist() for i, (_, own) in enumerate(pairs) if own is not None}


def read_lightgbm(fitted: Any) -> Foreign:
    estimator = None if hasattr(fitted, "model_to_string") else fitted
    booster = estimator.booster_ if estimator else fitted
    text = booster.model_to_string()

    def lines(key: str) -> list[str]:
        return re.findall(f"(?m)^{key}=(.*)$", text)

    objective = (lines("objective") or ["custom"])[0]
    if objective == "custom":
        raise RfSqlError("Cannot import a model with a custom objective.")
    if "1" in lines("is_linear"):
        raise RfSqlError("Cannot import trees with linear leaves (linear_tree).")

    def to_cuts(thresholds: Array) -> Array:
        return np.where(thresholds == -_NEAR_ZERO, np.nextafter(-_NEAR_ZERO, -1), thresholds)

    # treelite keeps a split's side for missing values only if they are NaN, so it is told they are.
    as_nan = re.sub(
        "(?m)(?<=^decision_type=).*",
        lambda line: re.sub(r"\b[46]\b", lambda kind: str(int(kind[0]) + 4), line[0]),
        re.sub("(?m)^tree_sizes=.*\n", "", text),
    )
    parse = partial(frontend.from_lightgbm, type(booster)(model_str=as_nan))
    trees, head = read_treelite(parse, objective, to_cuts)
    column, kind = (
        np.array(" ".join(lines(key)).split(), int) for key in ("split_feature", "decision_type")
    )
    zero_is_missing = np.isin(kind, (4, 6))
    names = booster.feature_name()
    return Foreign(
        trees,
        head,
        classes_of(estimator, head, objective),
        None if names == [f"Column_{i}" for i in range(len(names))] else names,
        len(names),
        booster.predict,
        categories=_lightgbm_categories(booster.pandas_categorical or [], text),
        blanks=dict.fromkeys(column[zero_is_missing].tolist(), (-_NEAR_ZERO, _NEAR_ZERO)),
    )


def _lightgbm_categories(levels: list[list[Any]], text: str) -> dict[int, list[Any]]:
    """LightGBM lists the levels of a frame's category columns in order, but not which they are."""
    declared = re.search(r"(?m)^\[categorical_feature: ([\d,]+)\]", text)
    columns = sorted(map(int, declared[1].split(","))) if declared else []
    if levels and len(levels) != len(columns):
        raise RfSqlError(
            f"LightGBM saw {len(levels)} pandas categories and treated {len(columns)} columns as "
            "categorical, so its levels cannot be matched to columns. Train with exactly the "
            "category columns in categorical_feature."
        )
    return dict(zip(columns, levels, strict=False))
