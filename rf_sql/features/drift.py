"""Notices when new data is the training data, or is too unlike it."""

from collections.abc import Sequence

import numpy as np

from rf_sql.errors import log
from rf_sql.features.columns import Column
from rf_sql.features.inputs import CATEGORY, InputColumn
from rf_sql.forest.arrays import Array

_MANY = 0.1
_FEWEST_TO_JUDGE = 10
_MOST_NOTICES = 8


def notice_training_rows(trained_share: float | None) -> None:
    if trained_share:
        log.warning(
            f"{max(trained_share, 0.01):.0%} of these rows are training data. A forest all but "
            "memorises that, so its predictions look far better than new ones will. "
            "train --oob-output writes honest ones, and importance takes --oob."
        )


def notice_drift(
    inputs: Sequence[InputColumn], columns: Sequence[Column], values: Sequence[Array]
) -> None:
    findings = list(filter(None, map(_drift, inputs, columns, values))) if len(values[0]) else []
    for finding in findings[:_MOST_NOTICES]:
        log.warning(finding)
    if len(findings) > _MOST_NOTICES:
        log.warning(f"{len(findings) - _MOST_NOTICES:,} more columns differ in such ways.")


def _drift(own: InputColumn, column: Column, values: Array) -> str | None:
    unread = np.isnan(values)
    if len(values) >= _FEWEST_TO_JUDGE and (finding := _unfamiliar(own, column, values, unread)):
        return finding
    share, usual = float(unread.mean()), own.missing_share
    if usual is None:  # the model does not know, so only an empty column is remarkable
        usual, is_unusual = 0.0, share == 1 and len(values) >= _FEWEST_TO_JUDGE
    else:
        noise = np.sqrt(usual * (1 - usual) / len(values))
        is_unusual = share > usual + max(_MANY, 4 * noise) and (
            len(values) >= _FEWEST_TO_JUDGE or column.cells.null_count == len(values)
        )
    if not is_unusual:
        return None
    against = "" if own.missing_share is None else f", against {usual:.0%} in training"
    return (
        f"Column {own.name!r}: {share:.0%} of the values are missing{against}. "
        "Those rows are predicted without it."
    )


def _unfamiliar(own: InputColumn, column: Column, values: Array, unread: Array) -> str | None:
    if own.is_verbatim:
        unread = values == len(own.levels)
    if own.kind == CATEGORY and unread.mean() > _MANY + own.pooled_share:
        texts = column.cells.filter(unread).drop_null().to_pylist()
        unseen = [text for text in texts if str(text).strip().lower() not in own.spelling.markers]
        if (share := len(unseen) / len(values)) > _MANY + own.pooled_share:
            return (
                f"Column {own.name!r}: {share:.0%} of the values are unseen levels, such as "
                f"{unseen[0]!r}." + " They count as missing." * (not own.is_verbatim)
            )
    elif own.bounds:
        outside = np.count_nonzero((values < own.bounds[0]) | (values > own.bounds[1]))
        if (share := outside / len(values)) > _MANY:
            return (
                f"Column {own.name!r}: {share:.0%} of the values lie outside the training "
                "range. A forest cannot extrapolate: it treats them as the nearest value seen."
            )
    return None
