"""Runs one query on Google's reference engine and locally, and tells how the two differ."""

import math
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import cache

from engines import zetasql_language

import rf_sql
from rf_sql.bigquery.googlesql.values import Type

ERROR, REFUSED = "an error", "refused by name"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@cache
def _engine():
    language = zetasql_language()
    from zetasql import api, types
    from zetasql.core.local_service import ZetaSqlLocalService

    # BigQuery keeps microseconds.
    nanoseconds = (
        types.LanguageFeature.FEATURE_TIMESTAMP_NANOS,
        types.LanguageFeature.FEATURE_TIMESTAMP_PICOS,
    )
    language = type(language).from_proto(language.to_proto())
    language.enabled_language_features = [
        own for own in language.enabled_language_features if own not in nanoseconds
    ]
    functions = types.ZetaSQLBuiltinFunctionOptions(language_options=language)
    request = types.EvaluateQueryRequest(
        simple_catalog=api.CatalogBuilder("c").with_builtin_functions(functions).build(),
        options=types.AnalyzerOptions(language_options=language, default_timezone="UTC"),
    )
    return ZetaSqlLocalService.get_instance().wasm_client, request.to_proto()


def _type(found):
    from zetasql.types import TypeKind

    name = TypeKind(found.type_kind).name.removeprefix("TYPE_").replace("DOUBLE", "FLOAT64")
    if name == "ARRAY":
        return Type.array(_type(found.array_type.element_type))
    if name == "STRUCT":
        return Type.struct(
            (own.field_name, _type(own.field_type)) for own in found.struct_type.field
        )
    return Type(name)


def _clock(bits):
    return bits >> 12 & 31, bits >> 6 & 63, bits & 63


def _datetime(own):
    bits = own.bit_field_datetime_seconds
    return datetime(bits >> 26, bits >> 22 & 15, bits >> 17 & 31, *_clock(bits), own.nanos // 1000)


_DECODED = {
    "NUMERIC": lambda own: Decimal(f"{int.from_bytes(own, 'little', signed=True)}e-9"),
    "DATE": lambda own: date(1970, 1, 1) + timedelta(own),
    "TIME": lambda own: time(*_clock(own >> 30), (own & 2**30 - 1) // 1000),
    "DATETIME": _datetime,
    "TIMESTAMP": lambda own: (
        _EPOCH + timedelta(seconds=own.seconds, microseconds=own.nanos // 1000)
    ),
}


def _value(cell, kind):
    if not (field := cell.WhichOneof("value")):
        return None
    own = getattr(cell, field)
    if kind.name == "ARRAY":
        return [_value(one, kind.element) for one in own.element]
    if kind.name == "STRUCT":
        return {
            name: _value(one, field)
            for one, (name, field) in zip(own.field, kind.fields, strict=True)
        }
    return _DECODED.get(kind.name, lambda same: same)(own)


def on_reference(sql):
    """The types and the rows, or ERROR."""
    client, request = _engine()
    from zetasql.core.exceptions import ZetaSQLError
    from zetasql.core.local_service import local_service_pb2 as messages

    request.sql = sql
    try:  # as raw messages, since the package's own classes take an empty array for NULL
        found = client.call_grpc_func(
            "ZetaSqlLocalService_EvaluateQuery", request, messages.EvaluateQueryResponse
        )
    except ZetaSQLError:
        return ERROR
    kinds = [_type(own.type) for own in found.prepared.columns]
    return kinds, [
        list(map(_value, row.cell, kinds, strict=True)) for row in found.content.table_data.row
    ]


def locally(sql, con):
    try:
        found = rf_sql.bigquery.run(sql, con=con)
    except rf_sql.RfSqlError as error:
        return REFUSED if "not available locally" in str(error) else ERROR
    rows = found.to_arrow_table().to_pylist()
    return list(map(Type.of_duckdb, found.types)), [list(row.values()) for row in rows]


def is_same(ours, theirs):
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=1e-13, abs_tol=1e-300) or (
            ours != ours and theirs != theirs
        )
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return is_same(list(ours.values()), list(theirs.values()))
    if type(ours) in (list, tuple) and type(theirs) is type(ours):
        return len(ours) == len(theirs) and all(map(is_same, ours, theirs, strict=True))
    return ours == theirs
