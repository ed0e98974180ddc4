"""Decides what each column is: a number, a category or a time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from rf_sql.data.options import ReadOptions
from rf_sql.dialects.spelling import DEFAULT_MARKERS, Spelling
from rf_sql.errors import RfSqlError, log
from rf_sql.features.columns import Column, read_values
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
from rf_sql.features.recognition import TextColumn, as_numbers, as_times, evident_decimal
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
        self._options, self._delimiter = options, delimiter
        defaults = DEFAULT_MARKERS if has_markers and options.default_na else ("",)
        self._markers = (*defaults, *options.markers)
        self.texts = {
            column.name: TextColumn(column.name, column.cells, self._markers)
            for column in columns
            if column.family == "text"
        }
        self._decimal = options.decimal or evident_decimal(self.texts.values())

    def input_of(self, column: Column, *, categorical: bool = False) -> InputColumn:
        """The input that a column of a supported type makes."""
        if column.family == "boolean":
            return BooleanInput(column.name, BOOLEAN_LEVELS)
        if column.family != "text":
            spelling = Spelling(tuple(dict.fromkeys([*DEFAULT_MARKERS, *self._markers])))
            zoned = column.family == "zoned"
            found = _FORMS[column.family](column.name, spelling=spelling, zoned=zoned)
        elif categorical and not _all_whole(self.texts[column.name]):
            return category_of(self.texts[column.name])
        else:
            text = self.texts[column.name]
            is_enum = not column.sql_type.startswith("VARCHAR")
            parsed = None if is_enum or text.gaps.all() else self._parsed(text)
            found = parsed or category_of(text)
        if not isinstance(found, NumberInput):
            return found
        found = replace(found, sentinels=self._options.sentinels)
        return _as_codes(found, column) if categorical else found

    def _parsed(self, text: TextColumn) -> InputColumn | None:
        if self._options.date_format and (dated := as_times(text, self._options)):
            return dated
        return as_numbers(text, self._decimal, self._delimiter) or as_times(text, self._options)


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
    return TextInput(text.name, levels, pooled_share=_share_left(text.counts, kept))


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
