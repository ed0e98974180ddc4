"""The tables that the describing and measuring ML functions return, with BigQuery's columns."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from rf_sql.bigquery.googlesql.calls import alike, cast
from rf_sql.bigquery.googlesql.scope import Named
from rf_sql.bigquery.googlesql.values import FLOAT64, INT64, NULL, NUMBERS, STRING, Value
from rf_sql.bigquery.local.models import LocalModel
from rf_sql.data.connections import Connection
from rf_sql.data.source import Source
from rf_sql.decision import Prediction
from rf_sql.dialects import DUCKDB
from rf_sql.dialects.text import distinct_names
from rf_sql.errors import RfSqlError
from rf_sql.features.inputs import CATEGORY, NUMBER
from rf_sql.features.label import Label
from rf_sql.forest.arrays import Array
from rf_sql.inspection.evaluation import predict, read_labelled
from rf_sql.inspection.metrics import RocCounts, measure
from rf_sql.record import METRICS, ModelRecord

Table = dict[str, list[Any]]  # column: values

_ROC_POINTS = 100
_FEATURE_INFO = (
    "min",
    "max",
    "mean",
    "median",
    "stddev",
    "category_count",
    "null_count",
    "dimension",
)
_TYPES = {"error_message": STRING, "importance_weight": FLOAT64} | dict.fromkeys(
    ("category_count", "null_count", "dimension", "duration_ms"), INT64
)


def as_sql(table: Table, label: Label) -> str:
    """A query that gives the table. A column of NULL alone is FLOAT64, unless it is listed."""
    columns = []
    for name, cells in table.items():
        values = alike(list(map(_value, cells)), name)
        kind = _TYPES.get(name, FLOAT64 if values[0].type == NULL else values[0].type)
        as_label = f"::{label.sql_type}" * (name == "expected_label")
        columns.append([cast(own, kind).sql + as_label for own in values])
    rows = ", ".join(f"({', '.join(row)})" for row in zip(*columns, strict=True))
    return f"FROM (VALUES {rows}) AS result({', '.join(map(DUCKDB.identifier, table))})"


def _value(cell: Any) -> Value:
    if isinstance(cell, dict):
        return Value.struct([(name, _value(own)) for name, own in cell.items()])
    return Value.of(str(cell) if isinstance(cell, list) else cell)


def of_trial(table: Table, trial: int | None) -> Table:
    return {"trial_id": [trial] * len(next(iter(table.values())))} | table if trial else table


def at_training(model: ModelRecord, source: Source) -> dict[str, Table]:
    functions = ["EVALUATE", "CONFUSION_MATRIX", "ROC_CURVE"]
    y, prediction = _predicted(model, source)
    return {
        function: _table(function, model, y, prediction, ())
        for function in functions
        if not _unmet_need(function, model)
    }


def measured(
    function: str, model: ModelRecord, source: Source, thresholds: Sequence[float]
) -> Table:
    if need := _unmet_need(function, model):
        raise RfSqlError(f"ML.{function} needs {need}.")
    return _table(function, model, *_predicted(model, source), thresholds)


def _unmet_need(function: str, model: ModelRecord) -> str | None:
    if function == "ROC_CURVE" and len(model.label.classes) != 2:
        return "a classifier with two classes"
    return "a classifier" if function == "CONFUSION_MATRIX" and not model.label.classes else None


def _predicted(model: ModelRecord, source: Source) -> tuple[Array, Prediction]:
    matrix, y, *_ = read_labelled(model.reader, source, warn_if_trained=False)
    return y, predict(model, matrix)


def _table(
    function: str, model: ModelRecord, y: Array, prediction: Prediction, thresholds: Sequence[float]
) -> Table:
    positive = model.head.positive
    if function == "ROC_CURVE" and prediction.probabilities is not None:
        return _roc_curve(y == positive, prediction.probabilities[:, positive], thresholds)
    return _of_metrics(function, model, measure(y, prediction, positive))


def from_summary(function: str, model: ModelRecord) -> Table:
    """For a model that no script created: as measured on held-out rows, or else out of bag."""
    if need := _unmet_need(function, model):
        raise RfSqlError(f"ML.{function} needs {need}.")
    if function == "ROC_CURVE" or not (metrics := model.summary.validation or model.summary.oob):
        raise RfSqlError(
            f"ML.{function} needs input data here: the model does not hold this result."
        )
    return _of_metrics(function, model, metrics)


def _of_metrics(function: str, model: ModelRecord, metrics: dict[str, Any]) -> Table:
    label = model.label
    if function == "EVALUATE":
        if len(label.classes) == 2 and not any(
            row[model.head.positive] for row in metrics["confusion_matrix"]
        ):
            metrics = metrics | {"precision": math.nan}  # of no predicted positives
        return {name: [metrics[name]] for name in METRICS[label.task]}
    legal = (re.sub("[^A-Za-z0-9]", "_", name) for name in label.classes)
    names = distinct_names(["expected_label", *("_" * name[:1].isdigit() + name for name in legal)])
    columns = [list(label.classes), *map(list, zip(*metrics["confusion_matrix"], strict=True))]
    return dict(zip(names, columns, strict=True))


def _roc_curve(is_positive: Array, chances: Array, thresholds: Sequence[float]) -> Table:
    counts_above = RocCounts.of(is_positive, chances)
    if not len(points := np.array(thresholds, float)):
        quantiles = np.quantile(chances, np.linspace(0, 1, _ROC_POINTS), method="nearest")
        points = np.nextafter(np.unique(quantiles)[::-1], -1)
    # As in ML.PREDICT, a row is positive only above the threshold.
    reached = np.searchsorted(-counts_above.scores, -points, side="left")
    true, false = (np.append(0, counts) for counts in counts_above[1:])
    return {
        "threshold": np.maximum(points, 0).tolist(),
        "recall": (true[reached] / max(true[-1], 1)).tolist(),
        "false_positive_rate": (false[reached] / max(false[-1], 1)).tolist(),
        "true_positives": true[reached].tolist(),
        "false_positives": false[reached].tolist(),
        "true_negatives": (false[-1] - false[reached]).tolist(),
        "false_negatives": (true[-1] - true[reached]).tolist(),
    }


def feature_importance(local: LocalModel) -> Table:
    """For each column before TRANSFORM: the splits on features made from it, and their mean gain
    and mean number of rows."""
    model, forest = local.model, local.model.forest
    is_split, totals = forest.is_split, dict[str, Array]()
    inputs, n_rows = model.input_of_feature[forest.features()[is_split]], model.summary.rows or 1
    amounts = (None, forest.gain[is_split] * n_rows, forest.weight[is_split] * n_rows)
    sums = np.stack([np.bincount(inputs, own, len(model.inputs)) for own in amounts], axis=1)
    for own, row in zip(model.inputs, sums, strict=True):
        for name in local.origins.get(own.name, [local.title(own.name)]):
            totals[name] = totals.get(name, 0) + row
    counts, gains, covers = np.array(list(totals.values())).T
    return {
        "feature": list(totals),
        "importance_weight": counts.tolist(),
        "importance_gain": (gains / np.maximum(counts, 1)).tolist(),
        "importance_cover": (covers / np.maximum(counts, 1)).tolist(),
    }


def feature_info(con: Connection, source: str, columns: Named) -> Table:
    rows = []
    for name, value in _with_fields(columns):
        x, statistics = value.sql, {"null_count": f"count(*) - count({value.sql})"}
        if value.type in NUMBERS:
            x = f"CASE WHEN isfinite({x}) THEN {x}::DOUBLE END"
            statistics |= {own: f"{own}({x})" for own in ("min", "max", "mean", "stddev")}
            statistics["median"] = f"quantile_disc({x}, 0.5)"
        elif not value.type.fields:
            statistics["category_count"] = f"count(DISTINCT {x})"
        elif value.type.element.fields:
            index = Value("rf_pair", value.type.element).fields[0][1].sql
            statistics["dimension"] = (
                f"1 + max(list_max(list_transform({x}, lambda rf_pair: TRY_CAST({index} "
                f"AS BIGINT))))"
            )
        listed = ", ".join(statistics.get(own, "NULL") for own in _FEATURE_INFO)
        rows.append((name, *con.execute(f"SELECT {listed} FROM {source}").fetchall()[0]))
    return dict(zip(("input", *_FEATURE_INFO), map(list, zip(*rows, strict=True)), strict=False))


def _with_fields(columns: Named) -> Named:
    found: Named = []
    for name, value in columns:
        is_struct = value.type.name == "STRUCT"
        found += (
            _with_fields([(f"{name}_{field}", own) for field, own in value.fields])
            if is_struct
            else [(name, value)]
        )
    return found


def remembered_features(local: LocalModel) -> Table:
    """ML.FEATURE_INFO from what any model keeps of its inputs. The rest is NULL."""
    inputs, n_rows = local.model.inputs, local.model.summary.rows
    bounds = [own.bounds if own.kind == NUMBER and own.bounds else (None, None) for own in inputs]
    return (
        {"input": [local.title(own.name) for own in inputs]}
        | {name: [None] * len(inputs) for name in _FEATURE_INFO}
        | {
            "min": [low for low, _ in bounds],
            "max": [high for _, high in bounds],
            "category_count": [len(own.levels) if own.kind == CATEGORY else None for own in inputs],
            "null_count": [
                None if own.missing_share is None else round(own.missing_share * n_rows)
                for own in inputs
            ],
        }
    )


def _loss_name(model: ModelRecord) -> str:
    return "log_loss" if model.label.classes else "mean_squared_error"


def loss(model: ModelRecord, source: Source) -> float:
    return float(measure(*_predicted(model, source))[_loss_name(model)])


def training_info(trained: float | None, held: float | None, seconds: float | None) -> Table:
    """A forest is one iteration, whose trees all count in full."""
    return {
        "training_run": [0],
        "iteration": [0],
        "loss": [trained],
        "eval_loss": [held],
        "learning_rate": [1.0],
        "duration_ms": [seconds and round(1000 * seconds)],
    }


def remembered_training(model: ModelRecord) -> Table:
    metrics = model.summary.validation or model.summary.oob or {}
    return training_info(None, metrics.get(_loss_name(model)), None)
