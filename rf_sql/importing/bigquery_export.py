"""Reads the folder that BigQuery's EXPORT MODEL writes for a random forest or boosted trees."""

import json
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from treelite import frontend

from rf_sql.errors import RfSqlError
from rf_sql.forest.arrays import Array
from rf_sql.importing.foreign import Foreign, float32_cuts
from rf_sql.importing.treelite_models import read_treelite

_AS_NUMBERS, _AS_LABELS = (None, "numerical_identity"), ("ohe", "categorical_label")


def read_export(folder: Path) -> Foreign:
    """As in Google's own predictor, a level that training did not see counts as missing."""
    if (folder / "transform").exists():
        raise RfSqlError(
            "Cannot import a model with TRANSFORM, which BigQuery exports for TensorFlow. "
            "Put the transforms in a view, and train on that."
        )
    try:
        return _read(folder)
    except (OSError, LookupError, UnicodeError, json.JSONDecodeError) as error:
        raise RfSqlError(
            f"{str(folder)!r} is not a whole export of a BigQuery tree model: {error}."
        ) from error


def _read(folder: Path) -> Foreign:
    assets = folder / "assets"
    metadata = json.loads((assets / "model_metadata.json").read_bytes())
    categories: dict[int, list[str]] = {}
    fills: dict[int, Any] = {}
    for index, name in enumerate(names := metadata["feature_names"]):
        feature = metadata["features"][name]
        if (encoding := feature.get("encode_type")) in _AS_LABELS:
            path = assets / f"{index}_categorical_label.txt"
            text = (path if path.exists() else assets / f"{index}.txt").read_text(encoding="utf-8")
            categories[index] = text.removesuffix("\n").split("\n")
            if "_null_filler" in categories[index]:
                fills[index] = "_null_filler"
        elif encoding not in _AS_NUMBERS:
            raise RfSqlError(
                f"Cannot import {name!r}, which is encoded as {encoding}. Train on numbers and "
                "strings, with CATEGORY_ENCODING_METHOD = 'LABEL_ENCODING'."
            )
        elif "mean" in feature:
            fills[index] = float(feature["mean"])
    parse = partial(frontend.load_xgboost_model_legacy_binary, folder / "model.bst")
    trees, head = read_treelite(parse, metadata["model_type"], partial(float32_cuts, strict=True))
    classes = _typed(metadata["class_names"]) if head.n_classes else None
    return Foreign(
        trees,
        head,
        classes,
        names,
        len(names),
        None,
        label=metadata["label_col"],
        categories=categories,
        fills=fills,
    )


def _typed(names: list[str]) -> Array:
    """The export spells every class as text."""
    if all(re.fullmatch("0|-?[1-9][0-9]{0,17}", name) for name in names):
        return np.array(list(map(int, names)))
    if sorted(map(str.lower, names)) == ["false", "true"]:
        return np.array([name.lower() == "true" for name in names])
    return np.array(names)
