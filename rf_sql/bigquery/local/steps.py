"""Reads a script into steps: statements, and the blocks of IF, WHILE and BEGIN that hold them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sqlglot import exp

from rf_sql.bigquery.googlesql.parsing import parse, tokenize, words_of
from rf_sql.errors import RfSqlError

_REFUSED = {
    "EXPORT": " rf-sql extract saves an installed model.",
    **dict.fromkeys(("LOOP", "REPEAT", "FOR", "CALL", "RAISE", "RETURN", "EXCEPTION", "LOAD"), ""),
    **dict.fromkeys(("BREAK", "LEAVE", "CONTINUE", "ITERATE", "GRANT", "REVOKE", "CASE"), ""),
}


class Step(NamedTuple):
    kind: str  # IF, WHILE, ASSERT, EXECUTE, or nothing for a statement that sqlglot reads
    line: int
    text: str
    tree: Any  # the statement, or the expression that the step computes
    body: tuple[Step, ...] = ()
    otherwise: tuple[Step, ...] = ()

    def located(self, error: Exception) -> RfSqlError:
        start = " ".join(self.text[:200].split())
        start = start if len(start) <= 60 else f"{start[:57]}..."
        return RfSqlError(f"{error}\nIn the statement at line {self.line}: {start}")


def read_script(sql: str) -> tuple[Step, ...]:
    return _Reader(sql).block()


def statements_in(steps: tuple[Step, ...]) -> Iterator[Step]:
    for step in steps:
        yield step
        yield from statements_in(step.body + step.otherwise)


class _Reader:
    def __init__(self, sql: str) -> None:
        self._sql, self._tokens, self._place = sql, tokenize(sql), 0
        self._words = [*words_of(self._tokens), ";", ";"]

    def block(self, *ends: str) -> tuple[Step, ...]:
        steps: list[Step] = []
        while self._place < len(self._tokens) and (word := self._words[self._place]) not in ends:
            if word == ";":
                self._place += 1
            elif word == "BEGIN" and self._words[self._place + 1] != ";":
                self._place += 1
                steps += self.block("END")
                self._until(";")
            else:
                steps.append(self._step(word))
        if ends and self._place >= len(self._tokens):
            raise RfSqlError("Syntax error: a block of the script has no END.")
        return tuple(steps)

    def _step(self, word: str) -> Step:
        start = self._place
        kind = (
            {"ELSEIF": "IF"}.get(word, word)
            if word in ("IF", "ELSEIF", "WHILE", "ASSERT", "EXECUTE")
            else ""
        )
        tokens = self._until({"IF": "THEN", "WHILE": "DO"}.get(kind, ";"))
        step = Step(kind, tokens[0].line, self._sql[tokens[0].start : tokens[-1].end + 1], None)
        try:
            step = step._replace(
                tree=self._tree(word, kind, tokens, self._words[start : self._place])
            )
        except (RfSqlError, RecursionError) as error:
            raise step.located(error) from error
        if kind not in ("IF", "WHILE"):
            return step
        step = step._replace(body=self.block("ELSEIF", "ELSE", "END"))
        if self._words[self._place] == "ELSEIF":
            return step._replace(otherwise=(self._step("ELSEIF"),))
        if self._words[self._place] == "ELSE":
            self._place += 1
            step = step._replace(otherwise=self.block("END"))
        self._until(";")
        return step

    def _tree(self, word: str, kind: str, tokens: list[Any], words: list[str]) -> Any:
        if word not in _REFUSED:
            tree = parse(tokens[{"": 0, "EXECUTE": 2}.get(kind, 1) :], self._sql)
            if not isinstance(tree, exp.Command):
                return tree
        raise RfSqlError(
            f"{' '.join(words[:2]).strip(' ;')} is not available locally, so nothing was "
            f"run.{_REFUSED.get(word, '')}"
        )

    def _until(self, end: str) -> list[Any]:
        """The tokens before the word `end`, which is passed. One inside a CASE does not count."""
        start, depth = self._place, 0
        while (word := self._words[self._place]) != ";" and (word != end or depth):
            depth += (word == "CASE") - (word == "END")
            self._place += 1
        self._place += 1
        return self._tokens[start : self._place - 1]
