"""One statement that compares a table with what a model was trained on."""

from collections.abc import Mapping, Sequence
from typing import Any

from rf_sql.dialects import Dialect
from rf_sql.dialects.duckdb import INSTALLED_DUCKDB
from rf_sql.dialects.text import case_of
from rf_sql.errors import RfSqlError, listed
from rf_sql.features.drift import MISSING, OUTSIDE, UNSEEN, Distribution, state_sql
from rf_sql.record import ModelRecord
from rf_sql.sql.compiler import Target, arranged, statement
from rf_sql.sql.plan import SOURCE, Plan, Reading, plan_scoring
from rf_sql.sql.templates import render
from rf_sql.sql.wanted import Wanted

MEASURES = ("psi", "missing", "unseen", "out_of_range")
SCORED_ROWS = 5_000


def drift_statement(
    plan: Plan, trees: Any, source: str, readings: Sequence[Reading] | None = None, gate: str = ""
) -> str:
    """`plan` and `trees` score a sample of the rows. With a `gate`, only what fails it is given."""
    model, dialect, summary = plan.model, plan.dialect, plan.model.summary
    readings = readings or list(map(Reading, model.inputs))
    known = summary.distributions or [None] * len(readings)
    features: list[dict[str, Any]] = []
    for place, ((own, family), distribution) in enumerate(zip(readings, known, strict=True)):
        column, pooled = dialect.input_column(own.name), own.pooled_share
        missing = None if own.missing_share is None else max(own.missing_share - pooled, 0)
        shares = {}
        if distribution:
            shares = dict(enumerate(distribution.shares)) | {
                -MISSING: missing or 0,
                -UNSEEN: pooled,
            }
        features.append(
            {
                "name": dialect.string(model.inputs[place].name),
                "column": column,
                "value": own.read_sql(f"{SOURCE}.{column}", dialect, family),
                "state": state_sql(own, f"value{place}", f"cell{place}"),
                "bin": _bin(f"value{place}", distribution, dialect),
                "shares": shares,
                "training": [missing, None if summary.imported else pooled, own.bounds and 0],
            }
        )
    return render(
        "duckdb/drift",
        plan=plan,
        source=source,
        features=features,
        prediction=_prediction(model, plan),
        scoring=statement(plan, trees, "rf_sample"),
        scored_rows=SCORED_ROWS,
        states={"missing": MISSING, "unseen": UNSEEN, "out_of_range": OUTSIDE},
        gate=gate,
    )


def _bin(value: str, distribution: Distribution | None, dialect: Dialect) -> str:
    edges = distribution.edges if distribution else ()
    arms = [(f"{value} <= {dialect.double(edge)}", place) for place, edge in enumerate(edges)]
    return case_of("", arms, str(len(edges)))


def _prediction(model: ModelRecord, plan: Plan) -> dict[str, Any] | None:
    """The predictions are watched as a probability, as a value, or as a class."""
    if (distribution := model.summary.predictions) is None:
        return None
    dialect, label, names = plan.dialect, model.label, list(plan.outputs)
    name = names[2 if model.summary.watches_probability else 0]
    value = dialect.identifier(name)
    if label.classes and not model.summary.watches_probability:
        classes = (dialect.class_value(own, label.sql_type) for own in label.classes)
        value = case_of(value, [(own, place) for place, own in enumerate(classes)])
    return {
        "name": dialect.string(names[0]),
        "value": value,
        "bin": _bin("value", distribution, dialect),
        "shares": dict(enumerate(distribution.shares)),
        "training": [0, None, None],
    }


def gate_sql(limits: float | Mapping[str, float] | None) -> str:
    """The condition on which a row of the result fails. A bare number is a limit for the PSI or,
    where that is not known, for the shares unseen and out of range, and an empty column fails."""
    if limits is None:
        return ""
    named = limits if isinstance(limits, Mapping) else {"psi": limits}
    tests = ["n_rows = 0"]
    for name, limit in named.items():
        if name not in MEASURES or not (isinstance(limit, int | float) and 0 <= limit < 1e9):
            raise RfSqlError(f"fail_over takes a number, or one for any of {listed(MEASURES)}.")
        measure = (
            "coalesce(psi, greatest(unseen, out_of_range, floor(missing)))"
            if name == "psi"
            else name
        )
        tests.append(f"{measure} > {float(limit)}")
    return " OR ".join(tests)


def compile_drift(model: ModelRecord, target: Target, gate: str) -> str:
    plan = plan_scoring(model, INSTALLED_DUCKDB, Wanted(keep=[]))
    sql = drift_statement(plan, arranged(plan, "auto"), target.source(plan.dialect), gate=gate)
    return target.finished(sql)
