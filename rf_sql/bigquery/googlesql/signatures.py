"""How a row of the table of rewrites is read, chosen and filled in.

A key such as `LPAD(STRING, INT64, STRING=' ') -> STRING` is a signature. `...` repeats the last
parameter. `T` is any type, the same wherever it stands; `SCALAR`, `NUMBER` and `MOMENT` are
narrower kinds of `T`. `ANY` is free. The result `?` is given by the rewrite.

A rewrite is a template of DuckDB SQL, or a function from the arguments to one. In a template, `$0`
is the first argument and `$*` all of them. `$FAIL` is BigQuery's error, or NULL under `SAFE.`.
An aggregate's template has `$OVER`, and a place for each modifier that it takes.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from rf_sql.bigquery.googlesql.values import (
    DATE,
    DATETIME,
    NULL,
    NUMBERS,
    NUMERIC,
    TIMESTAMP,
    Type,
    Value,
    coercion_cost,
    common_type,
    unavailable,
)
from rf_sql.dialects import DUCKDB

_PLACE = re.compile(r"\$(\d+|\*|[A-Z]+)")
_VARIABLES = {"T": (), "SCALAR": (), "NUMBER": NUMBERS, "MOMENT": (DATE, DATETIME, TIMESTAMP)}
_WITHOUT_MODIFIERS = dict.fromkeys(("DISTINCT", "ORDER", "NULLS", "PRESENT", "OVER"), "") | {
    "LIMIT": "-1"
}
_LONGEST_REPEATED = 300  # a longer argument is computed once, or nested calls would multiply


class Learnt(NamedTuple):
    """A function of statistics over all the rows. They follow the arguments in `formula`."""

    statistics: Sequence[str]
    formula: str
    type: Type | None = None


class Typed(NamedTuple):
    template: str
    type: Type


Rewrite = str | Learnt | Callable[..., str | Learnt | Typed]


class Signature(NamedTuple):
    text: str
    parameters: list[str]
    defaults: list[Value]  # of the last parameters
    repeats: bool
    result: str
    rewrite: Rewrite

    @classmethod
    def read(cls, text: str, rewrite: Rewrite) -> Signature:
        head, result = text.split(" -> ")
        listed = head[head.index("(") + 1 : -1]
        pairs = [own.partition("=") for own in listed.removesuffix("...").split(", ") if own]
        defaults = [_default(default) for _, _, default in pairs if default]
        return cls(head, [own[0] for own in pairs], defaults, "..." in listed, result, rewrite)

    def fit(self, given: Sequence[Value]) -> Fit | None:
        absent = len(self.parameters) - len(given)
        if absent > len(self.defaults) or (absent < 0 and not self.repeats):
            return None
        arguments = [*given, *self.defaults[len(self.defaults) - max(absent, 0) :]]
        parameters = self.parameters + self.parameters[-1:] * -absent
        if (variable := _variable_type(parameters, arguments)) is None:
            return None
        types = [
            _named_type(name, variable) or own.type
            for name, own in zip(parameters, arguments, strict=True)
        ]
        costs = list(map(coercion_cost, arguments, types, strict=True))
        is_forced = "NUMERIC" in parameters and all(own.type != NUMERIC for own in arguments)
        if None in costs or is_forced:  # a literal such as 1.5 is NUMERIC only beside another
            return None
        result = _named_type(self.result, variable)
        return Fit(sum(filter(None, costs)), arguments, types, result, self.rewrite)


class Fit(NamedTuple):
    cost: int
    arguments: list[Value]
    types: list[Type]  # that the arguments have to take
    result: Type | None
    rewrite: Rewrite


def _default(text: str) -> Value:
    if text in ("TRUE", "FALSE"):
        return Value.of(text == "TRUE")
    return Value.of(text.strip("'") if text.startswith("'") else int(text))


def _variable_type(parameters: list[str], arguments: list[Value]) -> Type | None:
    """What `T` or its like stands for in this call."""
    bound: list[Value] = []
    kind = "T"
    for name, own in zip(parameters, arguments, strict=True):
        if name in _VARIABLES:
            bound, kind = [*bound, own], name
        elif name == "ARRAY<T>" and own.type.name == "ARRAY":
            bound.append(Value("", own.type.element))
    found, allowed = common_type(bound), _VARIABLES[kind]
    if found is None or (kind == "SCALAR" and found.name == "ARRAY"):
        return None
    if not allowed or found in allowed:
        return found.settled
    taken = (own for own in allowed if all(coercion_cost(one, own) is not None for one in bound))
    return next(taken, None)


def _named_type(name: str, variable: Type) -> Type | None:
    if name.startswith("ARRAY<"):
        return Type.array(_named_type(name[6:-1], variable) or NULL)
    return None if name in ("ANY", "?") else variable if name in _VARIABLES else Type(name)


def by_name(table: Mapping[str, Rewrite]) -> dict[str, list[Signature]]:
    """A key can start with several names, parted by ` | `."""
    found: dict[str, list[Signature]] = {}
    for key, rewrite in table.items():
        names, rest = key.split("(", 1)
        for name in names.split(" | "):
            found.setdefault(name, []).append(Signature.read(f"{name}({rest}", rewrite))
    return found


def quoted(text: str) -> str:
    """A string literal for a template, in which no `$` can be taken for a place."""
    return "(" + " || chr(36) || ".join(map(DUCKDB.string, text.split("$"))) + ")"


def filled(
    name: str,
    template: str,
    result: Type,
    arguments: Sequence[Value],
    modifiers: Mapping[str, str],
    safe: bool,
) -> str:
    if unplaced := [word for word in modifiers if f"${word}" not in template]:
        word = unplaced[0].replace("NULLS", "IGNORE NULLS").replace("ORDER", "ORDER BY")
        raise unavailable(f"{name} with {word}")
    places = [f"${i}" for i in range(len(arguments))]
    template = template.replace("$*", ", ".join(places))
    is_aggregate = "$OVER" in template
    failure = "NULL" if safe else _failure(name, [] if is_aggregate else places)
    template = template.replace("$FAIL", failure)
    words: dict[str, Any] = _WITHOUT_MODIFIERS | dict(modifiers)
    words |= {str(i): own.sql for i, own in enumerate(arguments)}

    uses = _PLACE.findall(template)
    computed = {str(i): own.typed for i, own in enumerate(arguments) if own.literal is None}
    once = safe or any(
        uses.count(i) > 1 and (len(sql) > _LONGEST_REPEATED or is_volatile(sql))
        for i, sql in computed.items()
    )
    once = once and bool(computed) and not is_aggregate
    if once:
        words |= {i: f"struct_extract(rf_given, 'a{i}')" for i in computed}
    sql = _PLACE.sub(lambda place: words[place[1]], template)
    sql = f"({sql})" if result == NULL else f"CAST({sql} AS {result.sql})"
    sql = f"TRY({sql})" if safe and not is_aggregate else sql
    if not once:
        return sql
    packed = ", ".join(f"a{i} := {own}" for i, own in computed.items())
    return f"list_transform([struct_pack({packed})], lambda rf_given: {sql})[1]"


def is_volatile(sql: str) -> bool:
    return "random()" in sql or "uuid()" in sql


def _failure(name: str, places: Sequence[str]) -> str:
    """A NULL argument gives NULL, not an error, since it makes the message NULL."""
    shown = " || ' and ' || ".join(f"CAST({place} AS VARCHAR)" for place in places)
    message = quoted(f"In BigQuery, {name} fails for ") + f" || {shown or quoted('these rows')}"
    return f"error({message})"
