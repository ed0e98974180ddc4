"""Finds the columns that a model is better without, and says why."""

import re
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from rf_sql.features.identifiers import (
    IDENTIFIER,
    MANY_VALUES,
    holds_contact,
    number_identifies,
    text_identifies,
)
from rf_sql.features.inputs import InputColumn, NumberInput
from rf_sql.features.recognition import TextColumn
from rf_sql.forest.arrays import Array

_KEY_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key|index|idx|row|rowid|no|nr|num|number)\W?$|^unnamed|^column0+$)"
    r"|[a-z](Id|ID)$"
)


def text_flaw(text: TextColumn) -> str | None:
    """Why a column of categories is no use as a feature, or must not be copied into a model."""
    n_rows, n_distinct = int(text.counts.sum()), len(text.values)
    if n_distinct >= MANY_VALUES and 2 * n_distinct > n_rows:
        if pc.mean(pc.count_substring(text.values, " ")).as_py() >= 3:
            return "free text"
        if n_distinct >= 0.95 * n_rows or _KEY_NAME.search(text.name):
            return IDENTIFIER
    what = text_identifies(text)
    return what if what in (None, IDENTIFIER) else f"{IDENTIFIER} ({what})"


def without_contacts(category: InputColumn) -> InputColumn:
    """Let the odd e-mail address or telephone number among other levels count as missing."""
    found = holds_contact(category.levels)
    if not 0 < found.sum() < 0.3 * len(found):  # more than that are codes of such a shape
        return category
    kept = zip(category.levels, found, strict=True)
    return replace(category, levels=tuple(level for level, is_contact in kept if not is_contact))


def value_flaw(column: InputColumn, values: Array, is_sample: bool) -> str | None:
    """Why an input's values are no use, if they are not."""
    first = values[0]
    if first != first and np.isnan(values).all():
        return "every value is missing or too rare" if column.pooled_share else "empty"
    if first == values[-1] and (values == first).all():
        return "constant"
    if not isinstance(column, NumberInput):
        return None
    if column.name.startswith("__index_level_"):  # pandas saved its index, of a sample maybe
        return "row number"
    flaw = _key_flaw(column.name, values, is_sample)
    return flaw or (IDENTIFIER if number_identifies(column.name, values) else None)


def _key_flaw(name: str, values: Array, is_sample: bool) -> str | None:
    if not _could_count_rows(values[: 2 * MANY_VALUES]):
        return None
    if not _could_count_rows(values := values[values == values]):
        return None
    named, is_unique = _KEY_NAME.search(name), len(np.unique(values)) == len(values)
    low, high, steps = float(values.min()), float(values.max()), np.diff(values.astype(np.float64))
    # Rows without a label, a hold-out or a sample leave gaps in the count.
    counts_up = 2 * len(values) > high - low or (is_sample and high < 1e9 and (steps > 0).all())
    if (is_unique and counts_up and not 1800 < low <= high < 2200) or (
        named and (steps == 1).mean() > 0.9
    ):
        return "row number"
    is_key = (named or name.lower().endswith("id")) and is_unique and high >= len(values)
    return IDENTIFIER if is_key else None


def _could_count_rows(values: Array) -> bool:
    """Whether there are enough values, all whole, and the first of them all differ."""
    values = values[values == values]
    is_whole = bool((values == np.floor(values)).all())
    return is_whole and len(np.unique(values[:MANY_VALUES])) == MANY_VALUES
