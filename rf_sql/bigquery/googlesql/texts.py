"""Templates that print values, and that use patterns. They serve `rewrites.py`."""

import re

from rf_sql.bigquery.googlesql import times
from rf_sql.bigquery.googlesql.signatures import quoted
from rf_sql.bigquery.googlesql.values import (
    BOOL,
    DATE,
    DATETIME,
    FLOAT64,
    INT64,
    NULL,
    NUMBERS,
    NUMERIC,
    STRING,
    TIMESTAMP,
    Type,
    Value,
    unavailable,
)
from rf_sql.errors import RfSqlError

SPACES = quoted(
    "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(8192, 8203)))
)
_SPECIFIER = re.compile(r"(%[-+ #0']*\d*(?:\.\d+)?.?)", re.DOTALL)
_NOT_A_GROUP = re.compile(
    r"\\Q.*?\\E|\\.|\[\^?\]?(?:\\.|\[:\w+:\]|[^\]])*\]|\(\?(?!P?<)", re.DOTALL
)


def as_text(place: str, kind: Type) -> str:
    """What CAST(... AS STRING) gives."""
    if kind == FLOAT64:
        short = f"printf('%.15g', {place})"
        return (
            f"CASE WHEN isnan({place}) THEN 'nan' WHEN {place} = 0 THEN '0' "
            f"WHEN TRY_CAST({short} AS DOUBLE) = {place} THEN {short} "
            f"ELSE printf('%.17g', {place}) END"
        )
    if kind == NUMERIC:
        return rf"regexp_replace(CAST({place} AS VARCHAR), '\.?0*$', '')"
    if kind in (times.TIME, DATETIME, TIMESTAMP):
        return times.as_text(place, kind) + " || '+00'" * (kind == TIMESTAMP)
    if kind not in (NULL, INT64, BOOL, STRING, DATE):
        raise unavailable(f"Printing a value of type {kind}")
    return f"CAST({place} AS VARCHAR)"


def joined(*values: Value) -> str:
    return " || ".join(f"({as_text(f'${i}', own.type)})" for i, own in enumerate(values))


def as_json(place: str, kind: Type, depth: int = 0) -> str:
    """What TO_JSON_STRING gives, to the byte, since people hash it."""
    if kind.name == "STRUCT":
        fields = " || ',' || ".join(
            f"to_json({quoted(re.sub('^_field_[0-9]+$', '', name))})::VARCHAR || ':' || "
            + as_json(f"struct_extract({place}, {quoted(name)})", own, depth)
            for name, own in kind.fields
        )
        text = f"'{{' || {fields} || '}}'"
    elif kind.name == "ARRAY":
        item = as_json(f"rf_item{depth}", kind.element, depth + 1)
        items = f"list_transform({place}, lambda rf_item{depth}: {item})"
        text = f"'[' || array_to_string({items}, ',') || ']'"
    elif kind in (DATETIME, TIMESTAMP):
        text = f"""'"' || {times.as_text(place, kind, "T")} || '{"Z" * (kind == TIMESTAMP)}"'"""
    elif kind == BOOL or kind.name == "JSON":
        text = f"CAST({place} AS VARCHAR)"
    else:
        plain = as_text(place, kind)
        text = f"to_json({plain})::VARCHAR"
        if kind == FLOAT64:
            named = f"""if(isnan({place}), '"NaN"', if({place} > 0, '"Infinity"', '"-Infinity"'))"""
            text = f"if(isfinite({place}), {plain}, {named})"
        elif kind in NUMBERS:
            is_exact = f"{place} BETWEEN {-(2**53)} AND {2**53} AND {place} % 1 = 0"
            text = f"if({is_exact}, {plain}, {text})"
    return f"(CASE WHEN {place} IS NULL THEN 'null' ELSE {text} END)"


def formatted(pattern: Value, *values: Value) -> str:
    pieces, places = ["''"], iter(enumerate(values, 1))
    for piece in _SPECIFIER.split(pattern.constant("A format")):
        if piece == "%%" or not piece.startswith("%"):
            pieces.append(quoted(piece.replace("%%", "%")))
        elif argument := next(places, None):
            pieces.append(_specified(piece, f"${argument[0]}", argument[1].type))
        else:
            raise RfSqlError("FORMAT has too few arguments for its pattern.")
    if next(places, None):
        raise RfSqlError("FORMAT has too many arguments for its pattern.")
    return " || ".join(pieces)


def _specified(specifier: str, place: str, kind: Type) -> str:
    letter = specifier[-1]
    if specifier == "%t" and kind != FLOAT64 and not kind.fields:
        return f"coalesce({as_text(place, kind)}, 'NULL')"
    if specifier == "%T" and kind in (INT64, BOOL):
        return f"coalesce({as_text(place, kind)}, 'NULL')"
    if letter not in "difeEgGs" or "'" in specifier or (letter != "s" and kind == NUMERIC):
        advice = " To run compiled scoring SQL, use rf-sql score." * (letter == "T")
        raise RfSqlError(f"FORMAT('{specifier}') of {kind} is not available locally.{advice}")
    wanted = STRING if letter == "s" else INT64 if letter in "di" else FLOAT64
    if kind not in (wanted, NULL):
        raise RfSqlError(f"FORMAT('{specifier}') needs {wanted}, not {kind}.")
    return f"printf('{specifier}', CAST({place} AS {wanted.sql}))"


def matches_of(pattern: Value) -> str:
    """Each match of $1 in $0, or of its one group."""
    n_groups = _NOT_A_GROUP.sub("", pattern.constant("A pattern to extract by")).count("(")
    if n_groups > 1:
        raise RfSqlError("A pattern to extract by can have at most one capturing group.")
    return f"regexp_extract_all($0, $1, {n_groups})"


def all_matches(pattern: Value) -> str:
    """DuckDB finds one more empty match, after the last character."""
    found, whole = matches_of(pattern), "regexp_extract_all($0, $1)"
    return f"if(len({whole}) > 1 AND {whole}[-1] = '', {found}[:-2], {found})"


def json_path(path: Value, quote: str) -> str:
    """A path of plain steps, which mean the same in DuckDB."""
    text = path.constant("A JSON path")
    if quote == "'":
        text = re.sub(r"\['([^'\"]*)'\]", r'."\1"', text)
    if not re.fullmatch(r'\$(\.[\w-]+|\."[^"]+"|\[\d+\])*', text):
        raise unavailable(f"The JSON path {text!r}")
    return quoted(text)


def json_scalar(json: Value, path: str) -> str:
    """From text, BigQuery gives a number as it is written, where DuckDB turns 19.90 into 19.9.

    So each number is first put in quotes. Strings are matched too, so that their digits are not.
    """
    read = "$0"
    if json.type == STRING:
        read = r"""regexp_replace($0, '"((?:[^"\\]|\\.)*)"|(-?\d[\d.eE+-]*)', '"\1\2"', 'g')"""
    is_scalar = f"json_type($0, {path}) NOT IN ('OBJECT', 'ARRAY')"
    found = f"if({is_scalar}, json_extract_string({read}, {path}), NULL)"
    return f"CASE WHEN json_valid($0) THEN {found} END"
