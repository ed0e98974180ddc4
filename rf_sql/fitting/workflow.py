"""The whole of `train` and `tune`, from an open source to a finished model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from rf_sql.data.options import ReadOptions
from rf_sql.data.output import copy_options, write_file
from rf_sql.data.source import Source
from rf_sql.dialects import find_dialect
from rf_sql.errors import RfSqlError
from rf_sql.features.columns import evaluate, release_memory
from rf_sql.features.drift import HEAD_ROWS, head_digest
from rf_sql.features.matching import read_features
from rf_sql.files import PathLike, check_output
from rf_sql.fitting import search
from rf_sql.fitting.calibration import check_method
from rf_sql.fitting.fit import Fitter, assess, check_parameters
from rf_sql.fitting.revisit import require_out_of_bag, with_out_of_bag
from rf_sql.fitting.rows import sampled
from rf_sql.fitting.table import Request, TrainingTable, read_table
from rf_sql.forest.ranks import to_ranks
from rf_sql.inspection.evaluation import Labelled, labelled, read_labelled
from rf_sql.inspection.permutation import permutation_importance
from rf_sql.parameters import Parameters
from rf_sql.record import ModelRecord
from rf_sql.training.ensemble import Progress


@dataclass(frozen=True)
class Extras:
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


def train(source: Source, request: Request, parameters: Parameters, extras: Extras) -> ModelRecord:
    if extras.validation and request.selection.holdout_where:
        raise RfSqlError("Give either --validation or --holdout-where, not both.")
    dialect = find_dialect(extras.dialect)
    whole, source = source, sampled(source, request.selection.sample, parameters.random_state)
    if extras.oob_output:
        copy_options(extras.oob_output)
        check_output(extras.oob_output, [*source.paths, *(extras.validation or source).paths])
        source = source.pinned()
    table = read_table(source, request)
    if request.selection.sample:
        head = replace(whole, relation=whole.relation.limit(HEAD_ROWS), options=ReadOptions())
        digest = head_digest(read_features(table.features, head)[1])
        table.summary = replace(table.summary, head_digest=digest)
    check_parameters(parameters, table.label, table.y)
    check_method(extras.calibration, len(table.label.classes))
    fitter = Fitter(table, parameters.n_jobs, extras.progress)
    release_memory()
    fitter.decision = fitter.decision.changed(table.label, extras.threshold, extras.positive)
    validation = _validation(table, extras.validation)

    found: dict[str, Any] = {}
    if extras.grid:
        judge = search.Judge(fitter, validation, extras.metric)
        parameters, found["tuning"] = search.tune(fitter, judge, parameters, *extras.grid)
    if extras.max_sql_bytes is not None:
        judge = search.Judge(fitter, validation, extras.metric)
        budget = search.Budget(
            extras.max_sql_bytes,
            dialect,
            lambda fit: (
                assess(fit, validation, extras.calibration)[0] if extras.calibration else fit.model
            ),
        )
        parameters, found["size_budget"] = search.fit_to_size(fitter, judge, parameters, budget)
    fit = fitter.fit(parameters)
    model, oob = assess(fit, validation, extras.calibration)

    if extras.importance and validation:
        ranks = to_ranks(validation.matrix, model.forest.cuts)
        found["permutation_importance"] = permutation_importance(model, ranks, validation.y)
    elif extras.importance:
        require_out_of_bag(oob)
        found["permutation_importance"] = permutation_importance(
            model, fit.ranks, fit.y, fit.bagging
        )
    if extras.oob_output and table.trained is not None:
        scored = with_out_of_bag(model, source, table.trained, require_out_of_bag(oob))
        write_file(scored, extras.oob_output)
    return replace(model, summary=replace(model.summary, **found))


def _validation(table: TrainingTable, source: Source | None) -> Labelled | None:
    if source:
        # The features already hold the spellings that the options gave to each column.
        source = replace(source, options=ReadOptions())
        return read_labelled(table.features, table.label, source, table.summary.head_digest)
    if not table.held:
        return None
    values = evaluate(table.features, [table.held[feature.name] for feature in table.features])
    return labelled(table.label, values, table.held[table.label.name], "the hold-out")
