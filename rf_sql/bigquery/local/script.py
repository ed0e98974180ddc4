"""Runs a script statement by statement. Datasets are schemas, and projects are left out."""

from typing import Any

from sqlglot import exp

from rf_sql.bigquery.local.create import create_model
from rf_sql.bigquery.local.functions import expand_calls
from rf_sql.bigquery.local.models import drop_model
from rf_sql.bigquery.parsing import MLCall, parse_script, to_duckdb
from rf_sql.data.connections import Connection, Relation, check_connection, explained
from rf_sql.errors import RfSqlError, log

_SQUEEZED = (
    "These are a local forest's predictions. BigQuery trains a different forest and squeezes its "
    "probabilities (to 0.12-0.88 with two classes), so do not pin a test to their values."
)


def run_script(con: Connection, sql: str) -> Relation | None:
    check_connection(con)
    statements = parse_script(sql)
    for statement in statements:
        if isinstance(statement, exp.Command | exp.Declare | exp.Set | exp.Export):
            start = statement.sql("bigquery", comments=False)[:60]
            raise RfSqlError(f"This statement has no local meaning, so nothing was run: {start}")
        if any("%T" in call.this.name for call in statement.find_all(exp.Format)):
            raise RfSqlError(
                "FORMAT('%T') has no local meaning. In place of compiled scoring SQL, which uses "
                "it, rf-sql score gives the same predictions locally."
            )
    if any(
        any(map(MLCall.of, statement.find_all(exp.Table))) or _is_about_model(statement, exp.Create)
        for statement in statements
    ):
        log.warning(_SQUEEZED)
    result = None
    for statement in statements:
        with explained():
            found = _run(con, statement)
        result = result if found is None else found
    return result


def changes_database(sql: str) -> bool:
    return not all(isinstance(statement, exp.Query) for statement in parse_script(sql))


def _run(con: Connection, statement: Any) -> Relation | None:
    _localise_names(con, statement)
    if _is_about_model(statement, exp.Drop):
        drop_model(con, statement.find(exp.Table), if_exists=bool(statement.args.get("exists")))
        return None
    expand_calls(con, statement)
    if _is_about_model(statement, exp.Create):
        create_model(con, statement)
        return None
    found = con.sql(to_duckdb(statement))
    return None if found is None else con.from_arrow(found.to_arrow_table())


def _is_about_model(statement: Any, kind: type) -> bool:
    return isinstance(statement, kind) and str(statement.args.get("kind")).upper() == "MODEL"  # type: ignore[attr-defined]


def _localise_names(con: Connection, statement: Any) -> None:
    """Drop projects. Name the database only where a dataset shares its name."""
    database = con.execute("SELECT current_database()").fetchall()[0][0]
    sql = "SELECT lower(schema_name) FROM duckdb_schemas() WHERE database_name = current_database()"
    clashes = (database.lower(),) in con.execute(sql).fetchall()
    for table in statement.find_all(exp.Table):
        is_ambiguous = clashes and table.db.lower() == database.lower()
        table.set("catalog", exp.to_identifier(database, quoted=True) if is_ambiguous else None)
