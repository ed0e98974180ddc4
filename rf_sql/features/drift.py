"""Notices when new data is the training data, or is too unlike it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rf_sql.data.connections import row_by_row
from rf_sql.dialects import DUCKDB
from rf_sql.dialects.text import case_of
from rf_sql.errors import log
from rf_sql.features.columns import Column
from rf_sql.features.inputs import CATEGORY, CodeInput, InputColumn
from rf_sql.forest.arrays import Array
from rf_sql.parallel import slices

_MANY = 0.1
_FEWEST_TO_JUDGE = 10
_MOST_NOTICES = 8
_COLUMNS_A_QUERY = 50
_MOST_JUDGED = 10_000
MISSING, UNSEEN, OUTSIDE = 1, 2, 3  # the states of a value


@dataclass(frozen=True)
class Distribution:
    """The shares of the training rows at or below each edge and above the one before it, and last
    the share above them all."""

    edges: tuple[float, ...]
    shares: tuple[float, ...]

    @classmethod
    def of(cls, values: Array, edges: Array) -> Distribution:
        counts = np.bincount(np.searchsorted(edges, values), minlength=len(edges) + 1)
        return cls(tuple(edges.tolist()), tuple((counts / len(values)).tolist()))


def notice_training_rows(trained_share: float | None) -> None:
    if trained_share:
        log.warning(
            f"{max(trained_share, 0.01):.0%} of these rows are training data. A forest all but "
            "memorises that, so its predictions look far better than new ones will. "
            "train --oob-output writes honest ones, and importance takes --oob."
        )


def state_sql(own: InputColumn, value: str, cell: str) -> str:
    """What is remarkable about a value, given the cell that it was read from. 0 if nothing is."""
    arms: list[tuple[str, int]] = []
    is_unread = f"NOT coalesce({DUCKDB.is_present(value)}, false)"
    if own.is_verbatim:
        arms.append((f"{value} = {len(own.levels)}", UNSEEN))
    elif own.kind == CATEGORY:
        markers = (*own.spelling.markers, *["nan"] * isinstance(own, CodeInput))
        arms.append((f"{is_unread} AND NOT {DUCKDB.is_marker(cell, markers)}", UNSEEN))
    arms.append((is_unread, MISSING))
    if own.bounds:
        low, high = (f"'{bound!r}'::DOUBLE" for bound in own.bounds)
        arms.append((f"{value} < {low} OR {value} > {high}", OUTSIDE))
    return case_of("", arms, "0")


def notice_drift(
    inputs: Sequence[InputColumn], columns: Sequence[Column], values: Sequence[Array]
) -> None:
    if not len(values[0]):
        return
    rows = np.arange(0, len(values[0]), -(-len(values[0]) // _MOST_JUDGED))
    suspects = [
        (own, column.cells.take(rows) if own.kind == CATEGORY else None, judged)
        for own, column, whole in zip(inputs, columns, values, strict=True)
        if _may_be_remarkable(own, judged := whole[rows].astype(np.float64))
    ]
    findings: list[str] = []
    for part in slices(len(suspects), _COLUMNS_A_QUERY):
        given: dict[str, Any] = {}
        selected = []
        for i, (own, cells, judged) in enumerate(suspects[part]):
            given |= {f"value{i}": judged} | ({} if cells is None else {f"cell{i}": cells})
            selected.append(f"{state_sql(own, f'value{i}', f'cell{i}')} AS state{i}")
        states = zip(suspects[part], row_by_row(given, ", ".join(selected)), strict=True)
        findings += filter(None, (_finding(own, found, cells) for (own, cells, _), found in states))
    for finding in findings[:_MOST_NOTICES]:
        log.warning(finding)
    if len(findings) > _MOST_NOTICES:
        log.warning(f"{len(findings) - _MOST_NOTICES:,} more columns differ in such ways.")


def _may_be_remarkable(own: InputColumn, values: Array) -> bool:
    """Each finding needs over a tenth of the values to be unread or out of bounds."""
    low, high = own.bounds or (-np.inf, len(own.levels) - 1 if own.levels else np.inf)
    return bool(np.mean((low <= values) & (values <= high)) < 1 - _MANY + 1e-9)


def _finding(own: InputColumn, states: Array, cells: Any) -> str | None:
    shares, is_enough = (
        np.bincount(states, minlength=4) / len(states),
        len(states) >= _FEWEST_TO_JUDGE,
    )
    if is_enough and shares[UNSEEN] > _MANY + own.pooled_share:
        example = cells[int(np.argmax(states == UNSEEN))].as_py()
        return (
            f"Column {own.name!r}: {shares[UNSEEN]:.0%} of the values are unseen levels, such as "
            f"{example!r}." + " They count as missing." * (not own.is_verbatim)
        )
    if is_enough and shares[OUTSIDE] > _MANY:
        return (
            f"Column {own.name!r}: {shares[OUTSIDE]:.0%} of the values lie outside the training "
            "range. A forest cannot extrapolate: it treats them as the nearest value seen."
        )
    share, usual = shares[MISSING] + shares[UNSEEN] * (not own.is_verbatim), own.missing_share
    if usual is None:  # the model does not know, so only an empty column is remarkable
        is_unusual = share == 1 and is_enough
    else:
        noise = np.sqrt(usual * (1 - usual) / len(states))
        is_unusual = share > usual + max(_MANY, 4 * noise) and (is_enough or shares[MISSING] == 1)
    if not is_unusual:
        return None
    against = "" if usual is None else f", against {usual:.0%} in training"
    return (
        f"Column {own.name!r}: {share:.0%} of the values are missing{against}. "
        "Those rows are predicted without it."
    )
