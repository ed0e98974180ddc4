"""Reads labelled rows for a trained model, and measures it on them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rf_sql.data.source import Source
from rf_sql.errors import RfSqlError, log
from rf_sql.features.columns import Column, as_matrix, evaluate, fetch
from rf_sql.features.drift import notice_drift, notice_training_data
from rf_sql.features.feature import Feature, Label
from rf_sql.features.label import UNKNOWN_CLASS, check_magnitude, read_label
from rf_sql.features.matching import feature_columns, respelt
from rf_sql.forest.arrays import Array
from rf_sql.forest.predict import predict_totals
from rf_sql.inspection.metrics import measure
from rf_sql.record import Metrics, ModelRecord


class Labelled(NamedTuple):
    matrix: Array  # (n_rows, n_features)
    y: Array


def read_labelled(
    features: Sequence[Feature], label: Label, source: Source, trained_on: str | None
) -> Labelled:
    """`trained_on` is the digest by which the training data is recognised."""
    names = feature_columns(features, source)
    label_name = source.column(label.name, "the label")
    columns = fetch(source, list(dict.fromkeys([*names, label_name])))
    inputs = [columns[name] for name in names]
    values = evaluate([respelt(feature, source.options) for feature in features], inputs)
    notice_training_data(trained_on, values)
    notice_drift(features, inputs, values)
    label = replace(label, column=respelt(label.column, source.options))
    return labelled(label, values, columns[label_name], source.title)


def labelled(label: Label, values: list[Array], column: Column, title: str) -> Labelled:
    """The rows that have a label."""
    y = read_label(label, column)
    present = ~np.isnan(y)
    if not present.any():
        raise RfSqlError(f"No row of {title} has a value in the label {label.name!r}.")
    if not present.all():
        log.warning(
            f"{np.count_nonzero(~present):,} row(s) of {title} have no label and are left out."
        )
    check_magnitude(label.name, y[present])
    if label.is_classification and (unknown := np.count_nonzero(y == UNKNOWN_CLASS)):
        example = column.cells[int(np.argmax(y == UNKNOWN_CLASS))].as_py()
        finding = (
            f"{unknown:,} row(s) of {title} have a class unseen in training, such as {example!r}."
        )
        if unknown == present.sum():
            raise RfSqlError(f"{finding} Spell the classes as in training.")
        log.warning(f"{finding} They count as wrongly predicted.")
    matrix = as_matrix(values)
    return Labelled(matrix if present.all() else matrix[present], y[present])


def predict_means(model: ModelRecord, matrix: Array) -> Array:
    totals = predict_totals(model.forest, matrix, model.parameters.n_jobs)
    return model.means(totals, model.forest.n_trees)


def measure_model(model: ModelRecord, rows: Labelled) -> Metrics:
    return measure(
        rows.y, model.conclude(predict_means(model, rows.matrix)), model.decision.positive
    )
