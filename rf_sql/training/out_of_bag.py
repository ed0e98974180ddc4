"""Out-of-bag work after training. A model stores no rows, so this takes its data again."""

import numpy as np
import pyarrow as pa

from rf_sql.data.connections import Relation
from rf_sql.data.source import Source
from rf_sql.errors import RfSqlError
from rf_sql.features.columns import read_values
from rf_sql.features.matching import column_names
from rf_sql.forest.arrays import Array
from rf_sql.inspection.attaching import as_outputs, with_outputs
from rf_sql.inspection.out_of_bag import OutOfBag
from rf_sql.kernels.growing.bagging import plan_bagging
from rf_sql.kernels.ranks import to_ranks
from rf_sql.record import ModelRecord
from rf_sql.training.fit import Fit, training_digest
from rf_sql.training.rows import sampled
from rf_sql.training.table import read_rows
from rf_sql.training.weights import row_weights


def training_sample(model: ModelRecord, source: Source) -> Source:
    return sampled(source, model.summary.selection.sample, model.parameters.random_state)


def restore_fit(model: ModelRecord, sample: Source) -> tuple[Fit, Array]:
    """The fit as training left it, and which rows of its `training_sample` it used."""
    summary, parameters = model.summary, model.parameters
    if summary.imported:
        raise RfSqlError("An imported model does not know which rows were out of bag.")
    if summary.training_digest is None:
        require_out_of_bag(None)
    names = column_names(model.inputs, sample)
    label = sample.column(model.label.name, "the label")
    picked = read_rows(sample, names, label, summary.selection, None, model.label)
    values = read_values(model.inputs, [picked.columns[name] for name in names])
    ranks = to_ranks(model.reader.feature_matrix(values), model.forest.cuts)
    weights = row_weights(parameters, model.label, np.maximum(picked.y, 0), picked.weights)
    bagging = plan_bagging(parameters, len(picked.y), weights, summary.drawn_by_weight)
    if not bagging.leaves_rows_out:
        require_out_of_bag(None)
    fit = Fit(model, ranks, picked.y, bagging)
    if training_digest(fit) != summary.training_digest:
        raise RfSqlError(
            f"Out-of-bag work needs the rows that the model was trained on, in the same order, "
            f"and {sample.title} differs."
        )
    return fit, picked.trained


def require_out_of_bag(found: OutOfBag | None) -> OutOfBag:
    if found is None:
        raise RfSqlError(
            "This forest has no out-of-bag rows. Train with bootstrap, or use held-out rows."
        )
    return found


def out_of_bag_rows(model: ModelRecord, source: Source) -> Relation:
    source, cells = training_sample(model, source).read_once()
    fit, trained = restore_fit(model, source)
    return with_out_of_bag(
        model, source, cells.filter(trained), require_out_of_bag(fit.out_of_bag())
    )


def with_out_of_bag(model: ModelRecord, source: Source, cells: pa.Table, oob: OutOfBag) -> Relation:
    """The training rows with their out-of-bag predictions: NULL where every tree saw the row.

    `cells` is the very copy of those rows that the predictions were made from.
    """
    place = np.full(len(cells), -1)
    place[oob.rows] = np.arange(len(oob.rows))
    outputs = as_outputs(model.label, model.head.predict(oob.scores))
    return with_outputs(source, cells, outputs.take(pa.array(place, mask=place < 0)), model.label)
