"""The Python values of what stands in OPTIONS."""

from collections.abc import Callable
from typing import Any

from sqlglot import exp

from rf_sql.bigquery.googlesql.parsing import called, parse_text, written
from rf_sql.bigquery.options import HparamCandidates, HparamRange
from rf_sql.errors import RfSqlError


def _refused(node: Any) -> Any:
    raise RfSqlError(f"{written(node)} is not a constant. Put text in quotes.")


def constant(node: Any, compute: Callable[[Any], Any] = _refused) -> Any:
    """The value of a literal, array, struct or tuning space. `compute` gives any other."""
    if isinstance(node, exp.Boolean | exp.Null):
        return node.to_py()
    if isinstance(node, exp.Literal):
        if node.is_string:
            return node.this
        return int(node.this) if node.this.isdigit() else float(node.this)
    if isinstance(node, exp.Neg) and node.this.is_number:
        return -constant(node.this)
    if isinstance(node, exp.Paren | exp.Alias | exp.PropertyEQ):
        return constant(node.args.get("expression") or node.this, compute)
    name = called(node).upper()
    if isinstance(node, exp.Array | exp.Struct | exp.Tuple) or name.startswith("HPARAM_"):
        items = [constant(item, compute) for item in node.expressions]
        if name == "HPARAM_RANGE" and len(items) == 2:
            return HparamRange(*items)
        if name == "HPARAM_CANDIDATES" and len(items) == 1 and isinstance(items[0], list):
            return HparamCandidates(items[0])
        return _refused(node) if name else items
    # In OPTIONS, sqlglot takes a variable for a bare word.
    return compute(exp.column(node.name) if isinstance(node, exp.Var) else node)


def parse_constant(text: str) -> Any:
    """A value as it is written in OPTIONS. A bare word is taken as text."""
    try:
        return constant(parse_text(text))
    except RfSqlError:
        return text
