"""The whole of `train` and `tune`, from an open source to a finished model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from rf_sql.data.lineage import check_not_read
from rf_sql.data.options import ReadOptions
from rf_sql.data.output import copy_options, write_file
from rf_sql.data.source import Source
from rf_sql.dialects import find_dialect
from rf_sql.errors import RfSqlError, check_count, without_repeats
from rf_sql.features.columns import read_values, release_memory
from rf_sql.features.feature import Feature
from rf_sql.files import PathLike
from rf_sql.inspection.decisions import checked_goal
from rf_sql.inspection.evaluation import Labelled, labelled, read_labelled
from rf_sql.inspection.out_of_bag import OutOfBag
from rf_sql.inspection.permutation import permutation_importance
from rf_sql.kernels.growing.ensemble import Progress
from rf_sql.kernels.ranks import to_ranks
from rf_sql.parameters import Parameters
from rf_sql.record import ModelRecord
from rf_sql.training import concerns, search
from rf_sql.training.budget import Budget, fit_to_size, shrink_to_size
from rf_sql.training.calendar import helpful_parts
from rf_sql.training.calibration import check_method
from rf_sql.training.constraints import check_constraints
from rf_sql.training.fit import Fit, Fitter, assess, check_parameters
from rf_sql.training.judge import Judge
from rf_sql.training.out_of_bag import require_out_of_bag, with_out_of_bag
from rf_sql.training.policy import Policy, check_goal
from rf_sql.training.rows import sampled
from rf_sql.training.table import Request, TrainingTable, read_table


@dataclass(frozen=True)
class Steps:
    """What to do beyond growing the forest."""

    free: Sequence[str] = ()  # the settings that the user left for training to choose
    classic: bool = True  # choose nothing: no settings, no parts of dates, no calibration
    validation: Source | None = None
    calibration: str | None = None
    threshold: float | None = None
    positive: Any = None
    flag_top: float | None = None
    cost: Any = None
    importance: bool = False
    oob_output: PathLike | None = None
    max_sql_bytes: int | None = None
    dialect: str = "bigquery"
    metric: str | None = None
    grid: tuple[Sequence[Any], Sequence[Any]] | None = None  # the settings that `tune` tries
    progress: Progress | None = None


def train(source: Source, request: Request, parameters: Parameters, steps: Steps) -> ModelRecord:
    selection = request.selection
    _at_most_one(
        validation=steps.validation,
        holdout_where=selection.holdout_where,
        time=selection.time,
        group=selection.group,
    )
    _at_most_one(threshold=steps.threshold, flag_top=steps.flag_top, cost=steps.cost)
    find_dialect(steps.dialect)
    check_count("max_sql_bytes", steps.max_sql_bytes, 1)
    checked_goal(steps.flag_top, steps.cost)
    if steps.oob_output:
        copy_options(steps.oob_output)
        check_not_read(steps.oob_output, source, steps.validation)
    source = sampled(source, selection.sample, parameters.random_state)
    if steps.oob_output:
        source, cells = source.read_once()

    refits = bool(selection.time or selection.group)
    with without_repeats():
        table = read_table(source, request, parameters.random_state if refits else None)
        table.ignores_order = not steps.classic
        model, oob = _develop(table, parameters, steps)
        if refits:
            table = replace(read_table(source, request), ignores_order=table.ignores_order)
            model, oob = _refit(model, table, steps)
    if steps.oob_output:
        scored = with_out_of_bag(
            model, source, cells.filter(table.trained), require_out_of_bag(oob)
        )
        write_file(scored, steps.oob_output)
    return model


def _at_most_one(**arguments: Any) -> None:
    given = [
        f"--{name.replace('_', '-')}" for name, value in arguments.items() if value is not None
    ]
    if len(given) > 1:
        raise RfSqlError(f"Give either {given[0]} or {given[1]}, not both.")


def _develop(
    table: TrainingTable, parameters: Parameters, steps: Steps
) -> tuple[ModelRecord, OutOfBag | None]:
    """Choose the forest, grow it, fit its head, and measure it."""
    label, goal = table.label, checked_goal(steps.flag_top, steps.cost)
    check_parameters(parameters, label, table.y)
    check_constraints(parameters, table.inputs, label)
    check_method(steps.calibration, len(label.classes))
    if goal:
        check_goal(label, table.y, steps.positive)
    if not steps.classic:
        table.derived = tuple(  # a weekday would undo the order of its date
            own
            for own in helpful_parts(table, parameters)
            if table.inputs[own.input].name not in parameters.constrained
        )
    timeline = None if steps.validation or table.held else concerns.timeline(table)
    fitter = Fitter(table, parameters.n_jobs, steps.progress)
    release_memory()
    fitter.head = fitter.head.with_threshold(label, steps.threshold, steps.positive)
    validation = _validation(fitter, steps.validation)
    judge = Judge(len(label.classes), validation, steps.metric)

    chooser = None if steps.classic else search.able_judge(fitter, parameters, judge)
    is_weighted = parameters.class_weight is not None or table.weights is not None
    is_plain = steps.calibration is None and parameters.voting == "soft" and not is_weighted
    policy = Policy(
        steps.calibration, chooser is judge and is_plain and len(label.classes) > 1, goal
    )
    found: dict[str, Any] = {}
    if steps.grid:
        parameters, found["tuning"] = search.tune(fitter, judge, parameters, *steps.grid)
    elif chooser and steps.free:
        parameters = search.choose(fitter, chooser, parameters, steps.free, policy.sharpens)
        found["chosen"] = {name: getattr(parameters, name) for name in steps.free}
    if steps.max_sql_bytes is not None:
        budget = Budget(
            steps.max_sql_bytes,
            find_dialect(steps.dialect),
            lambda fit: assess(fit, validation, policy)[0],
        )
        parameters, found["size_budget"] = fit_to_size(fitter, judge, parameters, budget)

    later = None
    if timeline and fitter.bagging(parameters).leaves_rows_out:
        later = concerns.forecast_of_later_rows(fitter, parameters, timeline[1])
    fit = fitter.fit(parameters)
    model, oob = assess(fit, validation, policy, every_row=bool(steps.oob_output))
    fit = replace(fit, model=model)
    worries = concerns.leaks(fit) + concerns.no_skill(model)
    if timeline and later and oob:
        worries += concerns.later_is_worse(fit, oob, timeline[0], *later)
    if steps.importance:
        found["permutation_importance"] = _importance(fit, validation, oob)
    return replace(model, summary=replace(model.summary, concerns=tuple(worries), **found)), oob


def _refit(
    developed: ModelRecord, table: TrainingTable, steps: Steps
) -> tuple[ModelRecord, OutOfBag | None]:
    """The same forest and head on all the rows. What the held-out rows showed stays with it."""
    places = {own.name: place for place, own in enumerate(table.inputs)}
    table.derived = tuple(
        Feature(places[name], own.transform)
        for own in developed.features[len(developed.inputs) :]
        if (name := developed.inputs[own.input].name) in places
    )
    fitter, parameters = (
        Fitter(table, developed.parameters.n_jobs, steps.progress),
        developed.parameters,
    )
    fitter.head = developed.head
    kept = (
        "validation",
        "baseline",
        "operating_point",
        "permutation_importance",
        "tuning",
        "chosen",
        "concerns",
    )
    found = {name: getattr(developed.summary, name) for name in kept}
    if steps.max_sql_bytes is not None:  # more rows make larger trees
        budget = Budget(steps.max_sql_bytes, find_dialect(steps.dialect), lambda fit: fit.model)
        parameters, size = shrink_to_size(fitter, parameters, budget)
        found["size_budget"] = (developed.summary.size_budget or {}) | {"sql_bytes": size}
    model, oob = assess(fitter.fit(parameters), every_row=bool(steps.oob_output))
    if model.intervals and developed.intervals:
        intervals = replace(model.intervals, multiples=developed.intervals.multiples)
        model = replace(model, intervals=intervals)
    return replace(model, summary=replace(model.summary, **found)), oob


def _importance(fit: Fit, validation: Labelled | None, oob: OutOfBag | None) -> dict[str, Any]:
    if validation is None:
        require_out_of_bag(oob)
        return permutation_importance(fit.model, fit.ranks, fit.y, fit.bagging)
    ranks, share = to_ranks(validation.matrix, fit.model.forest.cuts), validation.trained_share
    return permutation_importance(fit.model, ranks, validation.y, trained_share=share)


def _validation(fitter: Fitter, source: Source | None) -> Labelled | None:
    reader, held = fitter.reader, fitter.table.held
    if source:
        # The inputs already hold the spellings that the options gave to each column.
        return read_labelled(
            reader, replace(source, options=ReadOptions(coerce=source.options.coerce))
        )
    if not held:
        return None
    values = read_values(reader.inputs, [held[own.name] for own in reader.inputs])
    return labelled(reader, values, held[reader.label.name], "the hold-out")
