"""Generates the rows on which SQL is likeliest to part from the model."""

import numpy as np
import pyarrow as pa

from rf_sql.features.inputs import CATEGORY, NUMBER, CodeInput, DateInput, InputColumn
from rf_sql.forest.arrays import EXTREME, Array, Forest
from rf_sql.record import ModelRecord

_MOST_EDGE_CELLS = 2_000_000
_MOST_EDGE_ROWS = 30_000
_UNSEEN = "a level not seen in training"


def edge_rows(model: ModelRecord, most_rows: int = _MOST_EDGE_ROWS) -> pa.Table:
    """Rows that reach a split and sit on its cut, next to it, or are missing there.

    Small forests get such rows for every split, and large ones for a sample.
    """
    forest, random = model.forest, np.random.default_rng(0)
    n_rows = max(100, min(most_rows, _MOST_EDGE_CELLS // forest.n_features))
    splits = random.permutation(np.flatnonzero(forest.is_split))[: n_rows // 5]
    matrix = np.repeat(_rows_reaching(forest, splits, random), 4, axis=0)
    cut, feature = forest.thresholds()[splits], forest.features()[splits]
    beside = [cut, np.nextafter(cut, np.inf), np.nextafter(cut, -np.inf), cut * np.nan]
    matrix[np.arange(len(matrix)), np.repeat(feature, 4)] = np.stack(beside, axis=1).ravel()
    strange = _rows_reaching(forest, np.zeros(min(n_rows // 5, 500), np.intp), random)
    odd = random.random(strange.shape) < np.linspace(0.05, 1, len(strange))[:, None]
    strange[odd] = random.choice([np.nan, np.nan, np.inf, -np.inf, 0.0, 1.7e308], odd.sum())
    matrix = np.concatenate([matrix, strange])
    inputs = np.full((len(model.inputs), len(matrix)), np.nan)
    for place, (own, values) in enumerate(zip(model.features, matrix.T, strict=True)):
        # Where features share an input, the one whose split is aimed at sets it.
        is_set = np.full(len(matrix), own.input not in model.input_of_feature[:place])
        is_set[: 4 * len(splits)] |= np.repeat(feature == place, 4)
        inputs[own.input, is_set] = own.transform.example(values, random)[is_set]
    return pa.table(
        {
            own.name: _as_column(own, values, random)
            for own, values in zip(model.inputs, inputs, strict=True)
        }
    )


def _rows_reaching(forest: Forest, targets: Array, random: np.random.Generator) -> Array:
    """For each target node, a row of random cuts, moved as far as it takes to get there."""
    matrix = np.zeros((len(targets), forest.n_features))
    for feature in range(forest.n_features):
        if len(cuts := forest.cuts.of(feature)):
            matrix[:, feature] = random.choice(cuts, len(targets))
    splits = np.flatnonzero(forest.is_split)
    left, thresholds = forest.left_children(), forest.thresholds()
    features, parent = forest.features(), np.full(forest.n_nodes, -1)
    parent[left[splits]] = parent[left[splits] + 1] = splits
    rows, at = np.arange(len(targets)), targets
    while (below_root := parent[at] >= 0).any():
        rows, at = rows[below_root], at[below_root]
        above = parent[at]
        cell, cut = (rows, features[above]), thresholds[above]
        beyond = np.where(cut == EXTREME, np.nan, np.nextafter(cut, np.inf))
        matrix[cell] = np.where(
            at == left[above], np.minimum(matrix[cell], cut), np.maximum(matrix[cell], beyond)
        )
        at = above
    return matrix


def _as_column(own: InputColumn, values: Array, random: np.random.Generator) -> pa.Array:
    """Values as the column a user would have. Half of the missing are NULL, half NaN or unseen."""
    missing = np.isnan(values)
    null = missing & (random.random(len(values)) < 0.5)
    if own.kind == NUMBER:
        return pa.array(values, mask=null)
    if own.kind == CATEGORY:
        near = np.clip(np.nan_to_num(values), 0, max(len(own.levels) - 1 + own.is_verbatim, 0))
        codes = np.where(near % 1 > 0.5, np.ceil(near), np.floor(near)).astype(int)
        others = ["-0.123", "nan"] if isinstance(own, CodeInput) else [_UNSEEN]
        levels = np.array([*own.levels, *others], object)
        column = pa.array(levels[np.where(missing, -1, codes)], pa.string(), mask=null)
        return column.cast(pa.float64()) if isinstance(own, CodeInput) else column
    seconds = np.clip(np.nan_to_num(values), -6e10, 2.5e11)
    microseconds = np.round(seconds * 1e6).astype(np.int64) + random.integers(-1, 2, len(values))
    return pa.array(
        microseconds,
        pa.timestamp("us") if isinstance(own, DateInput) else pa.duration("us"),
        mask=missing,
    )
