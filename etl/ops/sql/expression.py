"""One SQL expression that a user wrote, and the columns that it means."""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

import pyarrow as pa

from etl.errors import MissingColumnError, UsageError, unknown
from etl.ops.sql import clock, session, tree
from etl.ops.sql.refusals import refusals
from etl.ops.sql.tree import Tree
from etl.values.schema import require_true_order

_EXTREMES = ("min", "max", "least", "greatest")


@dataclass(frozen=True)
class Expression:
    """Make one with `parse`.

    Attributes
    ----------
    text
        What the user wrote, for messages.
    sql
        What is computed, which is safe to put in a query. It serves as a fingerprint.
    timed
        Whether it reads the clock.
    keywords
        Those by which it does, such as `current_date`, which could also be a column's name.
    unset
        Its `sql` before the clock was set.
    """

    text: str
    sql: str
    timed: bool = False
    keywords: frozenset[str] = frozenset()
    unset: str | None = None

    def __str__(self) -> str:
        text = " ".join(line.strip() for line in self.text.strip().splitlines())
        return f'"{text}"' if len(text) <= 200 else f'"{text[:200]}..."'

    @property
    def tree(self) -> Tree:
        return tree.of(self.sql)

    @property
    def copied(self) -> str | None:
        """The column, as it is spelt, if the expression is nothing else."""
        path = self.tree.get("column_names", ())
        return path[0] if len(path) == 1 and not self.timed else None

    def columns(self, known: Sequence[str]) -> dict[str, str]:
        """Map each column, as it is spelt, to the known one that it means, or raise.

        Letter case matters only among columns that differ in nothing else.
        """
        if self.keywords and (both := [name for name in known if name.lower() in self.keywords]):
            raise UsageError(
                f'In {self}, "{both[0]}" is both a column and the time. Rename the column.'
            )
        spelt = (name for name in _spelt(self.sql) if name.lower() not in clock.KEYWORDS)
        return {name: self._find(name, known) for name in spelt}

    def inputs(self, schema: pa.Schema) -> pa.Schema:
        """Return the names and types of its `columns`."""
        meant = self.columns(schema.names)
        for spelt in _ordered(self.sql).intersection(meant):
            require_true_order(schema.field(meant[spelt]))
        return pa.schema({name: schema.field(name).type for name in meant.values()})

    def _find(self, name: str, known: Sequence[str]) -> str:
        if name in known:
            return name
        alike = [each for each in known if each.lower() == name.lower()]
        if len(alike) == 1:
            return alike[0]
        if alike:
            choices = " or ".join(map(session.quoted, alike))
            raise MissingColumnError(f'In {self}, "{name}" is ambiguous. Write {choices}.')
        message = unknown("column", name, known)
        if self.text.strip() in known:
            hint = f"To name that column in SQL, write {session.quoted(self.text.strip())}."
        elif re.search(rf"\b{re.escape(name)}\b[\w, )]*->\s*[^>'\s]", self.text):
            hint = f'A lambda is written "lambda {name}: ...".'
        elif re.search(rf"\b{re.escape(name)}\.", self.text):
            hint = "A column has no table's name before it. After a join, it may have a suffix."
        else:
            constant = name.replace("'", "''")
            hint = f"A string is SQL, where a text constant needs single quotes: '{constant}'."
        raise MissingColumnError(f"Cannot compute {self}. {message} {hint}")

    def rewritten(self, change: Callable[[Tree], Tree]) -> Self:
        """Compute something else under the same text."""
        changed = change(self.tree)
        return self if changed == self.tree else replace(self, sql=f"({tree.to_sql(changed)})")

    def at(self, moment: datetime) -> Self:
        """Have `now()` and its kin give this moment, which is in UTC."""
        if not self.timed:
            return self
        sql = self.unset or self.sql
        return replace(self, sql=sql, unset=sql).rewritten(functools.partial(clock.set_to, moment))


@functools.lru_cache(maxsize=1024)
def _spelt(sql: str) -> list[str]:
    return tree.columns(tree.of(sql))


@functools.lru_cache(maxsize=1024)
def _ordered(sql: str) -> set[str]:
    """Name the columns that are themselves compared."""
    comparing = (
        node
        for node in tree.walk(tree.of(sql))
        if node["class"] in ("COMPARISON", "BETWEEN") or tree.function_name(node) in _EXTREMES
    )
    operands = (each for node in comparing for each in tree.children(node))
    return {each["column_names"][0] for each in operands if each["class"] == "COLUMN_REF"}


def parse(text: str, *, windows: bool = False) -> Expression:
    """Take text that is exactly one expression of a row's values, or raise a `UsageError`.

    With `windows` it may call aggregates and window functions.
    """
    expression = Expression(text, f"({text}\n)")  # The line break ends a comment.
    try:
        fault = _syntax_fault(expression) or next(refusals(expression.tree, windows=windows), None)
    except RecursionError:
        fault = "is nested too deeply. Split it over several steps, or use IN for many values."
    if fault:
        raise UsageError(f"The expression {expression} {fault}")
    keywords = frozenset(map(str.lower, _spelt(expression.sql))).intersection(clock.KEYWORDS)
    return replace(expression, timed=clock.is_read_by(expression.tree), keywords=keywords)


def _syntax_fault(expression: Expression) -> str | None:
    text = expression.text
    quotes = (
        "A string is SQL, where a text constant needs single quotes, and a column's name with "
        "spaces, or one that is a keyword, double quotes."
    )
    if not text.strip():
        return "is empty. For an empty text, write \"''\"."
    if re.fullmatch(r"\d{4}-\d\d(-\d\d)?|0\d+", bare_text := text.strip()):
        return (
            f"would give a number. For text, write \"'{bare_text}'\", and for a date, "
            "\"date '2024-01-31'\"."
        )
    if "\0" in text or text.encode(errors="replace").decode() != text:
        return "has a character that SQL cannot hold. Use chr(0), or an Arrow expression."
    bare, enclosed = tree.select(text), tree.select(expression.sql)
    if bare.get("error_type") == "parser":
        return f"is not valid SQL: {bare['error_message']}. {quotes}"
    # Text that reaches out of the brackets, or goes on after its expression, parses in another way.
    if bare["error"] or bare != enclosed or tree.of(text)["alias"]:
        return (
            "is not exactly one expression. Give each its own name, as in "
            f'select(total="a + b"), with no AS, FROM or semicolon. {quotes}'
        )
    return None
