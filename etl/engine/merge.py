"""Merge new rows into an output's own by key, through the exchange, so neither need fit in memory.

The new rows are staged first. A worker that is lost then reads that file again, and not a source
that may have changed since its receipt was taken.
"""

import functools
import itertools
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from etl import attempt
from etl.aggregate import Grouping, group_starts
from etl.aggregate.arrays import to_arrow, to_flags, to_numpy, whole
from etl.aggregate.keys import comparable, key_order
from etl.counters import counter
from etl.engine.query import Concat, Grouped, Query
from etl.errors import EtlError
from etl.files.source import FileSource
from etl.files.splits import FileSplit
from etl.output.existing import Base
from etl.output.formats import Format
from etl.output.parts import Piece
from etl.output.target import Target
from etl.schema import require_columns
from etl.source import ParallelMap, Progress, Source
from etl.steps.functions import MapBatches
from etl.storage.base import WritableStore

ROWS_INSERTED = "ROWS_INSERTED"
ROWS_REPLACED = "ROWS_REPLACED"
ROWS_REMOVED = "ROWS_REMOVED"
COUNTERS = (ROWS_INSERTED, ROWS_REPLACED, ROWS_REMOVED)

_IS_NEW = "is new in this merge"


def check(format: Format, key: Sequence[str], schema: pa.Schema | None) -> None:
    """Raise for what can be seen to be wrong before any row is read."""
    from etl.output import readback  # it loads every reader, which other writes do without

    readback.check_readable(format)
    if schema is not None:
        Grouping.gathering(key).output_schema(schema)


def stage(
    store: WritableStore, folder: str, key: Sequence[str], tables: Iterator[pa.Table]
) -> list[Piece]:
    """Save a task's new rows as an Arrow stream."""
    name, rows, first = uuid.uuid4().hex, 0, next(tables)
    size = 0
    with store.create(f"{folder}/{name}") as sink, pa.ipc.new_stream(sink, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(_keyed(table, key, "new rows"))
            rows, size = rows + table.num_rows, size + table.nbytes
    return [Piece(name, "", rows, size, "")]


def _keyed(table: pa.Table, key: Sequence[str], what: str) -> pa.Table:
    if table.num_rows:
        require_columns(key, table.column_names)
        for name in key:
            if table[name].null_count:
                raise EtlError(
                    f'Cannot merge: the key column "{name}" is NULL in some of the {what}, so '
                    "nothing says which row they replace. Filter them out, or choose another key."
                )
    return table


def _marked(table: pa.Table, is_new: bool) -> pa.Table:
    return table.append_column(_IS_NEW, to_arrow(np.full(table.num_rows, is_new)))


@dataclass(frozen=True, eq=False)
class NewRows(Source[Piece]):
    """The new rows, as `stage` saved them."""

    store: WritableStore
    folder: str
    pieces: Sequence[Piece]
    columns: pa.Schema

    name = "new"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "pieces": ()}

    @property
    def schema(self) -> pa.Schema:
        return self.columns.append(pa.field(_IS_NEW, pa.bool_()))

    def describe(self) -> str:
        return "the new rows"

    def plan(self) -> list[Piece]:
        return [piece for piece in self.pieces if piece.rows]

    def read(self, split: Piece) -> Iterator[pa.Table]:
        with self.store.open(f"{self.folder}/{split.name}") as stream:
            for batch in pa.ipc.open_stream(stream):
                yield _marked(pa.Table.from_batches([batch]), True)


@dataclass(frozen=True, eq=False)
class _Earlier(Source[FileSplit]):
    """The rows that the output has, oldest part first."""

    files: FileSource[Any]
    restore: Callable[[pa.Table], pa.Table]
    columns: pa.Schema
    key: Sequence[str]
    base: Base

    name = "earlier"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "base": replace(self.base, files=(), record=None)}

    @property
    def schema(self) -> pa.Schema:
        return self.columns.append(pa.field(_IS_NEW, pa.bool_()))

    def describe(self) -> str:
        return self.base.url

    @contextmanager
    def session(self) -> Iterator["_Earlier"]:
        with self.files.session() as files:
            yield replace(self, files=files)

    @property
    def provisional(self) -> bool:
        return self.files.provisional

    def settle(self, parallel_map: ParallelMap) -> "_Earlier":
        return replace(self, files=self.files.settle(parallel_map))

    def plan(self) -> list[FileSplit]:
        age = {entry.path: i for i, entry in enumerate(self.base.files)}
        depth = self.base.files[0].path.count("/") + 1
        # A part that came just now is refused before the commit.
        return sorted(
            self.files.plan(), key=lambda s: age.get("/".join(s.key.split("/")[-depth:]), 0)
        )

    def pack(self, splits: Sequence[FileSplit]) -> Sequence[Sequence[FileSplit]]:
        return self.files.pack(splits)

    def read(self, split: FileSplit) -> Iterator[pa.Table]:
        rows = 0
        for table in self.files.read(split):
            rows += table.num_rows
            try:
                restored = self.restore(table)
            except EtlError as error:
                raise EtlError(f"Cannot merge into {split.path}. {error}") from None
            yield _marked(_keyed(restored, self.key, f"rows in {split.path}"), False)
        attempt.report(rows)

    def check(self, splits: Sequence[FileSplit], findings: Sequence[Any]) -> None:
        self.files.check(splits, [each for each in findings if not isinstance(each, int)])
        read = sum(each for each in findings if isinstance(each, int))
        written = [entry.rows for entry in self.base.files if entry.rows is not None]
        if len(written) == len(self.base.files) and read != sum(written):
            raise EtlError(
                f"Cannot merge into {self.base.url}: {sum(written):,} rows were written to it, "
                f"but {read:,} read back. Nothing was changed. Check it with `etl verify`."
            )


def prepare(
    new: NewRows, base: Base | None, target: Target, format: Format, progress: Sequence[Progress]
) -> tuple[Query | None, Sequence[Progress]]:
    """Return the query for the merged output, if anything can change, and the progress to save."""
    return query(new, base, target, format, progress) if new.plan() else None, progress


def query(
    new: NewRows, base: Base | None, target: Target, format: Format, progress: Sequence[Progress]
) -> Query:
    """Return the query that gives the newest row of each key."""
    from etl.output import readback

    schema, key = new.columns, target.key
    rows = Query(new)
    if base and base.has_rows:
        earlier = _Earlier(*readback.reader(target, format, schema), schema, key, base)
        rows = Query(Concat((Query(earlier), rows)))
    cursors = {each.cursor for each in progress}
    cursor = cursors.pop() if len(cursors) == 1 else None
    newest = functools.partial(_newest, key, cursor, all(each.current for each in progress))
    return Query(Grouped(rows, Grouping.gathering(key)), (MapBatches(newest, schema=schema),))


def _newest(key: Sequence[str], cursor: str | None, current: bool, table: pa.Table) -> pa.Table:
    """Keep one row of each group. A group's rows are adjacent, in the order in which they came."""
    starts = group_starts(table, key)
    sizes = np.diff(starts, append=table.num_rows)
    is_new = to_flags(whole(table[_IS_NEW]))
    winners = starts + sizes - 1
    if cursor in table.column_names:
        values = comparable(table[cursor])
        groups = np.repeat(starts, sizes)
        ranks = [to_arrow(groups), to_arrow(is_new & current), values.is_valid(), values]
        order = key_order(ranks, table.num_rows, distinct=False)
        winners = to_numpy(order, np.int64)[winners]
    elif cursor and not current and (is_new[winners - 1] & (sizes > 1)).any():
        raise EtlError(
            f'Cannot merge: several new rows share a key, and without the column "{cursor}" '
            "nothing says which is newest. Keep that column in the output."
        )
    inserted = int(is_new[starts].sum())
    counter(ROWS_INSERTED, inserted)
    counter(ROWS_REPLACED, int(is_new[winners].sum()) - inserted)
    return table.drop_columns([_IS_NEW]).take(to_arrow(winners))
