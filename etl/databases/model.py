"""The plain values that pass between the planner, the databases and the source."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import pyarrow as pa

Bound = tuple[str, ...]
"""One SQL literal for each column of a key."""

Batches = Generator[Sequence[pa.Array], None, None]
"""What a reader yields: for each batch of rows, one array for each column."""


@dataclass(frozen=True)
class Column:
    """A column as the catalogue describes it.

    `fetch`, `bound` and `operand` are SQL in which `{0}` stands for the quoted name. `fetch` is
    what readers select, and `operand` is what pages compare with their bounds.
    `bound` is what the planner selects and hands to `Syntax.literal`; it is None for a
    column that cannot be a key. `comparable` says that SQL compares its values as Arrow does, so
    that a filter on it may be pushed down. `nullable` is a hint, on which no row may depend:
    catalogues and result headers call columns NOT NULL that hold NULLs. A `hidden` column is read
    only if it is named. `charset` is set if the server may find no Unicode for some of its text.
    A `numeric` column holds exact numbers, even if its `type` has to be text.
    """

    name: str
    type: pa.DataType
    nullable: bool = True
    fetch: str = "{0}"
    bound: str | None = None
    comparable: bool = False
    operand: str = "{0}"
    hidden: bool = False
    charset: str = ""
    numeric: bool = False


@dataclass(frozen=True)
class Index:
    """An index that serves range scans."""

    columns: tuple[str, ...]
    unique: bool
    primary: bool = False


@dataclass(frozen=True)
class Relation:
    """A table, view or query.

    `sql` is what follows FROM. `indexes` are in order of preference. `definition` is the text of a
    view or query, and `nested` that of each view that it reads. `address` is a hidden column that
    holds each row's physical place. `name` is a table's schema and name, unquoted, for catalogues
    that look it up again.

    Two runs of a view or query may differ. `volatile` names a cause for which they are meant to,
    such as "a volatile function", and `unrepeatable` one that the user may know to be harmless.
    `outside_snapshot` says that no snapshot covers the rows. `consistency` replaces the job's
    promise with a weaker one. `notes` are shown with the plan.
    """

    sql: str
    columns: tuple[Column, ...]
    indexes: tuple[Index, ...] = ()
    definition: str = ""
    address: Column | None = None
    name: tuple[str | None, str] = (None, "")
    volatile: str = ""
    unrepeatable: str = ""
    outside_snapshot: bool = False
    consistency: str | None = None
    notes: tuple[str, ...] = ()
    nested: tuple[str, ...] = ()

    def column(self, name: str) -> Column:
        """Find a column, which may be the hidden one."""
        return next(c for c in (*self.columns, self.address) if c and c.name == name)


@dataclass(frozen=True)
class Select:
    """A statement in parts, each of them SQL text. All of `where` must hold."""

    source: str
    columns: tuple[str, ...] = ()
    where: tuple[str, ...] = ()
    order: tuple[str, ...] = ()
    offset: int = 0
    limit: int | None = None

    def narrowed(self, condition: str) -> "Select":
        """Return the statement with one more condition."""
        return replace(self, where=(*self.where, condition))

    def standard_sql(self) -> str:
        """Write it with LIMIT and OFFSET, on one line."""
        sql = f"SELECT {', '.join(self.columns)} FROM {self.source}"
        if self.where:
            sql += f" WHERE {' AND '.join(self.where)}"
        if self.order:
            sql += f" ORDER BY {', '.join(self.order)}"
        if self.limit is not None:
            sql += f" LIMIT {self.limit}"
        return f"{sql} OFFSET {self.offset}" if self.offset else sql


@dataclass(frozen=True)
class ServerHash:
    """SQL for a 64-bit hash of a row. Outputs store these, so other SQL needs another `method`."""

    method: str
    sql: str
    type: pa.DataType
    too_large: str = ""
    """What to do if the server gives NULL for a row."""


@dataclass(frozen=True)
class Size:
    """What the database's statistics say of a table. Zero stands for unknown."""

    rows: int = 0
    bytes: int = 0
    heaps: tuple[int, ...] = field(default=(), kw_only=True)
    """The number of blocks in the table, and in each of its partitions or children."""

    @property
    def blocks(self) -> int:
        return sum(self.heaps)


@dataclass(frozen=True)
class Page:
    """One split of a SQL source: a statement, and about how many rows it returns.

    The other fields are the parts of `sql` that differ from page to page. `kind` is "key" for a
    range of values, "address" for a range of physical places, "offset", or "whole". `sql` may hold
    a secret of the user's, so `outline`, which leaves their text out, is what is shown and saved.
    `checked` pages are counted by the server even where no snapshot is held. A range of addresses
    has the `version` of the table in which it was planned.
    """

    sql: str = field(repr=False, metadata={"secret": True})
    estimated_rows: int
    kind: Literal["key", "address", "offset", "whole"] = "whole"
    condition: str | None = None
    order: tuple[str, ...] = ()
    offset: int = 0
    limit: int | None = None
    outline: str = ""
    checked: bool = False
    version: str = ""

    def of(self, rows: Select) -> Select:
        """Return the statement for this page of `rows`."""
        rows = rows.narrowed(self.condition) if self.condition else rows
        return replace(rows, order=self.order, offset=self.offset, limit=self.limit)


@dataclass(frozen=True)
class Paging:
    """How the user asked for the rows to be cut."""

    method: str = "auto"
    split_by: tuple[str, ...] = ()
    rows_per_split: int | None = None
    splits: int | None = None

    @property
    def sized(self) -> bool:
        """Whether the user chose the size or number of the pages."""
        return bool(self.rows_per_split or self.splits)

    @property
    def asked(self) -> bool:
        """Whether the user asked for pages in any way."""
        return self.sized or bool(self.split_by) or self.method != "auto"
