"""The table layout for BigQuery: nodes loaded as a table, and walked by a recursive query."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from rf_sql.decision import Decision
from rf_sql.dialects import BIGQUERY
from rf_sql.errors import RfSqlError
from rf_sql.forest.arrays import LEAF
from rf_sql.record import ModelRecord
from rf_sql.sql.lanes import plan_lanes
from rf_sql.sql.portable_query import frame
from rf_sql.sql.templates import render

_MOST_RECURSIONS = 500


def walk_query(
    model: ModelRecord, source: str, nodes_table: str, keep: Sequence[str] | None
) -> str:
    values = frame(model, BIGQUERY, plan_lanes(model, BIGQUERY), source, keep)
    forest = model.forest
    if forest.depth >= _MOST_RECURSIONS:
        raise RfSqlError(
            f"BigQuery walks at most {_MOST_RECURSIONS} levels. Train with --max-depth."
        )
    facts = {"digest": nodes_digest(model), "n_trees": forest.n_trees}
    return render("bigquery/walk", nodes_table=nodes_table, **facts, **values)


def nodes_digest(model: ModelRecord) -> int:
    """Marks a model's nodes, so that a query cannot walk those of another."""
    return int(replace(model, decision=Decision()).digest[:15], 16)


def node_table(model: ModelRecord) -> pa.Table:
    """A row for each node. A leaf is its own child, and only leaves add to the totals."""
    forest, lanes = model.forest, plan_lanes(model, BIGQUERY)
    node, is_leaf = np.arange(forest.n_nodes), forest.nodes["column"] == LEAF
    left = np.where(is_leaf, node, forest.left_children())
    is_root = np.zeros(forest.n_nodes, bool)
    is_root[forest.roots[:-1]] = True
    value = np.where(is_leaf, forest.nodes["child"], 0)
    columns = {
        "model": np.full(forest.n_nodes, nodes_digest(model)),
        "node": node,
        "is_root": is_root,
        "slot": np.searchsorted(forest.columns, forest.nodes["column"]),
        "cut": forest.thresholds(),
        "low": left,
        "high": left + ~is_leaf,
    }
    totals = zip(lanes.names, lanes.values.T, strict=True)
    return pa.table(columns | {name: lane[value] * is_leaf for name, lane in totals})
