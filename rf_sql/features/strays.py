"""Finds the values that do not fit their column, and refuses them or makes them missing."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from rf_sql.data.source import Source
from rf_sql.dialects.spelling import SPACES
from rf_sql.errors import RfSqlError, log
from rf_sql.features.columns import Column, read_values
from rf_sql.features.inputs import CATEGORY, NUMBER, CodeInput, InputColumn, NumberInput
from rf_sql.features.label import Label
from rf_sql.features.recognition import FEW_VALUES, TextColumn, is_among
from rf_sql.forest.arrays import Array

_EXAMPLES = 3
_MOST_COLUMNS = 50


class Strays(NamedTuple):
    reader: InputColumn
    column: Column
    rows: Array

    @property
    def is_expected(self) -> bool:
        """Whether the model coerces these. A column of little else has changed its spelling."""
        is_most = len(self.rows) > max(len(self.column.cells) / 2, FEW_VALUES)
        return self.reader.spelling.coerces and not is_most

    def describe(self, source: Source) -> str:
        cells = self.column.cells.take(self.rows[:1000]).to_pylist()
        examples = ", ".join(
            f"{cell[:40]!r}{source.place_of(int(self.rows[cells.index(cell)]))}"
            for cell in list(dict.fromkeys(cells))[:_EXAMPLES]
        )
        what = "numbers" if self.reader.kind == NUMBER else "dates or times"
        return (
            f"Column {self.column.name!r} holds {what}, but {len(self.rows):,} of "
            f"{len(self.column.cells):,} values are not: {examples}."
        )


def may_have_strays(reader: InputColumn, column: Column) -> bool:
    return reader.kind != CATEGORY and column.family == "text"


def with_gaps(reader: InputColumn, column: Column) -> InputColumn:
    """The reader, knowing any further signs for a missing number, such as `-`, in these rows."""
    if not may_have_strays(reader, column):
        return reader
    found = TextColumn(column.name, column.cells, reader.spelling.markers)
    return reader.respelt(markers=found.spelling.markers)


def find_strays(inputs: Sequence[InputColumn], columns: Sequence[Column]) -> list[Strays]:
    pairs = [pair for pair in zip(inputs, columns, strict=True) if may_have_strays(*pair)]
    lenient = [replace(own, sentinels=()).respelt(coerces=True) for own, _ in pairs]
    if not any(own.spelling.coerces for own, _ in pairs):
        with suppress(RfSqlError):  # which is much the quickest way to find that there are none
            read_values([own for own, _ in pairs], [column for _, column in pairs])
            return []
    found = []
    for (own, column), values in zip(
        pairs, read_values(lenient, [c for _, c in pairs]), strict=True
    ):
        if len(unread := np.flatnonzero(np.isnan(values))):
            texts = pc.utf8_trim(column.cells.take(unread), SPACES)
            if len(rows := unread[~is_among(texts, own.spelling.markers)]):
                found.append(Strays(own, column, rows))
    return found


def past_strays(label: Label, column: Column) -> tuple[Label, list[Strays]]:
    """The label, made to read past its strays, and those strays for `read_fitting` to judge."""
    is_coded = isinstance(label.column, CodeInput)
    found = find_strays([label.column.as_form(NumberInput) if is_coded else label.column], [column])
    return replace(label, column=label.column.respelt(coerces=True)) if found else label, found


def read_fitting(
    inputs: Sequence[InputColumn],
    columns: Sequence[Column],
    source: Source,
    *,
    earlier: Sequence[Strays] = (),
    advice: str = "",
) -> tuple[list[InputColumn], list[Array]]:
    """Read a source's columns. One message covers the strays in all of them, and `earlier` ones.

    With the option `coerce`, the inputs that have strays come back changed to make them missing.
    """
    try:
        values = read_values(inputs, columns)
    except RfSqlError:
        if not (found := find_strays(inputs, columns)):
            raise
        values = []
    else:
        lenient = [place for place, own in enumerate(inputs) if own.spelling.coerces]
        found = find_strays([inputs[i] for i in lenient], [columns[i] for i in lenient])
    report_strays([*earlier, *found], source, advice)
    names = {own.reader.name for own in found}
    inputs = [own.respelt(coerces=True) if own.name in names else own for own in inputs]
    return inputs, values or read_values(inputs, columns)


def report_strays(found: Sequence[Strays], source: Source, advice: str = "") -> None:
    refused = [own for own in found if not (source.options.coerce or own.is_expected)]
    if any(2 * len(own.rows) > len(own.column.cells) for own in refused):
        advice += " If they are only spelt in another way, pass --decimal or --date-format."
    if refused:
        raise RfSqlError(
            f"Some values in {source.title} do not fit their column.\n{_listed(refused, source)}\n"
            "Mend them, or pass --coerce to make them missing in these columns "
            f"alone.{advice}"
        )
    for own in found[:_MOST_COLUMNS]:
        log.warning(f"{own.describe(source)} They count as missing.")
    if rest := found[_MOST_COLUMNS:]:
        log.warning(f"So do {sum(len(own.rows) for own in rest):,} values in other columns.")


def _listed(found: Sequence[Strays], source: Source) -> str:
    lines = [f"  {own.describe(source)}" for own in found[:_MOST_COLUMNS]]
    more = [f"  And {len(found) - _MOST_COLUMNS:,} more columns."] * (len(found) > _MOST_COLUMNS)
    return "\n".join(lines + more)
