"""Reads labelled rows for a trained model, and measures it on them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rf_sql.data.source import Source
from rf_sql.decision import Prediction
from rf_sql.errors import RfSqlError, log
from rf_sql.features.columns import Column, fetch
from rf_sql.features.drift import notice_drift, notice_training_rows
from rf_sql.features.label_inference import UNKNOWN_CLASS, check_magnitude, read_label
from rf_sql.features.matching import column_names
from rf_sql.features.strays import past_strays, read_fitting
from rf_sql.forest.arrays import Array
from rf_sql.forest.means import with_leaf_values
from rf_sql.inspection.decisions import by_class, lift_table
from rf_sql.inspection.metrics import measure
from rf_sql.inspection.segments import segments_of
from rf_sql.kernels.predict import predict_totals
from rf_sql.record import Metrics, ModelRecord, Reader


class Labelled(NamedTuple):
    matrix: Array  # (n_rows, n_features)
    y: Array
    trained_share: float | None
    segments: Column | None = None  # a further column of the same rows


def read_labelled(
    reader: Reader, source: Source, *, by: str | None = None, warn_if_trained: bool = True
) -> Labelled:
    names = column_names(reader.inputs, source)
    label_name = source.column(reader.label.name, "the label")
    by = by and source.column(by, "to measure by")
    fetched = fetch(source, list(dict.fromkeys([*names, label_name, by or label_name])))
    columns = [fetched[name] for name in names]
    label = replace(reader.label, column=reader.label.column.for_source(source))
    label, strays = past_strays(label, fetched[label_name])
    inputs = [own.for_source(source) for own in reader.inputs]
    values = read_fitting(inputs, columns, source, earlier=strays)[1]
    notice_drift(reader.inputs, columns, values)
    rows = labelled(
        reader._replace(label=label),
        values,
        fetched[label_name],
        source.title,
        fetched[by] if by else None,
    )
    if warn_if_trained:
        notice_training_rows(rows.trained_share)
    return rows


def labelled(
    reader: Reader, values: list[Array], column: Column, title: str, by: Column | None = None
) -> Labelled:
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
    return Labelled(
        reader.feature_matrix(values),
        y[present],
        reader.trained_share(values),
        by and by.where(present),
    )


def predict_scores(model: ModelRecord, matrix: Array) -> Array:
    totals = predict_totals(model.forest, matrix, model.parameters.n_jobs)
    return totals / model.head.divisor(model.forest.n_trees)


def predict_spread(model: ModelRecord, errors: Array, matrix: Array) -> Array:
    """Each row's mean of the errors in the leaves that it reaches."""
    forest = with_leaf_values(model.forest, errors.astype(np.float64)[:, None])
    return predict_totals(forest, matrix, model.parameters.n_jobs)[:, 0] / forest.n_trees


def measure_interval(model: ModelRecord, rows: Labelled, level: float) -> Metrics:
    intervals = model.require_intervals()
    spread = predict_spread(model, intervals.errors, rows.matrix)
    lower, upper = intervals.bounds(predict(model, rows.matrix).predicted, spread, level)
    return {
        "interval_level": level,
        "interval_coverage": float(np.mean((lower <= rows.y) & (rows.y <= upper))),
        "interval_width": float(np.mean(upper - lower)),
    }


def predict(model: ModelRecord, matrix: Array) -> Prediction:
    return model.head.predict(predict_scores(model, matrix))


def event_class(model: ModelRecord, y: Array) -> int:
    """Which of two classes people act on: the positive one if it was chosen, or else the rarer."""
    if model.head.threshold is not None or model.head.positive == 0:
        return model.head.positive
    return int(np.count_nonzero(y == 1) <= np.count_nonzero(y == 0))


def measure_fully(
    model: ModelRecord, y: Array, prediction: Prediction, event: int | None = None
) -> Metrics:
    """The metrics, then those of each class by name, and with two classes a lift table."""
    metrics, classes = measure(y, prediction, model.head.positive), model.label.class_values
    if classes:
        metrics["by_class"] = by_class(metrics["confusion_matrix"], classes)
    if len(classes) == 2 and prediction.probabilities is not None:
        event = event_class(model, y) if event is None else event
        table = lift_table(y == event, np.ascontiguousarray(prediction.probabilities[:, event]))
        metrics["positive"] = classes[model.head.positive]
        metrics["lift"] = {
            "class": classes[event],
            "share": float(np.mean(y == event)),
            "table": table,
        }
    return metrics


def measure_model(model: ModelRecord, rows: Labelled, event: int | None = None) -> Metrics:
    prediction = predict(model, rows.matrix)
    metrics = measure_fully(model, rows.y, prediction, event) | {
        "trained_share": rows.trained_share
    }
    if rows.segments:
        metrics["by"] = rows.segments.name
        metrics["segments"] = [
            {"segment": name} | measure(rows.y[own], prediction.of_rows(own), model.head.positive)
            for name, own in segments_of(rows.segments)
        ]
    return metrics
