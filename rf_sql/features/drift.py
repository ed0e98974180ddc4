"""Notices when new data is the training data, or is too unlike it."""

import hashlib
from collections.abc import Sequence

import numpy as np

from rf_sql.errors import log
from rf_sql.features.columns import Column
from rf_sql.features.feature import CATEGORY, Feature
from rf_sql.forest.arrays import Array

HEAD_ROWS = 10_000  # the rows that are looked at before scoring
_DIGEST_FEATURES = 32
_MANY = 0.1
_FEWEST_TO_JUDGE = 10
_MOST_NOTICES = 8


def head_digest(values: Sequence[Array]) -> str:
    """A digest of the first rows' values, whatever their order."""
    digest = hashlib.sha256()
    for column in values[:: max(1, len(values) // _DIGEST_FEATURES)]:
        ordered = np.sort(column[:HEAD_ROWS].astype(np.float64)) + 0.0
        digest.update(ordered[~np.isnan(ordered)].data)
    return digest.hexdigest()[:16]


def is_training_data(trained_on: str | None, values: Sequence[Array]) -> bool:
    return bool(trained_on) and trained_on == head_digest(values)


def notice_training_data(trained_on: str | None, values: Sequence[Array]) -> None:
    if is_training_data(trained_on, values):
        log.warning(
            "These rows are, or begin with, the training data. A forest all but memorises that, so "
            "its predictions look far better than new ones will. "
            "train --oob-output writes honest ones, and importance takes --oob."
        )


def notice_drift(
    features: Sequence[Feature], columns: Sequence[Column], values: Sequence[Array]
) -> None:
    if len(values[0]) < _FEWEST_TO_JUDGE:
        return
    findings = list(filter(None, map(_drift, features, columns, values)))
    for finding in findings[:_MOST_NOTICES]:
        log.warning(finding)
    if len(findings) > _MOST_NOTICES:
        log.warning(f"{len(findings) - _MOST_NOTICES:,} more columns differ in such ways.")


def _drift(feature: Feature, column: Column, values: Array) -> str | None:
    if feature.kind == CATEGORY:
        unread = np.isnan(values)
        if unread.mean() <= _MANY + feature.pooled_share:
            return None
        texts = column.cells.filter(unread).drop_null().to_pylist()
        unseen = [
            text for text in texts if str(text).strip().lower() not in feature.spelling.markers
        ]
        if (share := len(unseen) / len(values)) > _MANY + feature.pooled_share:
            return (
                f"Column {feature.name!r}: {share:.0%} of the values are unseen levels, such as "
                f"{unseen[0]!r}. They count as missing."
            )
    elif feature.bounds:
        outside = np.count_nonzero((values < feature.bounds[0]) | (values > feature.bounds[1]))
        if (share := outside / len(values)) > _MANY:
            return (
                f"Column {feature.name!r}: {share:.0%} of the values lie outside the training "
                "range. A forest cannot extrapolate: it treats them as the nearest value seen."
            )
    return None
