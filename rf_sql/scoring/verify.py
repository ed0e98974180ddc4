"""Checks compiled SQL against the native kernel, on users' rows and on generated edge rows."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from rf_sql.data.connections import connect, explained
from rf_sql.data.opening import open_source
from rf_sql.data.options import ReadOptions
from rf_sql.data.source import INPUT, Source
from rf_sql.dialects import DUCKDB
from rf_sql.features.feature import CATEGORY, Feature
from rf_sql.features.matching import feature_columns, read_matrix, respelt
from rf_sql.forest.arrays import EXTREME, LEAF, Array, Forest
from rf_sql.forest.predict import predict_totals
from rf_sql.record import ModelRecord
from rf_sql.sql.compiler import statement

TOLERANCE = 1e-9
_MOST_EDGE_CELLS = 2_000_000
_MOST_EDGE_ROWS = 30_000
_UNSEEN = "a level not seen in training"


@dataclass(frozen=True)
class Verification:
    """The outcome of a comparison. It is true if the SQL and the kernel agree on every row."""

    rows: int
    edge_rows: int
    differences: int
    largest_gap: float  # in a probability, or in a value relative to the scale of the leaves

    @property
    def ok(self) -> bool:
        return self.differences == 0

    def __bool__(self) -> bool:
        return self.ok


def verify(
    model: ModelRecord, source: Source | None, layout: str, sql: str | None, table: str
) -> Verification:
    """Run `sql`, which reads `table`, or else the SQL that `compile` gives."""
    con = connect()
    sources = [open_source(edge_rows(model), con, ReadOptions())]
    if source is not None:
        sources.append(source)
    gaps = []
    for one in sources:
        own = replace(model, features=tuple(respelt(each, one.options) for each in model.features))
        rows = one.relation.project(
            ", ".join(map(DUCKDB.identifier, feature_columns(own.features, one)))
        )
        with explained():  # read once, so that both sides see the same rows in the same order
            held = open_source(rows.to_arrow_table(), con, one.options)
        gaps.append(
            _gaps(own, held, sql or statement(own, DUCKDB, DUCKDB.table(table), layout), table)
        )
    every = np.concatenate(gaps)
    differences = int(np.count_nonzero(~(every <= TOLERANCE)))
    return Verification(
        len(every) - len(gaps[0]), len(gaps[0]), differences, float(every.max(initial=0))
    )


def _gaps(model: ModelRecord, source: Source, sql: str, table: str) -> Array:
    """For each row, how far the SQL is from the kernel: infinitely, if the class differs."""
    totals = predict_totals(model.forest, read_matrix(model.features, source))
    expected = model.conclude(model.means(totals, model.forest.n_trees))
    name = DUCKDB.table(table)
    if "." in name:
        source.query(f"CREATE SCHEMA IF NOT EXISTS {name.rpartition('.')[0]}")
    source.query(f"CREATE OR REPLACE TABLE {name} AS FROM {INPUT}")
    predicted, *chances = map(DUCKDB.identifier, model.label.output_names)
    selected = ", ".join([f"{predicted}::VARCHAR" if chances else predicted, *chances])
    with explained("The SQL failed: "):
        columns = source.query(sql).project(selected).to_arrow_table().columns
    first, *rest = (column.to_numpy() for column in columns)
    if len(first) != len(totals):
        return np.full(len(totals), np.inf)
    if expected.probabilities is None:
        scale = np.abs(model.forest.values).max() or 1.0
        return np.nan_to_num(np.abs(first - expected.predicted) / scale, nan=np.inf)
    gaps = np.abs(np.stack(rest, axis=1) - expected.probabilities).max(axis=1)
    same = first == np.array(model.label.classes, object)[expected.predicted]
    return np.where(same & ~np.isnan(gaps), gaps, np.inf)


def edge_rows(model: ModelRecord, most_rows: int = _MOST_EDGE_ROWS) -> pa.Table:
    """Rows that reach a split and sit on its cut, next to it, or are missing there.

    Small forests get such rows for every split, and large ones for a sample.
    """
    forest, random = model.forest, np.random.default_rng(0)
    n_rows = max(100, min(most_rows, _MOST_EDGE_CELLS // forest.n_features))
    splits = random.permutation(np.flatnonzero(forest.nodes["column"] != LEAF))[: n_rows // 5]
    matrix = np.repeat(_rows_reaching(forest, splits, random), 4, axis=0)
    cut, feature = forest.thresholds()[splits], forest.nodes["column"][splits] >> 1
    beside = [cut, np.nextafter(cut, np.inf), np.nextafter(cut, -np.inf), cut * np.nan]
    matrix[np.arange(len(matrix)), np.repeat(feature, 4)] = np.stack(beside, axis=1).ravel()
    strange = _rows_reaching(forest, np.zeros(min(n_rows // 5, 500), np.intp), random)
    odd = random.random(strange.shape) < np.linspace(0.05, 1, len(strange))[:, None]
    strange[odd] = random.choice([np.nan, np.nan, np.inf, -np.inf, 0.0, 1.7e308], odd.sum())
    matrix = np.concatenate([matrix, strange])
    return pa.table(
        {
            own.name: _as_column(own, values, random)
            for own, values in zip(model.features, matrix.T, strict=True)
        }
    )


def _rows_reaching(forest: Forest, targets: Array, random: np.random.Generator) -> Array:
    """For each target node, a row of random cuts, moved as far as it takes to get there."""
    matrix = np.zeros((len(targets), forest.n_features))
    for feature in range(forest.n_features):
        if len(cuts := forest.cuts.of(feature)):
            matrix[:, feature] = random.choice(cuts, len(targets))
    splits = np.flatnonzero(forest.nodes["column"] != LEAF)
    left, thresholds = forest.left_children(), forest.thresholds()
    parent = np.full(forest.n_nodes, -1)
    parent[left[splits]] = parent[left[splits] + 1] = splits
    rows, at = np.arange(len(targets)), targets
    while (below_root := parent[at] >= 0).any():
        rows, at = rows[below_root], at[below_root]
        above = parent[at]
        cell, cut = (rows, forest.nodes["column"][above] >> 1), thresholds[above]
        beyond = np.where(cut == EXTREME, np.nan, np.nextafter(cut, np.inf))
        matrix[cell] = np.where(
            at == left[above], np.minimum(matrix[cell], cut), np.maximum(matrix[cell], beyond)
        )
        at = above
    return matrix


def _as_column(feature: Feature, values: Array, random: np.random.Generator) -> pa.Array:
    """Values as the column a user would have. Half of the missing are NULL, half NaN or unseen."""
    missing = np.isnan(values)
    null = missing & (random.random(len(values)) < 0.5)
    if feature.form == "number":
        return pa.array(values, mask=null)
    if feature.kind == CATEGORY:
        near = np.clip(np.nan_to_num(values), 0, max(len(feature.levels) - 1, 0))
        codes = np.where(near % 1 > 0.5, np.ceil(near), np.floor(near)).astype(int)
        levels = np.array([*feature.levels, "nan" if feature.form == "code" else _UNSEEN], object)
        column = pa.array(levels[np.where(missing, -1, codes)], pa.string(), mask=null)
        return column.cast(pa.float64()) if feature.form == "code" else column
    seconds = np.clip(np.nan_to_num(values), -6e10, 2.5e11)
    microseconds = np.round(seconds * 1e6).astype(np.int64) + random.integers(-1, 2, len(values))
    return pa.array(
        microseconds,
        pa.timestamp("us") if feature.form == "date" else pa.duration("us"),
        mask=missing,
    )
