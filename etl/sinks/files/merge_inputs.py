"""The rows that meet in a merge. Only their keys are shuffled, each with the place of its row.

The new rows are staged first. A worker that is lost then reads that file again, and not a source
that may have changed since its receipt was taken.
"""

import itertools
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.errors import EtlError
from etl.ops.aggregate.keys import comparable
from etl.ops.merge import DELETED, FLAGGED, KIND, PLACE, VALUES, Kind
from etl.sinks.files.base import Part
from etl.sinks.files.parts import Piece
from etl.sinks.files.rewrite import conformed, packed
from etl.source import Source
from etl.sources.incremental.client_hash import Tokens, hash_rows
from etl.storage.base import OutputStore
from etl.values.arrays import to_arrow, to_flags, whole
from etl.values.batches import BATCH_BYTES, gathered
from etl.values.schema import require_columns, viewless
from etl.values.spelling import to_text

ROW_BITS = 40
"""A place is the number of an input, followed by so many bits for the number of a row in it."""

_ANEW = 'Write all rows anew with mode="overwrite"'
_LOOKED_UP_AT_ONCE = 16 << 20  # bytes; each call builds its table of values anew


def stage_new_rows(
    store: OutputStore, folder: str, key: Sequence[str], tables: Iterator[pa.Table]
) -> list[Piece]:
    """Save a task's new rows as an Arrow stream."""
    name, rows, first = uuid.uuid4().hex, 0, next(tables)
    with store.create(f"{folder}/{name}") as sink, pa.ipc.new_stream(sink, first.schema) as writer:
        for table in itertools.chain([first], tables):
            _require_key(table, key, "new rows", "Filter them out")
            writer.write_table(table)
            rows += table.num_rows
    # A resume keeps a piece only if its file has this size.
    status = store.stat(f"{folder}/{name}")
    return [Piece(name, "", rows, status.size if status else 0, "")]


def _require_key(table: pa.Table, key: Sequence[str], what: str, remedy: str) -> None:
    if table.num_rows:
        require_columns(key, table.column_names)
        for name in key:
            if table[name].null_count:
                raise EtlError(
                    f'Cannot merge: the key column "{name}" is NULL in some of the {what}, so '
                    f"nothing says which rows they match. {remedy}, or choose another key."
                )


@dataclass(frozen=True)
class Stream:
    """An Arrow stream in the staging: a task's new rows, or keys that a source has noted."""

    store: OutputStore
    path: str
    length: int
    rows: int | None = None

    def __str__(self) -> str:
        return "the new rows"

    @property
    def schema(self) -> pa.Schema:
        with self.store.open(self.path) as stream:
            return pa.ipc.open_stream(stream).schema

    def read(self, names: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """Yield the rows, or those of the named columns that the stream has."""
        with self.store.open(self.path) as stream:
            for batch in pa.ipc.open_stream(stream):
                if names is None:
                    yield pa.Table.from_batches([batch])
                else:  # Without a copy, each column would hold the whole batch in memory.
                    kept = (name for name in batch.schema.names if name in names)
                    yield pa.table({name: pa.concat_arrays([batch[name]]) for name in kept})


@runtime_checkable
class Bounded(Protocol):
    """A part whose lowest and highest values are known without reading it."""

    def may_hold(self, name: str, values: pa.Array) -> bool:
        """Whether a column may have any of some `comparable` values, which are sorted."""


@dataclass(frozen=True)
class Input:
    """One file of a merge. Earlier rows have the lowest numbers, and new ones the highest."""

    number: int
    kind: Kind
    file: Part | Stream

    @property
    def length(self) -> int:
        return self.file.length

    def __str__(self) -> str:
        return str(self.file)


@dataclass(frozen=True, eq=False)
class Keys(Source[Input]):
    """What the rule of a merge needs to know of each row.

    Attributes
    ----------
    output, shuffled
        The schema of the output, and those of its columns that go through the shuffle.
    compared
        The columns whose `VALUES` are hashed.
    heeds_flags
        Whether earlier rows may be `FLAGGED`.
    wanted
        The only values of some key columns for which earlier rows matter, in order.
    """

    files: Sequence[Input]
    output: pa.Schema
    key: Sequence[str]
    shuffled: Sequence[str]
    compared: Sequence[str] = ()
    heeds_flags: bool = False
    wanted: Mapping[str, pa.Array] = field(default_factory=dict)

    name = "keys"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "files": ()}

    @property
    def schema(self) -> pa.Schema:
        added = {KIND: pa.int8(), PLACE: pa.int64(), FLAGGED: pa.bool_()}
        added |= {VALUES: pa.uint64()} if self.compared else {}
        return pa.schema([*self._columns(self.shuffled), *added.items()])

    def describe(self) -> str:
        return "the keys of the merge"

    def plan(self) -> Sequence[Input]:
        return [each for each in self.files if self._matters(each.file)]

    def _matters(self, file: Part | Stream) -> bool:
        wanted = self.wanted.items()
        return not isinstance(file, Bounded) or all(file.may_hold(*each) for each in wanted)

    def pack(self, splits: Sequence[Input]) -> Sequence[Sequence[Input]]:
        return packed(splits, BATCH_BYTES, lambda each: each.length)

    def read(self, split: Input) -> Iterator[pa.Table]:
        is_earlier, place = split.kind == Kind.EARLIER, split.number << ROW_BITS
        flags = [DELETED] if self.heeds_flags and is_earlier else []
        columns = self._columns([*self.shuffled, *self.compared, *flags])
        tables = (conformed(split.file, t, columns) for t in split.file.read(columns.names))
        for table in gathered(tables, _LOOKED_UP_AT_ONCE if self.wanted else 0):
            rows, places = table, np.arange(place, place := place + table.num_rows)
            if is_earlier:
                _require_key(rows, self.key, f"rows in {split.file}", _ANEW)
                for name, values in self.wanted.items():
                    matches = pc.is_in(comparable(rows[name]), values)
                    rows, places = viewless(rows).filter(matches), places[to_flags(matches)]
            added = {
                KIND: to_arrow(np.full(len(places), split.kind, np.int8)),
                PLACE: to_arrow(places),
                FLAGGED: rows[DELETED] if flags else to_arrow(np.zeros(len(places), bool)),
            }
            if self.compared:
                added[VALUES] = to_arrow(hash_values(rows, self.compared))
            yield pa.table({name: rows[name] for name in self.shuffled} | added)

    def _columns(self, names: Sequence[str]) -> pa.Schema:
        """Return some columns as they are here, where a bare key has NULL in the others."""
        return pa.schema(self.output.field(n).with_nullable(True) for n in dict.fromkeys(names))


def hash_values(table: pa.Table, names: Sequence[str]) -> Tokens:
    """Hash some columns of each row, whatever their types."""
    return hash_rows([_hashable(table[name]) for name in names])


def _hashable(column: pa.ChunkedArray) -> pa.Array:
    try:
        return comparable(column)
    except pa.ArrowTypeError:  # It is nested.
        return to_text(whole(column))
