"""Presents a model's columns to BigQuery ML: under plain names, and in types that it reads well."""

import re
from collections.abc import Sequence
from dataclasses import replace

from rf_sql.dialects import BIGQUERY
from rf_sql.features.feature import Feature, distinct_names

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


def input_sql(feature: Feature) -> str:
    """BigQuery would take a date for a category, and a numeric code for a quantity."""
    value = BIGQUERY.identifier(feature.name)
    if feature.form == "date":
        return f"UNIX_MICROS(CAST({value} AS TIMESTAMP)) / 1e6"
    if feature.form == "clock":
        return f"TIME_DIFF(CAST({value} AS TIME), TIME '00:00:00', SECOND)"
    if feature.form == "number" and feature.spelling.was_text:
        value = f"{'SAFE_CAST' if feature.spelling.is_plain else 'CAST'}({value} AS FLOAT64)"
    for sentinel in feature.sentinels:
        value = f"NULLIF({value}, {BIGQUERY.double(sentinel)})"
    return f"CAST({value} AS STRING)" if feature.form == "code" else value


def _label_sql(label: Feature) -> str:
    """The label in its own type, and NULL wherever training took it to be missing."""
    if label.form != "text":
        return input_sql(
            replace(label, form="number").respelt(
                was_text=label.spelling.was_text and not label.levels
            )
        )
    name = BIGQUERY.identifier(label.name)
    markers = ", ".join(map(BIGQUERY.string, label.spelling.markers))
    is_marked = f"LOWER(TRIM(CAST({name} AS STRING))) IN ({markers})"
    return f"IF({is_marked}, NULL, {name})" if any(label.spelling.markers) else name


def input_columns(features: Sequence[Feature], label: Feature) -> dict[str, str]:
    """The SQL for each feature and then the label, by its quoted plain name."""
    names = map(BIGQUERY.identifier, plain_names([own.name for own in (*features, label)]))
    return dict(zip(names, [*map(input_sql, features), _label_sql(label)], strict=True))
