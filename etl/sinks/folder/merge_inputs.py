"""The three kinds of rows that meet in a merge: earlier ones, keys that were read, and new ones.

The new rows are staged first. A worker that is lost then reads that file again, and not a source
that may have changed since its receipt was taken.
"""

import itertools
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from etl import attempt
from etl.errors import EtlError
from etl.formats.base import ReadBack
from etl.formats.options import FileArguments
from etl.formats.splits import FileSplit
from etl.incremental import Changes
from etl.ops.merge import KIND, Kind
from etl.sinks.folder.existing import Base
from etl.sinks.folder.parts import Piece
from etl.sinks.folder.target import Target
from etl.source import Guess, GuessingSource, ParallelMap, Source
from etl.sources.files.source import FileSource
from etl.storage.base import WritableStore
from etl.values.arrays import to_arrow
from etl.values.schema import conform, require_columns


def stage_new_rows(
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


def _with_kind(fields: Iterable[pa.Field]) -> pa.Schema:
    """Return the schema in the shuffle, where a row that is only a key has NULL elsewhere."""
    return pa.schema([*(each.with_nullable(True) for each in fields), (KIND, pa.int8())])


def _marked(table: pa.Table, kind: Kind) -> pa.Table:
    return table.append_column(KIND, to_arrow(np.full(table.num_rows, kind, np.int8)))


@dataclass(frozen=True, eq=False)
class NewRows(Source[Piece]):
    """The new rows as `stage_new_rows` saved them, or `only` some of their columns."""

    store: WritableStore
    folder: str
    pieces: Sequence[Piece]
    columns: pa.Schema
    only: tuple[str, ...] = field(default=(), kw_only=True)

    name = "new"
    kind = Kind.NEW

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "pieces": ()}

    @property
    def schema(self) -> pa.Schema:
        return _with_kind(map(self.columns.field, self.only or self.columns.names))

    def describe(self) -> str:
        return "the new rows"

    def plan(self) -> list[Piece]:
        return [piece for piece in self.pieces if piece.rows]

    def read(self, split: Piece) -> Iterator[pa.Table]:
        with self.store.open(f"{self.folder}/{split.name}") as stream:
            for batch in pa.ipc.open_stream(stream):
                table = pa.Table.from_batches([batch.select(self.only) if self.only else batch])
                yield conform(_marked(table, self.kind), self.schema)


@dataclass(frozen=True, eq=False)
class ReadKeys(NewRows):
    """The keys of the rows that traced sources read, whatever the steps then made of them."""

    names: tuple[str, ...]

    name = "keys"
    kind = Kind.READ

    @classmethod
    def of(cls, new: NewRows, changes: Sequence[Changes]) -> "ReadKeys":
        pieces = [Piece(name, "", 1, 0, "") for each in changes for name in each.key_files]
        names = next((each.lineage.known_key for each in changes if each.key_files), ())
        return cls(new.store, new.folder, pieces, new.columns, names)

    def describe(self) -> str:
        return "the keys that were read"


@dataclass(frozen=True, eq=False)
class EarlierRows(GuessingSource[FileSplit]):
    """The rows that the output has, oldest part first."""

    files: FileSource
    restore: Callable[[pa.Table], pa.Table]
    columns: pa.Schema
    key: Sequence[str]
    base: Base

    name = "earlier"

    @classmethod
    def of(cls, target: Target, base: Base, schema: pa.Schema) -> "EarlierRows":
        names = [name for name in schema.names if name not in target.partition_by]
        how = target.format.read_back(schema, names)
        arguments = FileArguments(storage_options=target.storage_options, max_record_size="1GiB")
        files = FileSource(how.make_reader, target.spelling, arguments, schema=how.schema)
        return cls(files, partial(_restore, how, schema, names), schema, target.key, base)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "base": replace(self.base, files=(), record=None)}

    @property
    def schema(self) -> pa.Schema:
        return _with_kind(self.columns)

    def describe(self) -> str:
        return self.base.url

    @contextmanager
    def session(self) -> Iterator["EarlierRows"]:
        with self.files.session() as files:
            yield replace(self, files=files)

    @property
    def guess(self) -> Guess:
        return self.files.guess

    def settle(self, parallel_map: ParallelMap) -> "EarlierRows":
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


def _restore(how: ReadBack, schema: pa.Schema, names: list[str], table: pa.Table) -> pa.Table:
    if how.restore is None:
        return conform(table, schema)
    columns = [how.restore(f, table[f.name]) if f.name in names else table[f.name] for f in schema]
    return pa.Table.from_arrays(columns, schema=schema)
