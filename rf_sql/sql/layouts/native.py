"""The `native` layout in DuckDB: a function that runs the kernel gives the lanes' totals."""

from typing import NamedTuple

from rf_sql.sql.plan import Plan

FUNCTION = "rf_sql_totals"


class NativeTrees(NamedTuple):
    call: str
    layout: str = "native"


def as_native(plan: Plan, key: str) -> NativeTrees:
    """`key` is what the function knows this plan's forest by."""
    forest = plan.model.forest
    used = set(forest.used_features)
    values = [plan.names.value(i) if i in used else "0" for i in range(forest.n_features)]
    return NativeTrees(f"{FUNCTION}('{key}', [{', '.join(values)}]::DOUBLE[])")
