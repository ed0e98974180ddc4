"""Maps forest parameters to BigQuery ML options and back. Each way lists what it cannot carry.

BigQuery trains XGBoost in forest mode, whose rules for sampling and leaf size are followed here.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from rf_sql.bigquery.options import MODEL_TYPES, Options, setting, task_of
from rf_sql.errors import RfSqlError
from rf_sql.parameters import CLASSIFICATION, Parameters, as_count

_DEPTH_WITHOUT_A_MODEL = 30
_SHARE_WITHOUT_A_COUNT = 0.3
_NEARLY_ALL = 0.999999
_BYTES_PER_NODE, _MOST_MEGABYTES = 36, 90  # in XGBoost's binary format, and in BigQuery
_CARRIED = {
    "n_estimators",
    "max_features",
    "max_depth",
    "min_samples_leaf",
    "bootstrap",
    "max_samples",
    "class_weight",
}
_NO_LOCAL_MEANING = (
    *("TREE_METHOD", "EARLY_STOP", "MIN_REL_PROGRESS", "XGBOOST_VERSION"),
    *("APPROX_GLOBAL_FEATURE_CONTRIB", "MODEL_REGISTRY", "VERTEX_AI_MODEL_ID"),
    *("VERTEX_AI_MODEL_VERSION_ALIASES", "KMS_KEY_NAME"),
)


class Shape(NamedTuple):
    """What is known of the training data and the forest. None is not known."""

    task: str
    n_features: int | None = None
    n_classes: int | None = None
    n_rows: int | None = None
    depth: int | None = None
    nodes_per_tree: float | None = None
    is_numeric: bool = False  # the classes are numbers

    @property
    def row_weight(self) -> float:
        """What one row adds to XGBoost's child weight: the second derivative of its loss."""
        n_classes = max(self.n_classes or 2, 2)
        return 2 * (n_classes - 1) / n_classes**2 if self.task == CLASSIFICATION else 1.0


def to_options(parameters: Parameters, shape: Shape) -> tuple[Options, list[str]]:
    """The options for the closest forest that BigQuery can train, and notes on the differences."""
    notes = [
        f"{name}={value!r} has no counterpart in BigQuery."
        for name, value in (
            {"random_state": parameters.random_state} | parameters.changed()
        ).items()
        if name not in _CARRIED and value not in ("gini", "squared_error")
    ]
    depth = parameters.max_depth or max(shape.depth or _DEPTH_WITHOUT_A_MODEL, 1)
    if parameters.max_depth is None:
        basis = "the deepest local tree" if shape.depth else "a generous limit"
        notes.append(f"max_depth=None becomes {depth}, {basis}: BigQuery has no unlimited depth.")
    options: Options = {
        "MODEL_TYPE": next(name for name, task in MODEL_TYPES.items() if task == shape.task),
        "NUM_PARALLEL_TREE": parameters.n_estimators,
        "COLSAMPLE_BYNODE": _column_share(parameters, shape, notes),
        "SUBSAMPLE": _row_share(parameters, shape, notes),
        "MAX_TREE_DEPTH": depth,
        "MIN_TREE_CHILD_WEIGHT": _child_weight(parameters, shape, notes),
        "TREE_METHOD": "HIST",  # APPROX would ignore COLSAMPLE_BYNODE
        "L1_REG": 0,
        "L2_REG": 0,  # the default of 1 can stop a regressor splitting at all
        "MIN_SPLIT_LOSS": 0,
        "DATA_SPLIT_METHOD": "NO_SPLIT",  # the default holds out a fifth of the rows
    }
    if isinstance(parameters.class_weight, Mapping):
        weights = parameters.class_weight.items()
        options["CLASS_WEIGHTS"] = [
            (_as_printed(name, shape), float(weight)) for name, weight in weights
        ]
    elif parameters.class_weight:
        options["AUTO_CLASS_WEIGHTS"] = True
        if parameters.class_weight == "balanced_subsample":
            notes.append("class_weight='balanced_subsample' becomes balanced over all rows.")
    return options, notes


def _as_printed(name: Any, shape: Shape) -> str:
    """A class as GoogleSQL prints it, which for the number 1.0 is `1`."""
    if isinstance(name, bool):
        return str(name).lower()
    return (
        str(name).removesuffix(".0") if shape.is_numeric or isinstance(name, float) else str(name)
    )


def size_note(options: Options, shape: Shape) -> str | None:
    """XGBoost keeps a forest for each class. Each is taken to be as large as the local one."""
    n_trees, depth = (setting(options, own) for own in ("NUM_PARALLEL_TREE", "MAX_TREE_DEPTH"))
    if not (shape.nodes_per_tree and isinstance(n_trees, int)):
        return None
    nodes = min(
        shape.nodes_per_tree, 2 ** (min(depth, 60) + 1) if isinstance(depth, int) else math.inf
    )
    megabytes = nodes * n_trees * (shape.n_classes or 1) * _BYTES_PER_NODE / 1e6
    if megabytes <= _MOST_MEGABYTES:
        return None
    return (
        f"This forest may take about {megabytes:,.0f} MB in BigQuery, whose limit for a model is "
        f"{_MOST_MEGABYTES} MB. Use fewer trees, a lower max_depth or a larger min_samples_leaf."
    )


def _column_share(parameters: Parameters, shape: Shape, notes: list[str]) -> float:
    """XGBoost truncates share * count in float32, so k / count could lose a feature."""
    rule = parameters.max_features
    if shape.n_features:
        count = parameters.features_per_split(shape.task, shape.n_features)
        digits = len(str(shape.n_features)) + 3
        share = min(round((count + 0.5) / shape.n_features, digits), 1.0)
    elif isinstance(rule, float) or rule == "third":
        share = rule if isinstance(rule, float) else 0.3334
    elif rule in (None, "all") or (rule == "auto" and shape.task != CLASSIFICATION):
        share = 1.0
    else:
        share = _SHARE_WITHOUT_A_COUNT
        notes.append(
            f"max_features={rule!r} needs the list of features, so COLSAMPLE_BYNODE is a guess."
        )
    if share == 1:
        notes.append(
            "Every feature is tried at each split. "
            "BigQuery's documentation asks for a share below 1."
        )
    return share


def _row_share(parameters: Parameters, shape: Shape, notes: list[str]) -> float:
    drawn = parameters.max_samples or 1.0
    if isinstance(drawn, int):
        drawn = drawn / _known_rows(shape, "max_samples as a count")
    if parameters.with_replacement:
        notes.append("bootstrap becomes the same share of distinct rows, without repeats.")
        drawn = 1 - math.exp(-drawn)
    elif drawn >= 1:
        notes.append(f"bootstrap=False becomes SUBSAMPLE = {_NEARLY_ALL}, which has to be below 1.")
    return min(float(f"{drawn:.3g}") if parameters.with_replacement else drawn, _NEARLY_ALL)


def _child_weight(parameters: Parameters, shape: Shape, notes: list[str]) -> int:
    rows = parameters.min_samples_leaf
    if isinstance(rows, float):
        rows = as_count(rows, _known_rows(shape, "min_samples_leaf as a fraction"))
    if rows > 1 and shape.task == CLASSIFICATION:
        notes.append(
            f"min_samples_leaf={rows} is approximate: BigQuery bounds a whole-number weight."
        )
    return math.floor(rows * shape.row_weight)


def _known_rows(shape: Shape, what: str) -> int:
    if not shape.n_rows:
        raise RfSqlError(
            f"{what} needs the number of rows. Give it the other way, or give a model."
        )
    return shape.n_rows


def from_options(
    options: Options, n_features: int, n_classes: int
) -> tuple[dict[str, Any], list[str]]:
    """The parameters of the closest local forest, and the options that have no part in it."""
    count = n_features
    for level in ("TREE", "LEVEL", "NODE"):
        share = np.float32(setting(options, f"COLSAMPLE_BY{level}"))
        count = max(1, int(share * np.float32(count)))
    row_weight = Shape(task_of(options), n_classes=n_classes).row_weight
    leaf_rows = setting(options, "MIN_TREE_CHILD_WEIGHT") / row_weight
    listed_weights = dict(options.get("CLASS_WEIGHTS", ())) or None
    parameters = {
        "n_estimators": setting(options, "NUM_PARALLEL_TREE"),
        "max_features": count,
        "bootstrap": False,
        "max_samples": float(setting(options, "SUBSAMPLE")),
        "max_depth": setting(options, "MAX_TREE_DEPTH"),
        "min_samples_leaf": max(1, math.ceil(leaf_rows - 1e-9)),
        "class_weight": "balanced" if options.get("AUTO_CLASS_WEIGHTS") else listed_weights,
    }
    unused = [name for name in _NO_LOCAL_MEANING if name in options]
    unused += [name for name in ("L1_REG", "L2_REG", "MIN_SPLIT_LOSS") if options.get(name)]
    notes = [f"{', '.join(unused)}: no effect on the local forest."] if unused else []
    for name in ("COLSAMPLE_BYTREE", "COLSAMPLE_BYLEVEL"):
        if setting(options, name) < 1:
            notes.append(
                f"{name}: the local forest draws as many features, but afresh at every split."
            )
    return parameters, notes
