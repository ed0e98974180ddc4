"""Everything that a trained model is, as plain data. Every later stage works from this."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from rf_sql.decision import Decision
from rf_sql.features.feature import Feature, Label
from rf_sql.forest.arrays import WHOLE_SHARE, Array, Forest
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


@dataclass(frozen=True)
class Summary:
    """What training found. It holds nothing about any single row."""

    rows: int
    rows_without_label: int = 0
    left_out: dict[str, str] = field(default_factory=dict)  # column: reason
    selection: Selection = Selection()
    baseline: Metrics | None = None  # of always predicting the training mean or class shares
    oob: Metrics | None = None
    oob_curve: list[list[float]] = field(default_factory=list)  # [trees, accuracy or R2]
    validation: Metrics | None = None
    permutation_importance: dict[str, Any] | None = None
    tuning: list[dict[str, Any]] = field(default_factory=list)
    size_budget: dict[str, Any] | None = None
    training_digest: str | None = None  # of the exact rows trained on, in order
    head_digest: str | None = None  # of the data's first rows, in any order
    imported: bool = False


class Prediction(NamedTuple):
    predicted: Array  # (n_rows,): the class index, or the value
    probabilities: Array | None  # (n_rows, n_classes)


@dataclass(frozen=True, eq=False, repr=False)
class ModelRecord:
    features: tuple[Feature, ...]
    label: Label
    forest: Forest
    parameters: Parameters
    summary: Summary
    decision: Decision = field(default_factory=Decision)

    @cached_property
    def digest(self) -> str:
        """Names the function from rows to predictions: it changes whenever that could."""
        forest = self.forest
        parts = [*map(asdict, self.features), asdict(self.label), asdict(self.decision)]
        digest = hashlib.sha256(json.dumps(parts).encode())
        for array in (*forest.cuts, forest.nodes, forest.roots, forest.values):
            digest.update(np.ascontiguousarray(array).view(np.uint8).data)
        return digest.hexdigest()[:16]

    @cached_property
    def reads_only_numbers(self) -> bool:
        return all(feature.form == "number" for feature in self.features)

    def with_threshold(self, threshold: float | None = None, positive: Any = None) -> Self:
        """A copy that predicts the positive class when its probability is above `threshold`."""
        decision = self.decision.changed(self.label, threshold, positive)
        return self if decision is self.decision else replace(self, decision=decision)

    def means(self, totals: Array, n_trees: Array | int) -> Array:
        """Sums of leaf values as mean class shares, or as a column of mean values."""
        return totals / (n_trees * (float(WHOLE_SHARE) if self.label.is_classification else 1.0))

    def conclude(self, means: Array) -> Prediction:
        if self.label.is_classification:
            return Prediction(*self.decision.decide(means))
        return Prediction(means[:, 0], None)
