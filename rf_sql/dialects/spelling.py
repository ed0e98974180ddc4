"""How numbers and dates are written where a column holds them as text.

The patterns that every engine runs have no backslash, which some engines read by a setting.
"""

import re
from dataclasses import dataclass

SPACES = " \t\r\n\u00a0"  # trimmed from both ends of every text value
DEFAULT_MARKERS = ("", "na", "n/a", "nan", "null", "?", "#n/a")
_SHEET_ERRORS = ("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
_DASHES = ("-", "--", ".", "\u2013", "\u2014")
# These cannot be numbers, so among numbers they can only stand for a missing one.
GAPS = (*DEFAULT_MARKERS, *_DASHES, "none", "nil", "missing", "nat", "\\n", *_SHEET_ERRORS)
# These part thousands, and so does whichever of "." and "," is not the decimal mark.
GROUP_MARKS = " '\u00a0\u202f\u2009\u2019"

PLAIN_NUMBER = "[+-]?(([0-9]+([.][0-9]*)?|[.][0-9]+)([eE][+-]?[0-9]+)?|[iI][nN][fF](inity|INITY)?)"
_ZONE = " ?(Z|UTC|[+-][0-9]{2}(:?[0-9]{2})?)"
ISO_DATE = (
    "[0-9]{4}-[0-9][0-9]?-[0-9][0-9]?([ T][0-9][0-9]?:[0-9]{2}(:[0-9]{2}([.][0-9]+)?)?"
    f" ?({_ZONE[2:]})?)?"
)
ENDS_IN_ZONE = f":[0-9]{{2}}([.][0-9]+)?{_ZONE}$"
# The start of an ISO date whose time stops at the minutes, and what follows them.
WITHOUT_SECONDS = "^([0-9-]+[ T][0-9]+:[0-9]+)($|[^0-9:])"
CLOCK = r"\d\d?:[0-5]\d(:[0-5]\d(\.\d+)?)?"
# Accounts write -5 as (5) or 5-. This is a regular expression and its replacement.
LEDGER_MINUS = r"^\( ?(.*?) ?\)$|^(.*\d)-$", r"-\1\2"
# In the same way, this makes "13 Sep" of "13th Sept", which strptime cannot read.
DATE_ENDINGS = r"(?i)(\d)(?:st|nd|rd|th)\b|(sep)t\b", r"\1\2"


@dataclass(frozen=True)
class Spelling:
    markers: tuple[str, ...] = DEFAULT_MARKERS  # these mean missing, in any case
    decimal: str = "."
    grouped: bool = False  # thousands are separated
    unit: str = ""  # a currency sign or unit, before or after the digits
    pattern: str | None = None  # a strptime format. ISO dates are always accepted too
    was_text: bool = False  # the column was text in training
    misloads: bool = False  # DuckDB's own CSV reader could give it another meaning
    coerces: bool = False  # text that cannot be read is missing, where it would be an error
    other_patterns: tuple[str, ...] = ()  # tried after `pattern`
    latest_year: int | None = None  # that a two-digit year can mean. By default it is 2068
    composes: bool = False  # a letter followed by its accent equals the accented letter

    @property
    def is_plain(self) -> bool:
        return self.decimal == "." and not (self.grouped or self.unit or self.pattern)


def number_pattern(decimal: str, grouped: bool) -> str:
    """A regular expression for numbers written with this decimal mark."""
    marks = GROUP_MARKS + ("," if decimal == "." else ".")
    lakhs = r"[1-9]\d?(,\d\d)+,\d{3}|" * (decimal == ".")  # as in India: 4,25,000
    whole = rf"({lakhs}[1-9]\d{{0,2}}([{marks}]\d{{3}})+|\d+)" if grouped else r"\d+"
    return rf"[+-]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?"


def without_unit(unit: str) -> tuple[str, str]:
    """A regular expression and its replacement, which take the unit off either end of a number.

    `kg` also stands for `KG` and `kgs.`, but a short unit in m keeps its case: mW is not MW.
    """
    stem = re.sub(r"(?i)(?<=[a-z]{2})s$", "", unit.rstrip("."))
    word = re.sub(r"[][\\.^$*+?(){}|]", r"\\\g<0>", stem) + "s?" * (len(stem) > 1) + r"\.?"
    word = word if re.fullmatch("[mM].?", stem) else f"(?i:{word})"
    gap = r"[\s\xA0\x{202F}]*"
    return rf"^([-+(]*){gap}{word}{gap}|{gap}{word}{gap}([-)]*)$", r"\1\2"
