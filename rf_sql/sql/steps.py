"""The steps of a scoring query on either side of the trees, the same in every layout."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from rf_sql.data.source import check_names
from rf_sql.decision import SIGMOID, STEEPEST, Curve
from rf_sql.dialects import DUCKDB, Dialect
from rf_sql.features.feature import Label, distinct_names
from rf_sql.features.preparation import read_sql, side_sql
from rf_sql.record import ModelRecord
from rf_sql.sql.case import call, chain
from rf_sql.sql.templates import comment

SOURCE = "rf_source"  # the alias of the input table

Columns = dict[str, str]  # alias: expression
Found = Mapping[str, tuple[str, str | None]]  # feature: its column's name and DuckDB type


class Step(NamedTuple):
    """A SELECT over the step before it."""

    name: str
    columns: Columns


def header(model: ModelRecord) -> str:
    """Comments that say which model a statement is."""
    forest, label = model.forest, model.label
    settings = ", ".join(f"{name}={value!r}" for name, value in model.parameters.changed().items())
    lines = [
        f"rf_sql model {model.digest}: {label.task} of {label.name}",
        f"{forest.n_trees:,} trees, {forest.n_nodes:,} nodes, "
        f"trained on {model.summary.rows:,} rows",
        f"Settings: {settings.replace('{', '(').replace('}', ')') or 'the defaults'}",
    ]
    return "\n".join(map(comment, lines))


def used_features(model: ModelRecord) -> list[int]:
    return sorted(set((model.forest.columns >> 1).tolist()))


def read_columns(model: ModelRecord, dialect: Dialect, found: Found | None = None) -> Columns:
    """The value of each feature that a tree tests, as `x0`, `x1` and so on."""
    check_names([feature.name for feature in model.features], "the model")
    columns = {}
    for index in used_features(model):
        feature = model.features[index]
        name, column_type = found[feature.name] if found else (feature.name, None)
        reference = f"{SOURCE}.{dialect.identifier(name)}"
        columns[f"x{index}"] = read_sql(feature, reference, dialect, column_type)
    return columns


def side_names(model: ModelRecord) -> dict[int, str]:
    """`l3` is feature 3 with missing as its lowest value, and `h3` with missing as its highest."""
    return {column: f"{'lh'[column & 1]}{column >> 1}" for column in model.forest.columns.tolist()}


def side_columns(model: ModelRecord, dialect: Dialect) -> Columns:
    return {
        name: side_sql(f"x{column >> 1}", bool(column & 1), dialect)
        for column, name in side_names(model).items()
    }


def decision_steps(model: ModelRecord, dialect: Dialect, means: list[str]) -> list[Step]:
    """From the lanes' totals to `p0`, `p1`... and, for a classifier, the index `choice`."""
    names = [f"p{k}" for k in range(len(means))]
    steps = [Step("means", dict(zip(names, means, strict=True)))]
    if not model.label.is_classification:
        return steps
    decision, same = model.decision, dict(zip(names, names, strict=True))
    if len(decision.curves) == 1:
        steps.append(Step("calibrated", {"p1": _curve_sql(decision.curves[0], "p1", dialect)}))
        steps.append(Step("paired", {"p0": "1 - p1", "p1": "p1"}))
    elif decision.curves:
        curves = zip(names, decision.curves, strict=True)
        steps.append(Step("calibrated", {p: _curve_sql(curve, p, dialect) for p, curve in curves}))

    final = dict(same)
    if len(names) > 2:
        summed = {"mass": chain(names)} if decision.curves else {}
        steps.append(Step("compared", same | {"best": call(dialect.greatest, names)} | summed))
        arms = "".join(f" WHEN {name} = best THEN {k}" for k, name in enumerate(names))
        choice = f"CASE{arms} END"
        if decision.curves:
            even = dialect.double(1 / len(names))
            final = {p: f"CASE WHEN mass > 0 THEN {p} / mass ELSE {even} END" for p in names}
    elif len(names) == 1:
        choice = "0"
    else:
        test = "p1 > p0"
        if decision.threshold is not None:
            test = ("p1 > " if decision.positive else "p0 < ") + dialect.double(decision.threshold)
        choice = f"CASE WHEN {test} THEN 1 ELSE 0 END"
    return [*steps, Step("decided", {"choice": choice} | final)]


def _curve_sql(curve: Curve, share: str, dialect: Dialect) -> str:
    double = dialect.double
    if curve.method == SIGMOID:
        line = f"{double(curve.x[0])} * {share} + {double(curve.x[1])}"
        capped = f"{dialect.least}({line}, {double(STEEPEST)})"
        return f"1 / (1 + EXP({dialect.greatest}({capped}, {double(-STEEPEST)})))"
    x, y, slope = curve.segments()
    lines = [
        f"{double(height)} + ({share} - {double(start)}) * {double(rise)}"
        if rise
        else double(height)
        for start, height, rise in zip(x, y, slope, strict=True)
    ]
    arms = "".join(
        f" WHEN {share} < {double(end)} THEN {line}"
        for end, line in zip(x[1:], lines, strict=False)
    )
    return f"CASE{arms} ELSE {lines[-1]} END" if arms else lines[-1]


def output_columns(label: Label, dialect: Dialect, result: Columns) -> Columns:
    """The prediction columns, given how to refer to each column of the last step."""
    legal = distinct_names([dialect.legal_name(name) for name in label.output_names])
    names = [dialect.identifier(name) for name in legal]
    if not label.is_classification:
        return {names[0]: result["p0"]}
    classes = [class_literal(name, label.sql_type, dialect) for name in label.classes]
    arms = "".join(f" WHEN {k} THEN {literal}" for k, literal in enumerate(classes))
    probabilities = {name: result[f"p{k}"] for k, name in enumerate(names[1:])}
    return {names[0]: f"CASE {result['choice']}{arms} END"} | probabilities


def class_literal(name: str, sql_type: str, dialect: Dialect) -> str:
    if sql_type == "VARCHAR":
        return dialect.string(name)
    if dialect is DUCKDB:
        return f"{dialect.string(name)}::{sql_type}"
    if sql_type == "BOOLEAN":
        return "(1 = 1)" if name == "true" else "(1 = 0)"
    return str(int(name)) if re.fullmatch(r"-?\d+", name) else dialect.double(float(name))
