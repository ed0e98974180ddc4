"""Pieces of SQL text that several engines share: quoting, literals and long expressions."""

import re
from collections.abc import Iterable, Sequence

from rf_sql.errors import RfSqlError

Columns = dict[str, str]  # a SELECT list, as alias: expression

_NAME_PART = re.compile(r'"((?:[^"]|"")+)"|`([^`]+)`|([^.]+)')
_LONGEST_CHAIN = 32


def folded(name: str) -> str:
    """A name as DuckDB compares it: with the case of ASCII letters ignored."""
    return name.encode().lower().decode()


def split_name(name: str) -> list[str]:
    """The parts of a dotted name. A part that holds a dot comes in double quotes or backticks."""
    parts = [
        double.replace('""', '"') or back or bare for double, back, bare in _NAME_PART.findall(name)
    ]
    if not parts or "\0" in name:
        raise RfSqlError(f"{name!r} is not a name. Give one such as people or main.people.")
    return parts


def distinct_names(names: list[str]) -> list[str]:
    """Number the names that SQL, which ignores case, could not tell from an earlier one."""
    reserved, taken, found = {name.lower() for name in names}, set(), []
    numbers: dict[str, int] = {}
    for name in names:
        unique = name
        while unique.lower() in taken or (unique != name and unique.lower() in reserved):
            numbers[name] = numbers.get(name, 1) + 1
            unique = f"{name}_{numbers[name]}"
        taken.add(unique.lower())
        found.append(unique)
    return found


def doubled(text: str, quote: str) -> str:
    """Standard quoting, in which a quote is written twice."""
    return quote + text.replace(quote, quote * 2) + quote


def escaped(text: str, quote: str) -> str:
    """Quoting with backslashes. Control characters are spelt by number."""
    short = {"\n": "n", "\r": "r", "\t": "t", "\\": "\\", quote: quote}
    special = rf"[{quote}\\\x00-\x1f\x7f\u00a0]"
    return (
        quote
        + re.sub(special, lambda found: "\\" + short.get(found[0], f"u{ord(found[0]):04x}"), text)
        + quote
    )


def concatenated(text: str, function: str, also: str = "") -> str:
    """Standard quoting, with `function` spelling out by number the characters in `also`, and
    those that an editor or a terminal would change."""
    parts = re.split(f"([\0\t\n\r\u00a0{also}])", text)
    pieces = [
        f"{function}({ord(part)})" if place % 2 else doubled(part, "'")
        for place, part in enumerate(parts)
        if part or len(parts) == 1
    ]
    return pieces[0] if len(parts) == 1 else f"({'||'.join(pieces)})"


def case_of(value: str, arms: Iterable[tuple[str, object]], otherwise: str = "") -> str:
    """A CASE that compares `value` with each arm or, if `value` is empty, tests each arm."""
    whens = "".join(f" WHEN {test} THEN {result}" for test, result in arms)
    if not whens:
        return otherwise or "NULL"
    return f"CASE{value and ' '}{value}{whens}{otherwise and ' ELSE '}{otherwise} END"


def chain(terms: Sequence[str], operator: str = " + ") -> str:
    """Join terms in bracketed groups, since engines limit the depth of an expression."""
    while len(terms) > _LONGEST_CHAIN:
        terms = [f"({operator.join(group)})" for group in _groups(terms, _LONGEST_CHAIN)]
    return operator.join(terms)


def call(function: str, terms: Sequence[str]) -> str:
    """Call GREATEST or the like in groups, since engines limit the number of arguments."""
    while len(terms) > 1:
        terms = [
            f"{function}({', '.join(group)})" if len(group) > 1 else group[0]
            for group in _groups(terms, 100)
        ]
    return terms[0]


def _groups(terms: Sequence[str], size: int) -> list[Sequence[str]]:
    return [terms[start : start + size] for start in range(0, len(terms), size)]
