"""Which rows train, evaluate and test. The counts are BigQuery's; the rows drawn are not."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rf_sql.bigquery.options import Options, setting
from rf_sql.errors import RfSqlError
from rf_sql.forest.arrays import Array

TRAIN, EVAL, TEST = range(3)
_WORDS = ("TRAIN", "EVAL", "TEST")
_FEWEST_TO_SPLIT, _MOST_HELD = 500, 10_000


def split_rows(options: Options, rows: pa.Table, column: str | None) -> Array:
    """The part that each row is in."""
    method, n_rows = setting(options, "DATA_SPLIT_METHOD").upper(), len(rows)
    if method == "CUSTOM":
        return _as_marked(rows[column], str(column), "NUM_TRIALS" in options)
    if method == "SEQ":
        # Arrow sorts NULL last, and BigQuery trains on those rows.
        order = np.roll(pc.sort_indices(rows[column]), rows[column].null_count)
    else:
        order = np.random.default_rng(0).permutation(n_rows)
    n_eval, n_test = (0, 0) if method == "NO_SPLIT" else _counts(options, method, n_rows)
    parts = np.empty(n_rows, int)
    parts[order] = np.repeat([TRAIN, EVAL, TEST], [n_rows - n_eval - n_test, n_eval, n_test])
    return parts


def _counts(options: Options, method: str, n_rows: int) -> tuple[int, int]:
    if "DATA_SPLIT_EVAL_FRACTION" not in options:
        if "NUM_TRIALS" in options:
            return n_rows // 10, n_rows // 10
        if method != "SEQ":
            return min(round(n_rows / 5), _MOST_HELD) * (n_rows >= _FEWEST_TO_SPLIT), 0
    n_eval, n_test = (
        round(n_rows * round(setting(options, f"DATA_SPLIT_{part}_FRACTION"), 2))
        for part in _WORDS[1:]
    )
    return n_eval, n_test


def _as_marked(marks: pa.ChunkedArray, name: str, is_tuning: bool) -> Array:
    if not is_tuning:
        if marks.type != pa.bool_():
            raise RfSqlError(f"A CUSTOM split needs {name!r} to be BOOL.")
        return np.asarray(marks.fill_null(True)).astype(int)
    parts = pc.index_in(pc.utf8_upper(marks.cast(pa.string())), pa.array(_WORDS))
    if parts.null_count:
        raise RfSqlError(
            f"With NUM_TRIALS, a CUSTOM split needs {name!r} to hold TRAIN, EVAL or TEST."
        )
    return np.asarray(parts)
