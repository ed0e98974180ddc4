"""Parses BigQuery scripts: sqlglot's parser, with the ML table functions as plain calls."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, NamedTuple

import sqlglot
from sqlglot import exp
from sqlglot.dialects.bigquery import BigQuery
from sqlglot.tokenizer_core import Token, TokenType

from rf_sql.bigquery.options import HparamCandidates, HparamRange
from rf_sql.errors import RfSqlError

_CALL = "rf_sql_ml"  # the function that stands for every ML table function while parsing
_DOT = "\0"  # stands for a dot within backticks, at which sqlglot would split a column's name


class MLCall(NamedTuple):
    """`ML.<function>(MODEL <model>, <data>, <settings>...)` in a FROM clause."""

    function: str
    model: exp.Table
    data: Any  # a query, or None
    settings: list[Any]

    @classmethod
    def of(cls, node: Any) -> "MLCall | None":
        call = node.this if isinstance(node, exp.Table) else None
        if not (isinstance(call, exp.Anonymous) and call.name == _CALL):
            return None
        function, model, *rest = call.expressions
        data = next((own.this for own in rest if isinstance(own, exp.Subquery)), None)
        settings = [own for own in rest if not isinstance(own, exp.Subquery)]
        return cls(function.name, model.find(exp.Table), data, settings)


def _as_plain_calls(tokens: list[Token]) -> list[Token]:
    """Rewrite `ML.F(MODEL m, TABLE t)` as `_CALL('F', (SELECT * FROM m), (SELECT * FROM t))`.

    sqlglot knows only some ML functions, and its compiled parser cannot be subclassed.
    """
    found: list[Token] = []
    words, place, is_open = _words(tokens), 0, False

    def written(text: str) -> list[Token]:
        new = BigQuery().tokenize(text)
        for token in new:
            token.line, token.start, token.end = (
                tokens[place].line,
                tokens[place].start,
                tokens[place].end,
            )
        return new

    while place < len(tokens):
        ahead = words[place : place + 5]
        if ahead[:2] + ahead[3:] == ["ML", ".", "(", "MODEL"]:
            found += written(f"{_CALL}('{ahead[2]}', (SELECT * FROM")
            place, is_open = place + 5, True
        elif is_open and ahead[:2] == [",", "TABLE"]:
            found += written("), (SELECT * FROM")
            place += 2
        else:
            if is_open and ahead[0] in (",", ")"):
                found += written(")")
                is_open = False
            found.append(tokens[place])
            place += 1
    return found


def _words(tokens: list[Token]) -> list[str]:
    quoted = (TokenType.STRING, TokenType.IDENTIFIER)
    return ["" if token.token_type in quoted else token.text.upper() for token in tokens]


def _with_dots(statement: Any) -> Any:
    """Within backticks a dot parts a table's name, but is one more character of a column's."""
    for table in statement.find_all(exp.Table):
        if any(isinstance(own, exp.Identifier) and _DOT in own.name for own in table.parts):
            names = [name for own in table.parts for name in own.name.split(_DOT)]
            for key, name in zip(("this", "db", "catalog"), reversed(names), strict=False):
                table.set(key, exp.to_identifier(name, quoted=True))
    for identifier in statement.find_all(exp.Identifier):
        identifier.set("this", identifier.name.replace(_DOT, "."))
    return statement


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except sqlglot.ParseError as error:
        first = error.errors[0] if error.errors else {}
        where = (
            f" at line {first['line']}, near {first['highlight']!r}" if first.get("line") else ""
        )
        raise RfSqlError(f"Syntax error{where}: {first.get('description', error)}") from error
    except (sqlglot.errors.SqlglotError, RecursionError) as error:
        raise RfSqlError(f"The SQL cannot be translated: {error}") from error


def parse_script(sql: str) -> list[Any]:
    with _explained():
        tokens = BigQuery().tokenize(sql)
        _refuse_what_sqlglot_would_miss(tokens)
        for token in tokens:
            if token.token_type == TokenType.IDENTIFIER:
                token.text = token.text.replace(".", _DOT)
        return [
            _with_dots(statement)
            for statement in BigQuery().parser().parse(_as_plain_calls(tokens), sql)
            if statement and not isinstance(statement, exp.Semicolon)
        ]


def to_duckdb(node: Any) -> str:
    with _explained():
        return str(node.sql("duckdb", comments=False, unsupported_level=sqlglot.ErrorLevel.RAISE))


def _refuse_what_sqlglot_would_miss(tokens: list[Token]) -> None:
    words = _words(tokens)
    for token, pair in zip(tokens, pairwise(words), strict=False):
        if pair == ("EXPORT", "MODEL"):
            raise RfSqlError(
                "EXPORT MODEL has no local meaning. rf-sql extract saves an installed model."
            )
        if pair == (",", ")") and _innermost_call(words, tokens.index(token)) in (
            "OPTIONS",
            "STRUCT",
        ):
            raise RfSqlError(
                f"Syntax error at line {token.line}: a comma before the closing bracket."
            )


def _innermost_call(words: list[str], place: int) -> str:
    depth = 0
    for i in range(place, 0, -1):
        depth += (words[i] == ")") - (words[i] == "(")
        if depth < 0:
            return words[i - 1]
    return ""


def constant(node: Any) -> Any:
    """The Python value of a literal, array, struct or tuning space."""
    if isinstance(node, exp.Boolean | exp.Null):
        return node.to_py()
    if isinstance(node, exp.Literal):
        if node.is_string:
            return node.this
        return int(node.this) if node.this.isdigit() else float(node.this)
    if isinstance(node, exp.Neg) and node.this.is_number:
        return -constant(node.this)
    if isinstance(node, exp.Paren | exp.Alias):
        return constant(node.this)
    if isinstance(node, exp.PropertyEQ):
        return constant(node.expression)
    if isinstance(node, exp.Array | exp.Struct | exp.Tuple):
        return [constant(item) for item in node.expressions]
    if isinstance(node, exp.Anonymous):
        name, arguments = node.name.upper(), [constant(item) for item in node.expressions]
        if name == "HPARAM_RANGE" and len(arguments) == 2:
            return HparamRange(*arguments)
        if name == "HPARAM_CANDIDATES" and len(arguments) == 1 and isinstance(arguments[0], list):
            return HparamCandidates(arguments[0])
    raise RfSqlError(f"{node.sql('bigquery')} is not a constant. Put text in quotes.")


def parse_constant(text: str) -> Any:
    """A value as it is written in OPTIONS. A bare word is taken as text."""
    try:
        return constant(sqlglot.parse_one(text, dialect="bigquery"))
    except (RfSqlError, sqlglot.errors.SqlglotError):
        return text
