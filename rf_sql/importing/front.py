"""All that stands between the raw columns and a foreign model's trees, as something to run."""

import copy
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import sklearn

from rf_sql.errors import RfSqlError
from rf_sql.features.inputs import (
    BOOLEAN_LEVELS,
    BooleanInput,
    CodeInput,
    InputColumn,
    NumberInput,
    TextInput,
)
from rf_sql.forest.arrays import Array
from rf_sql.importing.foreign import Foreign
from rf_sql.importing.steps import ENCODED, Traced, Tracer


class Front:
    """It takes the values of inputs: a number, or a level's place with the next for an unseen one.

    `names` are those of the raw columns in `fit`, and `titles` what the model will call them.
    """

    def __init__(
        self, steps: list[Any], foreign: Foreign, names: Sequence[str] | None, titles: Sequence[str]
    ) -> None:
        self._steps, self._encoder = copy.deepcopy((steps, foreign.encoder))
        self._foreign, self._names, self._width = foreign, names, len(titles)
        tracer = Tracer()
        columns = list(map(Traced, range(self._width)))
        for step in (*self._steps, self._encoder):
            columns = tracer.trace(step, columns)
        listed: dict[int, set[int]] = {}
        for tree in foreign.trees:
            for node, split in tree.listed.items():
                listed.setdefault(int(tree.column[node]), set()).update(split.codes.tolist())
        for place, levels in (
            {i: sorted(own) for i, own in listed.items()} | {**foreign.categories}
        ).items():
            columns[place] = tracer.add_levels(columns[place], levels)
        self.columns, self._levels = columns, {i: list(own) for i, own in tracer.levels.items()}
        self._missing = tracer.missing | {**foreign.fills}
        for own in columns:
            if own.source in self._levels and own.state != ENCODED:
                raise RfSqlError(
                    f"Cannot import {titles[own.source]!r}, which is used both as a category and "
                    "as a number. Give the table a copy of it for one of them."
                )
        sources = sorted({own.source for own in columns})
        self.inputs = {source: self._input(source, titles[source]) for source in sources}
        for place, text in foreign.texts.items():  # these keep our own way of matching levels
            source = columns[place].source
            if source in tracer.filled or self._levels[source] != list(text.levels):
                raise RfSqlError(
                    f"Cannot import {titles[source]!r}, which reaches our estimator as text and "
                    "also goes through another step. Pass it through alone: it needs no other."
                )
            self.inputs[source] = replace(text, name=titles[source])

    def _input(self, source: int, name: str) -> InputColumn:
        if (levels := self._levels.get(source)) is None:
            marker = None if source in self._foreign.fills else self._missing.get(source)
            return NumberInput(name, sentinels=() if marker is None else (float(marker),))
        if levels and all(isinstance(own, bool) for own in levels):
            self._levels[source] = [False, True]
            return BooleanInput(name, BOOLEAN_LEVELS)
        if all(isinstance(own, str) for own in levels):
            if isinstance(marker := self._missing.get(source), str) and marker not in levels:
                levels.append(marker)
            return TextInput(name, tuple(levels), is_verbatim=True).respelt(markers=())
        # An imputer may have added a word to a column of numbers or booleans.
        numbers = [own for own in levels if isinstance(own, int | float)]
        if len(numbers) < len(levels) - 1 or len(set(map(float, numbers))) < max(len(numbers), 1):
            raise RfSqlError(
                f"Cannot import the categories of {name!r}. Make them all text, or all numbers."
            )
        self._levels[source] = numbers
        return CodeInput(name, tuple(repr(float(own)) for own in numbers), is_verbatim=True)

    def encode(self, values: Mapping[int, Array]) -> tuple[Array, bool]:
        """The matrix that the trees receive, and whether the library would get it as sparse."""
        with _lenient():
            found = self._transformed(values)
            found = found if self._encoder is None else self._encoder.transform(found)
        if is_sparse := hasattr(found, "toarray"):
            found = found.toarray()
        if self._foreign.categories:
            found = np.array(found, object)
            for place, levels in self._foreign.categories.items():
                codes = {level: code for code, level in enumerate(levels)}
                found[:, place] = [codes.get(own, np.nan) for own in found[:, place]]
        return np.asarray(found, np.float64), is_sparse

    def predict(self, values: Mapping[int, Array]) -> Array:
        """What the original model gives."""
        foreign = self._foreign
        assert foreign.predict
        with _lenient():
            found = self._transformed(values)
            if hasattr(found, "toarray") and not foreign.sparse_zero_is_missing:
                found = found.toarray()
            if foreign.categories:
                pandas = _pandas()
                found = pandas.DataFrame(np.asarray(found), columns=foreign.names)
                kinds = {i: pandas.CategoricalDtype(own) for i, own in foreign.categories.items()}
                found = found.astype({name: kinds.get(i, float) for i, name in enumerate(found)})
            return np.asarray(foreign.predict(found), np.float64)

    def _transformed(self, values: Mapping[int, Array]) -> Any:
        """Raw columns that are not given hold their first level, or 0."""
        zeros = np.zeros(len(next(iter(values.values()))))
        columns = [self._raw(source, values.get(source, zeros)) for source in range(self._width)]
        if self._names is None or not (self._steps or self._encoder):
            rows = np.stack(columns, axis=1)
        else:
            rows = _pandas().DataFrame(
                {
                    name: _pandas().Series(own, dtype=own.dtype)
                    for name, own in zip(self._names, columns, strict=True)
                }
            )
        for step in self._steps:
            rows = step.transform(rows)
        return rows

    def _raw(self, source: int, values: Array) -> Array:
        missing, is_missing = self._missing.get(source, np.nan), np.isnan(values)
        if (levels := self._levels.get(source)) is None:
            return np.where(is_missing, np.nan if missing is None else missing, values)
        is_text = all(isinstance(own, str) for own in levels)
        unseen = "?" + max(levels, key=len, default="") if is_text else max(0, *levels) + 1
        choices = np.array(
            [*levels, unseen, missing], object if is_text or missing is None else float
        )
        return choices[np.where(is_missing, -1, values).astype(np.intp)]


@contextmanager
def _lenient() -> Iterator[None]:
    """Trial rows hold missing, unseen and extreme values, about which libraries complain."""
    with sklearn.config_context(assume_finite=True), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def _pandas() -> Any:
    try:
        import pandas
    except ImportError as error:
        raise RfSqlError("This model was fitted on a data frame: pip install pandas") from error
    return pandas
