"""Follows each raw column through the steps of a scikit-learn pipeline.

Every step that is allowed makes each of its outputs from one input alone, and keeps the order of
numbers. Only that structure is read here. The values come from running the steps themselves.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array

from rf_sql.errors import RfSqlError

RAW, SCALED, ENCODED = range(3)  # what has become of a column's values; filling them is not counted
_SCALERS = tuple(
    getattr(preprocessing, f"{kind}Scaler") for kind in ("Standard", "MinMax", "MaxAbs", "Robust")
)
_ENCODERS = (preprocessing.OneHotEncoder, preprocessing.OrdinalEncoder, preprocessing.TargetEncoder)


class Traced(NamedTuple):
    source: int  # the place of the raw column
    state: int = RAW


class Tracer:
    """Gathers what the steps know of each raw column. Give it a copy of them: an encoder that would
    refuse an unseen level is changed to accept one."""

    def __init__(self) -> None:
        self.levels: dict[int, dict[Any, None]] = defaultdict(dict)  # in order, without repeats
        self.missing: dict[int, Any] = {}  # what the steps take for missing, where it is not NaN
        self.filled: set[int] = set()

    def trace(self, step: Any, columns: list[Traced]) -> list[Traced]:
        if step is None or isinstance(step, str):
            return [] if step == "drop" else columns
        if isinstance(step, Pipeline):
            for _, own in step.steps:
                columns = self.trace(own, columns)
            return columns
        if isinstance(step, ColumnTransformer):
            return self._side_by_side(step, columns)
        if isinstance(step, SelectorMixin):
            return [columns[place] for place in step.get_support(indices=True)]
        if type(step) is preprocessing.FunctionTransformer and _passes_through(step.func):
            return columns
        if type(step) in _SCALERS:
            return [Traced(own.source, max(own.state, SCALED)) for own in columns]
        if type(step) is SimpleImputer:
            return self._imputed(step, columns)
        if type(step) in _ENCODERS:
            return self._encoded(step, columns)
        raise RfSqlError(
            f"Cannot import the step {type(step).__name__}. A model taken out of a Pipeline would "
            "give wrong SQL, so compute that step in SQL and fit the rest on its result, or fit "
            "without it: trees need no scaling or reshaping of a single column."
        )

    def add_levels(self, column: Traced, levels: Iterable[Any]) -> Traced:
        if column.state == SCALED:
            raise RfSqlError("Cannot import a column that is scaled and then used as a category.")
        if column.state == RAW:
            levels = list(levels)
            known = [own for own in levels if own is not None and own == own]
            if len(levels) == len(known) + 1 and any(own is None for own in levels):
                self.missing.setdefault(column.source, None)
            self.levels[column.source] |= dict.fromkeys(known)
        return Traced(column.source, ENCODED)

    def _side_by_side(self, step: Any, columns: list[Traced]) -> list[Traced]:
        if step.transformer_weights:
            raise RfSqlError("Cannot import transformer_weights. Trees do not need them.")
        found = []
        for name, own, _ in step.transformers_:
            if chosen := [columns[place] for place in step._transformer_to_input_indices[name]]:
                found += self.trace(own, chosen)
        return found

    def _imputed(self, step: Any, columns: list[Traced]) -> list[Traced]:
        marker = step.missing_values
        self.filled.update(own.source for own in columns)
        if marker is None or (isinstance(marker, str | int | float) and marker == marker):
            self.missing |= {own.source: marker for own in columns if own.state == RAW}
        pairs = zip(columns, step.statistics_, strict=True)
        kept = [own for own, fill in pairs if fill == fill or step.keep_empty_features]
        flagged = step.indicator_.features_ if step.add_indicator else ()
        return kept + [Traced(columns[place].source, ENCODED) for place in flagged]

    def _encoded(self, step: Any, columns: list[Traced]) -> list[Traced]:
        widths = [1] * len(columns)
        if isinstance(step, preprocessing.OneHotEncoder):
            widths = step._n_features_outs
            step.handle_unknown = step.handle_unknown.replace("error", "ignore")
        elif isinstance(step, preprocessing.TargetEncoder):
            widths = [len(step.encodings_) // len(columns)] * len(columns)
        elif step.handle_unknown == "error":
            step.set_params(handle_unknown="use_encoded_value", unknown_value=np.nan, dtype=float)
        traced = map(
            self.add_levels, columns, (own.tolist() for own in step.categories_), strict=True
        )
        return [own for own, width in zip(traced, widths, strict=True) for _ in range(width)]


def _passes_through(function: Any) -> bool:
    """HistGradientBoosting puts check_array on the columns that it does not encode."""
    return function is None or getattr(function, "func", None) is check_array
