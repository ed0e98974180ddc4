"""ML.EXPLAIN_PREDICT and ML.GLOBAL_EXPLAIN, from this product's SHAP values and contributions."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from rf_sql.bigquery.local.models import LocalModel
from rf_sql.bigquery.local.results import Table
from rf_sql.credits import Credits
from rf_sql.data.source import Source
from rf_sql.features.matching import read_inputs
from rf_sql.forest.arrays import Array
from rf_sql.forest.means import splits_by_level
from rf_sql.inspection.evaluation import predict
from rf_sql.scoring.score import natively, plan_for
from rf_sql.sql.wanted import Wanted

_MOST_BY_CLASS = 10
_SUREST = 1 - 1e-6  # a probability of 1 has no log-odds


class Explained(NamedTuple):
    """For a classifier these are the log-odds of the class that is predicted, as in BigQuery."""

    predicted: Array
    probability: Array | None
    baseline: Array
    titles: list[str]
    attributions: Array  # (n_rows, n_titles)


def explain(local: LocalModel, source: Source, approximate: bool = False) -> Explained:
    model = local.model
    wanted = Wanted(keep=[], shap=not approximate, contributions=approximate)
    table = natively(plan_for(model, source, wanted, native=True), source).to_arrow_table()
    baseline, *columns = map(np.asarray, table.columns[-len(model.inputs) - 1 :])
    titles, effects = _by_title(local, np.stack(columns, axis=1))
    predicted, chances = predict(
        model, model.reader.feature_matrix(read_inputs(model.inputs, source)[1])
    )
    if chances is None:
        return Explained(predicted, None, baseline, titles, effects)
    if chances.shape[1] == 2:  # which are explained for the positive class
        is_other = predicted != model.head.positive
        baseline = np.where(is_other, 1 - baseline, baseline)
        effects[is_other] *= -1
    probability = chances[np.arange(len(predicted)), predicted]
    moved, start = probability - baseline, np.clip(baseline, 1 - _SUREST, _SUREST)
    slope = 1 / (start * (1 - start))
    np.divide(
        _log_odds(probability) - _log_odds(baseline), moved, out=slope, where=abs(moved) > 1e-9
    )
    return Explained(predicted, probability, _log_odds(baseline), titles, effects * slope[:, None])


def _log_odds(chances: Array) -> Array:
    chances = np.clip(chances, 1 - _SUREST, _SUREST)
    return np.log(chances / (1 - chances))


def _by_title(local: LocalModel, effects: Array) -> tuple[list[str], Array]:
    own_titles = np.array([local.title(own.name) for own in local.model.inputs])
    titles = list(dict.fromkeys(own_titles.tolist()))
    return titles, np.stack([effects[:, own_titles == own].sum(axis=1) for own in titles], axis=1)


def as_columns(found: Explained, n_top: int) -> dict[str, Any]:
    """The columns that follow the predicted label."""
    top = np.argsort(-abs(found.attributions), axis=1, kind="stable")[:, :n_top]
    values = np.take_along_axis(found.attributions, top, axis=1)
    pairs = pa.StructArray.from_arrays(
        [pa.array(found.titles).take(top.ravel()), values.ravel()], ["feature", "attribution"]
    )
    return ({} if found.probability is None else {"probability": found.probability}) | {
        "top_feature_attributions": pa.ListArray.from_arrays(
            np.arange(len(top) + 1) * top.shape[1], pairs
        ),
        "baseline_prediction_value": found.baseline,
        "prediction_value": found.predicted
        if found.probability is None
        else _log_odds(found.probability),
        "approximation_error": np.zeros(len(top)),
    }


def at_training(local: LocalModel, source: Source) -> dict[str, Table]:
    """The mean size of each feature's attribution: over all rows, and by predicted class."""
    found, label = explain(local, source), local.model.label
    sizes = abs(found.attributions)
    tables = {"GLOBAL_EXPLAIN": _ranked(found.titles, sizes.mean(axis=0))}
    if label.classes:
        by_class: Table = {label.name: [], "feature": [], "attribution": []}
        for k, name in enumerate(label.classes):
            own = sizes if len(label.classes) == 2 else sizes[found.predicted == k]
            top = _ranked(found.titles, own.sum(axis=0) / max(len(own), 1))
            for column, values in (top | {label.name: [name] * len(found.titles)}).items():
                by_class[column] += values[:_MOST_BY_CLASS]
        tables["GLOBAL_EXPLAIN by class"] = by_class
    return tables


def from_trees(local: LocalModel) -> Table:
    """Without rows: how far each input's splits move a training row's score, on average."""
    forest, credits = local.model.forest, Credits.of(local.model)
    inputs, sizes = (
        local.model.input_of_feature[np.maximum(forest.features(), 0)],
        np.zeros(len(local.model.inputs)),
    )
    for splits, left in splits_by_level(forest):
        for child in (left, left + 1):
            moves = abs(credits.means[child] - credits.means[splits]).mean(axis=1)
            np.add.at(sizes, inputs[splits], moves * forest.weight[child] * credits.unit)
    titles, (totals,) = _by_title(local, sizes[None])
    return _ranked(titles, totals)


def _ranked(titles: list[str], sizes: Array) -> Table:
    order = np.argsort(-sizes, kind="stable")
    return {"feature": [titles[i] for i in order], "attribution": sizes[order].tolist()}
