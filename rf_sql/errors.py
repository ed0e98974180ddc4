"""The one exception that users see, and the log that carries notices to them."""

import difflib
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral

log = logging.getLogger("rf_sql")


_FLAG = re.compile(r"(?<![^\s(])--(?!fail-|append|help)([a-z][a-z-]*[a-z])\b")
_UNLIKE_THEIR_FLAGS = {"db": "con=", "no_header": "header=False", "parameter": "parameters="}
_IN_PYTHON = re.compile(r" In Python, that is [\w=, ]+\.")


class RfSqlError(ValueError):
    """A request that cannot be met. The message names the cause and the remedy.

    It is written with the command's flags, and gains a sentence that gives them as arguments.
    """

    def __init__(self, message: str) -> None:
        self.without_arguments = message = _IN_PYTHON.sub("", message)
        names = dict.fromkeys(flag.replace("-", "_") for flag in _FLAG.findall(message))
        arguments = ", ".join(_UNLIKE_THEIR_FLAGS.get(name, f"{name}=") for name in names)
        super().__init__(message + f" In Python, that is {arguments}." * bool(arguments))


def listed(names: Iterable[object], most: int = 8) -> str:
    """Quote names for a message, cutting a long list short."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice closest to a mistyped name, or else lists the choices."""
    by_folded = {choice.lower(): choice for choice in choices}
    if close := difflib.get_close_matches(name.lower(), by_folded, n=1):
        return f"Did you mean {by_folded[close[0]]!r}?"
    return f"The choices are {listed(by_folded.values())}." if by_folded else "There are none."


def check_count(name: str, value: object, least: int) -> None:
    """Refuse an argument that is neither None nor a large enough whole number."""
    if value is not None and not (isinstance(value, Integral) and int(value) >= least):
        raise RfSqlError(f"{name} must be a whole number of at least {least}, not {value!r}.")


@contextmanager
def without_repeats() -> Iterator[None]:
    """Within the block, each notice is given only the first time."""
    said: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        known = len(said)
        said.add(record.getMessage())
        return len(said) > known

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)
