"""The native kernel as a vectorized DuckDB function."""

from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from rf_sql.data.connections import Connection
from rf_sql.forest.predict import predict_totals
from rf_sql.record import ModelRecord
from rf_sql.sql.steps import used_features


def register_kernel(model: ModelRecord, con: Connection) -> str:
    """Give the connection a function from feature values to predictions, and return its name."""
    name, forest, used = f"rf_sql_kernel_{model.digest}", model.forest, used_features(model)
    try:
        con.execute(f"DESCRIBE SELECT {name}([]::DOUBLE[])").fetchall()
    except duckdb.CatalogException:
        pass
    else:
        return name

    def predict(rows: pa.ChunkedArray) -> pa.Array:
        values = rows.combine_chunks().flatten().to_numpy(zero_copy_only=False)
        matrix = np.zeros((len(rows), forest.n_features))
        matrix[:, used] = values.reshape(len(rows), len(used))
        means = model.means(predict_totals(forest, matrix, model.parameters.n_jobs), forest.n_trees)
        found = np.column_stack([part for part in model.conclude(means) if part is not None])
        offsets = np.arange(0, found.size + 1, found.shape[1], dtype=np.int32)
        return pa.ListArray.from_arrays(offsets, found.ravel())

    doubles = duckdb.list_type(duckdb.sqltype("DOUBLE"))
    vectorized: Any = "arrow"
    con.create_function(name, predict, [doubles], doubles, type=vectorized)
    return name
