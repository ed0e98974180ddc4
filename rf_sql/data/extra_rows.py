"""Finds the rows inside a table that are not data: units, and the header of a pasted export."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rf_sql.data.grid import HEAD_ROWS, NUMBER, TOTAL, Layout, Row, filled
from rf_sql.dialects.spelling import GAPS, SPACES
from rf_sql.errors import RfSqlError, log

_MOST_TITLE_LINES = 10
_LONGEST_UNIT = 20
_JUDGED_COLUMNS = 200


def extra_rows(table: pa.Table, layout: Layout, where: str) -> tuple[list[int], tuple[str, ...]]:
    """The indexes of such rows in a table of text, and what was odd about the file."""
    found, quirks = set(), list(layout.quirks)
    headers = _repeated_headers(table, layout.names, where)
    for place in headers:
        above = range(place - 1, max(place - _MOST_TITLE_LINES, 0) - 1, -1)
        found |= {place, *takewhile(lambda row: _is_title(_row(table, row), layout), above)}
    if headers:
        quirks.append("a repeated header")
        log.warning(
            f"{where}: skipped {len(headers):,} repeat(s) of the header, and "
            f"{len(found) - len(headers):,} row(s) of titles or totals above them."
        )
    if any(layout.names) and len(table) > 1 and 0 not in found and _starts_with_units(table):
        units = _row(table, 0)
        below = (place + 1 for place in headers if place + 1 < len(table))
        found |= {0, *(place for place in below if _row(table, place) == units)}
        quirks.append("a row of units")
        shown = ", ".join(filter(None, units))[:60]
        log.warning(f"{where}: skipped the row of units under the header: {shown!r}.")
    return sorted(found), tuple(quirks)


def _row(table: pa.Table, place: int) -> list[str]:
    return [(column[place].as_py() or "").strip(SPACES + "\ufeff") for column in table.columns]


def _repeated_headers(table: pa.Table, names: Sequence[str], where: str) -> list[int]:
    named = [place for place, name in enumerate(names) if name]
    if len(named) < 2 or all(NUMBER.fullmatch(names[place]) for place in named):
        return []
    folded = pa.array([name.lower() for name in names if name])
    rows, n_fewest = np.arange(len(table)), len(table)
    for turn, place in enumerate(named):
        cells = table.column(place).take(rows) if turn else table.column(place)
        is_name = pc.is_in(pc.utf8_lower(pc.utf8_trim(cells, SPACES + "\ufeff")), folded)
        if not len(rows := rows[np.asarray(is_name)]):
            return []
    # In a table of baskets, the column "milk" holds "milk" in many rows that are no header.
    for place in named[:_JUDGED_COLUMNS]:
        n_fewest = min(n_fewest, pc.sum(pc.equal(table.column(place), names[place])).as_py() or 0)
    if n_fewest > len(rows) or 2 * len(rows) > len(table):
        return []
    for row in rows.tolist():
        again = [cell.lower() for place, cell in enumerate(_row(table, row)) if names[place]]
        if again != folded.to_pylist():
            if set(again) != set(folded.to_pylist()):
                return []
            raise RfSqlError(
                f"{where}: the header is repeated with its columns in another order. Save each "
                "part as a file of its own, and name them all with a glob such as 'part*.csv'."
            )
    return list(map(int, rows))


def _is_title(row: Row, layout: Layout) -> bool:
    cells = [row[place] for place in filled(row)]
    if not cells or TOTAL.fullmatch(cells[0]):
        return True
    is_sparse = len(cells) <= max(layout.title_width, 1) and len(row) > 2 * len(cells) - (
        layout.title_width > 0
    )
    return is_sparse and not NUMBER.fullmatch(cells[0])


def _starts_with_units(table: pa.Table) -> bool:
    """Whether the first row has short words, and no number, above the columns of numbers.

    Above the other columns it must be empty, or hold something that they do not hold again.
    """
    n_units, n_dashes, has_words = 0, 0, False
    for column in table.columns[:_JUDGED_COLUMNS]:
        top, *rest = ((own or "").strip(SPACES) for own in column[:HEAD_ROWS].to_pylist())
        rest = [own for own in rest if own.lower() not in GAPS]
        is_numbers = 2 * sum(bool(NUMBER.fullmatch(own)) for own in rest) > len(rest)
        if top in ("", "-"):  # a dash says that the column has no unit
            n_dashes += is_numbers and top == "-"
        elif (
            rest.count(top) > len(rest) // 20  # a pasted export may repeat it
            or re.match(r"\W{0,2}\d(?!/[a-z])", top)
            or len(top) > _LONGEST_UNIT
            or top.lower() in (*GAPS, "unknown")
        ):
            return False
        else:
            n_units, has_words = n_units + is_numbers, has_words or not is_numbers
    is_bare = not has_words and table.num_columns > n_units + n_dashes > 0
    return n_units > 1 or (is_bare and (n_units > 0 or n_dashes > 1))


def without_rows(table: pa.Table, places: Sequence[int]) -> pa.Table:
    """In slices, since a large table lies on disk and a filter would copy it into memory."""
    bounds = zip([-1, *places], [*places, len(table)], strict=True)
    return pa.concat_tables(table.slice(last + 1, end - last - 1) for last, end in bounds)


def before_removal(index: Any, removed: Any) -> Any:
    """Where an item lay before others were removed. With 1 and 2 removed, item 1 lay at 3."""
    return index + np.searchsorted(np.asarray(removed) - np.arange(len(removed)), index, "right")
