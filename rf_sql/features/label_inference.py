"""Decides the task, and reads the label."""

import difflib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rf_sql.data.connections import scratch
from rf_sql.errors import RfSqlError, listed, log
from rf_sql.features.columns import Column, read_values
from rf_sql.features.identifiers import name_words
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
from rf_sql.features.number_text import NumberText
from rf_sql.features.recognition import matches
from rf_sql.forest.arrays import Array
from rf_sql.limits import MAX_CLASSES, MAX_LABEL, check_limit
from rf_sql.parameters import CLASSIFICATION, REGRESSION

_MOST_NUMERIC_CLASSES = 20
_QUANTITIES = frozenset(
    [
        "count",
        "counts",
        "n",
        "num",
        "number",
        "total",
        "amount",
        "price",
        "cost",
        "sales",
        "revenue",
        "quantity",
        "qty",
        "units",
        "days",
        "years",
        "age",
        "visits",
        "orders",
        "purchases",
        "claims",
        "goals",
    ]
)
_RARE, _MOST_SUSPECTS = 10, 20  # a rare class has a tenth of the rows of another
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
    text = inference.text_of(column) if column.family == "text" else None
    if text and task != REGRESSION and _are_classes(text, task, has_markers):
        if task is None:
            _say_if_numbers(text)
        return _text_label(text)
    is_varied = not text or len(text.values) > _MOST_NUMERIC_CLASSES
    reader = inference.input_of(column, lenient=is_varied or task == REGRESSION)
    if text and not isinstance(reader, NumberInput):
        if task == REGRESSION:
            odd = ~text.as_number["."] | text.codes
            raise RfSqlError(
                f"Regression needs numbers, but the label {text.name!r} holds "
                f"{text.example(odd) if len(text.values) else 'nothing'}."
            )
        return _text_label(text)
    return _number_label(column, reader, task)


def _are_classes(text: NumberText, task: str | None, has_markers: bool) -> bool:
    """Whether text names classes, even if it looks like numbers."""
    is_few = len(text.values) <= _MOST_NUMERIC_CLASSES
    if not has_markers and len(text.values) <= MAX_CLASSES:  # a table has it as text on purpose
        return bool(task or is_few or text.share(matches(text.values, r"\d+")) == 1)
    # Among a few numbered classes, a word such as "none" is one more class and not a gap.
    return bool(text.gaps.any() and is_few) or bool(task and text.share(text.as_number["."]) < 1)


def _say_if_numbers(text: NumberText) -> None:
    if len(text.values) > 3 and text.share(text.as_number["."]) > 0.5:
        _say_it_is_classes(text.name, len(text.values))


def _say_it_is_classes(name: str, n_classes: int) -> None:
    log.warning(
        f"The label {name!r} holds numbers, and is taken for {n_classes:,} classes. If it is a "
        "count or an amount, pass --task regression (task='regression')."
    )


def _is_quantity(reader: InputColumn, distinct: Array, counts: Array) -> bool:
    """Classes are numbered one after another. Amounts leave gaps, and counts tail off."""
    if len(distinct) < 3:
        return False
    tails_off = len(distinct) > 3 and 4 * counts[-1] < counts.max()
    has_gaps = np.ptp(distinct) >= 2 * len(distinct)
    is_named = not _QUANTITIES.isdisjoint(name_words(reader.name))
    return bool(tails_off or has_gaps or is_named or not reader.spelling.is_plain)


def _text_label(text: NumberText) -> Label:
    _check_classes(text.name, len(text.values))
    classes = tuple(sorted(text.values.to_pylist()))
    reader = TextInput(text.name, classes).respelt(markers=text.markers, composes=not text.is_ascii)
    return Label(reader, CLASSIFICATION, classes, "VARCHAR")


def _number_label(column: Column, reader: InputColumn, task: str | None) -> Label:
    (values,) = read_values([reader.respelt(coerces=True)], [column])  # strays are reported later
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    check_magnitude(column.name, distinct)
    whole = bool((distinct == np.floor(distinct)).all())
    if task == REGRESSION or (not task and not (whole and len(distinct) <= _MOST_NUMERIC_CLASSES)):
        return Label(reader, REGRESSION)
    _check_classes(column.name, len(distinct))
    if not task and _is_quantity(reader, distinct, counts):
        _say_it_is_classes(column.name, len(distinct))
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


def notice_odd_classes(label: Label, y: Array) -> None:
    """A class of one row, or a rare one spelt much like another, is usually a slip of the pen."""
    counts = np.bincount(y, minlength=len(label.classes))
    if len(counts) == 1:
        log.warning(f"The label {label.name!r} is {label.classes[0]!r} in every row.")
    lone = []
    for place in np.flatnonzero(counts * _RARE <= counts.max())[:_MOST_SUSPECTS]:
        name = label.classes[place]
        common = {
            label.classes[k].lower(): label.classes[k]
            for k in np.flatnonzero(counts >= _RARE * counts[place])
        }
        close = difflib.get_close_matches(name.lower(), common, n=1, cutoff=0.65)
        if close and counts[place] and not any(map(str.isdigit, name)):
            log.warning(
                f"The label {label.name!r} has only {counts[place]:,} row(s) of {name!r}. "
                f"Is that a misspelling of {common[close[0]]!r}?"
            )
        elif counts[place] == 1:
            lone.append(name)
    if lone:
        log.warning(
            f"The label {label.name!r} has only one row of {listed(lone)}, too few to learn."
        )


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
