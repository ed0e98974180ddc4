"""Decides what each column is: a number, a category, a time, or nothing to learn from."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from rf_sql.data.options import ReadOptions
from rf_sql.errors import RfSqlError, log
from rf_sql.features.columns import Column, evaluate
from rf_sql.features.feature import (
    BOOLEAN_LEVELS,
    BOOLEAN_PAIRS,
    DEFAULT_MARKERS,
    Feature,
    Spelling,
)
from rf_sql.features.levels import common_levels
from rf_sql.features.spelling import TextColumn, as_numbers, as_times, evident_decimal
from rf_sql.forest.arrays import Array

_FORMS = {
    "number": "number",
    "date": "date",
    "zoned": "date",
    "clock": "clock",
    "duration": "clock",
}
_FEWEST_FOR_IDENTIFIER = 20
_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key|index|idx|row|rowid|no|nr|num|number)\W?$|^unnamed|^column0+$)"
    r"|[a-z](Id|ID)$"
)


class Inference:
    """Reads the columns of one table, whose text shares its conventions."""

    def __init__(
        self,
        columns: Sequence[Column],
        options: ReadOptions,
        *,
        written_by_hand: bool = False,
        delimiter: str | None = None,
    ) -> None:
        self._options, self._delimiter = options, delimiter
        given = [marker.strip().lower() for marker in options.na]
        defaults = DEFAULT_MARKERS if written_by_hand and options.default_na else ("",)
        self._markers = (*defaults, *given)
        self._sentinels = sentinels_among(given)
        self.texts = {
            column.name: TextColumn(column.name, column.cells, self._markers)
            for column in columns
            if column.family == "text"
        }
        self._decimal = options.decimal or evident_decimal(self.texts.values())

    def feature(self, column: Column, *, categorical: bool = False) -> Feature:
        """The feature that a column of a supported type makes."""
        if column.family == "boolean":
            return Feature(column.name, "boolean", BOOLEAN_LEVELS)
        if column.family != "text":
            markers = tuple(dict.fromkeys([*DEFAULT_MARKERS, *self._markers]))
            feature = Feature(column.name, _FORMS[column.family or ""], spelling=Spelling(markers))
        elif categorical and not _all_whole(self.texts[column.name]):
            return category_of(self.texts[column.name])
        else:
            text = self.texts[column.name]
            is_enum = column.sql_type != "VARCHAR"
            parsed = None if is_enum or text.gaps.all() else self._parsed(text)
            feature = parsed or category_of(text)
        if feature.form != "number":
            return feature
        feature = replace(feature, sentinels=self._sentinels)
        return _as_codes(feature, column) if categorical else feature

    def _parsed(self, text: TextColumn) -> Feature | None:
        if self._options.date_format and (dated := as_times(text, self._options)):
            return dated
        return as_numbers(text, self._decimal, self._delimiter) or as_times(text, self._options)


def sentinels_among(markers: Collection[str]) -> tuple[float, ...]:
    numbers = (marker for marker in markers if re.fullmatch(r"[+-]?\d+([.,]\d+)?", marker))
    return tuple(float(number.replace(",", ".")) for number in numbers)


def _all_whole(text: TextColumn) -> bool:
    whole = np.asarray(pc.match_substring_regex(text.values, r"^-?(0|[1-9]\d{0,14})(\.0+)?$"))
    return text.share(whole) == 1


def category_of(text: TextColumn) -> Feature:
    if len(text.values) <= 8:
        folded = set(pc.utf8_lower(text.values).to_pylist())
        if any(folded == set(pair) for pair in BOOLEAN_PAIRS):
            return Feature(text.name, "boolean", BOOLEAN_LEVELS)
    values = text.values.to_numpy(zero_copy_only=False)
    kept = common_levels(values, text.counts)
    levels = tuple(values[kept])
    if len(levels) > len({level.lower() for level in levels}):
        log.warning(f"Column {text.name!r} has levels that differ only by case. They stay apart.")
    return Feature(text.name, "text", levels, pooled_share=_share_left(text.counts, kept))


def _as_codes(feature: Feature, column: Column) -> Feature:
    (values,) = evaluate([feature], [column])
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    kept = common_levels(distinct, counts)
    levels = tuple(repr(float(value)) for value in distinct[kept])
    if len(set(levels)) < len(levels) or np.abs(distinct).max(initial=0) > 2**53:
        raise RfSqlError(f"The codes in {column.name!r} are too large as numbers. Make them text.")
    return replace(feature, form="code", levels=levels, pooled_share=_share_left(counts, kept))


def _share_left(counts: Array, kept: Array) -> float:
    return float(1 - counts[kept].sum() / counts.sum()) if len(counts) else 0.0


def text_flaw(text: TextColumn) -> str | None:
    """Why a column of categories is no use as a feature, if it is not."""
    n_rows, n_distinct = int(text.counts.sum()), len(text.values)
    if n_distinct < _FEWEST_FOR_IDENTIFIER or 2 * n_distinct <= n_rows:
        return None
    if pc.mean(pc.count_substring(text.values, " ")).as_py() >= 3:
        return "free text"
    unique = n_distinct >= 0.95 * n_rows
    return "identifier" if unique or _IDENTIFIER_NAME.search(text.name) else None


def value_flaw(feature: Feature, values: Array, is_sample: bool) -> str | None:
    """Why a feature's values are no use, if they are not."""
    first = values[0]
    if first != first and np.isnan(values).all():
        return "every value is missing or too rare" if feature.pooled_share else "empty"
    if first == values[-1] and (values == first).all():
        return "constant"
    if feature.form != "number" or not _could_count_rows(values[: 2 * _FEWEST_FOR_IDENTIFIER]):
        return None
    if not _could_count_rows(values := values[values == values]):
        return None
    named, is_unique = _IDENTIFIER_NAME.search(feature.name), len(np.unique(values)) == len(values)
    low, high, steps = float(values.min()), float(values.max()), np.diff(values.astype(np.float64))
    # Rows without a label, a hold-out or a sample leave gaps in the count.
    counts_up = 2 * len(values) > high - low or (is_sample and high < 1e9 and (steps > 0).all())
    if (is_unique and counts_up and not 1800 < low <= high < 2200) or (
        named and (steps == 1).mean() > 0.9
    ):
        return "row number"
    is_key = (named or feature.name.lower().endswith("id")) and is_unique and high >= len(values)
    return "identifier" if is_key else None


def _could_count_rows(values: Array) -> bool:
    """Whether there are enough values, all whole, and the first of them all differ."""
    values = values[values == values]
    is_whole = bool((values == np.floor(values)).all())
    return is_whole and len(np.unique(values[:_FEWEST_FOR_IDENTIFIER])) == _FEWEST_FOR_IDENTIFIER
