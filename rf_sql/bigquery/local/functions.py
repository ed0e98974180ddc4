"""Replaces each ML table function in a statement by DuckDB SQL that gives its result."""

from typing import Any

from sqlglot import exp

from rf_sql.bigquery.local import results
from rf_sql.bigquery.local.models import LocalModel, find_model
from rf_sql.bigquery.parsing import MLCall, constant, to_duckdb
from rf_sql.data.connections import Connection
from rf_sql.data.source import Source
from rf_sql.dialects import DUCKDB
from rf_sql.errors import RfSqlError
from rf_sql.features.matching import column_names
from rf_sql.scoring.install import macro_name

# The settings that each function takes.
_FUNCTIONS = {
    "PREDICT": {"threshold"},
    "EVALUATE": {"threshold"},
    "CONFUSION_MATRIX": {"threshold"},
    "ROC_CURVE": {"thresholds"},
    "FEATURE_IMPORTANCE": set[str](),
}


def expand_calls(con: Connection, node: Any) -> None:
    """Work from the inside out, and WITH first, so that a call's input is always plain SQL."""
    for child in sorted(node.iter_expressions(), key=lambda child: not isinstance(child, exp.With)):
        expand_calls(con, child)
    if call := MLCall.of(node):
        node.set("this", exp.var(f"({_result_sql(con, call, node)})"))
    elif isinstance(node, exp.Unnest) and node.expressions[0].name.lower().endswith("_probs"):
        _spread_fields(node)


def _spread_fields(unnest: Any) -> None:
    """In BigQuery, unnesting structs gives their fields as columns. DuckDB has to be asked."""
    alias = unnest.args.get("alias")
    name = to_duckdb(alias.columns[0]) if alias and alias.columns else "rf_probs"
    if isinstance(unnest.parent, exp.From | exp.Join) and not unnest.args.get("offset"):
        spread = f"(SELECT unnest({to_duckdb(unnest.expressions[0])}, max_depth := 2)) AS {name}"
        unnest.replace(exp.Table(this=exp.var(spread)))


def _result_sql(con: Connection, call: MLCall, node: Any) -> str:
    function, data = call.function, call.data
    if function not in _FUNCTIONS:
        raise RfSqlError(
            f"ML.{function} is not available locally. These are: ML.{', ML.'.join(_FUNCTIONS)}."
        )
    settings = _settings(call)
    local = find_model(con, call.model)
    if function == "FEATURE_IMPORTANCE":
        return _values_sql(results.feature_importance(local.model))
    if data is None:
        if settings or function not in local.results:
            raise RfSqlError(
                f"ML.{function} needs input data here, and a model that it applies to."
            )
        return _values_sql(local.results[function])
    model = local.model.with_threshold(settings.get("threshold"))
    rows = Source(
        con.sql(_in_scope(node, to_duckdb(data))), con, title=f"the input of ML.{function}"
    )
    column_names([own for own in model.inputs if own.name not in local.inputs], rows)
    if function == "PREDICT":
        return _predict_sql(
            local,
            to_duckdb(data),
            settings.get("threshold"),
            list(rows.types),
            macro_name(con, local.name),
        )
    label = DUCKDB.identifier(rows.column(model.label.name, "the label"))
    prepared = Source(
        con.sql(_in_scope(node, local.prepared(to_duckdb(data), label))), con, title=rows.title
    )
    return _values_sql(results.measured(function, model, prepared, settings.get("thresholds", ())))


def _settings(call: MLCall) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for argument in call.settings:
        if isinstance(argument, exp.Struct):
            settings |= {
                field.alias_or_name.lower(): constant(field) for field in argument.expressions
            }
        elif isinstance(argument, exp.GenerateSeries):
            settings["thresholds"] = _generated(argument)
        else:
            settings["thresholds"] = constant(argument)
    if extra := set(settings) - _FUNCTIONS[call.function]:
        raise RfSqlError(f"ML.{call.function} takes no {extra.pop()!r} in a local run.")
    if not isinstance(settings.get("threshold", 0), int | float):
        raise RfSqlError("threshold must be a number from 0 to 1.")
    return settings


def _generated(series: Any) -> list[float]:
    """GENERATE_ARRAY of fractions, which DuckDB's own series cannot hold."""
    start, end, step = (
        constant(series.args.get(part) or exp.Literal.number(1))
        for part in ("start", "end", "step")
    )
    if not step or not 0 <= (end - start) / step <= 100_000:
        raise RfSqlError("GENERATE_ARRAY must give from 1 to 100,000 thresholds.")
    return [round(start + i * step, 12) for i in range(int((end - start) / step + 1e-9) + 1)]


def _in_scope(node: Any, query: str) -> str:
    """A query with every WITH entry that is visible from `node` around it."""
    while (parent := node.parent) is not None:
        if isinstance(parent, exp.With):
            visible, node = parent.expressions[: node.index], parent.parent
            clause = parent
        else:
            clause, node = parent.args.get("with_"), parent
            visible = clause.expressions if clause else []
        if visible:
            recursive = "RECURSIVE " * bool(clause.args.get("recursive"))
            query = f"WITH {recursive}{', '.join(map(to_duckdb, visible))} FROM ({query})"
    return query


def _predict_sql(
    local: LocalModel, query: str, threshold: float | None, columns: list[str], macro: str
) -> str:
    label = local.model.label
    predicted, *chances = map(DUCKDB.identifier, label.output_names)
    classes = [DUCKDB.class_value(name, label.sql_type) for name in label.classes]
    choice = predicted
    if threshold is not None:
        second_wins = local.model.with_threshold(threshold).head.second_wins_sql(chances, DUCKDB)
        choice = f"CASE WHEN {second_wins} THEN {classes[1]} ELSE {classes[0]} END"
    outputs = {predicted: choice}
    if classes:
        pairs = ", ".join(
            f"{{'label': {own}, 'prob': {chance}}}"
            for own, chance in zip(classes, chances, strict=True)
        )
        outputs[DUCKDB.identifier(f"{label.predicted_name}_probs")] = f"[{pairs}]"
    given = {DUCKDB.identifier(name): f"rf_sql_given{i}" for i, name in enumerate(columns)}
    carried = ", ".join(f"{name} AS {alias}" for name, alias in given.items())
    outputs |= {name: alias for name, alias in given.items() if name not in outputs}
    selected = ", ".join(f"{sql} AS {name}" for name, sql in outputs.items())
    return (
        f"WITH rf_sql_input AS ({local.prepared(query, carried)}) SELECT {selected} "
        f"FROM {macro}('rf_sql_input')"
    )


def _values_sql(table: results.Table) -> str:
    def literal(value: Any) -> str:
        if isinstance(value, str):
            return DUCKDB.string(value)
        if value is None:
            return "NULL::DOUBLE"
        return f"{value}::BIGINT" if isinstance(value, int) else DUCKDB.double(value)

    rows = ", ".join(
        f"({', '.join(map(literal, row))})" for row in zip(*table.values(), strict=True)
    )
    return f"FROM (VALUES {rows}) AS result({', '.join(map(DUCKDB.identifier, table))})"
