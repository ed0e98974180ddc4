"""Describes arrays and data frames as inputs and a label, for the scikit-learn side."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from rf_sql.data.connections import scratch
from rf_sql.data.frames import as_arrow, frame_relation
from rf_sql.data.options import ReadOptions
from rf_sql.data.source import Source
from rf_sql.errors import RfSqlError, log
from rf_sql.features.columns import Column, fetch, read_values
from rf_sql.features.identifiers import text_identifies
from rf_sql.features.inference import Inference, category_of
from rf_sql.features.inputs import (
    BOOLEAN_LEVELS,
    BooleanInput,
    CodeInput,
    InputColumn,
    NumberInput,
    TextInput,
)
from rf_sql.features.label import Label
from rf_sql.features.recognition import TextColumn
from rf_sql.features.screening import without_contacts
from rf_sql.forest.arrays import Array
from rf_sql.limits import MAX_CLASSES, check_limit
from rf_sql.parameters import CLASSIFICATION, REGRESSION

_INTEGER_TYPES = {1: "TINYINT", 2: "SMALLINT", 4: "INTEGER", 8: "BIGINT"}


def default_names(n_features: int) -> list[str]:
    return [f"x{index}" for index in range(n_features)]


def label_of(name: str, classes: Any = None) -> Label:
    """The label for scikit-learn's `classes_`, or for regression if there are none."""
    if classes is None:
        return Label(NumberInput(name), REGRESSION)
    check_limit(len(classes), MAX_CLASSES, "classes", "Use a regressor, or group the classes.")
    if classes.dtype == object:
        classes = np.array(classes.tolist())
    kind, texts = classes.dtype.kind, tuple(map(str, classes.tolist()))
    if kind == "b":
        texts = tuple(BOOLEAN_LEVELS[side] for side in classes.tolist())
        return Label(BooleanInput(name, texts), CLASSIFICATION, texts, "BOOLEAN")
    if kind not in "iuf":
        return Label(
            TextInput(name, texts).respelt(markers=("",)), CLASSIFICATION, texts, "VARCHAR"
        )
    sql_type = "DOUBLE" if kind == "f" else "U" * (kind == "u") + _INTEGER_TYPES[classes.itemsize]
    levels = tuple(repr(float(value)) for value in classes)
    return Label(CodeInput(name, levels), CLASSIFICATION, texts, sql_type)


def frame_columns(frame: Any, names: Sequence[str]) -> list[Column]:
    """The columns of a data frame or of an array of objects, by position, under these names."""
    places = default_names(len(names))
    if isinstance(frame, np.ndarray):
        frame = pa.table(list(map(as_arrow, names, frame.T, strict=True)), names=places)
    elif hasattr(frame, "set_axis"):
        frame = frame.set_axis(names, axis=1)
    con = scratch()
    found = fetch(Source(frame_relation(frame, con, places), con), places).values()
    return [column._replace(name=name) for column, name in zip(found, names, strict=True)]


def array_values(inputs: Sequence[InputColumn], array: Array) -> list[Array]:
    """Each input's values, from the array's column at its place."""
    if array.shape[1:] != (len(inputs),):
        raise RfSqlError(f"The model needs an array of {len(inputs)} columns, not {array.shape}.")
    if array.dtype.kind in "iuf" and all(own.is_plain_number for own in inputs):
        return list(array.T)
    return read_values(inputs, frame_columns(array.astype(object), [own.name for own in inputs]))


def inputs_as_typed(
    columns: Sequence[Column], is_categorical: Array | None = None
) -> tuple[InputColumn, ...]:
    """An input for every column, with text as a category unless all of it is numbers.

    The columns that `is_categorical` marks are categories even if they hold numbers.
    """
    inference = Inference(columns, ReadOptions(decimal="."))

    def input_of(column: Column, categorical: bool) -> InputColumn:
        if categorical and column.family:
            return inference.input_of(column, categorical=True)
        if column.family == "text":
            text = inference.text_of(column)
            is_numbers = len(text.values) and text.as_number["."].all() and not text.unit
            found = inference.input_of(column) if is_numbers else category_of(text)
            is_insisted = column.sql_type.startswith("ENUM")
            return found if is_insisted or not found.levels else _anonymous(found, text)
        if column.family:
            return inference.input_of(column)
        if column.cells.null_count == len(column.cells):
            return NumberInput(column.name)
        raise RfSqlError(f"Column {column.name!r} is {column.sql_type}, which cannot be a feature.")

    marks = np.zeros(len(columns), bool) if is_categorical is None else is_categorical
    return tuple(map(input_of, columns, marks, strict=True))


def _anonymous(category: InputColumn, text: TextColumn) -> InputColumn:
    """An estimator drops no column, so one that identifies people stays, but with no levels."""
    if not (what := text_identifies(text)):
        return without_contacts(category)
    log.warning(
        f"Column {text.name!r} is not learnt from ({what}), so that the model holds none of its "
        "values. To insist, name it in categorical_features."
    )
    return replace(category, levels=(), pooled_share=1.0)
