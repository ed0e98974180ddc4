"""Brings a model of format 1 up to format 2, from its file or from a pickle."""

import json
from typing import Any

import pyarrow as pa

from rf_sql.forest.arrays import NODE, Forest
from rf_sql.storage.schema import from_json


def from_format_1(metadata: dict[str, Any], table: pa.Table) -> tuple[dict[str, Any], pa.Table]:
    return _metadata(metadata), table.rename_columns({"column": "side"})


def _metadata(old: dict[str, Any]) -> dict[str, Any]:
    """A feature was then its own input, and a head had only calibration and a threshold."""
    summary = {name: value for name, value in old["summary"].items() if name != "head_digest"}
    curve_metric = "accuracy" if old["label"]["classes"] else "r2_score"
    return old | {
        "inputs": old["features"],
        "features": [{"input": place} for place in range(len(old["features"]))],
        "head": old["decision"] | {"n_classes": len(old["label"]["classes"])},
        "summary": summary | {"drawn_by_weight": True, "oob_curve_metric": curve_metric},
    }


def from_pickled_state(state: dict[str, Any]) -> dict[str, Any]:
    """The fields of a model, from the attributes that 0.2.0 pickled.

    Pickle has put the old attributes on today's classes. As JSON, they are what its file held.
    """
    names = ("features", "label", "parameters", "decision", "summary")
    metadata = json.loads(json.dumps({name: state[name] for name in names}, default=vars))
    old = state["forest"]
    forest = Forest(old.cuts, old.nodes.view(NODE), old.weight, old.gain, old.roots, old.values)
    return from_json(_metadata(metadata)) | {"forest": forest}
