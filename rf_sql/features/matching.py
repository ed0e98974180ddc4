"""Matches stored features to the columns of new data. Nothing about a column is guessed again."""

from collections.abc import Sequence
from dataclasses import replace

from rf_sql.data.options import ReadOptions
from rf_sql.data.source import Source
from rf_sql.errors import RfSqlError, listed, suggestion
from rf_sql.features.columns import Column, as_matrix, evaluate, fetch
from rf_sql.features.feature import Feature
from rf_sql.features.inference import sentinels_among
from rf_sql.forest.arrays import Array


def respelt(feature: Feature, options: ReadOptions) -> Feature:
    """The feature with the spelling that the user gives for this data, if any."""
    if not (options.na or options.decimal or options.date_format):
        return feature
    markers = [marker.strip().lower() for marker in options.na]
    feature = feature.respelt(markers=(*feature.spelling.markers, *markers))
    if feature.form in ("number", "code"):
        feature = replace(feature, sentinels=feature.sentinels + sentinels_among(markers))
        return (
            feature.respelt(decimal=options.decimal, grouped=True) if options.decimal else feature
        )
    if (
        feature.form == "date"
        and options.date_format
        and feature.spelling.pattern not in options.date_format
    ):
        return feature.respelt(pattern=options.date_format[0])
    return feature


def feature_columns(features: Sequence[Feature], source: Source) -> list[str]:
    if absent := [feature.name for feature in features if source.find(feature.name) is None]:
        hint = suggestion(absent[0], source.types)
        raise RfSqlError(f"The model needs {listed(absent)}, which {source.title} lacks. {hint}")
    return [source.column(feature.name, "a feature") for feature in features]


def read_features(features: Sequence[Feature], source: Source) -> tuple[list[Column], list[Array]]:
    columns = list(fetch(source, feature_columns(features, source)).values())
    return columns, evaluate([respelt(feature, source.options) for feature in features], columns)


def read_matrix(features: Sequence[Feature], source: Source) -> Array:
    return as_matrix(read_features(features, source)[1])
