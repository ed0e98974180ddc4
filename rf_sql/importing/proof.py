"""Compares an imported model with its original."""

import numpy as np

from rf_sql.data.connections import connect
from rf_sql.data.source import ATTACHED, Source
from rf_sql.errors import RfSqlError
from rf_sql.features.matching import read_inputs
from rf_sql.importing.front import Front
from rf_sql.inspection.evaluation import predict
from rf_sql.record import ModelRecord
from rf_sql.scoring.edge_rows import edge_rows

_EDGE_ROWS = 5_000
_LARGEST = 1e25  # the libraries refuse what float32 cannot hold


def prove(model: ModelRecord, front: Front, tolerance: float, check: Source | None) -> None:
    con = connect()
    edges = Source(con.sql("SELECT 1"), con, title="the generated edge rows")
    for source in filter(
        None, [edges.derive(f"FROM {ATTACHED}", edge_rows(model, _EDGE_ROWS)), check]
    ):
        values = [
            np.clip(own.astype(np.float64), -_LARGEST, _LARGEST)
            for own in read_inputs(model.inputs, source)[1]
        ]
        if not len(values[0]):
            raise RfSqlError(f"There are no rows to check in {source.title}.")
        predicted, chances = predict(model, model.reader.feature_matrix(values))
        theirs = front.predict(dict(zip(front.inputs, values, strict=True))).reshape(
            len(predicted), -1
        )
        if chances is None:
            gaps = np.abs(predicted - theirs[:, 0]) / (np.abs(theirs).max() or 1)
        else:
            gaps = np.abs(chances[:, -theirs.shape[1] :] - theirs).max(axis=1)
        if wrong := np.count_nonzero(~(gaps <= tolerance)):
            raise RfSqlError(
                f"The import is refused: it differs from the original model on {wrong:,} of "
                f"{len(gaps):,} rows of {source.title}, by up to {gaps.max():.1e}."
            )
