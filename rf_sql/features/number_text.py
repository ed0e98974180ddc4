"""Recognises numbers that are written as text, and codes that only look like them."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from rf_sql.dialects.spelling import LEDGER_MINUS, number_pattern, without_unit
from rf_sql.errors import RfSqlError, listed, log
from rf_sql.features.inputs import InputColumn, NumberInput
from rf_sql.features.recognition import FEW_VALUES, TextColumn, matches
from rf_sql.forest.arrays import Array

_PLAIN = number_pattern(".", grouped=False) + "|[+-]?(?i:inf|infinity)"
# Any other word before a number, as in "Store 12", makes a name of it.
_CURRENCY = (
    r"[A-Z]{0,2}[$€£¥₹₩₽₺₪₦₱฿₫]|Rs\.?|Rp\.?|RM|kr\.?"
    "|USD|EUR|GBP|INR|CHF|JPY|CNY|CAD|AUD|AED|BRL|MXN|SEK|NOK|DKK|PLN|ZAR|PKR|SGD"
)
_WORDS = r"(?!(?:st|nd|rd|th|[AaPp][Mm])$)(?:[^\W\d]|°)(?:[^\W\d]|[°/. -]){0,14}(?:(?<=m)[23])?"
_WITH_UNIT = re.compile(
    rf"[-+\u2212(]*({_CURRENCY})?\s?[-+\u2212(]*[\d.,'\u2019\s]*\d\s?({_CURRENCY}|%|{_WORDS})?[-)]*"
)
_MULTIPLIER = re.compile(r"[kKMB]|(?i:mn|bn|cr|crores?|lakhs?|lacs?|millions?|billions?)")
_SAMPLE = 200


class NumberText(TextColumn):
    """A text column, with what its values would be as numbers."""

    @cached_property
    def is_plain(self) -> Array:
        return matches(self.values, _PLAIN) | self.gaps

    @cached_property
    def unit(self) -> str:
        """The currency that values carry, or the unit that most of them do."""
        if self.is_plain.all():
            return ""
        step = len(self.values) // _SAMPLE + 1
        found = list(filter(None, map(_WITH_UNIT.fullmatch, self.values[::step].to_pylist())))
        has_fractions = len(found) > 2 and any(re.search(r"\d[.,]\d", own[0]) for own in found)
        units = Counter(filter(None, (own[1] or own[2] for own in found)))
        if not units or not (len(self.values) > FEW_VALUES or has_fractions):
            return ""
        unit = units.most_common(1)[0][0]
        if _MULTIPLIER.fullmatch(unit) and units.total() < len(found):
            return ""  # beside 1.2K, a bare 950 is not 950K
        return unit if re.fullmatch(_CURRENCY, unit) or 2 * units.total() > len(found) else ""

    @cached_property
    def digits(self) -> pa.Array:
        if self.is_plain.all():
            return self.values
        text = pc.replace_substring(self.values, "\u2212", "-")
        if self.unit:
            text = pc.replace_substring_regex(text, *without_unit(self.unit), max_replacements=1)
        if len(self.values) > FEW_VALUES:  # fewer could be grades, such as 2-
            text = pc.replace_substring_regex(text, *LEDGER_MINUS)
        return text

    @cached_property
    def as_number(self) -> dict[str, Array]:
        """For each decimal mark, which values are numbers when read with it."""
        point = matches(self.digits, f"{number_pattern('.', grouped=True)}|{_PLAIN}")
        return {".": point, ",": matches(self.digits, number_pattern(",", grouped=True))}

    @cached_property
    def codes(self) -> Array:
        """The values that would lose something as numbers: 007, 41E3, or 1.10 beside 1.1."""
        found = matches(self.values, r"0\d+|\d{17,}")
        if not (pointed := matches(self.values, r".*[.,].*") & ~self.gaps).any():
            powers = matches(self.values, r"\d+E\d+")
            return found | (
                powers if self.share(powers) > 0.5 else matches(self.values, r"\d\d+[eE]\d+")
            )
        if self.is_named_for_codes:
            return found | pointed
        tenth = matches(self.values, r"\d\d?\.10")
        if tenth.any() and not matches(self.values, r".*\.(0\d+|[3-9]0|\d{3,})").any():
            return found | (tenth * matches(self.values, r"\d\d?\.1").any())
        return found


def evident_decimal(columns: Iterable[NumberText]) -> str | None:
    """The decimal mark of a file, if some column shows it and none disagrees."""
    marks = set()
    for column in columns:
        fitting = [mark for mark, fits in column.as_number.items() if column.share(fits) == 1]
        marks.update(fitting if len(fitting) == 1 else [])
    return marks.pop() if len(marks) == 1 else None


def as_numbers(
    column: NumberText, decimal: Callable[[], str | None], delimiter: str | None, lenient: bool
) -> InputColumn | None:
    """The column as a number, or None if it holds something else. `decimal` asks the file."""
    shares = {mark: column.share(fits) for mark, fits in column.as_number.items()}
    is_tie = shares["."] == shares[","]
    mark = (decimal() or ".") if is_tie else max(shares, key=shares.__getitem__)
    fits = column.as_number[mark] & ~column.gaps
    if shares[mark] >= 0.5 and not column.unit and column.codes.any():
        example = column.example(column.codes)
        log.warning(f"Column {column.name!r} is read as codes, because of {example}.")
        return None
    if shares[mark] < 0.5 < column.share(matches(column.values, r"\D{0,3}[\d.,]+ ?[A-Za-z]{0,4}")):
        _report_mixed_units(column)
    if not column.is_mostly(fits, "numbers", lenient):
        return None
    marked = fits & ~matches(column.digits, r"[+-]?\d+")
    if is_tie and marked.any() and decimal() is None:
        _settle_ambiguous(column, fits, marked, delimiter)
    ungrouped = matches(column.digits, f"{number_pattern(mark, grouped=False)}|{_PLAIN}")
    spelling = replace(
        column.spelling,
        decimal=mark,
        grouped=not ungrouped[fits].all() or (mark == "." and not column.is_plain[fits].all()),
        unit=column.unit,
        misloads=bool(mark == "," and (column.is_plain & marked).any()),
    )
    return NumberInput(column.name, spelling=spelling)


def _report_mixed_units(column: NumberText) -> None:
    found = filter(None, map(_WITH_UNIT.fullmatch, column.values[:_SAMPLE].to_pylist()))
    units = {own[2] or own[1] or "" for own in found}
    if len(column.values) > FEW_VALUES and 1 < len(units) <= 4:
        log.warning(
            f"Column {column.name!r} is read as categories: its numbers come in several units, "
            f"{listed(sorted(units))}. Convert them to one."
        )


def _settle_ambiguous(
    column: NumberText, fits: Array, marked: Array, delimiter: str | None
) -> None:
    """Every mark is followed by three digits, as in 2.500, and no other column settles it."""
    if not matches(column.digits, r".*[.,].*")[fits].any():
        return
    # A decimal written to three places beside bare whole numbers is what thousands look like.
    odd = matches(column.digits, r".*\.\d\d0").any() and (fits & ~marked).any()
    question = f"Column {column.name!r}: {column.example(marked)} could hold decimals or thousands."
    if odd or delimiter not in (None, ","):
        raise RfSqlError(f"{question} Name the decimal mark: --decimal . or --decimal ,")
    log.warning(f"{question} It is read with a decimal point; --decimal , changes that.")
