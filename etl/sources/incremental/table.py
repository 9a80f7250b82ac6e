"""A table as an incremental read sees it: its cursor, its key, and the columns of its tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from etl.databases.model import Relation
from etl.errors import EtlError
from etl.sources.incremental.cursor import Cursor
from etl.sources.incremental.options import AFRESH, Options
from etl.sources.incremental.state import State
from etl.sources.incremental.tokens import RowHasher
from etl.sources.sql.layout import Layout, find
from etl.sources.sql.scan import CLOCK
from etl.sources.sql.source import SqlSource


@dataclass(frozen=True)
class Table:
    """A source with all the columns that the user chose. `key` is empty if it has none."""

    source: SqlSource
    cursor: Cursor
    key: tuple[str, ...]

    @classmethod
    def of(cls, source: SqlSource, options: Options) -> "Table":
        relation = source.layout.relation
        source = replace(source, looked_up=source.layout)
        key = tuple(find(relation, name).name for name in options.key) or _unique_key(relation)
        name = find(relation, str(options.cursor)).name
        (column,) = _layout_of(source, [name]).columns
        # schema= changes how a value is delivered, and not how the database compares it.
        if name in {find(relation, each.name).name for each in source.request.schema or ()}:
            column = relation.column(name)
        return cls(source, Cursor(source.database.sql, column), key)

    @property
    def indexed_key(self) -> str | None:
        """The quoted first column of the key, if it is an integer by which an index finds rows."""
        relation = self.source.layout.relation
        for index in relation.indexes:
            column = relation.column(index.columns[0])
            if column.name in self.key and pa.types.is_integer(column.type):
                return self.source.database.sql.quote(column.name)
        return None

    def is_key(self, names: Sequence[str]) -> bool:
        """Whether the key or a unique index shows that no two rows agree in some columns."""
        indexes = self.source.layout.relation.indexes
        keys = [self.key, *(index.columns for index in indexes if index.unique)]
        return any(key and set(key) <= set(names) for key in keys)

    @property
    def repeatable_columns(self) -> list[str]:
        """The user's columns, less the times of a query that reads the clock on each run."""
        layout = self.source.layout
        reads_clock = CLOCK.search(layout.relation.definition)
        return [
            c.name for c in layout.columns if not (reads_clock and pa.types.is_temporal(c.type))
        ]

    def within(self, session: SqlSource) -> "Table":
        """Return this table as it is reached through a job's session."""
        return replace(self, source=replace(session, looked_up=self.source.layout))

    def hasher(self, whole: bool, method: str | None) -> RowHasher:
        """Choose the columns of a new ledger: the key and the cursor, or the `whole` row."""
        names = dict.fromkeys(
            [*self.key, self.cursor.column.name, *(self.repeatable_columns if whole else ())]
        )
        return RowHasher.of(self.source.database.sql, _layout_of(self.source, list(names)), method)

    def hasher_of(self, state: State, url: str) -> RowHasher:
        """Return the hasher of a ledger, or raise if it would now give other tokens."""
        present = {column.name for column in self.source.layout.relation.columns}
        names = [name for name in state.column_kinds if name in present]
        hasher = RowHasher.of(
            self.source.database.sql, _layout_of(self.source, names), state.method
        )
        changes = [
            f'the column "{name}" was {kind}, and is {hasher.column_kinds.get(name, "gone")}'
            for name, kind in state.column_kinds.items()
            if hasher.column_kinds.get(name) != kind
        ]
        if changes or hasher.method != state.method:
            raise EtlError(
                f"Cannot tell which rows of {self.source.request.label} are in {url}: "
                f"{(changes or ['another kind of database held them'])[0]}. "
                f"Undo that, or {AFRESH}."
            )
        return hasher


def _unique_key(relation: Relation) -> tuple[str, ...]:
    """Return the primary key, or else a unique index, if possible one without NULLs."""
    unique = [index for index in relation.indexes if index.unique]
    nullable = {column.name for column in relation.columns if column.nullable}
    unique.sort(key=lambda index: (not index.primary, not nullable.isdisjoint(index.columns)))
    return unique[0].columns if unique else ()


def _layout_of(source: SqlSource, names: Sequence[str]) -> Layout:
    """Lay out some columns, which need not be among those that the user chose."""
    layout = source.layout
    if others := [layout.relation.column(n) for n in names if n not in layout.schema.names]:
        with source.connect() as connection:
            refined = source.database.catalogue(connection).refine(layout.rows, others)
        schema = pa.schema([*layout.schema, *((column.name, column.type) for column in refined)])
        layout = replace(layout, columns=(*layout.columns, *refined), schema=schema)
    return layout.select(names)
