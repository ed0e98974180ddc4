"""Describes arrays and data frames as features and a label, for the scikit-learn side."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rf_sql.data.connections import scratch
from rf_sql.data.opening import open_source
from rf_sql.data.options import ReadOptions
from rf_sql.errors import RfSqlError
from rf_sql.features.columns import Column, fetch
from rf_sql.features.feature import BOOLEAN_LEVELS, Feature, Label
from rf_sql.features.inference import Inference, category_of
from rf_sql.limits import MAX_CLASSES, check_limit
from rf_sql.parameters import CLASSIFICATION, REGRESSION

_INTEGER_TYPES = {1: "TINYINT", 2: "SMALLINT", 4: "INTEGER", 8: "BIGINT"}


def default_names(n_features: int) -> list[str]:
    return [f"x{index}" for index in range(n_features)]


def label_of(name: str, classes: Any = None) -> Label:
    """The label for scikit-learn's `classes_`, or for regression if there are none."""
    if classes is None:
        return Label(Feature(name), REGRESSION)
    check_limit(len(classes), MAX_CLASSES, "classes", "Use a regressor, or group the classes.")
    if classes.dtype == object:
        classes = np.array(classes.tolist())
    kind, texts = classes.dtype.kind, tuple(map(str, classes.tolist()))
    if kind == "b":
        texts = tuple(BOOLEAN_LEVELS[side] for side in classes.tolist())
        return Label(Feature(name, "boolean", texts), CLASSIFICATION, texts, "BOOLEAN")
    if kind not in "iuf":
        return Label(
            Feature(name, "text", texts).respelt(markers=("",)), CLASSIFICATION, texts, "VARCHAR"
        )
    sql_type = "DOUBLE" if kind == "f" else "U" * (kind == "u") + _INTEGER_TYPES[classes.itemsize]
    levels = tuple(repr(float(value)) for value in classes)
    return Label(Feature(name, "code", levels), CLASSIFICATION, texts, sql_type)


def frame_columns(frame: Any, names: Sequence[str]) -> list[Column]:
    """The columns of a data frame or of an array of objects, by position, under these names."""
    import pyarrow as pa

    places = default_names(len(names))
    if isinstance(frame, np.ndarray):
        columns = [pa.array(column.tolist(), from_pandas=True) for column in frame.T]
        frame = pa.table(columns, names=places)
    elif hasattr(frame, "set_axis"):
        frame = frame.set_axis(places, axis=1)
    else:
        frame = pa.table(frame).rename_columns(places)
    found = fetch(open_source(frame, scratch(), ReadOptions()), places).values()
    return [column._replace(name=name) for column, name in zip(found, names, strict=True)]


def features_as_typed(columns: Sequence[Column]) -> tuple[Feature, ...]:
    """A feature for every column, with text as a category unless all of it is numbers."""
    inference = Inference(columns, ReadOptions(decimal="."))

    def feature(column: Column) -> Feature:
        if column.family == "text":
            text = inference.texts[column.name]
            is_numbers = len(text.values) and text.as_number["."].all() and not text.unit
            return inference.feature(column) if is_numbers else category_of(text)
        if column.family:
            return inference.feature(column)
        if column.cells.null_count == len(column.cells):
            return Feature(column.name)
        raise RfSqlError(f"Column {column.name!r} is {column.sql_type}, which cannot be a feature.")

    return tuple(map(feature, columns))
