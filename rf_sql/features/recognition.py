"""A column of text as recognition sees it, and the rule for one that is mostly of some kind."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rf_sql.dialects.spelling import DEFAULT_MARKERS, GAPS, SPACES, Spelling
from rf_sql.errors import log
from rf_sql.forest.arrays import Array

MOSTLY = 0.9
FEW_VALUES = 12  # so few distinct numbers beside a word, as in 0, 1, 2, 3+, are categories
_NEARLY_ALL = 0.98
_SHORT = 32  # Python goes through so few values before Arrow has compiled its pattern
_NAMES_CODES = re.compile(r"((?i:(^|[\W_])(version|ver|firmware|code|icd\d*))|Version|Code)$")


class TextColumn:
    """The distinct values of a text column, trimmed and composed, and how often each occurs."""

    def __init__(self, name: str, cells: pa.ChunkedArray, markers: Iterable[str]) -> None:
        self.name, self.markers = name, tuple(dict.fromkeys(markers))
        self.values, counts = pc.value_counts(pc.utf8_trim(cells, SPACES)).flatten()
        self.counts: Array = counts.to_numpy()
        self.is_ascii = not pc.string_is_ascii(self.values).false_count
        if (absent := is_among(self.values, self.markers)).any():
            self.values, self.counts = self.values.filter(~absent), self.counts[~absent]
        if not self.is_ascii:
            composed = [unicodedata.normalize("NFC", own) for own in self.values.to_pylist()]
            found = pa.array(composed, pa.string()).dictionary_encode()
            self.values = found.dictionary
            self.counts = np.bincount(found.indices, self.counts).astype(np.int64)

    @cached_property
    def gaps(self) -> Array:
        """Which values would mean missing if this were a column of numbers or dates."""
        return is_among(self.values, GAPS)

    @cached_property
    def spelling(self) -> Spelling:
        seen = pc.utf8_lower(self.values.filter(self.gaps)).to_pylist() if self.gaps.any() else []
        return Spelling(
            tuple(dict.fromkeys([*DEFAULT_MARKERS, *self.markers, *seen])), was_text=True
        )

    @property
    def is_named_for_codes(self) -> bool:
        return bool(_NAMES_CODES.search(self.name))

    def share(self, chosen: Array) -> float:
        """The share of the values, gaps aside, that are chosen."""
        counts = self.counts * ~self.gaps
        return float(counts @ chosen / max(counts.sum(), 1))

    def example(self, chosen: Array) -> str:
        return repr(self.values[int(np.argmax(chosen & ~self.gaps))].as_py()[:60])

    def is_mostly(self, fits: Array, what: str, lenient: bool) -> bool:
        """Whether the column is of the kind that these values fit, so that the rest are strays.

        If they are over half but that is in doubt, `lenient` decides, and otherwise it is said.
        """
        share, is_varied = self.share(fits), fits.sum() > FEW_VALUES
        if share == 1 or share < 0.5 or (share >= MOSTLY and is_varied):
            return share >= 0.5
        are_codes = self.share(~fits & matches(self.values, r"[A-Z].*\d")) > (1 - share) / 2
        could_be = (is_varied and not are_codes) or share >= _NEARLY_ALL
        if not (could_be and lenient):
            log.warning(
                f"Column {self.name!r} holds {what}, but {self.counts @ (~fits & ~self.gaps):,} "
                f"value(s) such as {self.example(~fits)} are not. It is read as categories."
                + " With --coerce (coerce=True), those values are missing instead."
                * bool(could_be)
            )
        return bool(could_be and lenient)


def matches(values: pa.Array, pattern: str) -> Array:
    if len(values) > _SHORT:
        return np.asarray(pc.match_substring_regex(values, f"^(?:{pattern})$"))
    fits = re.compile(pattern, re.ASCII).fullmatch
    return np.array([fits(value) is not None for value in values.to_pylist()], bool)


def is_among(values: pa.Array | pa.ChunkedArray, texts: Iterable[str]) -> Array:
    """Which values are NULL or, in any case, one of the texts."""
    listed = [*texts, None]
    if len(values) > _SHORT:
        return np.asarray(pc.is_in(pc.utf8_lower(values), pa.array(listed, pa.string())))
    return np.array([(own and own.lower()) in listed for own in values.to_pylist()], bool)
