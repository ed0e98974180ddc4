"""Permutation importance: the quality lost when a feature's values are shuffled among the rows."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from rf_sql.errors import RfSqlError, check_count, suggestion
from rf_sql.features.sketch import rows_title
from rf_sql.forest.arrays import Array
from rf_sql.inspection.metrics import check_metric, is_loss, main_metric, measure_one
from rf_sql.inspection.out_of_bag import predict_out_of_bag
from rf_sql.kernels.growing.bagging import Bagging
from rf_sql.kernels.predict import ranked_totals
from rf_sql.record import ModelRecord

Groups = Mapping[str, Sequence[str]]


def permutation_importance(
    model: ModelRecord,
    ranks: Array,
    y: Array,
    bagging: Bagging | None = None,
    *,
    trained_share: float | None = 0.0,
    repeats: int = 5,
    groups: Groups | None = None,
    metric: str | None = None,
    only: Sequence[str] | None = None,
) -> dict[str, Any]:
    """Shuffle each feature, or each group as one, `repeats` times. `ranks` is restored afterwards.

    With `bagging`, the rows are the training rows and are predicted out of bag.
    """
    check_count("repeats", repeats, 1)
    metric = metric or main_metric(len(model.label.classes))
    check_metric(metric, len(model.label.classes))
    quality = _quality(model, ranks, y, bagging, metric)
    before, random = quality(), np.random.default_rng(0)
    tested = set(model.forest.used_features)
    found = []
    for name, members in _members(model, groups or {}).items():
        if only is not None and name not in only:
            continue
        original, losses = ranks[members], np.zeros(repeats)
        for repeat in range(repeats if tested.intersection(members) else 0):
            ranks[members] = original[:, random.permutation(len(y))]
            losses[repeat] = before - quality()
        ranks[members] = original
        found.append({"name": name, "importance": float(losses.mean()), "std": float(losses.std())})
    return {
        "metric": metric,
        "rows": "out of bag" if bagging else _title(trained_share),
        "repeats": repeats,
        "features": sorted(found, key=lambda entry: -float(entry["importance"])),
    }


def _title(trained_share: float | None) -> str:
    titles: dict[float | None, str] = {0: "held out", 1: "on the training rows"}
    return titles.get(trained_share) or f"on {rows_title(trained_share)}"


def _quality(
    model: ModelRecord, ranks: Array, y: Array, bagging: Bagging | None, metric: str
) -> Callable[[], float]:
    """A function that measures the model on `ranks` as they stand. More is better."""

    def quality() -> float:
        if bagging:
            rows, scores, *_ = predict_out_of_bag(model, ranks, bagging)
        else:
            totals = ranked_totals(model.forest, ranks, model.parameters.n_jobs)
            rows, scores = np.arange(len(y)), totals / model.head.divisor(model.forest.n_trees)
        value = measure_one(metric, y[rows], model.head.predict(scores), model.head.positive)
        if value is None:
            raise RfSqlError(f"{metric} is undefined on these rows. Choose another metric.")
        return -value if is_loss(metric) else value

    return quality


def _members(model: ModelRecord, groups: Groups) -> dict[str, list[int]]:
    """The features in each group, then those of each remaining column."""
    index: dict[str, list[int]] = {own.name: [] for own in model.inputs}
    for place, feature in enumerate(model.features):
        index[model.inputs[feature.input].name].append(place)
    grouped = [name for names in groups.values() for name in names]
    for name in grouped:
        if name not in index:
            raise RfSqlError(f"The model has no feature {name!r}. {suggestion(name, index)}")
    alone = {name: own for name, own in index.items() if name not in grouped}
    if clash := set(alone) & set(groups):
        raise RfSqlError(
            f"The group {clash.pop()!r} has the name of a feature outside it. Rename it."
        )
    return {
        group: [i for name in names for i in index[name]] for group, names in groups.items()
    } | alone
