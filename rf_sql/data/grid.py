"""Finds the table in a grid of text cells: its header, and the lines that are not data."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from rf_sql.data.options import ReadOptions
from rf_sql.dialects.spelling import SPACES
from rf_sql.errors import RfSqlError, log
from rf_sql.limits import MAX_FEATURES, check_limit

HEAD_ROWS = 200
NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|\.\d+)([eE][+-]?\d+)?")
TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)

Row = Sequence[str]


class Layout(NamedTuple):
    first_row: int  # the index of the first row of data
    names: list[str]  # one for each column; empty where the header is
    title_width: int = 0  # the most cells that a title above the header fills
    quirks: tuple[str, ...] = ()


def filled(row: Row) -> list[int]:
    return [i for i, cell in enumerate(row) if cell.strip(SPACES)]


def find_layout(head: Sequence[Row], options: ReadOptions, where: str) -> Layout:
    """Locate the header among the first rows. Titles and notes above it fill few columns."""
    rows = [(i, row) for i, row in enumerate(head) if filled(row)]
    if not rows:
        raise RfSqlError(f"{where} is empty.")
    width = Counter(len(row) for _, row in reversed(rows)).most_common(1)[0][0]
    width = max(width, len(rows[0][1])) if len(rows) <= 2 else width
    check_limit(width, MAX_FEATURES + 1, f"columns in {where}", "Save fewer of them.")
    used = len({i for _, row in rows if len(row) == width for i in filled(row)})

    def spans_table(row: Row) -> bool:
        return len(filled(row)) >= used or (len(row) == width and 2 * len(filled(row)) > used)

    start, top = rows[0]
    quirks = []
    if (
        options.header
        and len(filled(top)) == len(top) == used - 1 == width - 1 > 1
        and _has_number(rows[1][1])
    ):
        rows[0] = start, (top := ["", *top])  # R writes no name above its row names
        quirks.append("row names with no header above them")
    if options.skip is None and options.header:
        start, top = next(((i, row) for i, row in rows if spans_table(row)), rows[0])
        if start > rows[0][0]:
            log.warning(
                f"{where}: skipped {start} line(s) above the header. --skip sets the number."
            )
    if not options.header:
        return Layout(start, [""] * width)
    names = [cell.strip(SPACES) for cell in top]
    names = names[: max(width, filled(top)[-1] + 1)]
    if options.skip is None and _is_data(names, [row for i, row in rows if i > start]):
        raise RfSqlError(
            f"{where}: line {start + 1} looks like data, not column names. "
            f"Pass --no-header, or --skip {start} if it is the header."
        )
    title_width = max((len(filled(row)) for i, row in rows if i < start), default=0)
    quirks += ["a title above its header"] * bool(title_width)
    return Layout(start + 1, names + [""] * (width - len(names)), title_width, tuple(quirks))


def _has_number(row: Row) -> bool:
    return any(NUMBER.fullmatch(cell.strip()) for cell in row)


def _is_data(top: Row, body: list[Row]) -> bool:
    """Whether every column of numbers has a number at its top, other than 0, 1, 2 and so on."""

    def holds_numbers(column: int) -> bool:
        cells = [row[column].strip() for row in body if column in filled(row[: column + 1])[-1:]]
        return 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in cells) > len(cells)

    numbers = [cell for cell in top if NUMBER.fullmatch(cell)]
    if len(numbers) < 2 or not body:
        return False
    if numbers[0].isdigit() and numbers == [str(int(numbers[0]) + i) for i in range(len(numbers))]:
        return False
    named = [i for i, cell in enumerate(top) if cell and not NUMBER.fullmatch(cell)]
    return sum(map(holds_numbers, named[:200])) <= len(numbers) // 4


def column_names(names: Sequence[str]) -> list[str]:
    """Name the unnamed columns as DuckDB does, so that compiled SQL finds them."""
    digits = len(str(len(names) - 1))
    return [name or f"column{i:0{digits}}" for i, name in enumerate(names)]


def is_total(last: Row, others: Sequence[Row]) -> bool:
    """Whether the last row sums the table up: it starts with "Total", and no other row does."""
    if len(others) < 2 or not (cells := filled(last)):
        return False
    column = cells[0]
    same = (column < len(row) and TOTAL.fullmatch(row[column].strip()) for row in others)
    return bool(TOTAL.fullmatch(last[column].strip())) and not any(same)


def report_dropped(where: str, *, empty: int, footer: Sequence[str], total: bool) -> None:
    if empty:
        log.warning(f"{where}: skipped {empty:,} empty row(s).")
    if footer:
        log.warning(
            f"{where}: skipped {len(footer):,} line(s) below the table: {footer[0][:60]!r}."
        )
    if total:
        log.warning(f"{where}: skipped the row of totals at the end.")
