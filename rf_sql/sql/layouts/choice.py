"""Chooses between the layouts. The costs are rough figures for DuckDB on two cores."""

from rf_sql.dialects import DUCKDB, Dialect
from rf_sql.errors import RfSqlError, suggestion
from rf_sql.forest.arrays import Forest

CASE, TABLE, ARRAYS, NODES, AUTO = "case", "table", "arrays", "nodes", "auto"
LAYOUTS = (AUTO, CASE, TABLE)

CASE_NODES = DUCKDB.max_case_nodes or 0
USUAL_BATCH = 150_000  # the rows that `compile` expects a batch to have
BATCH_NODES = 40_000  # the most that `score` puts in one statement

_WIDEST_SORTED = 64  # features; with more, sorting costs the table layout more than it saves
_PLAN_SECONDS = 40e-6  # for each node
_PLAN_BYTES = 12_000
_CASE_SECONDS = 2.5e-9  # for each row, tree and level
_VISIT_SECONDS = 0.1e-6  # for each node and vector of 2,048 rows
_TABLE_SECONDS = 7e-9


def check_layout(layout: str) -> None:
    if layout not in LAYOUTS:
        raise RfSqlError(f"There is no layout {layout!r}. {suggestion(layout, LAYOUTS)}")


def layout_by_size(forest: Forest, layout: str, dialect: Dialect = DUCKDB) -> str:
    check_layout(layout)
    limit = dialect.max_case_nodes or forest.n_nodes
    if layout == CASE or (layout == AUTO and forest.n_nodes <= limit):
        return CASE
    if TABLE in dialect.layouts:
        return TABLE
    if ARRAYS in dialect.layouts:
        return ARRAYS
    if layout == TABLE:
        hint = " Name a table of nodes with --nodes-table." * (NODES in dialect.layouts)
        raise RfSqlError(f"Only DuckDB and Spark can hold the table layout in one statement.{hint}")
    raise RfSqlError(
        f"{forest.n_nodes:,} nodes are more than the {limit:,} that {dialect.title} can plan on "
        f"its default settings. Train with --max-leaf-nodes "
        f"{max(2, limit // forest.n_trees // 2)}, or insist with --layout case."
    )


def layout_by_speed(forest: Forest, layout: str, n_rows: int) -> str:
    check_layout(layout)
    if layout != AUTO:
        return layout
    if forest.n_nodes > 10 * CASE_NODES:
        return TABLE
    levels = float(forest.weight[forest.is_split].sum())  # over all the trees
    case = forest.n_nodes * (_PLAN_SECONDS + n_rows / 2048 * _VISIT_SECONDS)
    case += n_rows * levels * _CASE_SECONDS
    table = 0.08 + n_rows * (levels + 2 * forest.n_trees) * _TABLE_SECONDS
    return CASE if case <= table else TABLE


def repays_sorting(forest: Forest, layout: str) -> bool:
    return layout != TABLE or len(forest.used_features) <= _WIDEST_SORTED


def top_splits(forest: Forest, n_rows: int | None) -> int:
    """How many splits the table layout writes as CASE: more, the more rows will repay planning."""
    per_tree = 3 if n_rows is None else min(n_rows // 10_000, 63)
    return min(per_tree * forest.n_trees, 8_000 if n_rows else 600)


def layout_advice(forest: Forest, layout: str = AUTO) -> str:
    """Which layout `compile` gives a forest, and what that means."""
    if forest.n_nodes <= CASE_NODES:
        return f"{layout_by_size(forest, layout)} layout"
    leaves = max(2, (CASE_NODES // forest.n_trees + 1) // 2)
    remedy = f"--max-leaf-nodes {leaves} would keep it within {CASE_NODES:,} nodes"
    if layout != CASE:
        return f"table layout: CASE at the top of each tree and data below ({remedy}, all CASE)"
    seconds, gigabytes = forest.n_nodes * _PLAN_SECONDS, forest.n_nodes * _PLAN_BYTES / 1e9
    return (
        f"case layout: DuckDB will need about {seconds:,.0f} s and up to {gigabytes:,.1f} GB "
        f"to plan it ({remedy})"
    )
