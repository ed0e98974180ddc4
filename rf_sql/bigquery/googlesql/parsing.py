"""Parses GoogleSQL with sqlglot, with every function that we know left as a plain call.

sqlglot would turn known calls into its own forms, some of which lose their arguments' meaning, and
it does not know most ML functions. Its compiled parser cannot be subclassed, so tokens are changed.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, ClassVar

import sqlglot
from sqlglot import exp
from sqlglot.dialects.bigquery import BigQuery
from sqlglot.tokenizer_core import Token, TokenType

from rf_sql.bigquery.googlesql.rewrites import REWRITES
from rf_sql.bigquery.googlesql.values import unavailable
from rf_sql.errors import RfSqlError

_MARK = "\1"  # starts the name of a call that sqlglot is to leave alone
_DOT = "\0"  # stands for a dot within backticks, at which sqlglot would split a column's name
_NOT_CALLS = ("AND", "OR", "NOT", "IN", "BETWEEN", "LIKE", "INTERVAL", "OFFSET", "ORDINAL")
_BEFORE_NAMES = (".", "TABLE", "INTO", "INSERT", "VIEW", "FUNCTION", "EXISTS")
_KINDS_OF_JOIN = ("CROSS", "INNER", "OUTER", "LEFT", "RIGHT", "FULL")
_QUOTED = (TokenType.STRING, TokenType.RAW_STRING, TokenType.BYTE_STRING, TokenType.IDENTIFIER)


class _Tokenizer(BigQuery.Tokenizer):
    COMMANDS: ClassVar[set[TokenType]] = set()  # whose statements sqlglot would take as one token


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except sqlglot.ParseError as error:
        first = error.errors[0] if error.errors else {}
        where = (
            f" at line {first['line']}, near {first['highlight']!r}" if first.get("line") else ""
        )
        cause = str(first.get("description", error)).split(" but got <")[0]
        raise RfSqlError(f"Syntax error{where}: {cause}") from error
    except sqlglot.errors.SqlglotError as error:
        raise RfSqlError(f"Syntax error: {error.__cause__ or error}") from error


def tokenize(sql: str) -> list[Token]:
    with _explained():
        return _Tokenizer(BigQuery()).tokenize(sql)


def words_of(tokens: list[Token]) -> list[str]:
    """Each token in capitals, or nothing for one in quotes."""
    return ["" if token.token_type in _QUOTED else token.text.upper() for token in tokens]


def parse(tokens: list[Token], sql: str) -> Any:
    """The tree of one statement or expression, whose tokens come from `sql`."""
    with _explained():
        found = BigQuery().parser().parse(list(_as_plain_calls(tokens)), sql) if tokens else []
    if not found or found[0] is None:
        raise RfSqlError("Syntax error: the statement is incomplete.")
    return _with_dots(found[0])


def parse_text(sql: str) -> Any:
    return parse(tokenize(sql), sql)


def foreign_calls(sql: str) -> list[str]:
    """The functions in some SQL that the table of rewrites does not have."""
    tokens = list(_as_plain_calls(tokenize(sql)))
    return [
        own.text
        for own, following in pairwise(tokens)
        if following.text == "("
        and own.token_type == TokenType.VAR
        and not own.text.startswith(_MARK)
        and own.text.upper() not in ("CAST", "SAFE_CAST", *_NOT_CALLS)
    ]


def called(node: Any) -> str:
    """The name in a call, such as `SAFE.LOG`. Other nodes have none."""
    return str(node.name).removeprefix(_MARK) if isinstance(node, exp.Anonymous) else ""


def written(node: Any) -> str:
    return str(node.sql("bigquery", comments=False)).replace(_MARK, "").replace("`", "")[:80]


def only_with(node: Any, *known: str) -> None:
    """Refuse a node with a clause that would otherwise be dropped in silence."""
    for key, value in node.args.items():
        if value and key not in known:
            raise unavailable(f"The clause {key.strip('_').upper()} in {written(node)}")


def _as_plain_calls(tokens: list[Token]) -> Iterator[Token]:
    """Mark calls, and write `ML.F(MODEL m, TABLE t)` as `ML.F((FROM m), (FROM t))`."""
    words, place, is_open = [*words_of(tokens), "", "", "", "", ""], 0, False
    brackets: list[str] = []  # the word before each bracket that is open

    def new(text: str, kind: TokenType = TokenType.VAR) -> Token:
        own = tokens[place]
        return Token(kind, text, own.line, own.col, own.start, own.end)

    def spelt(text: str) -> list[Token]:
        return [new(own.text, own.token_type) for own in tokenize(text)]

    while place < len(tokens):
        token, word, following = tokens[place], words[place], words[place + 1]
        inside = brackets[-1] if brackets else ""
        if is_open and (word in (",", ")") or following == "("):
            yield from spelt(")" if word in (",", ")") else "),")
            is_open = False
        if word in ("::", "=="):  # which sqlglot takes from other dialects
            raise RfSqlError(f"Syntax error at line {token.line}: GoogleSQL has no {word}.")
        if (word, following) == (",", ")") and inside in ("OPTIONS", "STRUCT"):
            raise RfSqlError(
                f"Syntax error at line {token.line}: a comma before a closing bracket."
            )
        if word == "JOIN" and words[place - 1] not in _KINDS_OF_JOIN:
            yield from spelt("INNER")  # or sqlglot would take one without ON for a cross join
        name, length = _call_at(words, place)
        if name:
            yield new(_MARK + name)
            yield new("(", TokenType.L_PAREN)
            brackets.append(name)
            place += length
        elif inside.startswith("ML.") and _names_a_table(words, place):
            yield from spelt("(SELECT * FROM")
            is_open = True
        elif inside == "EXTRACT" and word == "FROM":
            yield new(",", TokenType.COMMA)
        elif token.token_type == TokenType.IDENTIFIER:
            yield new(token.text.replace(".", _DOT), TokenType.IDENTIFIER)
        else:
            brackets += [words[place - 1]] * (word == "(")
            del brackets[len(brackets) - (word == ")") :]
            yield new(token.text, token.token_type)
        place += 1


def _names_a_table(words: list[str], place: int) -> bool:
    is_name = not words[place + 1] or words[place + 1][0].isalnum() or words[place + 1][0] == "_"
    return words[place] in ("MODEL", "TABLE") and words[place - 1] in ("(", ",") and is_name


def _call_at(words: list[str], place: int) -> tuple[str, int]:
    """The name of the function that is called here, and how many tokens it takes."""
    word, before = words[place], words[place - 1]
    if before in _BEFORE_NAMES:
        return "", 0
    if word in ("ML", "SAFE", "NET") and (words[place + 1], words[place + 3]) == (".", "("):
        return f"{word}.{words[place + 2]}", 3
    is_call = word[:1].isalpha() and word in REWRITES and words[place + 1] == "("
    is_clause = word == "REPLACE" and before in ("*", ")")
    is_type = word == "STRING" and words[place + 2].isdigit()
    if is_call and not (is_clause or is_type or word in _NOT_CALLS):
        return word, 1
    return "", 0


def _with_dots(statement: Any) -> Any:
    """Within backticks a dot parts a table's name, but is one more character of a column's."""
    for table in statement.find_all(exp.Table):
        if any(isinstance(own, exp.Identifier) and _DOT in own.name for own in table.parts):
            names = [name for own in table.parts for name in own.name.split(_DOT)]
            keys = ("this", "db", "catalog") if table.this else ("db", "catalog")
            names[: 1 - len(keys)] = filter(None, [".".join(names[: 1 - len(keys)])])
            for key, name in zip(keys, reversed(names), strict=False):
                table.set(key, exp.to_identifier(name, quoted=True))
    for identifier in statement.find_all(exp.Identifier):
        identifier.set("this", identifier.name.replace(_DOT, "."))
    return statement
