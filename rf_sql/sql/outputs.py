"""From the lanes' totals to the columns that a query adds."""

from rf_sql.decision import PREDICTED, Step
from rf_sql.dialects import Dialect
from rf_sql.dialects.text import Columns, case_of, distinct_names
from rf_sql.record import ModelRecord
from rf_sql.sql.lanes import Lanes
from rf_sql.sql.reasons import explaining_outputs, explaining_steps
from rf_sql.sql.wanted import Wanted


def concluding_steps(
    model: ModelRecord, lanes: Lanes, wanted: Wanted, dialect: Dialect
) -> list[Step]:
    """The head's steps, which pass the other lanes along, and then those that explain."""
    extra, head = lanes.extra_names, model.head.steps(lanes.scores, dialect)
    steps = [Step(own.name, own.columns | dict(zip(extra, extra, strict=True))) for own in head]
    if lanes.credits:
        passed, credits = [*head[-1].columns, *extra[: lanes.has_spread]], extra[lanes.has_spread :]
        steps += explaining_steps(model, lanes.credits, credits, passed, wanted, dialect)
    return steps


def output_columns(
    model: ModelRecord,
    lanes: Lanes,
    wanted: Wanted,
    last: Step,
    inputs: list[str],
    dialect: Dialect,
) -> Columns:
    """Each new column's name and SQL. `inputs` are the data's own names for the model's inputs."""
    label = model.label
    result = {alias: dialect.result(alias, place) for place, alias in enumerate(last.columns)}
    predicted = result[PREDICTED]
    if label.classes:
        classes = [dialect.class_value(name, label.sql_type) for name in label.classes]
        predicted = case_of(predicted, [(str(k), own) for k, own in enumerate(classes)])
    columns = [predicted, *(result[alias] for alias in model.head.probability_aliases)]
    found = list(zip(label.output_names, columns, strict=True))
    if wanted.shap:  # only the class that is explained, where that varies
        found = found[: len(label.classes) > 2]
    n_predictions = len(found)
    if wanted.interval is not None:
        found += _bounds(model, wanted.interval, predicted, result[lanes.extra_names[0]], dialect)

    def text_of(place: int) -> str:
        column = dialect.shown(inputs[place])
        return case_of("", [(f"{column} IS NOT NULL", dialect.printed(column))])

    if lanes.credits:
        found += explaining_outputs(model, lanes.credits, wanted, result, text_of, dialect)
    if wanted.model_id:
        found.append(("model_id", dialect.string(model.digest)))
    # An output replaces a column of its name, but an input called `baseline` must survive.
    names = [dialect.legal_name(name) for name, _ in found]
    taken = [*distinct_names(names[:n_predictions]), *inputs, label.name]
    names = taken[:n_predictions] + distinct_names(taken + names[n_predictions:])[len(taken) :]
    return {name: sql for name, (_, sql) in zip(names, found, strict=True)}


def _bounds(
    model: ModelRecord, level: float, predicted: str, total: str, dialect: Dialect
) -> list[tuple[str, str]]:
    """`Intervals.bounds` in SQL."""
    multiples = model.require_intervals().multiples
    lower, upper = (
        f"{predicted} + {dialect.double(own / model.forest.n_trees)} * {total}"
        for own in multiples.at(level)
    )
    if multiples.never_negative:
        lower = f"{dialect.greatest}({lower}, {dialect.double(0)})"
    return [(f"lower_{model.label.name}", lower), (f"upper_{model.label.name}", upper)]
