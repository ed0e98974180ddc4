"""Every row of the table of rewrites, beside Google's reference engine, on edge arguments."""

import os
import random

import duckdb
import pytest
from googlesql import ERROR, REFUSED, is_same, locally, on_reference

from rf_sql.bigquery.googlesql.rewrites import AGGREGATES, REWRITES, WINDOWS_ONLY

N_CALLS = int(os.environ.get("RF_SQL_CALLS", "4"))  # of each signature
SEED = os.environ.get("RF_SQL_SEED", "")


def typed(kind, *texts):
    return [f"{kind} '{text}'" for text in texts]


def quoted(*texts):
    return [f"'{text}'" for text in texts]


POOLS = {
    "INT64": [
        "0",
        "1",
        "2",
        "3",
        "-1",
        "-3",
        "7",
        "12",
        "45",
        "-400",
        "2147483648",
        "9223372036854775807",
    ],
    "FLOAT64": [
        *(
            "0.0",
            "0.5",
            "2.5",
            "-2.5",
            "1.15",
            "0.1",
            "-0.7",
            "100.0",
            "123456.789",
            "1e15",
            "1e-7",
            "1e308",
        ),
        *(f"CAST('{own}' AS FLOAT64)" for own in ("nan", "inf", "-inf")),
    ],
    "NUMERIC": typed("NUMERIC", "0", "2.5", "-2.5", "3", "0.000000001", "123456789012.123456789"),
    "BOOL": ["TRUE", "FALSE"],
    "STRING": quoted(
        "", " ", "a", "A,b,,c", "abcab", "ab", " x\\t", "é😀ß", "e\\u0301", "it\\'s $0", "%", ","
    ),
    "BYTES": ["b''", "b'abc'"],
    "DATE": typed(
        "DATE",
        "2023-01-01",
        "2024-02-29",
        "2024-12-31",
        "2021-01-03",
        "1969-12-31",
        "0001-01-01",
        "9999-12-31",
    ),
    "DATETIME": typed(
        "DATETIME",
        "2023-01-01",
        "2024-01-31 23:59:59.5",
        "1969-12-31 12:30:00.000120",
        "2024-03-10 01:30:00",
    ),
    "TIMESTAMP": typed(
        "TIMESTAMP",
        "2023-01-01",
        "2024-01-31 23:59:59.5",
        "1969-12-31 12:30:00.000120",
        "2024-11-03 06:30:00+00",
    ),
    "TIME": typed("TIME", "00:00:00", "23:59:59.25", "12:05:09.000001"),
    "PART": [
        "MICROSECOND",
        "MILLISECOND",
        "SECOND",
        "MINUTE",
        "HOUR",
        "DAY",
        "DAYOFWEEK",
        "DAYOFYEAR",
        "WEEK",
        "WEEK(TUESDAY)",
        "ISOWEEK",
        "MONTH",
        "QUARTER",
        "YEAR",
        "ISOYEAR",
        "DATE",
    ],
    "INTERVAL": ["INTERVAL 1 DAY", "INTERVAL -25 HOUR", "INTERVAL 13 MONTH"],
    "JSON": ["""JSON '{"a": {"b": 1}, "c": [true, "x"]}'"""],
}
SCALARS = [own for own in POOLS if own not in ("PART", "INTERVAL", "JSON", "BYTES")]
KINDS = {
    "NUMBER": SCALARS[:3],
    "MOMENT": SCALARS[5:8],
    **dict.fromkeys(("T", "SCALAR", "ANY"), SCALARS),
}
ZONES = quoted("UTC", "America/New_York", "Asia/Kolkata", "+05:30", "-08")
TIMES = quoted(
    *(
        "2024-01-02",
        "2024-1-2",
        "2024-02-30",
        "2024/01/02",
        "20240102",
        " 2024-01-02",
        "12:30:00",
        "1:2:3",
        "12:30",
    ),
    *(
        "2024-01-02 03:04:05",
        "2024-01-02T03:04:05.120",
        "2024-01-02 03:04",
        "2024-01-02 03:04:05+05:30",
        "",
    ),
    *(
        "2024-01-02 03:04:05 UTC",
        "2024-01-02T03:04:05Z",
        "2024-01-02 3:4:5-8",
        "2024-01-02 03:04:05 Asia/Tokyo",
        "epoch",
    ),
)
NUMBERS = quoted(
    "1",
    "-07",
    " 2 ",
    "+3",
    "1.5",
    "1.",
    ".5",
    "1e3",
    "0x1F",
    "1_000",
    "1,000",
    "",
    "inf",
    "NaN",
    "true",
    "T",
    "FALSE",
    "9223372036854775808",
)
FORMATS = quoted(
    "%Y-%m-%d",
    "%F %T",
    "%y%j %a %A",
    "%b %e, %B",
    "%U %W %V %G %u %w %Q",
    "%I:%M %p",
    "%E3S|%E*S",
    "%x %%",
    "%z %Ez %s",
    "",
    "$1",
)
PARSED = [
    ("%Y%m%d", "20240102"), ("%Y%m%d", "2024012"), ("%Y-%m-%d", "2024-02-30"), ("%Y-%m-%d", " 2024-1-2 "), ("%m/%d/%y", "1/2/69"),
    ("%d %b %Y", "2 january 2024"), ("%B %e", "Mar 3"), ("%Y-%m", "2024-03"), ("%Y-%m-%d %H:%M:%S", "2024-01-02 03:04:05"), ("%Y-%m-%d", "2024-01-02 x"),
    ("%Y-%m-%dT%H:%M:%E*S%Ez", "2024-01-02T03:04:05.5+02:00"), ("%I:%M %p", "12:30 AM"), ("%H:%M", "24:00"), ("%s", "86400"), ("%Y %j", "2024 60"), ("%Y", ""),
]  # fmt: skip
PATTERNS = quoted("a", "(a)b", "[a-c]+", "^", "x*", "(?i)(?:A),(b)?", "[(]", "\\\\s")
JSON_TEXTS = quoted('{"a": {"b": 1.50}, "c": [true, "x"], "d": null}', '"x"', "[1]", "")
# The reference engine lacks these, or they change from run to run. test_googlesql.py has them.
UNCOMPARED = (
    "ML.",
    "ST_",
    "CURRENT_",
    "RAND",
    "GENERATE_UUID",
    "APPROX_",
    "GROUPING",
    "INTERVAL",
    "PARSE_JSON",
    "MAX_BY",
    "MIN_BY",
    "ANY_VALUE",
    "ERROR",
)


def special_pool(name, place, kind):
    """Arguments that mean something to this function."""
    if kind == "INT64" and name.startswith(
        ("REPEAT", "LPAD", "RPAD", "GENERATE", "NTH", "LAG", "LEAD", "CHR")
    ):
        return POOLS[kind][:-2]
    if kind == "FLOAT64" and name.startswith(("GENERATE", "PERCENTILE")):
        return POOLS[kind][:7]
    if kind == "DATE" and name.startswith("GENERATE"):
        return POOLS[kind][:3]
    if kind == "FLOAT64" and name == "AVG":  # of infinity, BigQuery may give it or NaN
        return POOLS[kind][:-2]
    if kind == "NUMERIC" and name.startswith(
        ("*", "SAFE_MUL", "POW", "EXP")
    ):  # the manual's limits
        return POOLS[kind][:4]
    if kind != "STRING":
        return None
    if name.startswith("CAST AS"):
        return TIMES if "TIME" in name or "DATE" in name else NUMBERS
    if name.startswith("FORMAT_") and not place:
        return FORMATS
    if "TIME" in name or "DATE" in name or name == "EXTRACT":
        return ZONES if place else TIMES
    if name.startswith("JSON"):
        return quoted("$", "$.a", "$.a.b", "$.c[1]", "$.c[0]", "$.d") if place else JSON_TEXTS
    if name == "FORMAT" and not place:
        return quoted("%d", "%05d|%s", "%.2f", "%t", "%T", "%e %%", "%5s|", "%g", "none")
    return PATTERNS if name.startswith("REGEXP") and place == 1 else None


def argument(chance, name, place, kind):
    if kind.startswith("ARRAY<"):
        items = [argument(chance, name, place, kind[6:-1]) for _ in range(chance.randrange(4))]
        return f"CAST(NULL AS {kind})" if chance.random() < 0.1 else f"{kind}[{', '.join(items)}]"
    if kind not in ("PART", "INTERVAL") and chance.random() < 0.1:
        return f"CAST(NULL AS {kind})"
    return chance.choice(special_pool(name, place, kind) or POOLS[kind])


def spelt(name, arguments, kinds):
    """The call in GoogleSQL's own syntax."""
    first, *rest = arguments or [""]
    if name.startswith("CAST AS"):
        return f"CAST({first} {name[5:]})"
    if name == "EXTRACT":
        return f"EXTRACT({first} FROM {' AT TIME ZONE '.join(rest)})"
    if name in ("OFFSET", "ORDINAL"):
        return f"{first}[{name}({rest[0]})]"
    if name == "BETWEEN":
        return f"{first} BETWEEN {rest[0]} AND {rest[1]}"
    if name in ("IN", "IN UNNEST"):
        return f"{first} {name}({', '.join(rest)})"
    if not name[0].isalpha() or name in ("AND", "OR", "NOT", "LIKE", "IS DISTINCT FROM"):
        return f" {name} ".join(arguments) if rest else f"{name} {first}"
    if kinds[-2:] == ["INT64", "PART"]:
        arguments = [*arguments[:-2], f"INTERVAL {arguments[-2]} {arguments[-1]}"]
    return f"{name}({', '.join(arguments) or '*' * (name == 'COUNT')})"


def query(chance, name, signature):
    variables = {own: chance.choice(choices) for own, choices in KINDS.items()}
    kinds = [
        variables.get(own, own).replace("<T>", f"<{variables['T']}>")
        for own in signature.parameters
    ]
    kinds += kinds[-1:] * signature.repeats
    kinds = kinds[: len(kinds) - chance.randint(0, len(signature.defaults))]
    arguments = [argument(chance, name, place, kind) for place, kind in enumerate(kinds)]
    if name.startswith("PARSE_"):
        arguments[:2] = quoted(*chance.choice(PARSED))
    if name in AGGREGATES:
        return aggregated(chance, name, arguments, kinds)
    # Arguments come as columns too, which neither engine can work out ahead.
    is_column = [kind not in ("PART", "STRING") and chance.random() < 0.5 for kind in kinds]
    columns = "".join(f", {own} AS c{i}" for i, own in enumerate(arguments) if is_column[i])
    call = spelt(name, [f"c{i}" if is_column[i] else own for i, own in enumerate(arguments)], kinds)
    if (
        chance.random() < 0.25
        and call.startswith((f"{name}(", "CAST("))
        and not name.startswith(("SAFE", "IF", "COALESCE", "NULLIF", "EXTRACT"))
        and signature.text not in ("DATE(STRING)", "DATETIME(STRING)", "TIMESTAMP(STRING)")
    ):
        call = f"SAFE{'_' if call.startswith('CAST') else '.'}{call}"
    if signature.result.startswith("ARRAY"):  # which BigQuery cannot return with a NULL inside
        call = f"STRUCT({call} AS items)"
    if signature.result == "INTERVAL":
        call = f"EXTRACT(HOUR FROM {call}), EXTRACT(DAY FROM {call})"
    return f"SELECT {call} FROM (SELECT 0 AS unused{columns})"


def aggregated(chance, name, arguments, kinds):
    n_varying = min(len(kinds), 2 if name.startswith(("CORR", "COVAR")) else name != "NTILE")
    rows = [
        f"STRUCT({i} AS id, {i // 2} AS pair"
        + "".join(
            f", {argument(chance, name, 0, kinds[k])} AS c{k}" for k in range(n_varying)
        ).replace("1e308", "3.0")
        + ")"
        for i in range(chance.randint(1, 5))
    ]
    call = spelt(name, [f"c{k}" for k in range(n_varying)] + arguments[n_varying:], kinds)
    source = f"FROM UNNEST([{', '.join(rows)}]) WHERE id >= {chance.choice([0, 0, 0, 9])}"
    if name in WINDOWS_ONLY or (chance.random() < 0.3 and "AGG" not in name):
        order = "" if "PERCENTILE" in name else f"ORDER BY {'pair' if 'RANK' in name else 'id'}"
        if "VALUE" in name and chance.random() < 0.5:
            call = f"{call[:-1]} IGNORE NULLS)"
        return f"SELECT {call} OVER ({order}) {source} ORDER BY id"
    if "AGG" in name:
        nulls = chance.choice(["", " IGNORE NULLS"]) * (name == "ARRAY_AGG")
        call = f"{call[:-1]}{nulls} ORDER BY id DESC{chance.choice(['', ' LIMIT 2', ' LIMIT 0'])})"
    elif name in ("SUM", "AVG", "COUNT") and kinds and chance.random() < 0.3:
        call = call.replace("(", "(DISTINCT ", 1)
    return f"SELECT STRUCT({call} AS found) {source}"


@pytest.fixture(scope="module")
def con():
    with duckdb.connect() as connection:
        yield connection.execute("SET TimeZone = 'Asia/Tokyo'")


@pytest.mark.parametrize("name", [own for own in REWRITES if not own.startswith(UNCOMPARED)])
def test_a_function_agrees_with_the_reference_engine(name, con):
    differences, n_values = [], 0
    for signature in REWRITES[name]:
        chance = random.Random(signature.text + SEED)
        for n_made in range(10 * N_CALLS):
            if n_made >= N_CALLS and n_values:
                break
            sql = query(chance, name, signature)
            ours, theirs = locally(sql, con), on_reference(sql)
            n_values += ours not in (ERROR, REFUSED)
            if ours != REFUSED and not is_same(ours, theirs):
                differences.append(f"{sql} gives {ours}, not {theirs}")
    assert not differences, "\n".join(differences)
    assert n_values, "No call gave a value, so nothing was compared."
