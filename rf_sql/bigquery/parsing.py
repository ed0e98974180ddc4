"""Parses BigQuery scripts: sqlglot's parser, taught the ML table functions."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, ClassVar

import sqlglot
from sqlglot import exp
from sqlglot.dialects.bigquery import BigQuery
from sqlglot.parser import Parser
from sqlglot.parsers.bigquery import BigQueryParser
from sqlglot.tokenizer_core import Token, TokenType

from rf_sql.bigquery.options import HparamCandidates, HparamRange
from rf_sql.errors import RfSqlError


class MLCall(exp.Expression):
    """`ML.<this>(MODEL <model>, <data>, <expressions>...)` in a FROM clause."""

    arg_types: ClassVar[dict[str, bool]] = {
        "this": True,
        "model": True,
        "data": False,
        "expressions": False,
    }


class _Parser(BigQueryParser):
    def _parse_column(self) -> Any:
        """A dot within backticks is part of a column's name. sqlglot would split it there."""
        return Parser._parse_column(self)

    def _parse_table_parts(self, *arguments: Any, **keywords: Any) -> Any:
        ahead = [token.text.upper() for token in self._tokens[self._index : self._index + 5]]
        if ahead[:2] + ahead[3:] != ["ML", ".", "(", "MODEL"]:
            return super()._parse_table_parts(*arguments, **keywords)
        self._advance(5)
        model, data, rest = super()._parse_table_parts(), None, []
        while self._match(TokenType.COMMA):
            if self._match(TokenType.TABLE):
                data = exp.select("*").from_(self._parse_table_parts())
            elif isinstance(argument := self._parse_disjunction(), exp.Subquery):
                data = argument.this
            else:
                rest.append(argument)
        self._match_r_paren()
        return exp.Table(this=MLCall(this=ahead[2], model=model, data=data, expressions=rest))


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
        return [
            statement
            for statement in _Parser(dialect=BigQuery()).parse(tokens, sql)
            if statement and not isinstance(statement, exp.Semicolon)
        ]


def to_duckdb(node: Any) -> str:
    with _explained():
        return str(node.sql("duckdb", comments=False, unsupported_level=sqlglot.ErrorLevel.RAISE))


def _refuse_what_sqlglot_would_miss(tokens: list[Token]) -> None:
    quoted = (TokenType.STRING, TokenType.IDENTIFIER)
    words = ["" if token.token_type in quoted else token.text.upper() for token in tokens]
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
