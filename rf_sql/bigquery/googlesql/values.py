"""GoogleSQL's types, and expressions that have been translated."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sqlglot import exp

from rf_sql.dialects import DUCKDB
from rf_sql.errors import RfSqlError

_IN_DUCKDB = {
    "NULL": "BIGINT",
    "INT64": "BIGINT",
    "NUMERIC": "DECIMAL(38,9)",
    "FLOAT64": "DOUBLE",
    "BOOL": "BOOLEAN",
    "STRING": "VARCHAR",
    "BYTES": "BLOB",
    "DATE": "DATE",
    "TIME": "TIME",
    "DATETIME": "TIMESTAMP",
    "TIMESTAMP": "TIMESTAMP WITH TIME ZONE",
    "INTERVAL": "INTERVAL",
    "JSON": "JSON",
    "GEOGRAPHY": "STRUCT(rf_longitude DOUBLE, rf_latitude DOUBLE)",  # only points
}
_NAMED_BY_DUCKDB = {sql: name for name, sql in _IN_DUCKDB.items()} | {
    "FLOAT": "FLOAT64",
    **dict.fromkeys(("TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"), "DATETIME"),
    **dict.fromkeys(("TIME_NS", "TIME WITH TIME ZONE"), "TIME"),
    '"NULL"': "INT64",
}
_NAMED_BY_SQLGLOT = {
    **dict.fromkeys(("BIGINT", "INT", "SMALLINT", "TINYINT"), "INT64"),
    "DECIMAL": "NUMERIC",
    "DOUBLE": "FLOAT64",
    "BOOLEAN": "BOOL",
    "TEXT": "STRING",
    "BINARY": "BYTES",
    "TIMESTAMP": "DATETIME",
    "TIMESTAMPTZ": "TIMESTAMP",
    **{name: name for name in ("DATE", "TIME", "INTERVAL", "JSON", "GEOGRAPHY")},
}
_WIDER = {"INT64": ("NUMERIC", "FLOAT64"), "NUMERIC": ("FLOAT64",), "DATE": ("DATETIME",)}
_WIDER_IF_LITERAL = {"STRING": ("DATE", "DATETIME", "TIMESTAMP", "TIME"), "FLOAT64": ("NUMERIC",)}
_LAST_RESORT = 10


def unavailable(what: str) -> RfSqlError:
    return RfSqlError(f"{what} is not available locally.")


class Type(NamedTuple):
    name: str
    fields: tuple[tuple[str, Type], ...] = ()  # an array has one, without a name

    @classmethod
    def array(cls, element: Type) -> Type:
        return cls("ARRAY", (("", element),))

    @classmethod
    def struct(cls, fields: Iterable[tuple[str, Type]]) -> Type:
        named = ((name or f"_field_{i}", kind) for i, (name, kind) in enumerate(fields, 1))
        return cls("STRUCT", tuple(named))

    @classmethod
    def of_duckdb(cls, found: Any) -> Type:
        """The type that BigQuery would keep such a column in."""
        if name := _NAMED_BY_DUCKDB.get(str(found)):
            return cls(name)
        if found.id in ("list", "array"):
            return cls.array(cls.of_duckdb(found.children[0][1]))
        if found.id == "struct":
            return cls.struct((name, cls.of_duckdb(own)) for name, own in found.children)
        if found.id == "decimal":
            return NUMERIC if dict(found.children)["scale"] <= 9 else FLOAT64
        return INT64 if found.id.endswith(("int", "integer")) else STRING

    @classmethod
    def of_sqlglot(cls, node: Any) -> Type:
        name = node.this.name
        if name == "ARRAY":
            return cls.array(cls.of_sqlglot(node.expressions[0]))
        if name == "STRUCT":
            return cls.struct(
                (own.name, cls.of_sqlglot(own.kind))
                if isinstance(own, exp.ColumnDef)
                else ("", cls.of_sqlglot(own))
                for own in node.expressions
            )
        if name not in _NAMED_BY_SQLGLOT:
            raise unavailable(f"The type {name.replace('DECIMAL', 'NUMERIC')}")
        return cls(_NAMED_BY_SQLGLOT[name])

    @property
    def element(self) -> Type:
        return self.fields[0][1]

    @property
    def settled(self) -> Type:
        """With INT64 in place of the type of a bare NULL."""
        fields = tuple((name, own.settled) for name, own in self.fields)
        return INT64 if self == NULL else self._replace(fields=fields)

    @property
    def sql(self) -> str:
        """DuckDB's spelling."""
        if self.name == "ARRAY":
            return f"{self.element.sql}[]"
        fields = ", ".join(f"{DUCKDB.identifier(name)} {own.sql}" for name, own in self.fields)
        return f"STRUCT({fields})" if fields else _IN_DUCKDB[self.name]

    def __str__(self) -> str:
        fields = ", ".join(f"{name} {own}".strip() for name, own in self.fields)
        return f"{self.name}<{fields}>" if fields else self.name


NULL, INT64, NUMERIC, FLOAT64, BOOL = map(Type, ("NULL", "INT64", "NUMERIC", "FLOAT64", "BOOL"))
STRING, DATE, DATETIME, TIMESTAMP = map(Type, ("STRING", "DATE", "DATETIME", "TIMESTAMP"))
PART = Type("PART")  # of a date, such as MONTH
NUMBERS = (INT64, NUMERIC, FLOAT64)


class Value(NamedTuple):
    sql: str  # for DuckDB, and safe beside any operator
    type: Type
    literal: Any = None  # the Python value of a literal, a variable or a parameter
    is_zoneless: bool = False  # a stored DATETIME, which may stand for a TIMESTAMP in UTC

    @classmethod
    def of(cls, literal: bool | float | str | None) -> Value:
        if literal is None:
            return cls("NULL", NULL)
        if isinstance(literal, bool):
            return cls(str(literal).upper(), BOOL, literal)
        if isinstance(literal, str):
            return cls(f"({DUCKDB.string(literal)})", STRING, literal)
        kind = INT64 if isinstance(literal, int) else FLOAT64
        return cls(f"CAST('{literal!r}' AS {kind.sql})", kind, literal)

    @classmethod
    def struct(cls, fields: Sequence[tuple[str, Value]]) -> Value:
        kind = Type.struct((name, own.type) for name, own in fields)
        if len({name.lower() for name, _ in kind.fields}) < max(len(fields), 1):
            raise unavailable("A STRUCT with no fields, or with two of one name,")
        packed = ", ".join(
            f"{DUCKDB.identifier(name)} := {own.typed}"
            for (name, _), (_, own) in zip(kind.fields, fields, strict=True)
        )
        return cls(f"struct_pack({packed})", kind)

    @property
    def typed(self) -> str:
        """The SQL, with a type even if it is a bare NULL."""
        return f"CAST({self.sql} AS BIGINT)" if self.type == NULL else self.sql

    @property
    def fields(self) -> list[tuple[str, Value]]:
        if self.type.name != "STRUCT":
            raise RfSqlError(f"A value of type {self.type} has no fields.")
        return [
            (name, Value(f"struct_extract({self.sql}, {DUCKDB.string(name)})", kind))
            for name, kind in self.type.fields
        ]

    def constant(self, what: str) -> Any:
        if self.literal is None:
            raise unavailable(f"{what} that is not a constant")
        return self.literal


def coercion_cost(value: Value, wanted: Type) -> int | None:
    """How far a value is from a type that it takes without a CAST. None if it does not."""
    own = value.type
    if own in (wanted, NULL):
        return 0
    if own.fields:
        if (own.name, len(own.fields)) != (wanted.name, len(wanted.fields)):
            return None
        pairs = zip(own.fields, wanted.fields, strict=True)
        costs = [coercion_cost(Value("", mine, ""), theirs) for (_, mine), (_, theirs) in pairs]
        return None if None in costs else sum(filter(None, costs))
    wider = _WIDER.get(own.name, ())
    if value.literal is not None:
        wider += _WIDER_IF_LITERAL.get(own.name, ())
    if wanted.name in wider:
        return 1 + wider.index(wanted.name)
    return _LAST_RESORT if value.is_zoneless and wanted == TIMESTAMP else None


def common_type(values: Sequence[Value]) -> Type | None:
    """The type that all these values take. A literal gives way to a column."""
    ordered = sorted(
        values, key=lambda own: (own.literal is not None, own.type != own.type.settled)
    )
    kinds = {(own.type.name, len(own.type.fields)) for own in values if own.type != NULL}
    if len(kinds) == 1 and (structs := [own for own in values if own.type.name == "STRUCT"]):
        return _common_struct(structs)
    for candidate in dict.fromkeys(own.type for own in ordered if own.type != NULL):
        if all(coercion_cost(own, candidate) is not None for own in values):
            return candidate
    return NULL if all(own.type == NULL for own in values) else None


def _common_struct(structs: Sequence[Value]) -> Type | None:
    """Each field has a common type of its own, and the name that the first struct gives it."""
    fields = []
    for place, (name, _) in enumerate(structs[0].type.fields):
        kind = common_type([Value("", own.type.fields[place][1], "") for own in structs])
        if kind is None:
            return None
        fields.append((name, kind))
    return Type.struct(fields)
