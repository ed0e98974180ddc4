"""Writes CREATE MODEL, from a trained model or from parameters alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rf_sql.bigquery.columns import input_columns
from rf_sql.bigquery.mapping import Shape, size_note, to_options
from rf_sql.bigquery.options import HparamCandidates, HparamRange, Options, validate, value_sql
from rf_sql.data.options import as_list
from rf_sql.dialects import BIGQUERY
from rf_sql.errors import RfSqlError, log
from rf_sql.features.feature import Feature, plain_features
from rf_sql.features.inputs import CodeInput, InputColumn, NumberInput
from rf_sql.files import PathLike
from rf_sql.parameters import CLASSIFICATION, CRITERIA, Parameters
from rf_sql.record import ModelRecord, Selection
from rf_sql.sql.templates import comment, render

_WEIGHT, _SPLIT = "rf_sql_weight", "rf_sql_split"
_SEARCHED = {
    "COLSAMPLE_BYNODE": HparamRange(0.1, 0.9),
    "SUBSAMPLE": HparamRange(0.5, 0.95),
    "MAX_TREE_DEPTH": HparamRange(6, 20),
    "MIN_TREE_CHILD_WEIGHT": HparamRange(0, 10),
}


@dataclass(frozen=True)
class _Forest:
    """The forest that a statement should describe."""

    parameters: Parameters
    shape: Shape
    inputs: Sequence[InputColumn]  # empty for every column of the table
    label: InputColumn
    selection: Selection
    exclude: Sequence[str] = ()
    features: Sequence[Feature] = ()
    notes: Sequence[str] = field(default_factory=list)


def from_model(model: ModelRecord, name: str, table: str, **arguments: Any) -> str:
    model.require_forest("The CREATE MODEL of a forest")
    label, head, selection = model.label, model.head, model.summary.selection
    features = plain_features(len(model.inputs)) if model.summary.imported else model.features
    shape = Shape(
        label.task,
        len(features),
        len(label.classes),
        model.summary.rows,
        model.forest.depth,
        model.forest.n_nodes / model.forest.n_trees,
        isinstance(label.column, CodeInput),
    )
    notes = []
    if head.curves:
        notes.append("calibration has no counterpart in BigQuery.")
    if head.threshold is not None:
        notes.append(f"threshold={head.threshold} is lost: BigQuery squeezes probabilities.")
    if selection.sample:
        notes.append(f"sample={selection.sample} is lost: BigQuery trains on every row.")
    notes += [
        f"Column {own.name!r} was formatted text. In BigQuery it must be a number or a date."
        for own in model.inputs
        if not own.spelling.is_plain
    ]
    forest = _Forest(
        model.parameters, shape, model.inputs, label.column, selection, (), features, notes
    )
    return _statement(forest, name, table, **arguments)


def create_model(
    name: str,
    table: str,
    *,
    label: str = "label",
    task: str = CLASSIFICATION,
    features: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    categorical: str | Sequence[str] | None = None,
    **arguments: Any,
) -> str:
    """The CREATE MODEL for the forest closest to the given parameters, such as `n_estimators`.

    Other arguments, also for `Model.to_bigquery_ml`: `weight` and `holdout_where` as in `train`;
    `options`, BigQuery options that override ours (None removes one); `num_trials`, which turns
    tuning on; `replace`, for CREATE OR REPLACE; and `templates`, a folder of your own templates.
    """
    if task not in CRITERIA:
        raise RfSqlError(f"task must be classification or regression, not {task!r}.")
    codes, excluded = as_list(categorical), as_list(exclude)
    names = [name for name in as_list(features) if name not in excluded]
    if unlisted := set(codes) - set(names):
        raise RfSqlError(
            f"The categorical column {unlisted.pop()!r} must be among the listed features."
        )
    chosen = [(CodeInput if name in codes else NumberInput)(name) for name in names]
    shape = Shape(task, len(chosen) or None)
    forest = _Forest(Parameters(), shape, chosen, NumberInput(label), Selection(), excluded)
    return _statement(forest, name, table, **arguments)


def _statement(
    forest: _Forest,
    name: str,
    table: str,
    *,
    options: Mapping[str, Any] | None = None,
    num_trials: int | None = None,
    weight: str | None = None,
    holdout_where: str | None = None,
    replace: bool = True,
    templates: PathLike | None = None,
    **settings: Any,
) -> str:
    parameters = Parameters.of(vars(forest.parameters) | settings)
    parameters.check_task(forest.shape.task)
    chosen, notes = to_options(parameters, forest.shape)
    overrides = {option.upper(): value for option, value in (options or {}).items()}
    columns = input_columns(forest.inputs, forest.label, forest.features)
    label_name, label = list(columns.items())[-1]
    chosen = {"MODEL_TYPE": None, "INPUT_LABEL_COLS": [label_name.strip("`")]} | chosen
    if num_trials := overrides.get("NUM_TRIALS", num_trials):
        own_space = any(
            isinstance(value, HparamRange | HparamCandidates) for value in overrides.values()
        )
        chosen |= {"NUM_TRIALS": num_trials, "DATA_SPLIT_METHOD": "AUTO_SPLIT"} | (
            {} if own_space else _SEARCHED
        )
    if weight := weight or forest.selection.weight:
        columns[_WEIGHT] = _weight_sql(BIGQUERY.input_column(weight), label, chosen)
        chosen["INSTANCE_WEIGHT_COL"] = _WEIGHT
    if condition := holdout_where or forest.selection.holdout_where:
        held = _translated(condition)
        columns[_SPLIT] = (
            f"IF({held}, 'EVAL', 'TRAIN')" if num_trials else f"COALESCE({held}, FALSE)"
        )
        chosen |= {"DATA_SPLIT_METHOD": "CUSTOM", "DATA_SPLIT_COL": _SPLIT}
    final = validate(
        {option: value for option, value in (chosen | overrides).items() if value is not None}
    )
    if too_large := size_note(final, forest.shape):
        log.warning(too_large)
        notes.append(too_large)
    for option in ("DATA_SPLIT_COL", "INSTANCE_WEIGHT_COL"):
        if overrides.get(option) and forest.inputs:
            columns.setdefault(
                BIGQUERY.identifier(final[option]), BIGQUERY.identifier(final[option])
            )
    hidden = map(BIGQUERY.input_column, filter(None, [forest.label.name, weight, *forest.exclude]))
    lines = ["BigQuery trains its own XGBoost forest: comparable settings, different predictions."]
    return render(
        "bigquery/create_model",
        templates,
        comments=[comment(line) for line in (*lines, *notes, *forest.notes)],
        create="CREATE OR REPLACE MODEL" if replace else "CREATE MODEL",
        name=BIGQUERY.table(name),
        options={option: value_sql(value) for option, value in final.items()},
        everything=[] if forest.inputs else [f"* EXCEPT ({', '.join(hidden)})"],
        columns=columns,
        table=BIGQUERY.table(table),
        label=label,
    )


def _weight_sql(weight: str, label: str, options: Options) -> str:
    """BigQuery refuses class weights beside row weights, so this takes them over from `options`."""
    if options.pop("AUTO_CLASS_WEIGHTS", None):
        return (
            f"{weight} * SUM({weight}) OVER () / SUM({weight}) OVER (PARTITION BY CAST({label} "
            f"AS STRING)) "
            f"/ COUNT(DISTINCT {label}) OVER ()"
        )
    arms = "".join(
        f" WHEN {value_sql(name)} THEN {own}" for name, own in options.pop("CLASS_WEIGHTS", ())
    )
    return f"{weight} * CASE CAST({label} AS STRING){arms} ELSE 1 END" if arms else weight


def _translated(condition: str) -> str:
    import sqlglot

    from rf_sql.bigquery.googlesql.parsing import foreign_calls

    refusal = RfSqlError(
        f"The hold-out condition {condition!r} cannot be written for BigQuery. Give another as "
        "holdout_where (--holdout-where), such as MOD(FARM_FINGERPRINT(CAST(id AS STRING)), 5) = 0."
    )
    try:
        parsed = sqlglot.condition(condition, dialect="duckdb")
        sql = parsed.sql("bigquery", comments=False, unsupported_level=sqlglot.ErrorLevel.RAISE)
    except sqlglot.errors.SqlglotError as error:
        raise refusal from error
    if foreign_calls(sql):
        raise refusal
    return sql
