"""Reads one sheet of a spreadsheet workbook."""

import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from rf_sql.data import grid
from rf_sql.data.extra_rows import extra_rows
from rf_sql.data.options import ReadOptions
from rf_sql.data.source import Sheet
from rf_sql.errors import RfSqlError, log, suggestion


def read_workbook(path: Path, options: ReadOptions) -> Sheet:
    where = repr(str(path))
    cells = _sheet(path, options.sheet)[options.skip or 0 :]
    texts = [[_text(cell) for cell in row] for row in cells]
    layout = grid.find_layout(texts[: grid.HEAD_ROWS], options, where)
    rows = [i for i in range(layout.first_row, len(cells)) if grid.filled(texts[i])]
    empty = len(cells) - layout.first_row - len(rows)
    total = bool(rows) and grid.is_total(texts[rows[-1]], [texts[i] for i in rows[:-1]])
    grid.report_dropped(where, empty=empty, footer=(), total=total)
    rows = rows[: len(rows) - total]
    as_text = [
        pa.array([texts[row][i] for row in rows], pa.string()) for i in range(len(layout.names))
    ]
    extra, quirks = extra_rows(pa.table(as_text, names=layout.names), layout, where)
    rows = np.delete(rows, extra).tolist()
    columns = [
        (name, _column([cells[row][i] for row in rows]))
        for i, name in enumerate(grid.column_names(layout.names))
        if layout.names[i] or any(texts[row][i] for row in rows)
    ]
    table = pa.table([column for _, column in columns], names=[name for name, _ in columns])
    return Sheet(table, lambda row: rows[row] + (options.skip or 0) + 1, quirks)


def _sheet(path: Path, name: str | None) -> list[list[Any]]:
    try:
        with CalamineWorkbook.from_path(path) as book:
            if name is not None and name not in book.sheet_names:
                hint = suggestion(name, book.sheet_names)
                raise RfSqlError(f"{str(path)!r} has no sheet {name!r}. {hint}")
            sheets = [
                book.get_sheet_by_name(one, load_merged_cells=False)
                for one in ([name] if name else book.sheet_names)
            ]
    except CalamineError as error:
        raise RfSqlError(f"Cannot read {str(path)!r} as a workbook: {error}.") from error
    sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    if sum(other.height > 0 for other in sheets) > 1:
        log.warning(
            f"{str(path)!r}: read the largest sheet, {sheet.name!r}. --sheet picks another."
        )
    return sheet.to_python(skip_empty_area=False) if sheet.height else []


def _whole(cell: Any) -> Any:
    """A spreadsheet stores every number as a double."""
    return (
        int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53 else cell
    )


def _text(cell: Any) -> str:
    return str(_whole(cell))


def _column(cells: list[Any]) -> pa.Array:
    """The cells in their own type if they share one, and otherwise as text."""
    values = [None if cell == "" else _whole(cell) for cell in cells]
    types = {type(value) for value in values if value is not None}
    if types == {datetime.date, datetime.datetime}:
        return pa.array([value and datetime.datetime.fromisoformat(str(value)) for value in values])
    if len(types) == 1 or types == {int, float}:
        return pa.array(values)
    return pa.array([None if value is None else str(value) for value in values], pa.string())
