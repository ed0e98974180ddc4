"""The options of CREATE MODEL for a random forest. No parser checks them, so this table does."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rf_sql.dialects import BIGQUERY
from rf_sql.errors import RfSqlError, suggestion
from rf_sql.parameters import CLASSIFICATION, REGRESSION
from rf_sql.record import METRICS

Options = dict[str, Any]

MODEL_TYPES = {"RANDOM_FOREST_CLASSIFIER": CLASSIFICATION, "RANDOM_FOREST_REGRESSOR": REGRESSION}


@dataclass(frozen=True)
class HparamRange:
    low: float
    high: float


@dataclass(frozen=True)
class HparamCandidates:
    values: Sequence[Any]


@dataclass(frozen=True)
class Rule:
    phrase: str
    holds: Callable[[Any], bool]
    is_whole: bool = False


@dataclass(frozen=True)
class Option:
    fixed: Rule
    default: Any = None
    tuned: Rule | None = None  # what each end of a range, or each candidate, must meet
    needs: str | None = None


def _whole(low: int, high: float = math.inf) -> Rule:
    phrase = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
    return Rule(
        f"an INT64 {phrase}",
        lambda value: type(value) is int and low <= value <= high,
        is_whole=True,
    )


def _number(phrase: str, holds: Callable[[float], bool]) -> Rule:
    return Rule(f"a number {phrase}", lambda value: type(value) in (int, float) and holds(value))


def _word(*words: str) -> Rule:
    return Rule(
        f"one of {', '.join(words)}",
        lambda value: isinstance(value, str) and value.upper() in words,
    )


def _text(phrase: str, pattern: str) -> Rule:
    return Rule(phrase, lambda value: isinstance(value, str) and bool(re.fullmatch(pattern, value)))


def _array(phrase: str, item: Callable[[Any], bool], most: float = math.inf) -> Rule:
    return Rule(
        f"an array of {phrase}",
        lambda value: (
            isinstance(value, list | tuple) and 0 < len(value) <= most and all(map(item, value))
        ),
    )


def _is_weighted(pair: Any) -> bool:
    return (
        isinstance(pair, list | tuple)
        and len(pair) == 2
        and _NAME.holds(pair[0])
        and _NOT_NEGATIVE.holds(pair[1])
    )


_BOOL = Rule("TRUE or FALSE", lambda value: isinstance(value, bool))
_NAME = Rule("a string", lambda value: isinstance(value, str))
_SHARE = _number("from 0 to 1", lambda value: 0 <= value <= 1)
_NOT_NEGATIVE = _number("of at least 0", lambda value: 0 <= value < math.inf)
_TREE_METHOD = _word("AUTO", "EXACT", "APPROX", "HIST")
_KEY = "projects/[^/]+/locations/[^/]+/keyRings/[^/]+/cryptoKeys/[^/]+"

OPTIONS = {
    "MODEL_TYPE": Option(_word(*MODEL_TYPES)),
    "INPUT_LABEL_COLS": Option(_array("one column name", _NAME.holds, 1), ["label"]),
    "NUM_PARALLEL_TREE": Option(_whole(2), 100, _whole(2)),
    "MAX_TREE_DEPTH": Option(_whole(1), 15, _whole(1, 20)),
    "SUBSAMPLE": Option(
        _number("above 0 and below 1", lambda value: 0 < value < 1),
        0.8,
        _number("above 0 and at most 1", lambda value: 0 < value <= 1),
    ),
    "COLSAMPLE_BYNODE": Option(_SHARE, 0.8, _SHARE),
    "COLSAMPLE_BYLEVEL": Option(_SHARE, 1.0, _SHARE),
    "COLSAMPLE_BYTREE": Option(_SHARE, 1.0, _SHARE),
    "TREE_METHOD": Option(_TREE_METHOD, "AUTO", _TREE_METHOD),
    "MIN_TREE_CHILD_WEIGHT": Option(_whole(0), 1, _whole(0)),
    "MIN_SPLIT_LOSS": Option(_NOT_NEGATIVE, 0, _NOT_NEGATIVE),
    "L1_REG": Option(_NOT_NEGATIVE, 0, _NOT_NEGATIVE),
    "L2_REG": Option(_NOT_NEGATIVE, 1.0, _NOT_NEGATIVE),
    "AUTO_CLASS_WEIGHTS": Option(_BOOL, False),
    "CLASS_WEIGHTS": Option(_array("STRUCT(class as a string, weight)", _is_weighted)),
    "INSTANCE_WEIGHT_COL": Option(_NAME),
    "EARLY_STOP": Option(_BOOL, True),
    "MIN_REL_PROGRESS": Option(_NOT_NEGATIVE, 0.01),
    "DATA_SPLIT_METHOD": Option(
        _word("AUTO_SPLIT", "RANDOM", "CUSTOM", "SEQ", "NO_SPLIT"), "AUTO_SPLIT"
    ),
    "DATA_SPLIT_EVAL_FRACTION": Option(
        _number("above 0 and below 1", lambda value: 0 < value < 1), 0.2
    ),
    "DATA_SPLIT_TEST_FRACTION": Option(_SHARE, 0, needs="NUM_TRIALS"),
    "DATA_SPLIT_COL": Option(_NAME),
    "ENABLE_GLOBAL_EXPLAIN": Option(_BOOL, False),
    "APPROX_GLOBAL_FEATURE_CONTRIB": Option(_BOOL, needs="ENABLE_GLOBAL_EXPLAIN"),
    "XGBOOST_VERSION": Option(_word("0.9", "1.1"), "0.9"),
    "NUM_TRIALS": Option(_whole(1, 100)),
    "MAX_PARALLEL_TRIALS": Option(_whole(1, 5), 1, needs="NUM_TRIALS"),
    "HPARAM_TUNING_ALGORITHM": Option(
        _word("VIZIER_DEFAULT", "RANDOM_SEARCH", "GRID_SEARCH"), needs="NUM_TRIALS"
    ),
    "HPARAM_TUNING_OBJECTIVES": Option(
        _array("one metric name", _NAME.holds, 1), needs="NUM_TRIALS"
    ),
    "MODEL_REGISTRY": Option(_word("VERTEX_AI")),
    "VERTEX_AI_MODEL_ID": Option(
        _text("up to 63 of a-z, 0-9, _ and -", "[a-z_][a-z0-9_-]{0,62}"), needs="MODEL_REGISTRY"
    ),
    "VERTEX_AI_MODEL_VERSION_ALIASES": Option(
        _array("strings", _NAME.holds), needs="MODEL_REGISTRY"
    ),
    "KMS_KEY_NAME": Option(_text(_KEY.replace("[^/]+", "..."), _KEY)),
}


def setting(options: Options, name: str) -> Any:
    """An option's value, or else BigQuery's default for it."""
    return options.get(name, OPTIONS[name].default)


def task_of(options: Options) -> str:
    return MODEL_TYPES[options["MODEL_TYPE"].upper()]


def validate(given: Mapping[str, Any]) -> Options:
    """The options under their upper-case names, if BigQuery would accept them."""
    options = {name.upper(): value for name, value in given.items()}
    if "MODEL_TYPE" not in options:
        raise RfSqlError("CREATE MODEL needs the option MODEL_TYPE.")
    for name in sorted(options, key=lambda name: name != "MODEL_TYPE"):
        if name not in OPTIONS:
            raise RfSqlError(f"A random forest has no option {name}. {suggestion(name, OPTIONS)}")
        check_value(name, options[name], tuning="NUM_TRIALS" in options)
        if (needed := OPTIONS[name].needs) and not options.get(needed):
            raise RfSqlError(f"{name} needs {needed}.")
    _check_weights(options)
    _check_split(options)
    _check_tuning(options)
    return options


def check_value(name: str, value: Any, tuning: bool) -> None:
    rule, values = OPTIONS[name].fixed, [value]
    if isinstance(value, HparamRange | HparamCandidates):
        if not (tuned := OPTIONS[name].tuned):
            raise RfSqlError(f"{name} cannot be tuned.")
        if not tuning:
            raise RfSqlError(f"Tuning {name} needs NUM_TRIALS.")
        rule = tuned
        values = [value.low, value.high] if isinstance(value, HparamRange) else list(value.values)
        if isinstance(value, HparamRange) and value.low == 0 and not rule.is_whole:
            values[0] = math.ulp(0)  # a range may start at a bound that no value can reach
    for one in values or [None]:
        if not rule.holds(one):
            raise RfSqlError(f"{name} must be {rule.phrase}, not {one!r}.")
    if isinstance(value, HparamRange) and (isinstance(value.low, str) or value.low >= value.high):
        raise RfSqlError(f"The range of {name} must be of numbers, from the lower to the higher.")


def _check_weights(options: Options) -> None:
    names = ("AUTO_CLASS_WEIGHTS", "CLASS_WEIGHTS", "INSTANCE_WEIGHT_COL")
    used = [name for name in names if options.get(name)]
    if len(used) > 1:
        raise RfSqlError(f"{used[0]} cannot be used with {used[1]}.")
    if used and used[0] != names[2] and task_of(options) == REGRESSION:
        raise RfSqlError(f"{used[0]} is only for classifiers.")


def _check_split(options: Options) -> None:
    method = setting(options, "DATA_SPLIT_METHOD").upper()
    if ("DATA_SPLIT_COL" in options) != (method in ("CUSTOM", "SEQ")):
        raise RfSqlError(
            "DATA_SPLIT_COL is needed by, and only by, DATA_SPLIT_METHOD CUSTOM or SEQ."
        )
    fractions = [name for name in options if name.endswith("_FRACTION")]
    if fractions and method not in ("RANDOM", "SEQ"):
        raise RfSqlError(f"{fractions[0]} needs DATA_SPLIT_METHOD RANDOM or SEQ.")
    if "NUM_TRIALS" in options and len(fractions) == 1:
        raise RfSqlError("With NUM_TRIALS, give both DATA_SPLIT fractions or neither.")
    if sum(options[name] for name in fractions) >= 1:
        raise RfSqlError("The DATA_SPLIT fractions leave no rows to train on.")


def _check_tuning(options: Options) -> None:
    for objective in options.get("HPARAM_TUNING_OBJECTIVES", ()):
        if objective.lower() not in (metrics := METRICS[task_of(options)]):
            raise RfSqlError(
                f"HPARAM_TUNING_OBJECTIVES cannot hold {objective!r}. "
                f"{suggestion(objective, metrics)}"
            )
    if options.get("HPARAM_TUNING_ALGORITHM", "").upper() == "GRID_SEARCH":
        for name, value in options.items():
            if isinstance(value, HparamRange) and not OPTIONS[name].fixed.is_whole:
                raise RfSqlError(f"GRID_SEARCH needs HPARAM_CANDIDATES for {name}, not a range.")


def value_sql(value: Any, nested: bool = False) -> str:
    if isinstance(value, HparamRange):
        return f"HPARAM_RANGE({value_sql(value.low)}, {value_sql(value.high)})"
    if isinstance(value, HparamCandidates):
        return f"HPARAM_CANDIDATES({value_sql(list(value.values))})"
    if isinstance(value, list | tuple):
        items = ", ".join(value_sql(item, nested=True) for item in value)
        return f"STRUCT({items})" if nested else f"[{items}]"
    if isinstance(value, bool):
        return str(value).upper()
    return BIGQUERY.string(value) if isinstance(value, str) else repr(value)
