"""Templates for dates and times: parts, zones and formats. They serve `rewrites.py`."""

import re

from rf_sql.bigquery.googlesql.signatures import Typed, quoted
from rf_sql.bigquery.googlesql.values import (
    DATE,
    DATETIME,
    INT64,
    TIMESTAMP,
    Type,
    Value,
    unavailable,
)
from rf_sql.errors import RfSqlError
from rf_sql.limits import MAX_GENERATED

TIME = Type("TIME")
UTC = Value.of("UTC")
_MICROSECONDS = {
    "MICROSECOND": 1,
    "MILLISECOND": 1000,
    "SECOND": 10**6,
    "MINUTE": 60 * 10**6,
    "HOUR": 3600 * 10**6,
    "DAY": 86400 * 10**6,
    "WEEK": 7 * 86400 * 10**6,
}
_FIRST, _LAST = -62_135_596_800 * 10**6, 253_402_300_800 * 10**6 - 1  # in microseconds since 1970
_MONTHS = {"MONTH": 1, "QUARTER": 3, "YEAR": 12}
_WEEKDAYS = ("SUNDAY", "MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY")
_FIRST_DAY = {"WEEK": 0, "ISOWEEK": 1} | {f"WEEK({day})": i for i, day in enumerate(_WEEKDAYS)}
_OF_CLOCK = tuple(_MICROSECONDS)[:5]
_OF_CALENDAR = ("DAY", *_FIRST_DAY, *_MONTHS, "ISOYEAR")
_FIELDS = {  # what EXTRACT gives, for a time without a zone
    "MICROSECOND": "microsecond(@) % 1000000",
    "MILLISECOND": "millisecond(@) % 1000",
    "DAYOFWEEK": "dayofweek(@) + 1",
    "ISOWEEK": "week(@)",
    **{
        part: f"{part}(@)"
        for part in ("SECOND", "MINUTE", "HOUR", "DAY", "DAYOFYEAR", *_MONTHS, "ISOYEAR")
    },
    **{
        part: f"(dayofyear(@) + 6 - (dayofweek(@) + {7 - first}) % 7) // 7"
        for part, first in _FIRST_DAY.items()
        if part != "ISOWEEK"
    },
}
_SHORT_FOR = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%X": "%H:%M:%S", "%R": "%H:%M", "%h": "%b"}
_SHORT_FOR |= {"%D": "%m/%d/%y", "%x": "%m/%d/%y", "%c": "%a %b %e %H:%M:%S %Y", "%n": "\n"}
_SHORT_FOR |= {"%r": "%I:%M:%S %p", "%t": "\t"}
_ELEMENT = re.compile(r"(%E?[*\d]*.?)", re.DOTALL)
_PRINTED = {
    **{f"%{letter}": f"strftime(@, '%{letter}')" for letter in "aAbBdHIjmMpSuUVwWy"},
    "%Y": "CAST(year(@) AS VARCHAR)",
    "%E4Y": "strftime(@, '%Y')",
    "%G": "lpad(CAST(isoyear(@) AS VARCHAR), 4, '0')",
    "%Q": "CAST(quarter(@) AS VARCHAR)",
    "%e": "lpad(strftime(@, '%-d'), 2, ' ')",
    "%k": "lpad(strftime(@, '%-H'), 2, ' ')",
    "%l": "lpad(strftime(@, '%-I'), 2, ' ')",
    "%P": "lower(strftime(@, '%p'))",
    "%E3S": "strftime(@, '%S.%g')",
    "%E6S": "strftime(@, '%S.%f')",
    "%E*S": r"regexp_replace(strftime(@, '%S.%f'), '\.?0*$', '')",
    "%%": "'%'",
}
_PARSED = {f"%{letter}": f"%{letter}" for letter in "aAdHIjmMpSyY%"}
_PARSED |= {"%b": "%b", "%B": "%B", "%e": "%d", "%k": "%H", "%l": "%I", "%E4Y": "%Y"}
_PARSED_ZONE = {"%z": "%z", "%Ez": "%z", "%Z": "%Z"}
_DAY = r"\d{4}-\d\d?-\d\d?"
_CLOCK = r"([01]?\d|2[0-3]):[0-5]?\d:[0-5]?\d(\.\d{1,6})?"
_ZONE = r"([Zz]| ?[+-]\d\d?(:?\d\d)?| [A-Za-z][\w/+-]*)"
SPELLINGS = {  # of the text that CAST accepts
    DATE: _DAY,
    TIME: _CLOCK,
    DATETIME: f"{_DAY}([ Tt]{_CLOCK})?",
    TIMESTAMP: f"{_DAY}([ Tt]{_CLOCK}{_ZONE}?)?",
}


def _part(part: Value, kind: Type, allowed: tuple[str, ...] | None = None) -> str:
    of_kind = _OF_CLOCK * (kind != DATE) + (*_OF_CALENDAR, "DAYOFWEEK", "DAYOFYEAR") * (
        kind != TIME
    )
    if part.literal not in of_kind or part.literal not in (allowed or of_kind):
        raise RfSqlError(f"This function does not take the part {part.literal} of a {kind}.")
    return str(part.literal)


def _offset(zone: Value) -> int | None:
    """The minutes east of UTC, for a zone that is written as a number."""
    found = re.fullmatch(r"(?:UTC)?([+-])(\d\d?)(?::?(\d\d))?", zone.literal or "")
    return found and int(f"{found[1]}1") * (60 * int(found[2]) + int(found[3] or 0))


def civil(place: str, kind: Type, zone: Value = UTC, zone_place: str = "'UTC'") -> str:
    """Any date or time as a DuckDB TIMESTAMP, as clocks in the zone show it."""
    if kind != TIMESTAMP:
        return f"(DATE '1970-01-01' + {place})" if kind == TIME else f"CAST({place} AS TIMESTAMP)"
    if (minutes := _offset(zone)) is not None:
        return f"(timezone('UTC', {place}) + to_minutes({minutes}))"
    return f"timezone({zone_place}, {place})"


def from_civil(sql: str, kind: Type, zone: Value = UTC, zone_place: str = "'UTC'") -> str:
    if kind != TIMESTAMP:
        return f"CAST({sql} AS {kind.sql})"
    if (minutes := _offset(zone)) is not None:
        return f"timezone('UTC', {sql} - to_minutes({minutes}))"
    return f"timezone({zone_place}, {sql})"


def in_range(sql: str) -> str:
    """The years 1 to 9999. `year` would not do: with a zone, it counts the years BC upwards."""
    return f"CASE WHEN epoch_us({sql}) NOT BETWEEN {_FIRST} AND {_LAST} THEN $FAIL ELSE {sql} END"


def interval(count: str, part: str) -> str:
    if part in _MONTHS:
        return f"to_months(CAST({count} * {_MONTHS[part]} AS INTEGER))"
    if part not in _MICROSECONDS:
        raise RfSqlError(f"An INTERVAL cannot be of {part}.")
    days, rest = divmod(_MICROSECONDS[part], _MICROSECONDS["DAY"])
    return f"to_microseconds({count} * {rest})" if rest else f"to_days(({count} * {days})::INT)"


def _steps(kind: Type) -> tuple[str, ...] | None:
    return (*_OF_CLOCK, "DAY") if kind == TIMESTAMP else None


def shifted(sign: str, moment: Value, part: Value) -> str:
    kind = moment.type
    name, count = _part(part, kind, _steps(kind)), "$1"
    if kind == TIME:  # which goes round the clock, so that no count is too large
        count = f"($1 % {_MICROSECONDS['DAY'] // _MICROSECONDS[name]})"
    step = interval(count, name)
    moved = from_civil(f"({civil('$0', kind)} {sign} {step})", kind)
    return moved if kind == TIME else in_range(moved)


def _start(sql: str, part: str) -> str:
    if part in _FIRST_DAY:
        back = f"(dayofweek({sql}) + {7 - _FIRST_DAY[part]}) % 7"
        return f"(CAST(CAST({sql} AS DATE) AS TIMESTAMP) - to_days(CAST({back} AS INTEGER)))"
    return f"CAST(date_trunc('{part}', {sql}) AS TIMESTAMP)"


def truncated(moment: Value, part: Value, zone: Value = UTC) -> str:
    kind, zoned = moment.type, (zone, "'UTC'" if zone is UTC else "$2")
    name = _part(part, kind, _OF_CLOCK + _OF_CALENDAR)
    local = civil("$0", kind, *zoned)
    if kind == TIMESTAMP and name in _OF_CLOCK:  # an hour that clocks repeat must stay itself
        return f"$0 - to_microseconds(epoch_us({local}) - epoch_us({_start(local, name)}))"
    start = from_civil(_start(local, name), kind, *zoned)
    return start if kind == TIME else in_range(start)


def difference(later: Value, _: Value, part: Value) -> str:
    """Whole units between two instants, but the boundaries crossed between civil times."""
    kind = later.type
    name = _part(part, kind, _steps(kind) or _OF_CLOCK + _OF_CALENDAR)
    ends = [civil(place, kind) for place in ("$0", "$1")]
    if name == "ISOYEAR":
        return "isoyear({}) - isoyear({})".format(*ends)
    if name in _MONTHS:
        return " - ".join(
            f"(year({own}) * 12 + month({own}) - 1) // {_MONTHS[name]}" for own in ends
        )
    ends = ends if kind == TIMESTAMP else [_start(own, name) for own in ends]
    unit = _MICROSECONDS.get(name, _MICROSECONDS["WEEK"])
    return f"(epoch_us({ends[0]}) - epoch_us({ends[1]})) // {unit}"


def last_day(_: Value, part: Value | None = None) -> str:
    name = _part(part, DATE, _OF_CALENDAR[1:]) if part else "MONTH"
    start = _start(civil("$0", DATE), name)
    if name == "ISOYEAR":
        following = _start(f"({start} + INTERVAL 380 DAY)", name)
    else:
        following = f"{start} + {interval('1', name if name in _MONTHS else 'WEEK')}"
    return in_range(f"(CAST({following} AS DATE) - 1)")


def extracted(part: Value, moment: Value, zone: Value = UTC) -> Typed:
    local = civil("$1", moment.type, zone, "'UTC'" if zone is UTC else "$2")
    if part.literal in ("DATE", "TIME", "DATETIME") and moment.type in (DATETIME, TIMESTAMP):
        return Typed(local, Type(part.literal))
    return Typed(_FIELDS[_part(part, moment.type)].replace("@", local), INT64)


def of_interval(part: Value, _: Value) -> str:
    return _FIELDS[_part(part, DATETIME, (*_OF_CLOCK, "DAY", "MONTH", "YEAR"))].replace("@", "$1")


def series(kind: Type, part: Value | None) -> str:
    name = _part(part, kind, _steps(kind)) if part else "DAY"
    step = interval("$2" if part else "1", name)
    steps = f"generate_series({civil('$0', kind)}, {civil('$1', kind)}, {step})"
    listed = f"list_transform({steps}, lambda rf_time: {from_civil('rf_time', kind)})"
    is_too_long = f"(epoch($1) - epoch($0)) / epoch({step}) > {MAX_GENERATED}"
    return f"CASE WHEN $2 = 0 OR {is_too_long} THEN $FAIL ELSE {listed} END" if part else listed


def as_text(place: str, kind: Type, separator: str = " ") -> str:
    """As CAST prints it: with no fraction, or with one of three or six digits."""
    pattern = "%H:%M:%S.%f" if kind == TIME else f"%Y-%m-%d{separator}%H:%M:%S.%f"
    return rf"regexp_replace(strftime({civil(place, kind)}, '{pattern}'), '\.000000$|000$', '')"


def from_text(kind: Type, zone: Value = UTC) -> str:
    parsed = f"CAST(upper($0) AS {kind.sql})"
    if kind == TIMESTAMP:
        zoned = r"regexp_replace($0, '^(\S+)[Tt](\d)', '\1 \2')"
        for pattern, better in ((r" ?([+-])(\d)(:\d\d)?$", r"\10\2\3"), (r" ([+-])", r"\1")):
            zoned = f"regexp_replace({zoned}, '{pattern}', '{better}')"
        local = from_civil(
            "CAST(upper($0) AS TIMESTAMP)", kind, zone, quoted(zone.literal or "UTC")
        )
        is_local = f"regexp_full_match($0, '{SPELLINGS[DATETIME]}')"
        parsed = (
            f"CASE WHEN {is_local} THEN {local} "
            f"ELSE CAST(regexp_replace({zoned}, 'z$', 'Z') AS TIMESTAMPTZ) END"
        )
    is_wrong = f"NOT regexp_full_match($0, '{SPELLINGS[kind]}') OR starts_with($0, '0000')"
    return f"CASE WHEN {is_wrong} THEN $FAIL ELSE {parsed} END"


def _elements(pattern: Value) -> list[str]:
    text = _ELEMENT.sub(lambda own: _SHORT_FOR.get(own[0], own[0]), pattern.constant("A format"))
    return list(filter(None, _ELEMENT.split(text)))


def formatted(pattern: Value, moment: Value, zone: Value = UTC) -> str:
    kind = moment.type
    local = civil("$1", kind, zone, "'UTC'" if zone is UTC else "$2")
    printed = {element: sql.replace("@", local) for element, sql in _PRINTED.items()}
    if kind == TIMESTAMP:
        east = f"((epoch_us({local}) - epoch_us($1)) // 60000000)"
        sign = f"if({east} < 0, '-', '+')"
        for element, between in (("%z", ""), ("%Ez", ":")):
            printed[element] = (
                f"{sign} || printf('%02d{between}%02d', abs({east}) // 60, abs({east}) % 60)"
            )
        printed["%s"] = "CAST(CAST(floor(epoch($1)) AS BIGINT) AS VARCHAR)"
        printed |= {"%Z": "'UTC'"} if zone.literal == "UTC" else {}
    pieces = []
    for element in _elements(pattern):
        of_clock = element[-1] in "HIMSklpP"
        is_foreign = element != "%%" and kind == (DATE if of_clock else TIME)
        if element.startswith("%") and (element not in printed or is_foreign):
            raise unavailable(f"The format element {element} for a {kind}")
        pieces.append(printed.get(element) or quoted(element))
    return f"CASE WHEN {local} IS NOT NULL THEN concat('', {', '.join(pieces) or 'NULL'}) END"


def parsed(kind: Type, pattern: Value, zone: Value = UTC) -> str:
    elements = _elements(pattern)
    if elements == ["%s"] and kind == TIMESTAMP:
        is_whole = r"regexp_full_match($1, '\s*-?\d+\s*')"
        return f"CASE WHEN {is_whole} THEN to_timestamp(CAST($1 AS BIGINT)) ELSE $FAIL END"
    known = _PARSED | (_PARSED_ZONE if kind == TIMESTAMP else {})
    patterns = [""]
    for element in elements:
        ways = [known.get(element, element)]
        if re.fullmatch(r"%E[*\d]S", element):
            ways = ["%S", "%S.%f"]
        elif element in ("%b", "%B", "%a", "%A"):  # BigQuery reads either length for both
            ways = [element.upper(), element.lower()]
        elif element.startswith("%") and element not in known:
            raise unavailable(f"The format element {element} for parsing a {kind}")
        if element[0] == "%" != element[-1] and kind == (
            DATE if element[-1] in "HIMSklp" else TIME
        ):
            return "$FAIL"
        patterns = [start + way for start in patterns for way in ways]
    text = "$1"
    if not {"%Y", "%y", "%E4Y"} & set(elements):  # DuckDB would assume 1900
        text, patterns = "'1970 ' || $1", [f"%Y {own}" for own in patterns]
    moment = f"try_strptime({text}, [{', '.join(map(quoted, patterns))}])"
    if not _PARSED_ZONE.keys() & set(elements):
        moment = from_civil(moment, kind, zone, "'UTC'" if zone is UTC else "$2")
    is_special = "regexp_matches($1, '(?i)infinity|epoch')"
    return f"CASE WHEN {is_special} OR {moment} IS NULL THEN $FAIL ELSE {moment} END"
