"""Translates queries: WITH, SELECT and set operations."""

from typing import Any

from sqlglot import exp

from rf_sql.bigquery.googlesql.calls import alike
from rf_sql.bigquery.googlesql.expressions import condition, name_of, resolve, sort_key, translate
from rf_sql.bigquery.googlesql.parsing import only_with
from rf_sql.bigquery.googlesql.scope import Named, Range, Rows, Scope, only
from rf_sql.bigquery.googlesql.sources import translate_from
from rf_sql.bigquery.googlesql.values import Value
from rf_sql.dialects import BIGQUERY
from rf_sql.errors import RfSqlError

_ENDINGS = ("with_", "order", "limit", "offset")
_CLAUSES = ("expressions", "kind", "distinct", "from_", "joins", "where", "group", "having")
_GROUPINGS = {
    exp.Rollup: "ROLLUP",
    exp.Cube: "CUBE",
    exp.GroupingSets: "GROUPING SETS",
    exp.Tuple: "",
}


def translate_query(node: Any, outer: Scope) -> Rows:
    scope = outer.inner()
    if clause := node.args.get("with_"):
        for entry in clause.expressions:
            _define(entry, scope, bool(clause.args.get("recursive")))
    if isinstance(node, exp.Select):
        rows = _select(node, scope)
    else:
        if isinstance(node, exp.SetOperation):
            only_with(node, "this", "expression", "distinct", "by_name", *_ENDINGS)
            rows = _combined(
                node, *(translate_query(own, scope) for own in (node.left, node.right))
            )
        else:
            rows = translate_query(node.this, scope)
        if any(map(node.args.get, _ENDINGS[1:])):
            source = scope.add("", rows._replace(is_value=False))
            sorted_rows = Rows.selecting(
                scope.columns, f"FROM {source} {_ending(node, scope, scope.columns)}"
            )
            rows = sorted_rows._replace(is_value=rows.is_value)
    if own := scope.definitions[len(outer.definitions) :]:
        return rows._replace(sql=f"(WITH RECURSIVE {', '.join(own)} {rows.sql[1:]}")
    return rows


def _define(entry: Any, scope: Scope, may_recur: bool) -> None:
    name, alias, query = entry.alias.lower(), scope.new_alias(), entry.this.unnest()
    names_itself = any(own.name.lower() == name and not own.db for own in query.find_all(exp.Table))
    if may_recur and names_itself and isinstance(query, exp.Union):
        start = translate_query(query.left, scope)
        scope.tables[name] = start._replace(sql=alias)
        step = translate_query(query.right, scope)
        rows = start._replace(sql=f"({start.sql} UNION ALL {step.sql})")
    else:
        rows = translate_query(entry.this, scope)
    scope.tables[name] = rows._replace(sql=alias)
    scope.definitions += (f"{alias} AS {rows.sql}",)


def _combined(node: Any, left: Rows, right: Rows) -> Rows:
    word = f"{node.key.upper()}{' ALL' * (not node.args.get('distinct'))}"
    if len(left.columns) != len(right.columns):
        raise RfSqlError(f"The queries in {word} have different numbers of columns.")
    if node.args.get("by_name"):
        found = [(name, only(name, right.columns)) for name, _ in left.columns]
        if not all(own for _, own in found):
            raise RfSqlError(f"The queries in {word} BY NAME have different columns.")
        right = right._replace(columns=[(name, own) for name, own in found if own])
    pairs = [
        alike([mine, theirs], f"The two sides of column {i} in {word}")
        for i, ((_, mine), (_, theirs)) in enumerate(
            zip(left.columns, right.columns, strict=True), 1
        )
    ]
    sides = []
    for place, side in enumerate((left, right)):
        items = [(name, pair[place]) for (name, _), pair in zip(left.columns, pairs, strict=True)]
        is_same = [own.sql for _, own in items] == [own.sql for _, own in side.columns]
        is_same = is_same and not node.args.get("by_name")
        sides.append(side if is_same else Rows.selecting(items, f"FROM {side.sql}"))
    columns = [(name, own._replace(literal=None)) for name, own in sides[0].columns]
    return Rows(f"({sides[0].sql} {word} {sides[1].sql})", columns, left.is_value)


def _select(node: Any, scope: Scope) -> Rows:
    only_with(node, *_CLAUSES, "qualify", "windows", *_ENDINGS)
    scope.windows = {own.name.lower(): own for own in node.args.get("windows") or ()}
    clauses = []
    if source := node.args.get("from_"):
        clauses.append(f"FROM {translate_from(source.this, node.args.get('joins') or [], scope)}")
    if where := node.args.get("where"):
        clauses.append(f"WHERE {condition(where.this, scope, 'WHERE')}")
    items = select_items(node.expressions, scope)
    later = scope.with_outputs(items)
    is_value = bool(node.args.get("kind"))
    if group := node.args.get("group"):
        keys = [
            own
            for key in ("expressions", "rollup", "cube", "grouping_sets")
            for own in group.args.get(key) or ()
        ]
        listed = ", ".join(_group_key(own, later, items) for own in keys)
        clauses.append(f"GROUP BY {listed or 'ALL'}")
    for key in ("having", "qualify"):
        if clause := node.args.get(key):
            clauses.append(f"{key.upper()} {condition(clause.this, later, key.upper())}")
    clauses.append(_ending(node, later, items, numbered=not is_value))
    if node.text("kind") == "STRUCT":
        items = [("", Value.struct(items))]
    start = "SELECT DISTINCT" if node.args.get("distinct") else "SELECT"
    return Rows.selecting(items, " ".join(clauses), start)._replace(is_value=is_value)


def select_items(nodes: list[Any], scope: Scope) -> Named:
    items: Named = []
    for node in nodes:
        if isinstance(node, exp.Star):
            items += _starred(node, scope.columns, scope)
        elif isinstance(node, exp.Column | exp.Dot) and node.is_star:
            found = resolve(node, scope)
            columns = found.columns if isinstance(found, Range) else found.fields
            items += _starred(node.args.get("expression") or node.this, columns, scope)
        else:
            items.append((name_of(node), translate(node, scope)))
    if not items:
        raise RfSqlError("SELECT needs at least one column.")
    return items


def _starred(star: Any, columns: Named, scope: Scope) -> Named:
    own_names = {BIGQUERY.legal_name(name).lower(): name.lower() for name, _ in columns}
    own_names |= {name.lower(): name.lower() for name, _ in columns}
    excepted = (own.name.lower() for own in star.args.get("except_") or ())
    dropped = {own_names.get(name, name) for name in excepted}
    replaced = {own.alias.lower(): translate(own, scope) for own in star.args.get("replace") or ()}
    if unknown := (dropped | set(replaced)) - {name.lower() for name, _ in columns}:
        raise RfSqlError(f"There is no column {unknown.pop()} for EXCEPT or REPLACE.")
    kept = (pair for pair in columns if pair[0].lower() not in dropped)
    return [(name, replaced.get(name.lower(), own)) for name, own in kept]


def _key(node: Any, scope: Scope, items: Named) -> Value:
    """What GROUP BY or ORDER BY names. A number is a place among the selected items."""
    if not (isinstance(node, exp.Literal) and node.is_int):
        return translate(node, scope)
    if not 1 <= int(node.this) <= len(items):
        raise RfSqlError(f"There is no column number {node.this} to group or sort by.")
    return items[int(node.this) - 1][1]


def _group_key(node: Any, scope: Scope, items: Named) -> str:
    if type(node) in _GROUPINGS:
        keys = ", ".join(_group_key(own, scope, items) for own in node.expressions)
        return f"{_GROUPINGS[type(node)]}({keys})"
    key = _key(node, scope, items)
    return key.typed if key.literal is None else f"coalesce({key.sql})"


def _ending(node: Any, scope: Scope, items: Named, numbered: bool = True) -> str:
    clauses = []
    if order := node.args.get("order"):
        places = {own.sql: str(i) for i, (_, own) in enumerate(items, 1) if numbered}
        keys = [(own, _key(own.this, scope, items)) for own in order.expressions]
        listed = ", ".join(sort_key(own, key, sql=places.get(key.sql, "")) for own, key in keys)
        clauses.append(f"ORDER BY {listed}")
    for key in ("limit", "offset"):
        if clause := node.args.get(key):
            clauses.append(
                f"{key.upper()} {translate(clause.expression, scope).constant(key.upper()):d}"
            )
    return " ".join(clauses)
