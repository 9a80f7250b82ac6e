"""A table or query with a cursor. Only a write knows which of its rows are new."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import pyarrow as pa
import pyarrow.compute as pc

from etl.plan import Plan
from etl.source import Destination, Incremental, Source, to_record
from etl.sql.incremental import ledger, state, survey
from etl.sql.incremental.audit import narrowed
from etl.sql.incremental.cursor import Floor
from etl.sql.incremental.increment import SqlIncrement
from etl.sql.incremental.ledger import Ledger
from etl.sql.incremental.options import Options
from etl.sql.incremental.state import State
from etl.sql.incremental.table import Table
from etl.sql.incremental.wrapper import Wrapper
from etl.sql.layout import find
from etl.sql.model import Page, Paging
from etl.sql.source import SqlSource


def incremental_source(source: SqlSource, options: Options) -> Source[Any]:
    """Return the source itself, unless the options name a cursor."""
    return source if options.cursor is None else IncrementalSource(source, options)


@dataclass(frozen=True, eq=False, repr=False)
class IncrementalSource(Wrapper[Page], Incremental[Page]):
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
        return narrowed(self.table.source, *floors).push_down(self.columns, None)

    def describe(self) -> str:
        return f"{self.source.describe()}, incremental by {self.options.cursor}"

    def refreshed(self) -> "IncrementalSource":
        return replace(self, source=cast(SqlSource, self.source.refreshed()))

    def identity(self) -> Any:
        return [self.rows.identity(), to_record(self.options)]

    def push_down(
        self, columns: Sequence[str] | None, predicate: pc.Expression | None
    ) -> "IncrementalSource":
        # A row that a later step drops has been imported all the same, so filters stay out.
        return replace(self, columns=columns or self.columns)

    def plan(self) -> Plan[Page]:
        return self.rows.plan()

    def read(self, split: Page) -> Iterator[pa.RecordBatch]:
        return self.rows.read(split)

    def follow(self, destination: Destination) -> "IncrementalSource":
        if self.options.lookback is not None:
            self.table.cursor.within(self.options.lookback, None)
        self._saved(destination)
        return replace(self, destination=destination)

    @contextmanager
    def session(self) -> Iterator[Source[Any]]:
        if self.destination is None:
            with self.rows.session() as rows:
                yield rows
        else:
            with self.table.source.push_down(self.columns, None).session() as source:
                yield self._increment(source, self.destination)

    @property
    def _origin(self) -> dict[str, str]:
        return state.origin_of(self.table.source, self.table.cursor.column.name)

    def _saved(self, destination: Destination) -> State | None:
        return state.load(destination, self._origin, self.floor)

    def _increment(self, source: SqlSource, destination: Destination) -> SqlIncrement:
        table, floor, lookback = self.table, self.floor, self.options.lookback
        cursor, saved = table.cursor, self._saved(destination)
        if saved:
            tokenizer, before = table.tokenizer_of(saved, destination.url), saved
        else:
            # A merge can take a row twice, so it may as well notice every change.
            whole = bool(destination.merge_key) or not table.key
            tokenizer = table.tokenizer(whole)
            nothing = ledger.to_text(ledger.checksums(ledger.joined([])))
            method, recipe, firm = tokenizer.method, tokenizer.recipe, destination.has_rows
            before = State(self._origin, method, recipe, whole, floor, firm, checksums=nothing)
        before = replace(before, last_value=floor.text if floor else None)

        floors = dict.fromkeys([floor, before.start if before.firm or not floor else None])
        window = [cursor.or_null(cursor.over(each)) for each in floors if each]
        window += () if lookback is None else cursor.within(lookback, before.mark)
        source = narrowed(replace(source, paging=self._paging(source)), *window)
        imported = Ledger(destination, before.ledger)
        if saved:
            bounded = floor is not None or lookback is not None
            found, fresh = survey.later(table, source, before, tokenizer, imported, bounded)
        else:
            found, fresh = survey.first(table, source, before, tokenizer, destination.merge_key)
        earlier, options = narrowed(source, cursor.up_to(before.mark)), to_record(self.options)
        label = self.describe()
        return SqlIncrement(earlier, fresh, cursor, tokenizer, imported, label, options, found)

    def _paging(self, source: SqlSource) -> Paging:
        """Without a snapshot, cut by the key: by anything else, a row may move to another page."""
        paging, key, relation = source.paging, self.table.key, source.layout.relation
        if relation.definition and not (paging.sized or paging.split_by):
            return paging
        named = {find(relation, name).name for name in paging.split_by}
        steady = named and named <= set(key) and paging.method != "offset"
        if source.snapshot or steady or not key or not all(relation.column(n).bound for n in key):
            return paging
        return replace(paging, method="auto", split_by=key)
