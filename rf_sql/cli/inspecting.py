"""The commands that measure and explain a model."""

from typing import Any

import click

from rf_sql.cli import options, summaries
from rf_sql.cli.terminal import print_json, say, tell
from rf_sql.errors import RfSqlError
from rf_sql.files import write_text


@click.command()
@options.model_argument
@click.argument("data")
@options.pairs_option("--fail-under", "METRIC=VALUE", "Exit with 1 if a score is below this.")
@options.pairs_option(
    "--fail-over", "METRIC=VALUE", "Exit with 1 if an error or loss is above this."
)
@click.option("--by", metavar="COLUMN", help="Also measure each segment of this column.")
@click.option(
    "--interval", type=float, metavar="LEVEL", help="The interval to check.  [default: 0.9]"
)
@options.decision_options
@options.json_option
@options.data_options
def evaluate(
    model_path: str,
    data: str,
    fail_under: dict[str, str],
    fail_over: dict[str, str],
    as_json: bool,
    db: str | None,
    **arguments: Any,
) -> None:
    """Measure a model on labelled rows.

    \b
      rf-sql evaluate adult.forest test.parquet --fail-under roc_auc=0.82
    """
    from rf_sql.inspection.metrics import Gates

    model = options.load_model(model_path)
    gates = Gates.of(fail_under, fail_over, len(model.label.classes))
    with options.database(db) as con:
        metrics = model.evaluate(data, con=con, **options.given(arguments))
    if as_json:
        print_json(metrics)
    else:
        summaries.print_metrics(metrics, model.label.class_values)
    if failures := gates.failures(metrics):
        raise RfSqlError(" ".join(failures))


@click.command()
@options.model_argument
@options.json_option
def describe(model_path: str, as_json: bool) -> None:
    """Show a model's features, settings, size, quality and importances."""
    model = options.load_model(model_path)
    if as_json:
        print_json(model.describe())
        return
    summaries.print_summary(facts := model.describe(), every_metric=True)
    settings = ", ".join(f"{name}={value!r}" for name, value in model.parameters.changed().items())
    say(f"Settings: {settings or 'the defaults'}")
    say()
    summaries.print_importance(facts["importance"])


@click.command()
@options.model_argument
@click.argument("data")
@click.option("--oob", is_flag=True, help="DATA is the training data: measure out of bag.")
@click.option("--repeats", type=int, help="Shuffles of each feature.  [default: 5]")
@options.pairs_option("--group", "NAME=A,B", "Shuffle these features as one.")
@click.option("--metric", metavar="NAME", help="The quality to measure, such as log_loss.")
@options.json_option
@options.data_options
def importance(
    model_path: str,
    data: str,
    group: dict[str, str],
    as_json: bool,
    db: str | None,
    **arguments: Any,
) -> None:
    """Measure permutation importance on labelled rows."""
    model = options.load_model(model_path)
    groups = {name: members.split(",") for name, members in group.items()}
    with options.database(db) as con:
        found = model.permutation_importance(
            data, con=con, groups=groups, **options.given(arguments)
        )
    (print_json if as_json else summaries.print_importance)(found)


@click.command()
@options.model_argument
@click.argument("data", required=False)
@click.option("-o", "--output", required=True, metavar="FILE", help="The HTML file to write.")
@options.data_options
def report(
    model_path: str, data: str | None, output: str, db: str | None, **arguments: Any
) -> None:
    """Write one HTML page that explains a model. Labelled DATA adds most of the charts.

    \b
      rf-sql report adult.forest test.parquet -o adult.html
    """
    options.check_output(output, model_path, data, db=db)
    model = options.load_model(model_path)
    with options.database(db) as con:
        write_text(output, model.report(data, con=con, **options.given(arguments)))
    tell(f"Wrote {output}")


COMMANDS = [evaluate, describe, importance, report]
