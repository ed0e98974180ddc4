"""Out-of-bag work after training. A model stores no rows, so this takes its data again."""

import numpy as np
import pyarrow as pa

from rf_sql.data.connections import Relation
from rf_sql.data.source import ATTACHED, INPUT, Source
from rf_sql.dialects import DUCKDB
from rf_sql.errors import RfSqlError
from rf_sql.features.columns import as_matrix, evaluate
from rf_sql.features.matching import feature_columns
from rf_sql.fitting.fit import Fit, row_weights, training_digest
from rf_sql.fitting.rows import sampled
from rf_sql.fitting.table import read_rows
from rf_sql.forest.arrays import Array
from rf_sql.forest.ranks import to_ranks
from rf_sql.inspection.out_of_bag import OutOfBag
from rf_sql.record import ModelRecord
from rf_sql.training.bagging import plan_bagging


def revisit(model: ModelRecord, source: Source) -> tuple[Fit, Source, Array]:
    """The fit as training left it, the source that it read, and which of its rows were used."""
    summary, parameters = model.summary, model.parameters
    if summary.oob is None:
        require_out_of_bag(None)
    source = sampled(source, summary.selection.sample, parameters.random_state).pinned()
    names = feature_columns(model.features, source)
    label = source.column(model.label.name, "the label")
    picked = read_rows(source, names, label, summary.selection, None, model.label)
    values = evaluate(model.features, [picked.columns[name] for name in names])
    ranks = to_ranks(as_matrix(values), model.forest.cuts)
    weights = row_weights(parameters, model.label, np.maximum(picked.y, 0), picked.weights)
    fit = Fit(model, ranks, picked.y, plan_bagging(parameters, len(picked.y), weights))
    if training_digest(fit) != summary.training_digest:
        raise RfSqlError(
            f"Out-of-bag work needs the rows that the model was trained on, in the same order, "
            f"and {source.title} differs."
        )
    return fit, source, picked.trained


def require_out_of_bag(found: OutOfBag | None) -> OutOfBag:
    if found is None:
        raise RfSqlError(
            "This forest has no out-of-bag rows. Train with bootstrap, or use held-out rows."
        )
    return found


def with_out_of_bag(model: ModelRecord, source: Source, trained: Array, oob: OutOfBag) -> Relation:
    """The training rows with their out-of-bag predictions: NULL where every tree saw the row."""
    label, (predicted, probabilities) = model.label, model.conclude(oob.means)
    place = np.full(len(trained), -1)
    place[np.flatnonzero(trained)[oob.rows]] = np.arange(len(oob.rows))
    found = [pa.array(label.classes).take(predicted) if label.classes else pa.array(predicted)]
    found += [] if probabilities is None else map(pa.array, probabilities.T)
    columns = {f"c{i}": own.take(pa.array(place, mask=place < 0)) for i, own in enumerate(found)}
    outputs = [
        f"oob.c{i}::{'DOUBLE' if i else label.sql_type} AS {DUCKDB.identifier(name)}"
        for i, name in enumerate(label.output_names)
    ]
    replaced = [source.find(name) for name in label.output_names]
    kept = [f"given.{DUCKDB.identifier(name)}" for name in source.types if name not in replaced]
    sql = (
        f"SELECT {', '.join(kept + outputs)} FROM {INPUT} AS given "
        f"POSITIONAL JOIN {ATTACHED} AS oob WHERE oob.trained"
    )
    return source.query(sql, pa.table(columns | {"trained": trained}))
