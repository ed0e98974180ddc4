"""What a model remembers about each input column and about its label."""

import re
from dataclasses import dataclass, replace

from rf_sql.parameters import CLASSIFICATION

NUMBER, CATEGORY, TIME = "number", "category", "time"

# The kind of feature that each form of value makes.
KINDS = {
    "number": NUMBER,
    "text": CATEGORY,
    "code": CATEGORY,  # numbers that name categories; they are compared as numbers
    "boolean": CATEGORY,
    "date": TIME,  # seconds since 1970 began in UTC
    "clock": TIME,  # seconds since midnight, or the length of a duration
}
BOOLEAN_PAIRS = (("false", "true"), ("no", "yes"), ("f", "t"), ("n", "y"))
BOOLEAN_LEVELS = BOOLEAN_PAIRS[0]
DEFAULT_MARKERS = ("", "na", "n/a", "nan", "null", "?", "#n/a")


@dataclass(frozen=True)
class Spelling:
    """How a column writes numbers or dates, where it holds them as text."""

    markers: tuple[str, ...] = DEFAULT_MARKERS  # these mean missing, in any case
    decimal: str = "."
    grouped: bool = False  # thousands are separated
    unit: str = ""  # a currency sign or unit, before or after the digits
    pattern: str | None = None  # a strptime format. ISO dates are always accepted too
    was_text: bool = False  # the column was text in training
    misloads: bool = False  # DuckDB's own CSV reader could give it another meaning

    @property
    def is_plain(self) -> bool:
        return self.decimal == "." and not (self.grouped or self.unit or self.pattern)


@dataclass(frozen=True)
class Feature:
    name: str
    form: str = "number"  # a key of KINDS
    levels: tuple[str, ...] = ()  # a category's levels; the place of each is its code
    spelling: Spelling = Spelling()
    sentinels: tuple[float, ...] = ()  # numbers that mean missing
    bounds: tuple[float, float] | None = None  # the range of finite values in training
    pooled_share: float = 0.0  # of training values, those too rare to have a level

    @property
    def kind(self) -> str:
        return KINDS[self.form]

    def respelt(self, **changes: object) -> "Feature":
        return replace(self, spelling=replace(self.spelling, **changes))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Label:
    """The column to predict. For a classifier, `column.levels` are in the order of `classes`."""

    column: Feature
    task: str
    classes: tuple[str, ...] = ()  # in sorted order, as DuckDB prints them
    sql_type: str = "DOUBLE"

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def is_classification(self) -> bool:
        return self.task == CLASSIFICATION

    @property
    def predicted_name(self) -> str:
        return f"predicted_{self.name}"

    @property
    def probability_names(self) -> list[str]:
        return distinct_names(
            [f"prob_{self.name}_{name}".replace("\0", "") for name in self.classes]
        )

    @property
    def output_names(self) -> list[str]:
        return [self.predicted_name, *self.probability_names]

    @property
    def class_values(self) -> list[object]:
        """The classes as Python numbers, booleans or text."""
        if self.sql_type == "BOOLEAN":
            return [name == "true" for name in self.classes]
        if re.search("INT(EGER)?$", self.sql_type):
            return [int(name) for name in self.classes]
        return [float(name) if self.column.form == "code" else name for name in self.classes]

    def find_class(self, given: object) -> int | None:
        """The index of a class given as a value or as text."""
        text = str(given)
        if self.column.form == "boolean":
            sides = [
                pair.index(text.lower())
                for pair in (*BOOLEAN_PAIRS, ("0", "1"))
                if text.lower() in pair
            ]
            text = BOOLEAN_LEVELS[sides[0]] if sides else text
        elif self.column.form == "code" and re.fullmatch(r"[+-]?\d*\.?\d+(e[+-]?\d+)?", text):
            text = repr(float(text))
        return self.column.levels.index(text) if text in self.column.levels else None


def distinct_names(names: list[str]) -> list[str]:
    """Number the names that SQL, which ignores case, could not tell from an earlier one."""
    reserved, taken, found = {name.lower() for name in names}, set(), []
    for name in names:
        unique, number = name, 1
        while unique.lower() in taken or (number > 1 and unique.lower() in reserved):
            number += 1
            unique = f"{name}_{number}"
        taken.add(unique.lower())
        found.append(unique)
    return found
