"""Builds DuckDB's scoring statements."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rf_sql.dialects import DUCKDB
from rf_sql.forest.arrays import LEAF, Array, Forest
from rf_sql.forest.build import merge_equal_leaves
from rf_sql.record import ModelRecord
from rf_sql.sql import steps
from rf_sql.sql.case import chain, cut_literals, emit_trees, literals
from rf_sql.sql.lanes import Lanes, plan_lanes
from rf_sql.sql.ordering import sort_key
from rf_sql.sql.table import TreeData, plan_table
from rf_sql.sql.templates import render


@dataclass(frozen=True)
class DuckDBQuery:
    """A model and an input. `found` spares the engine the tests of types that are already known."""

    model: ModelRecord
    source: str  # SQL for the input table
    keep: Sequence[str] | None = None  # the input columns to carry; None for all
    found: steps.Found | None = None

    @cached_property
    def lanes(self) -> Lanes:
        return plan_lanes(self.model, DUCKDB)

    def case(self) -> str:
        return self._render("case", self.lanes, **self._trees(self.model.forest))

    def table(self, top_splits: int, data_name: str | None = None) -> tuple[str, TreeData]:
        """The statement and its node data: read from `data_name`, or else written into the text."""
        settings, data = plan_table(self.model, self.lanes, top_splits)
        rows = [] if data_name else list(zip(data.nodes, data.leaf_values, strict=True))
        embedded = [(_joined(nodes), _joined(values)) for nodes, values in rows]
        cuts = "" if data_name else _joined(data.cuts)
        values = {"data_name": data_name, "embedded": embedded, "cuts": cuts, **settings}
        return self._render("table", self.lanes, **values), data

    def native(self, function: str) -> str:
        """A statement in which `function` maps a list of feature values to a list of totals."""
        lanes = plan_lanes(self.model, DUCKDB, compact=False)
        return self._render("native", lanes, function=function)

    def staged(self, stage: str, rows: str, totals: str, batch: Forest | None = None) -> str:
        """One of the statements that score in batches of trees, through two temporary tables."""
        values = self._trees(batch) if batch else {}
        return self._render("staged", self.lanes, stage=stage, rows=rows, totals=totals, **values)

    def _trees(self, forest: Forest) -> dict[str, Any]:
        forest = merge_equal_leaves(forest)
        used = forest.nodes["child"][forest.nodes["column"] == LEAF]
        values: dict[str, Any] = {
            "sides": steps.side_columns(replace(self.model, forest=forest), DUCKDB)
        }
        if len(self.lanes.names) == 1:
            leaves: Any = literals(self.lanes.values[:, 0], used, DUCKDB.double)
        else:
            distinct = np.unique(used)
            leaves = {index: str(place) for place, index in enumerate(distinct.tolist())}
            values["lane_values"] = [_joined(lane) for lane in self.lanes.values[distinct].T]
            values["n_values"] = len(distinct)
        names = steps.side_names(self.model)
        trees = emit_trees(forest, names, cut_literals(forest, DUCKDB.double), leaves)
        tree_names = [f"tree{index}" for index in range(len(trees))]
        return values | {
            "trees": dict(zip(tree_names, trees, strict=True)),
            "sum": chain(tree_names),
        }

    def _render(self, template: str, lanes: Lanes, **values: Any) -> str:
        model = self.model
        decision = steps.decision_steps(model, DUCKDB, lanes.means)
        result = {name: name for name in decision[-1].columns}
        return render(
            f"duckdb/{template}",
            header=steps.header(model),
            source=self.source,
            carried=self._carried(),
            reads=steps.read_columns(model, DUCKDB, self.found),
            sort_key=None if template == "native" else sort_key(model.forest),
            lanes=lanes.names,
            decision=decision,
            outputs=steps.output_columns(model.label, DUCKDB, result),
            **values,
        )

    def _carried(self) -> str | None:
        """The input's columns as one struct, in which no name can collide with ours."""
        replaced = [name.encode().lower().decode() for name in self.model.label.output_names]
        if self.keep is None:
            names = ", ".join(f"lower({DUCKDB.string(name)})" for name in replaced)
            return f"struct_pack(*COLUMNS(lambda name: lower(name) NOT IN ({names})))"
        kept = [name for name in self.keep if name.encode().lower().decode() not in replaced]
        columns = [f"{steps.SOURCE}.{DUCKDB.identifier(name)}" for name in dict.fromkeys(kept)]
        return f"struct_pack({', '.join(columns)})" if columns else None


def _joined(numbers: Array) -> str:
    """Numbers for a string literal, which DuckDB parses far faster than a list of literals."""
    if (
        numbers.dtype.kind == "f"
        and np.abs(numbers).max(initial=0) < 2**53
        and not (numbers % 1).any()
    ):
        numbers = numbers.astype(np.int64)
    return ",".join(map(repr, numbers.tolist()))
