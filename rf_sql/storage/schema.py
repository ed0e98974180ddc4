"""Rebuilds a model's records from JSON, holding every value to its declared type."""

import dataclasses
import types
import typing
from functools import cache
from typing import Any

from rf_sql.decision import Decision
from rf_sql.features.feature import Feature, Label
from rf_sql.parameters import Parameters
from rf_sql.record import Summary

_PARTS = {
    "features": tuple[Feature, ...],
    "label": Label,
    "decision": Decision,
    "summary": Summary,
}
_hints: Any = cache(typing.get_type_hints)


def from_json(metadata: dict[str, Any]) -> dict[str, Any]:
    parts = {name: _typed(metadata[name], declared) for name, declared in _PARTS.items()}
    return parts | {"parameters": Parameters.of(metadata["parameters"])}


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
        hints = _hints(declared)
        return declared(**{name: _typed(item, hints[name]) for name, item in value.items()})  # type: ignore[operator]
    if type(value) is declared or (declared is float and type(value) is int):
        return value
    raise TypeError(f"a value is not of type {getattr(declared, '__name__', declared)}")
