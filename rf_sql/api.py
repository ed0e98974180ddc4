"""The library's entry points: ways to get a Model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from rf_sql.data.connections import Connection
from rf_sql.data.opening import open_source
from rf_sql.data.options import ReadOptions, as_list
from rf_sql.files import PathLike
from rf_sql.model import Model
from rf_sql.parameters import CHOSEN, Parameters
from rf_sql.record import Selection
from rf_sql.storage import container

Names = str | Sequence[str] | None


def train(
    data: Any,
    label: str,
    *,
    con: Connection | None = None,
    task: str | None = None,
    features: Names = None,
    exclude: Names = None,
    categorical: Names = None,
    weight: str | None = None,
    sample: int | None = None,
    validation: Any = None,
    holdout_where: str | None = None,
    time: str | None = None,
    group: str | None = None,
    classic: bool = False,
    calibration: str | None = None,
    threshold: float | None = None,
    positive: Any = None,
    flag_top: float | None = None,
    cost: Mapping[str, float] | str | None = None,
    importance: bool = False,
    oob_output: PathLike | None = None,
    max_sql_bytes: int | None = None,
    dialect: str = "bigquery",
    metric: str | None = None,
    progress: Callable[[int, int], None] | None = None,
    _grid: tuple[Sequence[Any], Sequence[Any]] | None = None,
    **settings: Any,
) -> Model:
    """Train a forest to predict the column `label`, and score it out of bag.

    It chooses the leaf size and the features per split where they are not given, unless `classic`.
    `data` is a file, a glob, a DuckDB relation or a data frame; with `con`, also a table or a
    SELECT. `settings` are the forest's parameters, such as `n_estimators`, and the options for
    reading files, such as `encoding`. docs/reference.md explains every argument.
    """
    options = ReadOptions.take(settings)
    parameters = Parameters.of(settings)
    source = open_source(data, con, options)
    source.column(label, "the label")  # before the slow imports
    parameters = replace(
        parameters,
        increasing=tuple(source.require(parameters.increasing, "to be increasing")),
        decreasing=tuple(source.require(parameters.decreasing, "to be decreasing")),
    )

    from rf_sql.training import workflow
    from rf_sql.training.table import Request

    selection = Selection(weight, holdout_where, sample, time, group)
    request = Request(
        label, task, as_list(features), as_list(exclude), as_list(categorical), selection
    )
    steps = workflow.Steps(
        free=[name for name in CHOSEN if name not in settings],
        classic=classic,
        flag_top=flag_top,
        cost=cost,
        validation=None if validation is None else open_source(validation, con, options),
        calibration=calibration,
        threshold=threshold,
        positive=positive,
        importance=importance,
        oob_output=oob_output,
        max_sql_bytes=max_sql_bytes,
        dialect=dialect,
        metric=metric,
        grid=_grid,
        progress=progress,
    )
    return Model.of(workflow.train(source, request, parameters, steps))


def tune(
    data: Any,
    label: str,
    *,
    max_features: Any = None,
    min_samples_leaf: Any = None,
    **arguments: Any,
) -> Model:
    """Like `train`, but try every pair of `max_features` and `min_samples_leaf` and keep the best.

    Either may be a list of values to try. `describe()["tuning"]` holds the table of scores.
    """
    return train(data, label, _grid=(as_list(max_features), as_list(min_samples_leaf)), **arguments)


def load(path: PathLike) -> Model:
    """Open a model file, after checking that it is whole and valid."""
    return Model.of(container.load(path))


def load_installed(con: Connection, name: str) -> Model:
    """Get back a model that `Model.install` stored in a database."""
    from rf_sql.scoring import install

    return Model.of(install.load_installed(con, name))


def list_installed(con: Connection) -> list[dict[str, Any]]:
    """The name, label, size and layout of each model installed in a database."""
    from rf_sql.scoring import install

    return install.list_installed(con)


def rollback(con: Connection, name: str, *, force: bool = False) -> str:
    """Return to the model that an installed one replaced, and give its digest."""
    from rf_sql.scoring import install

    return install.rollback(con, name, force=force)


def uninstall(con: Connection, name: str, *, force: bool = False) -> None:
    """Drop an installed model, its history, and the tables that belong to them."""
    from rf_sql.scoring import install

    install.uninstall(con, name, force=force)


def from_sklearn(
    fitted: Any, *, label: str | None = None, features: Sequence[str] | None = None
) -> Model:
    """`import_model` for a fitted scikit-learn model or pipeline."""
    return import_model(fitted, label=label, features=features)


def import_model(
    fitted_or_path: Any,
    *,
    label: str | None = None,
    features: Sequence[str] | None = None,
    check: Any = None,
    trust_pickle: bool = False,
    con: Connection | None = None,
    **reading: Any,
) -> Model:
    """Import a tree model or pipeline of scikit-learn, XGBoost or LightGBM, or a BigQuery export.

    `label` names the output columns, by default after "label". `features` names the input columns,
    by default as they were in `fit`, or x0, x1 and so on. The result is compared with the original
    on generated rows, and on the data in `check`.
    """
    from rf_sql.importing import importer

    options = ReadOptions.of(reading)
    source = None if check is None else open_source(check, con, options)
    return Model.of(importer.import_model(fitted_or_path, label, features, source, trust_pickle))
