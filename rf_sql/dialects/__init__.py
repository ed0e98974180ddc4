"""How the SQL engines differ, a file for each. Users' names and values become SQL only here."""

from rf_sql.dialects.base import Dialect
from rf_sql.dialects.bigquery import BIGQUERY
from rf_sql.dialects.duckdb import DUCKDB
from rf_sql.dialects.postgres import POSTGRES
from rf_sql.dialects.spark import SPARK
from rf_sql.dialects.sqlite import SQLITE
from rf_sql.errors import RfSqlError, suggestion

__all__ = ["BIGQUERY", "DIALECTS", "DUCKDB", "POSTGRES", "SPARK", "SQLITE", "Dialect"]

DIALECTS = {dialect.name: dialect for dialect in (DUCKDB, BIGQUERY, POSTGRES, SQLITE, SPARK)}


def find_dialect(name: str) -> Dialect:
    if name not in DIALECTS:
        raise RfSqlError(f"There is no dialect {name!r}. {suggestion(name, DIALECTS)}")
    return DIALECTS[name]
