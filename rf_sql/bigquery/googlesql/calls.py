"""Applies the table of rewrites to arguments, and converts values between types."""

from collections.abc import Callable, Mapping, Sequence

from rf_sql.bigquery.googlesql.rewrites import REWRITES, WINDOWS_ONLY
from rf_sql.bigquery.googlesql.signatures import Fit, Learnt, Typed, filled
from rf_sql.bigquery.googlesql.values import (
    DATETIME,
    NULL,
    Type,
    Value,
    coercion_cost,
    common_type,
    unavailable,
)
from rf_sql.errors import RfSqlError


def call(
    name: str,
    *given: Value,
    modifiers: Mapping[str, str] | None = None,
    safe: bool = False,
    learn: Callable[[str], str] = str,
) -> Value:
    """`learn` can put a constant in place of the SQL of a statistic."""
    if name not in REWRITES:
        raise unavailable(f"The function {name}")
    fits = [fit for signature in REWRITES[name] if (fit := signature.fit(given))]
    if not fits:
        raise RfSqlError(
            f"No matching signature for {name}({', '.join(str(own.type) for own in given)}). "
            f"Locally it takes: {'; '.join(own.text for own in REWRITES[name])}."
        )
    modifiers = dict(modifiers or {})
    if name in WINDOWS_ONLY and "OVER" not in modifiers:
        raise RfSqlError(f"{name} needs an OVER clause.")
    safe = safe or name.startswith("SAFE_")
    if given and isinstance(given[0].literal, str):  # TIMESTAMP_SUB('...') reads a TIMESTAMP
        fits = [fit for fit in fits if name.startswith(f"{fit.types[0]}_")] or fits
    return _applied(name, min(fits, key=lambda fit: fit.cost), modifiers, safe, learn)


def _applied(
    name: str, fit: Fit, modifiers: dict[str, str], safe: bool, learn: Callable[[str], str] = str
) -> Value:
    arguments = list(map(cast, fit.arguments, fit.types, strict=True))
    found = fit.rewrite(*arguments) if callable(fit.rewrite) else fit.rewrite
    if isinstance(found, Learnt):
        if modifiers != {"OVER": "OVER ()"}:
            raise RfSqlError(f"{name} needs an empty OVER ().")
        sqls = [filled(name, own, NULL, arguments, modifiers, False) for own in found.statistics]
        arguments += [Value(learn(sql), Type("ANY")) for sql in sqls]
        modifiers, found = {}, Typed(found.formula, found.type or fit.result or NULL)
    template, kind = found if isinstance(found, Typed) else (found, fit.result or NULL)
    if "NULLS" in modifiers and "$PRESENT" in template:
        del modifiers["NULLS"]
        modifiers["PRESENT"] = f"FILTER ({arguments[0].sql} IS NOT NULL)"
    sql = filled(name, template, kind, arguments, modifiers, safe)
    return Value(
        sql, kind, is_zoneless=kind == DATETIME and any(own.is_zoneless for own in arguments)
    )


def cast(value: Value, wanted: Type, safe: bool = False) -> Value:
    own = value.type
    if own == wanted:
        return value
    if own == NULL:
        return Value(f"CAST({value.sql} AS {wanted.sql})", wanted)
    if own.fields and (own.name, len(own.fields)) == (wanted.name, len(wanted.fields)):
        return _applied("CAST", Fit(0, [value], [own], wanted, _of_parts(own, wanted)), {}, safe)
    name = f"CAST AS {wanted}"
    for signature in REWRITES.get(name, ()):
        if (fit := signature.fit([value])) and not fit.cost and not own.fields:
            found = _applied(name, fit, {}, safe)
            is_number = isinstance(value.literal, int) and wanted.name == "FLOAT64"
            return Value.of(float(value.literal)) if is_number else found
    raise RfSqlError(f"Invalid cast from {own} to {wanted}.")


def _of_parts(own: Type, wanted: Type) -> str:
    """Structs convert field by field in their order, where DuckDB would go by their names."""
    if own.name == "ARRAY":
        item = f"rf_item{len(str(own))}"  # differs from that of any array inside this one
        return (
            f"list_transform($0, lambda {item}: "
            f"{cast(Value(item, own.element), wanted.element).sql})"
        )
    pairs = zip(Value("$0", own).fields, wanted.fields, strict=True)
    struct = Value.struct([(name, cast(field, kind)) for (_, field), (name, kind) in pairs])
    return f"CASE WHEN $0 IS NOT NULL THEN {struct.sql} END"


def coerced(value: Value, wanted: Type, what: str) -> Value:
    """The value in a type that it takes without a CAST."""
    if coercion_cost(value, wanted) is None:
        raise RfSqlError(f"{what} must be of type {wanted}, not {value.type}.")
    return cast(value, wanted)


def alike(values: Sequence[Value], what: str) -> list[Value]:
    """The values in the type that they have in common."""
    if (kind := common_type(values)) is None:
        kinds = ", ".join(dict.fromkeys(str(own.type) for own in values))
        raise RfSqlError(f"{what} have no type in common: {kinds}.")
    return [cast(own, kind) for own in values]


def stored(value: Value, name: str, *, in_table: bool) -> Value:
    """As BigQuery writes it. An array cannot hold NULL, and in a table a NULL array is empty."""
    if value.type.name != "ARRAY":
        return value._replace(sql=value.typed, type=value.type.settled)
    complaint = Value.of(f"In BigQuery the array {name!r} cannot be written with a NULL element.")
    template = (
        f"CASE WHEN list_count($0) < len($0) THEN error($1) ELSE "
        f"{'coalesce($0, [])' if in_table else '$0'} END"
    )
    kind = value.type.settled
    return Value(filled(name, template, kind, [value, complaint], {}, False), kind)
