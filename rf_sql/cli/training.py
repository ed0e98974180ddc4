"""The commands that make a model."""

from typing import Any

import click

from rf_sql.cli import options, summaries
from rf_sql.cli.terminal import print_json, progress_bar, tell
from rf_sql.parameters import Parameters

_shared = options.combined(
    click.argument("data"),
    click.option("--label", required=True, metavar="COLUMN", help="The column to predict."),
    click.option("-o", "--output", required=True, metavar="MODEL", help="The model file to write."),
    options.column_options,
    click.option("--validation", metavar="DATA", help="Labelled rows to validate on."),
    click.option(
        "--time", metavar="COLUMN", help="Validate on the latest rows, then refit on all."
    ),
    click.option("--group", metavar="COLUMN", help="Validate on whole groups, then refit on all."),
    click.option(
        "--classic", is_flag=True, help="Choose nothing: grow scikit-learn's default forest."
    ),
    click.option("--sample", type=int, metavar="ROWS", help="Train on a repeatable sample."),
    click.option(
        "--calibration",
        "--calibrate",
        type=click.Choice(["isotonic", "sigmoid", "temperature", "none"]),
        help="Calibrate the probabilities.",
    ),
    options.decision_options,
    click.option(
        "--flag-top",
        type=float,
        metavar="SHARE",
        help="Choose the threshold that flags this share of rows.",
    ),
    click.option(
        "--cost", metavar="fn=PRICE,fp=PRICE", help="Choose the threshold that costs least."
    ),
    click.option("--importance", is_flag=True, help="Measure and store permutation importance."),
    click.option(
        "--oob-output", metavar="FILE", help="Write the rows with out-of-bag predictions."
    ),
    click.option("--max-sql-bytes", type=int, help="Grow the best forest whose nested CASE fits."),
    click.option("--dialect", metavar="NAME", help="The SQL that has to fit.  [default: bigquery]"),
    click.option("--metric", metavar="NAME", help="What to compare forests by, such as log_loss."),
    options.json_option,
)


@click.command()
@_shared
@options.declared_options(Parameters)
@options.data_options
def train(**arguments: Any) -> None:
    """Train a forest, and report its quality.

    \b
      rf-sql train adult.parquet --label income -o adult.forest
    """
    _run("train", **arguments)


@click.command()
@_shared
@options.declared_options(Parameters, several=("max_features", "min_samples_leaf"))
@options.data_options
def tune(**arguments: Any) -> None:
    """Train with the best max_features and min_samples_leaf.

    \b
      rf-sql tune adult.parquet --label income -o adult.forest
    """
    _run("tune", **arguments)


def _run(
    action: str, data: str, output: str, db: str | None, as_json: bool, **arguments: Any
) -> None:
    from pathlib import Path

    from rf_sql import api

    oob_output = arguments["oob_output"]
    options.check_output(output, data, arguments["validation"], db=db)
    options.check_output(oob_output, data, arguments["validation"], db=db)
    if oob_output and Path(oob_output).resolve() == Path(output).resolve():
        raise click.UsageError("--oob-output and --output name the same file.")
    with options.database(db) as con, progress_bar("Growing trees") as progress:
        model = getattr(api, action)(data, con=con, progress=progress, **options.given(arguments))
    model.save(output)
    facts = model.describe()
    if as_json:
        print_json(facts)
    else:
        if facts["tuning"]:
            summaries.print_tuning(facts["tuning"])
        summaries.print_summary(facts)
        if arguments["importance"]:
            summaries.print_importance(facts["importance"])
    tell(f"Saved {output}")


@click.command("import")
@click.argument("file")
@click.option("-o", "--output", required=True, metavar="MODEL", help="The model file to write.")
@click.option("--label", metavar="NAME", help="What to call the prediction.  [default: label]")
@options.names_option("--features", "Name the columns, in the order of fit.")
@click.option("--check", metavar="DATA", help="Also compare with the original on these rows.")
@click.option("--trust-pickle", is_flag=True, help="Load a pickle, which can run any code.")
@options.data_options
def import_(
    file: str, output: str, features: tuple[str, ...], db: str | None, **arguments: Any
) -> None:
    """Import a scikit-learn, XGBoost or LightGBM model, or a BigQuery export.

    \b
      rf-sql import booster.json --label churn -o churn.forest
    """
    from rf_sql.api import import_model

    options.check_output(output, file, arguments["check"], db=db)
    with options.database(db) as con:
        names = options.split(features) or None
        model = import_model(file, features=names, con=con, **options.given(arguments))
    model.save(output)
    tell(f"Saved {output}: {model.forest.n_trees:,} trees on {len(model.inputs):,} columns")


COMMANDS = [train, tune, import_]
