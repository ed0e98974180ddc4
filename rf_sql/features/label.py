"""The column that a model predicts, and the names of the columns that hold its predictions."""

import re
import unicodedata
from dataclasses import dataclass

from rf_sql.dialects.text import distinct_names
from rf_sql.features.inputs import (
    BOOLEAN_LEVELS,
    BOOLEAN_PAIRS,
    BooleanInput,
    CodeInput,
    InputColumn,
)
from rf_sql.parameters import CLASSIFICATION


@dataclass(frozen=True)
class Label:
    """The column to predict. For a classifier, `column.levels` are in the order of `classes`."""

    column: InputColumn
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
        return [
            float(name) if isinstance(self.column, CodeInput) else name for name in self.classes
        ]

    def find_class(self, given: object) -> int | None:
        """The index of a class given as a value or as text."""
        text = (
            unicodedata.normalize("NFC", str(given))
            if self.column.spelling.composes
            else str(given)
        )
        if isinstance(self.column, BooleanInput):
            truths = [
                pair.index(text.lower())
                for pair in (*BOOLEAN_PAIRS, ("0", "1"))
                if text.lower() in pair
            ]
            text = BOOLEAN_LEVELS[truths[0]] if truths else text
        elif isinstance(self.column, CodeInput) and re.fullmatch(
            r"[+-]?\d*\.?\d+(e[+-]?\d+)?", text
        ):
            text = repr(float(text))
        return self.column.levels.index(text) if text in self.column.levels else None
