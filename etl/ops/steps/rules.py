"""What a check asks of some rows, and what it says when they fall short."""

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from etl.errors import CheckError, plural
from etl.incremental import Increment, Incremental
from etl.ops.sql import tree
from etl.ops.sql.clock import Timed
from etl.ops.sql.expression import Expression
from etl.ops.steps.expressions import Computed, Filter, is_timed
from etl.ops.steps.step import Demand, TypedStep
from etl.ops.unique import keys_in
from etl.source import Source
from etl.values.preview import previews, quoted_if_unclear
from etl.values.schema import empty_table, require_columns, viewless
from etl.values.spelling import plain

MOST_SHOWN = 5
"""How many offending rows an error holds."""

_MOST_COLUMNS = 12
_LONGEST_VALUE = 80


@dataclass(frozen=True, eq=False)
class Rules(TypedStep, Timed):
    """The rules of one check. As a step, it applies those that one row can breach by itself."""

    not_null: tuple[str, ...] = ()
    unique: tuple[str, ...] = ()
    holds: tuple[Computed, ...] = ()
    min_rows: int | None = None
    max_rejected: int | None = None

    def describe(self) -> str:
        lists = {"not_null": self.not_null, "unique": self.unique, "holds": self.holds}
        counts = {"min_rows": self.min_rows, "max_rejected": self.max_rejected}
        rules = [_rule(name, each) for name, each in lists.items() if each]
        rules += [f"{name}={each}" for name, each in counts.items() if each is not None]
        return f"check({', '.join(rules)})"

    @property
    def reads_clock(self) -> bool:
        return any(map(is_timed, self.holds))

    def at(self, moment: datetime) -> Self:
        return replace(self, holds=tuple(Filter(each).at(moment).predicate for each in self.holds))

    def fingerprint(self) -> Any:
        return [self.describe(), *(Filter(each).fingerprint() for each in self.holds)]

    def pushed_down(self, demand: Demand, schema: pa.Schema) -> tuple[TypedStep, Demand]:
        used = (name for each in self.holds for name in _columns_in(each, schema))
        return self, demand.of_all_rows().plus([*self.not_null, *self.unique, *used])

    def apply(self, table: pa.Table) -> pa.Table:
        require_columns(self.not_null, table.column_names)
        if self.unique and not len(table):
            keys_in(table, self.unique)
        for name in self.not_null:
            # `null_count` misses those inside a dictionary, a run or a union.
            nulls = pa.chunked_array([plain(c).is_null() for c in table[name].chunks], pa.bool_())
            if pc.any(nulls).as_py():
                raise _breach(_rule("not_null", [name]), "It is NULL in", table, nulls, {name})
        for condition in self.holds:
            if pc.any(is_false := _is_false(condition, table)).as_py():
                rule, used = _rule("holds", [condition]), _columns_in(condition, table.schema)
                raise _breach(rule, "It is false for", table, is_false, used)
        return table

    def judge_counts(self, rows: int, rejected: int, sources: Sequence[Source[Any]]) -> None:
        """Raise unless enough rows came from some sources, and few enough records were skipped."""
        origin = ", ".join(source.describe() for source in sources) or "a Dask DataFrame"
        if self.max_rejected is not None and rejected > self.max_rejected:
            raise _error(
                f"max_rejected={self.max_rejected}",
                f"The read of {origin} skipped {plural(rejected, 'bad record')}. To see them all, "
                "write the same read to a folder without the check, which saves them there.",
            )
        if self.min_rows is not None and rows < self.min_rows:
            finding = f"It saw {plural(rows, 'row')}, from {origin}."
            if any(isinstance(source, Incremental | Increment) for source in sources):
                finding += " Of an incremental read, it counts this run's new rows."
            raise _error(f"min_rows={self.min_rows}", finding)

    def not_unique(self, keys: pa.Table) -> CheckError:
        keys = keys.slice(0, MOST_SHOWN)
        lines = _lines(keys, set(self.unique))
        return _error(_rule("unique", self.unique), f"More than one row has:\n{lines}", keys)


def _is_false(condition: Computed, table: pa.Table) -> pa.ChunkedArray:
    """Flag the rows of which a condition is false. Another row's flag is false or NULL."""
    if isinstance(condition, Expression):
        return Filter(_negated(condition, table.schema)).mask(table)
    return pc.invert(Filter(condition).mask(table))


@functools.lru_cache(maxsize=256)
def _negated(condition: Expression, schema: pa.Schema) -> Expression:
    """Keep AND and OR outermost, where a filter stops early, as `n = 0 or 9 // n > 1` needs."""
    Filter(condition).mask(empty_table(schema))  # NOT would take a number for true or false.

    def negated(node: tree.Tree) -> str:
        if node["class"] != "CONJUNCTION":
            return f"(NOT ({tree.to_sql(node)}))"
        other = " OR " if node["type"] == "CONJUNCTION_AND" else " AND "
        return f"({other.join(map(negated, node['children']))})"

    return replace(condition, sql=negated(condition.tree))


def _columns_in(condition: Computed, schema: pa.Schema) -> frozenset[str]:
    return Filter(condition).pushed_down(Demand(frozenset()), schema)[1].columns


def _rule(name: str, values: Sequence[str | Computed]) -> str:
    texts = [f'"{each}"' if isinstance(each, str) else str(each) for each in values]
    return f"{name}={texts[0]}" if len(texts) == 1 else f"{name}=[{', '.join(texts)}]"


def _breach(
    rule: str, what: str, table: pa.Table, mask: pa.ChunkedArray, needed: Collection[str]
) -> CheckError:
    rows = viewless(table).take(pc.indices_nonzero(mask)[:MOST_SHOWN])
    error = _error(rule, f"{what} rows such as:\n{_lines(rows, needed)}", rows)
    error.may_rest_on_guess = True
    return error


def _error(rule: str, finding: str, rows: pa.Table | None = None) -> CheckError:
    error = CheckError(f"The check {rule} failed. {finding}")
    error.rule, error.rows = rule, rows
    return error


def _lines(rows: pa.Table, needed: Collection[str]) -> str:
    """Spell each row with its first columns, and with those that the rule needs."""
    columns = [
        [f"{quoted_if_unclear(name)}={text}" for text in previews(rows.column(i), _LONGEST_VALUE)]
        for i, name in enumerate(rows.column_names)
        if i < _MOST_COLUMNS or name in needed
    ]
    return "\n".join(f"  {', '.join(row)}" for row in zip(*columns, strict=True))
