"""Merge new rows into an output's own by key, through the exchange, so neither need fit in memory.

The new rows are staged first. A worker that is lost then reads that file again, and not a source
that may have changed since its receipt was taken.
"""

import itertools
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl import attempt
from etl.engine import collect
from etl.engine.newest import (
    KIND,
    ROWS_INSERTED,
    ROWS_REMOVED,
    ROWS_REPLACED,
    Kind,
    Newest,
    untraced,
)
from etl.engine.plan.query import Concat, Grouped, Query
from etl.errors import EtlError
from etl.formats.base import Format
from etl.formats.splits import FileSplit
from etl.incremental import Changes, Watermark
from etl.ops.aggregate import Grouping
from etl.ops.steps.expressions import Filter, Select
from etl.ops.steps.functions import MapBatches
from etl.sinks.folder.existing import Base
from etl.sinks.folder.parts import Piece
from etl.sinks.folder.target import Target
from etl.source import Guess, GuessingSource, ParallelMap, Source
from etl.sources.files.source import FileSource
from etl.storage.base import WritableStore
from etl.values.arrays import to_arrow
from etl.values.schema import conform, require_columns, widen

COUNTERS = (ROWS_INSERTED, ROWS_REPLACED, ROWS_REMOVED)


def check(format: Format, key: Sequence[str], schema: pa.Schema | None) -> None:
    """Raise for what can be seen to be wrong before any row is read."""
    from etl.sinks.folder import readback  # it loads every reader, which other writes do without

    readback.check_readable(format)
    if schema is not None:
        Grouping.gathering(key).output_schema(schema)


def stage(
    store: WritableStore, folder: str, key: Sequence[str], tables: Iterator[pa.Table]
) -> list[Piece]:
    """Save a task's new rows as an Arrow stream."""
    name, rows, first = uuid.uuid4().hex, 0, next(tables)
    with store.create(f"{folder}/{name}") as sink, pa.ipc.new_stream(sink, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(_keyed(table, key, "new rows"))
            rows += table.num_rows
    # A resume keeps a piece only if its file has this size.
    status = store.stat(f"{folder}/{name}")
    return [Piece(name, "", rows, status.size if status else 0, "")]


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


def _with_kind(schema: pa.Schema) -> pa.Schema:
    """Return the schema in the exchange, where a row that is only a key has NULL elsewhere."""
    return pa.schema([*(field.with_nullable(True) for field in schema), (KIND, pa.int8())])


def _marked(table: pa.Table, kind: Kind) -> pa.Table:
    return table.append_column(KIND, to_arrow(np.full(table.num_rows, kind, np.int8)))


@dataclass(frozen=True, eq=False)
class NewRows(Source[Piece]):
    """The new rows, as `stage` saved them."""

    store: WritableStore
    folder: str
    pieces: Sequence[Piece]
    columns: pa.Schema

    name = "new"
    kind = Kind.NEW

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "pieces": ()}

    @property
    def schema(self) -> pa.Schema:
        return _with_kind(self.columns)

    def describe(self) -> str:
        return "the new rows"

    def plan(self) -> list[Piece]:
        return [piece for piece in self.pieces if piece.rows]

    def read(self, split: Piece) -> Iterator[pa.Table]:
        with self.store.open(f"{self.folder}/{split.name}") as stream:
            for batch in pa.ipc.open_stream(stream):
                yield conform(_marked(pa.Table.from_batches([batch]), self.kind), self.schema)


@dataclass(frozen=True, eq=False)
class _ReadKeys(NewRows):
    """The keys of the rows that traced sources read, whatever the steps then made of them."""

    names: tuple[str, ...]

    name = "keys"
    kind = Kind.READ

    @classmethod
    def of(cls, new: NewRows, changes: Sequence[Changes]) -> "_ReadKeys":
        pieces = [Piece(name, "", 1, 0, "") for each in changes for name in each.key_files]
        names = next((each.lineage.known_key for each in changes if each.key_files), ())
        return cls(new.store, new.folder, pieces, new.columns, names)

    def describe(self) -> str:
        return "the keys that were read"


@dataclass(frozen=True, eq=False)
class _Earlier(GuessingSource[FileSplit]):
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
        return _with_kind(self.columns)

    def describe(self) -> str:
        return self.base.url

    @contextmanager
    def session(self) -> Iterator["_Earlier"]:
        with self.files.session() as files:
            yield replace(self, files=files)

    @property
    def guess(self) -> Guess:
        return self.files.guess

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
            yield _marked(_keyed(restored, self.key, f"rows in {split.path}"), Kind.EARLIER)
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
    new: NewRows, base: Base | None, target: Target, format: Format, progress: Sequence[Watermark]
) -> tuple[Query | None, Sequence[Watermark]]:
    """Return the query for the merged output, if anything can change, and the progress to save."""
    from etl.sinks.folder import readback

    schema, key = new.columns, target.key
    if _changes_keys(new, _changes(progress)):
        progress = [_as_rekeyed(each) for each in progress]
    changes = _changes(progress)
    rule = _rule(base.url if base else "", key, changes)
    inputs = [Query(new)]
    if base and base.has_rows:
        if rule.renews_all and not all(each.complete for each in changes):
            raise untraced(base.url, key)
        if (read := _ReadKeys.of(new, changes)).pieces and set(key) <= set(schema.names):
            inputs.insert(0, Query(read))
            rule = replace(rule, traced_by=read.names)
        earlier = _Earlier(*readback.reader(target, format, schema), schema, key, base)
        inputs.insert(0, Query(earlier))
    if not (new.plan() or rule.traced_by or (rule.renews_all and len(inputs) > 1)):
        return None, progress
    rows = Query(Concat(tuple(inputs))) if len(inputs) > 1 else inputs[0]
    grouped = Grouped(rows, Grouping.gathering(rule.traced_by or key))
    return Query(grouped, (MapBatches(rule, schema=schema),)), progress


def _changes(progress: Sequence[Watermark]) -> list[Changes]:
    return [each.changes for each in progress if each.changes]


def _rule(url: str, key: tuple[str, ...], changes: Sequence[Changes]) -> Newest:
    cursors = {each.cursor for each in changes}
    return Newest(
        url,
        key,
        cursor=cursors.pop() if len(cursors) == 1 else None,
        current=all(each.current for each in changes),
        renews_all=any(each.old_versions == "untraced" and each.updated for each in changes),
    )


def _changes_keys(new: NewRows, changes: Sequence[Changes]) -> bool:
    """Tell whether a function gave a row a key that no row had when it was read."""
    read = _ReadKeys.of(new, changes)
    if not (read.pieces and new.plan() and any(each.lineage.opaque for each in changes)):
        return False
    with new.store.open(f"{new.folder}/{read.pieces[0].name}") as stream:
        before = pa.ipc.open_stream(stream).schema
    try:
        widen(new.columns, before)
    except EtlError:  # the key has become another kind of value
        return True
    keys = Query(Concat((Query(read), Query(new))), (Select((*read.names, KIND)),))
    kinds = Grouped(keys, Grouping.aggregating(read.names, {KIND: (KIND, "min")}, None))
    return bool(collect.count(Query(kinds, (Filter(pc.field(KIND) == int(Kind.NEW)),))))


def _as_rekeyed(progress: Watermark) -> Watermark:
    changes = progress.changes
    assert changes
    lineage = replace(changes.lineage, rekeys=True)
    changes = replace(changes, lineage=lineage, old_versions="untraced", key_files=())
    return replace(progress, changes=changes)
