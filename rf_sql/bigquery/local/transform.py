"""The TRANSFORM clause: expressions that training applies, and prediction applies again."""

from typing import Any

from sqlglot import exp

from rf_sql.bigquery.parsing import to_duckdb
from rf_sql.data.connections import Connection
from rf_sql.dialects import DUCKDB
from rf_sql.errors import RfSqlError

# For each scaler: the statistics that training fixes, and the formula in terms of them.
_SCALERS = {
    "STANDARD_SCALER": ("avg({x}), stddev_samp({x})", "({x} - {0}) / {1}"),
    "MIN_MAX_SCALER": (
        "min({x}), max({x}) - min({x})",
        "CASE WHEN {x} IS NOT NULL THEN least(greatest(({x} - {0}) / {1}, 0), 1) END",
    ),
    "MAX_ABS_SCALER": ("0, max(abs({x}))", "{x} / {1}"),
}


def apply_transform(
    con: Connection, items: list[Any], query: str, roles: list[str]
) -> tuple[str, dict[str, str]]:
    """The transformed query, and the SQL of each column that it computes."""
    select = exp.select(*items)
    for window in list(select.find_all(exp.Window)):
        window.replace(exp.var(f"({_frozen(con, window, query)})"))
    for dotted in select.find_all(exp.Dot):
        if dotted.this.name.upper() == "ML":
            raise RfSqlError(f"ML.{dotted.expression.name.upper()} is not available locally.")
    if select.find(exp.AggFunc, exp.Subquery):
        raise RfSqlError("TRANSFORM cannot hold aggregates or subqueries.")
    computed: dict[str, str] = {}
    for item in select.expressions:
        if not isinstance(item, exp.Alias | exp.Column | exp.Star):
            raise RfSqlError(f"TRANSFORM needs a name for {item.sql('bigquery')}. Add AS name.")
        computed |= {named.alias: to_duckdb(named.this) for named in item.find_all(exp.Alias)}
    if changed := {name.lower() for name in computed} & {name.lower() for name in roles}:
        raise RfSqlError(f"TRANSFORM must pass {changed.pop()!r} through unchanged, with no alias.")
    return f"{to_duckdb(select)} FROM ({query})", computed


def _frozen(con: Connection, window: Any, query: str) -> str:
    """An ML scaler, with the statistics of the training rows written into it."""
    call = window.find(exp.Anonymous)
    if call is None or call.name.upper() not in _SCALERS:
        raise RfSqlError(
            f"{window.sql('bigquery')} is not available in a local TRANSFORM. "
            f"Of the analytic functions, only ML.{', ML.'.join(_SCALERS)} are."
        )
    statistics, formula = _SCALERS[call.name.upper()]
    value = f"({to_duckdb(call.expressions[0])})::DOUBLE"
    centre, spread = con.execute(f"SELECT {statistics.format(x=value)} FROM ({query})").fetchall()[
        0
    ]
    return formula.format(DUCKDB.double(centre or 0), DUCKDB.double(spread or 1), x=value)
