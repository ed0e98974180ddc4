"""The whole of `train` and `tune`, from an open source to a finished model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from rf_sql.data.lineage import check_not_read
from rf_sql.data.options import ReadOptions
from rf_sql.data.output import copy_options, write_file
from rf_sql.data.source import Source
from rf_sql.dialects import find_dialect
from rf_sql.errors import RfSqlError, check_count
from rf_sql.features.columns import read_values, release_memory
from rf_sql.files import PathLike
from rf_sql.inspection.evaluation import Labelled, labelled, read_labelled
from rf_sql.inspection.permutation import permutation_importance
from rf_sql.kernels.growing.ensemble import Progress
from rf_sql.kernels.ranks import to_ranks
from rf_sql.parameters import Parameters
from rf_sql.record import ModelRecord
from rf_sql.training import tuning
from rf_sql.training.calibration import check_method
from rf_sql.training.fit import Fitter, assess, check_parameters
from rf_sql.training.out_of_bag import require_out_of_bag, with_out_of_bag
from rf_sql.training.rows import sampled
from rf_sql.training.table import Request, read_table


@dataclass(frozen=True)
class Steps:
    """What to do beyond growing the forest."""

    validation: Source | None = None
    calibration: str | None = None
    threshold: float | None = None
    positive: Any = None
    importance: bool = False
    oob_output: PathLike | None = None
    max_sql_bytes: int | None = None
    dialect: str = "bigquery"
    metric: str | None = None
    grid: tuple[Sequence[Any], Sequence[Any]] | None = None  # the settings that `tune` tries
    progress: Progress | None = None


def train(source: Source, request: Request, parameters: Parameters, steps: Steps) -> ModelRecord:
    if steps.validation and request.selection.holdout_where:
        raise RfSqlError("Give either --validation or --holdout-where, not both.")
    dialect = find_dialect(steps.dialect)
    check_count("max_sql_bytes", steps.max_sql_bytes, 1)
    if steps.oob_output:
        copy_options(steps.oob_output)
        check_not_read(steps.oob_output, source, steps.validation)
    source = sampled(source, request.selection.sample, parameters.random_state)
    if steps.oob_output:
        source, cells = source.read_once()
    table = read_table(source, request)
    check_parameters(parameters, table.label, table.y)
    check_method(steps.calibration, len(table.label.classes))
    fitter = Fitter(table, parameters.n_jobs, steps.progress)
    release_memory()
    fitter.head = fitter.head.with_threshold(table.label, steps.threshold, steps.positive)
    validation = _validation(fitter, steps.validation)

    found: dict[str, Any] = {}
    if steps.grid:
        judge = tuning.Judge(fitter, validation, steps.metric)
        parameters, found["tuning"] = tuning.tune(fitter, judge, parameters, *steps.grid)
    if steps.max_sql_bytes is not None:
        judge = tuning.Judge(fitter, validation, steps.metric)
        budget = tuning.Budget(
            steps.max_sql_bytes,
            dialect,
            lambda fit: (
                assess(fit, validation, steps.calibration)[0] if steps.calibration else fit.model
            ),
        )
        parameters, found["size_budget"] = tuning.fit_to_size(fitter, judge, parameters, budget)
    fit = fitter.fit(parameters)
    model, oob = assess(fit, validation, steps.calibration)

    if steps.importance and validation:
        ranks = to_ranks(validation.matrix, model.forest.cuts)
        found["permutation_importance"] = permutation_importance(
            model, ranks, validation.y, trained_share=validation.trained_share
        )
    elif steps.importance:
        require_out_of_bag(oob)
        found["permutation_importance"] = permutation_importance(
            model, fit.ranks, fit.y, fit.bagging
        )
    if steps.oob_output and table.trained is not None:
        scored = with_out_of_bag(
            model, source, cells.filter(table.trained), require_out_of_bag(oob)
        )
        write_file(scored, steps.oob_output)
    return replace(model, summary=replace(model.summary, **found))


def _validation(fitter: Fitter, source: Source | None) -> Labelled | None:
    reader, held = fitter.reader, fitter.table.held
    if source:
        # The inputs already hold the spellings that the options gave to each column.
        return read_labelled(reader, replace(source, options=ReadOptions()))
    if not held:
        return None
    values = read_values(reader.inputs, [held[own.name] for own in reader.inputs])
    return labelled(reader, values, held[reader.label.name], "the hold-out")
