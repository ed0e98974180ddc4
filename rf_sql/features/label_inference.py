"""Decides the task, and reads the label."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rf_sql.data.connections import scratch
from rf_sql.errors import RfSqlError
from rf_sql.features.columns import Column, read_values
from rf_sql.features.inference import Inference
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
from rf_sql.forest.arrays import Array
from rf_sql.limits import MAX_CLASSES, MAX_LABEL, check_limit
from rf_sql.parameters import CLASSIFICATION, REGRESSION

_MOST_NUMERIC_CLASSES = 20
UNKNOWN_CLASS = -1


def infer_label(column: Column, inference: Inference, task: str | None, has_markers: bool) -> Label:
    """Text and booleans are classes, and so are a few whole numbers. Other numbers are values."""
    if task not in (None, CLASSIFICATION, REGRESSION):
        raise RfSqlError(f"task must be {CLASSIFICATION!r} or {REGRESSION!r}, not {task!r}.")
    if column.family not in ("text", "number", "boolean"):
        raise RfSqlError(
            f"The label {column.name!r} is {column.sql_type}. Convert it to text or a number."
        )
    if column.family == "boolean":
        if task == REGRESSION:
            return Label(NumberInput(column.name), REGRESSION)
        seen = set(pc.unique(column.cells).to_pylist())
        classes = tuple(name for side, name in enumerate(BOOLEAN_LEVELS) if bool(side) in seen)
        return Label(BooleanInput(column.name, classes), CLASSIFICATION, classes, "BOOLEAN")
    text = inference.texts.get(column.name)
    if text and task != REGRESSION and not has_markers and len(text.values) <= MAX_CLASSES:
        return _text_label(text)
    # Among a few numbered classes, a word such as "none" is one more class and not a gap.
    if (
        text
        and task != REGRESSION
        and text.gaps.any()
        and len(text.values) <= _MOST_NUMERIC_CLASSES
    ):
        return _text_label(text)
    if text and task == CLASSIFICATION and text.share(text.as_number["."]) < 1:
        return _text_label(text)
    reader = inference.input_of(column)
    if text and not isinstance(reader, NumberInput):
        if task == REGRESSION:
            example = text.example(~text.as_number["."]) if len(text.values) else "nothing"
            raise RfSqlError(
                f"Regression needs numbers, but the label {text.name!r} holds {example}."
            )
        return _text_label(text)
    return _number_label(column, reader, task)


def _text_label(text: TextColumn) -> Label:
    _check_classes(text.name, len(text.values))
    classes = tuple(sorted(text.values.to_pylist()))
    reader = TextInput(text.name, classes).respelt(markers=text.markers)
    return Label(reader, CLASSIFICATION, classes, "VARCHAR")


def _number_label(column: Column, reader: InputColumn, task: str | None) -> Label:
    (values,) = read_values([reader], [column])
    distinct = np.unique(values[~np.isnan(values)])
    check_magnitude(column.name, distinct)
    whole = bool((distinct == np.floor(distinct)).all())
    if task == REGRESSION or (not task and not (whole and len(distinct) <= _MOST_NUMERIC_CLASSES)):
        return Label(reader, REGRESSION)
    _check_classes(column.name, len(distinct))
    sql_type = column.sql_type
    if column.family == "text":
        pointed = pc.any(pc.match_substring_regex(column.cells, r"\d[.,]0+\s*$")).as_py()
        sql_type = "BIGINT" if whole and not pointed else "DOUBLE"
    return numeric_classes(reader, distinct, sql_type)


def numeric_classes(reader: InputColumn, distinct: Array, sql_type: str) -> Label:
    levels = tuple(repr(float(value)) for value in distinct)
    if len(set(levels)) < len(levels):
        raise RfSqlError(
            f"The classes of {reader.name!r} are too large as numbers. Make them text."
        )
    table = scratch().from_arrow(pa.table({"x": distinct}))
    classes = tuple(name for (name,) in table.project(f"x::{sql_type}::VARCHAR").fetchall())
    return Label(reader.as_form(CodeInput, levels=levels), CLASSIFICATION, classes, sql_type)


def _check_classes(name: str, n_classes: int) -> None:
    remedy = f"If {name!r} is a quantity, pass --task regression. Otherwise group its classes."
    check_limit(n_classes, MAX_CLASSES, "classes", remedy)


def check_magnitude(name: str, values: Array) -> None:
    if len(values) and (largest := float(np.abs(values.astype(np.float64)).max())) > MAX_LABEL:
        raise RfSqlError(f"The label {name!r} reaches {largest:g}. Rescale it, or drop those rows.")


def read_label(label: Label, column: Column) -> Array:
    """Each row's value or class index. NaN is missing, and UNKNOWN_CLASS is a class not seen."""
    (y,) = read_values([label.column], [column])
    y = y.astype(np.float64)
    if label.column.is_verbatim:
        y[y == len(label.classes)] = UNKNOWN_CLASS
    if label.is_classification and (unread := np.isnan(y)).any():
        y[np.flatnonzero(unread)[_is_present(label, column.where(unread))]] = UNKNOWN_CLASS
    return y


def _is_present(label: Label, column: Column) -> Array:
    if isinstance(label.column, CodeInput):
        return ~np.isnan(read_values([label.column.as_form(NumberInput)], [column])[0])
    text = pc.utf8_lower(pc.utf8_trim_whitespace(column.cells.cast(pa.string()))).fill_null("")
    return ~np.asarray(pc.is_in(text, pa.array(label.column.spelling.markers)))
