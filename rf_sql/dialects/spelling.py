"""How numbers and dates are written where a column holds them as text.

The patterns that every engine runs have no backslash, which some engines read by a setting.
"""

from dataclasses import dataclass

SPACES = " \t\r\n\u00a0"  # trimmed from both ends of every text value
DEFAULT_MARKERS = ("", "na", "n/a", "nan", "null", "?", "#n/a")
GROUP_MARKS = " '\u00a0\u202f"  # besides whichever of "." and "," is not the decimal mark

PLAIN_NUMBER = "[+-]?(([0-9]+([.][0-9]*)?|[.][0-9]+)([eE][+-]?[0-9]+)?|[iI][nN][fF](inity|INITY)?)"
_ZONE = " ?(Z|UTC|[+-][0-9]{2}(:?[0-9]{2})?)"
ISO_DATE = (
    "[0-9]{4}-[0-9][0-9]?-[0-9][0-9]?([ T][0-9][0-9]?:[0-9]{2}(:[0-9]{2}([.][0-9]+)?)?"
    f" ?({_ZONE[2:]})?)?"
)
ENDS_IN_ZONE = f":[0-9]{{2}}([.][0-9]+)?{_ZONE}$"
# The start of an ISO date whose time stops at the minutes, and what follows them.
WITHOUT_SECONDS = "^([0-9-]+[ T][0-9]+:[0-9]+)($|[^0-9:])"
CLOCK = r"\d\d?:\d\d(:\d\d(\.\d+)?)?"
# Accounts write -5 as (5) or 5-. This is a regular expression and its replacement.
LEDGER_MINUS = r"^\( ?(.*?) ?\)$|^(.*\d)-$", r"-\1\2"


@dataclass(frozen=True)
class Spelling:
    markers: tuple[str, ...] = DEFAULT_MARKERS  # these mean missing, in any case
    decimal: str = "."
    grouped: bool = False  # thousands are separated
    unit: str = ""  # a currency sign or unit, before or after the digits
    pattern: str | None = None  # a strptime format. ISO dates are always accepted too
    was_text: bool = False  # the column was text in training
    misloads: bool = False  # DuckDB's own CSV reader could give it another meaning

    @property
    def is_plain(self) -> bool:
        return self.decimal == "." and not (self.grouped or self.unit or self.pattern)


def number_pattern(decimal: str, grouped: bool) -> str:
    """A regular expression for numbers written with this decimal mark."""
    marks = GROUP_MARKS + ("," if decimal == "." else ".")
    whole = rf"([1-9]\d{{0,2}}([{marks}]\d{{3}})+|\d+)" if grouped else r"\d+"
    return rf"[+-]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?"
