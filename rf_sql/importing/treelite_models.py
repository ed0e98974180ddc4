"""Reads the boosted trees that treelite has parsed."""

from collections.abc import Callable
from typing import Any

import numpy as np
import treelite

from rf_sql.decision import IDENTITY, LOG, LOGISTIC, SOFTMAX, Head
from rf_sql.errors import RfSqlError
from rf_sql.forest.arrays import Array
from rf_sql.importing.foreign import Listed, Tree, in_lane

_LINKS = {"identity": IDENTITY, "sigmoid": LOGISTIC, "softmax": SOFTMAX, "exponential": LOG}
_CATEGORICAL = 2  # a node's type


def read_treelite(
    parse: Callable[[], Any], objective: str, to_cuts: Callable[[Array], Array]
) -> tuple[list[Tree], Head]:
    """`to_cuts` holds the library's rule: from its thresholds, the largest doubles that go left."""
    try:
        model = parse()
    except treelite.TreeliteError as error:
        reason = str(error).splitlines()[0].rpartition(": ")[2]
        raise RfSqlError(f"Cannot import these trees ({objective}): {reason}") from error
    header = model.get_header_accessor().get_field
    if header("num_target")[0] > 1:
        raise RfSqlError("rf_sql does not support multi-output models. Fit one for each output.")
    if header("leaf_vector_shape").prod() > 1:
        raise RfSqlError("Cannot import trees with a vector in each leaf (multi_output_tree).")
    if (link := _LINKS.get(header("postprocessor"))) is None or objective == "binary:logitraw":
        raise RfSqlError(f"Cannot import the objective {objective!r}: it has no link of ours.")
    n_lanes, factor = int(header("num_class")[0]), float(str(header("sigmoid_alpha")[0]))
    base, trees = header("base_scores") * factor, []
    if header("average_tree_output")[0]:
        factor *= n_lanes / model.num_tree
    for index, lane in enumerate(header("class_id")):
        field = model.get_tree_accessor(index).get_field
        values = in_lane(field("leaf_value").astype(np.float64) * factor, lane, n_lanes)
        trees.append(_tree(field, to_cuts, values))
    if n_lanes == 2:  # one score, the difference of the two, says as much
        trees = [own._replace(values=np.diff(own.values)) for own in trees]
        base, link = np.diff(base), LOGISTIC
    n_classes = {LOGISTIC: 2, SOFTMAX: n_lanes}.get(link, 0)
    return trees, Head(n_classes, False, tuple(base.tolist()), link)


def _tree(field: Callable[[str], Array], to_cuts: Callable[[Array], Array], values: Array) -> Tree:
    def first_of(*names: str) -> Array:
        found = next((own for name in names if len(own := field(name))), np.ones(len(values)))
        return found.astype(np.float64)

    begin, end, codes = (field(f"category_list{part}") for part in ("_begin", "_end", ""))
    go_right = field("category_list_right_child")
    listed = {
        node: Listed(codes[begin[node] : end[node]].copy(), bool(go_right[node]))
        for node in np.flatnonzero(field("node_type") == _CATEGORICAL).tolist()
    }
    left, right, column, missing_left = (  # copied, for treelite frees them with its model
        field(name).copy() for name in ("cleft", "cright", "split_index", "default_left")
    )
    cut, weight = to_cuts(first_of("threshold")), first_of("data_count", "sum_hess")
    return Tree(left, right, column, cut, missing_left, weight, first_of("gain"), values, listed)


def classes_of(estimator: Any, head: Head, objective: str) -> Array | None:
    """A bare booster's classes are 0, 1 and so on."""
    if estimator is None:
        return np.arange(head.n_classes) if head.n_classes else None
    classes: Array | None = getattr(estimator, "classes_", None)
    if (0 if classes is None else len(classes)) != head.n_classes:
        raise RfSqlError(
            f"Cannot import a {type(estimator).__name__} with the objective {objective!r}."
        )
    return classes
