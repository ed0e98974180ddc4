"""The Model that users hold. Each method hands over to one stage, which it imports when needed."""

from __future__ import annotations  # so that inspect.signature needs no type that loads late

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from rf_sql.data.connections import Connection, Relation
from rf_sql.data.opening import open_source
from rf_sql.data.options import ReadOptions, as_list
from rf_sql.data.source import Source
from rf_sql.decision import Prediction
from rf_sql.errors import RfSqlError
from rf_sql.files import PathLike
from rf_sql.forest.arrays import Array
from rf_sql.interval import USUAL_LEVEL
from rf_sql.record import Metrics, ModelRecord
from rf_sql.sql.wanted import Wanted
from rf_sql.storage import container, migration

if TYPE_CHECKING:
    from rf_sql.inspection.evaluation import Labelled
    from rf_sql.scoring.verify import Verification


class Model(ModelRecord):
    """A trained forest, with all that it needs to read new data.

    `data` is a file, a glob, a DuckDB relation or a data frame; with `con`, also a table or a
    SELECT. `reading` stands for the options for reading files, such as `encoding`.
    """

    @classmethod
    def of(cls, record: ModelRecord) -> Model:
        return cls(*(getattr(record, declared.name) for declared in fields(record)))

    def __repr__(self) -> str:
        return (
            f"<rf_sql.Model {self.digest}: {self.label.task} of {self.label.name!r} from "
            f"{len(self.inputs):,} features, {self.forest.n_trees:,} trees, "
            f"{self.forest.n_nodes:,} nodes>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the model file, which every later release can open."""
        return _unpickle, (bytes(container.to_bytes(self)),)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Only a pickle from 0.2.0 has a state."""
        vars(self).update(migration.from_pickled_state(state))

    def _repr_html_(self) -> str:
        from rf_sql.report.page import compact_page

        return compact_page(self)

    def save(self, path: PathLike) -> None:
        """Write the model file. An existing file is replaced only once the new one is whole."""
        container.save(self, path)

    def score(
        self,
        data: Any,
        engine: str = "sql",
        layout: str = "auto",
        *,
        con: Connection | None = None,
        keep: str | Sequence[str] | None = None,
        reasons: int | None = None,
        contributions: bool = False,
        interval: float | None = None,
        model_id: bool = False,
        threshold: float | None = None,
        positive: Any = None,
        limit: int | None = None,
        **reading: Any,
    ) -> Relation:
        """The input's columns (or those in `keep`), then the prediction and any probabilities.

        `limit` scores only the first so many rows.
        """
        from rf_sql.scoring.score import score

        model = self.with_threshold(threshold, positive)
        wanted = _wanted(
            keep, reasons=reasons, contributions=contributions, interval=interval, model_id=model_id
        )
        return score(model, _open(data, con, reading), engine, layout, wanted, limit)

    def explain(
        self,
        data: Any,
        *,
        con: Connection | None = None,
        keep: str | Sequence[str] | None = None,
        positive: Any = None,
        limit: int | None = None,
        progress: Callable[[int, int], None] | None = None,
        **reading: Any,
    ) -> Relation:
        """The input's columns, then `baseline` and each column's exact SHAP value.

        They are computed as the relation is read. `progress` is told the rows done and expected.
        """
        from rf_sql.scoring.score import score

        model, wanted = self.with_threshold(None, positive), _wanted(keep, shap=True)
        return score(model, _open(data, con, reading), "native", "auto", wanted, limit, progress)

    def predict(self, data: Any, *, con: Connection | None = None, **reading: Any) -> Array:
        """Each row's class or value. `data` can also be an array with a column for each input."""
        predicted = self._predict(data, con, reading).predicted
        return np.array(self.label.class_values)[predicted] if self.label.classes else predicted

    def predict_proba(self, data: Any, *, con: Connection | None = None, **reading: Any) -> Array:
        """An array of (rows, classes), in the order of `label.classes`."""
        if (probabilities := self._predict(data, con, reading).probabilities) is None:
            raise RfSqlError("A regression has no probabilities. Use predict.")
        return probabilities

    def to_sql(
        self,
        table: str | None = None,
        dialect: str = "duckdb",
        layout: str = "auto",
        *,
        keep: str | Sequence[str] | None = None,
        reasons: int | None = None,
        contributions: bool = False,
        interval: float | None = None,
        model_id: bool = False,
        threshold: float | None = None,
        positive: Any = None,
        dbt_ref: str | None = None,
        view: bool = False,
        nodes_table: str | None = None,
    ) -> str:
        """One SELECT that scores `table`, or the dbt model `dbt_ref`, with no Python.

        With `view` it works row by row, so that a filter or a LIMIT round it reaches the table.
        """
        from rf_sql.sql.compiler import Target, compile_sql

        target = Target(table, dbt_ref, view, nodes_table)
        model = self.with_threshold(threshold, positive)
        wanted = _wanted(
            keep, reasons=reasons, contributions=contributions, interval=interval, model_id=model_id
        )
        return compile_sql(model, target, dialect, layout, wanted)

    def install(
        self,
        con: Connection,
        name: str,
        *,
        layout: str = "auto",
        replace: bool = False,
        force: bool = False,
        keep: str | Sequence[str] | None = None,
        reasons: int | None = None,
        contributions: bool = False,
        interval: float | None = None,
        model_id: bool = False,
    ) -> None:
        """Store the model in the database, so that `FROM name(some_table)` works in any client."""
        from rf_sql.scoring.install import install

        wanted = _wanted(
            keep, reasons=reasons, contributions=contributions, interval=interval, model_id=model_id
        )
        install(self, con, name, layout, wanted, replace=replace, force=force)

    def register(
        self,
        con: Connection,
        name: str,
        *,
        keep: str | Sequence[str] | None = None,
        reasons: int | None = None,
        contributions: bool = False,
        interval: float | None = None,
        model_id: bool = False,
    ) -> None:
        """Make `FROM name(some_table)` run the native kernel, on this connection only."""
        from rf_sql.scoring.install import register

        wanted = _wanted(
            keep, reasons=reasons, contributions=contributions, interval=interval, model_id=model_id
        )
        register(self, con, name, wanted)

    def verify(
        self,
        data: Any = None,
        *,
        con: Connection | None = None,
        layout: str = "auto",
        sql: str | None = None,
        table: str = "rows_to_verify",
        **reading: Any,
    ) -> Verification:
        """Compare the compiled SQL, or `sql` reading `table`, with the native kernel.

        It runs on generated edge rows, and on `data` if given. The result is true if they agree.
        """
        from rf_sql.data.servers import dialect_of
        from rf_sql.scoring.verify import verify, verify_on_server

        if dialect := dialect_of(con):
            return verify_on_server(self, con, dialect, data, sql)
        return verify(self, None if data is None else _open(data, con, reading), layout, sql, table)

    def evaluate(
        self,
        data: Any,
        *,
        con: Connection | None = None,
        threshold: float | None = None,
        positive: Any = None,
        by: str | None = None,
        interval: float | None = None,
        **reading: Any,
    ) -> Metrics:
        """Metrics on labelled rows, under BigQuery ML's names; with `by`, also for each segment."""
        from rf_sql.inspection.evaluation import measure_interval, measure_model, read_labelled

        model = self.with_threshold(threshold, positive)
        rows = read_labelled(self.reader, _open(data, con, reading), by=by)
        found = measure_model(model, rows, None if positive is None else model.head.positive)
        if interval is not None:
            return found | measure_interval(model, rows, interval)
        has_usual = model.intervals and model.intervals.multiples.reach >= USUAL_LEVEL
        return found | measure_interval(model, rows, USUAL_LEVEL) if has_usual else found

    def drift(
        self,
        data: Any,
        *,
        con: Connection | None = None,
        fail_over: float | Mapping[str, float] | None = None,
        **reading: Any,
    ) -> Relation:
        """How far each input and the predictions have moved from training. With `fail_over`, only
        those that have moved further than that."""
        from rf_sql.scoring.drift import drift
        from rf_sql.sql.drift import gate_sql

        return drift(self, _open(data, con, reading), gate_sql(fail_over))

    def drift_sql(
        self,
        table: str | None = None,
        *,
        dbt_ref: str | None = None,
        fail_over: float | Mapping[str, float] | None = None,
    ) -> str:
        """`drift` as one SELECT for DuckDB. With `fail_over` it serves as a dbt test."""
        from rf_sql.sql.compiler import Target
        from rf_sql.sql.drift import compile_drift, gate_sql

        return compile_drift(self, Target(table, dbt_ref), gate_sql(fail_over))

    def describe(self) -> dict[str, Any]:
        """Features, settings, size, out-of-bag metrics and importances, ready for JSON."""
        from rf_sql.inspection.description import describe

        return describe(self)

    def report(self, data: Any = None, *, con: Connection | None = None, **reading: Any) -> str:
        """A self-contained HTML page that explains the model. Labelled `data` adds most charts."""
        from rf_sql.report.page import full_page

        return full_page(self, None if data is None else _open(data, con, reading))

    def permutation_importance(
        self,
        data: Any,
        *,
        oob: bool = False,
        repeats: int = 5,
        groups: Mapping[str, Sequence[str]] | None = None,
        metric: str | None = None,
        con: Connection | None = None,
        **reading: Any,
    ) -> dict[str, Any]:
        """The quality lost by shuffling each feature or group: on held-out `data` or, with `oob`,
        out of bag on the training data."""
        from rf_sql.inspection.permutation import permutation_importance
        from rf_sql.kernels.ranks import to_ranks
        from rf_sql.training.out_of_bag import restore_fit, training_sample

        measure = partial(permutation_importance, repeats=repeats, groups=groups, metric=metric)
        if oob:
            fit, _ = restore_fit(self, training_sample(self, _open(data, con, reading)))
            return measure(self, fit.ranks, fit.y, fit.bagging)
        matrix, y, trained_share, _ = self._labelled(data, con, reading)
        return measure(self, to_ranks(matrix, self.forest.cuts), y, trained_share=trained_share)

    def oob_predictions(
        self, data: Any, *, con: Connection | None = None, **reading: Any
    ) -> Relation:
        """The training `data`, with each row predicted by the trees that did not see it."""
        from rf_sql.training.out_of_bag import out_of_bag_rows

        return out_of_bag_rows(self, _open(data, con, reading))

    def votes(self, data: Any, *, con: Connection | None = None, **reading: Any) -> Array:
        """Each tree's own class or value for each row: an array of (rows, trees)."""
        from rf_sql.inspection.trees import tree_votes

        return tree_votes(self, self._matrix(data, con, reading))

    def diversity(
        self, data: Any, *, con: Connection | None = None, **reading: Any
    ) -> dict[str, Any]:
        """One tree's strength, the mean correlation between trees, and the variance floor."""
        from rf_sql.inspection.trees import diversity

        return diversity(self, self._labelled(data, con, reading))

    def to_bigquery_ml(self, name: str, table: str, **arguments: Any) -> str:
        """The `CREATE MODEL` for the closest forest in BigQuery. See `bigquery.create_model`."""
        from rf_sql.bigquery.ddl import from_model

        return from_model(self, name, table, **arguments)

    def _matrix(self, data: Any, con: Connection | None, reading: dict[str, Any]) -> Array:
        from rf_sql.features.arrays import array_values
        from rf_sql.features.matching import read_inputs

        if isinstance(data, np.ndarray):
            return self.reader.feature_matrix(array_values(self.inputs, data))
        return self.reader.feature_matrix(read_inputs(self.inputs, _open(data, con, reading))[1])

    def _predict(self, data: Any, con: Connection | None, reading: dict[str, Any]) -> Prediction:
        from rf_sql.inspection.evaluation import predict

        return predict(self, self._matrix(data, con, reading))

    def _labelled(self, data: Any, con: Connection | None, reading: dict[str, Any]) -> Labelled:
        from rf_sql.inspection.evaluation import read_labelled

        return read_labelled(self.reader, _open(data, con, reading))


def _open(data: Any, con: Connection | None, reading: dict[str, Any]) -> Source:
    return open_source(data, con, ReadOptions.of(reading))


def _wanted(keep: str | Sequence[str] | None, **outputs: Any) -> Wanted:
    return Wanted(None if keep is None else as_list(keep), **outputs)


def _unpickle(content: bytes) -> Model:
    """Pickles name this function, so it must stay here."""
    return Model.of(container.from_bytes(content, "The pickled model", check=False))
