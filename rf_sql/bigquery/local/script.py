"""Runs a script step by step, and keeps the result of its last query."""

from collections.abc import Mapping
from typing import Any

from sqlglot import exp

from rf_sql.bigquery.googlesql.calls import coerced
from rf_sql.bigquery.googlesql.expressions import translate
from rf_sql.bigquery.googlesql.parsing import called
from rf_sql.bigquery.googlesql.values import BOOL, STRING, Type, Value, unavailable
from rf_sql.bigquery.local import changes, definitions
from rf_sql.bigquery.local.names import Names
from rf_sql.bigquery.local.session import Session
from rf_sql.bigquery.local.steps import Step, read_script, statements_in
from rf_sql.data.connections import Connection, Relation, check_connection, explained
from rf_sql.errors import RfSqlError, log, without_repeats

_SQUEEZED = (
    "These are a local forest's predictions. BigQuery trains a different forest, and squeezes a "
    "classifier's probabilities (to 0.12-0.88 with two classes), so do not pin a test to values."
)
_MOST_TURNS = 10_000


def run_script(
    con: Connection,
    sql: str,
    *,
    parameters: Mapping[str, Any] | None = None,
    stand_in: bool = False,
    default_project: str | None = None,
) -> Relation | None:
    check_connection(con)
    steps = read_script(sql)
    if any(map(_is_about_model, statements_in(steps))):
        log.warning(_SQUEEZED)
    with explained(), without_repeats():
        names = Names(con, default_project, may_write=_changes_database(steps))
        session = Session(con, names, parameters or {}, stand_in)
        with session.running():
            result = _run_all(session, steps, claims=True)
        return None if result is None else con.from_arrow(result)


def changes_database(sql: str) -> bool:
    return _changes_database(read_script(sql))


def _changes_database(steps: tuple[Step, ...]) -> bool:
    return any(
        step.kind == "EXECUTE"
        or not (
            step.kind
            or isinstance(step.tree, exp.Query | exp.Declare | exp.Set)
            or definitions.is_temporary(step.tree)
        )
        for step in statements_in(steps)
    )


def _is_about_model(step: Step) -> bool:
    calls = (called(own.this) for own in step.tree.find_all(exp.Table))
    return step.tree.text("kind").upper() == "MODEL" or any(own.startswith("ML.") for own in calls)


def _run_all(session: Session, steps: tuple[Step, ...], claims: bool = False) -> Any:
    """The last result, as an Arrow table."""
    if claims:
        session.names.claim(step.tree for step in statements_in(steps))
    result = None
    for step in steps:
        found = (
            _run_block(session, step) if step.kind in ("IF", "WHILE") else _located(session, step)
        )
        result = result if found is None else found
    return result


def _run_block(session: Session, step: Step) -> Any:
    if step.kind == "IF":
        return _run_all(session, step.body if _located(session, step) else step.otherwise)
    result = None
    for _ in range(_MOST_TURNS):
        if not _located(session, step):
            return result
        result = _run_all(session, step.body)
    raise step.located(RfSqlError(f"The loop is still running after {_MOST_TURNS:,} turns."))


def _located(session: Session, step: Step) -> Any:
    try:
        with explained():
            return _run(session, step)
    except RfSqlError as error:
        raise step.located(error) from error
    except RecursionError as error:
        raise step.located(RfSqlError("The statement is nested too deeply.")) from error


def _run(session: Session, step: Step) -> Any:
    tree = step.tree
    if step.kind == "EXECUTE":
        text = _value(session, tree, STRING, "What EXECUTE IMMEDIATE runs").literal
        return _run_all(session, read_script(text or ""), claims=True)
    if step.kind:
        holds = _value(session, tree, BOOL, f"The condition of {step.kind}").literal
        if step.kind == "ASSERT" and not holds:
            raise RfSqlError(f"Assertion failed{f': {tree.alias}' if tree.alias else '.'}")
        return None if step.kind == "ASSERT" else bool(holds)
    if isinstance(tree, exp.Query):
        return session.con.sql(f"FROM {session.query(tree).sql}").to_arrow_table()
    if type(tree) not in _STATEMENTS:
        raise unavailable("This kind of statement")
    return _STATEMENTS[type(tree)](session, step)


def _value(session: Session, node: Any, kind: Type | None, what: str) -> Value:
    value = translate(node, session.scope())
    return session.computed(coerced(value, kind, what) if kind else value)


def _declare(session: Session, step: Step) -> None:
    for item in step.tree.expressions:
        kind = (written := item.args.get("kind")) and Type.of_sqlglot(written)
        value = _value(session, item.args.get("default") or exp.Null(), kind, "The default")
        session.variables |= {own.name.lower(): value for own in item.this}


def _set(session: Session, step: Step) -> None:
    target, node = step.tree.expressions[0].this.this, step.tree.expressions[0].this.expression
    if not isinstance(target, exp.Column | exp.Tuple):
        raise unavailable("Setting a system variable")
    names = [own.name.lower() for own in target.expressions or [target]]
    if unknown := [name for name in names if name not in session.variables]:
        raise RfSqlError(f"The variable {unknown[0]} has not been declared.")
    kinds = [session.variables[name].type for name in names]
    if isinstance(target, exp.Column):
        values = [_value(session, node, kinds[0], names[0])]
    else:
        struct = _value(session, node, Type.struct(zip(names, kinds, strict=True)), "The value")
        values = [session.computed(own) for _, own in struct.fields]
    session.variables |= zip(names, values, strict=True)


def _transaction(session: Session, step: Step) -> None:
    session.con.execute("BEGIN" if isinstance(step.tree, exp.Transaction) else step.tree.key)
    session.in_transaction = isinstance(step.tree, exp.Transaction)


_STATEMENTS: dict[type, Any] = {
    exp.Declare: _declare,
    exp.Set: _set,
    exp.Create: definitions.create,
    exp.Drop: definitions.drop,
    exp.Alter: definitions.alter,
    exp.Insert: changes.insert,
    exp.Update: changes.update,
    exp.Delete: changes.delete,
    exp.Merge: changes.merge,
    exp.TruncateTable: changes.truncate,
    **dict.fromkeys((exp.Transaction, exp.Commit, exp.Rollback), _transaction),
}
