"""What scripts leave in a database besides tables and models: functions, and who owns a name."""

from rf_sql.data.connections import Connection

_SCHEMA = "rf_sql_bigquery"


def read_facts(con: Connection, kind: str) -> dict[str, str]:
    sql = (
        "SELECT 1 FROM duckdb_tables() WHERE database_name = current_database() AND schema_name = ?"
    )
    if not con.execute(sql, [_SCHEMA]).fetchall():
        return {}
    sql = f"SELECT name, fact FROM {_SCHEMA}.facts WHERE kind = ?"
    return dict(con.execute(sql, [kind]).fetchall())


def write_fact(con: Connection, kind: str, name: str, fact: str | None) -> None:
    """None removes it."""
    con.execute(
        f"CREATE SCHEMA IF NOT EXISTS {_SCHEMA}; "
        f"CREATE TABLE IF NOT EXISTS {_SCHEMA}.facts (kind VARCHAR, name VARCHAR, fact VARCHAR)"
    )
    con.execute(f"DELETE FROM {_SCHEMA}.facts WHERE kind = ? AND name = ?", [kind, name])
    if fact is not None:
        con.execute(f"INSERT INTO {_SCHEMA}.facts VALUES (?, ?, ?)", [kind, name, fact])
