"""Imports a fitted scikit-learn tree or forest, exactly."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rf_sql.decision import Head
from rf_sql.errors import RfSqlError
from rf_sql.features.arrays import default_names, label_of
from rf_sql.features.feature import plain_features
from rf_sql.features.inputs import NumberInput
from rf_sql.forest.arrays import EXTREME, LEAF, Array, side_of, starts_of
from rf_sql.forest.build import from_thresholds, to_shares
from rf_sql.parameters import CRITERIA, NAMES, Parameters
from rf_sql.record import ModelRecord, Summary


def with_names(model: ModelRecord, label: str | None, names: Sequence[str] | None) -> ModelRecord:
    """Name the label, and the inputs by their places."""
    own = [column.name for column in model.inputs]
    if names is not None and not len(names) == len(set(names)) == len(own):
        raise RfSqlError(f"The model needs {len(own)} distinct feature names.")
    for place, name in enumerate(names or ()):
        if name in own and name != own[place]:
            raise RfSqlError(
                f"features names the columns in the order of fit, where {name!r} was at place "
                f"{own.index(name)}, not {place}."
            )
    return model.renamed(label, names)


def import_sklearn(fitted: Any) -> ModelRecord:
    trees = _trees_of(fitted)
    label = label_of("label", getattr(fitted, "classes_", None))
    names = getattr(fitted, "feature_names_in_", default_names(fitted.n_features_in_))
    parts = [_arrays(tree) for tree in trees]
    joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    is_leaf = joined["side"] == LEAF
    joined["child"][is_leaf] = np.arange(np.count_nonzero(is_leaf))
    if label.is_classification:
        joined["values"] = to_shares(joined["values"])
    roots = starts_of([part["side"] for part in parts])
    forest = from_thresholds(fitted.n_features_in_, roots=roots, **joined)
    summary = Summary(
        rows=int(getattr(fitted, "_n_samples", trees[0].n_node_samples[0])), imported=True
    )
    inputs, head = tuple(NumberInput(str(name)) for name in names), Head(len(label.classes))
    parameters = _parameters(fitted, label.task, len(trees))
    return ModelRecord(
        inputs, plain_features(len(inputs)), forest, head, label, parameters, summary
    )


def _trees_of(fitted: Any) -> list[Any]:
    from sklearn import ensemble, tree

    forests = (
        ensemble.RandomForestClassifier,
        ensemble.RandomForestRegressor,
        ensemble.ExtraTreesClassifier,
        ensemble.ExtraTreesRegressor,
    )
    if not isinstance(fitted, (*forests, tree.DecisionTreeClassifier, tree.DecisionTreeRegressor)):
        raise RfSqlError(
            f"Cannot import a {type(fitted).__name__}: only a scikit-learn decision tree, random "
            "forest or extra-trees model that reads the table's own columns. A forest taken out of "
            "a Pipeline or a wrapper would give wrong SQL, since it lacks the steps round it. "
            "Fit one on the raw columns: a forest needs no scaling, and "
            "rf_sql.RandomForestClassifier takes text and missing values as they are."
        )
    if not hasattr(fitted, "n_outputs_"):
        raise RfSqlError(f"This {type(fitted).__name__} is not fitted yet. Call fit first.")
    if fitted.n_outputs_ > 1:
        raise RfSqlError("rf_sql does not support multi-output models. Fit one for each output.")
    members = fitted.estimators_ if isinstance(fitted, forests) else [fitted]
    return [member.tree_ for member in members]


def _arrays(tree: Any) -> dict[str, Array]:
    """One tree's nodes, level by level, so that siblings are adjacent."""
    left, right = tree.children_left, tree.children_right
    levels = [np.zeros(1, np.intp)]
    while len(splits := levels[-1][left[levels[-1]] >= 0]):
        levels.append(np.stack([left[splits], right[splits]], axis=1).ravel())
    order = np.concatenate(levels)
    is_split = left[order] >= 0
    weight = tree.weighted_n_node_samples / tree.weighted_n_node_samples[0]
    mess = weight * tree.impurity / (tree.impurity[0] or 1)
    return {
        "side": np.where(
            is_split, side_of(tree.feature[order], 1 - tree.missing_go_to_left[order]), LEAF
        ),
        "threshold": _float64_cuts(tree.threshold[order]),
        "child": 2 * np.cumsum(is_split) - 1,
        "weight": np.minimum(weight[order], 1),
        "gain": np.where(is_split, (mess - mess[left] - mess[right])[order], 0),
        "values": tree.value[order[~is_split], 0],
    }


def _float64_cuts(thresholds: Array) -> Array:
    """The largest doubles that are at most the thresholds once scikit-learn makes them float32."""
    with np.errstate(over="ignore", invalid="ignore"):
        low = thresholds.astype(np.float32)
        low = np.where(low > thresholds, np.nextafter(low, np.float32(-np.inf)), low)
        middle = (low.astype(np.float64) + np.nextafter(low, np.float32(np.inf))) / 2
        cuts = np.where(middle.astype(np.float32) == low, middle, np.nextafter(middle, -np.inf))
    return np.clip(cuts, -EXTREME, EXTREME)


def _parameters(fitted: Any, task: str, n_trees: int) -> Parameters:
    """The settings that have a counterpart here. They only describe the forest."""
    given = {name: value for name, value in fitted.get_params().items() if name in NAMES}
    for name in ("random_state", "n_jobs"):
        given.pop(name, None)
    if given["criterion"] not in CRITERIA[task]:
        del given["criterion"]
    if isinstance(given.get("class_weight"), dict):
        given["class_weight"] = {
            str(key): float(value) for key, value in given["class_weight"].items()
        }
    extra = type(fitted).__name__.startswith("Extra")
    return Parameters(
        **{"n_estimators": n_trees, "bootstrap": False, "extra_trees": extra, **given}
    )
