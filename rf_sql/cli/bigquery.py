"""The commands for BigQuery."""

from typing import Any

import click

from rf_sql.cli import options
from rf_sql.cli.terminal import print_sql, print_table, say, tell
from rf_sql.parameters import Parameters

_MOST_ROWS = 100
_name_option = click.option(
    "--name", required=True, help="The model's name in BigQuery, such as ops.forest."
)
_templates_option = click.option(
    "--templates", metavar="FOLDER", help="Your own templates, used before ours."
)
_service_options = options.combined(
    click.option("--location", help="The datasets' location, such as EU."),
    click.option(
        "--endpoint",
        metavar="URL",
        help="An emulator to use in place of BigQuery, without credentials.",
    ),
)


@click.group("bigquery")
def group() -> None:
    """Write BigQuery ML statements, and run them locally or in BigQuery."""


@group.command()
@click.argument("model_path", metavar="[MODEL]", required=False)
@click.option("--table", required=True, help="The BigQuery table to train on.")
@_name_option
@click.option("--label", metavar="COLUMN", help="The column to predict, where there is no MODEL.")
@options.column_options
@options.pairs_option("--option", "NAME=VALUE", "Set a BigQuery option, or remove it with NULL.")
@click.option("--num-trials", type=int, help="Let BigQuery tune the forest in this many trials.")
@click.option(
    "--replace/--no-replace", default=None, help="Whether to write OR REPLACE.  [default: replace]"
)
@_templates_option
@options.sql_output_option
@options.declared_options(Parameters)
def ddl(
    model_path: str | None, output: str | None, option: dict[str, str], **arguments: Any
) -> None:
    """Print the CREATE MODEL for a trained model, or for parameters alone.

    \b
      rf-sql bigquery ddl adult.forest --table ops.people --name ops.income_forest
    """
    from rf_sql.bigquery import create_model

    options.check_output(output, model_path)
    arguments = options.given(arguments)
    if option:
        from rf_sql.bigquery.constants import parse_constant

        arguments["options"] = {name: parse_constant(value) for name, value in option.items()}
    lists = [name for name in ("features", "exclude", "categorical") if name in arguments]
    if model_path is None:
        arguments.update((name, options.split(arguments[name])) for name in lists)
        print_sql(create_model(**arguments), output)
    elif fixed := [name for name in ("label", "task", *lists) if name in arguments]:
        raise click.UsageError(f"--{fixed[0]} is taken from MODEL. Leave out one or the other.")
    else:
        print_sql(options.load_model(model_path).to_bigquery_ml(**arguments), output)


@group.command()
@click.argument("kind")
@click.argument("model_path", metavar="[MODEL]", required=False)
@_name_option
@click.option("--table", help="The BigQuery table to predict or evaluate.")
@click.option("--threshold", type=float, help="The decision threshold of a binary model.")
@click.option("--trial-id", type=int, help="The trial of a tuned model.")
@click.option("--top-k-features", type=int, help="How many features explain_predict reports.")
@click.option(
    "--class-level-explain", is_flag=True, default=None, help="Make global_explain report by class."
)
@click.option("--uri", help="Where export_model writes, in Cloud Storage.")
@_templates_option
@options.sql_output_option
def sql(model_path: str | None, output: str | None, **arguments: Any) -> None:
    """Print a statement that uses a BigQuery ML model.

    KIND is predict, evaluate, confusion_matrix, roc_curve, feature_importance, global_explain,
    explain_predict or export_model. With MODEL, columns are prepared as in its CREATE MODEL.
    """
    from rf_sql.bigquery import statement

    options.check_output(output, model_path)
    model = options.load_model(model_path) if model_path else None
    print_sql(statement(model=model, **options.given(arguments)), output)


@group.command()
@click.argument("script", metavar="FILE", type=click.File(encoding="utf-8-sig"), required=False)
@click.option("--db", metavar="FILE", help="Run on this DuckDB database.")
@click.option("--project", help="Run in BigQuery, billed to this project.")
@options.pairs_option(
    "--parameter", "NAME=VALUE", "The value of @NAME, as a literal or a bare word."
)
@click.option(
    "--stand-in",
    is_flag=True,
    default=None,
    help="Locally, train a forest for any supervised model type.",
)
@click.option("--default-project", help="Locally, the project of the names that have none.")
@click.option(
    "--dry-run",
    is_flag=True,
    default=None,
    help="Only let BigQuery check the script and estimate its bytes.",
)
@click.option("--maximum-bytes-billed", type=int, help="Fail, free of charge, above this estimate.")
@click.option(
    "--destination", metavar="TABLE", help="Write a query's result to this BigQuery table."
)
@click.option("--replace", is_flag=True, default=None, help="Replace the rows of the destination.")
@click.option("--job-id", help="Return to this job in BigQuery, in place of running FILE.")
@click.option("-o", "--output", metavar="FILE", help="Write the last result to a file.")
@_service_options
def run(
    script: Any,
    db: str | None,
    project: str | None,
    endpoint: str | None,
    output: str | None,
    parameter: dict[str, str],
    **settings: Any,
) -> None:
    """Run a BigQuery script on DuckDB or in BigQuery, and show its last result.

    \b
      rf-sql bigquery run forest.sql --db test.duckdb
    """
    from rf_sql import bigquery
    from rf_sql.bigquery.constants import parse_constant
    from rf_sql.data.connections import connect
    from rf_sql.data.output import copy_options

    if (db is None) == (project is None):
        raise click.UsageError("Give either --db, to run locally, or --project.")
    if output:
        options.check_output(output, db, script and script.name)
        copy_options(output)
    text, settings = script and options.read_sql(script), options.given(settings)
    settings["parameters"] = {name: parse_constant(value) for name, value in parameter.items()}
    if db:
        from rf_sql.bigquery.local.script import changes_database

        with options.opened(db, write=changes_database(text or "")) as con:
            con.execute("SET TimeZone = 'UTC'")
            _show(bigquery.run(text, con=con, **settings), output)
    elif project:
        from rf_sql.bigquery.client import make_client

        settings["max_rows"] = None if output else _MOST_ROWS + 1
        result = bigquery.run(text, client=make_client(project, endpoint), **settings)
        if settings.get("dry_run"):
            say(
                f"BigQuery found no fault in what it checked, which would process {result:,} bytes."
            )
        else:
            _show(connect().from_arrow(result) if result.num_columns else None, output)


def _show(result: Any, output: str | None) -> None:
    from rf_sql.data.output import as_columns, write_file

    if result is None:
        tell("Done. The script returned no rows.")
    elif output:
        write_file(result, output)
    else:
        columns = as_columns(result.limit(_MOST_ROWS))
        print_table(list(columns), list(zip(*columns.values(), strict=True)))
        if len(result) > _MOST_ROWS:
            tell(f"These are the first {_MOST_ROWS} rows. -o FILE writes them all.")


@group.command()
@click.argument("data")
@click.option("--table", required=True, help="The BigQuery table to load.")
@click.option("--project", required=True, help="The BigQuery project.")
@click.option(
    "--nodes", is_flag=True, help="DATA is a model: load its nodes, for compile --nodes-table."
)
@click.option("--replace", is_flag=True, help="Replace the rows of an existing table.")
@_service_options
@options.data_options
def upload(
    data: str, project: str, endpoint: str | None, nodes: bool, db: str | None, **arguments: Any
) -> None:
    """Load local data, or a model's nodes, into a BigQuery table."""
    from rf_sql import bigquery
    from rf_sql.bigquery.client import make_client

    rows = options.load_model(data) if nodes else data
    with options.database(db) as con:
        bigquery.upload(
            rows, client=make_client(project, endpoint), con=con, **options.given(arguments)
        )
    tell(f"Loaded {arguments['table']}")
