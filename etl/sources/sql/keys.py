"""Choose the columns to split on."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from etl.databases.model import Column, Index, Select
from etl.errors import UsageError
from etl.sources.sql.layout import find
from etl.sources.sql.scan import Scan

_ROWS_TO_COMPARE = 2000
_COLUMNS_TO_COMPARE = 16


@dataclass(frozen=True)
class Key:
    """Columns to split on, and the reason for them that the plan gives."""

    columns: tuple[Column, ...]
    reason: str
    indexed: bool
    unique: bool = False

    def __str__(self) -> str:
        return ", ".join(column.name for column in self.columns)


def named(scan: Scan, names: Sequence[str]) -> Key:
    """Make the key that `split_by` names."""
    columns = tuple(find(scan.relation, name) for name in names)
    names = [column.name for column in columns]
    for column in columns:
        if column.bound is None:
            raise UsageError(
                f'Cannot split by "{column.name}": its type has no order that ranges can use. '
                "Name another column, or leave split_by out."
            )
    indexes = scan.relation.indexes
    indexed = any(index.columns[: len(names)] == tuple(names) for index in indexes)
    unique = any(index.unique and set(index.columns) <= set(names) for index in indexes)
    return Key(columns, "split_by names it", indexed, unique)


def from_indexes(scan: Scan, unique: bool) -> list[Key]:
    """List the keys that unique, or other, indexes serve. Those without NULLs come first."""
    keys = (_from_index(scan, index) for index in scan.relation.indexes)
    found = [key for key in keys if key.columns and key.unique == unique]
    return sorted(
        found, key=lambda key: "primary" not in key.reason and any(c.nullable for c in key.columns)
    )


def _from_index(scan: Scan, index: Index) -> Key:
    columns = map(scan.relation.column, index.columns)
    usable = tuple(itertools.takewhile(lambda column: column.bound, columns))
    whole = len(usable) == len(index.columns)
    kind = "the primary key" if index.primary else "a unique index" if index.unique else "an index"
    reason = f"it {'is' if whole else 'leads'} {kind}"
    return Key(usable, reason, indexed=True, unique=index.unique and whole)


def from_values(scan: Scan) -> Iterator[Key]:
    """Yield keys without an index: the column that varies most, then the three that do."""
    # A float that a query computes can differ in its last bit from one run to the next.
    computed = bool(scan.relation.definition)
    columns = [
        c
        for c in scan.relation.columns
        if c.bound and not (computed and pa.types.is_floating(c.type))
    ]
    columns = sorted(columns, key=lambda c: not pa.types.is_integer(c.type))[:_COLUMNS_TO_COMPARE]
    if not columns:
        return
    names = scan.names(columns)
    first = scan.sql.render(replace(scan.rows, columns=names, limit=_ROWS_TO_COMPARE))
    counts = tuple(f"COUNT(DISTINCT {name})" for name in names)
    groups = [counts] if scan.sql.several_distincts else [(count,) for count in counts]
    answers = (scan.run(Select(scan.sql.subquery(first), group))[0] for group in groups)
    distinct = itertools.chain.from_iterable(answers)
    ranked = sorted(zip(distinct, columns, strict=True), key=lambda pair: -pair[0])
    best = tuple(column for _, column in ranked[:3])
    yield Key(best[:1], "no index serves, and it has the most distinct values", indexed=False)
    if len(best) > 1:
        yield Key(best, "no index serves, and no one column has enough values", indexed=False)
