"""A table or query with a cursor. Only a write knows which of its rows are new."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from etl.cached import cached_property
from etl.databases.model import Page, Paging
from etl.errors import UsageError
from etl.incremental import Bookmark, Destination, Incremental, Likeness
from etl.plan import Plan
from etl.source import Source, to_record
from etl.sources.files.bookmark import is_of_files
from etl.sources.incremental import state
from etl.sources.incremental.cursor import Floor
from etl.sources.incremental.options import Options
from etl.sources.incremental.start import Start
from etl.sources.incremental.state import Identity
from etl.sources.incremental.table import Table
from etl.sources.incremental.wrapper import SqlWrapper
from etl.sources.sql.layout import find
from etl.sources.sql.source import SqlSource


@dataclass(frozen=True, eq=False, repr=False)
class IncrementalSource(SqlWrapper[Page], Incremental[Page]):
    """Without a `destination`, this is every row that `last_value` lets through."""

    source: SqlSource
    options: Options
    columns: Sequence[str] | None = None
    destination: Destination | None = None

    @cached_property
    def table(self) -> Table:
        return Table.of(self.source, self.options)

    @cached_property
    def floor(self) -> Floor | None:
        given = self.options.last_value
        return None if given is None else Floor(str(given), self.options.include_last)

    @cached_property
    def rows(self) -> SqlSource:
        floors = [self.table.cursor.over(self.floor)] if self.floor else []
        return self.table.source.narrowed(*floors).push_down(self.columns, None)

    def describe(self) -> str:
        cursor = self.options.cursor
        return f"{self.source.describe()}, incremental{'' if cursor is True else f' by {cursor}'}"

    def refreshed(self) -> "IncrementalSource":
        return replace(self, source=self.source.refreshed())

    def identity(self) -> Any:
        return [self.rows.identity(), to_record(self.options)]

    def push_down(
        self, columns: Sequence[str] | None, predicate: pc.Expression | None
    ) -> "IncrementalSource":
        # A row that a later step drops has been imported all the same, so filters stay out.
        return replace(self, columns=columns or self.columns)

    def describe_filter(self, predicate: pc.Expression) -> None:
        return None

    def plan(self) -> Plan[Page]:
        return self.rows.plan()

    def read(self, split: Page) -> Iterator[pa.RecordBatch]:
        return self.rows.read(split)

    def likeness(self, bookmark: Bookmark) -> Likeness:
        return self._identity.likeness(bookmark)

    def never_repeats(self, names: Sequence[str]) -> bool:
        # A row comes again when its cursor changes.
        key, cursor = self.table.key, self.table.cursor.column.name
        return (
            bool(key)
            and set(key) <= set(names)
            and (self.options.cursor is True or cursor in names)
        )

    def follow(self, destination: Destination) -> "IncrementalSource":
        if self.options.lookback is not None:
            self.table.cursor.within(self.options.lookback, None)
        if destination.deletes and self.floor:
            raise UsageError(
                "deletes= compares the output with the whole table, and last_value= forbids "
                "reading part of it. Leave last_value= out: a merge repeats no row without it."
            )
        if self.options.cursor is True and destination.mode == "append" and not self.table.key:
            raise UsageError(
                f"{self.source.request.label} has no unique key, so nothing tells its new rows "
                "from changed ones. Name a column that grows with each new row in incremental=, "
                'or unique columns in key=. Or copy it whole, with mode="overwrite".'
            )
        tables = tuple(each for each in destination.bookmarks if not is_of_files(each))
        destination = replace(destination, bookmarks=tables)
        state.load(destination, self._identity)
        return replace(self, destination=destination)

    @contextmanager
    def session(self) -> Iterator[Source[Any]]:
        if self.destination is None:
            with self.rows.session() as rows:
                yield rows
        else:
            with self.table.source.push_down(self.columns, None).session() as source:
                source = replace(source, paging=self._paging(source))
                table, label = self.table.within(source), self.describe()
                start = Start(table, source, self._identity, self.options, self.destination, label)
                yield start.increment()

    @cached_property
    def _identity(self) -> Identity:
        identity = Identity.of(self.table.source, self.table.cursor.column.name, self.floor)
        return replace(identity, names_cursor=self.options.cursor is not True)

    def _paging(self, source: SqlSource) -> Paging:
        """Without a snapshot, cut by the key: by anything else, a row may move to another page."""
        paging, key, relation = source.paging, self.table.key, source.layout.relation
        if relation.definition and not (paging.sized or paging.split_by):
            return paging
        named = {find(relation, name).name for name in paging.split_by}
        within_key = named and named <= set(key) and paging.method != "offset"
        has_ranges = key and all(relation.column(name).bound for name in key)
        if source.snapshot or within_key or not has_ranges:
            return paging
        return replace(paging, method="auto", split_by=key)
