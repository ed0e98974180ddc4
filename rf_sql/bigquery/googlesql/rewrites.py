r"""Every function, operator and cast that runs locally, as DuckDB SQL with BigQuery's meaning.

`signatures.py` says how to read a row. To add a function, add its row here and some calls to
`tests/bigquery/test_googlesql.py`, which compares them with Google's reference engine.
"""

import math
from functools import partial

from rf_sql.bigquery.googlesql import preprocessing as ml
from rf_sql.bigquery.googlesql import texts, times
from rf_sql.bigquery.googlesql.signatures import Learnt, Rewrite, by_name
from rf_sql.bigquery.googlesql.times import TIME, civil, from_civil, in_range
from rf_sql.bigquery.googlesql.values import DATE, DATETIME, FLOAT64, TIMESTAMP, Value
from rf_sql.errors import RfSqlError
from rf_sql.limits import MAX_GENERATED

FINGERPRINT = "rf_sql_farm_fingerprint"  # a Python function from bytes to an unsigned number
_EARTH_METRES = 6_371_010
_LOOPS = 2**64


def _unless(condition: str, value: str) -> str:
    return f"CASE WHEN {condition} THEN $FAIL ELSE {value} END"


def _finite(value: str, n_arguments: int, also: str = "FALSE") -> str:
    """Finite arguments must give a finite result."""
    given = " AND ".join(f"isfinite(${i})" for i in range(n_arguments))
    return f"CASE WHEN {also} THEN $FAIL {_unless(f'{given} AND NOT isfinite({value})', value)[5:]}"


def _signed(unsigned: str) -> str:
    return f"(CAST({unsigned} AS HUGEINT) + {_LOOPS // 2}) % {_LOOPS} - {_LOOPS // 2}"


def _numeric_quotient(top: str, bottom: str) -> str:
    """DuckDB divides decimals as doubles, so this divides their billionths as whole numbers."""
    a, b = (
        f"CAST(replace({own}::DECIMAL(38,9)::VARCHAR, '.', '') AS HUGEINT)" for own in (top, bottom)
    )
    rounded = f"(2000000000 * abs({a}) + abs({b})) // (2 * abs({b}))"
    return f"CAST(sign({top}) * sign({bottom}) * ({rounded}) AS DECIMAL(38,0)) * 0.000000001"


def _extreme(function: str, *values: Value) -> str:
    places = [f"${i}" for i in range(len(values))]
    arms = f"WHEN {' OR '.join(f'{own} IS NULL' for own in places)} THEN NULL"
    if values[0].type == FLOAT64:
        arms += f" WHEN {' OR '.join(f'isnan({own})' for own in places)} THEN 'nan'::DOUBLE"
    return f"CASE {arms} ELSE {function}($*) END"


def _to_digits(function: str, _: Value, digits: Value) -> str:
    return (
        f"{function}($0, {max(-40, min(digits.constant('A number of digits for a NUMERIC'), 9))})"
    )


def _logarithm(is_nan: str, is_wrong: str, value: str) -> str:
    return f"CASE WHEN {is_nan} THEN 'nan' ELSE {_unless(is_wrong, value)} END"


def _joined(texts: str) -> str:
    """$1 goes before each text, and then the first $1 is cut off."""
    marked = f"array_to_string(list_transform({texts}, lambda rf_y: $1 || rf_y), '')"
    return f"substring({marked}, length($1) + 1)"


def _with_last(low: float, high: float, template: str) -> Rewrite:
    """For a function whose last argument is a constant in this range."""

    def checked(*arguments: Value) -> str:
        if not low <= arguments[-1].constant("A last argument") <= high:
            raise RfSqlError(f"The last argument must be from {low} to {high}.")
        return template

    return checked


def _element(first: int, outside: str) -> str:
    return (
        f"CASE WHEN $1 - {first} BETWEEN 0 AND len($0) - 1 THEN $0[$1 + {1 - first}] {outside} END"
    )


def _spread(function: str, n_arguments: int = 1) -> str:
    """DuckDB refuses infinity and NaN in these aggregates, where BigQuery gives NaN."""
    places = [f"${i}" for i in range(n_arguments)]
    finite = " AND ".join(f"isfinite({own})" for own in places)
    cleaned = ", ".join(f"if(isfinite({own}) OR {own} IS NULL, {own}, 0)" for own in places)
    value = f"{function}($DISTINCT {cleaned}) $OVER"
    is_harmless = f"{' + '.join(places)} IS NULL OR {finite}"  # a pair with a NULL is passed over
    return f"CASE WHEN {value} IS NULL OR bool_and({is_harmless}) $OVER THEN {value} ELSE 'nan' END"


def _quantiles(_: Value, count: Value) -> str:
    n = count.constant("A number of quantiles")
    shares = ", ".join(f"{i / n!r}::DOUBLE" for i in range(n + 1)) if n > 0 else "$FAIL"
    return f"quantile_disc($DISTINCT $0, [{shares}]) $OVER"


_START = "if($1 > 0, $1, if($1 = 0 OR -$1 > length($0), 1, length($0) + $1 + 1))"
_FROM_START = f"substring($0, least({_START}, length($0) + 1))"
_DIGITS = "CAST(if(abs($1) > 308, 308 * sign($1), $1) AS INTEGER)"
_KEEPS_NO_DIGIT = "$1 < -308 AND isfinite($0)"
_IS_TIE = "abs($0 * pow(2, $1 + 1)) % 2 = 1"
_N_STEPS = "if(($1 - $0) / $2 < -1, -1, floor(($1 - $0) / $2 + 1e-9))"
_HAVERSINE = (
    "pow(sin(radians(struct_extract($1, 'rf_latitude') - struct_extract($0, "
    "'rf_latitude')) / 2), 2)"
    " + cos(radians(struct_extract($0, 'rf_latitude')))"
    " * cos(radians(struct_extract($1, 'rf_latitude')))"
    " * pow(sin(radians(struct_extract($1, 'rf_longitude') - struct_extract($0, "
    "'rf_longitude')) / 2), 2)"
)
_X, _Y = "struct_extract($0, 'rf_longitude')", "struct_extract($0, 'rf_latitude')"
_WHOLE = r"\s*[+-]?(\d+|0[xX][0-9a-fA-F]+)\s*"
_DECIMAL = r"\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*"
_FAMILIES = "DATE{0} | DATETIME{0} | TIMESTAMP{0}"

_OPERATORS: dict[str, Rewrite] = {
    "+(INT64, INT64) -> INT64": "$0 + $1",
    "+(NUMERIC, NUMERIC) -> NUMERIC": "$0 + $1",
    "+(FLOAT64, FLOAT64) -> FLOAT64": _finite("$0 + $1", 2),
    "+(DATE, INT64) -> DATE": in_range("($0 + CAST($1 AS INTEGER))"),
    "+(INT64, DATE) -> DATE": in_range("($1 + CAST($0 AS INTEGER))"),
    "+(DATETIME, INTERVAL) -> DATETIME": in_range("($0 + $1)"),
    "+(TIMESTAMP, INTERVAL) -> TIMESTAMP": _unless("month($1) != 0 OR year($1) != 0", "$0 + $1"),
    "-(INT64, INT64) -> INT64": "$0 - $1",
    "-(NUMERIC, NUMERIC) -> NUMERIC": "$0 - $1",
    "-(FLOAT64, FLOAT64) -> FLOAT64": _finite("$0 - $1", 2),
    "-(DATE, INT64) -> DATE": in_range("($0 - CAST($1 AS INTEGER))"),
    "-(DATETIME, INTERVAL) -> DATETIME": in_range("($0 - $1)"),
    "-(TIMESTAMP, INTERVAL) -> TIMESTAMP": _unless("month($1) != 0 OR year($1) != 0", "$0 - $1"),
    "-(DATE, DATE) -> INTERVAL": "to_days(CAST($0 - $1 AS INTEGER))",
    "-(DATETIME, DATETIME) -> INTERVAL": "$0 - $1",
    "-(TIMESTAMP, TIMESTAMP) -> INTERVAL": "to_microseconds(epoch_us($0) - epoch_us($1))",
    "-(NUMBER) -> NUMBER": "- $0",
    "*(INT64, INT64) -> INT64": "$0 * $1",
    "*(NUMERIC, NUMERIC) -> NUMERIC": "round($0 * $1, 9)",
    "*(FLOAT64, FLOAT64) -> FLOAT64": _finite("$0 * $1", 2),
    "/ | SAFE_DIVIDE(INT64, INT64) -> FLOAT64": _unless("$1 = 0", "$0::DOUBLE / $1"),
    "/ | SAFE_DIVIDE(NUMERIC, NUMERIC) -> NUMERIC": _unless(
        "$1 = 0", _numeric_quotient("$0", "$1")
    ),
    "/ | SAFE_DIVIDE(FLOAT64, FLOAT64) -> FLOAT64": _finite("$0 / $1", 2, "$1 = 0"),
    "||(STRING, STRING) -> STRING": "$0 || $1",
    "||(ARRAY<T>, ARRAY<T>) -> ARRAY<T>": "$0 || $1",
    "||(ANY, ANY) -> STRING": texts.joined,
    "&(INT64, INT64) -> INT64": "$0 & $1",
    "|(INT64, INT64) -> INT64": "$0 | $1",
    "^(INT64, INT64) -> INT64": "xor($0, $1)",
    "~(INT64) -> INT64": "~ $0",
    "AND(BOOL...) -> BOOL": lambda *all_: " AND ".join(f"${i}" for i in range(len(all_))),
    "OR(BOOL...) -> BOOL": lambda *all_: " OR ".join(f"${i}" for i in range(len(all_))),
    "NOT(BOOL) -> BOOL": "NOT $0",
    # To DuckDB NaN is the largest number. To BigQuery it is not even equal to itself.
    **{
        f"{sign}(SCALAR, SCALAR) -> BOOL": partial(
            lambda plain, guard, own, _: plain + guard * (own.type == FLOAT64),
            f"$0 {sign} $1",
            f" AND (NOT isnan(${larger}) OR ${1 - larger} IS NULL)",
        )
        for sign, larger in (("=", 0), (">", 0), (">=", 0), ("<", 1), ("<=", 1))
    },
    "BETWEEN(SCALAR, SCALAR, SCALAR) -> BOOL": lambda own, *_: (
        "$0 BETWEEN $1 AND $2"
        + " AND (NOT isnan($0) AND NOT isnan($2) OR $0 + $2 IS NULL)" * (own.type == FLOAT64)
    ),
    "IN(SCALAR...) -> BOOL": lambda own, *others: (
        f"$0 IN ({', '.join(f'${i + 1}' for i in range(len(others)))})"
        + " AND NOT isnan($0)" * (own.type == FLOAT64)
    ),
    "IN UNNEST(T, ARRAY<T>) -> BOOL": "CASE WHEN coalesce(len($1), 0) = 0 THEN FALSE "
    "WHEN list_contains($1, $0) THEN TRUE "
    "WHEN $0 IS NOT NULL AND list_count($1) = len($1) THEN FALSE END",
    "IS DISTINCT FROM(SCALAR, SCALAR) -> BOOL": "$0 IS DISTINCT FROM $1",
    "LIKE(STRING, STRING) -> BOOL": r"$0 LIKE $1 ESCAPE '\'",
    "OFFSET(ARRAY<T>, INT64) -> T": _element(0, "ELSE $FAIL"),
    "ORDINAL(ARRAY<T>, INT64) -> T": _element(1, "ELSE $FAIL"),
    "INTERVAL(INT64, PART) -> INTERVAL": lambda _, part: times.interval("$0", part.literal),
}

_CASTS: dict[str, Rewrite] = {
    "CAST AS INT64(BOOL) -> INT64": "$0",
    "CAST AS INT64(NUMERIC) -> INT64": "round($0)",
    "CAST AS INT64(FLOAT64) -> INT64": "round($0)",
    "CAST AS INT64(STRING) -> INT64": _unless(
        f"NOT regexp_full_match($0, '{_WHOLE}')",
        r"CAST(regexp_extract($0, '[^\s+-]+') AS UBIGINT)::HUGEINT * if(contains($0, '-'), -1, 1)",
    ),
    "CAST AS NUMERIC(INT64) -> NUMERIC": "$0",
    "CAST AS NUMERIC(FLOAT64) -> NUMERIC": "printf('%.30f', $0)",
    "CAST AS NUMERIC(STRING) -> NUMERIC": _unless(f"NOT regexp_full_match($0, '{_DECIMAL}')", "$0"),
    "CAST AS FLOAT64(INT64) -> FLOAT64": "$0",
    "CAST AS FLOAT64(NUMERIC) -> FLOAT64": "CAST($0 AS VARCHAR)",
    "CAST AS FLOAT64(STRING) -> FLOAT64": _unless(
        rf"NOT regexp_full_match($0, '{_DECIMAL}|{_WHOLE}|(?i)\s*[+-]?(inf|infinity|nan)\s*')",
        "coalesce(TRY_CAST($0 AS DOUBLE), CAST(trim($0) AS BIGINT))",
    ),
    "CAST AS BOOL(INT64) -> BOOL": "$0 != 0",
    "CAST AS BOOL(STRING) -> BOOL": _unless("lower($0) NOT IN ('true', 'false')", "$0"),
    "CAST AS STRING(BYTES) -> STRING": "decode($0)",
    "CAST AS STRING(ANY) -> STRING": lambda own: texts.as_text("$0", own.type),
    "CAST AS BYTES(STRING) -> BYTES": "encode($0)",
    **{
        f"CAST AS {kind}({source}) -> {kind}": from_civil(civil("$0", source), kind)
        for kind in (DATE, DATETIME, TIMESTAMP, TIME)
        for source in (DATE, DATETIME, TIMESTAMP)
        if (kind, source) != (TIME, DATE)
    },
    **{f"CAST AS {kind}(STRING) -> {kind}": times.from_text(kind) for kind in times.SPELLINGS},
}

_CONDITIONS_AND_NUMBERS: dict[str, Rewrite] = {
    "IF(BOOL, T, T) -> T": "CASE WHEN $0 THEN $1 ELSE $2 END",
    "COALESCE(T...) -> T": "coalesce($*)",
    "IFNULL(T, T) -> T": "coalesce($0, $1)",
    "NULLIF(SCALAR, SCALAR) -> SCALAR": lambda own, _: (
        f"CASE WHEN $0 = $1{' AND NOT isnan($0)' * (own.type == FLOAT64)} THEN NULL ELSE $0 END"
    ),
    "ERROR(STRING) -> NULL": "error(coalesce($0, 'ERROR was called with NULL.'))",
    "GREATEST(SCALAR...) -> SCALAR": partial(_extreme, "greatest"),
    "LEAST(SCALAR...) -> SCALAR": partial(_extreme, "least"),
    "ABS(NUMBER) -> NUMBER": "abs($0)",
    "SIGN(NUMBER) -> NUMBER": "CASE WHEN isnan($0) THEN $0 ELSE sign($0) END",
    "SAFE_ADD(NUMBER, NUMBER) -> NUMBER": _finite("$0 + $1", 2),
    "SAFE_SUBTRACT(NUMBER, NUMBER) -> NUMBER": _finite("$0 - $1", 2),
    "SAFE_MULTIPLY(NUMBER, NUMBER) -> NUMBER": _finite("$0 * $1", 2),
    "SAFE_NEGATE(NUMBER) -> NUMBER": "- $0",
    "IEEE_DIVIDE(FLOAT64, FLOAT64) -> FLOAT64": "$0 / $1",
    "DIV(INT64, INT64) -> INT64": _unless("$1 = 0", "$0 // $1"),
    "MOD(INT64, INT64) -> INT64": _unless("$1 = 0", "$0::HUGEINT % $1"),
    "MOD(NUMERIC, NUMERIC) -> NUMERIC": _unless("$1 = 0", "$0 % $1"),
    "IS_NAN(FLOAT64) -> BOOL": "isnan($0)",
    "IS_INF(FLOAT64) -> BOOL": "isinf($0)",
    "RAND() -> FLOAT64": "random()",
    **{
        f"{names}({given}) -> {result}": f"{function}($0::{stored})"
        for names, function in (("CEIL | CEILING", "ceil"), ("FLOOR", "floor"))
        for given, result, stored in (
            ("INT64", "FLOAT64", "DOUBLE"),
            ("FLOAT64", "FLOAT64", "DOUBLE"),
            ("NUMERIC", "NUMERIC", "DECIMAL(38,9)"),
        )
    },
    # 1.15 is a little under 1.15. Scaling by ten would hide that, and printing does not.
    **{
        f"ROUND({given}, INT64=0) -> FLOAT64": (
            f"CASE WHEN {_KEEPS_NO_DIGIT} THEN 0 "
            f"WHEN $1 NOT BETWEEN 1 AND 30 OR NOT isfinite($0) OR {_IS_TIE} "
            "THEN round($0::DOUBLE, "
            + _DIGITS
            + ") ELSE printf('%.' || $1 || 'f', $0::DOUBLE)::DOUBLE END"
        )
        for given in ("INT64", "FLOAT64")
    },
    "ROUND(NUMERIC, INT64=0) -> NUMERIC": partial(_to_digits, "round"),
    **{
        f"TRUNC({given}, INT64=0) -> FLOAT64": (
            f"CASE WHEN {_KEEPS_NO_DIGIT} THEN 0 "
            "WHEN $1 NOT BETWEEN 1 AND 30 OR NOT isfinite($0) THEN trunc($0::DOUBLE, "
            + _DIGITS
            + ") "
            "ELSE left(printf('%.60f', $0::DOUBLE), $1 - 60)::DOUBLE END"
        )
        for given in ("INT64", "FLOAT64")
    },
    "TRUNC(NUMERIC, INT64=0) -> NUMERIC": partial(_to_digits, "trunc"),
    **{
        f"{names}({', '.join([given] * n_arguments)}) -> {result}": template
        for names, n_arguments, template in (
            ("SQRT", 1, _unless("$0 < 0", "sqrt($0)")),
            ("EXP", 1, _finite("exp($0)", 1)),
            ("POW | POWER", 2, _finite("pow($0, $1)", 2)),
            ("LN | LOG", 1, _logarithm("$0::DOUBLE = '-inf'", "$0 <= 0", "ln($0)")),
            ("LOG10", 1, _logarithm("$0::DOUBLE = '-inf'", "$0 <= 0", "log10($0)")),
            (
                "LOG",
                2,
                _logarithm(
                    "isnan($0 + $1 * 0) OR $0::DOUBLE = '-inf'",
                    "$0 <= 0 OR $1 <= 0 OR $1 = 1",
                    "ln($0) / ln($1)",
                ),
            ),
        )
        for given, result in (("INT64", "FLOAT64"), ("FLOAT64", "FLOAT64"), ("NUMERIC", "NUMERIC"))
    },
    **{
        f"{name}(FLOAT64) -> FLOAT64": f"CASE WHEN isinf($0) THEN 'nan' ELSE {name}($0) END"
        for name in ("SIN", "COS", "TAN")
    },
    **{
        f"{name}(FLOAT64) -> FLOAT64": f"if(isinf($0), 'nan'::DOUBLE, {_finite(f'{name}($0)', 1)})"
        for name in ("ASIN", "ACOS")
    },
    **{f"{name}(FLOAT64) -> FLOAT64": f"{name}($0)" for name in ("ATAN", "TANH", "ASINH")},
    "ATAN2(FLOAT64, FLOAT64) -> FLOAT64": "atan2($0, $1)",
    "RANGE_BUCKET(T, ARRAY<T>) -> INT64": _unless(
        "$1 != list_sort($1) OR list_count($1) < len($1)",
        "if($0 IS NULL OR $0::VARCHAR = 'nan', NULL, len(list_filter($1, lambda rf_x: "
        "rf_x <= $0)))",
    ),
}

_STRINGS: dict[str, Rewrite] = {
    "CONCAT(ANY...) -> STRING": texts.joined,
    "FORMAT(STRING) -> STRING": texts.formatted,
    "FORMAT(STRING, ANY...) -> STRING": texts.formatted,
    "LENGTH | CHAR_LENGTH | CHARACTER_LENGTH(STRING) -> INT64": "length($0)",
    "BYTE_LENGTH | OCTET_LENGTH(STRING) -> INT64": "strlen($0)",
    "LENGTH | BYTE_LENGTH | OCTET_LENGTH(BYTES) -> INT64": "octet_length($0)",
    "LOWER(STRING) -> STRING": "lower(replace($0, chr(304), 'i' || chr(775)))",
    "UPPER(STRING) -> STRING": "upper(replace($0, chr(223), 'SS'))",
    **{
        f"{name}(STRING{more}) -> STRING": f"{name}($0, {what})"
        for name in ("TRIM", "LTRIM", "RTRIM")
        for more, what in (("", texts.SPACES), (", STRING", "$1"))
    },
    "SUBSTR | SUBSTRING(STRING, INT64) -> STRING": f"if($1 IS NULL, NULL, {_FROM_START})",
    "SUBSTR | SUBSTRING(STRING, INT64, INT64) -> STRING": _unless(
        "$2 < 0", f"if($1 IS NULL OR $2 IS NULL, NULL, left({_FROM_START}, least($2, length($0))))"
    ),
    **{
        f"{name}(STRING, INT64) -> STRING": _unless(
            "$1 < 0", f"{name}($0, if($1 > length($0), length($0), $1))"
        )
        for name in ("LEFT", "RIGHT")
    },
    "REPEAT(STRING, INT64) -> STRING": _unless("$1 < 0", "repeat($0, $1)"),
    **{
        f"{name}(STRING, INT64, STRING=' ') -> STRING": _unless(
            "$1 < 0 OR $2 = ''", f"{name}($0, $1::INT, $2)"
        )
        for name in ("LPAD", "RPAD")
    },
    "REVERSE(STRING) -> STRING": (
        "array_to_string(list_reverse(regexp_extract_all($0, '(?s).')), '')"
    ),
    "REPLACE(STRING, STRING, STRING) -> STRING": "replace($0, $1, $2)",
    "TRANSLATE(STRING, STRING, STRING) -> STRING": _unless(
        "list_unique(regexp_extract_all($1, '(?s).')) < length($1)", "translate($0, $1, $2)"
    ),
    "STRPOS | INSTR(STRING, STRING) -> INT64": "strpos($0, $1)",
    "STARTS_WITH(STRING, STRING) -> BOOL": "starts_with($0, $1)",
    "ENDS_WITH(STRING, STRING) -> BOOL": "ends_with($0, $1)",
    "SPLIT(STRING, STRING=',') -> ARRAY<STRING>": (
        "CASE WHEN $1 IS NULL THEN NULL WHEN $0 = '' THEN [''] ELSE string_split($0, $1) END"
    ),
    "INITCAP(STRING) -> STRING": (
        r"""array_to_string(list_transform(regexp_extract_all($0, '(?s).'), lambda rf_c, rf_i: """
        r"""if(rf_i = 1 OR regexp_matches($0[rf_i - 1], '[][\s(){}/|\\<>!?@"^#$&~_,.:;*%+-]'), """
        "upper(rf_c), lower(rf_c))), '')"
    ),
    "ASCII(STRING) -> INT64": _unless("ascii($0) > 127", "ascii($0)"),
    "UNICODE(STRING) -> INT64": "ascii($0)",
    "CHR(INT64) -> STRING": "chr($0::INT)",
    "REGEXP_CONTAINS(STRING, STRING) -> BOOL": "regexp_matches($0, $1)",
    "REGEXP_EXTRACT | REGEXP_SUBSTR(STRING, STRING) -> STRING": lambda _, own: (
        f"{texts.matches_of(own)}[1]"
    ),
    "REGEXP_EXTRACT_ALL(STRING, STRING) -> ARRAY<STRING>": lambda _, own: texts.all_matches(own),
    "REGEXP_REPLACE(STRING, STRING, STRING) -> STRING": "regexp_replace($0, $1, $2, 'g')",
    "TO_HEX(BYTES) -> STRING": "lower(hex($0))",
    "TO_BASE64(BYTES) -> STRING": "to_base64($0)",
    **{
        f"{name}({given}) -> BYTES": f"unhex({name}($0))"
        for name in ("MD5", "SHA1", "SHA256")
        for given in ("STRING", "BYTES")
    },
    "FARM_FINGERPRINT(STRING) -> INT64": _signed(f"{FINGERPRINT}(encode($0))"),
    "FARM_FINGERPRINT(BYTES) -> INT64": _signed(f"{FINGERPRINT}($0)"),
    "GENERATE_UUID() -> STRING": "uuid()",
    "TO_JSON_STRING(ANY) -> STRING": lambda own: texts.as_json("$0", own.type.settled),
    "PARSE_JSON(STRING) -> JSON": "json($0)",
    **{
        f"{name}({given}, STRING='$') -> STRING": partial(
            lambda quote, json, path: texts.json_scalar(json, texts.json_path(path, quote)), quote
        )
        for name, quote in (("JSON_VALUE", '"'), ("JSON_EXTRACT_SCALAR", "'"))
        for given in ("STRING", "JSON")
    },
}

_TIMES: dict[str, Rewrite] = {
    "CURRENT_TIMESTAMP() -> TIMESTAMP": "now()",
    **{
        f"CURRENT_{kind}(STRING='UTC') -> {kind}": lambda zone: civil(
            "now()", TIMESTAMP, zone, "$0"
        )
        for kind in (DATE, DATETIME, TIME)
    },
    "DATE(INT64, INT64, INT64) -> DATE": in_range("make_date($*)"),
    "DATE(DATE) -> DATE": "$0",
    "DATE(DATETIME) -> DATE": "$0",
    "TIME(INT64, INT64, INT64) -> TIME": _unless("$0 > 23 OR $2 > 59", "make_time($*)"),
    "TIME(DATETIME) -> TIME": "$0",
    "DATETIME(INT64, INT64, INT64, INT64, INT64, INT64) -> DATETIME": _unless(
        "$0 NOT BETWEEN 1 AND 9999 OR $3 > 23 OR $5 > 59", "make_timestamp($*)"
    ),
    "DATETIME(DATETIME) -> DATETIME": "$0",
    "DATETIME(DATE, TIME) -> DATETIME": "$0 + $1",
    **{
        f"{kind}(TIMESTAMP, STRING='UTC') -> {kind}": lambda _, zone: civil(
            "$0", TIMESTAMP, zone, "$1"
        )
        for kind in (DATE, DATETIME, TIME)
    },
    "DATE(STRING) -> DATE": civil(times.from_text(TIMESTAMP), TIMESTAMP),
    "DATETIME(STRING) -> DATETIME": times.from_text(DATETIME),
    "TIMESTAMP(STRING) -> TIMESTAMP": times.from_text(TIMESTAMP),
    "TIMESTAMP(TIMESTAMP) -> TIMESTAMP": "$0",
    "TIMESTAMP(DATETIME, STRING='UTC') -> TIMESTAMP": lambda _, zone: from_civil(
        "$0", TIMESTAMP, zone, "$1"
    ),
    "STRING(TIMESTAMP) -> STRING": texts.as_text("$0", TIMESTAMP),
    "STRING(DATE) -> STRING": "$0",
    "EXTRACT(PART, MOMENT) -> ?": times.extracted,
    "EXTRACT(PART, TIME) -> ?": times.extracted,
    "EXTRACT(PART, TIMESTAMP, STRING) -> ?": times.extracted,
    "EXTRACT(PART, INTERVAL) -> INT64": times.of_interval,
    **{
        f"{names.format(suffix)}({kind}, {more}) -> {result or kind}": rewrite
        for names, kind in (
            ("DATE{0}", "DATE"),
            ("TIMESTAMP{0}", "TIMESTAMP"),
            (_FAMILIES, "DATETIME"),
            ("DATE{0} | DATETIME{0}", "TIMESTAMP"),
            ("TIME{0}", "TIME"),
        )
        for suffix, more, result, rewrite in (
            ("_ADD", "INT64, PART", "", lambda own, _, part: times.shifted("+", own, part)),
            ("_SUB", "INT64, PART", "", lambda own, _, part: times.shifted("-", own, part)),
            ("_TRUNC", "PART", "", times.truncated),
            ("_DIFF", f"{kind}, PART", "INT64", times.difference),
        )
    },
    f"{_FAMILIES.format('_TRUNC')}(TIMESTAMP, PART, STRING) -> TIMESTAMP": times.truncated,
    "LAST_DAY(DATETIME) -> DATE": times.last_day,
    "LAST_DAY(DATETIME, PART) -> DATE": times.last_day,
    "FORMAT_DATE | FORMAT_DATETIME | FORMAT_TIMESTAMP(STRING, MOMENT) -> STRING": times.formatted,
    "FORMAT_DATE | FORMAT_DATETIME | FORMAT_TIMESTAMP(STRING, TIMESTAMP, "
    "STRING) -> STRING": times.formatted,
    "FORMAT_TIME(STRING, TIME) -> STRING": times.formatted,
    **{
        f"PARSE_{kind}(STRING, STRING) -> {kind}": partial(
            lambda own, how, _: times.parsed(own, how), kind
        )
        for kind in times.SPELLINGS
    },
    "PARSE_TIMESTAMP(STRING, STRING, STRING) -> TIMESTAMP": lambda how, _, zone: (
        f"if($2 IS NULL, NULL, {times.parsed(TIMESTAMP, how, zone)})"
    ),
    "UNIX_DATE(DATE) -> INT64": "$0 - DATE '1970-01-01'",
    "DATE_FROM_UNIX_DATE(INT64) -> DATE": in_range("(DATE '1970-01-01' + $0::INT)"),
    **{
        key: template
        for unit, size in (("SECONDS", 10**6), ("MILLIS", 1000), ("MICROS", 1))
        for key, template in (
            (
                f"UNIX_{unit}(TIMESTAMP) -> INT64",
                f"epoch_us($0) // {size} - (epoch_us($0) % {size} < 0)::INT",
            ),
            (
                f"TIMESTAMP_{unit}(INT64) -> TIMESTAMP",
                in_range(from_civil(f"make_timestamp($0 * {size})", TIMESTAMP)),
            ),
        )
    },
    "GENERATE_DATE_ARRAY(DATE, DATE) -> ARRAY<DATE>": times.series(DATE, None),
    **{
        f"GENERATE_{kind}_ARRAY({kind}, {kind}, INT64, PART) -> ARRAY<{kind}>": (
            lambda own, *rest: times.series(own.type, rest[-1])
        )
        for kind in (DATE, TIMESTAMP)
    },
}

_ARRAYS_AND_POINTS: dict[str, Rewrite] = {
    "ARRAY_LENGTH(ARRAY<T>) -> INT64": "len($0)",
    "ARRAY_REVERSE(ARRAY<T>) -> ARRAY<T>": "list_reverse($0)",
    "ARRAY_CONCAT(ARRAY<T>...) -> ARRAY<T>": lambda *all_: " || ".join(
        f"${i}" for i in range(len(all_))
    ),
    "ARRAY_FIRST(ARRAY<T>) -> T": _unless("len($0) = 0", "$0[1]"),
    "ARRAY_LAST(ARRAY<T>) -> T": _unless("len($0) = 0", "$0[-1]"),
    "ARRAY_TO_STRING(ARRAY<STRING>, STRING) -> STRING": _joined(
        "list_filter($0, lambda rf_x: rf_x IS NOT NULL)"
    ),
    "ARRAY_TO_STRING(ARRAY<STRING>, STRING, STRING) -> STRING": _joined(
        "if($2 IS NULL, NULL, list_transform($0, lambda rf_x: coalesce(rf_x, $2)))"
    ),
    "GENERATE_ARRAY(INT64, INT64, INT64=1) -> ARRAY<INT64>": _unless(
        f"$2 = 0 OR ($1::DOUBLE - $0) / $2 > {MAX_GENERATED}", "generate_series($*)"
    ),
    # Each element is the one before plus the step, so the rounding errors add up as in BigQuery.
    "GENERATE_ARRAY(NUMBER, NUMBER, NUMBER=1) -> ARRAY<NUMBER>": _unless(
        "$2 = 0 OR ($1 - $0) / $2 > 5000",
        f"list_filter(list_transform(generate_series(0, CAST({_N_STEPS} AS BIGINT)), "
        f"lambda rf_n: "
        "list_reduce(list_resize([$0], rf_n + 1, $2), lambda rf_a, rf_b: rf_a + rf_b)), "
        "lambda rf_x: if($2 > 0, rf_x <= $1, rf_x >= $1))",
    ),
    "ST_GEOGPOINT(FLOAT64, FLOAT64) -> GEOGRAPHY": _unless(
        "abs($1) > 90",
        "if($0 + $1 IS NULL, NULL, row(if(abs($0) > 180, $0 - 360 * round($0 / 360), $0), $1))",
    ),
    "ST_X(GEOGRAPHY) -> FLOAT64": _X,
    "ST_Y(GEOGRAPHY) -> FLOAT64": _Y,
    "ST_DISTANCE(GEOGRAPHY, GEOGRAPHY) -> FLOAT64": (
        f"if($0 IS NULL OR $1 IS NULL, NULL, {2 * _EARTH_METRES} * "
        f"asin(least(sqrt({_HAVERSINE}), 1)))"
    ),
    "ST_SNAPTOGRID(GEOGRAPHY, FLOAT64) -> GEOGRAPHY": _unless(
        "$1 != pow(10, round(log10($1)))",
        f"if($0 IS NULL, NULL, row(round({_X} / $1) * $1, round({_Y} / $1) * $1))",
    ),
    "ST_ASTEXT(GEOGRAPHY) -> STRING": f"printf('POINT(%.15g %.15g)', {_X}, {_Y})",
}

_AGGREGATES_AND_WINDOWS: dict[str, Rewrite] = {
    "COUNT() -> INT64": "count(*) $OVER",
    "COUNT(ANY) -> INT64": "count($DISTINCT $0) $OVER",
    "APPROX_COUNT_DISTINCT(SCALAR) -> INT64": "count(DISTINCT $0) $OVER",
    "COUNTIF(BOOL) -> INT64": "count(nullif($0, FALSE)) $OVER",
    "SUM(NUMBER) -> NUMBER": "sum($DISTINCT $0) $OVER",
    "AVG(INT64) -> FLOAT64": "avg($DISTINCT $0) $OVER",
    "AVG(FLOAT64) -> FLOAT64": "avg($DISTINCT $0) $OVER",
    "AVG(NUMERIC) -> NUMERIC": _numeric_quotient(
        "(sum($DISTINCT $0) $OVER)", "(count($DISTINCT $0) $OVER)"
    ),
    "MAX(SCALAR) -> SCALAR": "max($DISTINCT $0) $OVER",
    "MIN(SCALAR) -> SCALAR": lambda own: (
        "if(isnan(max($0) $OVER), 'nan', min($DISTINCT $0) $OVER)"
        if own.type == FLOAT64
        else "min($DISTINCT $0) $OVER"
    ),
    "ANY_VALUE(T) -> T": "any_value($0) $OVER",
    "MAX_BY(T, ANY) -> T": "arg_max($0, $1) $OVER",
    "MIN_BY(T, ANY) -> T": "arg_min($0, $1) $OVER",
    "LOGICAL_AND(BOOL) -> BOOL": "bool_and($0) $OVER",
    "LOGICAL_OR(BOOL) -> BOOL": "bool_or($0) $OVER",
    **{f"{name}(INT64) -> INT64": f"{name}($0) $OVER" for name in ("BIT_AND", "BIT_OR", "BIT_XOR")},
    "STDDEV | STDDEV_SAMP(FLOAT64) -> FLOAT64": _spread("stddev_samp"),
    "VARIANCE | VAR_SAMP(FLOAT64) -> FLOAT64": _spread("var_samp"),
    **{f"{name}(FLOAT64) -> FLOAT64": _spread(name) for name in ("STDDEV_POP", "VAR_POP")},
    **{
        f"{name}(FLOAT64, FLOAT64) -> FLOAT64": _spread(name, 2)
        for name in ("COVAR_POP", "COVAR_SAMP")
    },
    "CORR(FLOAT64, FLOAT64) -> FLOAT64": (
        f"if(count($0 + $1) $OVER < 2, NULL, {_spread('corr', 2)})"
    ),
    "ARRAY_AGG(SCALAR) -> ARRAY<SCALAR>": (
        "(list($DISTINCT $0 $ORDER) $PRESENT $OVER)[1:nullif($LIMIT, 0)]"
    ),
    "ARRAY_CONCAT_AGG(ARRAY<T>) -> ARRAY<T>": (
        "flatten((list($0 $ORDER) FILTER ($0 IS NOT NULL) $OVER)[1:nullif($LIMIT, 0)])"
    ),
    "STRING_AGG(STRING, STRING=',') -> STRING": _unless(
        "$1 IS NULL",
        "list_aggregate((list($DISTINCT $0 $ORDER) FILTER ($0 IS NOT NULL) "
        "$OVER)[1:nullif($LIMIT, 0)], "
        "'string_agg', $1)",
    ),
    "APPROX_QUANTILES(SCALAR, INT64) -> ARRAY<SCALAR>": _quantiles,
    "APPROX_TOP_COUNT(SCALAR, INT64) -> ?": ml.top_counts,
    "GROUPING(ANY) -> INT64": "grouping($0) $OVER",
    **{f"{name}() -> INT64": f"{name}() $OVER" for name in ("ROW_NUMBER", "RANK", "DENSE_RANK")},
    **{f"{name}() -> FLOAT64": f"{name}() $OVER" for name in ("PERCENT_RANK", "CUME_DIST")},
    "NTILE(INT64) -> INT64": _with_last(1, math.inf, "ntile($0) $OVER"),
    **{
        f"{name}(T, {more}) -> T": _unless("$1 < 0 OR $1 IS NULL", f"{name}($*) $OVER")
        for name in ("LAG", "LEAD")
        for more in ("INT64=1", "INT64, T")
    },
    **{f"{name}(T) -> T": f"{name}($0 $NULLS) $OVER" for name in ("FIRST_VALUE", "LAST_VALUE")},
    "NTH_VALUE(T, INT64) -> T": _with_last(1, math.inf, "nth_value($0, $1 $NULLS) $OVER"),
    "PERCENTILE_CONT(FLOAT64, FLOAT64) -> FLOAT64": _with_last(0, 1, "quantile_cont($0, $1) $OVER"),
    "PERCENTILE_DISC(SCALAR, FLOAT64) -> SCALAR": _with_last(0, 1, "quantile_disc($0, $1) $OVER"),
}

_PREPROCESSING: dict[str, Rewrite] = {
    "ML.BUCKETIZE(FLOAT64, ARRAY<FLOAT64>, BOOL=FALSE, STRING='bucket_names') -> STRING": ml.bucket,
    "ML.QUANTILE_BUCKETIZE(FLOAT64, INT64, STRING='bucket_names') -> STRING": ml.quantile_bucket,
    "ML.HASH_BUCKETIZE(STRING, INT64) -> INT64": _unless(
        "$1 < 0", _signed(f"if($1 = 0, {FINGERPRINT}(encode($0)), {FINGERPRINT}(encode($0)) % $1)")
    ),
    "ML.IMPUTER(FLOAT64, STRING) -> FLOAT64": ml.imputed,
    "ML.IMPUTER(STRING, STRING) -> STRING": ml.imputed,
    "ML.LABEL_ENCODER(STRING, INT64=32000, INT64=5) -> INT64": ml.LABEL_ENCODED,
    "ML.ONE_HOT_ENCODER(STRING, STRING='none', INT64=32000, INT64=5) -> ?": ml.one_hot,
    "ML.FEATURE_CROSS(ANY, INT64=2) -> ?": ml.crossed,
    "ML.POLYNOMIAL_EXPAND(ANY, INT64=2) -> ?": ml.expanded,
    "ML.STANDARD_SCALER(FLOAT64) -> FLOAT64": Learnt(
        ["avg($0) $OVER", "stddev_samp($0) $OVER"], "($0 - $1) / coalesce(nullif($2, 0), 1)"
    ),
    "ML.MIN_MAX_SCALER(FLOAT64) -> FLOAT64": Learnt(
        ["min($0) $OVER", "max($0) $OVER"],
        "CASE WHEN $0 <= $1 THEN 0 WHEN $0 >= $2 THEN 1 ELSE ($0 - $1) / ($2 - $1) END",
    ),
    "ML.MAX_ABS_SCALER(FLOAT64) -> FLOAT64": Learnt(
        ["max(abs($0)) $OVER"], "$0 / coalesce(nullif($1, 0), 1)"
    ),
    "ML.ROBUST_SCALER(FLOAT64) -> FLOAT64": ml.robust,
    "ML.ROBUST_SCALER(FLOAT64, ARRAY<INT64>, BOOL=TRUE, BOOL=TRUE) -> FLOAT64": ml.robust,
}

REWRITES = by_name(
    _OPERATORS
    | _CASTS
    | _CONDITIONS_AND_NUMBERS
    | _STRINGS
    | _TIMES
    | _ARRAYS_AND_POINTS
    | _AGGREGATES_AND_WINDOWS
    | _PREPROCESSING
)
WINDOWS_ONLY = frozenset(
    [
        "ROW_NUMBER",
        "RANK",
        "DENSE_RANK",
        "PERCENT_RANK",
        "CUME_DIST",
        "NTILE",
        "LAG",
        "LEAD",
        "FIRST_VALUE",
        "LAST_VALUE",
        "NTH_VALUE",
        "PERCENTILE_CONT",
        "PERCENTILE_DISC",
    ]
)
AGGREGATES = frozenset(by_name(_AGGREGATES_AND_WINDOWS))
