"""Turns another library's fitted model, or its file, into one of ours."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline

from rf_sql.data.source import Source
from rf_sql.errors import RfSqlError, log
from rf_sql.features.arrays import default_names, label_of
from rf_sql.forest.build import to_shares
from rf_sql.importing.foreign import Foreign, Joined, join
from rf_sql.importing.front import Front
from rf_sql.importing.proof import prove
from rf_sql.importing.raw_splits import raw_forest
from rf_sql.importing.scikit_learn import read_sklearn
from rf_sql.parameters import Parameters
from rf_sql.record import ModelRecord, Summary

_PICKLES = (".pkl", ".pickle", ".joblib", ".sav", ".gz", ".z")


def import_model(
    given: Any,
    label: str | None,
    features: Sequence[str] | None,
    check: Source | None,
    trust_pickle: bool,
) -> ModelRecord:
    if isinstance(given, str | os.PathLike):
        given = _opened(Path(given), trust_pickle)
    steps, last = _unwrapped(given)
    if not steps and isinstance(own := getattr(last, "model_", None), ModelRecord):
        return own.renamed(label, _titles([column.name for column in own.inputs], features))
    foreign = last if isinstance(last, Foreign) else _read(last)
    names, width = foreign.names, foreign.n_columns
    if steps:
        names = getattr(steps[0], "feature_names_in_", None)
        width = getattr(steps[0], "n_features_in_", width)
    titles = _titles(default_names(width) if names is None else list(map(str, names)), features)
    front = Front(steps, foreign, names, titles)
    foreign, trees = _in_class_order(foreign, join(foreign.trees))
    if foreign.head.sums_shares:
        trees = trees._replace(values=to_shares(trees.values))
    model = ModelRecord(
        tuple(front.inputs.values()),
        *raw_forest(foreign, trees, front),
        foreign.head,
        label_of(label or foreign.label, foreign.classes),
        foreign.parameters or Parameters(n_estimators=len(foreign.trees)),
        Summary(rows=foreign.rows, imported=True),
    )
    if foreign.predict:
        prove(model, front, foreign.tolerance, check)
    elif check:
        log.warning("BigQuery's model cannot run here, so nothing was compared with it.")
    return model


def _opened(path: Path, trust_pickle: bool) -> Any:
    from rf_sql.importing import bigquery_export, boosters

    if path.is_dir() or (path.name == "model.bst" and path.with_name("assets").is_dir()):
        return bigquery_export.read_export(path if path.is_dir() else path.parent)
    try:
        with path.open("rb") as file:
            is_pickle = file.read(1) == b"\x80" or path.suffix.lower() in _PICKLES
    except OSError as error:
        raise RfSqlError(f"Cannot read {str(path)!r}: {error.strerror}.") from error
    if not is_pickle:
        return boosters.load_booster(path)
    if not trust_pickle:
        raise RfSqlError(
            f"{str(path)!r} is a pickle, and loading one runs whatever code it holds. "
            "If you trust its source, pass --trust-pickle."
        )
    try:
        return joblib.load(path)
    except Exception as error:  # a pickle can fail in any way
        raise RfSqlError(f"Cannot load {str(path)!r}: {type(error).__name__}: {error}") from error


def _unwrapped(fitted: Any) -> tuple[list[Any], Any]:
    """The transformers and the model inside any pipelines and searches."""
    if hasattr(fitted, "best_estimator_"):
        return _unwrapped(fitted.best_estimator_)
    if not isinstance(fitted, Pipeline):
        return [], fitted
    steps, last = _unwrapped(fitted.steps[-1][1])
    return [own for _, own in fitted.steps[:-1] if own not in (None, "passthrough")] + steps, last


def _read(fitted: Any) -> Foreign:
    libraries = {kind.__module__.partition(".")[0] for kind in type(fitted).__mro__}
    if libraries & {"xgboost", "lightgbm"}:
        from rf_sql.importing.boosters import read_lightgbm, read_xgboost

        try:
            return read_xgboost(fitted) if "xgboost" in libraries else read_lightgbm(fitted)
        except NotFittedError as error:
            raise RfSqlError(f"This {type(fitted).__name__} is not fitted yet.") from error
    if found := read_sklearn(fitted):
        return found
    raise RfSqlError(
        f"Cannot import a {type(fitted).__name__}: only trees, forests and gradient boosting from "
        "scikit-learn, XGBoost and LightGBM, alone or in a Pipeline or a refitted search. "
        "A model taken out of another wrapper would give wrong SQL."
    )


def _titles(names: list[str], given: Sequence[str] | None) -> list[str]:
    """The names that the user gives to the columns, by their places."""
    if given is not None and not len(given) == len(set(given)) == len(names):
        raise RfSqlError(f"The model needs {len(names)} distinct feature names.")
    for place, name in enumerate(given or ()):
        if name in names and name != names[place]:
            raise RfSqlError(
                f"features names the columns in the order of fit, where {name!r} was at place "
                f"{names.index(name)}, not {place}."
            )
    return names if given is None else list(map(str, given))


def _in_class_order(foreign: Foreign, trees: Joined) -> tuple[Foreign, Joined]:
    """Our classes are sorted, and those of a BigQuery export are not."""
    if foreign.classes is None or foreign.predict:
        return foreign, trees
    order, base = np.argsort(foreign.classes), np.array(foreign.head.base)
    if len(order) > 2:
        values, base = trees.values[:, order], base[order]
    else:
        values, base = (own * (order[1] - order[0]) for own in (trees.values, base))
    head = replace(foreign.head, base=tuple(base.tolist()))
    return replace(foreign, head=head, classes=foreign.classes[order]), trees._replace(
        values=values
    )
