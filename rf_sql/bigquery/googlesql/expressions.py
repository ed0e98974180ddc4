"""Translates expressions, from the leaves of sqlglot's tree up."""

import re
from functools import singledispatch
from typing import Any

from sqlglot import exp

from rf_sql.bigquery.googlesql.calls import alike, call, cast, coerced
from rf_sql.bigquery.googlesql.parsing import called, written
from rf_sql.bigquery.googlesql.rewrites import REWRITES
from rf_sql.bigquery.googlesql.scope import Named, Range, Scope, as_value, member
from rf_sql.bigquery.googlesql.signatures import is_volatile
from rf_sql.bigquery.googlesql.values import (
    BOOL,
    FLOAT64,
    NULL,
    PART,
    Type,
    Value,
    unavailable,
)
from rf_sql.errors import RfSqlError

_OPERATORS: dict[type, str] = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.DPipe: "||",
    exp.Not: "NOT",
    exp.EQ: "=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.ParseJSON: "PARSE_JSON",
    exp.BitwiseAnd: "&",
    exp.BitwiseOr: "|",
    exp.BitwiseXor: "^",
    exp.BitwiseNot: "~",
    exp.NullSafeNEQ: "IS DISTINCT FROM",
    exp.CurrentDate: "CURRENT_DATE",
    exp.CurrentTimestamp: "CURRENT_TIMESTAMP",
    exp.CurrentDatetime: "CURRENT_DATETIME",
    exp.CurrentTime: "CURRENT_TIME",
}
_OPPOSITES: dict[type, str] = {exp.NEQ: "=", exp.NullSafeEQ: "IS DISTINCT FROM"}
_TAKE_STEPS = ("_ADD", "_SUB", "_ARRAY")  # whose INTERVAL is a count and a part


@singledispatch
def translate(node: Any, scope: Scope) -> Value:
    if not (name := _OPERATORS.get(type(node)) or _OPPOSITES.get(type(node))):
        what = node.meta.get("name", node.sql_name()) if isinstance(node, exp.Func) else None
        raise unavailable(f"The function {what.upper()}" if what else written(node))
    operands = filter(None, map(node.args.get, ("this", "expression")))
    value = call(name, *(translate(own, scope) for own in operands))
    return call("NOT", value) if type(node) in _OPPOSITES else value


def condition(node: Any, scope: Scope, clause: str) -> str:
    return coerced(translate(node, scope), BOOL, clause).sql


def name_of(node: Any) -> str:
    """The name that a selected expression gives its column, or nothing."""
    node = node.unnest() if isinstance(node, exp.Paren) else node
    if isinstance(node, exp.Dot):
        return str(node.name) if isinstance(node.expression, exp.Identifier) else ""
    return (
        str(node.alias_or_name) if isinstance(node, exp.Column | exp.Alias | exp.PropertyEQ) else ""
    )


@translate.register(exp.Paren)
@translate.register(exp.Alias)
def _inner(node: Any, scope: Scope) -> Value:
    return translate(node.this, scope)


@translate.register
def _literal(node: exp.Literal, _: Scope) -> Value:
    if node.is_string:
        return Value.of(node.this)
    return Value.of(int(node.this) if node.this.isdigit() else float(node.this))


@translate.register(exp.Boolean)
@translate.register(exp.Null)
def _word(node: Any, _: Scope) -> Value:
    return Value.of(node.to_py())


@translate.register
def _raw(node: exp.RawString, _: Scope) -> Value:
    return Value.of(node.this)


@translate.register
def _hexadecimal(node: exp.HexString, _: Scope) -> Value:
    return Value.of(int(node.this, 16))


@translate.register
def _bytes(node: exp.ByteString, _: Scope) -> Value:
    if not node.this.isascii() or "\\" in node.this:
        raise unavailable("A bytes literal beyond plain ASCII")
    return cast(Value.of(node.this), Type("BYTES"))


@translate.register
def _negated(node: exp.Neg, scope: Scope) -> Value:
    value = translate(node.this, scope)
    return Value.of(-value.literal) if node.this.is_number else call("-", value)


@translate.register
def _parameter(node: exp.Parameter, scope: Scope) -> Value:
    if isinstance(node.this, exp.Parameter):
        raise unavailable(f"The system variable @@{node.this.name}")
    return scope.context.parameter(node.name)


def resolve(node: Any, scope: Scope) -> Value | Range:
    """What a dotted name stands for. A last `*` is left out."""
    if isinstance(node, exp.Dot):
        found = resolve(node.this, scope)
        return found if isinstance(node.expression, exp.Star) else member(found, node.name)
    if not isinstance(node, exp.Column):
        return translate(node, scope)
    first, *rest = (own.name for own in node.parts if not isinstance(own, exp.Star))
    # In `t.x`, t is a table even if a selected column is called t too.
    found = (scope.ranges.get(first.lower()) if len(node.parts) > 1 else None) or scope.find(first)
    for name in rest:
        found = member(found, name)
    return found


@translate.register(exp.Column)
@translate.register(exp.Dot)
def _name(node: Any, scope: Scope) -> Value:
    if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Func):
        name = f"{written(node.this)}.{called(node.expression) or written(node.expression)}"
        return _defined(name.replace("`", ""), node.expression, scope)
    return as_value(resolve(node, scope))


@translate.register(exp.And)
@translate.register(exp.Or)
def _connected(node: Any, scope: Scope) -> Value:
    return call(node.key.upper(), *(translate(own, scope) for own in node.flatten(unnest=False)))


@translate.register
def _is(node: exp.Is, scope: Scope) -> Value:
    if isinstance(node.expression, exp.Null):
        sql = f"({translate(node.this, scope).sql} IS NULL)"
    else:
        sql = (
            f"({condition(node.this, scope, 'What stands before IS')} IS "
            f"{written(node.expression)})"
        )
    return Value(f"(NOT {sql})" if node.args.get("negate") else sql, BOOL)


@translate.register
def _between(node: exp.Between, scope: Scope) -> Value:
    return call("BETWEEN", *(translate(node.args[own], scope) for own in ("this", "low", "high")))


@translate.register
def _like(node: exp.Like, scope: Scope) -> Value:
    text, patterns = translate(node.this, scope), [node.expression]
    if isinstance(node.expression, exp.Any | exp.All):
        listed = node.expression.this
        patterns = listed.expressions if isinstance(listed, exp.Tuple) else [listed]
    tests = [call("LIKE", text, translate(own, scope)) for own in patterns]
    tests = [call("NOT", own) for own in tests] if node.args.get("negate") else tests
    return call("AND" if isinstance(node.expression, exp.All) else "OR", *tests)


@translate.register
def _in(node: exp.In, scope: Scope) -> Value:
    value = translate(node.this, scope)
    if array := node.args.get("unnest"):
        return call("IN UNNEST", value, translate(array.expressions[0], scope))
    if not (query := node.args.get("query")):
        return call("IN", value, *(translate(own, scope) for own in node.expressions))
    rows, column = _one_column(query, scope)
    value, column = alike([value, column], "The two sides of IN")
    return Value(f"({value.sql} IN (SELECT {column.sql} FROM {rows}))", BOOL)


def query_of(node: Any, scope: Scope) -> Any:
    from rf_sql.bigquery.googlesql.queries import translate_query  # queries hold expressions too

    return translate_query(node, scope)


def _one_column(node: Any, scope: Scope) -> tuple[str, Value]:
    rows, alias = query_of(node, scope), scope.new_alias()
    if len(rows.columns) != 1:
        raise RfSqlError("A subquery in an expression has one column, or uses SELECT AS STRUCT.")
    return f"{rows.sql} AS {alias}", rows.read(alias)[0][1]


@translate.register(exp.Query)
def _subquery(node: Any, scope: Scope) -> Value:
    rows, column = _one_column(node, scope)
    return column._replace(sql=f"(SELECT {column.sql} FROM {rows})")


@translate.register
def _exists(node: exp.Exists, scope: Scope) -> Value:
    return Value(f"(EXISTS {query_of(node.this, scope).sql})", BOOL)


@translate.register
def _case(node: exp.Case, scope: Scope) -> Value:
    arms = node.args["ifs"]
    if node.this:
        subject = translate(node.this, scope)
        if is_volatile(subject.sql):
            raise unavailable("CASE on a random value")
        tests = [call("=", subject, translate(own.this, scope)).sql for own in arms]
    else:
        tests = [condition(own.this, scope, "A condition of CASE") for own in arms]
    outcomes = [*(own.args["true"] for own in arms), node.args.get("default") or exp.Null()]
    *results, otherwise = alike([translate(own, scope) for own in outcomes], "The results of CASE")
    listed = " ".join(
        f"WHEN {test} THEN {own.sql}" for test, own in zip(tests, results, strict=True)
    )
    return Value(f"(CASE {listed} ELSE {otherwise.sql} END)", otherwise.type)


@translate.register
def _cast(node: exp.Cast, scope: Scope) -> Value:
    if node.args.get("format") or node.to.find(exp.DataTypeParam):
        raise unavailable("CAST with FORMAT, or to a type with parameters,")
    safe, wanted = isinstance(node, exp.TryCast), Type.of_sqlglot(node.to)
    return cast(translate(node.this, scope), wanted, safe)._replace(literal=None, is_zoneless=False)


@translate.register
def _date_by_format(node: exp.StrToDate, scope: Scope) -> Value:
    """sqlglot reads CAST(x AS DATE FORMAT 'YYYYMMDD') as this, with the format as '%Y%m%d'."""
    pattern, text = translate(node.args["format"], scope), translate(node.this, scope)
    if not re.fullmatch(r"(%[YmdF]|[-/. ])+", str(pattern.literal)):
        raise unavailable("CAST with a FORMAT of other parts than YYYY, MM and DD")
    return call("PARSE_DATE", pattern, text, safe=bool(node.args.get("safe")))


@translate.register
def _array(node: exp.Array, scope: Scope) -> Value:
    items = node.expressions
    if len(items) == 1 and isinstance(items[0], exp.Select | exp.SetOperation):
        rows = query_of(items[0], scope)
        if len(rows.columns) != 1:
            raise RfSqlError("The query of an ARRAY has one column, or uses SELECT AS STRUCT.")
        value = Value(f"ARRAY{rows.sql}", Type.array(rows.columns[0][1].type.settled))
    else:
        values = alike([translate(own, scope) for own in items], "The elements of an array")
        kind = Type.array(values[0].type if values else NULL)
        value = Value(f"CAST([{', '.join(own.sql for own in values)}] AS {kind.sql})", kind)
    if value.type.element.name == "ARRAY":
        raise RfSqlError("An array cannot hold arrays. Put each in a STRUCT.")
    return value


@translate.register(exp.Struct)
@translate.register(exp.Tuple)
def _struct(node: Any, scope: Scope) -> Value:
    return Value.struct(fields_of(node, scope))


def fields_of(node: Any, scope: Scope) -> Named:
    return [
        (
            name_of(own) if isinstance(node, exp.Struct) else "",
            translate(own.expression if isinstance(own, exp.PropertyEQ) else own, scope),
        )
        for own in node.expressions
    ]


@translate.register
def _element(node: exp.Bracket, scope: Scope) -> Value:
    array, place = (translate(own, scope) for own in (node.this, node.expressions[0]))
    name = "ORDINAL" if node.args.get("offset") else "OFFSET"
    return call(name, array, place, safe=bool(node.args.get("safe")))


def _step(node: exp.Interval, scope: Scope) -> list[Value]:
    count, unit = node.this, node.args.get("unit")
    if not isinstance(unit, exp.Var):
        raise unavailable(written(node))
    is_whole = count.is_string and count.this.lstrip("-").isdigit()  # sqlglot quotes the number
    return [Value.of(int(count.this)) if is_whole else translate(count, scope), _part(unit)]


@translate.register
def _interval(node: exp.Interval, scope: Scope) -> Value:
    return call("INTERVAL", *_step(node, scope))


def _part(node: Any) -> Value:
    name = node.name.upper()
    return Value(
        Value.of(name).sql, PART, f"WEEK({name})" if isinstance(node, exp.WeekStart) else name
    )


@translate.register(exp.Anonymous)
@translate.register(exp.Window)
@translate.register(exp.IgnoreNulls)
def _call(node: Any, scope: Scope) -> Value:
    modifiers = {}
    if isinstance(node, exp.Window):
        modifiers["OVER"], node = f"OVER ({_window(node, scope)})", node.this
    if not isinstance(node, exp.Anonymous):
        raise unavailable(written(node))
    name, safe = called(node).removeprefix("SAFE."), called(node).startswith("SAFE.")
    if name not in REWRITES:
        return _defined(name, node, scope)
    if scope.aggregated_where:
        modifiers["OVER"], scope = f"FILTER ({scope.aggregated_where})", scope.filtered("")
    arguments: list[Value] = []
    for own in _without_modifiers(node.expressions, scope, modifiers):
        parameters = [one.parameters[len(arguments) :][:1] for one in REWRITES[name]]
        if isinstance(own, exp.Interval) and name.endswith(_TAKE_STEPS):
            arguments += _step(own, scope)
        elif isinstance(own, exp.AtTimeZone):
            arguments += [translate(own.this, scope), translate(own.args["zone"], scope)]
        elif ["PART"] in parameters and isinstance(own, exp.Column | exp.Var | exp.WeekStart):
            arguments.append(_part(own))
        elif not isinstance(own, exp.Star):
            arguments.append(translate(own, scope))
    if (last := modifiers.pop("HAVING", None)) and name == "ANY_VALUE":
        name, arguments = last, [*arguments, translate(node.expressions[0].expression, scope)]
    elif last:
        raise unavailable(f"{name} with HAVING")
    if modifiers.pop("RESPECT", None) and name.startswith(("PERCENTILE", "APPROX")):
        raise unavailable(f"{name} with RESPECT NULLS")
    if name.startswith(("PERCENTILE", "APPROX_QUANTILES")):
        modifiers.pop("NULLS", None)  # which they ignore in any case
    return call(name, *arguments, modifiers=modifiers, safe=safe, learn=scope.learn)


def _without_modifiers(nodes: list[Any], scope: Scope, modifiers: dict[str, str]) -> list[Any]:
    """The bare arguments of `f(DISTINCT x IGNORE NULLS ORDER BY y LIMIT 3)`."""
    found = []
    for node in nodes:
        inner = [node.this]
        if isinstance(node, exp.Limit):
            modifiers["LIMIT"] = translate(node.expression, scope).sql
        elif isinstance(node, exp.Order):
            is_distinct = node.find(exp.Distinct) or "DISTINCT" in modifiers
            keys = [
                sort_key(own, translate(own.this, scope), not is_distinct)
                for own in node.expressions
            ]
            modifiers["ORDER"] = f"ORDER BY {', '.join(keys)}"
        elif isinstance(node, exp.IgnoreNulls):
            modifiers["NULLS"] = "IGNORE NULLS"
        elif isinstance(node, exp.RespectNulls):
            modifiers["RESPECT"] = "RESPECT NULLS"
        elif isinstance(node, exp.HavingMax):
            modifiers["HAVING"] = "MAX_BY" if node.args.get("max") else "MIN_BY"
        elif isinstance(node, exp.Distinct):
            modifiers["DISTINCT"], inner = "DISTINCT", node.expressions
        else:
            found.append(node)
            continue
        found += _without_modifiers(inner, scope, modifiers)
    return found


def sort_key(node: Any, value: Value, minds_nan: bool = True, sql: str = "") -> str:
    """In BigQuery NULL sorts first, and then NaN."""
    if value.type.fields:
        raise RfSqlError(f"ORDER BY cannot sort values of type {value.type}.")
    nulls = "FIRST" if node.args.get("nulls_first") else "LAST"
    way = f"{'DESC' if node.args.get('desc') else 'ASC'} NULLS {nulls}"
    first = f"NOT isnan({value.sql}) {way}, " * (minds_nan and value.type == FLOAT64)
    return f"{first}{sql or f'coalesce({value.typed})'} {way}"


def _window(node: Any, scope: Scope) -> str:
    clauses: dict[str, Any] = {}
    while node:
        clauses = {key: own for key, own in node.args.items() if own} | clauses
        if (name := node.alias.lower()) and name not in scope.windows:
            raise RfSqlError(f"There is no window {name}.")
        node = scope.windows.get(name)
    parts, frame = [], clauses.get("spec")
    if keys := [translate(own, scope) for own in clauses.get("partition_by", ())]:
        if any(own.type == FLOAT64 for own in keys):
            raise RfSqlError("In BigQuery, PARTITION BY cannot use a FLOAT64.")
        parts.append(f"PARTITION BY {', '.join(own.sql for own in keys)}")
    if order := clauses.get("order"):
        is_range = frame and frame.text("kind").upper() == "RANGE"
        sorts = [
            sort_key(own, translate(own.this, scope), not is_range) for own in order.expressions
        ]
        parts.append(f"ORDER BY {', '.join(sorts)}")
    if frame:
        start, end = (_bound(frame, side, scope) for side in ("start", "end"))
        parts.append(f"{frame.text('kind')} BETWEEN {start} AND {end}")
    return " ".join(parts)


def _bound(frame: Any, side: str, scope: Scope) -> str:
    bound = frame.args.get(side) or "CURRENT ROW"
    return (
        f"{bound if isinstance(bound, str) else translate(bound, scope).sql} "
        f"{frame.text(f'{side}_side')}"
    )


def _defined(name: str, node: Any, scope: Scope) -> Value:
    """The body of a function that a script created, with the arguments put in."""
    if (definition := scope.context.function(name)) is None:
        raise unavailable(f"The function {name}")
    parameters, inside = definition.this.expressions, Scope(scope.context)
    if len(parameters) != len(node.expressions):
        raise RfSqlError(f"The function {name} takes {len(parameters)} argument(s).")
    for parameter, given in zip(parameters, node.expressions, strict=True):
        value = translate(given, scope)
        if is_volatile(value.sql):
            raise unavailable(f"A random argument of {name}")
        if parameter.kind.this.name != "VARIANT":  # which is how sqlglot reads ANY TYPE
            value = coerced(value, Type.of_sqlglot(parameter.kind), f"{parameter.name} of {name}")
        inside.columns.append((parameter.name, value))
    result = translate(definition.expression, inside)
    if returns := definition.find(exp.ReturnsProperty):
        return coerced(result, Type.of_sqlglot(returns.this), f"The result of {name}")
    return result
