"""Chooses the levels of a category, and the order in which they get their codes.

Ordering levels by their mean label lets one comparison make the best split, but it also writes the
label into the input. So a level is ordered that way only where there are rows enough to bear it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rf_sql.features.inputs import (
    InputColumn,
)
from rf_sql.forest.arrays import Array
from rf_sql.limits import MAX_LEVELS

_FEW_LEVELS = 32  # up to this many, even a level with one row is kept
_SIGNIFICANT = 3.0  # standard deviations by which the label must differ between levels
_LEAK_BUDGET = 0.01  # the share of the label's variance that the order may explain by chance


def common_levels(values: Array, counts: Array) -> Array:
    """The indexes of the levels to keep, the most frequent first and ties in sorted order."""
    kept = np.flatnonzero(counts >= (2 if len(values) > _FEW_LEVELS else 1))
    kept = kept[np.argsort(values[kept], kind="stable")]
    return kept[np.argsort(-counts[kept], kind="stable")][:MAX_LEVELS]


def order_by_label(
    category: InputColumn, codes: Array, y: Array, n_classes: int
) -> tuple[InputColumn, Array]:
    """Reorder an input's levels, which come most frequent first, and recode its values."""
    if len(category.levels) < 3:
        return category, codes
    present = ~np.isnan(codes)
    level = codes[present].astype(np.intp)
    order = np.argsort(_scores(level, y[present], len(category.levels), n_classes), kind="stable")
    recoded = np.full(len(codes), np.nan, np.float32)
    recoded[present] = np.argsort(order)[level]
    return replace(category, levels=tuple(category.levels[i] for i in order)), recoded


class _Groups(NamedTuple):
    """A one-way analysis of variance."""

    counts: Array
    means: Array  # (n_groups, n_classes or 1), less the mean of all
    variance: float
    between: float  # the sum of squares between the groups

    @classmethod
    def of(cls, group: Array, y: Array, n_groups: int, n_classes: int) -> _Groups | None:
        """None unless the label differs between the groups by more than noise."""
        n_rows, counts = len(group), np.maximum(np.bincount(group, minlength=n_groups), 1)
        if n_rows <= n_groups or n_groups < 2 or y.min() == y.max():
            return None
        if n_classes:
            table = np.bincount(group * n_classes + y, minlength=n_groups * n_classes)
            shares = np.bincount(y, minlength=n_classes) / n_rows
            means = table.reshape(n_groups, n_classes) / counts[:, None] - shares
            variance = float(1 - shares @ shares)
            # The effective number of independent directions in which the class shares can vary.
            directions = variance**2 / float(
                shares @ shares - 2 * (shares**3).sum() + (shares @ shares) ** 2
            )
        else:
            centred = (y - y.mean()) / np.ptp(y)
            means = (np.bincount(group, centred, n_groups) / counts)[:, None]
            variance, directions = float(centred.var()), 1.0
        # Wilson and Hilferty's normal approximation.
        between, freedom = float(counts @ (means**2).sum(axis=1)), (n_groups - 1) * directions
        ratio = between / (n_groups - 1) / variance
        if (np.cbrt(ratio) - 1 + 2 / (9 * freedom)) / np.sqrt(2 / (9 * freedom)) < _SIGNIFICANT:
            return None
        return cls(counts, means, variance, between)


def differs_by_group(group: Array, y: Array, n_classes: int) -> bool:
    return _Groups.of(group, y, int(group.max()) + 1, n_classes) is not None


def _scores(level: Array, y: Array, n_levels: int, n_classes: int) -> Array:
    """Each level's shrunken mean label, or 0 where that would be noise."""
    if (groups := _Groups.of(level, y, n_levels, n_classes)) is None:
        return np.zeros(n_levels)
    (counts, means, variance, between), n_rows = groups, len(level)
    within = max(n_rows * variance - between, 0) / (n_rows - n_levels)
    signal = max(between - (n_levels - 1) * within, 0) / n_rows
    trust = counts * signal / (counts * signal + within)
    affordable = np.cumsum(trust) * within / variance <= max(_LEAK_BUDGET * n_rows, 8)
    shrunken = means * (trust * affordable)[:, None]
    return np.round(shrunken @ _principal_axis(shrunken * np.sqrt(counts)[:, None]), 12)


def _principal_axis(rows: Array) -> Array:
    axis: Array = np.linalg.eigh(rows.T @ rows)[1][:, -1]
    return axis * np.sign(axis[np.argmax(np.abs(axis) > 1e-6)])
