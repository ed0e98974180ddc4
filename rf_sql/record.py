"""Everything that a trained model is, as plain data. Every later stage works from this."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from rf_sql.decision import Head
from rf_sql.errors import RfSqlError
from rf_sql.features.drift import Distribution
from rf_sql.features.feature import Feature, feature_values, plain_features
from rf_sql.features.inputs import NUMBER, InputColumn
from rf_sql.features.label import Label
from rf_sql.features.sketch import RowSketch
from rf_sql.forest.arrays import Array, Forest
from rf_sql.interval import Intervals
from rf_sql.parameters import CLASSIFICATION, REGRESSION, Parameters

Metrics = dict[str, Any]
# The metrics that BigQuery ML has names for, in the order of ML.EVALUATE.
METRICS = {
    CLASSIFICATION: ("precision", "recall", "accuracy", "f1_score", "log_loss", "roc_auc"),
    REGRESSION: (
        "mean_absolute_error",
        "mean_squared_error",
        "mean_squared_log_error",
        "median_absolute_error",
        "r2_score",
        "explained_variance",
    ),
}


@dataclass(frozen=True)
class Selection:
    """How the training rows were picked from the data. Out-of-bag work picks them again."""

    weight: str | None = None
    holdout_where: str | None = None
    sample: int | None = None
    # Quality was measured on the latest rows, or on whole groups, before a refit on all rows.
    time: str | None = None
    group: str | None = None


@dataclass(frozen=True)
class Concern:
    """A reason to doubt a model's figures."""

    kind: str
    column: str | None
    text: str


@dataclass(frozen=True)
class Summary:
    """What training found. It holds no value from any single row."""

    rows: int
    rows_without_label: int = 0
    left_out: dict[str, str] = field(default_factory=dict)  # column: reason
    selection: Selection = Selection()
    baseline: Metrics | None = None  # of always predicting the training mean or class shares
    oob: Metrics | None = None
    oob_curve: list[list[float]] = field(default_factory=list)  # [trees, score]
    oob_curve_metric: str = "r2_score"
    validation: Metrics | None = None
    permutation_importance: dict[str, Any] | None = None
    tuning: list[dict[str, Any]] = field(default_factory=list)
    size_budget: dict[str, Any] | None = None
    chosen: dict[str, Any] = field(default_factory=dict)  # the settings that training chose
    operating_point: dict[str, Any] | None = None  # how the threshold was chosen
    concerns: tuple[Concern, ...] = ()
    distributions: tuple[Distribution, ...] = ()  # of each input
    predictions: Distribution | None = None  # on unseen rows: the value, or the class's index
    watches_probability: bool = False  # or instead the second class's probability
    training_digest: str | None = None  # of the exact rows trained on, in order
    sketch: RowSketch | None = None  # of the rows trained on, in any order
    # As in scikit-learn, a bootstrap drew rows in proportion to their weights.
    drawn_by_weight: bool = False
    imported: bool = False
    quirks: tuple[str, ...] = ()  # what reading the training file had to put right


class Reader(NamedTuple):
    """The part of a model that reads rows. Training has it before there is a forest."""

    inputs: tuple[InputColumn, ...]
    features: tuple[Feature, ...]
    label: Label
    sketch: RowSketch | None

    def feature_matrix(self, values: Sequence[Array]) -> Array:
        """The (n_rows, n_features) matrix that the forest takes, from each input's values."""
        return np.array(feature_values(self.features, values), np.float64).T

    def trained_share(self, values: Sequence[Array]) -> float | None:
        """The share of some rows that were trained on, or None if that cannot be told."""
        return self.sketch.trained_share(values) if self.sketch else None


@dataclass(frozen=True, eq=False, repr=False)
class ModelRecord:
    """Inputs are read from a row, features are made of them, and the head concludes from the
    totals of the leaves that they reach in the forest."""

    inputs: tuple[InputColumn, ...]
    features: tuple[Feature, ...]
    forest: Forest
    head: Head
    label: Label
    parameters: Parameters
    summary: Summary
    intervals: Intervals | None = None

    @cached_property
    def digest(self) -> str:
        """Names the function from rows to predictions: it changes whenever that could."""
        forest = self.forest
        digest = hashlib.sha256(json.dumps(_digested(self)).encode())
        for array in (*forest.cuts, forest.nodes, forest.roots, forest.values):
            digest.update(np.ascontiguousarray(array).view(np.uint8).data)
        return digest.hexdigest()[:16]

    @cached_property
    def reads_only_numbers(self) -> bool:
        """Whether a matrix of the inputs is also the matrix of the features."""
        is_plain = self.features == plain_features(len(self.inputs))
        return is_plain and all(own.kind == NUMBER for own in self.inputs)

    @cached_property
    def input_of_feature(self) -> Array:
        return np.array([feature.input for feature in self.features])

    def require_forest(self, what: str) -> None:
        if not self.head.averaged:
            raise RfSqlError(f"{what} has no meaning for boosted trees, which correct one another.")

    def require_intervals(self) -> Intervals:
        if self.label.is_classification:
            raise RfSqlError("Intervals are for regression, and this model predicts classes.")
        if self.intervals is None:
            raise RfSqlError(
                "This model has no intervals: it was imported, saved by version 0.2.0, or never "
                "measured on unseen rows. Train it with rows out of bag (oob_score=True in an "
                "estimator) or with --validation."
            )
        return self.intervals

    def with_threshold(self, threshold: float | None = None, positive: Any = None) -> Self:
        """A copy that predicts the positive class when its probability is above `threshold`.

        At exactly the threshold the first class wins, whether or not it is the positive one.
        """
        head = self.head.with_threshold(self.label, threshold, positive)
        return self if head is self.head else replace(self, head=head)

    def renamed(self, label: str | None, names: Sequence[str] | None) -> Self:
        """A copy with other names for the label or the inputs."""
        inputs = self.inputs
        if names is not None:
            inputs = tuple(
                replace(own, name=str(name)) for own, name in zip(inputs, names, strict=True)
            )
        column = replace(self.label.column, name=label or self.label.name)
        return replace(self, inputs=inputs, label=replace(self.label, column=column))

    @property
    def reader(self) -> Reader:
        return Reader(self.inputs, self.features, self.label, self.summary.sketch)


def _digested(model: ModelRecord) -> list[Any]:
    """What the digest covers besides the forest. Stored models are known by their digests, so
    this encoding is frozen: a new setting may be added only where it is not at its default."""

    def column(own: InputColumn) -> dict[str, Any]:
        spelt = ("markers", "decimal", "grouped", "unit", "pattern", "was_text", "misloads")
        return {
            "name": own.name,
            "form": own.form,
            "levels": own.levels,
            "spelling": {
                name: value for name, value in vars(own.spelling).items() if value or name in spelt
            },
            "sentinels": own.sentinels,
            "bounds": own.bounds,
            "pooled_share": own.pooled_share,
        } | ({"is_verbatim": True} if own.is_verbatim else {})

    label, head = model.label, model.head
    curves = [{"method": own.method, "x": own.x, "y": own.y} for own in head.curves]
    parts: list[Any] = [
        *map(column, model.inputs),
        {
            "column": column(label.column),
            "task": label.task,
            "classes": label.classes,
            "sql_type": label.sql_type,
        },
        {"positive": head.positive, "threshold": head.threshold, "curves": curves},
    ]
    if model.features != plain_features(len(model.inputs)):
        transforms = ((own.input, own.transform) for own in model.features)
        parts.append([[place, own.form, *asdict(own).values()] for place, own in transforms])
    if (linking := [head.averaged, head.base, head.link]) != [True, (), "identity"]:
        parts.append(linking)
    return parts
