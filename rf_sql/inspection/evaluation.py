"""Reads labelled rows for a trained model, and measures it on them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rf_sql.data.source import Source
from rf_sql.decision import Prediction
from rf_sql.errors import RfSqlError, log
from rf_sql.features.columns import Column, fetch, read_values
from rf_sql.features.drift import notice_drift, notice_training_rows
from rf_sql.features.label_inference import UNKNOWN_CLASS, check_magnitude, read_label
from rf_sql.features.matching import column_names
from rf_sql.forest.arrays import Array
from rf_sql.inspection.metrics import measure
from rf_sql.kernels.predict import predict_totals
from rf_sql.record import Metrics, ModelRecord, Reader


class Labelled(NamedTuple):
    matrix: Array  # (n_rows, n_features)
    y: Array
    trained_share: float | None


def read_labelled(reader: Reader, source: Source, *, warn_if_trained: bool = True) -> Labelled:
    names = column_names(reader.inputs, source)
    label_name = source.column(reader.label.name, "the label")
    fetched = fetch(source, list(dict.fromkeys([*names, label_name])))
    columns = [fetched[name] for name in names]
    values = read_values([own.with_options(source.options) for own in reader.inputs], columns)
    notice_drift(reader.inputs, columns, values)
    label = replace(reader.label, column=reader.label.column.with_options(source.options))
    rows = labelled(reader._replace(label=label), values, fetched[label_name], source.title)
    if warn_if_trained:
        notice_training_rows(rows.trained_share)
    return rows


def labelled(reader: Reader, values: list[Array], column: Column, title: str) -> Labelled:
    """The rows that have a label."""
    label = reader.label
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
    if not present.all():
        values = [own[present] for own in values]
    return Labelled(reader.feature_matrix(values), y[present], reader.trained_share(values))


def predict_scores(model: ModelRecord, matrix: Array) -> Array:
    totals = predict_totals(model.forest, matrix, model.parameters.n_jobs)
    return totals / model.head.divisor(model.forest.n_trees)


def predict(model: ModelRecord, matrix: Array) -> Prediction:
    return model.head.predict(predict_scores(model, matrix))


def measure_model(model: ModelRecord, rows: Labelled) -> Metrics:
    metrics = measure(rows.y, predict(model, rows.matrix), model.head.positive)
    return metrics | {"trained_share": rows.trained_share}
