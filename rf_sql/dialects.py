"""How the SQL engines differ. All of the users' names and values become SQL text here."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from rf_sql.errors import RfSqlError, suggestion

SPACES = " \t\r\n\u00a0"  # trimmed from both ends of every text value

# Families of DuckDB types, as patterns that Python and DuckDB both match against `typeof`.
TYPE_FAMILIES = {
    "text": "VARCHAR|ENUM(?s:.*)|UUID",
    "number": r"U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)|FLOAT|DOUBLE|DECIMAL\(\d+,\d+\)",
    "boolean": "BOOLEAN",
    "date": "DATE|TIMESTAMP(_S|_MS|_NS)?",
    "zoned": "TIMESTAMP WITH TIME ZONE",
    "clock": "TIME(_NS)?",
    "duration": "INTERVAL",
}
_OFFSET = ":[0-9.]+ ?([A-Z]+|[+-][0-9:]+) *$"  # the end of a timestamp that names its zone
_NAME_PART = re.compile(r'"((?:[^"]|"")+)"|`([^`]+)`|([^.]+)')


def family_of(duckdb_type: str) -> str | None:
    matches = (name for name, types in TYPE_FAMILIES.items() if re.fullmatch(types, duckdb_type))
    return next(matches, None)


def folded(name: str) -> str:
    """A name as DuckDB compares it: with the case of ASCII letters ignored."""
    return name.encode().lower().decode()


def with_exponent(value: float) -> str:
    """The shortest literal that is read as exactly this double, and never as a DECIMAL."""
    text = repr(float(value)).removesuffix(".0")
    return text.replace("e+", "e") if "e" in text else text + "e0"


def _with_point(value: float) -> str:
    return repr(float(value)).replace("e+", "e")


def _as_float8(value: float) -> str:
    return f"'{float(value)!r}'::float8"


def _as_binary_fraction(value: float) -> str:
    """SQLite can misread a long decimal by one bit, but it scales by powers of two exactly."""
    if abs(value) < 2**40 and float(value * 8).is_integer():
        return repr(float(value))
    mantissa, exponent = math.frexp(value)
    steps, rest = divmod(abs(exponent - 53), 62)
    sign = "*" if exponent > 53 else "/"
    return f"({int(mantissa * 2**53)}*1.0{sign}{2**rest}{f'{sign}{2**62}' * steps})"


def _doubling(quote: str) -> Callable[[str], str]:
    return lambda text: quote + text.replace(quote, quote * 2) + quote


def _escaping(quote: str, prefix: str = "", also: str = "") -> Callable[[str], str]:
    """Quoting with backslashes. Control characters and those in `also` are spelt by number."""

    def escape(found: re.Match[str]) -> str:
        short = {"\n": "n", "\r": "r", "\t": "t", "\\": "\\", quote: quote}
        return "\\" + short.get(found[0], f"u{ord(found[0]):04x}")

    special = re.compile(rf"[{quote}{also}\\\x00-\x1f\x7f\u00a0]")
    return lambda text: prefix + quote + special.sub(escape, text) + quote


def _concatenating(function: str) -> Callable[[str], str]:
    """Standard quoting, with characters that editors or terminals would change spelt by number."""

    def quote(text: str) -> str:
        quoted = _doubling("'")(text)
        spelt = re.sub(
            "[\0\t\n\r\u00a0]", lambda found: f"'||{function}({ord(found[0])})||'", quoted
        )
        return quoted if spelt == quoted else f"({spelt})"

    return quote


def _spark_identifier(name: str) -> str:
    if "${" in name:
        raise RfSqlError(f"Spark would expand the name {name!r} as a variable. Rename the column.")
    return _doubling("`")(name)


@dataclass(frozen=True)
class Dialect:
    """One engine's spelling. In the patterns, `{x}` stands for a value."""

    name: str
    title: str
    identifier: Callable[[str], str]
    string: Callable[[str], str]
    double: Callable[[float], str] = with_exponent
    double_type: str = "DOUBLE"
    text_type: str = "STRING"
    trim: str = "TRIM({x}, {spaces})"
    is_family: Mapping[str, str] = field(default_factory=dict)  # tests of a column's type
    is_present: str = "{x} IS NOT NULL"  # of a double: neither NULL nor NaN
    least: str = "LEAST"
    greatest: str = "GREATEST"
    text_to_double: str = "CAST({x} AS {double})"
    microseconds: str = ""  # of a date, a timestamp or ISO text, since 1970 began in UTC
    fail: str = "ERROR({message})"
    widen: str = "{x}"  # makes a whole number 64 bits wide
    legal_name: Callable[[str], str] = str  # the nearest name that an output column may have
    result: str = "rf_result.{name}"  # a column of the last step, seen from the final SELECT
    loosely_typed: bool = False  # any column may hold text
    max_bytes: int | None = None
    max_columns: int | None = None
    max_nodes: int | None = None  # more are slow to plan or exhaust memory, on default settings

    def as_double(self, value: str) -> str:
        return f"CAST({value} AS {self.double_type})"

    def as_text(self, value: str) -> str:
        text = f"CAST({value} AS {self.text_type})"
        return self.trim.format(x=text, spaces=self.string(SPACES).replace("||''", ""))

    def table(self, name: str) -> str:
        """Quote a dotted name. A part that holds a dot comes in double quotes or backticks."""
        parts = split_name(name)
        if self.name == "bigquery":
            return self.identifier(".".join(parts))
        return ".".join(map(self.identifier, parts))


def split_name(name: str) -> list[str]:
    parts = [
        double.replace('""', '"') or back or bare for double, back, bare in _NAME_PART.findall(name)
    ]
    if not parts or "\0" in name:
        raise RfSqlError(f"{name!r} is not a name. Give one such as people or main.people.")
    return parts


DUCKDB = Dialect(
    name="duckdb",
    title="DuckDB",
    identifier=_doubling('"'),
    string=_concatenating("chr"),
    text_type="VARCHAR",
    is_family={
        family: f"regexp_full_match(typeof({{x}}), '{types}')"
        for family, types in TYPE_FAMILIES.items()
    },
    # Parquet statistics omit NaN, and the optimizer trusts them to fold simpler tests away.
    is_present="isfinite({x}) OR isinf({x})",
)
BIGQUERY = Dialect(
    name="bigquery",
    title="BigQuery",
    identifier=_escaping("`"),
    string=_escaping("'"),
    double=_with_point,
    double_type="FLOAT64",
    is_family={
        "text": r"""SUBSTR(FORMAT('%T', {x}), 1, 1) IN ('"', "'")""",
        "number": r"REGEXP_CONTAINS(FORMAT('%T', {x}), r'^(-?\d|(BIG)?NUMERIC)')",
    },
    is_present="NOT IS_NAN({x})",
    microseconds="UNIX_MICROS(IF(REGEXP_CONTAINS(CAST({x} AS STRING), r'" + _OFFSET + "'), "
    "CAST({x} AS TIMESTAMP), TIMESTAMP(CAST({x} AS STRING), 'UTC')))",
    legal_name=lambda name: re.sub(r"[^\w\- &%=+:'<>#|]", "_", name)[:290],
    max_bytes=1_048_576,
    max_columns=10_000,
)
POSTGRES = Dialect(
    name="postgres",
    title="PostgreSQL",
    identifier=_doubling('"'),
    string=_escaping("'", prefix="E"),
    double=_as_float8,
    double_type="float8",
    text_type="text",
    trim='btrim({x}, {spaces}) COLLATE "C"',
    is_family={
        "text": "pg_typeof({x}) IN ('text', 'varchar', 'bpchar')",
        "number": "pg_typeof({x}) IN ('int2', 'int4', 'int8', 'float4', 'float8', 'numeric')",
    },
    is_present="{x} <> 'NaN'",
    microseconds="1000000 * CASE WHEN {x}::text ~ '" + _OFFSET + "' "
    "THEN extract(epoch FROM {x}::text::timestamptz) ELSE extract(epoch "
    "FROM {x}::text::timestamp) END",
    fail="CAST({message} AS float8)",  # the failed cast quotes the message
    widen="({x})::int8",
    legal_name=lambda name: (
        name.encode()[:58].decode(errors="ignore") if len(name.encode()) > 63 else name
    ),
    max_columns=1_600,
    max_nodes=1_000_000,
)
SQLITE = Dialect(
    name="sqlite",
    title="SQLite",
    identifier=_doubling("`"),  # a misspelt name in double quotes would be read as a string
    string=_concatenating("char"),
    double=_as_binary_fraction,
    double_type="REAL",
    text_type="TEXT",
    is_family={"text": "typeof({x}) = 'text'", "number": "typeof({x}) IN ('integer', 'real')"},
    least="min",
    greatest="max",
    # A cast makes 0 of any text, but only a number's text compares equal to its own cast.
    text_to_double="CASE WHEN CAST({x} AS REAL) = {x} THEN CAST({x} AS REAL) ELSE {fail} END",
    # SQLite rounds to milliseconds, so the fraction is cut out of the text and added back.
    microseconds="CASE WHEN {x} NOT GLOB '[0-9][0-9][0-9][0-9]-*' OR julianday({x}) IS NULL "
    "THEN {fail} WHEN substr({x}, 20, 1) = '.' THEN 1000000 * strftime('%s', substr({x}, 1, 19) "
    "|| ltrim(substr({x}, 21), '0123456789')) + round(1000000 * CAST(substr({x}, 20, 7) AS REAL)) "
    "ELSE 1000000 * strftime('%s', {x}) END",
    fail="json_extract('{{}}', {message})",  # the invalid path is quoted in the error
    result="json_extract(rf_result.value, '$[{place}]')",
    loosely_typed=True,
    max_columns=2_000,
    max_nodes=500_000,
)
SPARK = Dialect(
    name="spark",
    title="Spark",
    identifier=_spark_identifier,
    string=_escaping("'", also="$"),  # Spark expands ${name} even inside quotes
    trim="btrim({x}, {spaces})",
    is_family={
        "text": "typeof({x}) RLIKE '^(string|varchar|char)'",
        "number": "typeof({x}) RLIKE '^((tiny|small|big)?int$|float|double|decimal)'",
    },
    is_present="{x} IS NOT NULL AND NOT isnan({x})",
    text_to_double="coalesce(try_cast({x} AS DOUBLE), {fail})",
    microseconds="CASE WHEN typeof({x}) = 'timestamp' OR CAST({x} AS STRING) RLIKE "
    f"'{_OFFSET}' "
    "THEN unix_micros(CAST({x} AS TIMESTAMP)) "
    "ELSE unix_micros(CAST(CAST(CAST({x} AS TIMESTAMP_NTZ) AS STRING) || 'Z' AS TIMESTAMP)) END",
    fail="raise_error({message})",
    legal_name=lambda name: name.replace("${", "_{"),
    max_nodes=60_000,
)
DIALECTS = {dialect.name: dialect for dialect in (DUCKDB, BIGQUERY, POSTGRES, SQLITE, SPARK)}


def find_dialect(name: str) -> Dialect:
    if name not in DIALECTS:
        raise RfSqlError(f"There is no dialect {name!r}. {suggestion(name, DIALECTS)}")
    return DIALECTS[name]
