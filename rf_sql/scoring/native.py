"""The native kernel as a vectorized DuckDB function."""

from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from rf_sql.data.connections import Connection
from rf_sql.forest.predict import predict_totals
from rf_sql.record import ModelRecord


def register_kernel(model: ModelRecord, con: Connection) -> str:
    """Give the connection a function from feature values to predictions, and return its name."""
    name, forest = f"rf_sql_kernel_{model.digest}", model.forest
    try:
        con.execute(f"DESCRIBE SELECT {name}([]::DOUBLE[])").fetchall()
    except duckdb.CatalogException:
        pass
    else:
        return name

    def predict(rows: pa.ChunkedArray) -> pa.Array:
        values = rows.combine_chunks().flatten().to_numpy(zero_copy_only=False)
        matrix = values.reshape(len(rows), forest.n_features)
        means = model.means(predict_totals(forest, matrix, model.parameters.n_jobs), forest.n_trees)
        found = np.column_stack([part for part in model.conclude(means) if part is not None])
        offsets = np.arange(0, found.size + 1, found.shape[1], dtype=np.int32)
        return pa.ListArray.from_arrays(offsets, found.ravel())

    doubles = duckdb.list_type(duckdb.sqltype("DOUBLE"))
    vectorized: Any = "arrow"
    con.create_function(name, predict, [doubles], doubles, type=vectorized)
    return name
