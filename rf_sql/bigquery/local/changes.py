"""INSERT, UPDATE, DELETE, MERGE and TRUNCATE."""

from typing import Any

from sqlglot import exp

from rf_sql.bigquery.googlesql.calls import stored
from rf_sql.bigquery.googlesql.expressions import condition, translate
from rf_sql.bigquery.googlesql.parsing import only_with
from rf_sql.bigquery.googlesql.queries import translate_query
from rf_sql.bigquery.googlesql.scope import Named, Rows, Scope, only
from rf_sql.bigquery.googlesql.sources import translate_from
from rf_sql.bigquery.googlesql.values import Value, unavailable
from rf_sql.bigquery.local.definitions import fitted
from rf_sql.bigquery.local.names import Name
from rf_sql.bigquery.local.session import Session
from rf_sql.bigquery.local.steps import Step
from rf_sql.dialects import DUCKDB
from rf_sql.errors import RfSqlError


def _chosen(table: Rows, nodes: list[Any]) -> Named:
    """The columns that a statement names, or else all."""
    columns = [(node.name, only(node.name, table.columns)) for node in nodes]
    if absent := [name for name, column in columns if not column]:
        raise RfSqlError(f"The table has no column {absent[0]}.")
    return [(name, column) for name, column in columns if column] or table.columns


def _listed(columns: Named) -> str:
    return f"({', '.join(DUCKDB.identifier(name) for name, _ in columns)})"


def _stored(columns: Named, values: list[Value]) -> list[str]:
    return [
        stored(column._replace(sql=sql), name, in_table=True).sql
        for (name, column), sql in zip(columns, fitted(columns, values), strict=True)
    ]


def _row(columns: Named, nodes: list[Any], scope: Scope) -> str:
    values = [
        Value.of(None) if isinstance(own, exp.Var) else translate(own, scope) for own in nodes
    ]
    sqls = zip(nodes, _stored(columns, values), strict=True)
    return f"({', '.join('DEFAULT' if isinstance(node, exp.Var) else sql for node, sql in sqls)})"


def insert(session: Session, step: Step) -> None:
    statement, scope = step.tree, session.scope()
    only_with(statement, "this", "expression")
    table = session.stored_table(Name.of(statement.this))
    columns = _chosen(table, statement.this.expressions)
    if isinstance(statement.expression, exp.Values):
        rows = (_row(columns, own.expressions, scope) for own in statement.expression.expressions)
        given = f"VALUES {', '.join(rows)}"
    else:
        query = translate_query(statement.expression, scope)
        values = _stored(columns, [own for _, own in query.columns])
        given = f"SELECT {', '.join(values)} FROM {query.sql}"
    session.con.execute(f"INSERT INTO {table.sql} {_listed(columns)} {given}")


def _target(session: Session, node: Any) -> tuple[Rows, str, Scope]:
    table, scope = session.stored_table(Name.of(node)), session.scope()
    return table, scope.add(node.alias or node.name, table), scope


def _where(statement: Any, scope: Scope) -> str:
    if not (where := statement.args.get("where")):
        raise RfSqlError(f"In BigQuery, {statement.key.upper()} must have a WHERE clause.")
    return f"WHERE {condition(where.this, scope, 'WHERE')}"


def _assignments(nodes: list[Any], table: Rows, scope: Scope) -> str:
    if any(own.this.table and own.this.table.lower() not in scope.ranges for own in nodes):
        raise unavailable("Setting one field of a STRUCT")
    columns = _chosen(table, [own.this for own in nodes])
    values = _stored(columns, [translate(own.expression, scope) for own in nodes])
    pairs = zip(columns, values, strict=True)
    return "SET " + ", ".join(f"{DUCKDB.identifier(name)} = {sql}" for (name, _), sql in pairs)


def update(session: Session, step: Step) -> None:
    statement = step.tree
    only_with(statement, "this", "expressions", "from_", "where")
    table, target, scope = _target(session, statement.this)
    other = statement.args.get("from_")
    source = other and translate_from(other.this, [], scope)
    changes, where = _assignments(statement.expressions, table, scope), _where(statement, scope)
    if source:
        _check_single(session, target, source, where, "UPDATE")
    session.con.execute(f"UPDATE {target} {changes} {f'FROM {source}' if source else ''} {where}")


def _check_single(session: Session, target: str, source: str, where: str, word: str) -> None:
    """DuckDB would take any one of several matching rows."""
    row = f"{target.rpartition(' ')[2]}.rowid"
    sql = f"SELECT 1 FROM {target}, {source} {where} GROUP BY {row} HAVING count(*) > 1 LIMIT 1"
    if session.con.execute(sql).fetchall():
        raise RfSqlError(f"{word} must match at most one source row for each target row.")


def delete(session: Session, step: Step) -> None:
    only_with(step.tree, "this", "tables", "where")
    _, target, scope = _target(session, step.tree.this or step.tree.args["tables"][0])
    session.con.execute(f"DELETE FROM {target} {_where(step.tree, scope)}")


def truncate(session: Session, step: Step) -> None:
    session.con.execute(f"DELETE FROM {session.names.sql(Name.of(step.tree))}")


def merge(session: Session, step: Step) -> None:
    statement = step.tree
    table, target, only_target = _target(session, statement.this)
    only_source = session.scope()
    source = translate_from(statement.args["using"], [], only_source)
    both = Scope(
        session,
        columns=only_target.columns + only_source.columns,
        ranges=only_target.ranges | only_source.ranges,
    )
    on, clauses = condition(statement.args["on"], both, "ON"), []
    for when in statement.args["whens"].expressions:
        action, case, scope = when.args["then"], "NOT MATCHED", only_source
        if when.args.get("matched"):
            case, scope = "MATCHED", both
            if isinstance(action, exp.Update):
                _check_single(session, target, source, f"WHERE {on}", "MERGE")
        elif when.args.get("source"):
            case, scope = "NOT MATCHED BY SOURCE", only_target
        if test := when.args.get("condition"):
            case += f" AND {condition(test, scope, 'WHEN')}"
        clauses.append(f"WHEN {case} THEN {_action(action, table, scope)}")
    session.con.execute(f"MERGE INTO {target} USING {source} ON {on} {' '.join(clauses)}")


def _action(action: Any, table: Rows, scope: Scope) -> str:
    if isinstance(action, exp.Update):
        return f"UPDATE {_assignments(action.expressions, table, scope)}"
    if not isinstance(action, exp.Insert):
        return "DELETE"
    columns = _chosen(table, action.this.expressions if action.this else [])
    if action.expression:
        return (
            f"INSERT {_listed(columns)} VALUES "
            f"{_row(columns, action.expression.expressions, scope)}"
        )
    return f"INSERT VALUES ({', '.join(_stored(columns, [own for _, own in scope.columns]))})"
