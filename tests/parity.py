"""Compares what an engine returned with the native kernel."""

import duckdb
import numpy as np
import pyarrow as pa

from rf_sql.data.opening import open_source
from rf_sql.data.options import ReadOptions
from rf_sql.features.matching import read_inputs
from rf_sql.inspection.evaluation import predict


def native(model, data):
    _, values = read_inputs(model.inputs, open_source(data, None, ReadOptions()))
    return predict(model, model.reader.feature_matrix(values))


def assert_matches_kernel(model, data, rows):
    """`rows` are result tuples, in the order of `data`, that end in the prediction columns."""
    predicted, probabilities = native(model, data)
    assert len(rows) == len(predicted)
    outputs = [row[-len(model.label.output_names) :] for row in rows]
    if probabilities is None:
        scale = np.abs(model.forest.values).max()
        np.testing.assert_allclose(
            [row[0] for row in outputs], predicted, rtol=0, atol=1e-9 * scale
        )
    else:
        assert [row[0] for row in outputs] == [model.label.class_values[k] for k in predicted]
        np.testing.assert_allclose([row[1:] for row in outputs], probabilities, rtol=0, atol=1e-9)


def run_compiled(model, data, **arguments):
    """The rows that a stock DuckDB gives for the compiled SQL."""
    with duckdb.connect() as con:
        con.from_arrow(data).create("given")
        return con.execute(model.to_sql("given", **arguments)).fetchall()


def assert_sql_is_the_model(model, data):
    for layout in ("case", "table"):
        assert_matches_kernel(model, data, run_compiled(model, data, layout=layout))


def numbered(table):
    return table.add_column(0, "place", pa.array(range(len(table))))
