"""Recognises dates and times that are written as text."""

import re
from datetime import date, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rf_sql.data.connections import explained, row_by_row
from rf_sql.data.options import ReadOptions
from rf_sql.dialects import DUCKDB
from rf_sql.dialects.spelling import CLOCK, ENDS_IN_ZONE, ISO_DATE, Spelling
from rf_sql.errors import RfSqlError, log
from rf_sql.features.date_patterns import NO_DATE, ORDERS, YEAR_FIRST, patterns_of
from rf_sql.features.inputs import ClockInput, DateInput, InputColumn
from rf_sql.features.recognition import MOSTLY, TextColumn, matches
from rf_sql.forest.arrays import Array

_LIKE_A_DATE = (
    r"\d{1,4}[/.\-]\d\d?[/.\-]\d{2,4}( .*)?|.*\d:\d\d.* (19|20)\d\d"
    r"|\d\d?[-./ ]+\D{3,16}[-./ ](19|20)\d\d( .*)?"  # with a month in another language
)
_MOST_SHAPES = 24
_MEANINGS = dict(
    zip(ORDERS, ("day first", "month first", "year first", "a time of day"), strict=True)
)
_OF_THE_PAST = re.compile(r"(?i)birth|born|dob|geburt|naissance|nacimiento")
_YEARS_AHEAD = 10  # a column whose dates all lie further ahead is taken to be a century earlier

Patterns = tuple[str, ...]


def as_times(column: TextColumn, options: ReadOptions, lenient: bool) -> InputColumn | None:
    """The column as a time, or None if it holds something else."""
    examples = column.values[:50].filter(~column.gaps[:50]).to_pylist()
    is_iso = matches(column.values, ISO_DATE)
    given = [own for own in options.date_format if any(_parses(text, own) for text in examples)]
    for pattern in given:
        if column.share(is_iso | ~np.isnan(_read(column, (pattern,)))) >= MOSTLY:
            return _with_patterns(column, (pattern,), options)
    if column.share(is_iso) == 1:
        return _with_patterns(column, (), options)
    if column.is_named_for_codes or re.search("(?i)(^|[\\W_])(ratio|score)$", column.name):
        return None
    is_clock = matches(column.values, CLOCK)
    if column.share(is_clock) >= MOSTLY:
        is_time = column.is_mostly(is_clock, "times", lenient)
        return ClockInput(column.name, spelling=column.spelling) if is_time else None
    readings = _readings(column) if any(map(patterns_of, examples)) else {}
    fitting = {order: is_iso | ~np.isnan(_read(column, own)) for order, own in readings.items()}
    fits = max(fitting.values(), key=column.share, default=is_iso)
    if column.share(fits) < MOSTLY <= column.share(fits | matches(column.values, _LIKE_A_DATE)):
        log.warning(
            f"Column {column.name!r} may hold dates, such as {column.example(~fits)}. It is read "
            "as categories. Write them as 2024-01-31, or pass --date-format."
        )
        return None
    if not column.is_mostly(fits, "dates", lenient):
        return None
    best = {
        own: order
        for order, own in reversed(readings.items())
        if column.share(fitting[order]) == column.share(fits) > column.share(is_iso)
    }
    patterns = _settled(column, best, fits & ~is_iso)
    return (
        None if _is_day_of_a_month(column, patterns) else _with_patterns(column, patterns, options)
    )


def _readings(column: TextColumn) -> dict[str, Patterns]:
    """For each order of the parts, the formats of the column's commonest shapes of text."""
    shapes = column.values
    for run, stand_in in ((r"\d", "9"), ("[A-Za-z]{4,}", "a"), ("[A-Za-z]{3}", "b")):
        shapes = pc.replace_substring_regex(shapes, run, stand_in)
    shape = shapes.dictionary_encode().indices.to_numpy()
    commonest = np.argsort(-np.bincount(shape, column.counts), kind="stable")[:_MOST_SHAPES]
    firsts = np.unique(shape, return_index=True)[1][commonest]
    examples = column.values.take(firsts).to_pylist()
    found = [patterns_of(own) for own in examples if not re.fullmatch(ISO_DATE, own)]
    return {
        order: patterns
        for order in ORDERS
        if (patterns := tuple(dict.fromkeys(own[order] for own in found if order in own)))
    }


def _settled(column: TextColumn, best: dict[Patterns, str], fits: Array) -> Patterns:
    """The one reading among those that fit equally well. Year first is rare, except as 24-01-31."""
    usual = {
        own: order for own, order in best.items() if order != YEAR_FIRST or "%y-%m" in own[0]
    } or best
    if len(usual) > 1:
        choices = sorted(usual.items(), key=lambda pair: ORDERS.index(pair[1]))
        meanings = [
            "a date" if NO_DATE in usual.values() and order else _MEANINGS[order]
            for _, order in choices
        ]
        flags = " or ".join(f"--date-format '{own[0]}'" for own, _ in choices)
        raise RfSqlError(
            f"Column {column.name!r}: {column.example(fits)} could be "
            f"{' or '.join(dict.fromkeys(meanings))}. Pass {flags}."
        )
    return next(iter(usual), ())


def _is_day_of_a_month(column: TextColumn, patterns: Patterns) -> bool:
    """Whether values such as Jan-23 run through the days from 1 to 31, and so hold no year."""
    if not patterns or "%d" in patterns[0] or "%y" not in patterns[0]:
        return False
    numbers = {int(own) for text in column.values.to_pylist() for own in re.findall(r"\d+", text)}
    is_unpadded = bool(matches(column.values, r"\D+\d").any())
    return numbers <= set(range(1, 32)) and (len(numbers) > 25 or is_unpadded)


def _read(column: TextColumn, patterns: Patterns) -> Array:
    """The seconds that DuckDB makes of each value by these formats, or NaN."""
    spelling = Spelling(pattern=patterns[0], other_patterns=patterns[1:])
    attempts = ", ".join(DUCKDB.parse_instant("text", spelling)[:-1])
    with explained(f"Column {column.name!r}: "):
        return row_by_row({"text": column.values}, f"coalesce({attempts}) AS seconds")[0]


def _with_patterns(column: TextColumn, patterns: Patterns, options: ReadOptions) -> InputColumn:
    zoned = bool(matches(column.values, f".*{ENDS_IN_ZONE}").any()) or "%z" in "".join(patterns)
    times = DateInput(column.name, spelling=column.spelling, zoned=zoned)
    if not patterns:
        return times
    form = DateInput if re.search("%[Yyd]", patterns[0]) else ClockInput
    short = tuple(own for own in patterns if "%y" in own)
    return times.as_form(form).respelt(
        pattern=patterns[0],
        other_patterns=patterns[1:],
        misloads=form is DateInput and "%m" in patterns[0] and not patterns[0].startswith("%Y"),
        latest_year=options.latest_year or _latest_year(column, short) if short else None,
    )


def _latest_year(column: TextColumn, patterns: Patterns) -> int:
    """The end of the century that the column's two-digit years fall in.

    On a dial of a hundred years, the dates run from the end of the widest gap round to its start.
    With the years 40 to 99 and 00 to 05, the gap is from 05 to 40, so they run from 1940 to 2005.
    """
    seconds = _read(column, patterns)
    moments = pa.array(seconds[~np.isnan(seconds)].astype(np.int64)).cast(pa.timestamp("s"))
    plain = np.unique(pc.year(moments))  # as strptime reads them, from 1969 to 2068
    dial, now = np.unique(plain % 100), date.today().year
    gaps = np.diff(dial, append=dial[:1] + 100)
    if not len(dial):
        return now
    start, span = int(dial[(gaps.argmax() + 1) % len(dial)]), 100 - int(gaps.max())
    first = now + _YEARS_AHEAD - (now + _YEARS_AHEAD - start) % 100
    latest = min(max(first + span + (99 - span) // 2, now), first + 99)
    if span > 90:  # so full a dial shows no start
        latest = now
    elif _OF_THE_PAST.search(column.name):
        latest = min(now, first - 100 * (first + span > now) + 99)
    years = latest - (latest - plain) % 100
    if (years != plain).any() or years.max() > now + 1:
        log.warning(
            f"Column {column.name!r}: its two-digit years are read as {years.min()} to "
            f"{years.max()}. --latest-year (latest_year=) chooses another century."
        )
    return latest


def _parses(text: str, pattern: str) -> bool:
    try:
        datetime.strptime(text, pattern)
    except ValueError, re.error:
        return False
    return True
