"""Reads scikit-learn's tree models, and our own estimators, as the last step of a pipeline."""

from functools import partial
from typing import Any

import numpy as np
from sklearn import dummy, ensemble, tree
from sklearn.base import is_classifier

from rf_sql.decision import IDENTITY, LOG, LOGISTIC, SOFTMAX, Head
from rf_sql.errors import RfSqlError
from rf_sql.features.inputs import NumberInput, TextInput
from rf_sql.forest.arrays import Array, missing_goes_right
from rf_sql.importing.foreign import Foreign, Listed, Tree, float32_cuts, in_lane
from rf_sql.parameters import CLASSIFICATION, CRITERIA, NAMES, REGRESSION, Parameters
from rf_sql.record import ModelRecord

_FORESTS = (
    *(ensemble.RandomForestClassifier, ensemble.RandomForestRegressor),
    *(ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor),
)
_TREES = (tree.DecisionTreeClassifier, tree.DecisionTreeRegressor)
_BOOSTED = (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor)
_BINNED = (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor)


def read_sklearn(fitted: Any) -> Foreign | None:
    """None if this is no tree model of scikit-learn's or ours."""
    is_ours = type(fitted).__module__.startswith("rf_sql.estimators")
    if not (is_ours or isinstance(fitted, (*_FORESTS, *_TREES, *_BOOSTED, *_BINNED))):
        return None
    if not hasattr(fitted, "n_features_in_"):
        raise RfSqlError(f"This {type(fitted).__name__} is not fitted yet. Call fit first.")
    if getattr(fitted, "n_outputs_", 1) > 1:
        raise RfSqlError("rf_sql does not support multi-output models. Fit one for each output.")
    if (
        isinstance(fitted, (*_FORESTS, *_TREES))
        and getattr(fitted, "is_categorical_", None) is not None
    ):
        raise RfSqlError(
            f"Cannot import a {type(fitted).__name__} with categorical_features. "
            "Encode those columns in a Pipeline."
        )
    foreign = partial(
        Foreign,
        classes=getattr(fitted, "classes_", None),
        names=getattr(fitted, "feature_names_in_", None),
        n_columns=fitted.n_features_in_,
        predict=fitted.predict_proba if is_classifier(fitted) else fitted.predict,
    )
    if is_ours:
        return foreign(**_ours(fitted.model_))
    if isinstance(fitted, _BOOSTED):
        return foreign(**_boosted(fitted))
    return foreign(**(_binned(fitted) if isinstance(fitted, _BINNED) else _averaged(fitted)))


def _tree(own: Any, values: Array) -> Tree:
    left, right, weight = own.children_left, own.children_right, own.weighted_n_node_samples
    mess = weight / weight[0] * own.impurity / (own.impurity[0] or 1)
    cut, gain = float32_cuts(own.threshold), mess - mess[left] - mess[right]
    return Tree(left, right, own.feature, cut, own.missing_go_to_left, weight, gain, values)


def _averaged(fitted: Any) -> dict[str, Any]:
    members = [own.tree_ for own in getattr(fitted, "estimators_", [fitted])]
    return {
        "trees": [_tree(own, own.value[:, 0]) for own in members],
        "head": Head(len(getattr(fitted, "classes_", ()))),
        "parameters": _parameters(fitted, len(members)),
        "rows": int(getattr(fitted, "_n_samples", members[0].n_node_samples[0])),
    }


def _boosted_head(fitted: Any, base: Array, link_of_values: str = IDENTITY) -> Head:
    n_classes = len(getattr(fitted, "classes_", ()))
    link = {0: link_of_values, 2: LOGISTIC}.get(n_classes, SOFTMAX)
    return Head(n_classes, False, tuple(base.ravel().tolist()), link)


def _boosted(fitted: Any) -> dict[str, Any]:
    start = fitted.init_
    is_constant = isinstance(start, str | dummy.DummyRegressor | dummy.DummyClassifier)
    if not is_constant or getattr(start, "strategy", "") in ("stratified", "uniform"):
        raise RfSqlError(f"Cannot import boosting that starts from a {type(start).__name__}.")
    factor = 2 if fitted.loss == "exponential" else 1  # that loss learns half the log-odds
    trees = []
    for (_, lane), member in np.ndenumerate(fitted.estimators_):
        values = member.tree_.value[:, 0, 0] * fitted.learning_rate * factor
        own = _tree(member.tree_, in_lane(values, lane, fitted.estimators_.shape[1]))
        trees.append(own._replace(missing_left=np.zeros(len(values), bool)))
    base = fitted._raw_predict_init(np.zeros((1, fitted.n_features_in_), np.float32)) * factor
    return {"trees": trees, "head": _boosted_head(fitted, base)}


def _binned(fitted: Any) -> dict[str, Any]:
    if not isinstance(fitted.loss, str):
        raise RfSqlError("Cannot import a model with a custom loss.")
    trees = []
    for predictors in fitted._predictors:
        for lane, predictor in enumerate(predictors):
            nodes = predictor.nodes
            bits = np.unpackbits(
                predictor.raw_left_cat_bitsets.view(np.uint8), 1, bitorder="little"
            )
            left, right = (nodes[side].astype(np.intp) for side in ("left", "right"))
            listed = {
                node: Listed(np.flatnonzero(bits[nodes["bitset_idx"][node]]), False)
                for node in np.flatnonzero(
                    nodes["is_categorical"] & (1 - nodes["is_leaf"])
                ).tolist()
            }
            trees.append(
                Tree(
                    np.where(nodes["is_leaf"], -1, left),
                    right,
                    nodes["feature_idx"],
                    nodes["num_threshold"],
                    nodes["missing_go_to_left"],
                    nodes["count"],
                    nodes["gain"],
                    in_lane(nodes["value"], lane, len(predictors)),
                    listed,
                )
            )
    link = LOG if fitted.loss in ("poisson", "gamma") else IDENTITY
    return {
        "trees": trees,
        "head": _boosted_head(fitted, fitted._baseline_prediction, link),
        "encoder": fitted._preprocessor,
    }


def _ours(model: ModelRecord) -> dict[str, Any]:
    for own in model.inputs:
        if type(own) not in (NumberInput, TextInput):
            raise RfSqlError(
                f"In a pipeline, our estimator can take only numbers and text, and {own.name!r} is "
                "neither. Convert it, or fit the estimator on the raw table."
            )
    trees, values = [], model.forest.values / model.head.divisor(1)
    for index in range(model.forest.n_trees):
        part = model.forest.take(index, index + 1)
        child = part.nodes["child"].astype(np.intp)
        trees.append(
            Tree(
                np.where(part.is_split, child, -1),
                child + 1,
                part.features(),
                part.thresholds(),
                1 - missing_goes_right(part.nodes["side"]),
                part.weight,
                part.gain,
                values[child * ~part.is_split],
            )
        )
    texts = {i: own for i, own in enumerate(model.inputs) if isinstance(own, TextInput)}
    levels = {i: own.levels for i, own in texts.items()}
    facts = {"parameters": model.parameters, "rows": model.summary.rows, "label": model.label.name}
    return {"trees": trees, "head": model.head, "categories": levels, "texts": texts} | facts


def _parameters(fitted: Any, n_trees: int) -> Parameters:
    """The settings that have a counterpart here. They only describe the forest."""
    given = {name: value for name, value in fitted.get_params().items() if name in NAMES}
    for name in ("random_state", "n_jobs"):
        given.pop(name, None)
    if given["criterion"] not in CRITERIA[CLASSIFICATION if is_classifier(fitted) else REGRESSION]:
        del given["criterion"]
    if isinstance(given.get("class_weight"), dict):
        given["class_weight"] = {
            str(key): float(value) for key, value in given["class_weight"].items()
        }
    extra = type(fitted).__name__.startswith("Extra")
    return Parameters(
        **{"n_estimators": n_trees, "bootstrap": False, "extra_trees": extra, **given}
    )
