"""The `nodes` layout in BigQuery: the nodes loaded as a table, and walked by a recursive query."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rf_sql.decision import Step
from rf_sql.dialects import BIGQUERY
from rf_sql.errors import RfSqlError
from rf_sql.record import ModelRecord
from rf_sql.sql.lanes import plan_lanes
from rf_sql.sql.layouts.arrays import Walk
from rf_sql.sql.plan import Plan

_MOST_RECURSIONS = 500


class LoadedTrees(NamedTuple):
    sides: Step
    table: str
    mark: int
    layout: str = "nodes"


def as_nodes(plan: Plan, table: str) -> LoadedTrees:
    if plan.lanes.extra_names:
        raise RfSqlError("A table of nodes holds no reasons or intervals. Leave out --nodes-table.")
    if plan.forest.depth >= _MOST_RECURSIONS:
        raise RfSqlError(
            f"BigQuery walks at most {_MOST_RECURSIONS} levels. Train with --max-depth."
        )
    return LoadedTrees(
        plan.sides(plan.forest.used_sides), plan.dialect.table(table), _mark(plan.model)
    )


def _mark(model: ModelRecord) -> int:
    """Marks a model's nodes, so that a query cannot walk those of another."""
    bare = replace(model.head, curves=(), positive=1, threshold=None)
    return int(replace(model, head=bare).digest[:15], 16)


def node_table(model: ModelRecord) -> pa.Table:
    """A row for each node. A leaf is its own child, and only leaves add to the totals."""
    forest, lanes = model.forest, plan_lanes(model, BIGQUERY)
    node, walk = np.arange(forest.n_nodes), Walk.of(forest)._asdict()
    value, is_leaf = walk.pop("value"), ~forest.is_split
    columns = {
        "model": np.full(forest.n_nodes, _mark(model)),
        "node": node,
        "is_root": np.isin(node, forest.roots),
    }
    totals = zip(lanes.names, lanes.forest.values.T, strict=True)
    return pa.table(columns | walk | {name: lane[value] * is_leaf for name, lane in totals})
