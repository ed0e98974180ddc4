"""Works out the strptime formats that a piece of text could be in, from its shape.

`Fri 13 Jan 23 08:00` has a weekday, a month's name, a clock and two short numbers. Day first, those
are the day and the year, which gives `%a %d %b %y %H:%M`.
"""

import re

from rf_sql.dialects.spelling import DATE_ENDINGS

DAY_FIRST, MONTH_FIRST, YEAR_FIRST, NO_DATE = ORDERS = ("dmy", "mdy", "ymd", "")

_NAMES = {
    "%B": "january february march april may june july august september october november december",
    "%A": "monday tuesday wednesday thursday friday saturday sunday",
}
_WORDS = {
    **{name: code for code, names in _NAMES.items() for name in names.split()},
    **{name[:3]: code.lower() for code, names in _NAMES.items() for name in names.split()},
}
_FILLERS = ("t", "z", "utc", "gmt", "at", "of")
_CLOCK = re.compile(
    r"(?<!\d)\d\d?(?::(?P<M>\d\d)(?::(?P<S>\d\d)(?P<f>[.,]\d{1,6})?)?(?!:?\d)|(?= ?[AP]M\b))"
    r"(?P<p> ?[AP]M\b)?(?P<z> ?[+-]\d\d:?\d\d(?!\d))?",
    re.IGNORECASE,
)
_SHORT = "\0"  # stands for a number of one or two digits, whose meaning depends on the order
_COMPACT = {r"\d{8}([ T_])\d{6}(Z?)": r"%Y%m%d\1%H%M%S\2", r"\d{8}([ T])(?=%)": r"%Y%m%d\1"}
_IN_DIGITS = re.compile(r"(%Y|\0)([/.-]|年)\0(\2|月)(%Y|\0)")
_MONTH_OF_A_YEAR = re.compile(r"(19|20)\d\d[/-]\d\d|\d\d?/(19|20)\d\d|\d\d-(19|20)\d\d")


def patterns_of(text: str) -> dict[str, str]:
    """The format for each order of day, month and year that the text could be in."""
    if len(text) > 60 or re.search("[%\0]", text):
        return {}
    if re.fullmatch(r"\d\d\.\d\d\.\d\d", text):
        return {NO_DATE: "%H.%M.%S"} | _by_order("\0.\0.\0")
    if re.fullmatch(r"\d\d?[.-]\d\d?[.-]\d\d?", text) and len(text) < 8:
        return {}  # 1.2.10 is a version, where 01.02.10 is a date
    shape = _CLOCK.sub(_clock_pattern, re.sub(*DATE_ENDINGS, text), count=1)
    for compact, pattern in _COMPACT.items():
        shape = re.sub(f"^{compact}", pattern, shape)
    shape = re.sub(r"%.|[A-Za-z]+|\d+", _part, shape)
    if "?" in shape:
        return {}
    if not re.search("%[YbB]|\0", shape):
        return {NO_DATE: shape} if "%p" in shape else {}
    is_named = re.search("%[bBm]", shape)
    if not (is_named or _IN_DIGITS.search(shape) or _MONTH_OF_A_YEAR.fullmatch(text)):
        return {}
    return _by_order(shape)


def _clock_pattern(clock: re.Match[str]) -> str:
    def part(name: str, before: str) -> str:
        return f"{before}%{name}" if clock[name] else ""

    def space(name: str) -> str:
        return " " * (clock[name] or "").startswith(" ")

    hour = "%I" if clock["p"] else "%H"
    rest = {"M": ":", "S": ":", "f": (clock["f"] or ".")[0], "p": space("p"), "z": space("z")}
    return hour + "".join(part(name, before) for name, before in rest.items())


def _part(found: re.Match[str]) -> str:
    word = found[0]
    if word.isdigit():
        return {1: _SHORT, 2: _SHORT, 4: "%Y"}.get(len(word), "?")
    return word if word[0] == "%" or word.lower() in _FILLERS else _WORDS.get(word.lower(), "?")


def _by_order(shape: str) -> dict[str, str]:
    """Give the short numbers the parts that are still lacking, in each order in turn."""
    known = "y" * ("%Y" in shape) + "m" * bool(re.search("%[bBm]", shape)) + "d" * ("%d" in shape)
    if shape.count("%Y") > 1 or shape.lower().count("%b") > 1:
        return {}
    if shape.count(_SHORT) + len(known) == 2 and "%H" not in shape:
        if "y" not in known and shape.startswith(_SHORT):
            return {}  # 19-Dec is a day of some year
        known += "d"
    if shape.count(_SHORT) + len(known) != 3:
        return {}
    found = {}
    for order in ORDERS[:3]:
        parts = YEAR_FIRST if shape.startswith("%Y") else order
        pattern = shape
        for part in (own for own in parts if own not in known):
            pattern = pattern.replace(_SHORT, f"%{part}", 1)
        found[order] = pattern
    return found
