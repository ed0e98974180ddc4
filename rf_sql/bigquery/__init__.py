"""BigQuery ML: write its statements, and run them on a local DuckDB or in BigQuery."""

from __future__ import annotations  # so that inspect.signature needs no type that loads late

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rf_sql.bigquery.ddl import create_model
from rf_sql.bigquery.options import HparamCandidates, HparamRange
from rf_sql.bigquery.statements import statement
from rf_sql.errors import RfSqlError

if TYPE_CHECKING:
    from rf_sql.data.connections import Connection

__all__ = ["HparamCandidates", "HparamRange", "create_model", "run", "statement", "upload"]


_LOCAL = ("stand_in", "default_project")
_IN_BIGQUERY = (
    "dry_run",
    "maximum_bytes_billed",
    "location",
    "destination",
    "replace",
    "max_rows",
    "job_id",
)


def run(
    sql: str | None = None,
    *,
    con: Connection | None = None,
    client: Any = None,
    parameters: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Any:
    """Run a BigQuery script, and return its last result. `parameters` fill in each `@name`.

    With `con` it runs on DuckDB and gives a relation, or None if no statement is a query. There,
    `stand_in=True` lets a forest stand in for other supervised models, and `default_project` is
    the project of the names that have none.

    With a `google.cloud.bigquery.Client` it runs in BigQuery and gives an Arrow table of up to
    `max_rows`. It takes `dry_run` (which returns the bytes estimate), `maximum_bytes_billed`,
    `location`, and a `destination` table, whose rows only `replace` overwrites. `job_id`, in place
    of `sql`, returns to a job that has been started.
    """
    if (con is None) == (client is None):
        raise RfSqlError("Give either con, to run on DuckDB, or client, to run in BigQuery.")
    for name in settings:
        if name not in _LOCAL + _IN_BIGQUERY:
            raise RfSqlError(f"There is no argument {name!r}.")
        if (name in _LOCAL) == (con is None):
            raise RfSqlError(
                f"{name} applies only to {'a local run' if con is None else 'BigQuery itself'}."
            )
    if (sql is None) != ("job_id" in settings):
        raise RfSqlError("Give either a script or, to return to a job in BigQuery, its job_id.")
    if con is None:
        from rf_sql.bigquery.client import run_job

        return run_job(client, sql, parameters or {}, **settings)
    from rf_sql.bigquery.local.script import run_script

    return run_script(con, str(sql), parameters=parameters, **settings)


def upload(
    data: Any,
    table: str,
    *,
    client: Any,
    con: Connection | None = None,
    replace: bool = False,
    location: str | None = None,
    **reading: Any,
) -> None:
    """Load data into a BigQuery table. A Model loads its nodes, for `to_sql(nodes_table=...)`."""
    from rf_sql.bigquery.client import load_table
    from rf_sql.bigquery.tables import as_bigquery_table
    from rf_sql.data.opening import open_source
    from rf_sql.data.options import ReadOptions
    from rf_sql.record import ModelRecord
    from rf_sql.sql.layouts.nodes import node_table

    rows = node_table(data) if isinstance(data, ModelRecord) else data
    load_table(
        client,
        as_bigquery_table(open_source(rows, con, ReadOptions.of(reading))),
        table,
        replace,
        location,
    )
