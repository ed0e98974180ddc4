"""Presents a model's columns to BigQuery ML: under plain names, and in types that it reads well."""

import re
from collections.abc import Sequence

from rf_sql.dialects import BIGQUERY
from rf_sql.dialects.text import distinct_names
from rf_sql.features.feature import Feature
from rf_sql.features.inputs import (
    NUMBER,
    ClockInput,
    CodeInput,
    DateInput,
    InputColumn,
    NumberInput,
    TextInput,
)

_RESERVED = re.compile(
    r"(?i)\d|_(TABLE_|FILE_|PARTITION|ROW_TIMESTAMP|_ROOT__|COLIDENTIFIER|CHANGE_)"
)


def plain_names(names: Sequence[str]) -> list[str]:
    """Letters, digits and underscores only. A name that is already plain keeps its spelling."""
    cleaned = [re.sub(r"\W", "_", name, flags=re.ASCII)[:280] for name in names]
    cleaned = ["c_" + name if _RESERVED.match(name) else name for name in cleaned]
    order = sorted(range(len(names)), key=lambda i: cleaned[i] != names[i])
    found = dict(zip(order, distinct_names([cleaned[i] for i in order]), strict=True))
    return [found[i] for i in range(len(names))]


def input_sql(column: InputColumn) -> str:
    """BigQuery would take a date for a category, and a numeric code for a quantity."""
    value = BIGQUERY.input_column(column.name)
    if isinstance(column, DateInput):
        return f"UNIX_MICROS(CAST({value} AS TIMESTAMP)) / 1e6"
    if isinstance(column, ClockInput):
        return f"TIME_DIFF(CAST({value} AS TIME), TIME '00:00:00', SECOND)"
    if column.kind == NUMBER and column.spelling.was_text:
        value = f"{'SAFE_CAST' if column.spelling.is_plain else 'CAST'}({value} AS FLOAT64)"
    for sentinel in column.sentinels:
        value = f"NULLIF({value}, {BIGQUERY.double(sentinel)})"
    return f"CAST({value} AS STRING)" if isinstance(column, CodeInput) else value


def _label_sql(label: InputColumn) -> str:
    """The label in its own type, and NULL wherever training took it to be missing."""
    if not isinstance(label, TextInput):
        return input_sql(
            label.as_form(NumberInput).respelt(
                was_text=label.spelling.was_text and not label.levels
            )
        )
    name = BIGQUERY.input_column(label.name)
    markers = ", ".join(map(BIGQUERY.string, label.spelling.markers))
    is_marked = f"LOWER(TRIM(CAST({name} AS STRING))) IN ({markers})"
    return f"IF({is_marked}, NULL, {name})" if any(label.spelling.markers) else name


def input_columns(
    inputs: Sequence[InputColumn], label: InputColumn, features: Sequence[Feature] = ()
) -> dict[str, str]:
    """The SQL for each input, each derived feature and the label, by its quoted plain name."""
    derived = [(inputs[own.input], own.transform) for own in features if own.transform.title]
    names = [own.name for own in inputs] + [f"{own.name}_{how.title}" for own, how in derived]
    # The columns' own names have the first claim.
    label_name, *names = plain_names([label.name, *names])
    values = [
        *map(input_sql, inputs),
        *(how.sql(f"({input_sql(own)})", BIGQUERY) for own, how in derived),
    ]
    return dict(
        zip(
            map(BIGQUERY.identifier, [*names, label_name]),
            [*values, _label_sql(label)],
            strict=True,
        )
    )
