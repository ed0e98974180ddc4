"""What a query calls its features: names made from the columns' own, so that it can be read."""

import re
import unicodedata
from typing import NamedTuple

from rf_sql.dialects import Dialect
from rf_sql.dialects.text import distinct_names
from rf_sql.features.feature import IDENTITY, InSet
from rf_sql.forest.arrays import feature_of, missing_goes_right, side_of
from rf_sql.record import ModelRecord

_LONGEST_STEM = 28


class Names(NamedTuple):
    """Each alias ends in a suffix of ours, so it is never a keyword or one of a template's."""

    stems: list[str]  # one for each feature
    suffixes: tuple[str, str]  # for missing as the lowest value, and as the highest

    sets: dict[int, tuple[int, InSet]]  # for each feature that is a set: its input's own feature

    @classmethod
    def of(cls, model: ModelRecord, dialect: Dialect) -> Names:
        plain = {own.input: i for i, own in enumerate(model.features) if own.transform == IDENTITY}
        sets = {
            index: (plain[own.input], own.transform)
            for index, own in enumerate(model.features)
            if isinstance(own.transform, InSet) and own.input in plain
        }
        if dialect.compact:
            return cls([f"x{index}" for index in range(len(model.features))], ("l", "h"), sets)
        stems = [
            "_".join(filter(None, [_stem(model.inputs[own.input].name), own.transform.title]))
            for own in model.features
        ]
        return cls(distinct_names(stems), ("_lo", "_hi"), sets)

    def value(self, feature: int) -> str:
        return f"{self.stems[feature]}_value"

    def side(self, side: int) -> str:
        return self.stems[feature_of(side)] + self.suffixes[missing_goes_right(side)]

    def tested_feature(self, feature: int) -> int:
        """CASE tests a set on its category, so that a one-hot column needs no column in SQL."""
        return self.sets[feature][0] if feature in self.sets else feature

    def tested_side(self, side: int) -> int:
        is_set = feature_of(side) in self.sets
        return int(side_of(self.tested_feature(feature_of(side)), 0)) if is_set else side

    def set_tests(self, side: int) -> list[str]:
        """The conditions for going left and for going right at a set's split."""
        place, (_, members) = self.side(self.tested_side(side)), self.sets[feature_of(side)]
        right = members.test(place, with_negative=missing_goes_right(side))
        return [f"NOT ({right})", right]


def _stem(name: str) -> str:
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    stem = "_".join(re.findall("[a-z0-9]+", letters))[:_LONGEST_STEM]
    return stem if stem[:1].isalpha() else f"column{stem}"
