"""BigQuery ML: write its statements, and run them on a local DuckDB or in BigQuery."""

from typing import TYPE_CHECKING, Any

from rf_sql.bigquery.ddl import create_model
from rf_sql.bigquery.options import HparamCandidates, HparamRange
from rf_sql.bigquery.statements import statement
from rf_sql.errors import RfSqlError

if TYPE_CHECKING:
    from rf_sql.data.connections import Connection

__all__ = ["HparamCandidates", "HparamRange", "create_model", "run", "statement", "upload"]


def run(sql: str, *, con: "Connection | None" = None, client: Any = None, **job: Any) -> Any:
    """Run a BigQuery script, and return its last result.

    With `con` it runs on DuckDB and gives a relation, or None if no statement is a query.
    With a `google.cloud.bigquery.Client` it runs in BigQuery and gives an Arrow table; `job` may
    hold `dry_run` (which returns the bytes estimate), `maximum_bytes_billed` and `location`.
    """
    if (con is None) == (client is None):
        raise RfSqlError("Give either con, to run on DuckDB, or client, to run in BigQuery.")
    if unknown := set(job) - {"dry_run", "maximum_bytes_billed", "location"}:
        raise RfSqlError(f"There is no argument {unknown.pop()!r}.")
    if con is None:
        from rf_sql.bigquery.client import run_job

        return run_job(client, sql, **job)
    if job:
        raise RfSqlError(f"{', '.join(job)} applies only to BigQuery itself, not to a local run.")
    from rf_sql.bigquery.local.script import run_script

    return run_script(con, sql)


def upload(
    data: Any,
    table: str,
    *,
    client: Any,
    con: "Connection | None" = None,
    replace: bool = False,
    location: str | None = None,
    **reading: Any,
) -> None:
    """Load data into a BigQuery table. A Model loads its nodes, for `to_sql(nodes_table=...)`."""
    from rf_sql.bigquery.client import load_table
    from rf_sql.data.opening import open_source
    from rf_sql.data.options import ReadOptions
    from rf_sql.record import ModelRecord
    from rf_sql.sql.layouts.nodes import node_table

    rows = node_table(data) if isinstance(data, ModelRecord) else data
    load_table(
        client, open_source(rows, con, ReadOptions.of(reading)).relation, table, replace, location
    )
