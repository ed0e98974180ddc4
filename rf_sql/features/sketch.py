"""Tells what share of some rows a model was trained on, without holding any row.

Each row's inputs are hashed to 64 bits. The sketch keeps the rows with the lowest hashes, and of
each only 32 bits. Any other table is sampled by the same rule, so the two samples can be compared.
"""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from rf_sql.forest.arrays import Array

_MOST_ROWS = 2**15
_MOST_INPUTS = 64
_ALL = 2**32 - 1
_MOSTLY_TWINS = 0.9


@dataclass(frozen=True)
class RowSketch:
    fingerprints: str  # sorted 32-bit numbers, in base 64
    limit: int  # a row is in the sample if the upper half of its hash is at most this
    # The share of training rows that equal another one. New rows match as often, by chance.
    twins: float

    @classmethod
    def of(cls, values: Sequence[Array] | Array) -> RowSketch:
        hashes, counts = np.unique(_hashes(values), return_counts=True)
        limit = int(hashes[_MOST_ROWS - 1] >> 32) if len(hashes) > _MOST_ROWS else _ALL
        kept = np.sort(hashes[hashes >> 32 <= limit].astype("<u4"))
        twins = float(counts[counts > 1].sum() / counts.sum())
        return cls(base64.b64encode(kept.tobytes()).decode(), limit, twins)

    def trained_share(self, values: Sequence[Array] | Array) -> float | None:
        """The share of these rows that were trained on, or None if that cannot be told."""
        hashes = _hashes(values)
        sample = hashes[hashes >> 32 <= self.limit].astype(np.uint32)
        if not len(sample):
            return None
        known = np.frombuffer(base64.b64decode(self.fingerprints), "<u4")
        matched = float(np.isin(sample, known).mean())
        noise = math.sqrt(self.twins * (1 - self.twins) * (1 / len(sample) + 2 / len(known)))
        by_chance = self.twins + 3 * noise
        if matched > by_chance + 0.005:
            return round((matched - self.twins) / (1 - self.twins), 3)
        return 0.0 if by_chance < _MOSTLY_TWINS or matched < _MOSTLY_TWINS else None


def _hashes(values: Sequence[Array] | Array) -> Array:
    """Values count as float32, so that a row is still known after a trip through text."""
    hashes = np.zeros(len(values[0]), np.uint64)
    for own, mixer in zip(values[:: -(-len(values) // _MOST_INPUTS)], _mixers(), strict=False):
        with np.errstate(over="ignore"):
            single = own.astype(np.float32) + np.float32(0)  # adding 0 turns -0 to 0
        single[single != single] = np.nan
        hashes += single.view(np.uint32) * mixer
        hashes ^= hashes >> 29
    hashes *= _mixers()[0]
    return hashes ^ hashes >> 32


@cache
def _mixers() -> Array:
    """Stored sketches depend on these odd numbers."""
    return np.cumprod(np.full(_MOST_INPUTS, 0x9E3779B97F4A7C15, np.uint64))


def rows_title(trained_share: float | None) -> str:
    """What to call rows that a model is measured on."""
    if trained_share is None:
        return "rows that may have been trained on"
    if trained_share == 0:
        return "held-out rows"
    if trained_share == 1:
        return "training rows, which flatter it"
    return (
        f"rows of which {min(max(trained_share, 0.01), 0.99):.0%} were trained on, which flatter it"
    )
