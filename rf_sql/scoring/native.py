"""The native kernel as a vectorized DuckDB function.

DuckDB keeps a function for as long as its database is open, but keeps the Python behind it only for
the connection that created it. So there is one function, which never goes away, and it finds each
forest by a key. A forest lasts as long as a connection that has asked for it.
"""

import threading
import zlib
from collections.abc import Callable
from typing import Any, cast
from weakref import WeakKeyDictionary, WeakValueDictionary

import duckdb
import numpy as np
import pyarrow as pa

from rf_sql.data.connections import Connection
from rf_sql.errors import RfSqlError
from rf_sql.forest.arrays import Array
from rf_sql.inspection.explaining import Explainer
from rf_sql.kernels.predict import predict_totals
from rf_sql.sql.layouts.native import FUNCTION, NativeTrees, as_native
from rf_sql.sql.plan import Plan

Progress = Callable[[int], None]  # told how many more rows are done


class _Kernel:
    """Gives the totals of a plan's lanes."""

    def __init__(self, plan: Plan, progress: Progress | None) -> None:
        self._model, self._forest, self._progress = plan.model, plan.lanes.forest, progress
        self._explain = None
        if plan.lanes.credits:
            explainer = Explainer(plan.model, plan.lanes.credits)
            self._explain = explainer.shap_values if plan.wanted.shap else explainer.contributions

    def __call__(self, values: Array) -> Array:
        matrix = values.reshape(-1, self._forest.n_features)
        totals = predict_totals(self._forest, matrix, self._model.parameters.n_jobs)
        if self._explain:
            totals = np.hstack([totals, self._explain(matrix)])
        if self._progress:
            self._progress(len(matrix))
        return totals


_kernels: WeakValueDictionary[str, _Kernel] = WeakValueDictionary()
_held: WeakKeyDictionary[Connection, set[_Kernel]] = WeakKeyDictionary()
_lock = threading.Lock()


def register_kernel(plan: Plan, con: Connection, progress: Progress | None = None) -> NativeTrees:
    lanes, key = plan.lanes, plan.model.digest
    if lanes.extra_names:  # these depend on more of the model than its digest covers
        errors = lanes.forest.values[:, -1].sum()
        key += f" {zlib.crc32(lanes.forest.weight.data)} {lanes.has_spread and errors}"
        key += f" {lanes.n_credits} {plan.wanted.shap} {progress and id(progress)}"
    with _lock:
        _held.setdefault(con, set()).add(_kernels.setdefault(key, _Kernel(plan, progress)))
        try:
            con.execute(f"DESCRIBE SELECT {FUNCTION}('', []::DOUBLE[])").fetchall()
        except duckdb.CatalogException:
            doubles = duckdb.list_type(duckdb.sqltype("DOUBLE"))
            arguments: Any = [duckdb.sqltype("VARCHAR"), doubles]
            con.create_function(FUNCTION, _totals, arguments, doubles, type=cast(Any, "arrow"))
    return as_native(plan, key)


def _totals(keys: pa.ChunkedArray, rows: pa.ChunkedArray) -> pa.Array:
    if (kernel := _kernels.get(keys[0].as_py())) is None:
        raise RfSqlError("The connection that registered this model is gone. Register it again.")
    values = rows.combine_chunks().flatten().to_numpy(zero_copy_only=False)
    totals = kernel(values)
    offsets = np.arange(0, totals.size + 1, totals.shape[1], dtype=np.int32)
    return pa.ListArray.from_arrays(offsets, totals.ravel())
