"""The ML table functions. Each is registered with the settings that it takes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from sqlglot import exp

from rf_sql.bigquery.googlesql.expressions import name_of
from rf_sql.bigquery.googlesql.parsing import called
from rf_sql.bigquery.googlesql.queries import translate_query
from rf_sql.bigquery.googlesql.scope import Rows, Scope, only
from rf_sql.bigquery.googlesql.values import Type, coercion_cost
from rf_sql.bigquery.local import explaining, results
from rf_sql.bigquery.local.models import INPUT_ALIAS, LocalModel, find_model, trial_name
from rf_sql.bigquery.local.names import Name
from rf_sql.bigquery.local.results import Table
from rf_sql.data.source import Source
from rf_sql.dialects import DUCKDB
from rf_sql.dialects.text import case_of
from rf_sql.errors import RfSqlError, log, suggestion
from rf_sql.scoring.install import macro_name

if TYPE_CHECKING:
    from rf_sql.bigquery.local.session import Session

_SETTINGS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "threshold": ("a number from 0 to 1", lambda own: type(own) in (int, float) and 0 <= own <= 1),
    "thresholds": ("an array of numbers", lambda own: isinstance(own, list) and own),
    "trial_id": ("an INT64", lambda own: type(own) is int),
    "top_k_features": ("an INT64 above 0", lambda own: type(own) is int and own > 0),
    "approx_feature_contrib": ("a BOOL", lambda own: isinstance(own, bool)),
    "class_level_explain": ("a BOOL", lambda own: isinstance(own, bool)),
}
_ROW = '"rf_sql row"'


@dataclass(frozen=True)
class Call:
    session: Session
    scope: Scope
    function: str
    local: LocalModel
    data: Rows | None
    settings: dict[str, Any]

    @property
    def rows(self) -> Rows:
        """The data, which must have the model's columns in types that fit."""
        if self.data is None:
            raise RfSqlError(f"ML.{self.function} needs input data.")
        plain = [own.name for own in self.local.model.inputs if own.name not in self.local.inputs]
        for name in self.local.types or plain:
            if not (column := only(name, self.data.columns)):
                hint = suggestion(name, dict(self.data.columns))
                raise RfSqlError(
                    f"The model needs {name!r}, which the input of ML.{self.function} lacks. {hint}"
                )
            wanted = self.local.types.get(name, column.type.name)
            if wanted != column.type.name and coercion_cost(column, Type(wanted)) is None:
                raise RfSqlError(
                    f"The model was trained with {name!r} as {wanted}, not {column.type}."
                )
        return self.data

    def source(self, sql: str) -> Source:
        con = self.session.con
        return Source(
            con.sql(self.scope.standalone(sql)), con, title=f"the input of ML.{self.function}"
        )

    def stored(self, key: str, otherwise: str) -> Table:
        if key not in self.local.results:
            raise RfSqlError(f"ML.{self.function} {otherwise}.")
        return dict(self.local.results[key])

    def with_trial(self, trial: int) -> Call:
        trials = self.stored("TRIAL_INFO", "takes a trial_id only for a model that was tuned")
        if trial not in trials["trial_id"]:
            raise RfSqlError(f"The model has no trial {trial}.")
        if trial == self.local.trial:
            return self
        return replace(self, local=find_model(self.session.con, trial_name(self.local.name, trial)))


Answer = Callable[[Call], Table | str]  # a table, or the SQL of a query


class Function(NamedTuple):
    answer: Answer
    settings: tuple[str, ...]
    takes_data: bool


FUNCTIONS: dict[str, Function] = {}


def _registered(
    *names: str, settings: tuple[str, ...] = (), takes_data: bool = False
) -> Callable[[Answer], Answer]:
    def register(answer: Answer) -> Answer:
        FUNCTIONS.update(dict.fromkeys(names, Function(answer, settings, takes_data)))
        return answer

    return register


def ml_table(session: Session, node: Any, scope: Scope) -> Rows:
    name = called(node)
    if not (function := FUNCTIONS.get(name.removeprefix("ML."))):
        raise RfSqlError(
            f"{name} is not available locally. What is available: ML.{', ML.'.join(FUNCTIONS)}."
        )
    queries = [own for own in node.expressions if isinstance(own, exp.Query)]
    if not 1 <= len(queries) <= 1 + function.takes_data:
        raise RfSqlError(
            f"{name} takes a MODEL{', and then a TABLE or a query' * function.takes_data}."
        )
    local = find_model(session.con, session.names.model(Name.of(queries[0])))
    data = _as_table(translate_query(queries[1], scope), scope) if queries[1:] else None
    settings = _settings(
        session, name, function, [own for own in node.expressions if not isinstance(own, exp.Query)]
    )
    call = Call(session, scope, name.removeprefix("ML."), local, data, settings)
    if "trial_id" in settings:
        call = call.with_trial(settings["trial_id"])
    model = call.local.model.with_threshold(settings.get("threshold"))
    found = function.answer(replace(call, local=replace(call.local, model=model)))
    sql = f"({found if isinstance(found, str) else results.as_sql(found, model.label)})"
    return Rows.of_relation(sql, session.con.sql(scope.standalone(f"FROM {sql}")))


def _as_table(rows: Rows, scope: Scope) -> Rows:
    if not rows.is_value:
        return rows
    inside = scope.inner()
    source = inside.add("", rows)
    return Rows.selecting(inside.columns, f"FROM {source}")


def _settings(session: Session, name: str, function: Function, nodes: list[Any]) -> dict[str, Any]:
    settings = {}
    for node in nodes:
        if isinstance(node, exp.Struct):
            for own in node.expressions:
                value = own.expression if isinstance(own, exp.PropertyEQ) else own
                settings[name_of(own).lower()] = session.python_value(value)
        else:
            settings["thresholds"] = session.python_value(node)
    for key, value in settings.items():
        if key not in function.settings:
            raise RfSqlError(f"{name} takes no {key!r}.")
        if not _SETTINGS[key][1](value):
            raise RfSqlError(f"{key} must be {_SETTINGS[key][0]}.")
    return settings


def _beside(call: Call, outputs: dict[str, str], given: dict[str, str]) -> str:
    """A select list: the trial, the outputs, and the input's columns that they do not replace."""
    outputs = ({"trial_id": f"{call.local.trial}::BIGINT"} if call.local.trial else {}) | outputs
    taken = {name.lower() for name in outputs}
    outputs |= {name: sql for name, sql in given.items() if name.lower() not in taken}
    return ", ".join(f"{sql} AS {DUCKDB.identifier(name)}" for name, sql in outputs.items())


def _classes(local: LocalModel) -> list[str]:
    label = local.model.label
    return [DUCKDB.class_value(name, label.sql_type) for name in label.classes]


@_registered("PREDICT", settings=("threshold", "trial_id"), takes_data=True)
def _predict(call: Call) -> str:
    local, rows, classes = call.local, call.rows, _classes(call.local)
    label, head = local.model.label, local.model.head
    choice, *chances = map(DUCKDB.identifier, label.output_names)
    if "threshold" in call.settings:
        choice = case_of("", [(head.second_wins_sql(chances, DUCKDB), classes[1])], classes[0])
    outputs = {label.predicted_name: choice}
    if classes:
        pairs = [
            f"{{'label': {own}, 'prob': {chance}}}"
            for own, chance in zip(classes, chances, strict=True)
        ]
        # BigQuery promises no order, but scripts count on the positive class coming first.
        outputs[f"{label.predicted_name}_probs"] = (
            f"[{', '.join(pairs[:: -1 if head.positive else 1])}]"
        )
    carried = [f"{own.sql} AS rf_sql_given{i}" for i, (_, own) in enumerate(rows.columns)]
    given = {
        own.sql[1:-1].replace('""', '"'): f"rf_sql_given{i}"
        for i, (_, own) in enumerate(rows.columns)
    }
    alias = call.scope.new_alias()
    return (
        f"WITH {alias} AS ({local.prepared(rows.sql, *carried)}) SELECT "
        f"{_beside(call, outputs, given)} "
        f"FROM {macro_name(call.session.con, local.name)}('{alias}')"
    )


@_registered(
    "EXPLAIN_PREDICT",
    settings=("threshold", "trial_id", "top_k_features", "approx_feature_contrib"),
    takes_data=True,
)
def _explain_predict(call: Call) -> str:
    local, session, settings = call.local, call.session, call.settings
    numbered = call.source(f"SELECT *, row_number() OVER () - 1 AS {_ROW} FROM {call.rows.sql}")
    held = session.held(numbered.relation)
    features = call.source(f"{local.prepared(held)} ORDER BY {_ROW} ASC").read_once()[0]
    found = explaining.explain(local, features, settings.get("approx_feature_contrib", False))
    columns = explaining.as_columns(found, settings.get("top_k_features", 5))
    table = pa.table(
        columns | {"place": np.arange(len(found.predicted)), "predicted": found.predicted}
    )
    answers = session.held(session.con.from_arrow(table))
    classes = _classes(local)
    outputs = {
        local.model.label.predicted_name: f"[{', '.join(classes)}][ours.predicted + 1]"
        if classes
        else "ours.predicted"
    }
    outputs |= {name: f"ours.{name}" for name in columns}
    given = {name: f"given.{DUCKDB.identifier(name)}" for name in numbered.relation.columns[:-1]}
    return (
        f"SELECT {_beside(call, outputs, given)} FROM {held} AS given "
        f"JOIN {answers} AS ours ON ours.place = given.{_ROW} ORDER BY ours.place ASC"
    )


@_registered("TRANSFORM", takes_data=True)
def _transform(call: Call) -> str:
    if not call.local.transform:
        raise RfSqlError("ML.TRANSFORM needs a model that this release created with TRANSFORM.")
    given = {name.lower(): (name, own.sql) for name, own in call.rows.columns}
    outputs = {
        name: sql
        for name, (sql, origins) in call.local.transform.items()
        if all(own.lower() in given for own in origins)
    }
    used = {
        own.lower()
        for name, (_, origins) in call.local.transform.items()
        for own in (name, *origins)
    }
    outputs |= dict(own for key, own in given.items() if key not in used)
    selected = ", ".join(f"{sql} AS {DUCKDB.identifier(name)}" for name, sql in outputs.items())
    return f"SELECT {selected} FROM {call.rows.sql} AS {INPUT_ALIAS}"


@_registered("EVALUATE", "CONFUSION_MATRIX", settings=("threshold", "trial_id"), takes_data=True)
def _measured(call: Call) -> Table:
    if call.data is None:
        return _measured_in_training(call)
    label = call.local.model.label.name
    if not only(label, call.rows.columns):
        raise RfSqlError(f"The input of ML.{call.function} lacks the label {label!r}.")
    source = call.source(call.local.prepared(call.rows.sql, DUCKDB.identifier(label)))
    table = results.measured(
        call.function, call.local.model, source, call.settings.get("thresholds", ())
    )
    return results.of_trial(table, call.local.trial)


FUNCTIONS["ROC_CURVE"] = FUNCTIONS["EVALUATE"]._replace(settings=("thresholds", "trial_id"))


def _measured_in_training(call: Call) -> Table:
    if call.settings.keys() - {"trial_id"}:
        raise RfSqlError(f"ML.{call.function} needs input data beside a threshold.")
    calls = [call]
    if call.function == "EVALUATE" and call.local.trial and not call.settings:
        calls = list(map(call.with_trial, call.local.results["TRIAL_INFO"]["trial_id"]))
    tables = [
        results.of_trial(
            own.local.results.get(call.function)
            or results.from_summary(call.function, own.local.model),
            own.local.trial,
        )
        for own in calls
    ]
    return {name: [value for own in tables for value in own[name]] for name in tables[0]}


@_registered("FEATURE_IMPORTANCE")
def _feature_importance(call: Call) -> Table:
    return results.of_trial(results.feature_importance(call.local), call.local.trial)


@_registered("GLOBAL_EXPLAIN", settings=("class_level_explain",))
def _global_explain(call: Call) -> Table:
    by_class = call.settings.get("class_level_explain") and call.local.model.label.classes
    if not (call.local.results or by_class):
        log.warning(
            "No script created this model, so ML.GLOBAL_EXPLAIN is estimated from its trees."
        )
        return explaining.from_trees(call.local)
    need = "needs a model that was created with ENABLE_GLOBAL_EXPLAIN = TRUE"
    return results.of_trial(
        call.stored("GLOBAL_EXPLAIN" + " by class" * bool(by_class), need), call.local.trial
    )


@_registered("FEATURE_INFO")
def _feature_info(call: Call) -> Table:
    return call.local.results.get("FEATURE_INFO") or results.remembered_features(call.local)


@_registered("TRAINING_INFO")
def _training_info(call: Call) -> Table:
    if call.local.trial:
        raise RfSqlError("A tuned model has no ML.TRAINING_INFO. Use ML.TRIAL_INFO.")
    return call.local.results.get("TRAINING_INFO") or results.remembered_training(call.local.model)


@_registered("TRIAL_INFO")
def _trial_info(call: Call) -> Table:
    return call.stored("TRIAL_INFO", "needs a model that was created with NUM_TRIALS")


@_registered("WEIGHTS")
def _weights(call: Call) -> str:
    if call.local.stands_for not in ("LINEAR_REG", "LOGISTIC_REG"):
        raise RfSqlError("In BigQuery, ML.WEIGHTS is for linear models. Use ML.FEATURE_IMPORTANCE.")
    log.warning("A forest has no weights, so those of ML.WEIGHTS are NULL.")
    titles = ", ".join(
        map(DUCKDB.string, [*dict.fromkeys(call.local.titles.values()), "__INTERCEPT__"])
    )
    return (
        f"SELECT unnest([{titles}]) AS processed_input, NULL::DOUBLE AS weight, "
        "[]::STRUCT(category VARCHAR, weight DOUBLE)[] AS category_weights"
    )
