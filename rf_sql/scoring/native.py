"""The native kernel as a vectorized DuckDB function.

DuckDB keeps a function for as long as its database is open, but keeps the Python behind it only for
the connection that created it. So there is one function, which never goes away, and it finds each
forest by a key. A forest lasts as long as a connection that has asked for it.
"""

import threading
from typing import Any, cast
from weakref import WeakKeyDictionary, WeakValueDictionary

import duckdb
import numpy as np
import pyarrow as pa

from rf_sql.data.connections import Connection
from rf_sql.errors import RfSqlError
from rf_sql.kernels.predict import predict_totals
from rf_sql.sql.layouts.native import FUNCTION, NativeTrees, as_native
from rf_sql.sql.plan import Plan

_plans: WeakValueDictionary[str, Plan] = WeakValueDictionary()
_held: WeakKeyDictionary[Connection, set[Plan]] = WeakKeyDictionary()
_lock = threading.Lock()


def register_kernel(plan: Plan, con: Connection) -> NativeTrees:
    key = f"{plan.model.digest} {len(plan.lanes.names)}"
    with _lock:
        _held.setdefault(con, set()).add(_plans.setdefault(key, plan))
        try:
            con.execute(f"DESCRIBE SELECT {FUNCTION}('', []::DOUBLE[])").fetchall()
        except duckdb.CatalogException:
            doubles = duckdb.list_type(duckdb.sqltype("DOUBLE"))
            arguments: Any = [duckdb.sqltype("VARCHAR"), doubles]
            con.create_function(FUNCTION, _totals, arguments, doubles, type=cast(Any, "arrow"))
    return as_native(plan, key)


def _totals(keys: pa.ChunkedArray, rows: pa.ChunkedArray) -> pa.Array:
    if (plan := _plans.get(keys[0].as_py())) is None:
        raise RfSqlError("The connection that registered this model is gone. Register it again.")
    values = rows.combine_chunks().flatten().to_numpy(zero_copy_only=False)
    matrix = values.reshape(len(rows), plan.forest.n_features)
    totals = predict_totals(plan.forest, matrix, plan.model.parameters.n_jobs)
    offsets = np.arange(0, totals.size + 1, totals.shape[1], dtype=np.int32)
    return pa.ListArray.from_arrays(offsets, totals.ravel())
