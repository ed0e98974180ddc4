"""Compiles a model to one self-contained SELECT."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

from rf_sql.dialects import Dialect, find_dialect
from rf_sql.errors import RfSqlError, listed, log
from rf_sql.record import ModelRecord
from rf_sql.sql.layouts import choice
from rf_sql.sql.layouts.arrays import as_arrays
from rf_sql.sql.layouts.case import as_case
from rf_sql.sql.layouts.nodes import as_nodes
from rf_sql.sql.layouts.table import as_table
from rf_sql.sql.plan import Plan, plan_scoring
from rf_sql.sql.templates import render
from rf_sql.sql.wanted import Wanted

_DBT_SOURCE = "\0"  # stands for the input until the rest has been made safe from dbt's Jinja


class Target(NamedTuple):
    """What a compiled statement reads, and how."""

    table: str | None
    dbt_ref: str | None = None
    view: bool = False
    nodes_table: str | None = None  # where the forest's nodes are loaded

    def source(self, dialect: Dialect) -> str:
        if (self.table is None) == (self.dbt_ref is None):
            raise RfSqlError("Name the input with either --table or --dbt-ref.")
        if self.dbt_ref is not None and not re.fullmatch(r"[\w.\- ]+", self.dbt_ref):
            raise RfSqlError(f"{self.dbt_ref!r} is not the name of a dbt model.")
        return _DBT_SOURCE if self.table is None else dialect.table(self.table)

    def finished(self, sql: str) -> str:
        if self.dbt_ref is None:
            return sql
        inert = re.sub(r"\{(?=[{%#\0])", "{{ '{' }}", sql)
        return inert.replace(_DBT_SOURCE, f"{{{{ ref('{self.dbt_ref}') }}}}")


def statement(plan: Plan, trees: Any, source: str, *, batch: bool = False) -> str:
    """The SELECT over `source`, with the trees as a layout has arranged them.

    The core works row by row. With `batch`, DuckDB's templates put it between two sorts.
    """
    batch = batch and choice.repays_sorting(plan.model.forest, trees.layout)
    template = f"{plan.dialect.name}/{trees.layout}"
    plan = plan.without_sets() if trees.layout == choice.CASE else plan
    return render(template, plan=plan, trees=trees, source=source, batch=batch)


def arranged(plan: Plan, layout: str, *, batch: bool = False) -> Any:
    """The trees in the layout that suits their size, for any number of rows."""
    if (chosen := choice.layout_by_size(plan.forest, layout, plan.dialect)) != choice.TABLE:
        return as_case(plan) if chosen == choice.CASE else as_arrays(plan)
    return as_table(plan, choice.top_splits(plan.forest, choice.USUAL_BATCH if batch else None))


def compile_sql(
    model: ModelRecord, target: Target, dialect_name: str, layout: str, wanted: Wanted
) -> str:
    dialect = find_dialect(dialect_name)
    source = target.source(dialect)
    plan = plan_scoring(model, dialect, wanted)
    if target.nodes_table is None:
        if dialect.max_bytes and (least := 2 * plan.lanes.n_credit_values) > dialect.max_bytes:
            raise _too_large(plan, f"over {least:,}")
        if dialect.max_bytes and model.forest.n_nodes > dialect.max_bytes:
            n_bytes, share = leading_bytes(model, dialect, dialect.max_bytes // 4)
            if n_bytes > dialect.max_bytes:  # so the rest need not be written
                raise _too_large(plan, f"about {round(n_bytes / share, -6):,.0f}")
        trees = arranged(plan, layout, batch=not target.view)
    elif choice.NODES in dialect.layouts:
        trees = as_nodes(plan, target.nodes_table)
    else:
        raise RfSqlError("--nodes-table is for --dialect bigquery. In DuckDB, use install.")
    sql = statement(plan, trees, source, batch=not target.view)
    _check_size(plan, len(sql.encode()))
    warn_of_misloads(model)
    if choice.TABLE in dialect.layouts:
        notice = log.warning if model.forest.n_nodes > choice.CASE_NODES else log.info
        notice(f"{model.forest.n_nodes:,} nodes, {choice.layout_advice(model.forest, layout)}.")
    return target.finished(sql)


def case_bytes(model: ModelRecord, dialect: Dialect) -> int:
    """The size of the model as nested CASE, whatever the dialect's limits."""
    plan = plan_scoring(model, dialect)
    return len(statement(plan, as_case(plan), "t", batch=True).encode())


def leading_bytes(model: ModelRecord, dialect: Dialect, n_nodes: int) -> tuple[int, float]:
    """The size of the CASE for the first trees, to about `n_nodes`, and their share of all."""
    part = model.forest.first_trees(n_nodes)
    return case_bytes(replace(model, forest=part), dialect), part.n_nodes / model.forest.n_nodes


def _check_size(plan: Plan, size: int) -> None:
    dialect = plan.dialect
    if dialect.max_bytes and size > dialect.max_bytes:
        raise _too_large(plan, f"{size:,}")
    if (limit := dialect.max_view_bytes) and size > limit:
        log.warning(f"At {size:,} bytes this runs as a query, but a view takes {limit:,}.")


def _too_large(plan: Plan, size: str) -> RfSqlError:
    model, dialect = plan.model, plan.dialect
    if plan.lanes.extra_names:
        return RfSqlError(
            f"With its reasons or interval, the SQL for {model.forest.n_nodes:,} nodes is {size} "
            f"bytes, and {dialect.title} takes {dialect.max_bytes:,}. Train fewer or smaller trees."
        )
    route = ", or keep this forest and pass --nodes-table" * (choice.NODES in dialect.layouts)
    return RfSqlError(
        f"The SQL for {model.forest.n_nodes:,} nodes is {size} bytes, and {dialect.title} "
        f"takes {dialect.max_bytes:,}. Train with --max-sql-bytes {dialect.max_bytes} "
        f"--dialect {dialect.name}{route}."
    )


def warn_of_misloads(model: ModelRecord) -> None:
    if quirks := model.summary.quirks:
        log.warning(
            f"The training file had {' and '.join(quirks)}. DuckDB's own CSV reader may refuse or "
            "misread such a file, so load it with rf-sql score, or tidy it first."
        )
    if names := [own.name for own in model.inputs if own.spelling.misloads]:
        log.warning(
            f"Load {listed(names)} as text (VARCHAR): DuckDB's own CSV reader could give the "
            "values another meaning than they had in training."
        )
