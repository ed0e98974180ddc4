"""Builds DuckDB's scoring statements."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rf_sql.dialects import DUCKDB, folded
from rf_sql.forest.arrays import LEAF, Array, Forest
from rf_sql.forest.build import merge_equal_leaves
from rf_sql.record import ModelRecord
from rf_sql.sql import steps
from rf_sql.sql.case import chain, cut_literals, emit_trees, literals
from rf_sql.sql.lanes import Lanes, plan_lanes
from rf_sql.sql.ordering import sort_key
from rf_sql.sql.table import TreeData, plan_table
from rf_sql.sql.templates import render

_WIDEST_SORTED = 64  # features; with more, sorting costs the table layout more than it saves
_OWN_COLUMN = "rf_sql_row"  # the one name that a query keeps beside the input's


@dataclass(frozen=True)
class DuckDBQuery:
    """A model and an input. `found` spares the engine the tests of types that are already known."""

    model: ModelRecord
    source: str  # SQL for the input table
    keep: Sequence[str] | None = None  # the input columns to carry; None for all
    found: steps.Found | None = None
    again: str | None = None  # a second name for an input that can be read twice in one order

    @cached_property
    def lanes(self) -> Lanes:
        return plan_lanes(self.model, DUCKDB)

    def case(self) -> str:
        return self._render("case", **self._trees(self.model.forest))

    def table(self, top_splits: int, data_name: str | None = None) -> tuple[str, TreeData]:
        """The statement and its node data: read from `data_name`, or else written into the text."""
        settings, data = plan_table(self.model, self.lanes, top_splits)
        rows = [] if data_name else list(zip(data.nodes, data.leaf_values, strict=True))
        embedded = [(_joined(nodes), _joined(values)) for nodes, values in rows]
        edges = "" if data_name else _joined(data.edges)
        values = {"data_name": data_name, "embedded": embedded, "edges": edges, **settings}
        return self._render("table", **values), data

    def native(self, function: str) -> str:
        """A statement in which `function` makes the predictions from a list of feature values."""
        n_classes = len(self.model.label.classes)
        names = ["choice"] * bool(n_classes) + [f"p{k}" for k in range(max(n_classes, 1))]
        result = {name: f"{_OWN_COLUMN}[{place + 1}]" for place, name in enumerate(names)}
        outputs = steps.output_columns(self.model.label, DUCKDB, result)
        return render(
            "duckdb/native",
            function=function,
            n_features=len(self.model.features),
            outputs=outputs,
            **replace(self, again=None)._input(),
        )

    def staged(self, stage: str, prefix: str, batch: Forest | None = None) -> str:
        """One of the statements that score in batches of trees, through temporary tables."""
        return self._render(
            "staged", stage=stage, prefix=prefix, **(self._trees(batch) if batch else {})
        )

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

    def _render(self, template: str, **values: Any) -> str:
        decision = steps.decision_steps(self.model, DUCKDB, self.lanes.means)
        result = {name: DUCKDB.result.format(name=name) for name in decision[-1].columns}
        worth_sorting = (
            template != "table" or len(steps.used_features(self.model)) <= _WIDEST_SORTED
        )
        return render(
            f"duckdb/{template}",
            again=self.again,
            sort_key=self._sort_key if worth_sorting else None,
            lanes=self.lanes.names,
            decision=decision,
            outputs=steps.output_columns(self.model.label, DUCKDB, result),
            **self._input(),
            **values,
        )

    @cached_property
    def _sort_key(self) -> str | None:
        return sort_key(self.model.forest)

    def _input(self) -> dict[str, Any]:
        return {
            "header": steps.header(self.model),
            "source": self.source,
            "not_replaced": self._not_replaced(),
            "carried": self._carried(),
            "reads": steps.read_columns(self.model, DUCKDB, self.found),
        }

    def _carried(self) -> list[str]:
        if self.keep is None:
            return [f"{steps.SOURCE}.*" + f" EXCLUDE ({_OWN_COLUMN})" * (not self.again)]
        replaced = [folded(name) for name in self.model.label.output_names]
        kept = dict.fromkeys(name for name in self.keep if folded(name) not in replaced)
        return [f"{steps.SOURCE}.{DUCKDB.identifier(name)}" for name in kept]

    def _not_replaced(self) -> str:
        """All of the input's columns but those with the names of ours."""
        names = [*self.model.label.output_names, _OWN_COLUMN]
        literals = ", ".join(f"lower({DUCKDB.string(name)})" for name in names)
        return f"COLUMNS(lambda name: lower(name) NOT IN ({literals}))"


def _joined(numbers: Array) -> str:
    """Numbers for a string literal, which DuckDB parses far faster than a list of literals."""
    if (
        numbers.dtype.kind == "f"
        and np.abs(numbers).max(initial=0) < 2**53
        and not (numbers % 1).any()
    ):
        numbers = numbers.astype(np.int64)
    return ",".join(map(repr, numbers.tolist()))
