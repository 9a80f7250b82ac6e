"""What a writer knows of a table: the values that each column keeps, and what refers to it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import pyarrow as pa

from etl.databases.limits import Limit


@dataclass(frozen=True)
class TargetColumn:
    """A column that is written to.

    Attributes
    ----------
    sql_type, collation
        As in CREATE TABLE. A `collation` is a whole clause, with a space before it.
    type, limits
        The column keeps a value if that casts to `type` exactly, and is within the `limits`, which
        for a list apply to its items. The null type stands for a column that takes any kind.
    generated
        Whether the server computes it, so that it cannot be given.
    insert_only
        Whether it takes a value in a new row, and no UPDATE may name it.
    may_widen
        Whether another type could take its place without the loss of a rule, as a domain's.
    loose
        Whether the server may call two different texts equal.
    base
        The vendor's name for the type beneath, by which its loader chooses how to send values.
    """

    name: str
    sql_type: str
    type: pa.DataType
    limits: tuple[Limit, ...] = ()
    nullable: bool = True
    generated: bool = False
    collation: str = ""
    loose: bool = False
    base: str = ""
    insert_only: bool = False
    may_widen: bool = True


@dataclass(frozen=True)
class Reference:
    """A foreign key by which the `columns` of a `table`, in SQL, refer to a `key`.

    It `is_own` if that is the very table that has the key.
    """

    table: str
    columns: tuple[str, ...]
    key: tuple[str, ...]
    is_own: bool = False

    @classmethod
    def grouped(cls, rows: Iterable[Sequence[Any]]) -> tuple["Reference", ...]:
        """Take a row for each pair of columns: its constraint, the table, and the two names.

        A fifth value tells `is_own`.
        """
        groups = (zip(*group, strict=True) for _, group in groupby(rows, lambda row: row[:2]))
        return tuple(
            cls(tables[0], columns, key, any(int(each[0]) for each in is_own))
            for _, tables, columns, key, *is_own in groups
        )


@dataclass(frozen=True)
class TargetTable:
    """A table that is written to. `unique` has the columns of each unique key, the primary first.

    `refusal` says why it cannot be written all or nothing, as in "it is a view".
    """

    schema: str | None
    name: str
    columns: tuple[TargetColumn, ...]
    unique: tuple[tuple[str, ...], ...] = ()
    references: tuple[Reference, ...] = ()
    refusal: str = ""

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def column(self, name: str) -> TargetColumn:
        return next(column for column in self.columns if column.name == name)
