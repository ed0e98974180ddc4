"""CREATE, DROP and ALTER. A table's OPTIONS and its manner of storage have no local effect."""

from typing import Any

from sqlglot import exp

from rf_sql.bigquery.googlesql.calls import coerced
from rf_sql.bigquery.googlesql.expressions import translate
from rf_sql.bigquery.googlesql.parsing import written
from rf_sql.bigquery.googlesql.scope import Named, Scope
from rf_sql.bigquery.googlesql.values import (
    DATE,
    DATETIME,
    INT64,
    TIMESTAMP,
    Type,
    Value,
    unavailable,
)
from rf_sql.bigquery.local.create import create_model
from rf_sql.bigquery.local.facts import write_fact
from rf_sql.bigquery.local.models import drop_model
from rf_sql.bigquery.local.names import Name
from rf_sql.bigquery.local.session import VIEW_MARK, Session
from rf_sql.bigquery.local.steps import Step
from rf_sql.data.connections import transaction
from rf_sql.dialects import DUCKDB
from rf_sql.errors import RfSqlError


def is_temporary(statement: Any) -> bool:
    return isinstance(statement, exp.Create) and bool(statement.find(exp.TemporaryProperty))


def create(session: Session, step: Step) -> None:
    kind = step.tree.text("kind").upper()
    if kind not in _CREATORS:
        raise unavailable(f"CREATE {kind}")
    _CREATORS[kind](session, step)


def _start(session: Session, statement: Any) -> str:
    """`CREATE ... name`."""
    name, kind = Name.of(statement.this), statement.text("kind")
    sql = session.names.made_room_for(name)
    if is_temporary(statement):
        kind, sql = f"TEMP {kind}", DUCKDB.identifier(name.table)
        session.finally_run(f"DROP TABLE IF EXISTS temp.main.{sql}")
    replace, if_new = (bool(statement.args.get(own)) for own in ("replace", "exists"))
    return f"CREATE {'OR REPLACE ' * replace}{kind} {'IF NOT EXISTS ' * if_new}{sql}"


def _create_table(session: Session, step: Step) -> None:
    statement, declared = step.tree, step.tree.this.expressions
    if other := statement.find(exp.LikeProperty, exp.Clone):
        limit = " LIMIT 0" * isinstance(other, exp.LikeProperty)
        if not statement.expression:
            rows = session.table(other.this, session.scope())
            session.con.execute(f"{_start(session, statement)} AS FROM {rows.sql}{limit}")
            return
    columns = [
        (own.name, Value("NULL", Type.of_sqlglot(own.kind)))
        for own in declared
        if isinstance(own, exp.ColumnDef)
    ]
    definitions = ", ".join(
        _column(session, own) for own in declared if isinstance(own, exp.ColumnDef)
    )
    if not statement.expression:
        _check_storage(session, statement, columns)
        session.con.execute(f"{_start(session, statement)} ({definitions})")
        return
    rows = session.query(statement.expression, in_table=True)
    if not columns:
        _check_names(rows.columns)
        _check_storage(session, statement, rows.columns)
        session.con.execute(f"{_start(session, statement)} AS FROM {rows.sql}")
        return
    _check_storage(session, statement, columns)
    values = fitted(columns, [own for _, own in rows.columns])
    name = Name.of(statement.this)
    if statement.args.get("exists") and name.table in session.names.existing(name):
        return
    new = session.held(session.con.sql(f"SELECT {', '.join(values)} FROM {rows.sql}"))
    with transaction(session.con):
        session.con.execute(f"{_start(session, statement)} ({definitions})")
        session.con.execute(f"INSERT INTO {session.names.sql(name)} FROM {new}")


def fitted(columns: Named, values: list[Value]) -> list[str]:
    """The SQL of values that go into these columns."""
    if len(columns) != len(values):
        raise RfSqlError(f"There are {len(values)} values for {len(columns)} columns.")
    # A column without a zone may stand for a TIMESTAMP, and DuckDB stores one there in UTC.
    return [
        value.sql
        if column.is_zoneless and value.type == TIMESTAMP
        else coerced(value, column.type, f"The column {name}").sql
        for (name, column), value in zip(columns, values, strict=True)
    ]


def _column(session: Session, definition: Any) -> str:
    kind = Type.of_sqlglot(definition.kind)
    sql = f"{DUCKDB.identifier(definition.name)} {kind.sql}"
    if definition.kind.find(exp.DataTypeParam):
        raise unavailable(f"The type {written(definition.kind)}, with parameters,")
    if default := definition.find(exp.DefaultColumnConstraint):
        sql += (
            f" DEFAULT {coerced(translate(default.this, session.scope()), kind, 'A default').sql}"
        )
    is_required = any(
        isinstance(own.kind, exp.NotNullColumnConstraint) for own in definition.constraints
    )
    return sql + " NOT NULL" * is_required


def _check_names(columns: Named) -> None:
    names = [name.lower() for name, _ in columns]
    if "" in names or len(set(names)) < len(names):
        raise RfSqlError("Each column of a table or a view needs a name of its own.")


def _check_storage(session: Session, statement: Any, columns: Named) -> None:
    """PARTITION BY and CLUSTER BY must fit the columns."""
    scope = Scope(session, columns=columns)
    partition, cluster = map(statement.find, (exp.PartitionedByProperty, exp.ClusterProperty))
    if partition and "_PARTITION" not in written(partition.this).upper():
        is_bare = isinstance(partition.this, exp.Column | exp.Identifier | exp.Var)
        key = translate(exp.column(partition.this.name) if is_bare else partition.this, scope)
        if key.type not in (DATE, DATETIME, TIMESTAMP, INT64) or (is_bare and key.type != DATE):
            raise RfSqlError("PARTITION BY needs a DATE, a truncated time or RANGE_BUCKET.")
    for column in cluster.expressions if cluster else ():
        translate(column, scope)


def _create_view(session: Session, step: Step) -> None:
    name = Name.of(step.tree.this)
    if step.tree.args.get("exists") and name.table in session.names.existing(name):
        return
    rows = session.view(step.tree)
    _check_names(rows.columns)
    with transaction(session.con):
        session.con.execute(f"{_start(session, step.tree)} AS FROM {rows.sql}")
        text = (VIEW_MARK + step.text).replace("'", "''")
        session.con.execute(f"COMMENT ON VIEW {session.names.sql(name)} IS '{text}'")


def _create_function(session: Session, step: Step) -> None:
    statement, name = step.tree, Name.of(step.tree.this)
    if statement.find(exp.LanguageProperty) or not isinstance(
        statement.expression, exp.Paren | exp.Subquery
    ):
        raise unavailable("A function that is not one SQL expression")
    if (key := session.names.sql(name).lower()) in session.functions and not statement.args.get(
        "replace"
    ):
        if statement.args.get("exists"):
            return
        raise RfSqlError(f"The function {name} already exists. Use CREATE OR REPLACE FUNCTION.")
    session.functions[key] = step.text
    if not is_temporary(statement):
        write_fact(session.con, "function", key, step.text)


def _create_schema(session: Session, step: Step) -> None:
    schema = session.names.schema_sql(step.tree.this.db)
    session.con.execute(f"CREATE SCHEMA IF NOT EXISTS {schema}")


_CREATORS = {
    "MODEL": create_model,
    "TABLE": _create_table,
    "VIEW": _create_view,
    "FUNCTION": _create_function,
    "SCHEMA": _create_schema,
}


def drop(session: Session, step: Step) -> None:
    kind, name = step.tree.text("kind").upper(), Name.of(step.tree)
    if_exists = bool(step.tree.args.get("exists"))
    if kind == "MODEL":
        drop_model(session.con, session.names.model(name), if_exists=if_exists)
    elif kind in ("TABLE", "VIEW"):
        session.con.execute(f"DROP {kind} {'IF EXISTS ' * if_exists}{session.names.sql(name)}")
    elif kind == "FUNCTION":
        if not (session.functions.pop(key := session.names.sql(name).lower(), None) or if_exists):
            raise RfSqlError(f"Not found: function {name}.")
        write_fact(session.con, "function", key, None)
    elif kind == "SCHEMA":
        _drop_dataset(session, name, bool(step.tree.args.get("cascade")))
    else:
        raise unavailable(f"DROP {kind}")


def _drop_dataset(session: Session, name: Name, cascade: bool) -> None:
    """Only this project's part of the schema goes."""
    tables, models = session.names.existing(name), session.names.models(name)
    if (tables or models) and not cascade:
        raise RfSqlError(f"The dataset {name.dataset} is not empty. Use CASCADE.")
    for table, comment in tables.items():
        sql = session.names.sql(name._replace(table=table))
        session.con.execute(f"DROP {'TABLE' if comment is None else 'VIEW'} {sql}")
    for model in models:
        drop_model(session.con, model, if_exists=True)


def alter(session: Session, step: Step) -> None:
    name = Name.of(step.tree.this)
    start = (
        f"ALTER TABLE {'IF EXISTS ' * bool(step.tree.args.get('exists'))}{session.names.sql(name)}"
    )
    with transaction(session.con):
        for action in step.tree.args["actions"]:
            if isinstance(action, exp.ColumnDef):
                if_new = "IF NOT EXISTS " * bool(action.args.get("exists"))
                session.con.execute(f"{start} ADD COLUMN {if_new}{_column(session, action)}")
            elif isinstance(action, exp.AlterRename | exp.RenameColumn | exp.Drop):
                session.con.execute(f"{start} {action.sql('duckdb', identify=True)}")
            elif not isinstance(action, exp.AlterSet):
                raise unavailable(written(action))
