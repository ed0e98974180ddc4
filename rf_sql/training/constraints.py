"""Turns the names in `increasing` and `decreasing` into a direction for each feature."""

from collections.abc import Sequence

import numpy as np

from rf_sql.errors import RfSqlError, suggestion
from rf_sql.features.inputs import BOOLEAN_LEVELS, CATEGORY, BooleanInput, InputColumn
from rf_sql.features.label import Label
from rf_sql.forest.arrays import Array
from rf_sql.parameters import Parameters
from rf_sql.record import Reader


def check_constraints(parameters: Parameters, inputs: Sequence[InputColumn], label: Label) -> None:
    by_name = {own.name: own for own in inputs}
    for name in parameters.constrained:
        if len(label.classes) > 2:
            raise RfSqlError(
                "Monotonicity constraints are not supported with multiclass classification."
            )
        if name not in by_name:
            hint = suggestion(name, by_name)
            raise RfSqlError(f"{name!r} is not a feature, so it cannot be constrained. {hint}")
        if name in parameters.increasing and name in parameters.decreasing:
            raise RfSqlError(f"{name!r} cannot be both increasing and decreasing.")
        if by_name[name].kind == CATEGORY and not isinstance(by_name[name], BooleanInput):
            raise RfSqlError(f"{name!r} is a category, whose levels have no order to keep.")


def directions_of(parameters: Parameters, reader: Reader, positive: int) -> Array | None:
    """1 where the label or the second class must rise with a feature, and -1 where it must fall."""
    if not parameters.constrained or len(reader.label.classes) == 1:
        return None

    def direction(own: InputColumn) -> int:
        wanted = (own.name in parameters.increasing) - (own.name in parameters.decreasing)
        return -wanted if own.levels == BOOLEAN_LEVELS[::-1] else wanted

    found = np.array([direction(reader.inputs[own.input]) for own in reader.features], np.int8)
    return found if positive else -found
