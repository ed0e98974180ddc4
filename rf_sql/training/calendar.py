"""Finds the parts of dates that tell something about the label."""

import numpy as np

from rf_sql.features.feature import DatePart, Feature
from rf_sql.features.inputs import DateInput
from rf_sql.features.levels import differs_by_group
from rf_sql.forest.arrays import Array
from rf_sql.parameters import Parameters
from rf_sql.training.fit import Fitter
from rf_sql.training.search import pilot
from rf_sql.training.table import TrainingTable

# The days that the dates must span for a part to come round again. Until then it is only the date.
_SHORTEST_SPAN = {"weekday": 13, "month": 550, "day_of_year": 550, "hour": 1.5}


def helpful_parts(table: TrainingTable, parameters: Parameters) -> tuple[Feature, ...]:
    """A part helps if the label differs with it, or if the errors of a forest without it do."""
    groups = {}
    for place, own in enumerate(table.inputs):
        if isinstance(own, DateInput) and len(
            known := table.values[place][np.isfinite(table.values[place])]
        ):
            days = np.ptp(known) / 86_400
            for part in (part for part, span in _SHORTEST_SPAN.items() if days >= span):
                if np.nanstd(values := DatePart(part).apply(table.values[place])) > 0:
                    groups[Feature(place, DatePart(part))] = values
    n_classes = len(table.label.classes)
    helpful = {own for own, values in groups.items() if _differs(values, table.y, n_classes)}
    if helpful != set(groups) and (errors := _errors(table, parameters)) is not None:
        helpful |= {own for own, values in groups.items() if _differs(values, errors, 0)}
    # Some 366 groups hide a smooth season that 12 show.
    helpful |= {
        Feature(own.input, DatePart("day_of_year"))
        for own in helpful
        if own.transform == DatePart("month")
    }
    return tuple(own for own in groups if own in helpful)


def _differs(groups: Array, y: Array, n_classes: int) -> bool:
    known = ~np.isnan(groups) & ~np.isnan(y)
    if not known.any():
        return False
    return differs_by_group(np.unique(groups[known], return_inverse=True)[1], y[known], n_classes)


def _errors(table: TrainingTable, parameters: Parameters) -> Array | None:
    """Out-of-bag errors in the label, or in the chance of its commonest class."""
    settings = pilot(Parameters(min_samples_leaf=5, n_jobs=parameters.n_jobs), table)
    if (
        oob := Fitter(table.copy(), parameters.n_jobs).fit(settings).out_of_bag(every_row=False)
    ) is None:
        return None
    lane = int(np.bincount(table.y).argmax()) if table.label.classes else 0
    errors = np.full(len(table.y), np.nan)
    errors[oob.rows] = (table.y == lane if table.label.classes else table.y)[oob.rows] - oob.scores[
        :, lane
    ]
    return errors
