"""A model's records as JSON, and back, with every value held to its declared type."""

import dataclasses
import types
import typing
from functools import cache
from typing import Any

from rf_sql.decision import Head
from rf_sql.features.feature import TRANSFORMS, Feature, Transform
from rf_sql.features.inputs import FORMS, InputColumn
from rf_sql.features.label import Label
from rf_sql.interval import Multiples
from rf_sql.parameters import Parameters
from rf_sql.record import ModelRecord, Summary

_PARTS = {
    "inputs": tuple[InputColumn, ...],
    "features": tuple[Feature, ...],
    "head": Head,
    "label": Label,
    "summary": Summary,
}
_BY_FORM: dict[Any, Any] = {InputColumn: FORMS, Transform: TRANSFORMS}  # "form" picks the class
_hints: Any = cache(typing.get_type_hints)


def to_json(model: ModelRecord) -> dict[str, Any]:
    parameters = vars(model.parameters) | {"n_jobs": None}
    multiples = _plain(model.intervals and model.intervals.multiples)
    parts = {name: _plain(getattr(model, name)) for name in _PARTS}
    return parts | {"parameters": parameters, "interval_multiples": multiples}


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):  # whose items are all of one type
        return list(map(_plain, value) if value and dataclasses.is_dataclass(value[0]) else value)
    if not dataclasses.is_dataclass(value):
        return value
    found = {own.name: _plain(getattr(value, own.name)) for own in dataclasses.fields(value)}
    return {"form": value.form} | found if isinstance(value, InputColumn | Transform) else found


def from_json(metadata: dict[str, Any]) -> dict[str, Any]:
    parts = {name: _typed(metadata[name], declared) for name, declared in _PARTS.items()}
    return parts | {"parameters": Parameters.of(metadata["parameters"])}


def multiples_from_json(metadata: dict[str, Any]) -> Multiples | None:
    found: Multiples | None = _typed(metadata.get("interval_multiples"), Multiples | None)
    return found


def _typed(value: Any, declared: Any) -> Any:
    origin, inner = typing.get_origin(declared), typing.get_args(declared)
    if declared is Any:
        return value
    if origin is types.UnionType:  # always `X | None`
        return None if value is None else _typed(value, inner[0])
    if origin in (tuple, list) and isinstance(value, list):
        if origin is tuple and ... not in inner and len(value) != len(inner):
            raise TypeError(f"{len(inner)} values were expected")
        return origin(_typed(item, inner[0]) for item in value)
    if origin is dict and isinstance(value, dict):
        return {key: _typed(item, inner[1]) for key, item in value.items()}
    if dataclasses.is_dataclass(declared) and isinstance(value, dict):
        value = dict(value)
        kind: Any = _BY_FORM[declared][value.pop("form")] if declared in _BY_FORM else declared
        return kind(**{name: _typed(item, _hints(kind)[name]) for name, item in value.items()})
    if type(value) is declared or (declared is float and type(value) is int):
        return value
    raise TypeError(f"a value is not of type {getattr(declared, '__name__', declared)}")
