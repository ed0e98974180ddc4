"""Recognises numbers and dates that are written as text."""

import re
from collections.abc import Iterable
from datetime import datetime
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rf_sql.data.connections import row_by_row
from rf_sql.data.options import ReadOptions
from rf_sql.dialects import DUCKDB
from rf_sql.dialects.spelling import (
    CLOCK,
    DEFAULT_MARKERS,
    ENDS_IN_ZONE,
    ISO_DATE,
    LEDGER_MINUS,
    SPACES,
    Spelling,
    number_pattern,
)
from rf_sql.errors import RfSqlError, log
from rf_sql.features.inputs import (
    ClockInput,
    DateInput,
    InputColumn,
    NumberInput,
)
from rf_sql.forest.arrays import Array

_MOSTLY = 0.9
_FEW_NUMBERS = 12  # so few distinct numbers beside a word, as in 0, 1, 2, 3+, are categories
_PLAIN = number_pattern(".", grouped=False) + "|[+-]?(?i:inf|infinity)"
_UNIT = re.compile(
    r"[+-]?([$€£¥₹])? ?[+-]?[\d.,' ]*\d[ \u00a0]?([$€£%]|(?<=[ \u00a0])[A-Za-z°µ]{1,4})?"
)
# These cannot be numbers, so among numbers they can only stand for a missing one.
_GAPS = ("-", "--", ".", "\u2013", "\u2014", "none", "nil", "missing", "nat", "\\n")
_SHEET_ERRORS = ("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")

_DAYS = [
    *(
        order.replace("/", mark)
        for order in ("%d/%m/%Y", "%m/%d/%Y", "%Y/%m/%d")
        for mark in ("/", "-")
    ),
    *(
        "%d.%m.%Y",
        "%Y.%m.%d",
        "%d/%m/%y",
        "%m/%d/%y",
        "%d.%m.%y",
        "%d-%m-%y",
        "%m-%d-%y",
        "%y-%m-%d",
        "%d-%b-%Y",
        "%d-%b-%y",
    ),
    *(
        order.replace("%b", month)
        for order in ("%d %b %Y", "%b %d, %Y", "%b %d %Y")
        for month in ("%b", "%B")
    ),
]
_TIMES = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
_DATE_PATTERNS = [*_DAYS, *(f"{day} {time}" for day in _DAYS for time in _TIMES)]
_CLOCK_PATTERNS = ["%H.%M.%S", *_TIMES[3:]]
_DATE_IN_DIGITS = r"\d{1,4}[/.\-]\d\d?[/.\-]\d{2,4}( .*)?"
_DATE_LIKE = r"\w{1,9}[/.\- ]\w{1,9},?[/.\- ]\d{1,4}( .{4,20})?|\d\d?:\d\d(:\d\d)? [APap][Mm]"


class TextColumn:
    """The distinct values of a text column, trimmed, and how often each occurs."""

    def __init__(self, name: str, cells: pa.ChunkedArray, markers: Iterable[str]) -> None:
        self.name, self.markers = name, tuple(dict.fromkeys(markers))
        found = pc.value_counts(pc.utf8_trim(cells.drop_null(), SPACES))
        present = pc.invert(self._is_among(found.field("values"), self.markers))
        self.values: pa.Array = found.field("values").filter(present)
        self.counts: Array = found.field("counts").filter(present).to_numpy()

    @staticmethod
    def _is_among(values: pa.Array, texts: Iterable[str]) -> pa.Array:
        return pc.is_in(pc.utf8_lower(values), pa.array(list(texts), pa.string()))

    @cached_property
    def gaps(self) -> Array:
        """Which values would mean missing if this were a column of numbers or dates."""
        texts = (*DEFAULT_MARKERS, *_GAPS, *_SHEET_ERRORS)
        return np.asarray(self._is_among(self.values, texts))

    @cached_property
    def spelling(self) -> Spelling:
        seen = pc.utf8_lower(self.values.filter(self.gaps)).to_pylist()
        return Spelling(
            tuple(dict.fromkeys([*DEFAULT_MARKERS, *self.markers, *seen])), was_text=True
        )

    @cached_property
    def unit(self) -> str:
        """The sign or unit that the first values with one carry, if they agree."""
        found = (_UNIT.fullmatch(value.strip("()")) for value in self.values[:20].to_pylist())
        units = {match[1] or match[2] for match in found if match} - {None}
        return units.pop() if len(units) == 1 and len(self.values) > _FEW_NUMBERS else ""

    @cached_property
    def digits(self) -> pa.Array:
        text = pc.replace_substring(self.values, "\u2212", "-")
        if self.unit:
            text = pc.utf8_trim(pc.replace_substring(text, self.unit, ""), SPACES)
        if len(self.values) > _FEW_NUMBERS:  # fewer could be grades, such as 2-
            text = pc.replace_substring_regex(text, *LEDGER_MINUS)
        return text

    @cached_property
    def as_number(self) -> dict[str, Array]:
        """For each decimal mark, which values are numbers when read with it."""
        point = matches(self.digits, f"{number_pattern('.', grouped=True)}|{_PLAIN}")
        return {".": point, ",": matches(self.digits, number_pattern(",", grouped=True))}

    def share(self, chosen: Array) -> float:
        """The share of the values, gaps aside, that are chosen."""
        return float(self.counts[chosen & ~self.gaps].sum() / max(self.counts[~self.gaps].sum(), 1))

    def example(self, chosen: Array) -> str:
        return repr(self.values[int(np.argmax(chosen & ~self.gaps))].as_py()[:60])


def matches(values: pa.Array, pattern: str) -> Array:
    return np.asarray(pc.match_substring_regex(values, f"^(?:{pattern})$"))


def evident_decimal(columns: Iterable[TextColumn]) -> str | None:
    """The decimal mark of a file, if some column shows it and none disagrees."""
    marks = set()
    for column in columns:
        fitting = [mark for mark, fits in column.as_number.items() if column.share(fits) == 1]
        marks.update(fitting if len(fitting) == 1 else [])
    return marks.pop() if len(marks) == 1 else None


def as_numbers(
    column: TextColumn, decimal: str | None, delimiter: str | None
) -> InputColumn | None:
    """The column as a number, or None if it holds something else."""
    shares = {mark: column.share(fits) for mark, fits in column.as_number.items()}
    mark = max(shares, key=lambda mark: (shares[mark], mark == decimal))
    fits = column.as_number[mark]
    if shares[mark] < 1:
        _report_stray_values(column, fits, "numbers", column.share(fits))
        return None
    if (coded := matches(column.digits, r"0\d+|\d{17,}")).any():
        log.warning(f"Column {column.name!r} is read as codes, because of {column.example(coded)}.")
        return None
    plain = matches(column.values, _PLAIN) | column.gaps
    marked = ~matches(column.digits, r"[+-]?\d+") & ~column.gaps
    if not marked.any():
        mark = decimal or "."
    elif decimal is None and min(shares.values()) == 1:
        _settle_ambiguous(column, marked, delimiter)
    ungrouped = matches(column.digits, f"{number_pattern(mark, grouped=False)}|{_PLAIN}")
    return NumberInput(column.name, spelling=column.spelling).respelt(
        decimal=mark,
        grouped=not (ungrouped | column.gaps).all() or (mark == "." and not plain.all()),
        unit=column.unit,
        misloads=bool(mark == "," and (plain & marked).any()),
    )


def _settle_ambiguous(column: TextColumn, marked: Array, delimiter: str | None) -> None:
    """Every mark is followed by three digits, as in 2.500, and no other column settles it."""
    if not matches(column.digits, r".*[.,].*").any():
        return
    # A decimal written to three places beside bare whole numbers is what thousands look like.
    odd = matches(column.digits, r".*\.\d\d0").any() and (~marked & ~column.gaps).any()
    question = f"Column {column.name!r}: {column.example(marked)} could hold decimals or thousands."
    if odd or delimiter not in (None, ","):
        raise RfSqlError(f"{question} Name the decimal mark: --decimal . or --decimal ,")
    log.warning(f"{question} It is read with a decimal point; --decimal , changes that.")


def _report_stray_values(column: TextColumn, fits: Array, what: str, share: float) -> None:
    finding = f"Column {column.name!r} holds {what}, but also {column.example(~fits)}."
    if share >= _MOSTLY and fits.sum() > _FEW_NUMBERS:
        raise RfSqlError(
            f"{finding} Mend that, or pass --na if it means missing, "
            "or --categorical if the column holds categories."
        )
    if share >= 0.5:
        log.warning(f"{finding} It is read as categories; --na marks a value as missing.")


def as_times(column: TextColumn, options: ReadOptions) -> InputColumn | None:
    """The column as a time, or None if it holds something else."""
    zoned = bool(matches(column.values, f".*{ENDS_IN_ZONE}").any())
    times = DateInput(column.name, spelling=column.spelling, zoned=zoned)
    given = _fitting_patterns(column, options.date_format)
    if whole := [pattern for pattern, fits in given.items() if column.share(fits) == 1]:
        return _with_pattern(times, whole[0])
    fits = matches(column.values, ISO_DATE)
    if column.share(fits) == 1:
        return times
    if column.share(matches(column.values, CLOCK)) == 1:
        return ClockInput(column.name, spelling=column.spelling)
    if column.share(matches(column.values, _DATE_LIKE)) >= 0.5:
        tried = _fitting_patterns(column, _DATE_PATTERNS + _CLOCK_PATTERNS)
        whole = [pattern for pattern, parsed in tried.items() if column.share(parsed | fits) == 1]
        if len({pattern.replace("%B", "%b") for pattern in whole}) > 1:
            raise RfSqlError(
                f"Column {column.name!r}: {column.example(~fits)} could be day first or month "
                f"first. Pass --date-format '{whole[0]}' or --date-format '{whole[1]}'."
            )
        if whole:
            return _with_pattern(times, whole[0])
        if not tried and column.share(matches(column.values, _DATE_IN_DIGITS)) >= _MOSTLY:
            log.warning(
                f"Column {column.name!r} may hold dates, such as {column.example(~fits)}. "
                "It is read as categories; --date-format makes it a time."
            )
        fits = fits | max(tried.values(), key=column.share, default=fits)
    _report_stray_values(column, fits, "dates", column.share(fits))
    return None


def _with_pattern(times: InputColumn, pattern: str) -> InputColumn:
    form = DateInput if re.search("%[Yyd]", pattern) else ClockInput
    in_digits = form is DateInput and "%m" in pattern and not pattern.startswith("%Y")
    return times.as_form(form).respelt(pattern=pattern, misloads=in_digits)


def _fitting_patterns(column: TextColumn, patterns: Iterable[str]) -> dict[str, Array]:
    """Which values DuckDB parses by each pattern that fits one of the first few."""
    examples = column.values[:50].filter(~column.gaps[:50])[:3].to_pylist()
    likely = [pattern for pattern in patterns if any(_parses(text, pattern) for text in examples)]
    if not likely:
        return {}
    tests = [f"try_strptime(text, {DUCKDB.string(pattern)}) IS NOT NULL" for pattern in likely]
    return dict(zip(likely, row_by_row({"text": column.values}, ", ".join(tests)), strict=True))


def _parses(text: str, pattern: str) -> bool:
    if re.search("%y[.-]|[.-]%y", pattern) and re.search(r"\b\d\b[.-]", text):
        return False  # 1.2.10 is a version, where 01.02.10 is a date
    try:
        datetime.strptime(text, pattern)
    except (ValueError, re.error):
        return False
    return True
