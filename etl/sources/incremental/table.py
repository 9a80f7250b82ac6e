"""A table as an incremental read sees it: its cursor, its key, and the columns of its tokens."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from etl.databases.model import Relation
from etl.errors import EtlError
from etl.sources.incremental.cursor import Cursor, NoCursor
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
        if options.cursor is not True:
            name = find(relation, str(options.cursor)).name
        elif not (name := _counter(relation, key[:1]) or ""):
            return cls(source, NoCursor(source.database.sql), key)
        (column,) = _layout_of(source, [name]).columns
        # schema= changes how a value is delivered, and not how the database compares it.
        if name in {find(relation, each.name).name for each in source.request.schema or ()}:
            column = relation.column(name)
        return cls(source, Cursor(source.database.sql, column), key)

    @property
    def indexed_key(self) -> str | None:
        """A quoted column of the key, if it is an integer by which an index finds rows."""
        name = _counter(self.source.layout.relation, self.key)
        return name and self.source.database.sql.quote(name)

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
        chosen = [*self.key, self.cursor.column.name, *(self.repeatable_columns if whole else ())]
        names = list(filter(None, dict.fromkeys(chosen)))
        return RowHasher.of(self.source.database.sql, _layout_of(self.source, names), method)

    def hasher_of(self, state: State, url: str) -> RowHasher:
        """Return the hasher of a ledger, or raise if it would now give other tokens."""
        if change := self.change_since(state):
            restart = (
                f" To take the rows up to the last run's mark for imported, pass last_value="
                f"{state.mark.text!r}."
                if state.mark
                else ""
            )
            raise EtlError(
                f"Cannot tell which rows of {self.source.request.label} are in {url}: {change}. "
                f'Undo that, write with mode="merge" and a key, or {AFRESH}.{restart}'
            )
        return self._hasher_of(state)

    def change_since(self, state: State) -> str | None:
        """Say what would give the rows other tokens than a ledger has, if anything would."""
        hasher = self._hasher_of(state)
        for name, kind in state.column_kinds.items():
            now = hasher.column_kinds.get(name, "gone")
            if _without_precision(now) != _without_precision(kind):
                return f'the column "{name}" was {kind}, and is {now}'
        return None if hasher.method == state.method else "another kind of database held them"

    def _hasher_of(self, state: State) -> RowHasher:
        present = {column.name for column in self.source.layout.relation.columns}
        names = [name for name in state.column_kinds if name in present]
        return RowHasher.of(self.source.database.sql, _layout_of(self.source, names), state.method)


def _without_precision(kind: str) -> str:
    """A decimal is hashed as its text, which only its scale affects."""
    return re.sub(r"^decimal\d+\(\d+,", "decimal(", kind)


def _counter(relation: Relation, names: Sequence[str]) -> str | None:
    """Return the one of some columns that is an integer, and the first of an index."""
    firsts = (relation.column(index.columns[0]) for index in relation.indexes)
    return next((c.name for c in firsts if c.name in names and pa.types.is_integer(c.type)), None)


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
