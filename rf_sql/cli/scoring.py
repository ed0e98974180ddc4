"""The commands that turn a model into SQL or predictions."""

import shutil
import sys
from typing import Any

import click

from rf_sql.cli import options
from rf_sql.cli.terminal import cell, print_sql, print_table, progress_bar, say, tell
from rf_sql.data.options import ReadOptions
from rf_sql.errors import RfSqlError

_PREVIEW_ROWS = 10


_applying_options = options.combined(
    options.model_argument,
    click.argument("data"),
    click.option(
        "-o",
        "--output",
        metavar="FILE",
        help="A .parquet, .csv, .tsv or .jsonl file, or - for CSV on standard output.",
    ),
    click.option("--into", metavar="TABLE", help="A new table in the --db database."),
    click.option("--replace", is_flag=True, help="Let --into replace an existing table."),
    click.option("--append", is_flag=True, help="Let --into add to a table of the same columns."),
)


@click.command()
@_applying_options
@click.option(
    "--engine", type=click.Choice(["sql", "native"]), help="Run the SQL, or the native kernel."
)
@options.layout_option
@options.output_options
@options.decision_options
@options.data_options
def score(**arguments: Any) -> None:
    """Score data in DuckDB. With no output named, show the first rows.

    \b
      rf-sql score adult.forest new.parquet -o scored.parquet
      rf-sql score adult.forest people --db shop.duckdb --into scored --reasons 3
    """
    _apply("score", **arguments)


@click.command()
@_applying_options
@options.keep_option
@click.option("--positive", metavar="CLASS", help="Which of two classes to explain.")
@options.data_options
def explain(**arguments: Any) -> None:
    """Give each row the exact SHAP value of every column.

    \b
      rf-sql explain adult.forest new.parquet -o shap.parquet
    """
    with progress_bar("Explaining rows") as progress:
        _apply("explain", progress=progress, **arguments)


def _apply(
    action: str,
    model_path: str,
    data: str,
    output: str | None,
    into: str | None,
    replace: bool,
    append: bool,
    db: str | None,
    **arguments: Any,
) -> None:
    from rf_sql.data import output as writing
    from rf_sql.data.opening import open_source

    if into and (output or not db):
        raise click.UsageError("--into needs --db, and cannot go with --output.")
    if append and (replace or not into):
        raise click.UsageError("--append needs --into, and cannot go with --replace.")
    if output not in (None, "-"):
        options.check_output(output, data, model_path, db=db)
        writing.copy_options(output or "")
    model, arguments = options.load_model(model_path), options.given(arguments)
    apply = getattr(model, action)
    with options.database(db, write=bool(into)) as con:
        source = open_source(data, con, ReadOptions.take(arguments))
        if con and into:
            writing.check_table(con, into, source, may_exist=replace or append)
            if append:
                writing.append_table(apply(source, **arguments), con, into)
            else:
                writing.write_table(apply(source, **arguments), con, into, replace=replace)
        elif output == "-":
            writing.write_stream(apply(source, **arguments), sys.stdout.buffer)
        elif output:
            writing.write_file(apply(source, **arguments), output)
        else:
            columns = writing.as_columns(apply(source, limit=_PREVIEW_ROWS, **arguments))
            carried = source.types.keys() - set(model.label.output_names)
            first = next((i for i, name in enumerate(columns) if name not in carried), 0)
            _preview(columns, len(columns) - first)
    if into or output not in (None, "-"):
        tell(f"Wrote {into or output}")


def _preview(columns: dict[str, list[Any]], n_outputs: int) -> None:
    """The new columns, after as many of the input's as fit."""
    names = list(columns)
    outputs, inputs = names[-n_outputs:][:12], names[:-n_outputs]
    widths = {name: 2 + max(len(cell(value)) for value in (name, *columns[name])) for name in names}
    room = shutil.get_terminal_size((160, 24)).columns - sum(widths[name] for name in outputs)
    shown = [
        name
        for i, name in enumerate(inputs)
        if not i or sum(map(widths.__getitem__, inputs[: i + 1])) <= room
    ]
    print_table(
        shown + outputs, list(zip(*(columns[name] for name in shown + outputs), strict=True))
    )
    tell("This is a preview. -o FILE or --into TABLE writes every row and column.")


@click.command("compile")
@options.model_argument
@click.option("--table", metavar="NAME", help="The table or view to score.")
@click.option("--dbt-ref", metavar="NAME", help="Write a dbt model that scores ref(NAME).")
@click.option(
    "--dialect", metavar="NAME", help="duckdb (default), bigquery, postgres, sqlite or spark."
)
@click.option("--view", is_flag=True, help="Work row by row, so that filters reach the table.")
@click.option(
    "--nodes-table", metavar="NAME", help="For BigQuery: walk nodes loaded into this table."
)
@options.sql_output_option
@options.layout_option
@options.output_options
@options.decision_options
def compile_(model_path: str, output: str | None, keep: tuple[str, ...], **arguments: Any) -> None:
    """Print one self-contained SELECT that scores a table.

    \b
      rf-sql compile adult.forest --table people > score.sql
    """
    options.check_output(output, model_path)
    sql = options.load_model(model_path).to_sql(
        keep=options.split(keep) or None, **options.given(arguments)
    )
    print_sql(sql, output)


@click.command()
@options.model_argument
@click.argument("data", required=False)
@click.option(
    "--sql",
    "sql_file",
    type=click.File(encoding="utf-8-sig"),
    help="Check this compiled query, not a fresh one.",
)
@click.option("--table", metavar="NAME", help="The table that the --sql query reads.")
@options.layout_option
@options.data_options
def verify(
    model_path: str, data: str | None, sql_file: Any, db: str | None, **arguments: Any
) -> None:
    """Run the SQL on DATA, in DuckDB also on edge rows, and compare it with the native kernel."""
    from rf_sql.data.servers import is_server

    if sql_file and not (arguments["table"] or (db and is_server(db))):
        raise click.UsageError("--sql needs --table, the name that the query was compiled for.")
    model, sql = options.load_model(model_path), sql_file and options.read_sql(sql_file)
    with options.database(db) as con:
        found = model.verify(data, con=con, sql=sql, **options.given(arguments))
    compared = f"{found.rows:,} given rows and {found.edge_rows:,} edge rows"
    if not found:
        raise RfSqlError(f"The SQL differs from the kernel on {found.differences:,} of {compared}.")
    say(f"The SQL matches the kernel on {compared}; the largest gap is {found.largest_gap:.1e}.")


COMMANDS = [score, explain, compile_, verify]
