"""scikit-learn estimators: thin shells over the core that `rf_sql.train` uses."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, field, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from rf_sql.errors import RfSqlError
from rf_sql.features.columns import as_matrix, evaluate
from rf_sql.features.feature import Feature
from rf_sql.fitting import sklearn_inputs as inputs
from rf_sql.fitting.arrays import default_names, features_as_typed, frame_columns, label_of
from rf_sql.fitting.fit import Fit, Fitter, assess
from rf_sql.fitting.table import TrainingTable, order_levels
from rf_sql.forest.arrays import LEAF, Array, Forest
from rf_sql.forest.build import concatenate
from rf_sql.forest.predict import find_leaves, predict_totals
from rf_sql.forest.ranks import to_ranks
from rf_sql.inspection.description import impurity_importance
from rf_sql.model import Model
from rf_sql.parameters import NAMES, Parameters
from rf_sql.record import Summary


@dataclass(eq=False, repr=False)
class _Forest(BaseEstimator):
    n_estimators: int = 100
    _: KW_ONLY
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    bootstrap: bool = True
    oob_score: bool | Callable[[Array, Array], float] = False
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0
    warm_start: bool = False
    ccp_alpha: float = 0.0
    max_samples: float | None = None
    monotonic_cst: None = None

    _extra_trees: ClassVar[bool] = False
    if TYPE_CHECKING:
        classes_: Array = field(init=False)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        earlier: Model | None = getattr(self, "model_", None) if self.warm_start else None
        parameters = self._parameters(earlier)
        table = self._table(X, y, sample_weight, earlier)
        if earlier is None:
            fit = Fitter(table, self.n_jobs).fit(parameters)
        elif self.n_estimators > earlier.forest.n_trees:
            fit = self._extend(earlier, table, parameters)
        else:
            return self._refuse_shrinking(earlier)
        self.model_ = Model.of(fit.model)
        for stale in ("oob_score_", "oob_decision_function_", "oob_prediction_"):
            self.__dict__.pop(stale, None)
        if self.oob_score:
            self._score_out_of_bag(fit)
        return self

    def apply(self, X: Any) -> Array:
        """The leaf that each row reaches in each tree."""
        matrix = self._matrix(X)
        return find_leaves(self.model_.forest, matrix)

    @property
    def feature_importances_(self) -> Array:
        check_is_fitted(self)
        return impurity_importance(self.model_.forest)

    @property
    def estimators_(self) -> list["Tree"]:
        check_is_fitted(self)
        forest = self.model_.forest
        return [Tree(self, forest.take(tree, tree + 1)) for tree in range(forest.n_trees)]

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator["Tree"]:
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
        if self.monotonic_cst is not None:
            given["monotonic_cst"] = self.monotonic_cst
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
        X = inputs.checked_rows(self, X, y, reset=earlier is None)
        y, classes = self._encode(inputs.checked_labels(y, X.shape[0]), earlier is None)
        weights = inputs.checked_sample_weight(sample_weight, len(y))
        names = list(getattr(self, "feature_names_in_", default_names(self.n_features_in_)))
        label, values = label_of(name, classes), list[Array]()
        if earlier is not None:
            features, values = earlier.features, list(self._as_matrix(X).T)
        elif inputs.is_matrix(X):
            features, values = tuple(map(Feature, names)), X.T
        else:
            features = features_as_typed(columns := frame_columns(X, names))
            features, values = order_levels(
                features, evaluate(features, columns), y, len(label.classes)
            )
        self.n_outputs_ = 1
        return TrainingTable(features, label, values, y, weights, Summary(rows=len(y)))

    def _encode(self, y: Array, reset: bool) -> tuple[Array, Array | None]:
        """The labels as the core takes them, and the classes if there are any."""
        return inputs.as_values(y), None

    def _extend(self, earlier: Model, table: TrainingTable, parameters: Parameters) -> Fit:
        matrix = as_matrix(list(table.values))
        fit = Fitter(table, self.n_jobs).fit(parameters, first_tree=earlier.forest.n_trees)
        forest = concatenate(earlier.forest, fit.model.forest)
        return replace(
            fit, model=replace(fit.model, forest=forest), ranks=to_ranks(matrix, forest.cuts)
        )

    def _refuse_shrinking(self, earlier: Model) -> Self:
        if self.n_estimators < earlier.forest.n_trees:
            raise RfSqlError(
                f"n_estimators={self.n_estimators} must be larger or equal to the "
                f"{earlier.forest.n_trees} trees already grown when warm_start is on."
            )
        warnings.warn(
            "Warm-start fitting without increasing n_estimators does not fit new trees.",
            stacklevel=3,
        )
        return self

    def _score_out_of_bag(self, fit: Fit) -> None:
        """Rows that every tree saw are NaN in the predictions, and left out of the score."""
        model, oob = assess(fit, None, None)
        if oob is None or model.summary.oob is None:
            raise RfSqlError("No row was left out of any tree, so there is no out-of-bag score.")
        self.model_ = Model.of(model)
        means = np.full((len(fit.y), oob.means.shape[1]), np.nan)
        means[oob.rows] = oob.means
        y, predicted = fit.y[oob.rows], model.conclude(oob.means).predicted
        if model.label.is_classification:
            self.oob_decision_function_, default = means, "accuracy"
            y, predicted = self.classes_[y], self.classes_[predicted]
        else:
            self.oob_prediction_, default = means[:, 0], "r2_score"
        self.oob_score_ = (
            self.oob_score(y, predicted) if callable(self.oob_score) else model.summary.oob[default]
        )

    def _matrix(self, X: Any) -> Array:
        if not hasattr(self, "model_"):
            check_is_fitted(self)
        return self._as_matrix(inputs.checked_rows(self, X, reset=False))

    def _as_matrix(self, X: Any) -> Array:
        features = self.model_.features
        if inputs.is_matrix(X) and self.model_.reads_only_numbers:
            return X
        return as_matrix(evaluate(features, frame_columns(X, [own.name for own in features])))

    def _means(self, X: Any, forest: Forest | None = None) -> Array:
        matrix = self._matrix(X)
        forest = forest or self.model_.forest
        return self.model_.means(predict_totals(forest, matrix, self.n_jobs), forest.n_trees)


@dataclass(frozen=True, repr=False)
class Tree:
    """One tree of a forest. As in scikit-learn, a classifier's trees predict class indexes."""

    _owner: _Forest
    _forest: Forest

    def predict(self, X: Any) -> Array:
        return self._owner.model_.conclude(self.predict_proba(X)).predicted.astype(np.float64)

    def predict_proba(self, X: Any) -> Array:
        with warnings.catch_warnings():  # scikit-learn's trees expect bare arrays
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            return self._owner._means(X, self._forest)

    def get_depth(self) -> int:
        return self._forest.depth

    def get_n_leaves(self) -> int:
        return int(np.count_nonzero(self._forest.nodes["column"] == LEAF))

    @property
    def feature_importances_(self) -> Array:
        return impurity_importance(self._forest)


@dataclass(eq=False, repr=False, kw_only=True)
class RandomForestClassifier(ClassifierMixin, _Forest):
    """A drop-in for scikit-learn's. It also takes text, dates and missing values in data frames.

    After `fit`, `model_` is the `rf_sql.Model`, which compiles to SQL.
    """

    criterion: str = "gini"
    max_features: str | float | None = "sqrt"
    class_weight: Any = None
    voting: str = "soft"

    def predict(self, X: Any) -> Array:
        chosen = self._means(X).argmax(axis=1)
        return self.classes_[chosen]

    def predict_proba(self, X: Any) -> Array:
        return self._means(X)

    def predict_log_proba(self, X: Any) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self._means(X))

    def _encode(self, y: Array, reset: bool) -> tuple[Array, Array]:
        classes, codes = inputs.as_classes(y)
        if not (reset or np.array_equal(classes, self.classes_)):
            raise RfSqlError("warm_start needs the same classes in every call of fit.")
        self.classes_, self.n_classes_ = classes, len(classes)
        return codes, classes


@dataclass(eq=False, repr=False, kw_only=True)
class RandomForestRegressor(RegressorMixin, _Forest):
    """A drop-in for scikit-learn's. It also takes text, dates and missing values in data frames.

    After `fit`, `model_` is the `rf_sql.Model`, which compiles to SQL.
    """

    criterion: str = "squared_error"
    max_features: str | float | None = 1.0

    def predict(self, X: Any) -> Array:
        return self._means(X)[:, 0]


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
