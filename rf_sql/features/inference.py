"""Decides what each column is: a number, a category or a time."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from rf_sql.data.options import ReadOptions
from rf_sql.dialects.spelling import DEFAULT_MARKERS, Spelling
from rf_sql.errors import RfSqlError, log
from rf_sql.features.columns import Column, read_values
from rf_sql.features.date_text import as_times
from rf_sql.features.inputs import (
    BOOLEAN_LEVELS,
    BOOLEAN_PAIRS,
    BooleanInput,
    ClockInput,
    CodeInput,
    DateInput,
    InputColumn,
    NumberInput,
    TextInput,
)
from rf_sql.features.levels import common_levels
from rf_sql.features.number_text import NumberText, as_numbers, evident_decimal
from rf_sql.features.recognition import TextColumn
from rf_sql.forest.arrays import Array

_FORMS: dict[str | None, type[InputColumn]] = {
    "number": NumberInput,
    "date": DateInput,
    "zoned": DateInput,
    "clock": ClockInput,
    "duration": ClockInput,
}


class Inference:
    """Reads the columns of one table, whose text shares its conventions."""

    def __init__(
        self,
        columns: Sequence[Column],
        options: ReadOptions,
        *,
        has_markers: bool = False,
        delimiter: str | None = None,
    ) -> None:
        self.options, self._delimiter = options, delimiter
        defaults = DEFAULT_MARKERS if has_markers and options.default_na else ("",)
        self._markers = (*defaults, *options.markers)
        self._columns = [column for column in columns if column.family == "text"]
        self._texts: dict[str, NumberText] = {}

    def text_of(self, column: Column) -> NumberText:
        if column.name not in self._texts:
            self._texts[column.name] = NumberText(column.name, column.cells, self._markers)
        return self._texts[column.name]

    @cached_property
    def _decimal(self) -> str | None:
        marked = filter(_may_hold_a_mark, self._columns)
        return self.options.decimal or evident_decimal(map(self.text_of, marked))

    def input_of(
        self, column: Column, *, categorical: bool = False, lenient: bool = False
    ) -> InputColumn:
        """The input that a column of a supported type makes. It refuses any stray values.

        `lenient` takes text for numbers or dates even if only just over half of it is.
        """
        if column.family == "boolean":
            return BooleanInput(column.name, BOOLEAN_LEVELS)
        if column.family != "text":
            spelling = Spelling(tuple(dict.fromkeys([*DEFAULT_MARKERS, *self._markers])))
            zoned = column.family == "zoned"
            found = _FORMS[column.family](column.name, spelling=spelling, zoned=zoned)
        elif categorical and not _all_whole(self.text_of(column)):
            return category_of(self.text_of(column))
        else:
            text = self.text_of(column)
            is_enum = not column.sql_type.startswith("VARCHAR")
            parsed = (
                None
                if is_enum or text.gaps.all()
                else self._parsed(text, lenient or self.options.coerce)
            )
            found = parsed or category_of(text)
        if not isinstance(found, NumberInput):
            return found
        found = replace(found, sentinels=self.options.sentinels)
        return _as_codes(found, column) if categorical else found

    def _parsed(self, text: NumberText, lenient: bool) -> InputColumn | None:
        if self.options.date_format and (dated := as_times(text, self.options, lenient)):
            return dated
        found = as_numbers(text, lambda: self._decimal, self._delimiter, lenient)
        return found or (
            None if self.options.date_format else as_times(text, self.options, lenient)
        )


def _may_hold_a_mark(column: Column) -> bool:
    """A glance at Arrow's bytes, which spares a wide table of whole numbers a closer look."""
    return any(re.search(b"[.,]", chunk.buffers()[-1] or b"") for chunk in column.cells.chunks)


def _all_whole(text: TextColumn) -> bool:
    whole = np.asarray(pc.match_substring_regex(text.values, r"^-?(0|[1-9]\d{0,14})(\.0+)?$"))
    return text.share(whole) == 1


def category_of(text: TextColumn) -> InputColumn:
    if len(text.values) <= 8:
        folded = set(pc.utf8_lower(text.values).to_pylist())
        if any(folded == set(pair) for pair in BOOLEAN_PAIRS):
            return BooleanInput(text.name, BOOLEAN_LEVELS)
    values = text.values.to_numpy(zero_copy_only=False)
    kept = common_levels(values, text.counts)
    levels = tuple(values[kept])
    if len(levels) > len({level.lower() for level in levels}):
        log.warning(f"Column {text.name!r} has levels that differ only by case. They stay apart.")
    found = TextInput(text.name, levels, pooled_share=_share_left(text.counts, kept))
    return found if text.is_ascii else found.respelt(composes=True)


def _as_codes(number: InputColumn, column: Column) -> InputColumn:
    (values,) = read_values([number], [column])
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    kept = common_levels(distinct, counts)
    levels = tuple(repr(float(value)) for value in distinct[kept])
    if len(set(levels)) < len(levels) or np.abs(distinct).max(initial=0) > 2**53:
        raise RfSqlError(f"The codes in {column.name!r} are too large as numbers. Make them text.")
    return number.as_form(CodeInput, levels=levels, pooled_share=_share_left(counts, kept))


def _share_left(counts: Array, kept: Array) -> float:
    return float(1 - counts[kept].sum() / counts.sum()) if len(counts) else 0.0
