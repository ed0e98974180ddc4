"""Writes to the terminal. Whatever users' text holds, it is shown and never acted on."""

import json
import logging
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import click

from rf_sql.files import write_text

_WIDEST_CELL = 60
_QUIET_SECONDS = 0.7


def printable(text: str, keep: str = "") -> str:
    return "".join(c if c.isprintable() or c in keep else repr(c)[1:-1] for c in text)


def say(text: str = "") -> None:
    click.echo(printable(text))


def tell(text: str) -> None:
    """A message, as opposed to a result."""
    click.echo(printable(text), err=True)


class NoticeHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(record.getMessage())


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def print_sql(sql: str, output: str | None) -> None:
    """The exact text for a file or a pipe. A terminal is shown control characters as escapes."""
    if output:
        write_text(output, sql)
    else:
        shown = printable(sql, keep="\n\t\u00a0") if sys.stdout.isatty() else sql
        click.echo(shown, nl=False, color=True)


def _fits_four_places(value: float) -> bool:
    return abs(value) < 1e4 and (abs(value) >= 0.001 or value == round(value, 4))


def cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.4f}" if _fits_four_places(value) else f"{value:.5g}"
    text = "" if value is None else printable(str(value))
    return text if len(text) <= _WIDEST_CELL else text[: _WIDEST_CELL - 3] + "..."


def print_table(header: Sequence[Any], rows: Sequence[Sequence[Any]]) -> None:
    """Aligned columns: numbers to the right, and the rest to the left."""
    lines = [list(map(cell, row)) for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    numeric = [any(isinstance(row[i], int | float) for row in rows) for i in range(len(header))]
    for line in lines:
        padded = (
            text.rjust(width) if right else text.ljust(width)
            for text, width, right in zip(line, widths, numeric, strict=True)
        )
        click.echo("  " + "  ".join(padded).rstrip())


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """A callback that shows a bar on standard error, once the work has proved to be long."""
    started, bars = time.monotonic(), list[Any]()
    with ExitStack() as stack:

        def update(done: int, total: int) -> None:
            if not bars and time.monotonic() - started > _QUIET_SECONDS and sys.stderr.isatty():
                bars.append(
                    stack.enter_context(click.progressbar(length=100, label=label, file=sys.stderr))
                )
            for bar in bars:
                bar.update(100 * done // total - bar.pos)

        yield update
