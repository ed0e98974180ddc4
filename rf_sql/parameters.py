"""The forest's parameters, declared once for `train`, the estimators and the command line."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any

from rf_sql.errors import RfSqlError, suggestion
from rf_sql.limits import MAX_TREES

CLASSIFICATION = "classification"
REGRESSION = "regression"
CRITERIA = {
    CLASSIFICATION: ("gini", "entropy", "log_loss"),
    REGRESSION: ("squared_error", "poisson"),
}
CHOSEN = ("max_features", "min_samples_leaf")  # by `train`, where the user leaves them unset
_FEATURE_RULES: dict[str, Callable[[int], float]] = {
    "sqrt": math.sqrt,
    "log2": math.log2,
    "third": lambda n_features: n_features / 3,
    "all": lambda n_features: n_features,
}


@dataclass(frozen=True)
class Allowed:
    """One form that a parameter's value may take."""

    phrase: str
    holds: Callable[[Any], bool]


def _whole(low: int, high: int = 2**31 - 1) -> Allowed:
    phrase = f"from {low} to {high:,}" if high < 2**31 - 1 else f"of at least {low}"
    return Allowed(
        f"a whole number {phrase}",
        lambda value: _is_number(value, Integral) and low <= value <= high,
    )


def _number(phrase: str, holds: Callable[[Any], bool]) -> Allowed:
    return Allowed(phrase, lambda value: _is_number(value, Real) and holds(value))


def _is_number(value: object, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _word(*words: str) -> Allowed:
    return Allowed(
        ", ".join(map(repr, words)), lambda value: isinstance(value, str) and value in words
    )


_NONE = Allowed("None", lambda value: value is None)
_FLAG = Allowed("True or False", lambda value: isinstance(value, bool))
_FRACTION = _number("a fraction", lambda value: isinstance(value, float) and 0 < value <= 1)
_NOT_NEGATIVE = _number("a number of at least 0", lambda value: 0 <= value < math.inf)
_WEIGHTS = Allowed(
    "a weight of at least 0 for each class",
    lambda value: isinstance(value, Mapping) and all(map(_NOT_NEGATIVE.holds, value.values())),
)
_NAMES = Allowed(
    "names of columns",
    lambda value: isinstance(value, tuple) and all(isinstance(name, str) for name in value),
)


def _declare(default: Any, meaning: str, *allowed: Allowed) -> Any:
    return field(default=default, metadata={"meaning": meaning, "allowed": allowed})


@dataclass(frozen=True)
class Parameters:
    """Everything that shapes a forest. Names and defaults are scikit-learn's."""

    n_estimators: int = _declare(100, "Number of trees.", _whole(1, MAX_TREES))
    criterion: str | None = _declare(
        None,
        "Split quality: gini (default), entropy or log_loss; squared_error (default) or poisson.",
        _word(*CRITERIA[CLASSIFICATION], *CRITERIA[REGRESSION]),
        _NONE,
    )
    max_features: str | float | None = _declare(
        "auto",
        "Features drawn at each split: sqrt, log2, third, all, a count or a fraction. "
        "auto is sqrt for classification and all for regression. train chooses it if not given.",
        _word("auto", *_FEATURE_RULES),
        _whole(1),
        _FRACTION,
        _NONE,
    )
    max_depth: int | None = _declare(None, "Most splits from root to leaf.", _whole(1), _NONE)
    min_samples_split: float = _declare(
        2, "Fewest rows in a node that is split: a count or a fraction.", _whole(2), _FRACTION
    )
    min_samples_leaf: float = _declare(
        1,
        "Fewest rows in a leaf: a count or a fraction. train chooses it if not given.",
        _whole(1),
        _FRACTION,
    )
    min_weight_fraction_leaf: float = _declare(
        0.0,
        "Smallest share of the total weight in a leaf.",
        _number("a number from 0 to 0.5", lambda value: 0 <= value <= 0.5),
    )
    max_leaf_nodes: int | None = _declare(
        None, "Most leaves in a tree; the best splits are made first.", _whole(2), _NONE
    )
    min_impurity_decrease: float = _declare(
        0.0, "Smallest weighted fall in impurity that justifies a split.", _NOT_NEGATIVE
    )
    ccp_alpha: float = _declare(0.0, "Price of a leaf in cost-complexity pruning.", _NOT_NEGATIVE)
    bootstrap: bool | None = _declare(
        None, "Draw each tree's rows with replacement. On, except for extra trees.", _FLAG, _NONE
    )
    max_samples: float | None = _declare(
        None,
        "Rows drawn for each tree: a count or a fraction. Without replacement if bootstrap is off.",
        _whole(1),
        _number("a fraction", lambda value: isinstance(value, float) and 0 < value < math.inf),
        _NONE,
    )
    class_weight: str | Mapping[Any, float] | None = _declare(
        None,
        'balanced, balanced_subsample, or a weight for each class, such as {"yes": 5, "no": 1}.',
        _word("balanced", "balanced_subsample"),
        _WEIGHTS,
        _NONE,
    )
    increasing: tuple[str, ...] = _declare(
        (), "A column with which the prediction may only rise. Repeat it, or use commas.", _NAMES
    )
    decreasing: tuple[str, ...] = _declare(
        (), "A column with which the prediction may only fall. Repeat it, or use commas.", _NAMES
    )
    extra_trees: bool = _declare(False, "Draw each split's cut at random.", _FLAG)
    voting: str = _declare(
        "soft",
        "soft averages the trees' probabilities; hard gives each tree one vote.",
        _word("soft", "hard"),
    )
    random_state: int = _declare(0, "The seed that fixes the forest.", _whole(0, 2**63 - 1))
    n_jobs: int | None = _declare(
        None,
        "Threads to use. By default, one for each core.",
        _number("a whole number other than 0", lambda value: isinstance(value, int) and value != 0),
        _NONE,
    )

    def __post_init__(self) -> None:
        if isinstance(self.criterion, str) and self.criterion == "absolute_error":
            raise RfSqlError(
                "rf_sql does not support the absolute_error criterion. Use scikit-learn."
            )
        for declared in fields(self):
            value, allowed = getattr(self, declared.name), declared.metadata["allowed"]
            if getattr(value, "shape", None) == ():  # a NumPy scalar, as grid searches pass
                object.__setattr__(self, declared.name, value := value.item())
            if _NAMES in allowed and isinstance(value, str | list | None):
                value = (value,) if isinstance(value, str) else tuple(value or ())
                object.__setattr__(self, declared.name, value)
            if not any(form.holds(value) for form in allowed):
                forms = " or ".join(form.phrase for form in allowed)
                raise RfSqlError(f"{declared.name} must be {forms}, not {value!r}.")

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Parameters:
        """Build from keyword arguments, refusing by name any that do not exist."""
        for name in values:
            if name == "monotonic_cst":
                raise RfSqlError(
                    "In place of monotonic_cst, name columns in increasing and decreasing."
                )
            if name not in NAMES:
                raise RfSqlError(f"There is no parameter {name!r}. {suggestion(name, NAMES)}")
        return cls(**values)

    def check_task(self, task: str) -> None:
        """Refuse settings that belong to the other task."""
        if self.criterion not in (None, *CRITERIA[task]):
            choices = ", ".join(CRITERIA[task])
            raise RfSqlError(f"criterion {self.criterion!r} is not for {task}. Use {choices}.")
        if task == REGRESSION and (self.class_weight is not None or self.voting == "hard"):
            raise RfSqlError("class_weight and hard voting need classes, and this is regression.")

    def features_per_split(self, task: str, n_features: int) -> int:
        rule = "all" if self.max_features is None else self.max_features
        if rule == "auto":
            rule = "sqrt" if task == CLASSIFICATION else "all"
        if isinstance(rule, str):
            return max(1, int(_FEATURE_RULES[rule](n_features)))
        if isinstance(rule, float):
            return max(1, int(rule * n_features))
        return min(rule, n_features)

    @property
    def constrained(self) -> tuple[str, ...]:
        return self.increasing + self.decreasing

    @property
    def with_replacement(self) -> bool:
        return not self.extra_trees if self.bootstrap is None else self.bootstrap

    def changed(self) -> dict[str, Any]:
        """The settings that shape the forest and differ from their defaults."""
        return {
            declared.name: value
            for declared in fields(self)
            if repr(value := getattr(self, declared.name)) != repr(declared.default)
            and declared.name != "n_jobs"
        }


NAMES = tuple(declared.name for declared in fields(Parameters))


def as_count(count_or_fraction: float, n_rows: int) -> int:
    """A row count given as such, or as a fraction of the rows."""
    if isinstance(count_or_fraction, float):
        return math.ceil(count_or_fraction * n_rows)
    return count_or_fraction
