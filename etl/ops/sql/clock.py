"""`now()` and its kin, which give the moment at which the job began, in every task."""

from abc import ABC, abstractmethod
from datetime import datetime
from typing import Self

from etl.ops.sql import tree

_INSTANT = "TIMESTAMPTZ '{0:%Y-%m-%d %H:%M:%S.%f}+00'"
_TIMESTAMP = "TIMESTAMP '{0:%Y-%m-%d %H:%M:%S.%f}'"
_DATE = "DATE '{0:%Y-%m-%d}'"
_TIME = "TIME '{0:%H:%M:%S.%f}'"
_ZONED_TIME = "TIMETZ '{0:%H:%M:%S.%f}+00'"

KEYWORDS = {
    "current_timestamp": _INSTANT,
    "localtimestamp": _TIMESTAMP,
    "current_date": _DATE,
    "current_time": _ZONED_TIME,
    "localtime": _TIME,
}
"""The parser takes these for columns."""

_CALLS = {
    ("now", 0): _INSTANT,
    ("get_current_timestamp", 0): _INSTANT,
    ("transaction_timestamp", 0): _INSTANT,
    ("current_localtimestamp", 0): _TIMESTAMP,
    ("current_date", 0): _DATE,
    ("today", 0): _DATE,
    ("get_current_time", 0): _ZONED_TIME,
    ("current_localtime", 0): _TIME,
    ("ago", 1): _INSTANT + " - ({1})::INTERVAL",
    ("age", 1): f"age({_DATE}::TIMESTAMP, ({{1}})::TIMESTAMP)",
}
FUNCTIONS = {name for name, _ in _CALLS}


class Timed(ABC):
    """A step or a node with expressions. Each job sets their clock before it plans anything."""

    @property
    @abstractmethod
    def reads_clock(self) -> bool:
        """Whether any of its expressions does."""

    @abstractmethod
    def at(self, moment: datetime) -> Self:
        """Return a copy with `Expression.at` applied to each expression."""


def _template(node: tree.Tree) -> str | None:
    if node["class"] == "COLUMN_REF":
        return KEYWORDS.get(".".join(node["column_names"]).lower())
    name = tree.function_name(node)
    return _CALLS.get((name, len(tree.children(node)))) if name else None


def is_read_by(expression: tree.Tree) -> bool:
    return any(map(_template, tree.walk(expression)))


def set_to(moment: datetime, expression: tree.Tree) -> tree.Tree:
    """Put a moment in UTC in the place of each reading of the clock."""

    def change(node: tree.Tree, _: None) -> tree.Tree:
        if template := _template(node):
            sql = template.format(moment, *map(tree.to_sql, tree.children(node)))
            return tree.of(sql) | {"alias": node["alias"]}
        return node

    return tree.rewritten(expression, change, lambda *_: None, None)
