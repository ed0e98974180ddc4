"""Builds the scoring statement, as nested CASE, for the engines other than DuckDB."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rf_sql.dialects import Dialect
from rf_sql.errors import RfSqlError
from rf_sql.forest.arrays import LEAF
from rf_sql.forest.build import merge_equal_leaves
from rf_sql.record import ModelRecord
from rf_sql.sql import steps
from rf_sql.sql.case import chain, cut_literals, emit_trees, literals
from rf_sql.sql.lanes import Lanes, plan_lanes
from rf_sql.sql.templates import render


def case_query(
    model: ModelRecord, dialect: Dialect, source: str, keep: Sequence[str] | None
) -> str:
    merged = replace(model, forest=merge_equal_leaves(model.forest))
    forest, lanes = merged.forest, plan_lanes(model, dialect)
    used = forest.nodes["child"][forest.nodes["column"] == LEAF]
    values: dict[str, Any] = {}
    if len(lanes.names) > 1:
        # A tree gives the place of its leaf's shares in one long list. The commonest come first.
        distinct, counts = np.unique(used, return_counts=True)
        distinct = distinct[np.argsort(-counts, kind="stable")]
        places = enumerate(distinct.tolist())
        leaves: Any = {index: str(place * len(lanes.names)) for place, index in places}
        values["shares"] = lanes.values[distinct].astype(np.int64).ravel().tolist()
    elif model.label.is_classification:
        leaves = literals(lanes.values[:, 0], used, lambda share: str(int(share)))
    else:
        leaves = literals(lanes.values[:, 0], used, dialect.double)
    trees = emit_trees(
        forest, steps.side_names(merged), cut_literals(forest, dialect.double), leaves
    )
    terms = [dialect.widen.format(x=tree) for tree in trees] if model.label.classes else trees
    values |= {"trees": trees, "sum": chain(terms, "\n    + "), "header": steps.header(model)}
    return render(f"{dialect.name}/score", **(frame(merged, dialect, lanes, source, keep) | values))


def frame(
    model: ModelRecord, dialect: Dialect, lanes: Lanes, source: str, keep: Sequence[str] | None
) -> dict[str, Any]:
    """What a template needs around the trees."""
    sides = steps.side_columns(model, dialect)
    if dialect.max_columns and len(sides) > dialect.max_columns:
        raise RfSqlError(
            f"The query needs {len(sides):,} columns, up to two for each feature, and "
            f"{dialect.title} allows {dialect.max_columns:,}. Train on fewer with --features."
        )
    decision = steps.decision_steps(model, dialect, lanes.means)
    names = list(decision[-1].columns)
    result = {name: dialect.result.format(name=name, place=i) for i, name in enumerate(names)}
    return {
        "header": steps.header(model),
        "source": source,
        "kept": lambda row: [
            f"{row}.{name}" for name in (["*"] if keep is None else map(dialect.identifier, keep))
        ],
        "reads": steps.read_columns(model, dialect),
        "sides": sides,
        "lanes": lanes.names,
        "decision": decision,
        "outputs": steps.output_columns(model.label, dialect, result),
        "chain": chain,
    }
