"""Templates for BigQuery ML's preprocessing functions. They serve `rewrites.py`."""

from collections.abc import Iterable
from itertools import combinations, combinations_with_replacement

from rf_sql.bigquery.googlesql.signatures import Learnt, Typed, quoted
from rf_sql.bigquery.googlesql.texts import as_text
from rf_sql.bigquery.googlesql.values import FLOAT64, INT64, NUMBERS, STRING, Type, Value
from rf_sql.errors import RfSqlError

_MOST_COMBINED = 10
_MOST_QUANTILES = 10_000


def _word(given: Value, *choices: str) -> str:
    if (word := str(given.literal).lower()) not in choices:
        raise RfSqlError(f"Expected one of {', '.join(choices)}, not {given.literal!r}.")
    return word


def _bucket(points: str, style: Value) -> str:
    """The bucket of $0. With the points [1, 2, 3], 2.5 is in `bin_3`, which is `[2, 3)`."""
    passed = f"len(list_filter({points}, lambda rf_point: rf_point <= $0))"
    low, high = (as_text(f"{points}[{passed} + {step}]", FLOAT64) for step in (0, 1))
    text = {
        "bucket_names": f"'bin_' || ({passed} + 1)",
        "bucket_ranges": (
            f"coalesce('[' || {low}, '(-inf') || ', ' || coalesce({high}, '+inf') || ')'"
        ),
        "bucket_ranges_json": f"""'{{"start": "' || coalesce({low}, '-Infinity') """
        f"""|| '", "end": "' || coalesce({high}, 'Infinity') || '"}}'""",
    }
    return f"CASE WHEN $0 IS NOT NULL THEN {text[_word(style, *text)]} END"


def bucket(_: Value, __: Value, without_ends: Value, style: Value) -> str:
    points = "list_slice($1, 2, -2)" if without_ends.constant("exclude_boundaries") else "$1"
    is_wrong = "$1 != list_sort($1) OR NOT isfinite(list_sum($1))"
    return f"CASE WHEN {is_wrong} THEN $FAIL ELSE {_bucket(points, style)} END"


def quantile_bucket(_: Value, count: Value, style: Value) -> Learnt:
    if not 1 < (n_buckets := count.constant("A number of buckets")) <= _MOST_QUANTILES:
        raise RfSqlError(f"The number of buckets must be from 2 to {_MOST_QUANTILES:,}.")
    shares = ", ".join(f"{i / n_buckets!r}::DOUBLE" for i in range(1, n_buckets))
    points = f"list_sort(list_distinct(quantile_disc($0, [{shares}]) $OVER))"
    return Learnt([points], _bucket("$3", style))


def _ranked(least: str) -> str:
    """The values of $0 that occur often enough: the commonest first, and ties in their order."""
    often = f"list_filter(map_entries(histogram($0) $OVER), lambda rf_e: rf_e.value >= {least})"
    pairs = f"list_transform({often}, lambda rf_e: {{'n': -rf_e.value::BIGINT, 'key': rf_e.key}})"
    return f"list_transform(list_sort({pairs}), lambda rf_e: rf_e.key)"


def imputed(value: Value, strategy: Value) -> Learnt:
    ways = {"most_frequent": f"{_ranked('0')}[1]"}
    if value.type != STRING:
        ways |= {"mean": "avg($0) $OVER", "median": "quantile_disc($0, 0.5) $OVER"}
    return Learnt([ways[_word(strategy, *ways)]], "coalesce($0, $2)")


LABEL_ENCODED = Learnt([f"list_sort({_ranked('$2')}[1:$1])"], "coalesce(list_position($3, $0), 0)")


def one_hot(_: Value, drop: Value, *__: Value) -> Learnt:
    dropped = "$0 = $5" if _word(drop, "none", "most_frequent") != "none" else "FALSE"
    pair = f"{{'index': coalesce(list_position($4, $0), 0), 'value': if({dropped}, 0, 1)}}"
    statistics = [f"list_sort({_ranked('$3')}[1:$2])", f"{_ranked('$3')}[1]"]
    return Learnt(statistics, f"[{pair}]", Type.array(SPARSE_ITEM))


SPARSE_ITEM = Type.struct([("index", INT64), ("value", FLOAT64)])


def robust(_: Value, span: Value | None = None, *switches: Value) -> Learnt:
    ends = ("$1[1] / 100", "$1[2] / 100") if span else ("0.25", "0.75")
    statistics = [f"quantile_disc($0, {share}) $OVER" for share in ("0.5", *ends)]
    first, (centres, scales) = (4, ("$2", "$3")) if span else (1, ("TRUE", "TRUE"))
    spread = f"coalesce(nullif(${first + 2} - ${first + 1}, 0), 1)"
    return Learnt(statistics, f"($0 - if({centres}, ${first}, 0)) / if({scales}, {spread}, 1)")


def _combined(groups: Iterable[tuple[str, ...]], between: str, kind: Type) -> Typed:
    fields = {
        "_".join(group): between.join(
            f"CAST(struct_extract($0, {quoted(name)}) AS {kind.sql})" for name in group
        )
        for group in groups
    }
    packed = ", ".join(f"{sql}" for sql in fields.values())
    return Typed(f"row({packed})", Type.struct((name, kind) for name in fields))


def _names(struct: Value, kinds: Iterable[Type], degree: Value, lowest: int) -> list[str]:
    fields, kinds = struct.fields, tuple(kinds)
    if any(own.type not in kinds or name.startswith("_field_") for name, own in fields):
        raise RfSqlError(f"Each field needs a name, and the type {kinds[-1]}: {struct.type}.")
    if not (lowest <= len(fields) <= _MOST_COMBINED and lowest <= degree.constant("A degree") <= 4):
        raise RfSqlError(
            f"Give {lowest} to {_MOST_COMBINED} fields, and a degree of {lowest} to 4."
        )
    return [name for name, _ in fields]


def crossed(struct: Value, degree: Value) -> Typed:
    names, sizes = _names(struct, [STRING], degree, 2), range(2, degree.literal + 1)
    return _combined((own for n in sizes for own in combinations(names, n)), " || '_' || ", STRING)


def expanded(struct: Value, degree: Value) -> Typed:
    names, sizes = _names(struct, NUMBERS, degree, 1), range(1, degree.literal + 1)
    groups = [own for n in sizes for own in combinations_with_replacement(names, n)]
    return _combined(sorted(groups, key=lambda own: list(map(names.index, own))), " * ", FLOAT64)


def top_counts(value: Value, _: Value) -> Typed:
    """APPROX_TOP_COUNT, in which NULL counts as a value. A list round each value keeps it."""
    entries = "map_entries(histogram([$0]) $OVER)"
    pairs = f"list_transform({entries}, lambda rf_e: {{'n': -rf_e.value::BIGINT, 'key': rf_e.key}})"
    top = f"list_transform(list_sort({pairs})[1:$1], lambda rf_e: row(rf_e.key[1], -rf_e.n))"
    return Typed(top, Type.array(Type.struct([("value", value.type), ("count", INT64)])))
