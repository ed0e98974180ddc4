"""Translates FROM: tables, subqueries, UNNEST, joins, PIVOT and UNPIVOT."""

import re
from typing import Any

from sqlglot import exp

from rf_sql.bigquery.googlesql.calls import alike, call
from rf_sql.bigquery.googlesql.expressions import condition, name_of, query_of, translate
from rf_sql.bigquery.googlesql.parsing import only_with, written
from rf_sql.bigquery.googlesql.scope import Named, Rows, Scope, only
from rf_sql.bigquery.googlesql.values import INT64, NULL, Value, unavailable
from rf_sql.errors import RfSqlError


def translate_from(first: Any, joins: list[Any], scope: Scope) -> str:
    """The SQL after FROM. The scope gains the columns."""
    n_before = len(scope.columns)
    sql = _source(first, scope)
    for join in joins:
        only_with(join, "this", "side", "kind", "on", "using")
        n_left = len(scope.columns)
        right, word = _source(join.this, scope), f"{join.side} JOIN"
        if using := join.args.get("using"):
            left = scope.columns[n_before:n_left]
            test, merged = _using(using, left, scope.columns[n_left:], join.side)
            scope.columns[n_before:] = merged
        elif on := join.args.get("on"):
            test = condition(on, scope, "ON")
        elif isinstance(join.this, exp.Unnest) or join.kind == "CROSS":
            test = "TRUE"
        else:
            raise RfSqlError(f"{word.strip()} needs ON or USING.")
        sql += f" {word} {right} ON {test}"
    return sql


def _using(names: list[Any], left: Named, right: Named, side: str) -> tuple[str, Named]:
    tests, merged = [], []
    for name in (own.name for own in names):
        mine, theirs = only(name, left), only(name, right)
        if not (mine and theirs):
            raise RfSqlError(f"The column {name} in USING is not on both sides of the join.")
        tests.append(call("=", mine, theirs))
        shown = (
            call("COALESCE", mine, theirs)
            if side == "FULL"
            else theirs
            if side == "RIGHT"
            else mine
        )
        merged.append((name, shown))
    taken = {name.lower() for name, _ in merged}
    return call("AND", *tests).sql, merged + [
        own for own in left + right if own[0].lower() not in taken
    ]


def _source(node: Any, scope: Scope) -> str:
    if isinstance(node, exp.Unnest):
        return _unnest(node, scope)
    if not isinstance(node, exp.Table | exp.Subquery):
        raise unavailable(f"FROM {written(node)}")
    if joins := node.args.pop("joins", None):  # which stand in brackets with it
        try:
            return f"({translate_from(node, joins, scope)})"
        finally:
            node.set("joins", joins)
    name = node.alias
    if isinstance(node, exp.Subquery):
        if not isinstance(node.unnest(), exp.Select | exp.SetOperation):
            return _source(node.this, scope)
        rows = query_of(node, scope.apart())
    else:
        only_with(node, "this", "db", "catalog", "alias", "pivots", "sample")
        is_named = isinstance(node.this, exp.Identifier)
        named = scope.tables.get(node.name.lower()) if is_named and not node.db else None
        rows, name = named or scope.context.table(node, scope.apart()), name or node.name * is_named
    if sample := node.args.get("sample"):
        share = translate(sample.args["percent"], scope).constant("A size of sample") / 100
        rows = rows._replace(sql=f"(FROM {rows.sql} WHERE random() < {share})")
    for pivot in node.args.get("pivots") or ():
        inside = scope.apart().inner()
        source = inside.add(name, rows)
        rows, name = (_unpivot if pivot.unpivot else _pivot)(pivot, source, inside), pivot.alias
    return scope.add(name, rows)


def _unnest(node: Any, scope: Scope) -> str:
    array = translate(node.expressions[0], scope)
    if array.type.name != "ARRAY":
        raise RfSqlError(f"UNNEST needs an array, not {array.type}.")
    alias = node.args.get("alias")
    name = (alias.columns[0] if alias.columns else alias).name if alias else ""
    items = [("rf_element", Value(f"unnest({array.sql})", array.type.element))]
    if offset := node.args.get("offset"):
        title = offset.name if isinstance(offset, exp.Expr) else "offset"
        items.append((title, Value(f"unnest(range(len({array.sql})))", INT64)))
    return scope.add(name, Rows.selecting(items, "")._replace(is_value=True))


def _others(pivot: Any, scope: Scope) -> Named:
    used = {own.name.lower() for own in pivot.find_all(exp.Column)}
    return [own for own in scope.columns if own[0].lower() not in used]


def _pivot(pivot: Any, source: str, scope: Scope) -> Rows:
    """Each new column is its aggregate over the rows that have its value."""
    (field,), items = pivot.fields, _others(pivot, scope)
    keys = ", ".join(own.sql for _, own in items)
    subject = translate(field.this, scope)
    for entry in field.expressions:
        value = translate(entry.unalias(), scope)
        title = entry.alias or (
            "NULL" if value.type == NULL else str(value.constant("A value to pivot by"))
        )
        title = re.sub(r"^-", "minus_", title.upper() if isinstance(value.literal, bool) else title)
        test = call("NOT", call("IS DISTINCT FROM", subject, value)).sql
        for aggregate in pivot.expressions:
            name = (
                f"{aggregate.alias}_{title}"
                if aggregate.alias
                else "_" * title[:1].isdigit() + title
            )
            items.append((name, translate(aggregate, scope.filtered(test))))
    return Rows.selecting(items, f"FROM {source}{f' GROUP BY {keys}' if keys else ''}")


def _unpivot(pivot: Any, source: str, scope: Scope) -> Rows:
    (field,), (target, *more) = pivot.fields, pivot.expressions
    if more or isinstance(target, exp.Tuple):
        raise unavailable("UNPIVOT of several columns at once")
    entries = field.expressions
    values = alike([translate(own.unalias(), scope) for own in entries], "The columns of UNPIVOT")
    titles = [
        translate(own.args["alias"], scope)
        if isinstance(own.args.get("alias"), exp.Literal)
        else Value.of(name_of(own))
        for own in entries
    ]
    items = _others(pivot, scope)
    for name, column in ((target.name, values), (field.this.name, titles)):
        items.append(
            (name, Value(f"unnest([{', '.join(own.sql for own in column)}])", column[0].type))
        )
    rows = Rows.selecting(items, f"FROM {source}")
    if pivot.args.get("include_nulls"):
        return rows
    return rows._replace(sql=f"(FROM {rows.sql} WHERE {rows.columns[-2][1].sql} IS NOT NULL)")
