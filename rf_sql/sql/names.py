"""What a query calls its features: names made from the columns' own, so that it can be read."""

import re
import unicodedata
from typing import NamedTuple

from rf_sql.dialects import Dialect
from rf_sql.dialects.text import distinct_names
from rf_sql.forest.arrays import feature_of, missing_goes_right
from rf_sql.record import ModelRecord

_LONGEST_STEM = 28


class Names(NamedTuple):
    """Each alias ends in a suffix of ours, so it is never a keyword or one of a template's."""

    stems: list[str]  # one for each feature
    suffixes: tuple[str, str]  # for missing as the lowest value, and as the highest

    @classmethod
    def of(cls, model: ModelRecord, dialect: Dialect) -> "Names":
        if dialect.compact:
            return cls([f"x{index}" for index in range(len(model.features))], ("l", "h"))
        stems = [
            "_".join(filter(None, [_stem(model.inputs[own.input].name), own.transform.title]))
            for own in model.features
        ]
        return cls(distinct_names(stems), ("_lo", "_hi"))

    def value(self, feature: int) -> str:
        return f"{self.stems[feature]}_value"

    def side(self, side: int) -> str:
        return self.stems[feature_of(side)] + self.suffixes[missing_goes_right(side)]


def _stem(name: str) -> str:
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    stem = "_".join(re.findall("[a-z0-9]+", letters))[:_LONGEST_STEM]
    return stem if stem[:1].isalpha() else f"column{stem}"
