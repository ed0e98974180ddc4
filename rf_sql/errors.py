"""The one exception that users see, and the log that carries notices to them."""

import difflib
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral

log = logging.getLogger("rf_sql")


class RfSqlError(ValueError):
    """A request that cannot be met. The message names the cause and the remedy."""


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
