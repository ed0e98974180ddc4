"""The commands that keep a model in a database, and watch it."""

import os
from typing import Any

import click

from rf_sql.cli import options
from rf_sql.cli.terminal import print_json, print_sql, print_table, tell
from rf_sql.errors import RfSqlError, listed

_db_option = click.option("--db", required=True, metavar="FILE", help="The DuckDB database.")
_name_option = click.option("--name", required=True, help="The installed model's name.")
_force_option = click.option("--force", is_flag=True, help="Go ahead even if it breaks a view.")


@click.command()
@options.model_argument
@_db_option
@_name_option
@click.option("--replace", is_flag=True, help="Replace an installed model of that name.")
@_force_option
@click.option("--create", is_flag=True, help="Create the database if there is none.")
@options.layout_option
@options.output_options
@options.decision_options
def install(
    model_path: str,
    db: str,
    name: str,
    create: bool,
    keep: tuple[str, ...],
    threshold: float | None,
    positive: str | None,
    **arguments: Any,
) -> None:
    """Store a model in a database, for FROM NAME(some_table) in any client.

    \b
      rf-sql install churn.forest --db shop.duckdb --name churn
    """
    from rf_sql.data.servers import is_server

    model = options.load_model(model_path).with_threshold(threshold, positive)
    if not (create or os.path.exists(db) or is_server(db)):
        raise RfSqlError(f"There is no database {db!r}. Check the path, or pass --create.")
    with options.opened(db, write=True, create=create) as con:
        model.install(con, name, keep=options.split(keep) or None, **options.given(arguments))
    tell(f"Installed. Score a table with: FROM {name}('some_table')")


@click.command()
@_db_option
@options.json_option
def models(db: str, as_json: bool) -> None:
    """List the models installed in a database."""
    from rf_sql.api import list_installed

    with options.opened(db) as con:
        found = list_installed(con)
    if as_json:
        print_json({"models": found})
    elif found:
        print_table(list(found[0]), [list(model.values()) for model in found])
    else:
        tell("No models are installed.")


@click.command()
@_db_option
@_name_option
@_force_option
def uninstall(db: str, name: str, force: bool) -> None:
    """Drop an installed model."""
    from rf_sql import api

    with options.opened(db, write=True) as con:
        api.uninstall(con, name, force=force)


@click.command()
@_db_option
@_name_option
@click.option("-o", "--output", required=True, metavar="MODEL", help="The model file to write.")
def extract(db: str, name: str, output: str) -> None:
    """Save an installed model as a model file."""
    from rf_sql.api import load_installed

    options.check_output(output, db)
    with options.opened(db) as con:
        load_installed(con, name).save(output)


@click.command()
@_db_option
@_name_option
@_force_option
def rollback(db: str, name: str, force: bool) -> None:
    """Return to the model that the last --replace replaced."""
    from rf_sql import api

    with options.opened(db, write=True) as con:
        tell(f"{name!r} is now the model {api.rollback(con, name, force=force)}.")


@click.command()
@options.model_argument
@click.argument("data", required=False)
@click.option(
    "--fail-over",
    multiple=True,
    metavar="LIMIT",
    help="Exit with 1 above this PSI, or above a share such as unseen=0.05.",
)
@click.option("--table", metavar="NAME", help="Print the SQL for this table, in place of DATA.")
@click.option("--dbt-ref", metavar="NAME", help="Print a dbt test of ref(NAME), in place of DATA.")
@options.sql_output_option
@options.json_option
@options.data_options
def drift(
    model_path: str,
    data: str | None,
    fail_over: tuple[str, ...],
    table: str | None,
    dbt_ref: str | None,
    output: str | None,
    as_json: bool,
    db: str | None,
    **reading: Any,
) -> None:
    """Compare data with what the model was trained on.

    \b
      rf-sql drift churn.forest today.parquet --fail-over 0.25
    """
    from rf_sql.data.output import as_columns
    from rf_sql.sql.drift import gate_sql

    if (data is None) != bool(table or dbt_ref) or (data and output):
        raise click.UsageError("Give DATA, or else --table or --dbt-ref to write SQL.")
    pairs = (own.rpartition("=") for own in fail_over)
    limits = {name or "psi": options.literal(value) for name, _, value in pairs} or None
    model, gate = options.load_model(model_path), gate_sql(limits)
    if data is None:
        options.check_output(output, model_path)
        limits = limits or ({"psi": 0.25} if dbt_ref else None)
        print_sql(model.drift_sql(table, dbt_ref=dbt_ref, fail_over=limits), output)
        return
    with options.database(db) as con:
        found = model.drift(data, con=con, **options.given(reading))
        columns = as_columns(found.project(f"*, {gate or 'false'} AS fails"))
    failed = [
        name for name, fails in zip(columns["feature"], columns.pop("fails"), strict=True) if fails
    ]
    rows = list(zip(*columns.values(), strict=True))
    if as_json:
        print_json({"drift": [dict(zip(columns, row, strict=True)) for row in rows]})
    else:
        print_table(list(columns), rows)
    if failed:
        raise RfSqlError(
            f"Drift is over the limit in {listed(failed)}." if rows[0][1] else "There are no rows."
        )


COMMANDS = [install, models, rollback, uninstall, extract, drift]
