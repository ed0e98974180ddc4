"""The four estimators."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, make_dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import _check_categorical_features, check_is_fitted

from rf_sql.errors import RfSqlError
from rf_sql.estimators import checks
from rf_sql.estimators.export import to_sklearn
from rf_sql.estimators.tree import Tree, paths_to
from rf_sql.features.arrays import default_names, frame_columns, inputs_as_typed, label_of
from rf_sql.features.columns import read_values
from rf_sql.features.inputs import InputColumn, NumberInput
from rf_sql.forest.arrays import Array, Forest
from rf_sql.forest.build import concatenate
from rf_sql.inspection.description import impurity_importance
from rf_sql.inspection.out_of_bag import OutOfBag
from rf_sql.kernels.growing.bagging import plan_bagging, rows_drawn
from rf_sql.kernels.predict import find_leaves, predict_totals
from rf_sql.kernels.ranks import to_ranks
from rf_sql.model import Model
from rf_sql.parameters import NAMES, Parameters
from rf_sql.record import Summary
from rf_sql.training.fit import Fit, Fitter, assess
from rf_sql.training.table import TrainingTable, order_levels
from rf_sql.training.weights import row_weights

# The parameters that depend on the estimator, or whose default is not the one that `train` has.
_DECLARED_BELOW = {
    *("criterion", "max_features", "class_weight", "voting"),
    *("bootstrap", "extra_trees", "random_state", "increasing", "decreasing"),
}
_WithParameters: Any = make_dataclass(
    "_WithParameters",
    [
        (own.name, own.type, field(default=own.default, kw_only=own.name != "n_estimators"))
        for own in fields(Parameters)
        if own.name not in _DECLARED_BELOW
    ],
    bases=(BaseEstimator,),
    eq=False,
    repr=False,
)


@dataclass(eq=False, repr=False, kw_only=True)
class _Forest(_WithParameters):
    bootstrap: bool = True
    oob_score: bool | Callable[[Array, Array], float] = False
    random_state: Any = None
    verbose: int = 0
    warm_start: bool = False
    monotonic_cst: Any = None
    categorical_features: Any = None

    _extra_trees: ClassVar[bool] = False
    if TYPE_CHECKING:
        classes_: Array = field(init=False)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        earlier: Model | None = getattr(self, "model_", None) if self.warm_start else None
        parameters = self._parameters(earlier)
        table = self._table(X, y, sample_weight, earlier)
        parameters = checks.with_constraints(parameters, self.monotonic_cst, table)
        if earlier is None:
            fit = Fitter(table, self.n_jobs).fit(parameters)
        elif self.n_estimators > earlier.forest.n_trees:
            fit = self._extend(earlier, table, parameters)
        else:
            self._refuse_shrinking(earlier)
            if hasattr(self, "oob_score_") or not self.oob_score:
                return self
            matrix = earlier.reader.feature_matrix(list(table.values))
            bagging = Fitter(table, self.n_jobs).bagging(parameters)
            fit = Fit(earlier, to_ranks(matrix, earlier.forest.cuts), table.y, bagging)
        model, oob = assess(fit, out_of_bag=bool(self.oob_score), every_row=True)
        self.model_ = Model.of(model)
        self._row_weights = row_weights(parameters, table.label, table.y, table.weights)
        for stale in ("oob_score_", "oob_decision_function_", "oob_prediction_"):
            self.__dict__.pop(stale, None)
        if self.oob_score:
            self._score_out_of_bag(fit, oob)
        return self

    def apply(self, X: Any) -> Array:
        """The leaf that each row reaches in each tree."""
        matrix = self._matrix(X)
        return find_leaves(self.model_.forest, matrix)

    def decision_path(self, X: Any) -> tuple[Any, Array]:
        """A sparse matrix of the nodes that each row passes, and where each tree starts."""
        leaves = self.apply(X)
        return paths_to(self.model_.forest, leaves), self.model_.forest.roots.copy()

    def to_sklearn(self) -> Any:
        """The same trees as a real scikit-learn forest, for tools that accept nothing else."""
        check_is_fitted(self)
        return to_sklearn(self, self._counterpart())

    @property
    def estimator(self) -> Any:
        """An unfitted scikit-learn tree of the kind that this forest grows."""
        return self._counterpart().estimator

    def _counterpart(self) -> Any:
        from sklearn.ensemble import _forest

        task = "Classifier" if isinstance(self, ClassifierMixin) else "Regressor"
        name = ("ExtraTrees" if self._extra_trees else "RandomForest") + task
        return getattr(_forest, name)()

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows drawn for each tree, with a row repeated as often as it was drawn."""
        check_is_fitted(self)
        model = self.model_
        bagging = plan_bagging(model.parameters, model.summary.rows, self._row_weights, True)
        return [rows_drawn(bagging, tree) for tree in range(model.forest.n_trees)]

    @property
    def feature_importances_(self) -> Array:
        check_is_fitted(self)
        return impurity_importance(self.model_)

    @property
    def estimators_(self) -> list[Tree]:
        check_is_fitted(self)
        forest = self.model_.forest
        return [Tree(self, forest.take(tree, tree + 1), tree) for tree in range(forest.n_trees)]

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Tree]:
        return iter(self.estimators_)

    def __bool__(self) -> bool:
        return True  # without asking for a length, which only a fitted forest has

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _parameters(self, earlier: Model | None) -> Parameters:
        given = {name: value for name, value in vars(self).items() if name in NAMES}
        if given["criterion"] == "friedman_mse":  # the same splits under another name
            given["criterion"] = "squared_error"
        if earlier is not None:
            given["random_state"] = earlier.parameters.random_state
        elif not isinstance(self.random_state, Integral):
            given["random_state"] = int(check_random_state(self.random_state).randint(2**31 - 1))
        parameters = Parameters.of(given | {"extra_trees": self._extra_trees})
        if self.oob_score and not self.bootstrap and self.max_samples is None:
            raise RfSqlError(
                "Out of bag estimation is only available with bootstrap or max_samples."
            )
        return parameters

    def _table(self, X: Any, y: Any, sample_weight: Any, earlier: Model | None) -> TrainingTable:
        name = y.name if isinstance(getattr(y, "name", None), str) and y.name else "label"
        given, X = X, checks.checked_rows(self, X, y, reset=earlier is None)
        y, classes = self._encode(checks.checked_labels(y, X.shape[0]), earlier is None)
        weights = checks.checked_sample_weight(sample_weight, len(y))
        names = list(getattr(self, "feature_names_in_", default_names(self.n_features_in_)))
        label = label_of(name, classes)
        inputs: tuple[InputColumn, ...]
        if earlier is not None:
            inputs, values = earlier.inputs, list(self._as_matrix(X).T)
        else:
            named = given if hasattr(given, "columns") else X
            self.is_categorical_ = _check_categorical_features(named, self.categorical_features)
            inputs, values = self._read(X, names, y, len(label.classes))
        self.n_outputs_ = 1
        summary = Summary(rows=len(y), drawn_by_weight=True)
        return TrainingTable(inputs, label, values, y, weights, summary)

    def _read(
        self, X: Any, names: list[str], y: Array, n_classes: int
    ) -> tuple[tuple[InputColumn, ...], Any]:
        """An input for each column, and its values."""
        if checks.is_matrix(X) and self.is_categorical_ is None:
            return tuple(map(NumberInput, names)), X.T
        columns = frame_columns(X, names)
        inputs = inputs_as_typed(columns, self.is_categorical_)
        return order_levels(inputs, read_values(inputs, columns), y, n_classes)

    def _encode(self, y: Array, reset: bool) -> tuple[Array, Array | None]:
        """The labels as the core takes them, and the classes if there are any."""
        return checks.as_values(y), None

    def _extend(self, earlier: Model, table: TrainingTable, parameters: Parameters) -> Fit:
        matrix = earlier.reader.feature_matrix(list(table.values))
        fit = Fitter(table, self.n_jobs).fit(parameters, first_tree=earlier.forest.n_trees)
        forest = concatenate(earlier.forest, fit.model.forest)
        # If the earlier trees saw other rows, no one sketch tells what is held out.
        is_same = fit.model.summary.sketch == earlier.summary.sketch
        summary = fit.model.summary if is_same else replace(fit.model.summary, sketch=None)
        return replace(
            fit,
            model=replace(fit.model, forest=forest, summary=summary),
            ranks=to_ranks(matrix, forest.cuts),
        )

    def _refuse_shrinking(self, earlier: Model) -> None:
        if self.n_estimators < earlier.forest.n_trees:
            raise RfSqlError(
                f"n_estimators={self.n_estimators} must be larger or equal to the "
                f"{earlier.forest.n_trees} trees already grown when warm_start is on."
            )
        warnings.warn(
            "Warm-start fitting without increasing n_estimators does not fit new trees.",
            stacklevel=3,
        )

    def _score_out_of_bag(self, fit: Fit, oob: OutOfBag | None) -> None:
        """Rows that every tree saw are NaN in the predictions, and left out of the score."""
        model = self.model_
        if oob is None or (metrics := model.summary.oob) is None:
            raise RfSqlError("No row was left out of any tree, so there is no out-of-bag score.")
        if n_unscored := len(fit.y) - len(oob.rows):
            reason = "too few trees were used to compute any reliable OOB estimates"
            if len(fit.bagging.chances):
                reason = (
                    "a bootstrap draws heavy rows into every tree, so the score is biased. "
                    "rf_sql.train weighs rows in a way that leaves them all out alike"
                )
                summary = replace(model.summary, oob=None, oob_curve=[], baseline=None)
                self.model_ = replace(model, summary=summary)
            warnings.warn(
                f"Some inputs do not have OOB scores ({n_unscored:,} of {len(fit.y):,}): {reason}.",
                stacklevel=3,
            )
        scores = np.full((len(fit.y), oob.scores.shape[1]), np.nan)
        scores[oob.rows] = oob.scores
        y, predicted = fit.y[oob.rows], model.head.predict(oob.scores).predicted
        if model.label.is_classification:
            self.oob_decision_function_, default = scores, "accuracy"
            y, predicted = self.classes_[y], self.classes_[predicted]
        else:
            self.oob_prediction_, default = scores[:, 0], "r2_score"
        self.oob_score_ = (
            self.oob_score(y, predicted) if callable(self.oob_score) else metrics[default]
        )

    def _matrix(self, X: Any) -> Array:
        if not hasattr(self, "model_"):
            check_is_fitted(self)
        return self._as_matrix(checks.checked_rows(self, X, reset=False))

    def _as_matrix(self, X: Any) -> Array:
        model = self.model_
        if checks.is_matrix(X) and model.reads_only_numbers:
            return X
        columns = frame_columns(X, [own.name for own in model.inputs])
        return model.reader.feature_matrix(read_values(model.inputs, columns))

    def _scores(self, X: Any, forest: Forest | None = None) -> Array:
        matrix = self._matrix(X)
        forest = forest or self.model_.forest
        return predict_totals(forest, matrix, self.n_jobs) / self.model_.head.divisor(
            forest.n_trees
        )


@dataclass(eq=False, repr=False, kw_only=True)
class RandomForestClassifier(ClassifierMixin, _Forest):
    """Like scikit-learn's, but for one output. Data frames may hold text, dates and gaps.

    After `fit`, `model_` is the `rf_sql.Model`, which compiles to SQL.
    """

    criterion: str = "gini"
    max_features: str | float | None = "sqrt"
    class_weight: Any = None
    voting: str = "soft"

    def predict(self, X: Any) -> Array:
        chosen = self._scores(X).argmax(axis=1)
        return self.classes_[chosen]

    def predict_proba(self, X: Any) -> Array:
        return self._scores(X)

    def predict_log_proba(self, X: Any) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self._scores(X))

    def _encode(self, y: Array, reset: bool) -> tuple[Array, Array]:
        classes, codes = checks.as_classes(y)
        if not (reset or np.array_equal(classes, self.classes_)):
            raise RfSqlError("warm_start needs the same classes in every call of fit.")
        self.classes_, self.n_classes_ = classes, len(classes)
        return codes, classes


@dataclass(eq=False, repr=False, kw_only=True)
class RandomForestRegressor(RegressorMixin, _Forest):
    """Like scikit-learn's, but for one output. Data frames may hold text, dates and gaps.

    After `fit`, `model_` is the `rf_sql.Model`, which compiles to SQL.
    """

    criterion: str = "squared_error"
    max_features: str | float | None = 1.0

    def predict(self, X: Any) -> Array:
        return self._scores(X)[:, 0]


@dataclass(eq=False, repr=False, kw_only=True)
class ExtraTreesClassifier(RandomForestClassifier):
    """A forest with cuts drawn at random, and by default no bootstrap."""

    bootstrap: bool = False
    _extra_trees: ClassVar[bool] = True


@dataclass(eq=False, repr=False, kw_only=True)
class ExtraTreesRegressor(RandomForestRegressor):
    """A forest with cuts drawn at random, and by default no bootstrap."""

    bootstrap: bool = False
    _extra_trees: ClassVar[bool] = True
