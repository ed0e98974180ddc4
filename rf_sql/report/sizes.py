"""The size of a model's nested CASE beside each engine's limit."""

from typing import NamedTuple

from rf_sql.dialects import DIALECTS, Dialect
from rf_sql.errors import RfSqlError
from rf_sql.record import ModelRecord
from rf_sql.sql.compiler import leading_bytes
from rf_sql.sql.layouts.choice import TABLE

_NODES_COMPILED = 40_000  # a larger forest's size is estimated from its first trees


class Size(NamedTuple):
    engine: str
    size: str
    limit: str  # or the reason why the engine cannot take the model
    share: float | None  # of the limit


def sql_sizes(model: ModelRecord) -> list[Size]:
    return [size for dialect in DIALECTS.values() for size in _sizes_in(model, dialect)]


def _sizes_in(model: ModelRecord, dialect: Dialect) -> list[Size]:
    try:
        n_written, share = leading_bytes(model, dialect, _NODES_COMPILED)
    except RfSqlError as error:
        return [Size(dialect.title, "", str(error), None)]
    n_bytes = n_written / share
    text = "about " * (share < 1) + _megabytes(n_bytes)
    if not dialect.max_bytes:
        nodes = dialect.max_case_nodes or model.forest.n_nodes
        beyond = ", then the table layout" * (TABLE in dialect.layouts)
        return [Size(dialect.title, text, f"{nodes:,} nodes{beyond}", model.forest.n_nodes / nodes)]
    limits = {dialect.title: dialect.max_bytes}
    if dialect.max_view_bytes:
        limits[f"{dialect.title} view"] = dialect.max_view_bytes
    return [Size(use, text, _megabytes(limit), n_bytes / limit) for use, limit in limits.items()]


def _megabytes(n_bytes: float) -> str:
    return f"{n_bytes / 1e6:,.2f} MB"
