"""The OPTIONS of a local CREATE MODEL: their values, a stand-in forest's, and each trial's."""

import math
from collections.abc import Callable
from itertools import islice, product
from typing import Any

import numpy as np
from sqlglot import exp

from rf_sql.bigquery.constants import constant
from rf_sql.bigquery.googlesql.parsing import written
from rf_sql.bigquery.options import (
    MODEL_TYPES,
    OPTIONS,
    HparamCandidates,
    HparamRange,
    Options,
    check_value,
    validate,
)
from rf_sql.errors import RfSqlError, log

_OLDER_NAMES = {"LABELS": "INPUT_LABEL_COLS"}
_FAMILIES = ("BOOSTED_TREE", "DNN", "DNN_LINEAR_COMBINED", "AUTOML")
_STOOD_IN_FOR = {
    "LOGISTIC_REG": "CLASSIFIER",
    "LINEAR_REG": "REGRESSOR",
    **{f"{own}_{task}": task for own in _FAMILIES for task in ("CLASSIFIER", "REGRESSOR")},
}
_SEARCHED_BY_DEFAULT = {
    "NUM_PARALLEL_TREE": HparamRange(2, 200),
    "L1_REG": HparamRange(0, 10),
    "L2_REG": HparamRange(0, 10),
}


def read_clauses(statement: Any, compute: Callable[[Any], Any]) -> tuple[Options, list[Any]]:
    """The options as they are given, and the items of TRANSFORM."""
    given: Options = {}
    transform = []
    for clause in getattr(statement.args.get("properties"), "expressions", ()):
        name = _OLDER_NAMES.get(clause.name.upper(), clause.name.upper())
        if isinstance(clause, exp.TransformModelProperty):
            if given:
                raise RfSqlError("Syntax error: TRANSFORM must come before OPTIONS.")
            transform = clause.expressions
        elif type(clause) is not exp.Property:
            raise RfSqlError(f"A random forest takes no {written(clause)}.")
        elif name in given:
            raise RfSqlError(f"The option {name} is given twice.")
        else:
            given[name] = constant(clause.args["value"], compute)
    return given, transform


def forest_options(given: Options, stand_in: bool) -> tuple[Options, str | None]:
    """The options of the forest to train, and the other type of model that it stands in for."""
    kind = str(given.get("MODEL_TYPE")).upper()
    if kind not in _STOOD_IN_FOR:
        return validate(given), None
    if not stand_in:
        raise RfSqlError(
            f"Only {' and '.join(MODEL_TYPES)} train locally. With stand_in=True (--stand-in), "
            f"a forest stands in for {kind}."
        )
    options = given | {"MODEL_TYPE": f"RANDOM_FOREST_{_STOOD_IN_FOR[kind]}"}
    foreign = [name for name in options if not _suits_a_forest(name, options)]
    log.warning(
        f"A random forest stands in for {kind}, so its results only have the same form."
        + f" These options have no part in it: {', '.join(foreign)}." * bool(foreign)
    )
    return validate({name: own for name, own in options.items() if name not in foreign}), kind


def _suits_a_forest(name: str, options: Options) -> bool:
    if name not in OPTIONS:
        return False
    try:
        check_value(name, options[name], tuning="NUM_TRIALS" in options)
    except RfSqlError:
        if not OPTIONS[name].tuned:  # it has one meaning for every type of model
            raise
        return False
    return True


def trials(options: Options, given: Options) -> list[Options]:
    """The values that each trial tries: along a grid, or else at random from a fixed seed."""
    spaces = {
        name: own for name, own in given.items() if isinstance(own, HparamRange | HparamCandidates)
    }
    spaces = spaces or {
        name: own for name, own in _SEARCHED_BY_DEFAULT.items() if name not in given
    }
    choices = {name: _choices(name, own) for name, own in spaces.items()}
    n_trials, random = options["NUM_TRIALS"], np.random.default_rng(0)
    is_grid = options.get("HPARAM_TUNING_ALGORITHM", "").upper() == "GRID_SEARCH"
    if is_grid or math.prod(map(len, choices.values())) <= n_trials:
        grid = islice(product(*choices.values()), n_trials)
        return [dict(zip(choices, own, strict=True)) for own in grid]
    return [
        {name: own[random.integers(len(own))] for name, own in choices.items()}
        for _ in range(n_trials)
    ]


def _choices(name: str, space: HparamRange | HparamCandidates) -> list[Any]:
    if isinstance(space, HparamCandidates):
        return list(space.values)
    if name in OPTIONS and OPTIONS[name].fixed.is_whole:
        return list(range(int(space.low), min(int(space.high), int(space.low) + 10_000) + 1))
    return list(np.linspace(space.low, space.high, 1001)[1:-1].tolist())
