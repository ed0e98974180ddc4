"""Features: the numbers that trees compare, each made from one input column by a transform.

A transform has a NumPy form and an SQL form, which do the same arithmetic step for step.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np

from rf_sql.dialects import Dialect
from rf_sql.dialects.spelling import Spelling as Spelling  # pickles from 0.2.0 look for it here
from rf_sql.dialects.text import case_of, chain
from rf_sql.features.label import Label as Label  # and for this
from rf_sql.forest.arrays import Array

DATE_PARTS = ("weekday", "month", "day_of_year", "hour")
_DAY = 86_400
_CALENDAR = (-62_135_596_800, 253_402_300_800)  # the years 1 to 9999, in seconds


@dataclass(frozen=True)
class Transform:
    """The identity, and the base of the other transforms. Missing is NaN, or in SQL also NULL."""

    form: ClassVar[str] = "identity"

    @property
    def title(self) -> str:
        """What a feature's name adds to its column's."""
        return "" if type(self) is Transform else self.form

    def apply(self, values: Array) -> Array:
        return values

    def sql(self, value: str, dialect: Dialect) -> str:
        return value

    def example(self, features: Array, random: np.random.Generator) -> Array:
        """Inputs that give about these features, for tests of the SQL."""
        return features

    def is_possible(self) -> bool:
        """Whether these contents, read from a file, are safe to compile."""
        return True


@dataclass(frozen=True)
class DatePart(Transform):
    """A part of a date in UTC. Monday is weekday 0, and months and days count from 1."""

    part: str
    form = "date_part"

    @property
    def title(self) -> str:
        return self.part

    def apply(self, values: Array) -> Array:
        known = (values >= _CALENDAR[0]) & (values < _CALENDAR[1])
        seconds = np.floor(np.where(known, values, 0)).astype(np.int64)
        days = (seconds // _DAY).astype("datetime64[D]")
        if self.part == "hour":
            found = seconds // 3600 % 24
        elif self.part == "weekday":
            found = (seconds // _DAY + 3) % 7
        elif self.part == "month":
            found = days.astype("datetime64[M]").astype(np.int64) % 12 + 1
        else:
            found = (days - days.astype("datetime64[Y]")).astype(np.int64) + 1
        return np.where(known, found, np.nan)

    def sql(self, value: str, dialect: Dialect) -> str:
        days = f"FLOOR(FLOOR({value}) / {_DAY})"
        if self.part == "hour":
            found = f"FLOOR(FLOOR({value}) / 3600) - 24 * {days}"
        elif self.part == "weekday":
            found = f"{days} + 3 - 7 * FLOOR(({days} + 3) / 7)"
        else:
            found = dialect.part_of_day(self.part, days)
        low, high = map(dialect.double, _CALENDAR)
        known = f"({dialect.is_present(value)}) AND {value} >= {low} AND {value} < {high}"
        return case_of("", [(known, dialect.as_double(found))])

    def example(self, features: Array, random: np.random.Generator) -> Array:
        """Any part changes on the hour, and all but one of them at midnight."""
        unit = 3600 if self.part == "hour" else _DAY
        return random.integers(-(2**31) // unit, 2**32 // unit, len(features)) * unit + _gaps(
            features
        )

    def is_possible(self) -> bool:
        return self.part in DATE_PARTS


@dataclass(frozen=True)
class Blank(Transform):
    """Values from `low` to `high` count as missing, as 0 does in XGBoost's sparse input. A value
    that really is missing becomes `fill`, if there is one."""

    low: float
    high: float
    fill: float | None
    form = "blank"

    def apply(self, values: Array) -> Array:
        values = values.astype(np.float64)
        kept = np.where((self.low <= values) & (values <= self.high), np.nan, values)
        return kept if self.fill is None else np.where(np.isnan(values), self.fill, kept)

    def sql(self, value: str, dialect: Dialect) -> str:
        is_kept = f"{value} < {dialect.double(self.low)} OR {value} > {dialect.double(self.high)}"
        fill = "" if self.fill is None else dialect.double(self.fill)
        return case_of("", [(dialect.is_present(value), case_of("", [(is_kept, value)]))], fill)

    def example(self, features: Array, random: np.random.Generator) -> Array:
        blanks = random.choice([self.low, self.high, np.nan], len(features))
        return np.where(np.isnan(features), blanks, features)

    def is_possible(self) -> bool:
        return all(map(math.isfinite, (self.low, self.high, self.fill or 0)))


@dataclass(frozen=True)
class InSet(Transform):
    """1 for a level at one of these places, and 0 for any other. Missing stays missing."""

    places: tuple[int, ...]
    form = "in_set"

    def apply(self, values: Array) -> Array:
        return np.where(np.isnan(values), np.nan, np.isin(values, self.places))

    def sql(self, value: str, dialect: Dialect) -> str:
        found = case_of("", [(self.test(value), 1)], "0")
        return dialect.as_double(case_of("", [(dialect.is_present(value), found)]))

    def test(self, place: str, *, with_negative: bool = False) -> str:
        """The condition that a place is in the set. Neighbours are tested as one range."""
        places = np.array(sorted(self.places))
        runs = np.split(places, np.flatnonzero(np.diff(places) > 1) + 1)
        tests = [
            f"{place} BETWEEN {run[0]} AND {run[-1]}" if len(run) > 1 else f"{place} = {run[0]}"
            for run in runs
        ]
        return chain([*tests, *[f"{place} < 0"] * with_negative], " OR ")

    def example(self, features: Array, random: np.random.Generator) -> Array:
        members = random.choice(self.places, len(features))
        others = random.choice(
            np.setdiff1d(range(max(self.places) + 2), self.places), len(features)
        )
        return np.where(features > 0.5, members, others) + _gaps(features)

    def is_possible(self) -> bool:
        return bool(self.places) and min(self.places) >= 0


def _gaps(values: Array) -> Array:
    return np.where(np.isnan(values), np.nan, 0)


IDENTITY = Transform()
TRANSFORMS = {own.form: own for own in (Transform, DatePart, Blank, InSet)}


@dataclass(frozen=True)
class Feature:
    input: int  # the place of its column among the model's inputs
    transform: Transform = IDENTITY


@lru_cache(8)
def plain_features(n_inputs: int) -> tuple[Feature, ...]:
    """One feature for each input, which is that input as it is."""
    return tuple(map(Feature, range(n_inputs)))


def feature_values(features: Sequence[Feature], inputs: Sequence[Array]) -> list[Array]:
    return [feature.transform.apply(inputs[feature.input]) for feature in features]
